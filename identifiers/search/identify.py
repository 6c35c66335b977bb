"""From measured records to the right model in one call."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Block, Offset
from ...blocks.arrays import Array
from ...blocks.compiling import quiet_in_a_pipe
from ...blocks.settings import whole
from ...graphs import Graph
from ...graphs.progress import progress_bar
from ..analysis.free_run import Scores, free_run
from ..batch.graph_fit import GraphFit
from ..core.identifier import Identifier, doubt
from ..core.records import Record, Records
from ..core.whitening import Whitener
from .baseband import BasebandSearch
from .channels import ChannelSearch
from .frame import LEAST_SAMPLES, Frame, leading_error
from .knowledge import Knowledge
from .matrix import Layout, Parts
from .models import level_model
from .report import report
from .search import CERTAIN, PLAUSIBLE, Search
from .single import SingleSearch
from .workbench import Candidate, Workbench

_INITIAL_SAMPLES, _SHOWN_SAMPLES = 50, 100_000
_MOST_FILTERS = 64

_WIDE_MARGIN = 32
"""Before an even curve, the first coefficients of a long filter hardly show, so its delay may be this much too long."""


class Entry(NamedTuple):
    """The best model that the search found of one structure, on the samples that it explored."""

    structure: str
    parameters: int
    rmse: float
    """With several outputs, the geometric mean of theirs."""
    score: float
    """The Bayesian criterion per sample, less the winner's. Lower is better."""


class TrainingFit(NamedTuple):
    """How `predict(u, initial=y[:initial])` fits the training records after their first `skipped` samples."""

    fit: Any
    """100·(1 − ‖y − ŷ‖/‖y − mean y‖), without gaps and outliers. With several outputs, this and `rmse` are arrays."""
    rmse: Any
    initial: int
    skipped: int


class StructureSearch(GraphFit):
    """The search that `identify` runs, as an identifier that attaches to taps. The arguments are the same.

    Attributes:
        structure_: The name of the structure that won.
        delay_: The samples that the input takes to reach the output; with several channels, the least of `delays_`.
        delays_: The delay of each (input, output) pair that the model connects.
        dropped_: The inputs that have no effect. The model takes them, and ignores them.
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

    def _channels(self) -> tuple[None, None]:
        return None, None

    @quiet_in_a_pipe()
    def _fit(self, records: Records) -> None:
        records.require_samples(LEAST_SAMPLES, "identify")
        records.require_variation()
        kind, frame = _search_for(records, self._knowledge), Frame(records, self._knowledge)
        with progress_bar(unit="step", delay=1) as bar:
            search = kind(frame, self._knowledge, lambda step: bar.set_description_str(step, False) or bar.update())
            if np.nanstd(frame.records.joined().y, axis=1).max() > 0:
                search.explore()
            if search.may_start_earlier():
                earlier = kind(Frame(records, self._knowledge, _WIDE_MARGIN), self._knowledge, search.progress)
                earlier.explore()
                search = earlier if earlier.found and earlier.leader().error < 0.7 * search.leader().error else search
            if not (evidence := search.evidence()) >= PLAUSIBLE:
                self._explain_nothing(records, frame)
                return
            self.candidates_ = _entries(search)
            best = search.finish()
        self.structure_, self.delays_ = best.structure, search.delays(best)
        self.delay_ = min(self.delays_.values())
        if self.delay_ < 0:
            raise leading_error(-self.delay_)
        self.dropped_ = [name for name in records.inputs if all(name != used for used, _ in self.delays_)]
        self._finish(search, best, records)
        if evidence < CERTAIN:
            doubt(
                f"y may not depend on u: with {records.samples} samples this slow, unrelated signals often fit as "
                "well; check the model on fresh data, or use a longer record or a faster input"
            )
        if self._knowledge.structure in (None, "hammerstein", "nln") and not records.is_complex:
            for name, u in zip(records.inputs, frame.u, strict=True):
                if name not in self.dropped_:
                    _warn_of_two_levels(name, u)

    def _finish(self, search: Search, best: Candidate, records: Records) -> None:
        """Conclude on the user's own records, where only the starting states are still to be fitted."""
        frame, model = search.frame, search.model(best)
        kept = records.like([frame.with_gaps_of(*pair) for pair in zip(search.bench.records, records, strict=True)])
        self.outliers_ = [
            np.flatnonzero((np.isnan(a.y) & ~np.isnan(b.y)).any(axis=0)) for a, b in zip(kept, records, strict=True)
        ]
        centring = [name for name, (block, sources) in model.entries.items() if _centres(block, sources, model)]
        bench = Workbench(kept, frame.unexplained(kept.samples), [*centring, *self._knowledge.known])
        weights = zip(search.bench.whiteners, frame.after, strict=True)
        bench.whiteners = [Whitener(whitener.table / after.gain) for whitener, after in weights]
        final = bench.started(best._replace(graph=model))
        if self._knowledge.known:
            final = bench.fit(final._replace(error=1.0), 100, 0.01)
        self._conclude(*bench.objective(final))
        self._shown = [Record(u[:, :_SHOWN_SAMPLES].copy(), y[:, :_SHOWN_SAMPLES].copy()) for u, y in [*kept][:20]]

    def _explain_nothing(self, records: Records, frame: Frame) -> None:
        hint = "; if I and Q may be swapped in one of them, try u.conj()" * records.is_complex
        doubt(f"y does not depend on u in any way that identify can find, so the model is y's mean alone{hint}")
        self.structure_, self.delay_, self.delays_, self.dropped_ = "linear", 0, {}, list(records.inputs)
        self.candidates_, self.outliers_, self._shown = [], [np.empty(0, int) for _ in records], []
        levels = {j: after.shift for j, after in enumerate(frame.after)}
        model = level_model(levels[0])
        if records.has_several_channels:
            model = Layout("linear", records.inputs, records.outputs).graph(Parts({}, {}, {}, levels))
        bench = Workbench(records, 0, ["linear"])
        bench.whiteners = [Whitener.white(after.gain) for after in frame.after]
        self._conclude(*bench.objective(Candidate("linear", model)))

    @cached_property
    def free_run_(self) -> TrainingFit:
        """How `predict` fits the training records, given their first few outputs."""
        if not self._shown:
            return TrainingFit(0.0, self.rmse_, 0, 0)
        initial, longest = min(_INITIAL_SAMPLES, *(r.samples // 4 for r in self._shown)), max(self.delays_.values())
        skipped = initial if longest < initial // 2 else longest + initial
        runs = [free_run(self.model_, record, record.y[:, :initial].T, []) for record in self._shown]
        for run in runs:
            run.error[:, :skipped] = np.nan
        fit, rmse, _ = Scores.of(runs).reported()
        return TrainingFit(fit, rmse, initial, skipped)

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
        u, y: One record, or lists of arrays for several. NaN in `y` is a gap. They may be complex, which gives
            envelope curves, or have several columns, which gives a curve for each and a matrix of filters.
        structure: "linear", "wiener", "hammerstein", "lnl", "nln", "parallel" or "feedback".
        orders: The number of poles, for all filters or for each. A filter has no more zeros than that, and
            0 asks for an FIR filter.
        delay: The samples that the input takes to reach the output.
        curve: "polynomial", "tanh", "saturation", "dead_zone", "piecewise" or "spline", for all curves or for each.
        known: Blocks of a cascade by name, such as {"linear": FIR([1, 0.5])}. They come back as they are.
        start: An earlier result, or a cascade, to go on from.
    """
    return StructureSearch(structure, orders=orders, delay=delay, curve=curve, known=known, start=start).fit(u, y)


def _search_for(records: Records, knowledge: Knowledge) -> type[Search]:
    if not (records.is_complex or records.has_several_channels):
        return SingleSearch
    if records.is_complex and records.has_several_channels:
        raise ValueError("identify takes complex records of one input and one output; for more, use OutputError")
    whole(len(records.inputs) * len(records.outputs), "the number of inputs times that of outputs", 1, _MOST_FILTERS)
    kind = BasebandSearch if records.is_complex else ChannelSearch
    knowledge.require(kind.subject, kind.structures, kind.families)
    return kind


def _centres(block: Block | Graph, sources: tuple[str, ...], model: Graph) -> bool:
    return isinstance(block, Offset) and sources[0] in model.inputs


def _entries(search: Search) -> list[Entry]:
    unit = float(np.exp(np.mean([np.log(after.gain) for after in search.frame.after])))
    ranked = sorted(search.found.values(), key=search.rank)
    return [Entry(c.structure, c.size, unit * c.error**0.5, search.rank(c) - search.rank(ranked[0])) for c in ranked]


def _warn_of_two_levels(name: str, u: Array) -> None:
    if ((u == u.min()) | (u == u.max())).all():
        doubt(
            f"{name} has only two levels, so a curve at the input is known at two points only, {u.min():g} and "
            f"{u.max():g}; to see its shape, use an input with more levels"
        )
