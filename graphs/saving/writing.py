"""Turn a graph into JSON text."""

import json
import math
from typing import Any

import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array
from ..wiring import Wiring
from .registry import distribution_named, name_of

FORMAT, FIT_FORMAT = "blocktap", "blocktap fit"
VERSION = 1
_LINE = 100


def graph_text(graph: Wiring, fit: dict[str, Any] | None = None) -> str:
    """The contents of a graph's file, or of the file of a fit whose model it is."""
    document = {"format": FORMAT if fit is None else FIT_FORMAT, "version": VERSION, "graph": _graph(graph, "")}
    return _laid_out(document if fit is None else document | {"fit": _value(fit)["dict"]}, "") + "\n"


def has_a_place(value: Any) -> bool:
    """Whether a file can hold this value."""
    try:
        _value(value)
    except ValueError:
        return False
    return True


def _graph(graph: Wiring, prefix: str) -> dict[str, Any]:
    lists = {
        "inputs": list(graph.inputs),
        "outputs": [{"name": name, "tap": tap} for name, tap in graph.output_taps.items()],
        "blocks": [
            {"name": name, "sources": list(sources)}
            | ({"graph": _graph(it, f"{prefix}{name}/")} if isinstance(it, Wiring) else _block(it, prefix + name))
            for name, (it, sources) in graph.entries.items()
        ],
    }
    optional = {
        "sample_rate": graph.sample_rate,
        "every": graph._every > 1 and graph._every,
        "switches": [{"name": path, "at": at} | _block(block, prefix + path) for at, path, block in graph.switches],
        "identifiers": [
            {"name": name, "inputs": list(inputs), "outputs": list(outputs), "kind": type(identifier).__name__}
            for name, (identifier, inputs, outputs) in graph.attachments.items()
        ],
    }
    delay = {"delay": graph.delay} if hasattr(graph, "delay") else {}
    gain = {"gain": _value(vars(graph)["gain"])} if "gain" in vars(graph) else {}
    return lists | {key: value for key, value in optional.items() if value} | delay | gain


def _block(block: Block, path: str) -> dict[str, Any]:
    try:
        return dict(_value(block))
    except ValueError as error:
        raise ValueError(f"block {path!r} cannot be saved: {error}") from None


def _value(value: Any) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind in "biufcU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, complex):
        return {"real": _value(value.real), "imag": _value(value.imag)}
    if isinstance(value, np.ndarray):
        return _array(value)
    if type(value) in (tuple, list):
        return {type(value).__name__: [_value(item) for item in value]}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: _value(item) for key, item in value.items()}}
    if type(value) is dict:
        return {"pairs": [_value(pair) for pair in value.items()]}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return {"record": type(value).__name__, "fields": _value(value._asdict())["dict"]}
    if isinstance(value, Block):
        kind = _name(type(value), f"call register({type(value).__name__}) first")
        return {"kind": kind, "fields": {name: _value(field) for name, field in value.fields().items()}}
    if isinstance(value, Wiring):
        return {"graph": _graph(value, "")}
    if hasattr(value, "dist") and hasattr(value, "kwds"):
        return _distribution(value)
    if callable(value) and not isinstance(value, type):
        return {"function": _name(value, "call register(function, 'name') first, or use a block such as Spline")}
    raise ValueError(f"the format has no place for a {type(value).__name__}")


def _name(code: Any, remedy: str) -> str:
    if (name := name_of(code)) is None:
        raise ValueError(f"a file holds no code, and {getattr(code, '__name__', code)} is not registered; {remedy}")
    return name


def _array(array: Array) -> Any:
    if array.dtype == complex:
        return {"real": _array(array.real), "imag": _array(array.imag)}
    if array.dtype == float and array.ndim and array.size and np.isfinite(array).all():
        return array.tolist()
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise ValueError(f"the format has no place for an array of {array.dtype}")
    entries = [_value(entry) for entry in array.ravel().tolist()]
    return {"array": entries, "dtype": array.dtype.name, "shape": list(array.shape)}


def _distribution(frozen: Any) -> dict[str, Any]:
    family = distribution_named(frozen.dist.name)
    if type(family) is not type(frozen.dist) or (family.a, family.b) != (frozen.dist.a, frozen.dist.b):
        raise ValueError(f"its distribution, {frozen.dist.name!r}, is not one of the families of scipy.stats")
    return {
        "distribution": frozen.dist.name,
        "arguments": [_value(argument) for argument in frozen.args],
        "keywords": {name: _value(argument) for name, argument in frozen.kwds.items()},
    } | ({"parameterization": frozen.dist.parameterization} if hasattr(frozen.dist, "parameterization") else {})


def _laid_out(value: Any, indent: str) -> str:
    """JSON in which whatever is short, and every row of numbers, stands on one line."""
    if (line := _one_line(value)) is not None:
        return line
    inner = indent + "  "
    if isinstance(value, dict):
        ends, items = "{}", [f"{_one_line(key)}: {_laid_out(item, inner)}" for key, item in value.items()]
    else:
        ends, items = "[]", [_laid_out(item, inner) for item in value]
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{ends[1]}"


def _one_line(value: Any) -> str | None:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    flat = not any(isinstance(item, dict | list) for item in items)
    if not flat and _room_left(value, _LINE) < 0:
        return None
    line = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return line if flat or len(line) <= _LINE else None


def _room_left(value: Any, room: int) -> int:
    """`room` less the number of values inside `value`, counted only until it runs out."""
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if room < 0:
            break
        room = _room_left(item, room - 1)
    return room
