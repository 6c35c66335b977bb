"""Tell the user that the wait is for the compiler, and keep a Ctrl-C for when the compiler can take it."""

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import current_thread, main_thread
from time import monotonic
from typing import Any

from numba.core import event

from .functions import is_own

_FIRST_NOTICE, _BETWEEN_NOTICES = 2.0, 7.0
_IN_A_PIPE = 9.0
"""A pipe may be an editor's console, so it too hears of a wait, if that is this long."""

_PAUSE = 2.0
"""After this many seconds without compiling, the next compilation belongs to another wait."""

_is_quiet = ContextVar("is_quiet", default=False)


def is_watched() -> bool:
    """Whether messages go to a terminal or a notebook, rather than to a pipe or a file."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def quiet_in_a_pipe() -> Iterator[None]:
    """For jobs that promise to keep out of logs."""
    token = _is_quiet.set(not is_watched())
    try:
        yield
    finally:
        _is_quiet.reset(token)


class _Wait(event.Listener):  # type: ignore[misc]
    """Follows the compilation of blocktap's functions, pass by pass. Numba compiles in one thread at a time.

    LLVM calls back into Python, where a KeyboardInterrupt would be lost, so one is held until the next pass.
    The garbage collector is held too: to go through the compiler's many small objects takes a tenth of the time.
    """

    def __init__(self) -> None:
        self._began = self._spoke = self._ended = -_PAUSE
        self._outermost: Any = None
        self._handler: Any = None
        self._held: list[tuple[Any, ...]] = []
        self._collects = False

    def on_start(self, step: Any) -> None:
        if self._outermost is not None:
            self._attend()
        elif step.kind == "numba:compile" and is_own(step.data["dispatcher"].py_func):
            self._outermost, self._collects = step.data, gc.isenabled()
            gc.disable()
            if monotonic() - self._ended >= _PAUSE:
                self._began = self._spoke = monotonic()
            if current_thread() is main_thread() and callable(signal.getsignal(signal.SIGINT)):
                self._handler = signal.signal(signal.SIGINT, lambda *arguments: self._held.append(arguments))

    def on_end(self, step: Any) -> None:
        if self._outermost is not None and step.data is self._outermost:
            self._outermost, self._ended = None, monotonic()
            if self._collects:
                gc.enable()
            if self._handler:
                signal.signal(signal.SIGINT, self._handler)
            try:
                self._attend()
            finally:
                self._handler = None

    def _attend(self) -> None:
        if self._held:
            arguments, self._held = self._held[0], []
            self._handler(*arguments)
        now = monotonic()
        if _is_quiet.get():
            self._began = self._spoke = now
        patience = _IN_A_PIPE if not is_watched() else _BETWEEN_NOTICES if self._spoke > self._began else _FIRST_NOTICE
        if now - self._spoke >= patience and sys.stderr is not None:
            from tqdm import tqdm  # which keeps a progress bar whole

            self._spoke = now
            tqdm.write(f"blocktap is compiling for a first call ({now - self._began:.0f} s so far)", sys.stderr)


_WAIT = _Wait()
event.register("numba:compile", _WAIT)
event.register("numba:run_pass", _WAIT)
