"""Watch the compiler."""

from contextlib import contextmanager

from numba.core import event


@contextmanager
def compilations():
    """A list that grows whenever Numba compiles anything, or loads it from its cache."""
    with event.install_recorder("numba:compiler_lock") as recorder:
        yield recorder.buffer
