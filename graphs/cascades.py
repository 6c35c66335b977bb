"""The usual structures, as ordinary graphs with the taps "u" and "y"."""

from typing import Any

from ..blocks import Sum
from ..blocks.settings import one_of
from .graph import Graph
from .wiring import chained


def _named(blocks: tuple[Any, ...], named: dict[str, Any], stem: str) -> dict[str, Any]:
    numbered = {f"{stem}{number}": block for number, block in enumerate(blocks, 1)}
    if clash := numbered.keys() & named.keys():
        raise ValueError(f"duplicate name {clash.pop()!r}: unnamed blocks are called {stem}1, {stem}2 and so on")
    return numbered | {name: block for name, block in named.items() if block is not None}


def series(*blocks: Any, sample_rate: float | None = None, **named: Any) -> Graph:
    """Blocks one after another. Those given by position are named "block1", "block2" and so on."""
    return chained(Graph, _named(blocks, named, "block"), sample_rate)


def parallel(*branches: Any, sample_rate: float | None = None, **named: Any) -> Graph:
    """Branches that share the input, added up in "sum". Those given by position are named "branch1" and so on."""
    every = _named(branches, named, "branch")
    if not every:
        raise ValueError("parallel needs at least one branch")
    graph = Graph("u", {"y": "sum"}, sample_rate)
    for name, branch in every.items():
        graph.add(name, branch, "u")
    return graph.add("sum", Sum("+" * len(every)), *every)


def feedback(forward: Any, backward: Any = None, sign: int = -1, *, sample_rate: float | None = None) -> Graph:
    """y = forward(u + sign·backward(y)), with the taps "error", "forward" and "backward". One must delay."""
    graph = Graph("u", {"y": "forward"}, sample_rate)
    signs = "++" if one_of(sign, "sign", (-1, 1)) > 0 else "+-"
    graph.add("error", Sum(signs), "u", "forward" if backward is None else "backward").add("forward", forward, "error")
    return graph if backward is None else graph.add("backward", backward, "forward")


def wiener(linear: Any, static: Any, noise: Any = None, *, sample_rate: float | None = None) -> Graph:
    """A filter, then a curve, then any output noise. The blocks are named as the arguments are."""
    return series(linear=linear, static=static, noise=noise, sample_rate=sample_rate)


def hammerstein(static: Any, linear: Any, noise: Any = None, *, sample_rate: float | None = None) -> Graph:
    """A curve, then a filter, then any output noise. The blocks are named as the arguments are."""
    return series(static=static, linear=linear, noise=noise, sample_rate=sample_rate)


def lnl(linear1: Any, static: Any, linear2: Any, noise: Any = None, *, sample_rate: float | None = None) -> Graph:
    """A curve between two filters (Wiener-Hammerstein). The blocks are named as the arguments are."""
    return series(linear1=linear1, static=static, linear2=linear2, noise=noise, sample_rate=sample_rate)


def nln(static1: Any, linear: Any, static2: Any, noise: Any = None, *, sample_rate: float | None = None) -> Graph:
    """A filter between two curves (Hammerstein-Wiener). The blocks are named as the arguments are."""
    return series(static1=static1, linear=linear, static2=static2, noise=noise, sample_rate=sample_rate)
