"""The progress bar of long jobs."""

import sys
from typing import Any


def progress_bar(show: bool | None = None, **options: Any) -> Any:
    """A tqdm bar that by default shows on a terminal or in a notebook, and stays quiet in a pipe."""
    from tqdm import tqdm

    if show is None:
        show = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(disable=not show, leave=False, **options)
