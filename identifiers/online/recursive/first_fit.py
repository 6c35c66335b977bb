"""What a first stretch of data gives a recursion: a graph that fits it, and the sizes of things."""

from collections.abc import Sequence

import numpy as np

from ....blocks import PiecewiseLinear, Spline
from ....blocks.arrays import Array, rms
from ....graphs import Graph
from ....graphs.derivatives.parameters import Parameter
from ....graphs.derivatives.sensitivity import Start
from ...batch.approach import in_data_units, nearer_starts, spreads
from ...core.criterion import SAMPLES_PER_UNKNOWN
from ...core.least_squares import minimise
from ...core.objective import Objective, Penalty
from ...core.outliers import bulk_of
from ...core.records import Record, Records
from ...core.whitening import Whitener
from ..excitation import CLEARLY_BETTER, acting
from .gauss_newton import Scales

_ROUNDS, _FEW_STATES = 3, 16
"""The rounds of fitting and screening, and the most states that are all estimated."""

_QUIET, _LONG_LEAD = 0.02, 0.1
"""An input is quiet until it makes this share of its largest move, which matters beyond this share of the samples."""

_PRIOR_VARIANCE = 0.05
"""How far a parameter may go in a round: a third of the change that moves the output by its spread."""

_SIGNIFICANT = 3.0
"""In standard deviations of the χ² that parameters explain by chance."""

_OUTLIER = 9
"""An error of this many median errors is six standard deviations."""


def quiet_lead(u: Array) -> int:
    """The number of samples for which all inputs are quiet, if they are many."""
    moves = np.abs(np.atleast_2d(u - u[..., :1]))
    lead = int(np.argmax((moves > _QUIET * moves.max(axis=1, keepdims=True)).any(axis=0))) - 1
    return lead if lead > _LONG_LEAD * moves.shape[1] else 0


def bulk_while(acts: Array, y: Array) -> Array:
    """`bulk_of` y, and of the samples that the input `acts` on: the answers to a sparse input are no outliers."""
    bulk = bulk_of(y)
    return np.where(np.isnan(bulk), bulk_of(np.where(acts, y, np.nan)), bulk)


def _median(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


class FirstFit:
    """A graph's parameters, and its starting state, on one short record."""

    is_useless = False
    """Whether `improve` found nothing that explains y better than chance."""

    def __init__(self, graph: Graph, parameters: Sequence[Parameter], u: Array, y: Array, outliers: bool) -> None:
        u, self._y = np.atleast_2d(u, y)
        states = sum(block.states for block in graph.blocks.values())
        self._outliers, self._acts = outliers, acting(u, states + 1)
        self._record = Record(u, np.array([bulk_while(self._acts, y) if outliers else y for y in self._y]))
        records = Records([self._record], graph.inputs, graph.outputs)
        self._sizes = spreads(records)
        start: Start = "all" if states <= _FEW_STATES else "recursive"
        self._objective = objective = Objective(
            graph, parameters, records, list(map(Whitener.white, self._sizes)), start
        )
        self._values = self._started(objective.start()[: len(parameters)])
        if not np.isfinite(objective.cost(self._values)):
            raise ValueError("the graph's output overflows on the first samples; start from a stable graph")

    @property
    def graph(self) -> Graph:
        """The graph with the present values."""
        return self._objective.graph_at(self._values)

    @property
    def screened_outputs(self) -> Array:
        """The outputs, with gaps in place of the outliers."""
        return self._record.y

    def _started(self, parameters: Array) -> Array:
        """The parameters with the state, at rest or settled, that fits better."""
        at_rest = np.append(parameters, self._objective.model.at_rest())
        return min(at_rest, self._objective.settled(parameters), key=self._objective.cost)

    def improve(self) -> None:
        """Fit the record from the present values, or from other units if that is clearly nearer."""
        objective, start = self._objective, self._values
        if objective.counted() < 2:
            return
        restated = in_data_units(objective.graph, objective.parameters, objective.records, self._standard_fit)
        median = self._descend(min([start, *nearer_starts(objective)], key=objective.cost))
        if restated is not None:
            own, objective.penalty = self._values, None
            self._values = self._started(restated)
            if not self._screened() ** 2 < CLEARLY_BETTER * median**2:
                self._values = own
                self._screened()
        if objective.counted() > SAMPLES_PER_UNKNOWN * len(start):
            chance = (len(start) + _SIGNIFICANT * np.sqrt(2 * len(start))) / objective.counted()
            explained = self._explained()
            self._values = start if abs(explained) <= chance else self._values
            self.is_useless = explained <= chance

    def _descend(self, start: Array) -> float:
        """Fit without outliers, with a pull towards the last values that weakens with the median error, its result."""
        self._values, variance = start, 1.0
        for _ in range(_ROUNDS):
            self._objective.penalty = Penalty(np.diag(self._powers() / variance), self._values)
            self._values = minimise(self._objective, self._values, iterations=25, tolerance=1e-3).values
            median = self._screened()
            variance = np.clip(_PRIOR_VARIANCE / median**2, 1, 1e8)  # over the noise's
        return median

    def _standard_fit(self, graph: Graph, parameters: list[Parameter], records: Records) -> tuple[Array, float]:
        fit = FirstFit(graph, parameters, *records[0], self._outliers)
        median = fit._descend(fit._values)
        return fit._values[: len(parameters)], median

    def _screened(self) -> float:
        """Make gaps of the outliers and of no other samples, and return the median error over the outputs' size."""
        errors, medians = self._errors()
        if self._outliers:
            self._record.y[:] = np.where(errors > _OUTLIER * medians[:, np.newaxis], np.nan, self._y)
        return float(np.exp(np.log(medians / self._sizes).mean()))

    def _explained(self) -> float:
        """The share of y's variance that the present values explain."""
        spread = np.array([rms(y - np.nansum(y) / max(np.sum(y == y), 1)) for y in self._record.y]) / self._sizes
        self._objective.penalty, variance = None, max(rms(spread), 1e-9) ** 2
        return 1 - self._objective.cost(self._values) / self._objective.counted() / variance

    def _errors(self) -> tuple[Array, Array]:
        """Each sample's absolute error, and each output's median: of all, or if larger, of those that u acts on."""
        measured = self._objective.records.like([Record(self._record.u, self._y)])
        errors = np.abs(self._objective.residuals(self._values, measured)[0])
        medians = np.array([np.fmax(_median(row), _median(row[self._acts])) for row in errors])
        return errors, np.maximum(np.where(np.isnan(medians), self._sizes, medians), 1e-9 * self._sizes)

    def _powers(self) -> Array:
        """The mean square of each sensitivity, over the output's. A curve's local weights share their total."""
        objective, objective.penalty = self._objective, None
        powers = objective.linearised(self._values).gram.diagonal() / max(objective.counted(), 1)
        groups = np.array([f"{it.path}.{it.name}" for it in objective.parameters])
        for group, parameter in dict(zip(groups, objective.parameters, strict=True)).items():
            block = objective.graph[parameter.path]
            while hasattr(block, "curve"):
                block = block.curve
            if isinstance(block, Spline | PiecewiseLinear):
                own = np.flatnonzero(groups == group)
                powers[own] = powers[own].sum()
        return np.asarray(np.nan_to_num(powers, posinf=0))

    def scales(self) -> Scales:
        """The sizes at the present values. A parameter that has yet to matter is measured by its own size."""
        powers, fallback = self._powers(), np.where(self._values == 0, 1.0, np.abs(self._values))
        units = np.divide(1, np.sqrt(powers), out=fallback, where=powers > 0)
        return Scales(units, self._sizes, self._errors()[1], self._objective.starting_states(self._values)[0])
