"""From measured records to the right model in one call."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...blocks import FIR, Affine, Block, Offset
from ...blocks.arrays import Array, rms
from ...graphs import Graph, series
from ...graphs.progress import progress_bar
from ..fitting.graph_fit import GraphFit
from ..fitting.whitening import Whitener
from ..identifier import Identifier, doubt, simulate
from ..records import Record, Records
from ..regression.linear import standardiser
from .delay import find_delay
from .knowledge import Knowledge
from .models import in_units, total_delay
from .report import report
from .residuals import gross_outliers
from .search import Search
from .single import SingleSearch
from .workbench import Candidate, Workbench

_LEAST_SAMPLES = 20
_DELAY_MARGIN = 3
_INITIAL_SAMPLES = 50


class Entry(NamedTuple):
    """The best model that the search found of one structure, on the samples that it explored."""

    structure: str
    parameters: int
    rmse: float
    score: float
    """The Bayesian criterion per sample, less the winner's. Lower is better."""


class FreeRun(NamedTuple):
    """How `predict(u, initial=y[:initial])` fits the training records after their first `skipped` samples."""

    fit: float
    """100·(1 − ‖y − ŷ‖/‖y − mean y‖), without gaps and outliers."""
    rmse: float
    initial: int
    skipped: int


class StructureSearch(GraphFit):
    """The search that `identify` runs, as an identifier that attaches to taps. The arguments are the same.

    Attributes:
        structure_: The name of the structure that won.
        delay_: The samples that the input takes to reach the output.
        candidates_: An `Entry` for each structure that was tried, best first.
        outliers_: For each record, the indices of the samples that were left out as outliers.
        free_run_: The fit to the training records.
    """

    def __init__(
        self,
        structure: str | None = None,
        *,
        orders: int | Sequence[int] | Mapping[str, int] | None = None,
        delay: int | None = None,
        curve: str | Sequence[str] | Mapping[str, str] | None = None,
        known: Mapping[str, Block] | None = None,
        start: Graph | Identifier | None = None,
    ) -> None:
        self._knowledge = Knowledge(structure, orders, delay, curve, known, start)
        self.structure, self.orders, self.delay, self.curve, self.known = structure, orders, delay, curve, known
        self.start = self._knowledge.start

    def _fit(self, records: Records) -> None:
        records.require_samples(_LEAST_SAMPLES, "identify")
        records.require_variation()
        u, y = records.joined()
        before, after = standardiser(u[0]), standardiser(np.where(gross_outliers(y[0]), np.nan, y[0])).inverse()
        standard = records.like([Record(before(record.u), after.inverse()(record.y)) for record in records])
        shift, start = self._shift_and_start(standard, before, after)
        shifted = _shifted(standard, shift)
        shifted.require_samples(_LEAST_SAMPLES, f"identify, after a delay of {shift} samples,")
        skip = min(12, int(np.median([record.samples for record in shifted])) // 8)
        with progress_bar(unit="step", delay=1) as bar:
            search = SingleSearch(
                shifted, skip, self._knowledge, lambda step: bar.set_description(step, False) or bar.update()
            )
            if np.nanmax(y) > np.nanmin(y):
                search.explore(start)
            if not _explains(search):
                self._explain_nothing(records, after)
                return
            self.candidates_ = _entries(search, abs(after.gain))
            best = search.finish()
        self.structure_, self.delay_ = best.structure, shift + total_delay(best.structure, best.graph)
        if self.delay_ < 0:
            raise ValueError(
                f"y leads u by {-self.delay_} sample{'s' * (self.delay_ < -1)}, which no causal model can do. Delay y "
                "by at least that much, or see whether u and y are swapped; if u was computed from y, give delay="
            )
        self._finish(search, best, records, search.model(best, u[0], before, after, shift), shift, abs(after.gain))
        _warn_of_few_levels(u[0], self._knowledge.structure)

    def _shift_and_start(self, records: Records, before: Affine, after: Affine) -> tuple[int, Candidate | None]:
        """By how much to delay u so that the search meets only a short delay, and the user's start in its terms."""
        knowledge = self._knowledge
        given = knowledge.start and Candidate(str(knowledge.structure), knowledge.start)
        if given:
            delay = total_delay(given.structure, given.graph)
        elif (delay := knowledge.delay) is None:
            delay = find_delay([(u, np.where(gross_outliers(y), np.nan, y)) for u, y in records.pairs()])
        shift = delay - _DELAY_MARGIN if delay < 0 else max(delay - _DELAY_MARGIN, 0)
        if given:
            graph = in_units(given, records.joined().u[0], before.inverse(), after.inverse(), -shift)
            given = given._replace(graph=graph)
        return shift if knowledge.delay is None else knowledge.delay, given or None

    def _finish(self, search: Search, best: Candidate, records: Records, model: Graph, shift: int, unit: float) -> None:
        """Conclude on the user's own records, where only the starting states are still to be fitted."""
        kept = records.like(
            [_without_outliers(*pair, shift) for pair in zip(records, search.bench.records, strict=True)]
        )
        self.outliers_ = [
            np.flatnonzero(np.isnan(a.y) & ~np.isnan(b.y)) % a.samples for a, b in zip(kept, records, strict=True)
        ]
        skip = search.bench.skip + (shift + min(100, kept.samples // 20) if shift > _DELAY_MARGIN else max(shift, 0))
        bench = Workbench(kept, skip, ["input_offset", *self._knowledge.known])
        bench.whiteners = [Whitener(whitener.table / unit) for whitener in search.bench.whiteners]
        final = bench.started(best._replace(graph=model))
        if self._knowledge.known:
            final = bench.fit(final._replace(error=1.0), 100, 0.01)
        self._conclude(*bench.objective(final))
        self.sample_ = [Record(u[:, :100_000].copy(), y[:, :100_000].copy()) for u, y in [*kept][:20]]

    def _explain_nothing(self, records: Records, after: Affine) -> None:
        doubt("y does not depend on u in any way that identify can find, so the model is y's mean alone")
        self.structure_, self.delay_, self.candidates_ = "linear", 0, list[Entry]()
        self.outliers_ = [np.empty(0, int) for _ in records]
        bench = Workbench(records, 0, ["linear"])
        bench.whiteners = [Whitener.white(abs(after.gain))]
        self._conclude(
            *bench.objective(Candidate("linear", series(linear=FIR([0]), output_offset=Offset(after.shift))))
        )
        self.sample_ = []

    @cached_property
    def free_run_(self) -> FreeRun:
        """How `predict` fits the training records, given their first few outputs."""
        if not self.sample_:
            return FreeRun(0.0, self.rmse_, 0, 0)
        initial = min(_INITIAL_SAMPLES, min(record.samples for record in self.sample_) // 4)
        skipped = initial if self.delay_ < initial // 2 else self.delay_ + initial
        errors, outputs = [], []
        for u, y in self.sample_:
            predicted = simulate(self.model_, u.T, y[:, :initial].T).T
            errors.append((y - predicted)[:, skipped:])
            outputs.append(y[:, skipped:])
        error, y = np.concatenate(errors, axis=1), np.concatenate(outputs, axis=1)
        spread = rms(y - np.nanmean(y, axis=1, keepdims=True))
        return FreeRun(100 * (1 - rms(error) / spread), rms(error), initial, skipped)

    def __str__(self) -> str:
        return report(self) if self._is_fitted() else repr(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def identify(
    u: Any,
    y: Any,
    structure: str | None = None,
    *,
    orders: int | Sequence[int] | Mapping[str, int] | None = None,
    delay: int | None = None,
    curve: str | Sequence[str] | Mapping[str, str] | None = None,
    known: Mapping[str, Block] | None = None,
    start: Graph | Identifier | None = None,
) -> StructureSearch:
    """Find the simplest block-oriented model that explains measured records, and return the fitted search.

    Starts come from linear algebra, Levenberg-Marquardt minimises the free-running error from them, and the
    Bayesian criterion chooses the structure, the delay, the orders and the curves. Units, offsets, starting
    states, gaps, outliers and coloured noise need no setting. Print the result to see the model.

    Args:
        u, y: One record, or lists of arrays for several. NaN in `y` is a gap.
        structure: "linear", "wiener", "hammerstein", "lnl", "nln", "parallel" or "feedback".
        orders: The number of poles, for all filters or for each. A filter has no more zeros than that, and
            0 asks for an FIR filter.
        delay: The samples that the input takes to reach the output.
        curve: "polynomial", "tanh", "saturation", "dead_zone", "piecewise" or "spline", for all curves or for each.
        known: Blocks of a cascade by name, such as {"linear": FIR([1, 0.5])}. They come back as they are.
        start: An earlier result, or a cascade, to go on from.
    """
    return StructureSearch(structure, orders=orders, delay=delay, curve=curve, known=known, start=start).fit(u, y)


def _shifted(records: Records, shift: int) -> Records:
    """The records with u later by `shift` samples, cut to where both signals are known."""

    def cut(u: Array, y: Array) -> Record:
        length = max(y.shape[1] - abs(shift), 0)
        return Record(u[:, max(-shift, 0) :][:, :length], y[:, max(shift, 0) :][:, :length])

    return records.like([cut(*record) for record in records])


def _without_outliers(record: Record, searched: Record, shift: int) -> Record:
    gaps = np.zeros(record.y.shape, bool)
    gaps[:, max(shift, 0) :][:, : searched.samples] = np.isnan(searched.y)
    return Record(record.u, np.where(gaps, np.nan, record.y)) if gaps.any() else record


def _explains(search: Search) -> bool:
    """Whether the leader beats y's mean by more than a search through many models could by chance."""
    if not search.found:
        return False
    bench = search.bench
    return bench.score(search.leader()) + bench.price < np.log(np.nanvar(bench.joined.y) + 1e-300)


def _entries(search: Search, unit: float) -> list[Entry]:
    ranked = sorted(search.found.values(), key=search.rank)
    return [Entry(c.structure, c.size, unit * c.error**0.5, search.rank(c) - search.rank(ranked[0])) for c in ranked]


def _warn_of_few_levels(u: Array, structure: str | None) -> None:
    if structure in (None, "hammerstein", "nln") and ((u == u.min()) | (u == u.max())).all():
        doubt(
            f"u has only two levels, so a curve at the input is known at two points only, {u.min():g} and "
            f"{u.max():g}; to see its shape, use an input with more levels"
        )
