"""Wait for the compiler in a way that Ctrl-C can stop, and tell the user what the wait is for.

One call into LLVM can take seconds, and Python acts on no signal meanwhile. So Numba compiles in a thread of its own.
After Ctrl-C that thread finishes its function, which is then ready for the next call.
"""

import atexit
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe
from threading import Thread
from time import monotonic
from traceback import walk_stack
from typing import Any

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

_FIRST_NOTICE, _BETWEEN_NOTICES = 2.0, 7.0
_IN_A_PIPE = 9.0
"""A pipe may be an editor's console, so it too hears of a wait, if that is this long."""

_PAUSE = 2.0
"""After this many seconds without compiling, the next compilation belongs to another wait."""

_GLANCE = 0.1
_is_quiet = ContextVar("is_quiet", default=False)
_unfinished: set[Future[Any]] = set()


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


class _Notice:
    """Speaks every few seconds of a wait, which may span many compilations."""

    def __init__(self) -> None:
        self._began = self._spoke = self._latest = -_PAUSE

    def still_waiting(self) -> None:
        now = monotonic()
        if now - self._latest >= _PAUSE or _is_quiet.get():
            self._began = self._spoke = now
        self._latest = now
        patience = _IN_A_PIPE if not is_watched() else _BETWEEN_NOTICES if self._spoke > self._began else _FIRST_NOTICE
        if now - self._spoke >= patience and sys.stderr is not None:
            from tqdm import tqdm  # which keeps a progress bar whole

            self._spoke = now
            tqdm.write(f"blocktap is compiling for a first call ({now - self._began:.0f} s so far)", sys.stderr)


_NOTICE = _Notice()


def _holds_a_lock() -> bool:
    """Whether this thread is compiling or importing, so that another might wait for it for ever."""
    modules = (frame.f_globals.get("__name__") for frame, _ in walk_stack(currentframe()))
    return global_compiler_lock.is_locked() or "importlib._bootstrap" in modules


def waited_for(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """compile_for(signature), run in another thread while this one waits."""
    if _holds_a_lock():
        return compile_for(signature)
    outcome: Future[Any] = Future()

    def work() -> None:
        _unfinished.add(outcome)
        try:
            outcome.set_result(compile_for(signature))
        except BaseException as error:
            outcome.set_exception(error)
        _unfinished.remove(outcome)

    Thread(target=work, name="blocktap compiling", daemon=True).start()
    while not outcome.done():
        _NOTICE.still_waiting()
        wait([outcome], _GLANCE)
    return outcome.result()


class _GiveUp(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        raise SystemExit

    on_end = on_start


@atexit.register
def _finish() -> None:
    """End the thread after its present pass, or an ordinary exit would take LLVM apart under it. Ctrl-C's does not."""
    if _unfinished and not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        with event.install_listener("numba:run_pass", _GiveUp()):
            wait(list(_unfinished))
