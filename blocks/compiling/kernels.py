"""Numba's decorator with blocktap's options, and a disk cache that can only save time."""

from contextlib import suppress
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from .functions import F, Function

# Sums may be reordered and fused, so that they vectorise. Unlike full `fastmath`, NaN still tests as NaN.
_REORDER = {"reassoc", "contract"}


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """What cannot be read is compiled again, and what cannot be written is not kept. Numba's own cache raises."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own method first readies the whole compiler, which takes ten times as long as the loading."""
        rtsys.initialize(context)
        try:
            found = self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None
        # Processes that save side by side can leave one signature's code under another's name.
        return found if found is not None and found.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def jit(function: Function, *, cache: bool, reorder: bool, **options: Any) -> Any:
    """The function, compiled on first use."""
    usual = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(function, fastmath=_REORDER if reorder else False, **usual | options)
    if cache:
        with suppress(RuntimeError, OSError):  # no folder to cache in is writable
            dispatcher._cache = _ForgivingCache(function)
    return dispatcher


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Its callees are kernels of the same file, or the cache goes stale."""
    return cast(F, jit(function, cache=True, reorder=False))


def summing_kernel(function: F) -> F:
    """A `kernel` whose sums may be reordered for speed."""
    return cast(F, jit(function, cache=True, reorder=True))
