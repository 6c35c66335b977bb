"""Flatten a graph, however nested, into simple blocks joined by numbered wires."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from ...blocks import Block, Delay, Noise, Sum
from ...blocks.arrays import Array
from ...blocks.control.held import InHeldGraph
from ...blocks.settings import UnknownName
from ..attachments import Attachment, Follower
from ..wiring import Switch, Wiring
from .pasts import PAST, history_of, needed_pasts

ZERO = 0
"""The wire that is always 0. The graph's inputs follow it."""


class _Prediction(Block):
    """The ports of an online identifier, whose equations the run supplies."""

    input_taps: int
    output_taps: int
    parameters = ()

    @property
    def inputs(self) -> int:
        return self.input_taps + self.output_taps

    @property
    def outputs(self) -> int:
        return self.output_taps

    @property
    def feedthrough(self) -> Array:
        return np.tile(np.arange(self.inputs) < self.input_taps, (self.outputs, 1))


_ADD, _SUBTRACT = Sum("++"), Sum("+-")


@dataclass(eq=False)
class Node:
    """One part of the block at `path`, which reads the wires `sources` and writes the wires `targets`."""

    path: str
    block: Block
    sources: tuple[int, ...]
    targets: tuple[int, ...]
    noise: Noise | None = None  # drawn onto the last source wire
    learner: str | None = None  # the identifier that this node is, or follows
    first_place: int = 0  # of its parameters, among those of all the block's parts

    @cached_property
    def feedthrough(self) -> Array:
        """Outputs by inputs: whether the one depends on the other at the same sample."""
        return self.block.feedthrough_matrix()

    @cached_property
    def parameter_count(self) -> int:
        """The length of `dp`."""
        return len(self.block.parameter_values())

    @property
    def learns(self) -> bool:
        """Whether the node is an online identifier."""
        return isinstance(self.block, _Prediction)

    @property
    def ports(self) -> tuple[int, int]:
        """The numbers of an online identifier's input taps and output taps."""
        return len(self.sources) - len(self.targets), len(self.targets)


def output_taps(name: str, block: Block | Wiring) -> list[str]:
    """The taps of a block's outputs: its name, or `name/0`, `name/1`, …, or a nested graph's own."""
    if isinstance(block, Block):
        return [name] if block.outputs == 1 else [f"{name}/{index}" for index in range(block.outputs)]
    return [f"{name}/{output}" for output in block.outputs]


class Netlist:
    """A graph's nodes, the wire of each tap, and its attachments and switches under their full names."""

    def __init__(self, graph: Wiring) -> None:
        self.blocks: dict[str, Block] = {}
        self.attachments: dict[str, Attachment] = {}
        self.switches: list[Switch] = []
        self.taps = {name: wire for wire, name in enumerate(graph.inputs, ZERO + 1)}
        self.wires = 1 + len(self.taps)
        self._aliases: dict[str, tuple[str, str]] = {}  # a tap: the tap that it stands for, and who says so
        self._feeds: dict[str, list[str]] = {}
        self._held: dict[str, int] = {}  # for each block of a held graph, the samples between its runs
        self._collect(graph, "", 1)
        for alias in self._aliases:
            self._resolve(alias, "the graph")
        self.switches.sort(key=lambda switch: switch.sample)
        self.pasts = needed_pasts(self.blocks, [it for it in self.switches if it.path not in self._held])
        self._tapped_wires = self.wires
        self._make_nodes()

    def _make_nodes(self) -> None:
        self.nodes: list[Node] = []
        self.wires = self._tapped_wires
        for path, block in self.blocks.items():
            self._expand(path, block)
        for name, attachment in self.attachments.items():
            self._attach(name, attachment)

    def with_blocks(self, blocks: Mapping[str, Block]) -> "Netlist":
        """A copy in which others of the same kinds have taken over from some blocks. The taps keep their wires."""
        twin = copy.copy(self)
        vars(twin).pop("sources", None)
        twin.blocks = self.blocks | {path: self.as_run(path, block) for path, block in blocks.items()}
        twin._make_nodes()
        return twin

    def as_run(self, path: str, block: Block) -> Block:
        """A block as it runs at this path. To hold a graph is to hold each of its blocks."""
        if every := self._held.get(path):
            return InHeldGraph(block, every).clocked(block.clock_rate and block.clock_rate * every)
        return block

    def wire(self, tap: str, reader: str = "taps") -> int:
        """The wire of a tap."""
        if tap not in self.taps:
            raise UnknownName(f"{reader} names the unknown tap", tap, [*self.taps, *self._aliases.keys() - {tap}])
        return self.taps[tap]

    @cached_property
    def sources(self) -> dict[str, tuple[int, ...]]:
        """The wires that feed each block, by path."""
        return {node.path: node.sources for node in reversed(self.nodes)}

    def _new_wires(self, count: int) -> tuple[int, ...]:
        self.wires += count
        return tuple(range(self.wires - count, self.wires))

    def _collect(self, graph: Wiring, prefix: str, every: int) -> None:
        for name, (block, sources) in graph._entries.items():
            path, feeds = prefix + name, [prefix + source for source in sources]
            taps = output_taps(path, block)
            if isinstance(block, Block):
                self._held |= {path: every} if every > 1 else {}
                self.blocks[path], self._feeds[path] = self.as_run(path, block), feeds
                self.taps.update(zip(taps, self._new_wires(len(taps)), strict=True))
            else:
                for inner, feed in zip(block.inputs, feeds, strict=True):
                    self._aliases[f"{path}/{inner}"] = (feed, f"block {path!r}")
                if block._every > 1:
                    _check_held(path, block)
                self._collect(block, path + "/", every * block._every)
            if len(taps) == 1 and taps[0] != path:
                self._aliases[path] = (taps[0], f"the output of {path!r}")
        for name, tap in graph._outputs.items():
            if name != tap:
                self._aliases[prefix + name] = (prefix + tap, f"the output {prefix + name!r}")
        for name, (identifier, inputs, outputs) in graph._attachments.items():
            attachment = Attachment(identifier, *(tuple(prefix + tap for tap in side) for side in (inputs, outputs)))
            self.attachments[prefix + name] = attachment
            if attachment.is_online:
                ports = _Prediction(len(inputs), len(outputs))
                taps = [tap for kind in ("prediction", "error") for tap in output_taps(f"{prefix}{name}/{kind}", ports)]
                self.taps.update(zip(taps, self._new_wires(len(taps)), strict=True))
        self.switches += [Switch(sample * every, prefix + path, block) for sample, path, block in graph._switches]

    def _resolve(self, tap: str, reader: str) -> None:
        chain: list[str] = []
        while tap in self._aliases and tap not in self.taps:
            if tap in chain:
                raise algebraic_loop(chain[chain.index(tap) :][::-1])
            chain.append(tap)
            tap, reader = self._aliases[tap]
        self.taps.update(dict.fromkeys(chain, self.wire(tap, reader)))

    def _expand(self, path: str, block: Block) -> None:
        wires = [self.wire(feed, f"block {path!r}") for feed in self._feeds[path]] or [ZERO]
        inner = self._new_wires(sum(part.outputs for part, _ in block.parts) - block.outputs)
        place, first = 0, len(wires)
        wires += [*inner, *(self.taps[tap] for tap in output_taps(path, block))]
        for part, reads in block.parts:
            sources, targets = tuple(wires[i] for i in reads), tuple(wires[first : (first := first + part.outputs)])
            if isinstance(part, Noise):
                self.nodes.append(Node(path, _ADD, sources + self._new_wires(1), targets, noise=part))
            else:
                self.nodes.append(Node(path, part, sources, targets, None, self._followed(path, part), place))
            place += self.nodes[-1].parameter_count
        for node, length in zip(self.nodes[-len(block.parts) :], self.pasts.get(path, ()), strict=False):
            if length:
                kept = node.targets if getattr(history_of(node.block), "recursive", False) else node.sources
                self.nodes.append(Node(path + PAST, Delay(length), kept, self._new_wires(1)))

    def _followed(self, path: str, block: Block) -> str | None:
        if not isinstance(block, Follower):
            return None
        name = path[: path.rfind("/") + 1] + block.identifier
        online = [known for known, attachment in self.attachments.items() if attachment.is_online]
        if name not in online:
            raise UnknownName(f"block {path!r} follows the unknown online identifier", name, online)
        return name

    def _attach(self, name: str, attachment: Attachment) -> None:
        for other, earlier in self.attachments.items():
            if earlier.identifier is attachment.identifier and other < name:
                raise ValueError(f"one identifier is attached as both {other!r} and {name!r}; make one for each")
        wires = tuple(self.wire(tap, f"identifier {name!r}") for tap in attachment.inputs + attachment.outputs)
        if attachment.is_online:
            ports = _Prediction(len(attachment.inputs), len(attachment.outputs))
            predictions = tuple(self.taps[tap] for tap in output_taps(f"{name}/prediction", ports))
            self.nodes.append(Node(name, ports, wires, predictions, learner=name))
            pairs = zip(wires[ports.input_taps :], predictions, strict=True)
            for tap, pair in zip(output_taps(f"{name}/error", ports), pairs, strict=True):
                self.nodes.append(Node(tap, _SUBTRACT, pair, (self.taps[tap],)))


def _check_held(path: str, graph: Wiring) -> None:
    """Refuse what holding each block would leave at the outer rate."""
    netlist = Netlist(graph)
    for name in netlist.attachments:
        raise ValueError(f"the held graph {path!r} cannot feed the identifier {name!r}; attach it to the outer graph")
    for name in graph.outputs:
        if netlist.wire(name, "outputs") <= len(graph.inputs):
            raise ValueError(f"the output {name!r} of the held graph {path!r} is one of its inputs; add a Wire between")


def algebraic_loop(cycle: list[str]) -> ValueError:
    """The error for a cycle of taps in which each needs the one before it at the same sample."""
    paths = [path for path, _ in groupby(cycle)]
    paths += [paths[0]] if len(paths) == 1 or paths[-1] != paths[0] else []
    return ValueError(
        f"algebraic loop, with no delay in it: {' -> '.join(paths)}. "
        "Put a Delay in the loop, or give one of its filters a leading zero"
    )
