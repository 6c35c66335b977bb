"""Long jobs show a progress bar, and return from compiled code often enough for Ctrl-C to stop them."""

from typing import Any

from ..blocks.compiling import is_watched
from ..blocks.settings import flag

_OPERATIONS = 10**8


def samples_at_once(operations: int) -> int:
    """How many samples of so many operations each take compiled code about a tenth of a second."""
    return _OPERATIONS // max(operations, 1) + 1


def progress_bar(show: bool | None = None, **options: Any) -> Any:
    """A tqdm bar that by default shows on a terminal or in a notebook, and stays quiet in a pipe."""
    from tqdm import tqdm

    if show is None:
        show = is_watched()
    return tqdm(disable=not flag(show, "progress"), leave=False, **options)
