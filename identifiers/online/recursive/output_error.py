"""Fit the parameters of any graph while it runs."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ....blocks.arrays import Array, is_complex, rms
from ....blocks.compiling import Function
from ....blocks.settings import names, real, whole
from ....graphs import Graph
from ....graphs.attachments import Estimate
from ....graphs.derivatives.parameters import Parameter, select, with_values
from ...core.identifier import Identifier, doubt
from ...core.outliers import bulk_of
from ...core.preparation import fittable, free_parameters, stabilised
from ...core.records import Record, Records
from ...search import StructureSearch
from ..base import OnlineIdentifier, State
from ..glitches import is_trusted
from .first_fit import FirstFit, quiet_lead
from .gauss_newton import RING, SIGNALS, VALUES, GaussNewton, begin_record, is_lost, usual_error
from .review import Review, fits_better, latest
from .self_start import SelfStart, mean_model, one_record

MAX_PARAMETERS = 1024
_SEARCHED_SAMPLES = 1000


class RecursiveOutputError(OnlineIdentifier):
    """Recursive Gauss-Newton on a graph's free-running output ŷ, with ψ = ∂ŷ/∂θ from its exact sensitivities:

        g = P·ψ/(λ + ψᵀ·P·ψ)        θ ← θ + g·(y − ŷ)        P ← (P − g·ψᵀ·P)/λ

    This is the recursive prediction-error method (Ljung, System Identification, 1999), for real or complex signals.
    It starts from a batch fit to the warm-up. Errors beyond six times their running median are weighted down, unless
    with forgetting they gather where the input seldom goes. Those beyond six times the output's size are skipped
    unless they persist for 1000 samples. Nothing is forgotten while the input is still, P is bounded so that steps
    stay within reach of the linearisation, and a step that would make a filter unstable is halved. Each step also
    moves the model's state along its sensitivities.

    If the input grows by half or, with forgetting, if the error nearly doubles and stays up, the batch fit is repeated
    on the latest samples, and replaces the estimate if it is clearly better.

    Args:
        graph: The start: a graph with one input and one output, or a fitted identifier. Or a structure's name, as
            `identify` takes it, which then chooses the delay, the orders and the curves on the warm-up. To tell
            that search more, give a `StructureSearch` that has not been fitted.
        free, frozen: What to fit and what to leave, as for `OutputError`.
        forgetting: λ. The estimate remembers about 1/(1 − λ) samples. Below 1, a searched model gets flexible
            curves, and two spare coefficients in each FIR filter, so that it can follow a change of shape.
        warm_up: The number of samples to start from: by default 1000 for a search, and otherwise ten for each
            parameter and at least 200.
    """

    accepts_complex = True
    remedy = "raise its forgetting or its warm_up, or start from a graph nearer the plant"

    _graph: Graph
    _free: list[Parameter]
    _first_input: Array
    _last_review: Review
    _found: Graph | None = None
    """A graph that already fits the samples which `_start` is about to get."""
    _idle_spread: float | None = None
    """The output's spread where a search found nothing, until that spread changes."""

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
        start = StructureSearch(graph) if isinstance(graph, str) else graph
        self.graph: Any = graph
        self._search: SelfStart | None = None
        if isinstance(start, StructureSearch) and not start._is_fitted():
            self._search, usual, least = SelfStart(start, self.forgetting < 1), _SEARCHED_SAMPLES, 100
            self._search.check([*(self.free or ()), *self.frozen])
        else:
            self.graph = fittable(graph)
            self.graph = stabilised(self.graph, select(self.graph, self.free, self.frozen))
            usual, least = max(200, 10 * len(_checked_parameters(self.graph, self.free, self.frozen))), 10
        self.warm_up = usual if warm_up is None else whole(warm_up, "warm_up", least, 10**7)
        self._review_period = max(self.warm_up, _SEARCHED_SAMPLES)

    def _channels(self) -> tuple[Sequence[str], Sequence[str]]:
        return (("u",), ("y",)) if self._search else (self.graph.inputs, self.graph.outputs)

    def _read(self, u: Any, y: Any) -> Records:
        """A complex graph makes all signals complex."""
        records = super()._read(u, y)
        if self._search or not any(is_complex(node.block.packed) for node in self.graph.plan().netlist.nodes):
            return records
        return records.like([Record(u.astype(complex, copy=False), y.astype(complex, copy=False)) for u, y in records])

    def reset(self) -> None:
        super().reset()
        self._found, self._idle_spread = None, None

    def _fit(self, records: Records) -> None:
        """A search takes as many short records as make a warm-up."""
        if self._search and len(records) > 1 and records[0].samples < self.warm_up:
            starts = np.cumsum([0, *(record.samples for record in records)])
            room = zip(records, self.warm_up - starts, strict=False)
            first = [Record(u[:, :left], y[:, :left]) for (u, y), left in room if left > 0 and y.size]
            self._found = self._search.found(records.like(first))
        super()._fit(records)

    def _can_start_early(self) -> bool:
        return not self._search or self._found is not None

    def _useless_lead(self, u: Array, y: Array) -> int:
        if (lead := quiet_lead(u)) or not self._search or self._found:
            return lead
        trusted = bulk_of(y)
        spread = rms(trusted - np.nanmean(trusted))
        if self._idle_spread is None:
            if found := self._search.found(one_record(u, y)):
                self._found = found
                return 0
            doubt(f"y does not depend on u in the warm-up of {self!r}, which waits until y changes")
            self._idle_spread = spread
        elif abs(spread - self._idle_spread) > 0.15 * spread:  # a search is too dear to repeat on more of the same
            self._idle_spread = None
        return len(u)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        graph, free, frozen = self._found or self._fresh_fit(u, y), self.free, self.frozen
        if graph is None:
            doubt(f"y does not depend on u in the samples that {self!r} has seen, so the model is y's mean alone")
            graph, free, frozen = mean_model(y), ("output_offset",), ()
        elif self._search:
            free = free or tuple(self._search.free(graph))
        _check_kind(graph, is_complex(u))
        self._graph, self._free = graph, _checked_parameters(graph, free, frozen)
        self._first_input = u.copy() if len(u) else np.zeros(1)
        vars(self).pop("_method", None)
        origin = np.array([it.value for it in (self._free if self._search else select(self.graph, free, frozen))])
        scales = FirstFit(graph, self._free, u, y).scales()
        settings, state = self._method.start(u, y, scales, origin, self.forgetting, self.warm_up)
        self._last_review = Review.first(self._first_input, usual_error(settings))
        return settings, state

    def _fresh_fit(self, u: Array, y: Array) -> Graph | None:
        """A batch fit that owes nothing to the recursion; None if a search finds no system."""
        if self._search:
            return self._search.found(one_record(u, y))
        _check_kind(self.graph, is_complex(u))
        first = FirstFit(self.graph, select(self.graph, self.free, self.frozen), u, y)
        first.improve()
        if first.is_useless and self._warming and len(u) == self.warm_up:
            doubt(
                f"the graph explains nothing in the warm-up of {self!r}. Unless the system was idle then, "
                "start nearer, or add an Offset for any level"
            )
        return first.graph

    def _review(self) -> None:
        if (recent := latest(self._state[RING])) is None:
            return
        (u, y), lost, error = recent, is_lost(self._settings), usual_error(self._settings)
        if not (lost or is_trusted(self._settings, self.warm_up)):
            return
        self._last_review = self._last_review.next(u, error, self.forgetting < 1)
        if not (lost or self._last_review.is_in_doubt):
            return
        fresh, present = None, self._model()
        with suppress(ValueError):  # these samples may not suit a batch fit, and there is a model to go on with
            fresh = self._fresh_fit(u, y)
        better = fresh if fresh and fits_better(fresh, present, u, y, np.inf if lost else error) else None
        if better or lost:
            with self._all_or_nothing():
                self._found = better or present
                self._start_again(u, y)

    @cached_property
    def _method(self) -> GaussNewton:
        return GaussNewton(self._graph, self._free)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_method"}

    def _equations(self) -> tuple[Function, Function]:
        return self._method.output, self._method.advance

    def _estimate(self) -> Estimate:
        return self._method.estimate

    def _forget_signals(self) -> None:
        begin_record(self._state)

    def _promoted(self) -> State:
        _check_kind(self._graph, True)
        return (*self._state[:SIGNALS], *self._method.complex_signals(self._state))

    def _recorded_weights(self) -> tuple[tuple[str, ...], float] | None:
        return None if self._search else (self._method.names, 1.0)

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
            raise ValueError(f"block {node.path!r} is complex, but the data is real; attach it to complex signals")
