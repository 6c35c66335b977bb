"""Tell a waiting user that blocktap is compiling."""

import sys
from time import monotonic
from typing import Any

from numba.core import event

_FIRST_NOTICE, _BETWEEN_NOTICES = 2.0, 7.0
_PAUSE = 2.0
"""After this many seconds without compiling, the next compilation belongs to another wait."""


def is_watched() -> bool:
    """Whether messages go to a terminal or a notebook, rather than to a pipe or a file."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Notice(event.Listener):  # type: ignore[misc]
    """Hears each compilation and each of its passes. Numba holds a lock meanwhile, and a cached function is silent."""

    def __init__(self) -> None:
        self._depth = 0  # of compilations within one of blocktap's
        self._began = self._due = self._latest = -_PAUSE

    def on_start(self, happening: Any) -> None:
        if happening.kind == "numba:compile":
            module = happening.data["dispatcher"].py_func.__module__ or ""
            if not self._depth and monotonic() - self._latest >= _PAUSE:
                self._began, self._due = monotonic(), monotonic() + _FIRST_NOTICE
            self._depth += bool(self._depth or module.startswith("blocktap."))
        self._tell()

    def on_end(self, happening: Any) -> None:
        self._tell()
        if happening.kind == "numba:compile" and self._depth:
            self._depth, self._latest = self._depth - 1, monotonic()

    def _tell(self) -> None:
        if self._depth and (now := monotonic()) >= self._due:
            self._due = now + _BETWEEN_NOTICES
            if is_watched():
                from tqdm import tqdm  # which keeps a progress bar whole

                tqdm.write(f"blocktap is compiling for a first call ({now - self._began:.0f} s so far)", sys.stderr)


def announce_compiling() -> None:
    """From now on, say so every few seconds while blocktap's code compiles."""
    notice = _Notice()
    for kind in ("numba:compile", "numba:run_pass"):
        event.register(kind, notice)
