"""Fit the parameters of any graph while it runs."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from ...blocks.arrays import Array, is_complex
from ...blocks.compiling import Function
from ...blocks.settings import names, real, whole
from ...graphs import Graph
from ...graphs.attachments import Estimate
from ...graphs.parameters import Parameter, select, with_values
from ..fitting.output_error import fittable, free_parameters
from ..identifier import Identifier
from ..online.base import OnlineIdentifier, State
from .first_fit import FirstFit, quiet_lead
from .gauss_newton import SIGNALS, VALUES, GaussNewton, advance, clear_signals

MAX_PARAMETERS = 1024


class RecursiveOutputError(OnlineIdentifier):
    """Recursive Gauss-Newton on a graph's free-running output ŷ, with ψ = ∂ŷ/∂θ from its exact sensitivities:

    g = P·ψ/(λ + ψᵀ·P·ψ)        θ ← θ + g·(y − ŷ)        P ← (P − g·ψᵀ·P)/λ
    """

    accepts_complex = True
    remedy = "raise its forgetting or its warm_up, or start from a graph nearer the plant"

    _graph: Graph
    _free: list[Parameter]

    def __init__(
        self,
        graph: Graph | Identifier | str,
        free: str | Iterable[str] | None = None,
        frozen: str | Iterable[str] = (),
        forgetting: float = 1.0,
        warm_up: int | None = None,
    ) -> None:
        self.free, self.frozen = None if free is None else names(free, "free"), names(frozen, "frozen")
        self.forgetting = real(forgetting, "forgetting", above=0, at_most=1)
        self.graph = fittable(graph)
        usual = max(200, 10 * len(_checked_parameters(self.graph, self.free, self.frozen)))
        self.warm_up = usual if warm_up is None else whole(warm_up, "warm_up", 10, 10**7)

    def _channels(self) -> tuple[Sequence[str], Sequence[str]]:
        return self.graph.inputs, self.graph.outputs

    def _useless_lead(self, u: Array, y: Array) -> int:
        return quiet_lead(u)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        _check_kind(self.graph, is_complex(u))
        first = FirstFit(self.graph, select(self.graph, self.free, self.frozen), u, y)
        first.improve()
        self._graph = first.graph
        self._free = select(self._graph, self.free, self.frozen)
        vars(self).pop("_method", None)
        return self._method.start(u, y, first.scales(), self.forgetting, self.warm_up)

    @cached_property
    def _method(self) -> GaussNewton:
        return GaussNewton(self._graph, self._free)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_method"}

    def _equations(self) -> tuple[Function, Function]:
        return self._method.output, advance

    def _estimate(self) -> Estimate:
        return self._method.estimate

    def _forget_signals(self) -> None:
        clear_signals(self._state)

    def _promoted(self) -> State:
        _check_kind(self._graph, True)
        return (*self._state[:SIGNALS], *self._method.complex_signals(self._state))

    def _recorded_weights(self) -> tuple[tuple[str, ...], float] | None:
        return self._method.names, 1.0

    def _model(self) -> Graph:
        return with_values(self._graph, self._method.parameters, self._state[VALUES])

    @property
    def parameters_(self) -> dict[str, float]:
        """The free parameters of `model_`, by name."""
        return {str(parameter): parameter.value for parameter in select(self.model_, self.free, self.frozen)}


def _checked_parameters(graph: Graph, free: Iterable[str] | None, frozen: Iterable[str]) -> list[Parameter]:
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        raise ValueError(f"RecursiveOutputError takes a graph with one input and one output, but got {graph!r}")
    netlist = graph.plan().netlist
    if not any(netlist.wire(graph.inputs[0]) in node.sources for node in netlist.nodes):
        raise ValueError(f"no block of the graph reads its input {graph.inputs[0]!r}")
    parameters = free_parameters(graph, free, frozen)
    whole(len(parameters), "the number of free parameters", 1, MAX_PARAMETERS)
    return parameters


def _check_kind(graph: Graph, complex_signals: bool) -> None:
    """Refuse a graph with a block that does not suit the signals, which are all real or all complex."""
    for node in graph.plan().netlist.nodes:
        if complex_signals and node.block.real_only:
            raise ValueError(f"block {node.path!r} is for real signals, but the data is complex; use Envelope")
        if not complex_signals and is_complex(node.block.packed):
            raise ValueError(f"block {node.path!r} is complex, but the data is real; give it as complex numbers")
