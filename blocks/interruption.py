"""Keep Ctrl-C from being lost while Numba compiles.

LLVM calls back into Python as it finishes, and Python discards what such a callback raises, as it does for a
finaliser. A Ctrl-C there would print a traceback, and the job would go on. It is held until Numba's present pass ends.
"""

import signal
import threading
from collections.abc import Callable
from traceback import walk_stack
from types import FrameType
from typing import Any

from numba.core import event


def _may_discard(frame: FrameType) -> bool:
    is_finaliser = frame.f_code.co_name in ("__del__", "on_disposal")
    return is_finaliser or str(frame.f_globals.get("__name__")).startswith(("llvmlite.binding", "weakref"))


class _Guard(event.Listener):  # type: ignore[misc]
    """Stands in for the handler of SIGINT while the main thread holds Numba's compiler lock, which nests."""

    def __init__(self) -> None:
        self._depth, self._is_held = 0, False
        self._handler: Callable[[int, FrameType | None], Any] = signal.default_int_handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._is_held = self._depth > 0 and any(_may_discard(caller) for caller, _ in walk_stack(frame))
        if not self._is_held:
            self._handler(number, frame)

    def on_start(self, _: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._depth += 1
            if self._depth == 1 and callable(handler := signal.getsignal(signal.SIGINT)) and handler is not self:
                self._handler = handler
                signal.signal(signal.SIGINT, self)

    def on_end(self, _: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._depth = max(self._depth - 1, 0)
            if not self._depth and signal.getsignal(signal.SIGINT) is self:
                signal.signal(signal.SIGINT, self._handler)
            if self._is_held:
                self._is_held = False
                self._handler(signal.SIGINT, None)


def guard_compilation() -> None:
    """Install the guard. Outside compilation it does nothing."""
    event.register("numba:compiler_lock", _Guard())
