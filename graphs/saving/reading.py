"""Build a graph from JSON text that is not trusted, within limits."""

import json
import reprlib
from collections import namedtuple
from collections.abc import Mapping
from typing import Any, TypeVar, cast

import numpy as np

from ...blocks import IIR, Block, StateSpace
from ...blocks.arrays import Array
from ...blocks.control.held import MAX_EVERY
from ...blocks.linear.history import MAX_DELAY
from ...blocks.settings import UnknownName, constants, one_of, whole
from ..engine.netlist import Netlist
from ..engine.runnable import Runnable
from ..wiring import MAX_NESTING, Wiring
from .registry import block_named, distribution_named, function_named
from .writing import FIT_FORMAT, FORMAT, VERSION

MAX_ITEMS = 20_000
MAX_INPUTS = 1000
MAX_STATES = 2 * MAX_DELAY
MAX_TEXT = 1000
MAX_FIELD_NESTING = 8
MAX_DISTRIBUTIONS = 500

_DTYPES = ("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)), "float32", "float64")
_JSON_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "text"}

T = TypeVar("T")

Kinds = tuple[type[Wiring], ...]
"""The classes of an ordinary graph; of an inverse, which has a `delay`; and of a predistorter, with a `gain` too."""


class Reader:
    """One reading of one file, with the identifiers to attach. `absent` lists those that were not given."""

    def __init__(self, identifiers: Mapping[str, Any], kinds: Kinds = (Runnable,) * 3) -> None:
        self._kinds = kinds
        self.absent: dict[str, str] = {}
        self.fit: dict[str, Any] | None = None
        """What the file of a fit holds beside its model."""
        self._identifiers = dict(identifiers)
        self._attached: list[str] = []
        self._items = self._wrapping = self._states = self._distributions = 0

    def read(self, text: str) -> Wiring:
        """The graph, with its wiring checked."""
        document = _parsed(text)
        is_fit = document["format"] == FIT_FORMAT
        graph = self._graph(_members(document, "the file", "format version graph" + " fit" * is_fit)["graph"], "")
        if is_fit:
            try:
                self.fit = self._named_values(document["fit"], 0)
            except TypeError as error:  # a constructor's, on fields of the wrong kind
                raise ValueError(f"in its fit, {error}") from None
        if unused := self._identifiers.keys() - set(self._attached):
            raise UnknownName("it has no place for the identifier", unused.pop(), [*self._attached, *self.absent])
        try:
            netlist = Netlist(graph)
            for output in graph.outputs:
                netlist.wire(output, "outputs")
        except UnknownName as error:
            raise ValueError(f"{error} ({self.remedy()})" if self.absent else str(error)) from None
        return graph

    def remedy(self) -> str:
        """How to supply the absent identifiers."""
        given = ", ".join(f"{name!r}: {kind}(...)" for name, kind in self.absent.items())
        return f"a file holds no identifiers; to attach them again, call load(path, identifiers={{{given}}})"

    def _count(self, items: int = 1) -> None:
        self._items += items
        whole(self._items, "the number of blocks, ports and other items", 0, MAX_ITEMS)

    def _list(self, value: Any, role: str) -> list[Any]:
        items: list[Any] = _typed(value, list, role)
        self._count(len(items))
        return items

    def _graph(self, value: Any, prefix: str) -> Wiring:
        whole(prefix.count("/"), "the nesting of graphs", 0, MAX_NESTING)
        found = _members(value, "a graph", "inputs outputs blocks", "sample_rate every switches identifiers delay gain")
        outputs = [_members(item, "an output", "name tap") for item in self._list(found["outputs"], "outputs")]
        taps = _unique([(_text(item["name"], prefix), _text(item["tap"], prefix)) for item in outputs])
        inputs = _texts(self._list(found["inputs"], "inputs"), prefix)
        whole(len(inputs), "the number of a graph's inputs", 0, MAX_INPUTS)
        graph = self._kinds[2 if "gain" in found else "delay" in found](inputs, taps, found.get("sample_rate"))
        graph._every = whole(found.get("every", 1), "a held graph's every", 1, MAX_EVERY)
        if "delay" in found:
            vars(graph)["delay"] = whole(found["delay"], "an inverse's delay", 0)
        if "gain" in found:
            vars(graph)["gain"] = constants(self._value(found["gain"], 0), "a predistorter's gain", 0).item()
        for item in _typed(found["blocks"], list, "blocks"):
            nested = isinstance(item, dict) and "graph" in item
            _members(item, "a block", "name sources graph" if nested else "name sources kind fields")
            name = _text(item["name"], prefix)
            self._count(nested)
            block = self._graph(item["graph"], f"{prefix}{name}/") if nested else self._placed(item, prefix + name)
            if isinstance(block, Wiring) and not graph.sample_rate and (block.sample_rate or block._keeps_no_rate):
                graph._keeps_no_rate = True
            graph.add(name, block, *_texts(item["sources"], prefix))
        for item in self._list(found.get("identifiers", []), "identifiers"):
            self._attach(graph, _members(item, "an identifier", "name inputs outputs kind"), prefix)
        for item in _typed(found.get("switches", []), list, "switches"):
            name = _text(_members(item, "a switch", "name at kind fields")["name"], prefix)
            graph.switch(name, self._placed(item, prefix + name), item["at"])
        return graph

    def _attach(self, graph: Wiring, item: dict[str, Any], prefix: str) -> None:
        name, kind = _text(item["name"], prefix), _text(item["kind"])
        inputs, outputs = _texts(item["inputs"], prefix), _texts(item["outputs"], prefix)
        if prefix + name in self._identifiers:
            graph.attach(self._identifiers[prefix + name], inputs, outputs, name)
            self._attached.append(prefix + name)
        else:
            self.absent[prefix + name] = kind

    def _placed(self, item: dict[str, Any], path: str) -> Block:
        """A block of a graph, whose constructor may raise anything on fields of the wrong type."""
        try:
            block = self._block(item, 0)
            self._states += block.states
            whole(self._states, "the number of states", 0, MAX_STATES)
        except Exception as error:
            raise ValueError(f"in block {path!r}, {error}") from None
        return block

    def _block(self, item: dict[str, Any], depth: int) -> Block:
        self._count()
        kind = block_named(_text(item["kind"]))
        fields = self._named_values(item["fields"], depth)
        if kind is StateSpace and np.ndim(fields.get("D", 0)) != 2:  # a lone 0 would be spread over any size
            raise ValueError("StateSpace's D must be a matrix")
        block = kind(**fields)
        if isinstance(block, IIR):  # each section runs as blocks of its own
            self._count(len(np.atleast_2d(block.b)) - 1)
        return block

    def _named_values(self, value: Any, depth: int) -> dict[str, Any]:
        return {_text(name): self._value(item, depth + 1) for name, item in _typed(value, dict, "fields").items()}

    def _value(self, value: Any, depth: int) -> Any:
        whole(depth, "the nesting of fields", 0, MAX_FIELD_NESTING)
        if isinstance(value, list):
            return _real_array(value)
        if not isinstance(value, dict):
            return _text(value) if isinstance(value, str) else value
        match sorted(value):
            case ["fields", "kind"]:
                return self._block(value, depth)
            case ["graph"]:
                return self._wrapped_graph(value["graph"])
            case ["imag", "real"]:
                return _complex(self._value(value["real"], depth + 1), self._value(value["imag"], depth + 1))
            case ["number"]:
                return _number(value)
            case ["array", "dtype", "shape"]:
                entries = [_number(entry) for entry in _typed(value["array"], list, "array")]
                shape = [whole(length, "a length", 0) for length in _typed(value["shape"], list, "shape")]
                return np.array(entries, one_of(value["dtype"], "dtype", _DTYPES)).reshape(shape)
            case ["tuple" | "list" as kind]:
                items = [self._value(item, depth + 1) for item in self._list(value[kind], kind)]
                return tuple(items) if kind == "tuple" else items
            case ["dict"]:
                return self._named_values(value["dict"], depth)
            case ["pairs"]:
                return dict(self._value(pair, depth + 1) for pair in self._list(value["pairs"], "pairs"))
            case ["fields", "record"]:
                fields = self._named_values(value["fields"], depth)
                self._count(len(fields))
                return _record(_text(value["record"]), fields)
            case ["function"]:
                return function_named(_text(value["function"]))
            case ["arguments", "distribution", "keywords", *more] if more in ([], ["parameterization"]):
                return self._distribution(value)
        raise ValueError(f"no value has the keys {reprlib.repr(list(value))}")

    def _wrapped_graph(self, value: Any) -> Wiring:
        """A graph that is a block's field."""
        self._wrapping = whole(self._wrapping + 1, "the nesting of graphs in blocks", 0, MAX_FIELD_NESTING)
        graph = self._graph(value, "")
        self._wrapping -= 1
        return graph

    def _distribution(self, value: dict[str, Any]) -> Any:
        self._distributions += 1
        whole(self._distributions, "the number of distributions", 0, MAX_DISTRIBUTIONS)
        if (family := distribution_named(_text(value["distribution"]))) is None:
            raise ValueError(f"scipy.stats has no distribution {value['distribution']!r}")
        keywords = {name: _number(item) for name, item in _typed(value["keywords"], dict, "keywords").items()}
        with np.errstate(all="ignore"):
            frozen = family(*map(_number, self._list(value["arguments"], "arguments")), **keywords)
            if np.array([*frozen.args, *keywords.values()]).dtype == object:
                raise ValueError(f"an argument of the distribution {family.name!r} is too large")
            if np.isnan(frozen.support()).any():
                raise ValueError(f"the distribution {family.name!r} does not take these arguments")
        if "parameterization" in value:  # of `levy_stable`
            frozen.dist.parameterization = one_of(value["parameterization"], "parameterization", ("S0", "S1"))
        return frozen


def _parsed(text: str) -> dict[str, Any]:
    """The JSON of a file of this format and of a version that can be read."""
    try:
        document = json.loads(text, object_pairs_hook=_unique, parse_constant=_no_constant)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is damaged, or is not JSON: {error}") from None
    except RecursionError:
        raise ValueError("its nesting is too deep") from None
    if not isinstance(document, dict) or document.get("format") not in (FORMAT, FIT_FORMAT):
        raise ValueError(f'it is not a saved graph or fit, whose "format" is "{FORMAT}" or "{FIT_FORMAT}"')
    if (version := whole(document.get("version"), "its version")) > VERSION:
        raise ValueError(f"its version is {version}, newer than the {VERSION} that this blocktap reads; upgrade")
    return document


def _record(name: str, fields: dict[str, Any]) -> Any:
    """A named tuple of a class that is made for it, and made again when it is unpickled."""
    kind = cast(Any, namedtuple)(name, fields)
    kind.__reduce__ = lambda _: (_record, (name, fields))
    return kind(**fields)


def _unique(pairs: list[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{reprlib.repr(key)} appears twice")
        found[key] = value
    return found


def _no_constant(word: str) -> None:
    raise ValueError(f"it holds {word}, which is not JSON")


def _typed(value: Any, kind: type[T], role: str) -> T:
    if not isinstance(value, kind):
        raise ValueError(f"{role} must be {_JSON_NAMES[kind]}, but is {reprlib.repr(value)}")
    return value


def _members(value: Any, role: str, required: str, optional: str = "") -> dict[str, Any]:
    """An object with all the required keys, and no unknown one."""
    found: dict[str, Any] = _typed(value, dict, role)
    if missing := [key for key in required.split() if key not in found]:
        raise ValueError(f"{role} lacks {missing[0]!r}: {reprlib.repr(found)}")
    if unknown := found.keys() - {*required.split(), *optional.split()}:
        raise ValueError(f"{role} has the unknown key {reprlib.repr(min(unknown))}")
    return found


def _text(value: Any, prefix: str = "") -> str:
    text = _typed(value, str, "a name")
    whole(len(prefix) + len(text), "the length of a path or other text", 0, MAX_TEXT)
    return text


def _texts(value: Any, prefix: str) -> list[str]:
    return [_text(item, prefix) for item in _typed(value, list, "a list of taps")]


def _number(value: Any) -> Any:
    if isinstance(value, dict) and list(value) == ["number"]:
        return float(one_of(value["number"], "a number in words", ("inf", "-inf", "nan")))
    if not isinstance(value, int | float):
        raise ValueError(f"{reprlib.repr(value)} is not a number")
    return value


def _real_array(rows: list[Any]) -> Array:
    entries = rows
    while entries and all(type(entry) is list and len(entry) == len(entries[0]) for entry in entries):
        entries = [inner for entry in entries for inner in entry]
    if not set(map(type, entries)) <= {int, float}:
        raise ValueError(f"an array must hold numbers, in rows of equal length, but is {reprlib.repr(rows)}")
    return np.array(rows, float)


def _complex(real: Any, imaginary: Any) -> Any:
    if not (isinstance(real, np.ndarray) and isinstance(imaginary, np.ndarray)):
        return complex(_number(real), _number(imaginary))
    if real.shape != imaginary.shape or "c" in (real.dtype.kind, imaginary.dtype.kind):
        raise ValueError(f"real and imag must be real arrays of one shape, but have {real.shape} and {imaginary.shape}")
    array = real.astype(complex)
    array.imag = imaginary
    return array
