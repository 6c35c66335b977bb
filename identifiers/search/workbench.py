"""Fit and compare candidate models on one set of records."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ...blocks import IIR, Block, Curve, Envelope, IQImbalance, Offset, PiecewiseLinear, Spline, Sum
from ...blocks.arrays import Array, rms
from ...blocks.linear.history import poles_within
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter, of_block
from ..core.least_squares import minimise
from ..core.normalisation import Filter
from ..core.objective import Objective, Penalty
from ..core.records import Record, Records
from ..core.whitening import Whitener
from ..curves.bases import roughness

EXACT = 1e-13
"""A mean squared error, over the output's variance, below which models are equally good."""

_LEAST_PRICE, _LEAST_BASEBAND_PRICE = 1e-3, 3e-3
"""However long the records, a real parameter must lower the mean squared error by this share."""

_WORK = 600_000
"""The most samples times iterations of one fit. Long records only confirm what their excerpts showed."""

_TRANSIENT = 3000

_LEAST_END = 0.08
"""The width of a piecewise-linear curve's outer pieces, over that of the whole."""

_BEND = 0.5
"""The prior's standard deviation for a spline's change of slope from knot to knot, over the spread of its values."""


class Candidate(NamedTuple):
    """A model, the starting states that were fitted with it, its mean squared error and its degrees of freedom."""

    structure: str
    graph: Graph
    states: Mapping[tuple[Any, ...], float] = {}
    error: float = np.inf
    size: int = 0
    damping: float = 1e-3
    """Where Levenberg-Marquardt goes on from."""

    def changed(self, blocks: Mapping[str, Block]) -> "Candidate":
        """The candidate with other blocks, as a start for a fit."""
        return self._replace(graph=self.graph.with_blocks(blocks))

    def restarted(self, path: str, block: Block) -> "Candidate":
        """The same, for a block so different that its old starting states would mislead."""
        return self.changed({path: block})._replace(states={k: v for k, v in self.states.items() if k[1] != path})


class _Tame(Objective):
    """An objective that keeps away from models which fit by accident and fail on fresh data.

    A pole that outlasts the record lets a starting state stand in for an offset. A sliver at the end of a
    piecewise-linear curve fits a few samples, with a slope that then goes on for ever.
    """

    def confine(self, radius: float) -> None:
        self._rules: list[tuple[list[int], Callable[[Array], bool]]] = []
        for path, block in self.graph.blocks.items():
            own = [i for i, p in enumerate(self.parameters) if p.path == path and p.name in ("a", "knots")]
            if own and isinstance(block, IIR) and block.a.ndim == 1:
                limit = radius if poles_within(block.a[1:], radius) else np.abs(block.poles()).max() + 1e-9
                self._rules.append((own, partial(_settles, block.a.dtype, limit)))
            elif own and isinstance(block, PiecewiseLinear):
                knots, least = block.knots, _LEAST_END * np.ptp(block.knots)
                span = min(knots[0] + least, knots[1]), max(knots[-1] - least, knots[-2])
                self._rules.append((own, partial(_lie_within, *span)))

    def unsound(self, values: Array) -> list[int]:
        broken = (own for own, holds in self._rules if not holds(values[own]))
        return sorted({*super().unsound(values), *(index for own in broken for index in own)})


def _settles(kind: np.dtype[Any], radius: float, a: Array) -> bool:
    return poles_within(a.view(kind), radius)


def _lie_within(low: float, high: float, knots: Array) -> bool:
    return bool(low <= knots[0] and knots[-1] <= high)


class Workbench:
    """Records, and the terms on which models compete for them.

    A candidate's score is log(error) + price·size: the Bayesian criterion per sample. Each record's starting
    state is fitted, and its first `skip` samples, which depend on unknown past inputs, are left out.
    """

    def __init__(self, records: Records, skip: int, frozen: Collection[str] = (), gain: float = np.inf) -> None:
        self.measured = self.records = records  # `records` has NaN at the outliers too
        self.skip, self.frozen = skip, frozen
        self.gain = gain
        """How large a filter's coefficients are expected to be."""
        self.whiteners = [Whitener.white(1.0)] * len(records.outputs)
        self.radius = max(1 - 1.5 / max(record.samples for record in records), 0.99)
        """No pole is moved beyond this."""
        self.inflation = 1.0
        """How many samples of the weighted residual are worth one independent sample."""

    def on(self, records: Records) -> "Workbench":
        """A workbench with the same terms, for other records."""
        twin = copy.copy(self)
        twin.measured = twin.records = records
        twin.forget()
        return twin

    def forget(self) -> None:
        """Drop what was derived from `records`, which have changed."""
        for name in ("count", "counted", "joined", "short"):
            vars(self).pop(name, None)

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
    def short(self) -> "Workbench":
        """A workbench on the start of each record, which is enough to tell good starts from bad."""
        share = max(1500, 150 * self.inflation) / self.records.samples
        if share > 0.7:
            return self
        stops = [self.skip + max(int(share * record.samples), 50) for record in self.records]
        heads = [Record(u[:, :stop], y[:, :stop]) for (u, y), stop in zip(self.records, stops, strict=True)]
        return self.on(self.records.like(heads))

    @property
    def independent(self) -> float:
        """How many independent samples the records are worth."""
        return max(self.count / self.inflation, 8.0)

    @property
    def price(self) -> float:
        """What a parameter adds to the score."""
        price = float(np.log(self.independent) / self.independent)
        return max(price / 2, _LEAST_BASEBAND_PRICE) if self.records.is_complex else max(price, _LEAST_PRICE)

    def score(self, candidate: Candidate) -> float:
        """Lower is better. Parameters cost more as their number nears that of the samples, or of independent ones."""
        spare = max(1 - 1.5 * candidate.size / self.independent, 0.4)
        spare = min(spare, max(1 - 1.5 * candidate.size / self.count, 1e-6))
        return float(np.log(max(candidate.error, EXACT))) + self.price * candidate.size / spare

    def best(self, *candidates: Candidate) -> Candidate:
        """The candidate of lowest score; of equals, the first."""
        return min(candidates, key=self.score)

    def parameters(self, graph: Graph) -> list[Parameter]:
        """All that the search may move: held parameters too, but not a piecewise-linear curve's end knots."""
        found = []
        for path, block in graph.blocks.items():
            if path not in self.frozen:
                own = of_block(
                    graph, path, (it for it in block.named_parameters() if f"{path}.{it}" not in self.frozen)
                )
                ends = ((0,), (len(block.knots) - 1,)) if isinstance(block, PiecewiseLinear) else ()
                found += [p for p in own if not (p.name == "knots" and p.position in ends)]
        return found

    def objective(self, candidate: Candidate) -> tuple[Objective, Array]:
        """The candidate's least-squares problem, and its present values."""
        parameters = self.parameters(candidate.graph)
        objective = _Tame(candidate.graph, parameters, self.records, self.whiteners, "recursive")
        objective.confine(self.radius)
        objective.skip, objective.penalty = self.skip, _shrinkage(candidate, parameters, self.gain)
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
            cost = cost - penalty if cost > 1.001 * penalty else objective.squares(values, objective.whiteners).sum()
        if not np.isfinite(cost):
            return candidate._replace(error=np.inf)
        states = dict(zip(self._state_keys(objective), values[count:].tolist(), strict=True))
        size = count - _ambiguities(candidate.graph)
        error = max(cost, 0) / self.count
        return candidate._replace(graph=objective.graph_at(values), states=states, error=error, size=size)

    def fit(self, candidate: Candidate, iterations: int = 40, precision: float = 0.03) -> Candidate:
        """Run Levenberg-Marquardt until steps gain less than `precision` times the price of a parameter."""
        objective, values = self.objective(candidate)
        if not iterations:
            return self.concluded(candidate, objective, values, objective.cost(values))
        iterations = min(iterations, max(_WORK // self.count, 3))
        tolerance, floor = precision * self.price, 1e-6 * EXACT * self.count
        solution = minimise(objective, values, iterations, tolerance, damping=candidate.damping, floor=floor)
        fitted = self.concluded(candidate, objective, solution.values, solution.cost)
        return fitted._replace(damping=min(max(solution.damping, 1e-10), 1e-6))

    def started(self, candidate: Candidate) -> Candidate:
        """The candidate with the starting states of these records, and nothing else changed."""
        stop = self.skip + _TRANSIENT
        heads = self.on(self.records.like([Record(u[:, :stop], y[:, :stop]) for u, y in self.records]))
        heads.frozen = list(candidate.graph.blocks)
        return candidate._replace(states=heads.fit(candidate._replace(states={}), 8, 0.3).states)

    def race(self, starts: Sequence[Candidate]) -> Candidate:
        """Give every start a few iterations on a short stretch, the better ones more, and the winner the rest."""
        short, field = self.short, list(starts)
        for iterations, kept in ((4, 3), (8, 1)):
            if len(field) > 1:
                field = sorted((short.fit(start, iterations, 0.5) for start in field), key=short.score)
                field = [runner for runner in field[:kept] if runner.error <= 4 * field[0].error]
        return self.fit(field[0], 25, 0.3)

    @np.errstate(all="ignore")
    def residuals(self, candidate: Candidate) -> Array:
        """With a row for each output, and the records end to end. They include the outliers."""
        objective, values = self.objective(candidate)
        return np.concatenate(objective.residuals(values, self.measured), axis=1)

    @np.errstate(all="ignore")
    def inputs(self, candidate: Candidate) -> dict[str, Array]:
        """Each block's input, without the skipped samples, where a fitted starting state may take it anywhere."""
        objective, values = self.objective(candidate)
        return {path: x[self.counted] for path, x in objective.block_inputs(values).items()}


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
    filters = {path for path, block in candidate.graph.blocks.items() if isinstance(block, Filter)}
    matrix = np.diag([min(candidate.error, 1.0) / gain**2 * (p.path in filters and p.name != "a") for p in parameters])
    for path, block in candidate.graph.blocks.items():
        curve = getattr(block, "curve", block)
        if isinstance(curve, Spline):
            spread = _BEND * rms(curve.coefficients - curve.coefficients.mean()) or np.inf
            for imaginary in (False, True):
                if own := [i for i, p in enumerate(parameters) if p.path == path and p.imaginary == imaginary]:
                    matrix[np.ix_(own, own)] = min(candidate.error, 1.0) / spread**2 * roughness(curve)
    return Penalty(matrix, np.zeros(len(parameters))) if matrix.any() else None
