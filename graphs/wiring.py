"""Blocks wired together by name."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from ..blocks import Block, Drift, Ground, Held, Noise, Static, Wire
from ..blocks.control.joined import Joined
from ..blocks.control.wrapper import RateWrapper
from ..blocks.linear.conversion import from_system, is_system
from ..blocks.settings import UnknownName, is_same_rate, names, real, whole
from .attachments import Attachment

MAX_NESTING = 64


class Entry(NamedTuple):
    """A block or nested graph, and the taps that feed it."""

    block: Any
    sources: tuple[str, ...]


class Switch(NamedTuple):
    """From `sample` on, the block at `path` is `block`."""

    sample: int
    path: str
    block: Block


class Wiring:
    """A graph as a plain value: its blocks, their sources, its switches and its identifiers. `Graph` describes it."""

    def __init__(
        self,
        inputs: str | Iterable[str] | None = (),
        outputs: str | Iterable[str] | Mapping[str, str] = "y",
        sample_rate: float | None = None,
    ) -> None:
        self._inputs: tuple[str, ...] = ()
        self._outputs: dict[str, str] = {}
        self._entries: dict[str, Entry] = {}
        self._attachments: dict[str, Attachment] = {}
        self._switches: list[Switch] = []
        self._plans: dict[bool, Any] = {}  # the engine's, until the graph changes
        self._depth = 0
        self._rate = None if sample_rate is None else real(sample_rate, "sample_rate", above=0)
        self._rate_from: str | None = None  # the block that gave the rate, if the graph had none
        self._keeps_no_rate = False  # a file may hold a graph with none around nested graphs of any rates
        self._every = 1  # the samples of the graph around this one, if it is nested, for each of its own
        for name in names(inputs, "inputs"):
            self._inputs += (self._unused(name),)
        given = names(outputs, "outputs")
        taps = names(outputs.values(), "outputs") if isinstance(outputs, Mapping) else given
        for name, tap in zip(given, taps, strict=True):
            self._outputs[name if name == tap else self._unused(name)] = tap

    @property
    def sample_rate(self) -> float | None:
        """Samples per second, if known. Setting it moves the blocks, and nested graphs of the old rate, to the new."""
        return self._rate

    @sample_rate.setter
    def sample_rate(self, sample_rate: float | None) -> None:
        vars(self).update(vars(self.clocked(sample_rate)))

    def clocked(self, sample_rate: float | None) -> Self:
        """A copy at another sample rate. Blocks that are defined in seconds keep their seconds."""
        twin = self.copy()
        twin._rate = rate = None if sample_rate is None else real(sample_rate, "sample_rate", above=0)
        twin._plans, twin._rate_from = {}, None
        for name, (block, sources) in self._entries.items():
            if self._rate and isinstance(block, Wiring):
                block = block.clocked(rate and rate / block._every)
            twin._entries[name] = twin._entry(name, block, sources)
        twin._switches = [it._replace(block=twin.successor(it.path, it.block)) for it in self._switches]
        return twin

    @property
    def inputs(self) -> tuple[str, ...]:
        """The inputs' names."""
        return self._inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs' names."""
        return tuple(self._outputs)

    @property
    def output_taps(self) -> dict[str, str]:
        """The tap behind each output."""
        return dict(self._outputs)

    @property
    def entries(self) -> dict[str, Entry]:
        """Each block or nested graph that was added, with its sources, by name."""
        return {name: Entry(self[name], entry.sources) for name, entry in self._entries.items()}

    @property
    def blocks(self) -> dict[str, Block]:
        """Every block by path, those of nested graphs included."""
        found: dict[str, Block] = {}
        for name, (block, _) in self._entries.items():
            inside = {"": block} if isinstance(block, Block) else {f"/{k}": v for k, v in block.blocks.items()}
            found |= {name + path: inner for path, inner in inside.items()}
        return found

    @property
    def attachments(self) -> dict[str, Attachment]:
        """The identifiers attached to this graph itself, with their taps, by name."""
        return dict(self._attachments)

    @property
    def switches(self) -> tuple[Switch, ...]:
        """The replacements scheduled on this graph itself."""
        return tuple(self._switches)

    def __getitem__(self, path: str) -> Any:
        """The block of this name or path. A nested graph comes as a copy."""
        name, _, rest = str(path).partition("/")
        block = self._entries[name].block if name in self._entries else None
        if block is None or (rest and not (isinstance(block, Wiring) and rest in block)):
            raise UnknownName("there is no block", path, {**self._entries, **self.blocks})
        return block if isinstance(block, Block) else block[rest] if rest else block.copy()

    def __contains__(self, path: str) -> bool:
        name, _, rest = str(path).partition("/")
        block = self._entries[name].block if name in self._entries else None
        return block is not None and (not rest or (isinstance(block, Wiring) and rest in block))

    def _unused(self, name: str) -> str:
        if not isinstance(name, str) or not name or "/" in name:
            raise ValueError(f"a name is text without '/', which separates nested taps, but got {name!r}")
        if self._is_taken(name):
            raise ValueError(f"duplicate name {name!r}: the graph already has a tap or identifier of that name")
        return name

    def _is_taken(self, name: str) -> bool:
        renames = self._outputs.get(name, name) != name
        return renames or name in self._inputs or name in self._entries or name in self._attachments

    def _with_holding(self, block: Any) -> Any:
        """A graph that is `Held`, or whose rate divides one that was given, as a nested graph that knows how often."""
        if isinstance(block, Held) and isinstance(graph := block.block, Wiring):
            every = block.every
        elif isinstance(graph := block, Wiring) and graph._rate and self._rate and self._rate_from is None:
            every = max(round(self._rate / graph._rate), 1)
            every = every if is_same_rate(every * graph._rate, self._rate) else 1
        else:
            return block
        graph = graph.copy()
        graph._every = every
        return graph

    def _as_block(self, name: str, block: Any) -> "Block | Wiring":
        block = self._with_holding(block)
        if self._rate and (rate := _own_rate(block)) and not is_same_rate(rate, self._rate):
            other = "the graph" if self._rate_from is None else repr(self._rate_from)
            raise ValueError(
                f"{name!r} is sampled at {rate:g}, but {other} at {self._rate:g}. Resample one of them; or give the "
                "graph a sample_rate, and put what runs at a whole fraction of it in a nested graph or in Held"
            )
        if isinstance(block, Wiring):
            self._depth = whole(max(self._depth, block._depth + 1), "the nesting of graphs", 0, MAX_NESTING)
            takes_rate = not (block._rate or block._keeps_no_rate)
            return block.clocked(self._rate / block._every) if self._rate and takes_rate else block.copy()
        if is_system(block):
            block = from_system(block, self.sample_rate)
        if isinstance(block, type) or not (callable(block) or isinstance(block, Block)):
            raise ValueError(
                f"{name!r} must be a block, such as FIR([1, 0.5]) or Tanh(), a graph, a function or a linear "
                f"system, but got {block!r}"
            )
        return (block if isinstance(block, Block) else Static(block)).clocked(self._rate)

    def _entry(self, name: str, block: Any, sources: tuple[str, ...]) -> Entry:
        block = self._as_block(name, block)
        ports = block.inputs if isinstance(block, Block) else len(block.inputs)
        if len(sources) != ports and (sources or not isinstance(block, Noise)):
            raise ValueError(
                f"block {name!r}, a {type(block).__name__}, takes {ports} input{'s' * (ports != 1)}, but got "
                f"{len(sources)}: {list(sources)}"
            )
        return Entry(block, sources)

    def _place(self, name: str, block: Any, sources: tuple[str, ...]) -> None:
        """Keep a block under this name. A graph with no sample rate takes that of the first block that has one."""
        self._entries[name] = entry = self._entry(name, block, sources)
        self._plans = {}
        if not (self._rate or self._keeps_no_rate) and (rate := _own_rate(entry.block)):
            self.sample_rate, self._rate_from = rate, name

    def add(self, name: str, block: Any, *sources: str) -> Self:
        """Add a block that the taps `sources` feed, and return the graph.

        The block may also be a graph (which is copied), a function, or a SciPy or python-control system.
        """
        self._place(self._unused(name), block, names(sources, f"the sources of {name!r}"))
        return self

    def attach(
        self,
        identifier: Any,
        inputs: str | Iterable[str],
        outputs: str | Iterable[str] = (),
        name: str | None = None,
    ) -> Self:
        """Feed an identifier from an input tap and an output tap, or from several if it takes several channels.

        A density estimator takes one tap alone.
        The default name is the class's in lower case. An online identifier's prediction and error, both from
        before it learns the sample, are the taps "name/prediction" and "name/error". With several outputs they are
        numbered: "name/error/0" and so on.
        """
        if isinstance(identifier, type) or not hasattr(identifier, "fit"):
            raise ValueError(f"attach takes an identifier, such as RLS(length=8), but got {identifier!r}")
        attachment = Attachment(identifier, names(inputs, "the input tap"), names(outputs, "the output tap"))
        if hasattr(identifier, "pdf"):
            if (len(attachment.inputs), len(attachment.outputs)) != (1, 0):
                raise ValueError(f"{identifier!r} takes one tap, but got {attachment.inputs + attachment.outputs}")
        else:
            for side, taps in (("input", attachment.inputs), ("output", attachment.outputs)):
                if not taps or (len(taps) > 1 and attachment.is_online and not getattr(identifier, f"several_{side}s")):
                    raise ValueError(f"{identifier!r} takes one {side} tap, but got {inputs!r} and {outputs!r}")
        if name is None:
            candidates = (f"{type(identifier).__name__.lower()}{number if number > 1 else ''}" for number in count(1))
            name = next(n for n in candidates if not self._is_taken(n) and n not in self._outputs)
        self._attachments[self._unused(name)] = attachment
        self._plans = {}
        return self

    def successor(self, name: str, block: Any) -> Block:
        """`block`, checked as a replacement in mid-run for the block at `name`."""
        outer, _, rest = str(name).partition("/")
        if rest and name in self and (nested := self[outer]).sample_rate != self._rate:
            return nested.successor(rest, block)  # type: ignore[no-any-return]
        old, new = self[name], self._as_block(name, block)
        if not isinstance(old, Block) or not isinstance(new, Block):
            raise ValueError(f"a nested graph cannot be replaced in mid-run; replace its blocks, as '{name}/block'")
        new = new.clocked(old.clock_rate)
        if not _can_take_over(old, new):
            raise ValueError(f"block {name!r} is {old!r}, and only one of its kind can replace it, but got {new!r}")
        if old.inputs != new.inputs or not np.array_equal(old.feedthrough_matrix(), new.feedthrough_matrix()):
            raise ValueError(f"the replacement for {name!r}, {new!r}, differs from it in its ports or feedthrough")
        return new

    def switch(self, name: str, block: Any, at: int) -> Self:
        """From sample `at` of every run, use `block` in place of the block `name`. A filter keeps its past."""
        self._switches.append(Switch(whole(at, "at", 0), name, self.successor(name, block)))
        self._plans = {}
        return self

    def copy(self) -> Self:
        """A graph that can be changed without changing this one. It feeds the same identifiers."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._entries, twin._attachments, twin._switches = (
            dict(self._entries),
            self.attachments,
            [*self._switches],
        )
        return twin

    def with_blocks(self, blocks: Mapping[str, Any]) -> Self:
        """A copy in which the blocks at these paths are others with the same ports."""
        if not isinstance(blocks, Mapping):
            raise ValueError(f"blocks must map names to their new blocks, but got {blocks!r}")
        twin = self.copy()
        twin._plans = {}
        for path, block in blocks.items():
            self[path]  # refuses an unknown path
            name, _, rest = path.partition("/")
            new = twin[name].with_blocks({rest: block}) if rest else block
            twin._place(name, new, twin._entries[name].sources)
        return twin

    def with_each_block(self, change: Callable[[Block], Block]) -> Self:
        """A copy that has change(block) for every block, those of nested graphs and of switches included."""
        twin = self.with_blocks(
            {
                name: change(block) if isinstance(block, Block) else block.with_each_block(change)
                for name, (block, _) in self._entries.items()
            }
        )
        twin._switches = [switch._replace(block=change(switch.block)) for switch in self._switches]
        return twin

    def without_noise(self) -> Self:
        """A copy with the same taps, in which the noise blocks add nothing."""
        noisy = {name: entry for name, entry in self._entries.items() if isinstance(entry.block, Noise | Wiring)}
        twin = self.with_blocks(
            {
                name: block.without_noise() if isinstance(block, Wiring) else Wire() if sources else Ground()
                for name, (block, sources) in noisy.items()
            }
        )
        twin._switches = [switch for switch in self._switches if not isinstance(switch.block, Noise)]
        return twin

    def detached(self) -> Self:
        """A copy with no identifiers attached."""
        nested = {name: entry.block for name, entry in self._entries.items()}
        twin = self.with_blocks({name: it.detached() for name, it in nested.items() if isinstance(it, Wiring)})
        twin._attachments = {}
        return twin

    def __eq__(self, other: object) -> bool:
        aside: dict[str, Any] = {"_plans": {}, "_rate_from": None, "_keeps_no_rate": False}
        return isinstance(other, Wiring) and vars(self) | aside == vars(other) | aside

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plans": {}}

    def __repr__(self) -> str:
        return f"Graph(inputs={list(self.inputs)}, outputs={list(self.outputs)}, blocks={list(self._entries)})"


def _own_rate(block: Any) -> float | None:
    """The sample rate that a nested graph, a discrete system or a block is bound to."""
    if is_system(block):
        return 1 / block.dt if block.dt and block.dt is not True else None
    if isinstance(block, Wiring):
        return block.sample_rate and block.sample_rate * block._every
    return block.own_rate if isinstance(block, Block) else None


def _can_take_over(old: Block, new: Block) -> bool:
    """Whether the one's state means the same to the other."""
    if len(old.parts) != len(new.parts) or isinstance(old, Noise) != isinstance(new, Noise):
        return False
    if isinstance(old, Drift) and isinstance(new, Drift):
        return _can_take_over(old.first, new.first)
    if isinstance(old, RateWrapper) and isinstance(new, RateWrapper):
        return isinstance(old, Held) == isinstance(new, Held) and _can_take_over(old.inner, new.inner)
    before, after = old.parts[0].block, new.parts[0].block
    if isinstance(before, Joined) and isinstance(after, Joined):  # graphs that run as one block
        mine, theirs = ([member.block for member in it.members] for it in (before, after))
        return len(mine) == len(theirs) and all(map(_can_take_over, mine, theirs))
    return type(old) is type(new) or not (old.states or new.states)


W = TypeVar("W", bound=Wiring)


def chained(kind: type[W], blocks: Mapping[str, Any], sample_rate: float | None) -> W:
    """A graph of this kind, with the blocks one after another."""
    graph = kind("u", {"y": ["u", *blocks][-1]}, sample_rate)
    for source, (name, block) in zip(["u", *blocks], blocks.items(), strict=False):
        graph.add(name, block, source)
    return graph
