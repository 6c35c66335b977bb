"""Fit the parameters of any graph while it runs."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from ....blocks.arrays import Array, is_complex
from ....blocks.compiling import Function
from ....blocks.settings import flag, names, real, whole
from ....graphs import Graph
from ....graphs.attachments import Estimate
from ....graphs.derivatives.parameters import Parameter, select, with_values
from ...core.identifier import Identifier, warn
from ...core.preparation import fittable, free_parameters, stabilised
from ...core.records import Record, Records
from ...search import StructureSearch
from ..base import OnlineIdentifier
from ..excitation import GROWTH
from ..learner import MAX_CHANNELS, RECENT, State, rehearsal_noise
from ..watch import Stretch
from .first_fit import FirstFit, quiet_lead
from .gauss_newton import SIGNALS, VALUES, GaussNewton, clear_signals
from .repertoire import repertoire
from .review import error_levels, fits_better, is_rise
from .self_start import SelfStart, mean_model

MAX_PARAMETERS = 1024
_SEARCHED_SAMPLES = 1000

_TRIES = 2
"""Batch fits for a risen error before it is accepted as noise. The first one's samples may straddle the change."""

_REVIEWS_KEPT = 32


class RecursiveOutputError(OnlineIdentifier):
    """Recursive Gauss-Newton on a graph's free-running output ŷ, with ψ = ∂ŷ/∂θ from its exact sensitivities:

        g = P·ψ/(λ + ψᵀ·P·ψ)        θ ← θ + g·(y − ŷ)        P ← (P − g·ψᵀ·P)/λ

    This is the recursive prediction-error method (Ljung, System Identification, 1999), for real or complex signals.
    It starts from a batch fit to the warm-up. Errors beyond six times their running median are weighted down. Those
    beyond six times the output's size are skipped unless they persist for 1000 samples. Nothing is forgotten while the
    input is still, P is bounded so that the linearisation holds over a step, and a step that would make a filter
    unstable is halved. Each step also moves the model's state along its sensitivities.

    If the input grows by half or, with forgetting, if the error does, the batch fit is repeated on the latest
    samples, and replaces the estimate if it is clearly better.

    Args:
        graph: The start: a graph with any inputs and outputs, or a fitted identifier. Or a structure's name, as
            `identify` takes it, which then chooses the delay, the orders and the curves on the warm-up. To tell
            that search more, give a `StructureSearch` that has not been fitted.
        free, frozen: What to fit and what to leave, as for `OutputError`.
        forgetting: λ. The estimate remembers about 1/(1 − λ) samples. Below 1, a searched model gets flexible
            curves, and two spare coefficients in each FIR filter, so that it can follow a change of shape.
        warm_up: The number of samples to start from: by default 1000 for a search, and otherwise ten for each
            parameter and at least 200.
        outliers: False takes every sample as it is.
    """

    accepts_complex = several_inputs = several_outputs = _runs_model = True
    remedy = "raise its forgetting or its warm_up, or start from a graph nearer the plant"

    _graph: Graph
    _free: list[Parameter]
    _first_input: Array
    _errors: tuple[Array, ...] = ()
    """The outputs' levels of error at the latest reviews."""
    _tries = 0
    _found: Graph | None = None
    """A graph that already fits the samples which `_start` is about to get."""

    def __init__(
        self,
        graph: Graph | Identifier | str,
        free: str | Iterable[str] | None = None,
        frozen: str | Iterable[str] = (),
        forgetting: float = 1.0,
        warm_up: int | None = None,
        *,
        outliers: bool = True,
    ) -> None:
        self.outliers = flag(outliers, "outliers")
        self.free, self.frozen = None if free is None else names(free, "free"), names(frozen, "frozen")
        self.forgetting = real(forgetting, "forgetting", above=0, at_most=1)
        start = StructureSearch(graph) if isinstance(graph, str) else graph
        self.graph: Any = graph
        self._search: SelfStart | None = None
        if isinstance(start, StructureSearch) and not start._is_fitted():
            self._search, usual, least = SelfStart(start, self.forgetting < 1, self.outliers), _SEARCHED_SAMPLES, 100
            self._search.check([*(self.free or ()), *self.frozen])
        else:
            self.graph = fittable(graph)
            self.graph = stabilised(self.graph, select(self.graph, self.free, self.frozen))
            usual, least = max(200, 10 * len(_checked_parameters(self.graph, self.free, self.frozen))), 10
        self.warm_up = usual if warm_up is None else whole(warm_up, "warm_up", least, 10**7)
        self.reset()

    def _channels(self) -> tuple[Sequence[str] | None, Sequence[str] | None]:
        return super()._channels() if self._search else self._names

    def connect(self, inputs: int, outputs: int) -> None:
        if not self._search and (inputs, outputs) != (len(self.graph.inputs), len(self.graph.outputs)):
            raise ValueError(
                f"the graph of {self!r} has the inputs {list(self.graph.inputs)} and the outputs "
                f"{list(self.graph.outputs)}, but it got {inputs} inputs and {outputs} outputs"
            )
        super().connect(inputs, outputs)

    def rehearse(self, inputs: int, outputs: int, complex_signals: bool) -> Self | None:
        """A search may need the code of blocks that the rehearsal's own samples do not call for."""
        for graph in repertoire(self._search.structure, inputs, outputs, complex_signals) if self._search else ():
            u, y = (rehearsal_noise(len(it), self.warm_up, complex_signals) for it in (graph.inputs, graph.outputs))
            FirstFit(graph, select(graph), u, y, self.outliers).scales()
        return super().rehearse(inputs, outputs, complex_signals)

    def _read(self, u: Any, y: Any) -> Records:
        """A complex graph makes all signals complex."""
        records = super()._read(u, y)
        if self._search or not any(is_complex(node.block.packed) for node in self.graph.plan().netlist.nodes):
            return records
        return records.like([Record(u.astype(complex, copy=False), y.astype(complex, copy=False)) for u, y in records])

    def reset(self) -> None:
        super().reset()
        self._found, self._errors, self._tries = None, (), 0
        if not self._search:
            self._names = tuple(self.graph.inputs), tuple(self.graph.outputs)

    def _fit(self, records: Records) -> None:
        """A search takes as many short records as make a warm-up."""
        if self._search and len(records) > 1 and records[0].samples < self.warm_up:
            room = zip(records, self.warm_up - np.r_[0, records.joins], strict=True)
            first = [Record(u[:, :left], y[:, :left]) for (u, y), left in room if left > 0 and y.size]
            self._found = self._search.found(records.like(first))
        super()._fit(records)

    def _can_start_early(self) -> bool:
        return not self._search or self._found is not None

    def _useless_lead(self, u: Array, y: Array) -> int:
        return quiet_lead(u)

    def _record(self, u: Array, y: Array) -> Records:
        return Records([Record(*np.atleast_2d(u, y))], *self._names)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        graph, free, frozen = self._found or self._fresh_fit(u, y), self.free, self.frozen
        if graph is None:
            warn(f"y does not depend on u in the samples that {self!r} has seen, so for now the model is y's mean")
            graph, free, frozen = mean_model(self._record(u, y)), None, ()
            free = tuple(graph.output_taps.values())
        elif self._search:
            free = free or tuple(self._search.free(graph))
        _check_kind(graph, is_complex(u))
        self._graph, self._free = graph, _checked_parameters(graph, free, frozen)
        self._first_input = u.copy() if u.size else np.zeros(1)
        vars(self).pop("_method", None)
        origin = np.array([it.value for it in (self._free if self._search else select(self.graph, free, frozen))])
        scales = FirstFit(graph, self._free, u, y, self.outliers).scales()
        return self._method.start(u, y, scales, origin, self.forgetting, self.warm_up, self.outliers)

    def _fresh_fit(self, u: Array, y: Array) -> Graph | None:
        """A batch fit that owes nothing to the recursion; None if a search finds no system."""
        if self._search:
            return self._search.found(self._record(u, y))
        _check_kind(self.graph, is_complex(u))
        first = FirstFit(self.graph, select(self.graph, self.free, self.frozen), u, y, self.outliers)
        first.improve()
        if first.is_useless and self._warming and u.shape[-1] == self.warm_up:
            warn(
                f"the graph explains nothing in the warm-up of {self!r}. Unless the system was idle then, "
                "start nearer, or add an Offset for any level"
            )
        return first.graph

    def _review_interval(self) -> int:
        period = max(self.warm_up, RECENT)
        return period - self.samples_ % period

    def _review(self) -> None:
        """Start again, besides, if the estimate has run away, or if the error has risen while the input is as usual.

        Without forgetting, a risen error counts only until the estimate has worked, as when a plant is connected late.
        """
        stretch, has_risen = self._latest(), False
        if (GROWTH * self._latest_powers() * self.warm_up > self._excitation.at_start)[0].any():
            earlier = self._errors[-_REVIEWS_KEPT:] if self._tries < _TRIES else ()
            self._errors = (*earlier, error_levels(stretch.y, stretch.predictions))
            has_risen = is_rise(np.array(self._errors))
        is_due = has_risen and (self.forgetting < 1 or not self._excitation.has_worked) and self._can_start_on(stretch)
        if (is_due or self._settings[0].is_lost) and self._watch[0].kept >= self.warm_up:
            self._tries += not self._reconsider(stretch, False)
        else:
            self._tries = 0
            super()._review()

    def _reconsider(self, stretch: Stretch, outweighs: bool) -> bool:
        """The batch fit is judged before its recursion is made, which may have to be compiled."""
        fresh, present, is_lost = None, self._model(), self._settings[0].is_lost
        with suppress(ValueError):  # these samples may not suit a batch fit, and there is a model to go on with
            fresh = self._fresh_fit(stretch.u, stretch.y)
        better = fresh if fresh and fits_better(fresh, present, stretch, is_lost) else None
        if better or is_lost:
            with self._all_or_nothing():
                self._found = better or present
                if not self._start_again(stretch):
                    raise self._diverged()
        return bool(better or is_lost)

    @cached_property
    def _method(self) -> GaussNewton:
        """All the models that one search can give share one compilation."""
        signals = self._inputs, len(self._names[1]), is_complex(self._first_input)
        graphs = repertoire(self._search.structure, *signals) if self._search else []
        return GaussNewton(self._graph, self._free, [node.block for it in graphs for node in it.plan().netlist.nodes])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_method"}

    def _equations(self) -> tuple[Function, Function]:
        return self._method.output, self._method.advance

    def _estimate(self) -> Estimate | None:
        return self._method.estimate if self._inputs == len(self._names[1]) == 1 else None

    def _forget_signals(self) -> None:
        clear_signals(self._state)

    def _promoted(self) -> State:
        _check_kind(self._graph, True)
        return (*self._state[:SIGNALS], *self._method.complex_signals(self._state))

    def _recorded_weights(self) -> tuple[tuple[str, ...], float] | None:
        return None if self._search or len(self._names[1]) > 1 else (self._method.names, 1.0)

    def _model(self) -> Graph:
        graph = with_values(self._graph, self._method.parameters, self._state[VALUES])
        return self._search.normalised(graph, self._first_input) if self._search else graph

    @property
    def parameters_(self) -> dict[str, float]:
        """The free parameters of `model_`, by name."""
        settled = self._settled("parameters_")
        return {str(parameter): parameter.value for parameter in settled._parameters()}

    def _parameters(self) -> list[Parameter]:
        free = set(self._method.names)
        fields = dict.fromkeys(f"{parameter.path}.{parameter.name}" for parameter in self._free)
        return [parameter for parameter in select(self._model(), fields) if str(parameter) in free]


def _checked_parameters(graph: Graph, free: Iterable[str] | None, frozen: Iterable[str]) -> list[Parameter]:
    for side, taps in (("inputs", graph.inputs), ("outputs", graph.outputs)):
        whole(len(taps), f"the number of the graph's {side}", 1, MAX_CHANNELS)
    netlist = graph.plan().netlist
    if not any(netlist.wire(name) in node.sources for name in graph.inputs for node in netlist.nodes):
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
            raise ValueError(f"block {node.path!r} is complex, but the data is real; attach it to complex signals")
