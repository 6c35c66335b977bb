import os
from pathlib import Path

import pytest

# Test processes run side by side, and BLAS threads would only compete with them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

ROOT = Path(__file__).parent.parent


@pytest.fixture
def measured():
    """The path of a public benchmark record. The test skips where the records are absent."""

    def path(name):
        found = Path(os.environ.get("BLOCKTAP_DATA", ROOT.parent / "shared" / "data"), name)
        if not found.exists():
            pytest.skip(f"the benchmark record {name} is not part of blocktap; set BLOCKTAP_DATA to its folder")
        return found

    return path
