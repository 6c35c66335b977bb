"""Fit and compare candidate models on one set of records."""

import dataclasses
import operator
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from math import sqrt
from typing import Any, cast

import numpy as np

from ...blocks import IIR, Curve, Envelope, IQImbalance, Network, Offset, PiecewiseLinear, Spline, Sum
from ...blocks.arrays import Array, rms
from ...blocks.linear.history import poles_within
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter, of_block
from ...graphs.derivatives.sensitivity import Start
from ..core.criterion import EXACT, Criterion, drift_cost, lasting_cost
from ..core.dependence import dwell, inflation
from ..core.dither import Dither
from ..core.filters import Integrating
from ..core.least_squares import minimise
from ..core.levels import rarity
from ..core.objective import Objective, Penalty
from ..core.records import Record, Records
from ..core.starting_state import INITIAL_SAMPLES, estimated_state
from ..core.whitening import Whitener
from ..curves.bases import roughness
from .candidate import Candidate, curves_of
from .dead_times import is_stale

_WORK = 600_000
"""The most samples times iterations of one fit. Long records only confirm what their excerpts showed."""

_RACED_SAMPLES, _RACED_INDEPENDENT, _RACED_TIME_SCALES = 1500, 150, 15
"""What it takes to tell good starts from bad."""

_HEATS = (4, 3), (8, 1)
"""The iterations in each heat of a race, and how many starts go on from it."""

_OUTPACED = 4
"""A start drops out of a race with this many times the leader's error."""

_TRANSIENT = 3000

_FADINGS = 1.5
"""The fewest time constants of a real pole that a record with free starting states must hold."""

_LEAST_END = 0.08
"""The width of a piecewise-linear curve's outer pieces, over that of the whole."""

_BEND = 0.5
"""The prior's standard deviation for a spline's change of slope from knot to knot, over the spread of its values."""

WORTH_CUTTING = 1.5
"""Records are cut to an excerpt only if they are so many times as long, since each stretch needs a starting state."""

_CANCELLATION = 1e-3
"""A smaller share of the penalty is not found by subtraction."""


class _Confined(Objective):
    """An objective that keeps away from models which fit by accident and fail on fresh data.

    A pole that outlasts the record lets a free starting state stand in for an offset. A sliver at the end of a
    piecewise-linear curve fits a few samples, with a slope that then goes on for ever.
    """

    def confine(self, samples: float) -> None:
        radius = max(1 - _FADINGS / samples, 0.99)
        self._rules: list[tuple[list[int], Callable[[Array], bool]]] = []
        for path, block in self.graph.blocks.items():
            own = [i for i, p in enumerate(self.parameters) if p.path == path and p.name in ("a", "knots")]
            if own and isinstance(block, IIR) and block.a.ndim == 1 and radius < 1:
                if _fades(block.a.dtype, radius, block.a[1:].view(float)):
                    self._rules.append((own, partial(_fades, block.a.dtype, radius)))
                elif isinstance(block, Integrating):  # a start on the unit circle counts as unstable, and would roam
                    self._rules.append((own, partial(poles_within, radius=1.0)))
            elif own and isinstance(block, PiecewiseLinear):
                knots, least = block.knots, _LEAST_END * np.ptp(block.knots)
                span = min(knots[0] + least, knots[1]), max(knots[-1] - least, knots[-2])
                self._rules.append((own, partial(_lie_within, *span)))

    def unsound(self, values: Array) -> list[int]:
        broken = (own for own, holds in self._rules if not holds(values[own]))
        return sorted({*super().unsound(values), *(index for own in broken for index in own)})


def _fades(kind: np.dtype[Any], radius: float, a: Array) -> bool:
    """Whether the poles lie within the radius or, if they oscillate, at least that far from 1."""
    return poles_within(a.view(kind), radius) or bool(np.abs(np.roots(np.r_[1, a.view(kind)]) - 1).min() > 1 - radius)


def _lie_within(low: float, high: float, knots: Array) -> bool:
    return bool(low <= knots[0] and knots[-1] <= high)


@dataclasses.dataclass(frozen=True, eq=False)
class Workbench:
    """Records, and the terms on which models compete for them."""

    measured: Records
    records: Records
    """The same, with gaps in place of the outliers."""
    memory: int
    """How many first outputs depend on inputs from before the record."""
    at_rest: bool = False
    """Whether each record starts settled at its first input. If not, its state is fitted and `memory` is skipped."""
    coloured: bool = False
    """Whether the residual is taken for noise, so that each candidate is judged by its prediction error."""
    drifts: bool = False
    """Whether that noise holds a ramp, which no autoregression follows well. A free integrator has its own."""
    weights: Sequence[Array] | None = None
    """For noise that grows with the level: one over each sample's deviation, shaped as the records' outputs."""
    weighted_at: float = np.inf
    """The error of the model that they were taken from."""
    inflation: float = 1.0
    time_scale: float = 1.0
    """The samples that the plant, or its input, takes to do something new."""
    gain: float = np.inf
    """How large a filter's coefficients are expected to be."""
    dither: Dither | None = None
    """For inputs that leave frequencies out: noise there, which every candidate is fitted and judged with."""
    _last: list[Any] = dataclasses.field(default_factory=list, repr=False)

    def but(self, **terms: Any) -> "Workbench":
        """A workbench on which these terms differ."""
        return dataclasses.replace(self, **terms)

    def on(self, records: Records) -> "Workbench":
        """A workbench with the same terms, for other records."""
        return self.but(measured=records, records=records, weights=None, weighted_at=np.inf)

    @property
    def skip(self) -> int:
        """The samples at each record's start that do not count."""
        return 0 if self.at_rest else self.memory

    @property
    def noise_rests(self) -> bool:
        """Whether a drift counts from the first sample. Between records, it has had time to move."""
        return self.at_rest and len(self.records) == 1

    @cached_property
    def count(self) -> int:
        """The number of samples in the error."""
        return max(sum(int(record.measured(self.skip).sum()) for record in self.records), 1)

    @cached_property
    def counted(self) -> Array:
        """With the records end to end, which samples are not skipped."""
        return np.concatenate([np.arange(record.samples) >= self.skip for record in self.records])

    @cached_property
    def joined(self) -> Record:
        """The records end to end, with NaN for the outputs that are left out."""
        u, y = self.records.joined()
        return Record(u, np.where(self.counted, y, np.nan))

    @cached_property
    def dithered(self) -> Records:
        """The records that candidates are fitted to."""
        return self.dither.added_to(self.records) if self.dither and self.dither.variance else self.records

    @cached_property
    def short(self) -> "Workbench":
        """A workbench on the start of each record, which is enough for a race."""
        needs = self.rarity * _RACED_SAMPLES, _RACED_INDEPENDENT * self.inflation, _RACED_TIME_SCALES * self.time_scale
        if WORTH_CUTTING * (enough := max(needs)) > self.records.samples:
            return self
        return self._heads(lambda samples: max(int(enough * samples / self.records.samples), 50))

    def heads(self, samples: int) -> "Workbench":
        """A workbench on the start of each record, with about this many samples in all."""
        return self._heads(lambda _: max(samples // len(self.records), 50))

    def _heads(self, length: Callable[[int], int]) -> "Workbench":
        stops = [self.skip + length(record.samples) for record in self.records]
        heads = [Record(u[:, :stop], y[:, :stop]) for (u, y), stop in zip(self.records, stops, strict=True)]
        return self.on(self.records.like(heads)).but(weights=self.weights)

    @cached_property
    def input_dwell(self) -> float:
        """The `dwell` of the inputs."""
        return dwell(self.joined.u)

    @cached_property
    def rarity(self) -> float:
        """That of the outputs: see `core.levels.rarity`."""
        return rarity(self.joined.y)

    @property
    def is_step_test(self) -> bool:
        """Whether an input makes no more than one step or one pulse."""
        return 2 * self.input_dwell >= self.records.samples

    @cached_property
    def criterion(self) -> Criterion:
        """The criterion for these records."""
        return self.criterion_for(self.inflation)

    def criterion_for(self, of_residual: float) -> Criterion:
        """That for a residual of this `inflation`. A slow one says less of a model only as far as y is slow too.

        What counts is Σ ρₑ·ρᵧ over the lags (Bartlett, 1935), which is at most the geometric mean of their inflations.
        """
        of_y = max(inflation(y - np.nanmean(y)) for y in self.joined.y) if of_residual > 1 else 1.0
        return Criterion(self.count, min(of_residual, sqrt(of_residual * of_y)), self.records.is_complex)

    def score(self, candidate: Candidate) -> float:
        """Lower is better. The noise model's coefficients count too, and so do the states that a loop needs at rest."""
        beside = sum(it.size for it in candidate.noise) + self.at_rest * sum(bool(key[1]) for key in candidate.states)
        score = self.criterion.score(candidate.error, candidate.size + beside)
        if self.coloured:  # a slow mode could then take the noise's place
            filters = [it for it in candidate.filters.values() if isinstance(it, IIR)]
            poles = [[*it.poles(), *[1.0] * isinstance(it, Integrating)] for it in filters]
            score += lasting_cost(np.concatenate([[], *poles]), max(self.records.lengths))
            score += drift_cost(candidate.drift_power)
        return score

    def best(self, *candidates: Candidate) -> Candidate:
        """The candidate of lowest score; of equals, the first."""
        return min(candidates, key=self.score)

    def objective(self, candidate: Candidate, frozen: Collection[str] | None = None) -> tuple[Objective, Array]:
        """The candidate's least-squares problem, and its present values. `frozen` overrides its rules."""
        graph, rules = candidate.graph, candidate.rules
        if frozen is None:
            frozen = graph.blocks if rules.is_finished else rules.frozen
        parameters = _movable(graph, frozen)
        noise = candidate.noise or [Whitener.white(1.0)] * len(graph.outputs)
        whiteners = [dataclasses.replace(it, from_rest=self.noise_rests) for it in noise]
        start: Start = rules.rest if self.at_rest else "recursive"
        ramps = self.drifts and (self.at_rest or not candidate.integrates)
        objective = _Confined(graph, parameters, self.dithered, whiteners, start, ramps=ramps)
        longest = max(self.records.lengths)
        objective.confine(np.inf if self.at_rest else longest)
        objective.skip, objective.penalty = self.skip, _shrinkage(candidate, parameters, self.gain)
        objective.weights = self.weights
        states = [candidate.states.get(key, 0.0) for key in self._state_keys(objective)]
        return objective, np.array([*(parameter.value for parameter in parameters), *states])

    def _state_keys(self, objective: Objective) -> list[tuple[Any, ...]]:
        return [(record, *name) for record in range(len(self.records)) for name in objective.model.state_names]

    @np.errstate(all="ignore")
    def concluded(self, candidate: Candidate, objective: Objective, values: Array, cost: float) -> Candidate:
        """The candidate at other values of its objective, where the cost is known."""
        count = len(objective.parameters)
        if objective.penalty:
            penalty = values[:count] @ objective.penalty.matrix @ values[:count]
            lost_in_rounding = cost - penalty < _CANCELLATION * penalty
            cost = objective.squares(values, objective.whiteners).sum() if lost_in_rounding else cost - penalty
        if not np.isfinite(cost):
            return candidate._replace(error=np.inf)
        states = dict(zip(self._state_keys(objective), values[count:].tolist(), strict=True))
        fitted = candidate._replace(states=states, error=max(cost, 0) / self.count)
        if not count:
            return fitted
        return fitted._replace(graph=objective.graph_at(values), size=count - _ambiguities(candidate.graph))

    def fit(
        self, candidate: Candidate, iterations: int = 40, precision: float = 0.03, frozen: Collection[str] | None = None
    ) -> Candidate:
        """Run Levenberg-Marquardt until steps gain less than `precision` times the cost of a parameter."""
        objective, values = self.objective(candidate, frozen)
        if not (iterations and len(values)):
            return self.concluded(candidate, objective, values, objective.cost(values))
        iterations = min(iterations, max(int(max(_WORK, 1000 * self.time_scale) // self.count), 3))
        tolerance, floor = precision * self.criterion.parameter_cost, 1e-6 * EXACT * self.count
        solution = minimise(objective, values, iterations, tolerance, damping=candidate.damping, floor=floor)
        fitted = self.concluded(candidate, objective, solution.values, solution.cost)
        if np.isfinite(fitted.error) and is_stale(objective, solution.values):
            return self.fit(fitted, 2 * iterations // 3, precision, frozen)
        return fitted._replace(damping=min(max(solution.damping, 1e-10), 1e-6))

    def started(self, candidate: Candidate) -> Candidate:
        """The candidate with the starting states of these records, and nothing else changed."""
        heads = self._heads(lambda _: int(max(_TRANSIENT, _RACED_TIME_SCALES * self.time_scale)))
        guess = candidate._replace(states=self._states_of_networks(candidate.graph))
        return candidate._replace(states=heads.fit(guess, 8, 0.3, candidate.graph.blocks).states)

    def _states_of_networks(self, graph: Graph) -> dict[tuple[Any, ...], float]:
        """As `predict` would start them. From 0, a fit often ends where their curves were never shaped."""
        paths = [path for path, block in graph.blocks.items() if isinstance(block, Network)]
        found: dict[tuple[Any, ...], float] = {}
        for number, (u, y) in enumerate(self.records if paths and not self.at_rest else ()):
            state = estimated_state(graph, u.T, y.T[:INITIAL_SAMPLES]) if y.size else {}
            found |= {(number, path, "Network", i, 1): x for path in paths for i, x in enumerate(state.get(path, ()))}
        return found

    def race(self, starts: Sequence[Candidate]) -> Candidate:
        """Successive halving: every start gets a few iterations on a short stretch, and the better ones more."""
        short, field = self.short, list(starts)
        for iterations, kept in _HEATS:
            if len(field) > 1:
                field = sorted((short.fit(start, iterations, 0.5) for start in field), key=short.score)
                field = [runner for runner in field[:kept] if runner.error <= _OUTPACED * field[0].error]
        return self.fit(field[0], 25, 0.3)

    def _running(self, candidate: Candidate) -> tuple[Objective, Array]:
        """An objective that only runs the candidate. The last one is kept, since a leader is looked at many times."""
        key = candidate, self.records, self.memory, self.at_rest, self.drifts, self.dither
        if not (self._last and all(map(operator.is_, key, self._last[0]))):
            self._last[:] = key, self.objective(candidate, candidate.graph.blocks)
        return cast(tuple[Objective, Array], self._last[1])

    @np.errstate(all="ignore")
    def residuals(self, candidate: Candidate, with_outliers: bool = False) -> Array:
        """y − ŷ, with a row for each output, the records end to end, and NaN where a sample is left out."""
        objective, values = self._running(candidate)
        return np.concatenate(objective.residuals(values, self.measured if with_outliers else None), axis=1)

    def weighted_residuals(self, candidate: Candidate) -> Array:
        """The same, with each sample's weight."""
        return self.residuals(candidate) * (1.0 if self.weights is None else np.concatenate(self.weights, axis=1))

    @np.errstate(all="ignore")
    def slopes(self, candidate: Candidate, samples: int) -> list[Array]:
        """For each output, the weighted derivatives of its first samples by the parameters and a starting state."""
        objective, values = self.objective(candidate)
        objective.whiteners = [Whitener.white(1.0)] * len(objective.whiteners)
        pieces: list[list[Array]] = []
        for outputs in (outputs for _, chunks in objective.weighted(values) for outputs in chunks):
            pieces.append([it.rows for it in outputs])
            if sum(it[0].shape[1] for it in pieces) >= samples:
                break
        return [np.concatenate(rows, axis=1)[:, :samples] for rows in zip(*pieces, strict=True)]

    @np.errstate(all="ignore")
    def inputs(self, candidate: Candidate) -> dict[str, Array]:
        """Each block's input, without the skipped samples, where a fitted starting state may take it anywhere."""
        objective, values = self._running(candidate)
        return {path: x[self.counted] for path, x in objective.block_inputs(values).items()}


def _movable(graph: Graph, frozen: Collection[str]) -> list[Parameter]:
    """All that a refinement may move: held parameters too, but not a piecewise-linear curve's end knots."""
    found = []
    for path, block in graph.blocks.items():
        if path not in frozen:
            own = of_block(graph, path, (name for name in block.named_parameters() if f"{path}.{name}" not in frozen))
            ends = ((0,), (len(block.knots) - 1,)) if isinstance(block, PiecewiseLinear) else ()
            found += [p for p in own if not (p.name == "knots" and p.position in ends)]
    return found


def _ambiguities(graph: Graph) -> int:
    """How many gains and offsets can move between blocks without changing the output."""
    if len(graph.inputs) + len(graph.outputs) > 2:
        entries = graph.entries.values()
        return sum(1 + (sources[0] in graph.inputs) for block, sources in entries if isinstance(block, Curve))
    blocks = graph.blocks.values()
    gains = sum(not isinstance(block, Offset | Sum | IQImbalance) for block in blocks) - 1
    gains -= sum(block.inputs - 1 for block in blocks if isinstance(block, Sum))
    if any(isinstance(block, Envelope) for block in blocks):
        return 2 * gains
    return gains + max(sum(isinstance(block, Offset | Curve) for block in blocks) - 1, 0)


def _shrinkage(candidate: Candidate, parameters: list[Parameter], gain: float) -> Penalty | None:
    """Gaussian priors on each spline's bends and, with the deviation `gain`, on each filter's numerator.

    They matter on short records, where data is sparse, and at frequencies that the input leaves out.
    """
    filters, variance = candidate.filters, min(candidate.error, 1.0)
    matrix = np.diag([variance / gain**2 * (p.path in filters and p.name != "a") for p in parameters])
    for path, block in curves_of(candidate.graph).items() if parameters else ():
        curve = getattr(block, "curve", block)
        if isinstance(curve, Spline):
            spread = _BEND * rms(curve.coefficients - curve.coefficients.mean()) or np.inf
            for imaginary in (False, True):
                if own := [i for i, p in enumerate(parameters) if p.path == path and p.imaginary == imaginary]:
                    matrix[np.ix_(own, own)] = variance / spread / spread * roughness(curve)
    return Penalty(matrix, np.zeros(len(parameters))) if matrix.any() else None
