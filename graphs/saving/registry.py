"""The names by which a file refers to code. Reading looks them up, and imports nothing that a file names."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ... import blocks
from ...blocks import Block, Curve, Noise
from ...blocks.settings import UnknownName
from ..attachments import Follower

Registered = TypeVar("Registered", bound=Callable[..., Any])

_REGISTERED: dict[str, Callable[..., Any]] = {}
_ELEMENTWISE = {"angle", "around", "clip", "fix", "i0", "imag", "nan_to_num", "real", "round", "sinc", "where"}
_ELEMENTWISE |= {"factorial", "lambertw", "softplus", "zeta"}
"""The functions of NumPy, and then of `scipy.special`, that work number by number though they are no ufuncs."""

_NEWER = blocks.Process, blocks.Network, blocks.Exponential, blocks.Median
_BUILT_IN: dict[str, type[Block]] = {
    # Programs that register a Backlash or a PID of their own keep that name.
    "blocktap." * (".blocks.control." in kind.__module__ or kind in _NEWER) + kind.__name__: kind
    for kind in [*(getattr(blocks, name) for name in blocks.__all__), Follower]
    if isinstance(kind, type) and issubclass(kind, Block) and kind not in (Block, Curve, Noise)
}


def register(code: Registered, name: str | None = None) -> Registered:
    """Let graphs that hold this block class, or this function, be saved and loaded. It also works as a decorator.

    The file holds only `name`, by default the class's or function's own, so the program that loads the file
    must make the same call first.
    """
    if isinstance(code, Block) or not callable(code) or (isinstance(code, type) and not issubclass(code, Block)):
        raise ValueError(f"register takes a subclass of Block or a function, but got {code!r}")
    name = getattr(code, "__name__", None) if name is None else name
    if not isinstance(name, str) or name in ("", "<lambda>"):
        raise ValueError(f"{code!r} needs a name to be saved under: call register(function, 'name')")
    if name in _BUILT_IN or name.startswith(("numpy.", "math.", "scipy.")):
        raise ValueError(f"the name {name!r} is built in; choose another with register(..., name=)")
    if _origin(_REGISTERED.get(name, code)) != _origin(code):
        raise ValueError(f"the name {name!r} is taken by {_REGISTERED[name]!r}; choose another with name=")
    _REGISTERED[name] = code
    return code


def _origin(code: Any) -> tuple[Any, ...]:
    """Where something is defined. A notebook cell that runs again may register its new definition."""
    return getattr(code, "__module__", None), getattr(code, "__qualname__", None)


def _library_functions(module: str) -> dict[str, Callable[..., Any]]:
    """A library's elementwise functions."""
    if module == "math":
        return {f"math.{name}": it for name, it in vars(math).items() if callable(it) and not name.startswith("_")}
    if module == "scipy.special":
        from scipy import special

        members = vars(special)
    else:
        members = vars(np) if module == "numpy" else {}
    return {f"{module}.{name}": it for name, it in members.items() if isinstance(it, np.ufunc) or name in _ELEMENTWISE}


def name_of(code: Any) -> str | None:
    """The name under which a block class or a function is saved, if it has one."""
    for name, known in (_BUILT_IN | _REGISTERED).items():
        if known is code:
            return name
    for module in ("numpy", "math", "scipy.special"):
        name = f"{module}.{getattr(code, '__name__', '')}"
        if _library_functions(module).get(name) is code:
            return name
    return None


def block_named(name: str) -> type[Block]:
    """The built-in or registered class."""
    known = _BUILT_IN | {name: kind for name, kind in _REGISTERED.items() if isinstance(kind, type)}
    if name not in known:
        raise UnknownName("register(...) has not been called for the kind of block", name, known)
    return known[name]


def function_named(name: str) -> Callable[..., Any]:
    """The registered function, or that of NumPy, `math` or `scipy.special`."""
    registered = {name: it for name, it in _REGISTERED.items() if not isinstance(it, type)}
    known = _library_functions(name.rpartition(".")[0]) | registered
    if name not in known:
        raise UnknownName("register(...) has not been called for the function", name, known)
    return known[name]


def distribution_named(name: str) -> Any:
    """The family of distributions in `scipy.stats`, or None."""
    from scipy import stats

    family = vars(stats).get(name)
    return family if isinstance(family, stats.rv_continuous | stats.rv_discrete) else None
