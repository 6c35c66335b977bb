"""Fit the parameters of any graph to records."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from ...blocks.arrays import Array
from ...blocks.settings import flag, is_same_rate, names, one_of, real, whole
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter, matching, select
from ...graphs.derivatives.sensitivity import Start
from ..core.criterion import Criterion
from ..core.identifier import Identifier, warn
from ..core.lead import causal, lead_of
from ..core.least_squares import Solution, minimise
from ..core.objective import MAX_UNKNOWNS, Objective
from ..core.preparation import fittable, free_parameters, stabilised
from ..core.records import Records
from ..core.whitening import Whitener
from .approach import in_data_units, nearer_starts, spreads
from .dead_times import with_dead_times_followed
from .graph_fit import GraphFit
from .screening import Fit, without_outliers

_EXACT = 1e-28
_CLEARLY = 0.9999
"""The share of the cost below which another start wins. A tie goes to the graph's own, whose gains the user knows."""

_REWEIGHTINGS = 8
_WEIGHT_RATIO = 1e4
"""The most by which one output outweighs another, beyond their spreads. More would hide the other in rounding."""

_USELESS = 0.95
"""An RMS error, over y's deviation, that leaves nine tenths of its variance."""


class OutputError(GraphFit):
    """Minimise Σ|y − ŷ|² over a graph's parameters, where ŷ is its free-running, noise-free output.

    The method is Levenberg-Marquardt with exact forward sensitivities (Ljung, System Identification, 1999).
    It starts from the graph's present values and finds the nearest minimum. If the signals are far from unit size,
    it also reads the graph as drawn for standardised signals, and keeps the better fit. Stable filters stay stable.
    Several outputs are each divided by their noise level, which is taken from the residuals in turn
    with the fit: that is the maximum likelihood for independent noises of unknown variances.

    Args:
        graph: Any graph, or a fitted identifier whose model is the start. It is not changed.
        free: What to fit, as "block", "block.parameter" or "block.parameter[i]". The default is every block.
        frozen: What to leave out of that, named in the same way.
        bounds: (lower, upper) by such names. Either may be None.
        initial_state: Whether each record starts at "rest", or in a state to "estimate". "auto" estimates it
            if that improves the fit by more than chance would.
        iterations: The most steps to take.
        tolerance: Stop when a step lowers the cost by less than this share of it.
        outliers: Whether to leave out the samples of y that are false.

    Attributes:
        outliers_: For each record, the indices of the samples that were left out.
        lead_: That of the fit that it started from; see `identify`.
        converged_, stop_reason_, iterations_: How the search ended. `GraphFit` describes the other results.
    """

    def __init__(
        self,
        graph: Graph | Identifier,
        free: str | Iterable[str] | None = None,
        frozen: str | Iterable[str] = (),
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        initial_state: str = "auto",
        iterations: int = 500,
        tolerance: float = 1e-8,
        outliers: bool = True,
    ) -> None:
        self.graph, self._lead = fittable(graph), lead_of(graph)
        self.free, self.frozen = None if free is None else names(free, "free"), names(frozen, "frozen")
        if not (bounds is None or isinstance(bounds, Mapping)):
            raise ValueError(f"bounds must map parameters' names to (lower, upper), but got {bounds!r}")
        self.bounds = bounds
        self.initial_state = one_of(initial_state, "initial_state", ("auto", "rest", "estimate"))
        self.iterations = whole(iterations, "iterations")
        self.tolerance = real(tolerance, "tolerance", above=0, below=1)
        self.outliers = flag(outliers, "outliers")
        self._limits = _limits(self.graph, free_parameters(self.graph, self.free, self.frozen), bounds or {})

    def _channels(self) -> tuple[Sequence[str], Sequence[str]]:
        return self.graph.inputs, self.graph.outputs

    def _fit(self, records: Records) -> None:
        graph = stabilised(self.graph, select(self.graph, self.free, self.frozen))
        count = len(self._limits[0])
        numbers_per_sample = len(records.outputs) * (1 + records.is_complex)
        records.require_samples(ceil(count / numbers_per_sample), f"fitting {count} parameters")
        if all(not record.u.any() for record in records) and graph.inputs and self.initial_state == "rest":
            records.require_variation()
        if records.sample_rate and graph.sample_rate and not is_same_rate(records.sample_rate, graph.sample_rate):
            raise ValueError(
                f"the graph's sample rate is {graph.sample_rate:g}, and the records' {records.sample_rate:g}"
            )
        fit = partial(self._fitted, graph.clocked(graph.sample_rate or records.sample_rate))
        (objective, solution), outliers = without_outliers(fit, causal(records, self._lead), self.outliers)
        self.lead_, self.outliers_ = self._lead, [indices - self._lead for indices in outliers]
        self._conclude(objective, solution.values, forms_given=True)
        self.converged_, self.stop_reason_ = solution.converged, solution.reason
        self.iterations_ = solution.iterations
        weights = zip(objective.parameters, solution.equations.gram.diagonal(), strict=False)
        unseen = [str(parameter) for parameter, weight in weights if not weight]
        if not solution.converged:
            warn(f"OutputError did not converge: {solution.reason}. Allow more iterations, or start nearer")
        elif unseen:
            warn(f"the records say nothing about {', '.join(unseen[:8])}: no output changes with them")
        elif np.any(self.rmse_ > _USELESS * spreads(objective.records)):
            warn("the fit is hardly better than y's mean; start nearer, add an Offset for any level, or try identify")

    def _fitted(self, graph: Graph, records: Records) -> Fit:
        whiteners = [Whitener.white(spread) for spread in spreads(records)]
        start: Start = "recursive" if self.initial_state == "estimate" else "rest"
        restated = in_data_units(graph, select(graph, self.free, self.frozen), records, _rough_fit)
        fit = self._weighted_by_noise(*self._solve(graph, restated, records, whiteners, start))
        if self.initial_state == "auto":
            fit = self._weighted_by_noise(*self._with_start_if_needed(*fit, restated))
        return fit

    def _solve(
        self, graph: Graph, restated: Array | None, records: Records, whiteners: Sequence[Whitener], start: Start
    ) -> Fit:
        objective = Objective(graph, select(graph, self.free, self.frozen), records, whiteners, start)
        if start != "rest":
            objective.skip = min(objective.model.memory(), min(records.lengths) // 2)
        starts = [objective.start(), *nearer_starts(objective, self._bounds(objective))]
        best = self._minimised(objective, starts.pop(0))
        for values in starts if restated is None else [objective.settled(restated), *starts]:
            if np.isfinite(objective.cost(np.clip(values, *self._bounds(objective)))):
                other = self._minimised(objective, values)
                best = other if other.cost + _EXACT * objective.counted() < _CLEARLY * best.cost else best
        return with_dead_times_followed(objective, best, self._minimised)

    def _bounds(self, objective: Objective) -> tuple[Array, Array]:
        lower, upper = (
            np.pad(side, (0, objective.size - len(side)), constant_values=limit)
            for side, limit in zip(self._limits, (-np.inf, np.inf), strict=True)
        )
        return lower, upper

    def _minimised(self, objective: Objective, values: Array) -> Solution:
        lower, upper = self._bounds(objective)
        values = np.clip(values, lower, upper)
        if not np.isfinite(objective.cost(values)):
            _refuse_start(objective, values)
        floor = _EXACT * objective.counted()
        return minimise(objective, values, self.iterations, self.tolerance, (lower, upper), floor=floor)

    def _weighted_by_noise(self, objective: Objective, solution: Solution) -> Fit:
        """Weight each output by its residual and fit again, until the weights stand still."""
        if len(objective.whiteners) == 1:
            return objective, solution
        sizes = spreads(objective.records)
        for _ in range(_REWEIGHTINGS):
            shares = objective.output_errors(solution.values) / sizes
            if shares.max() < 1e-12:
                break
            levels = sizes * np.maximum(shares / shares.max(), 1 / _WEIGHT_RATIO)
            if np.allclose(levels * [whitener.weight for whitener in objective.whiteners], 1, atol=0.02):
                break
            objective.whiteners = [Whitener.white(level) for level in levels]
            again = self._minimised(objective, solution.values)
            solution = again._replace(iterations=solution.iterations + again.iterations)
        return with_dead_times_followed(objective, solution, self._minimised)

    def _with_start_if_needed(self, at_rest: Objective, solution: Solution, restated: Array | None) -> Fit:
        """Fit again with free starting states, and keep that fit if the Bayesian criterion prefers it."""
        samples, graph = at_rest.counted(), at_rest.graph_at(solution.values)
        probe = Objective(graph, [], at_rest.records.like([at_rest.records[0]]), [], "recursive").model
        states = len(probe.states) * len(at_rest.records)
        if not states + probe.memory() or solution.cost <= 1e-24 * samples:
            return at_rest, solution
        if at_rest.size + states > min(MAX_UNKNOWNS, samples // 2):
            return at_rest, solution
        started, better = self._solve(graph, restated, at_rest.records, at_rest.whiteners, "recursive")
        spent = states + samples - started.counted()
        if np.log(solution.cost / max(better.cost, 1e-300)) <= spent * Criterion(samples).parameter_cost:
            return at_rest, solution
        return started, better._replace(iterations=solution.iterations + better.iterations)


def _rough_fit(graph: Graph, parameters: list[Parameter], records: Records) -> tuple[Array, float]:
    """A fit that is good enough to start from. It leaves out the start of each record, which may not be at rest."""
    objective = Objective(graph, parameters, records, [Whitener.white(spread) for spread in spreads(records)])
    objective.skip = min(100, min(records.lengths) // 10)
    solution = minimise(objective, objective.start(), 40, 1e-4)
    return solution.values, solution.cost if np.isfinite(solution.cost) else np.inf


def _limits(graph: Graph, parameters: list[Parameter], bounds: Mapping[str, Any]) -> tuple[Array, Array]:
    lower, upper = np.full(len(parameters), -np.inf), np.full(len(parameters), np.inf)
    for selector, pair in bounds.items():
        chosen = set(matching(graph, selector))
        rows = [i for i, parameter in enumerate(parameters) if parameter in chosen]
        if not rows:
            raise ValueError(f"bounds names {selector!r}, which is not free")
        try:
            low, high = (
                limit if given is None else float(given) for given, limit in zip(pair, (-np.inf, np.inf), strict=True)
            )
        except (TypeError, ValueError):
            low = high = np.nan
        lower[rows], upper[rows] = np.maximum(lower[rows], low), np.minimum(upper[rows], high)
        if not (lower <= upper).all():
            raise ValueError(f"the bounds of {selector!r} must be (lower, upper) and leave room, but got {pair!r}")
    return lower, upper


def _refuse_start(objective: Objective, values: Array) -> None:
    advice = "OutputError cannot start from these values; start from a stable graph, with smaller gains"
    for record in objective.records:
        try:
            objective.graph_at(values).simulate(record.u.T if len(record.u) else None, samples=record.samples)
        except ValueError as error:
            raise ValueError(f"{advice}: {error}") from None
    raise ValueError(f"{advice}: its squared error overflows")
