import os
from pathlib import Path

import effort
import pytest

# Test processes run side by side, and threads would only compete with them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("NUMBA_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

ROOT = Path(__file__).parent.parent


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the tests so marked, and rates on all seeds")


def pytest_configure(config):
    effort.is_thorough = config.getoption("thorough")


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not item.config.getoption("thorough"):
        pytest.skip("it takes long; run it with --thorough")


@pytest.fixture
def measured():
    """The path of a public benchmark record. The test skips where the records are absent."""

    def path(name):
        found = Path(os.environ.get("BLOCKTAP_DATA", ROOT.parent / "shared" / "data"), name)
        if not found.exists():
            pytest.skip(f"the benchmark record {name} is not part of blocktap; set BLOCKTAP_DATA to its folder")
        return found

    return path
