"""The records as the state-space and network structures see them, and the trial that they must win."""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ...blocks import Affine
from ...blocks.arrays import Array, rms
from ...graphs import Graph
from ..batch.candidate import Candidate
from ..batch.network.assembly import Assembly
from ..batch.network.effort import MOST_SAMPLES
from ..batch.network.integrating import Increments
from ..batch.network.linear import ORDERS, LinearSearch, initial_samples
from ..batch.network.model import Realisation
from ..batch.network.race import Race
from ..batch.network.training_set import TrainingSet, correlation_time
from ..batch.terms import NOISE_ORDER, mean_drift, prepared
from ..batch.workbench import Workbench
from ..core.dependence import slow_noise
from ..core.identifier import simulate
from ..core.objective import MAX_UNKNOWNS
from ..core.outliers import with_gaps
from ..core.regressors import moved
from ..core.starting_state import INITIAL_SAMPLES
from ..core.whitening import Whitener
from .frame import MARGIN, Units
from .search import POOR, Search, Structure

_LONG_LAG = 8
"""An input that is this much later than the first gets a delay of its own. States make up a shorter one."""

_LEAK, _ORDERS_BESIDE_INTEGRATOR = 0.25, 6
"""A mode that loses less than this share over the records is an integrator, and so few orders are tried beside it."""

_EXTRA_WORK = 2.0
"""Short records gain most from more starts. They get this much more work where the cascades were searched too."""

JUDGED_SAMPLES = 16_384
"""Of long records, about this many samples judge a model."""

_SAMPLES_PER_INITIAL = 100
"""A trial run on a long record starts from one in so many of its outputs."""

_RESOLUTION = 0.003
"""Predictions are compared down to this share of y's deviation. Any smooth error can be predicted to nothing."""


class Trial(NamedTuple):
    """A model's losses, which are logarithms of mean squared errors, averaged over the outputs.

    An output that is fitted by its increments is judged by them too.
    """

    rmse: float
    fitted_loss: float
    """From the starting states that were fitted."""
    loss: float
    """When `predict` runs it on each half of the records, where a fitted start or ramp is of no help. A run from
    rest had no such help, and may stand for it."""
    prediction_loss: float
    """Of what the errors' own past does not predict of them, from whichever of the two starts leaves less."""
    correlation_time: float
    samples: int

    def expected_loss(self, optimism: float) -> float:
        """On fresh data, if the fit flatters the loss by this much."""
        return max(self.fitted_loss + optimism, self.loss)


class Contest:
    """What the challengers of a search share. Each part is computed when it is first needed."""

    def __init__(self, search: Search) -> None:
        self.search = search
        lags = search.frame.lags.min(axis=0)
        self._delays = np.where(lags >= _LONG_LAG, lags, 0)
        left_in = MARGIN * (search.frame.lags + search.frame.shift > 0)
        self.lagging_states = int((search.frame.lags + left_in - self._delays).max(axis=0).sum())
        """How many states may serve only to delay an input."""

    @cached_property
    def bench(self) -> Workbench:
        """A workbench on all the standardised records, without the outliers that are known by now."""
        search, bench = self.search, self.search.bench
        if bench.records.samples < search.records.samples:
            bench = prepared(search.records, bench.memory, search.knowledge.screens, bench.time_scale)
        elif search.found:
            residuals, gaps = bench.residuals(search.leader(), True), np.isnan(bench.records.joined().y)
            bench = bench.but(records=with_gaps(bench.measured, np.array([*map(_abrupt, residuals, gaps)])))
        return bench.but(at_rest=False, coloured=False, drifts=False, weights=None)

    @cached_property
    def is_one_move_from_rest(self) -> bool:
        """Whether the records rest, and an input then makes one step or one pulse."""
        return self.search.bench.at_rest and self.search.bench.is_step_test

    @cached_property
    def records(self) -> TrainingSet:
        """Its records."""
        kept = [record for record in self.bench.records if record.samples > 1]
        return TrainingSet([record.u.T for record in kept], [record.y.T for record in kept])

    @cached_property
    def integrates(self) -> bool:
        """Whether the output is a lone one, and a lag and an integrator explain nearly all of it."""
        for order in LinearSearch(self.records, True, [2]).orders if self.search.records.is_scalar else ():
            leak = np.abs(1 - np.linalg.eigvals(order.predictor.A)).min() * self.records.samples
            return bool(leak < _LEAK and order.loss < np.log(POOR))
        return False

    @cached_property
    def _increments(self) -> Increments:
        pairs = self.records.records()
        pairs = [_with_longer_rest(*pair) for pair in pairs] if self.is_one_move_from_rest else pairs
        late = [np.column_stack([*map(moved, u.T, self._delays, u[0])]) for u, _ in pairs]
        return Increments(TrainingSet(late, [y for _, y in pairs]), np.full(self.records.outputs, self.integrates))

    @cached_property
    def linear(self) -> LinearSearch:
        """The state-space models of each order."""
        data, given = self._increments.data, self.search.knowledge.order("linear")
        fits = [n for n in ORDERS if (n + data.outputs) * (n + data.inputs) + n * len(data.spans) < MAX_UNKNOWNS]
        if self._increments.any:  # such records come from a loop, and repeat a path that more modes would learn
            return LinearSearch(data, True, [given] if given else fits[:_ORDERS_BESIDE_INTEGRATOR], lasting=False)
        return LinearSearch(data, self.search.feedback, [given] if given else fits)

    @cached_property
    def race(self) -> Race:
        """The race of networks that start from them. Large ones would learn an integrator's repeated path by heart."""
        knowledge = self.search.knowledge
        extra_work = _EXTRA_WORK * (knowledge.structure is None)
        return Race(self.linear, not knowledge.order("linear"), extra_work, frugal=self.integrates)

    @cached_property
    def scouted_loss(self) -> float:
        """The prediction loss of a few quick networks, if any is worth trying."""
        is_promising = bool(self.linear.orders) and self.race.is_promising
        return _prediction_loss(self.race.scouting.left) if is_promising else np.inf

    def graph(self, members: list[Realisation]) -> Graph:
        """The median of some of their models, as a graph on the search's signals.

        An input that never moved is cut off, since nothing has corrected the random weights that it started with.
        """
        moves = np.ptp(self.records.u, axis=0) > 0
        members = [it.with_part(slice(None), it.u, it.matrix[:, it.u] * moves) for it in members]
        assembly = Assembly([*map(self._increments.summed, members)], np.zeros(len(self._delays)), self._delays)
        assembly = assembly if members[0].curves else assembly.balanced(np.ones(len(self._delays)))
        return assembly.graph(*channel_names(self.search.records.inputs, self.search.records.outputs))

    def trial(self, bench: Workbench, candidate: Candidate | None, is_alone: bool = False) -> Trial:
        """Judge a candidate that has the starting states of this workbench, or else y's mean.

        Unless it `is_alone`, its runs start from as many outputs as a challenger's states need.
        """
        least = initial_samples(0 if is_alone else self.linear.states)
        halves = [pair for half in self.records.excerpt(JUDGED_SAMPLES).halves() for pair in half.records()]
        heads = bench.heads(JUDGED_SAMPLES)
        level = mean_drift(heads, candidate) if candidate else np.zeros(len(heads.records.outputs))
        residuals = heads.residuals(candidate) if candidate else heads.joined.y
        residuals = residuals if bench.drifts else residuals - level[:, np.newaxis]  # a ramp has taken it already
        sizes = np.nan_to_num([rms(row) for row in residuals], nan=1.0, posinf=1.0)
        noise = slow_noise(sizes, residuals)
        model = candidate and (restated(candidate, bench) if candidate.integrates else candidate.graph)
        errors = [self._run(model, u, y - level, noise, least) if model else y for u, y in halves]
        runs = TrainingSet([u for u, _ in halves], [*map(self._increments.of_errors, errors)])
        inputs, misses = (np.split(side.T, heads.records.joins) for side in (heads.joined.u, residuals))
        fitted = TrainingSet(inputs, [*map(self._increments.of_errors, misses)])
        left, known = (np.where(it.measured, it.y, 0.0) for it in (fitted, runs))
        is_unaided = bench.at_rest and (not bench.drifts or self.is_one_move_from_rest)
        losses = fitted.loss(left), runs.loss(known), min(map(_prediction_loss, (fitted, runs)))
        losses = (losses[0], min(losses[:2]), losses[2]) if is_unaided else losses
        worth = correlation_time(np.nan_to_num(left, posinf=0.0, neginf=0.0))
        return Trial(float(np.exp(np.log(sizes).mean())), *losses, worth, runs.samples)

    def forced_loss(self, model: Graph) -> float:
        """A linear model's prediction loss without its starting state, which can stand for hum or a record's level."""
        pairs = self.records.excerpt(JUDGED_SAMPLES).records()
        errors = [y - simulate(model, u).reshape(y.shape) for u, y in pairs]
        for it in errors:
            it[: min(initial_samples(0) + self.search.frame.lags.max(), len(it) // 2)] = np.nan
        return _prediction_loss(TrainingSet([u for u, _ in pairs], [*map(self._increments.of_errors, errors)]))

    def _run(self, model: Graph, u: Array, y: Array, noise: Array, least: int) -> Array:
        """The errors of `predict`, with NaN at the first outputs, which it is given."""
        initial = min(max(least, min(INITIAL_SAMPLES, len(u) // 10), len(u) // _SAMPLES_PER_INITIAL), len(u) // 2)
        try:
            errors = y - simulate(model, u, y[:initial] if initial else None, noise).reshape(y.shape)
        except ValueError:  # it overflows
            errors = y + np.inf
        errors[: min(initial + self.search.frame.lags.max(), len(u) // 2)] = np.nan
        return errors

    @property
    def count(self) -> int:
        """The number of measured values that a challenger is fitted to."""
        return min(self.records.count, MOST_SAMPLES * self.records.outputs)


def restated(candidate: Candidate, bench: Workbench) -> Graph:
    """The candidate as a user would get it, but for the search's signals, and at rest if the workbench is."""
    u, y = bench.joined
    same = Units(u, [Affine()] * len(u), [Affine()] * len(y), 0, u[:, 0] if bench.at_rest else None)
    return cast(Structure, candidate.rules).in_units(candidate.graph, same)


def channel_names(inputs: tuple[str, ...], outputs: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A model of one input and one output calls them u and y, as a cascade does."""
    return (("u",), ("y",)) if len(inputs) == len(outputs) == 1 else (inputs, outputs)


def _prediction_loss(errors: TrainingSet) -> float:
    if np.isinf(errors.y).any():
        return np.inf
    rows = errors.y.T + _RESOLUTION * np.random.default_rng(0).standard_normal(errors.y.T.shape)
    rows = np.insert(rows, errors.edges[1:-1], np.nan, axis=1)
    whiteners = [Whitener.estimated([row], NOISE_ORDER).or_skipping(row, NOISE_ORDER) for row in rows]
    return float(-2 * np.log([it.table[-1, 0] for it in whiteners]).mean())


def _abrupt(residual: Array, gaps: Array) -> Array:
    """The runs of gaps in which a cascade's residual jumps. One that swells smoothly is the cascade's own fault."""
    from scipy.ndimage import label, maximum

    runs, count = label(gaps)
    sizes = np.nan_to_num(np.abs([np.diff(residual, prepend=0), residual / 2]), nan=np.inf)
    step, half = (maximum(size, runs, np.arange(count + 1)) for size in sizes)
    return np.asarray(gaps & (step >= half)[runs])


def _with_longer_rest(u: Array, y: Array) -> tuple[Array, Array]:
    """A record whose resting samples are repeated, so that no starting state can stand in for the move's effect."""
    resting = int(np.argmax((u != u[0]).any(axis=1))) or len(u)
    repeats = np.random.default_rng(0).integers(resting, size=max(len(u) // 2 - resting, 0))
    return np.concatenate([u[repeats], u]), np.concatenate([y[repeats], y])
