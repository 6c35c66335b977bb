"""A graph as one block, for the blocks that run what they wrap at another rate."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array
from ...blocks.block import Part
from ...blocks.control.joined import Joined, Member
from .circuit import Circuit
from .netlist import Netlist


class Subsystem(Block):
    """A graph with no noise, identifiers or switches. Its parameters are named "block.parameter"."""

    graph: Any

    def __post_init__(self) -> None:
        netlist = Netlist(self.graph)
        strays = [node.path for node in netlist.nodes if node.noise]
        if strays := [*strays, *netlist.attachments, *(switch.path for switch in netlist.switches)]:
            raise ValueError(
                f"a graph that runs as one block can hold no noise, identifier or switch, but has {strays[0]!r}; "
                "move that to the outer graph"
            )
        members = tuple(Member(node.block, node.sources, node.targets) for node in netlist.nodes)
        order = tuple(Circuit(netlist.nodes).order) if members else ()
        results = tuple(netlist.wire(output, "outputs") for output in self.graph.outputs)
        self._set(_joined=Joined(members, order, len(self.graph.inputs), results), _netlist=netlist)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        joined = vars(self)["_joined"]
        return (Part(joined, tuple(range(max(joined.inputs, 1)))),)

    @property
    def inputs(self) -> int:
        return len(self.graph.inputs)

    @property
    def outputs(self) -> int:
        return len(self.graph.outputs)

    @property
    def feedthrough(self) -> bool | Array:
        return self.parts[0].block.feedthrough

    @property
    def real_only(self) -> bool:
        return self.parts[0].block.real_only

    @property
    def law_period(self) -> int:
        return self.parts[0].block.law_period

    @cached_property
    def _owners(self) -> dict[str, tuple[str, str]]:
        """The block and the parameter that each name stands for."""
        blocks = self.graph.blocks.items()
        return {f"{path}.{name}": (path, name) for path, block in blocks for name in block.named_parameters()}

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self._owners)

    @property
    def held(self) -> tuple[str, ...]:
        return tuple(full for full, (path, name) in self._owners.items() if name in self.graph[path].held)

    def named_parameters(self) -> dict[str, Array]:
        return {full: self.graph[path].named_parameters()[name] for full, (path, name) in self._owners.items()}

    def with_parameters(self, values: dict[str, Array]) -> Self:
        changed: dict[str, dict[str, Array]] = {}
        for full, value in values.items():
            path, name = self._owners[full]
            changed.setdefault(path, {})[name] = value
        blocks = {path: self.graph[path].with_parameters(fields) for path, fields in changed.items()}
        return self.replace(graph=self.graph.with_blocks(blocks))

    def layout(self) -> dict[str, Array]:
        found, first = dict[str, Array](), 0
        for path, block in vars(self)["_netlist"].blocks.items():
            found |= {f"{path}.{name}": np.where(it < 0, -1, first + it) for name, it in block.layout().items()}
            first += sum(len(part.block.parameter_values()) for part in block.parts)
        return found
