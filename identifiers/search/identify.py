"""From measured records to the right model in one call."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ...blocks import FIR, Block, Offset
from ...blocks.arrays import Array
from ...blocks.compiling import quiet_in_a_pipe
from ...blocks.settings import flag, one_of, real, whole
from ...graphs import Graph, series
from ...graphs.progress import progress_bar
from ..analysis.training import KEPT_SAMPLES
from ..batch.candidate import Candidate, Rules, centring
from ..batch.graph_fit import GraphFit
from ..batch.network.effort import one_thread_each
from ..batch.terms import mean_drift
from ..batch.workbench import Workbench
from ..core.carrier import Carrier, carrier_against, carrier_of
from ..core.identifier import Identifier, warn, withheld_warnings
from ..core.lead import causal, lead_of
from ..core.outliers import outlier_indices
from ..core.records import Record, Records, read_records
from ..core.whitening import Whitener
from . import remarks
from .assessment import TrainingFit, free_runs, shortcomings
from .challenge import MOST_CHANNELS, MOST_FILTERS, Challenger, challenged
from .contest import Contest
from .description import described
from .frame import LEAST_SAMPLES
from .knowledge import Knowledge
from .long import MOST_INPUTS, is_wide
from .matrix import Layout, Parts
from .report import Entry, Summary, report
from .search import Search, Structure
from .selection import (
    CERTAIN,
    PLAUSIBLE,
    Selection,
    delays_of,
    evidence,
    lead_needed,
    screened_inputs,
    selected,
    structure_of,
)
from .structures import STRUCTURES
from .structures.cascade import has_two_levels

_COMPLEX_FAMILIES = "polynomial", "spline"

_GROWTH, _MOST_PIECES = 3, 200
"""An unstable model is assessed on pieces of the records, over each of which its mode grows by e to this power."""

_FOLLOWS_NOISE = 1.5
"""By this factor, a model that follows a drift may fit the training record better than one that leaves it to noise."""

_CARRIER_ROUNDS = 3
"""A better model may show a frequency offset that a rough one hid, and the search then runs again."""


class StructureSearch(GraphFit):
    """The search that `identify` runs, as an identifier that attaches to taps. The arguments are the same.

    Attributes:
        structure_: The name of the structure that won.
        delay_: The samples that the input takes to reach the output; with several channels, the least of `delays_`.
        delays_: The delay of each (input, output) pair that the model connects.
        lead_: For complex records, the samples by which y leads `model_`, which is causal. `predict` allows for it.
        frequency_offset_: The carrier-frequency offset that was removed from a complex y, in cycles per sample, or in
            hertz if there is a sample rate. `model_` and `predict` are free of it.
        phase_offsets_: The phase that was removed from each record, in radians at its first sample.
        dropped_: The inputs that have no effect. The model takes them, and ignores them.
        feedback_: Whether an input was seen to follow an output, as in a closed loop.
        hidden_by_feedback_: Whether the model may be the controller's inverse, which `validate` then does not pass.
        cascade_: The best model of filters and curves, as a graph, even if "state_space" or "network" won. None if
            none was tried, as with many channels that share their poles.
        regularised_: The long filters that were fitted under a prior. They have no bands, and are not in `parameters_`.
        candidates_: An `Entry` for each structure that was tried, best first.
        outliers_: For each record, the indices of the samples that were left out as outliers.
        free_run_: The fit of `predict` to the training records.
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
        outliers: bool = True,
        sample_rate: float | None = None,
    ) -> None:
        kinds = {kind.name: kind for kind in STRUCTURES}
        name = one_of(structure, "structure", (None, *kinds))
        self.start = None if start is None else _as_start(start)
        self._start_lead = 0 if start is None else lead_of(start)
        if self.start is not None:
            name = one_of(_structure_holding(self.start), "the structure of start", (name,) if name else kinds)
        self.structure, self.orders, self.delay, self.curve, self.known = structure, orders, delay, curve, known
        self.outliers = flag(outliers, "outliers")
        self.sample_rate = None if sample_rate is None else real(sample_rate, "sample_rate", above=0)
        self._knowledge = Knowledge(
            name, kinds[name].blocks if name else {}, orders, delay, curve, known, self.outliers
        )

    def _read(self, u: Any, y: Any) -> Records:
        return read_records(u, y, type(self).__name__, None, None, True, self.sample_rate)

    @quiet_in_a_pipe()
    def _fit(self, records: Records) -> None:
        _check(records, self._knowledge)
        carrier, rate = carrier_of(records), records.sample_rate
        for _ in range(_CARRIER_ROUNDS):
            self.frequency_offset_, self.phase_offsets_ = carrier.frequency * (rate or 1.0), carrier.phases
            with withheld_warnings() as warnings:
                kept, predictions = self._search(carrier.removed(records))
            if not (records.is_complex and self.candidates_):
                break
            if not (rest := Carrier(0.0, 0 * carrier.phases).plus(carrier_against(kept, predictions))).turns:
                break
            carrier = carrier.plus(rest)
        for message in warnings:
            warn(message)

    def _search(self, records: Records) -> tuple[Records, list[Array]]:
        """Set the results. Returns the records without their outliers, and the free runs of the first output."""
        self.cascade_: Graph | None = None
        with progress_bar(unit="step", delay=1) as bar, one_thread_each(), np.errstate(all="ignore"):

            def progress(step: str) -> None:
                bar.set_description_str(step, False)
                bar.update()

            given, records = records, screened_inputs(records, progress) if self.outliers else records
            selection = selected(records, self._knowledge, self.start, progress, self._start_lead)
            if records is not given:
                selection = selection._replace(notes=[*selection.notes, remarks.glitches(given, records)])
            search, warnings = selection.search, [remarks.HIDDEN] * selection.is_hidden + [*selection.warnings]
            self.regularised_: list[str] = []
            self.feedback_, self.lead_ = search.feedback or selection.is_hidden, 0
            self.hidden_by_feedback_ = selection.is_hidden
            if selection.unstable is not None:
                structure = self._conclude_unstable(selection, records)
                warnings.append(remarks.UNSTABLE)
            elif best := self._winner(selection, sureness := evidence(search)):
                structure = self._conclude_best(search, best, records)
                warnings += [remarks.may_be_chance(records.samples)] * (PLAUSIBLE <= sureness < CERTAIN)
            else:
                structure = self._conclude_nothing(search, records)
                warnings = warnings or [remarks.no_dependence(records.is_complex)]
        moves = {name: np.diff(u).any() for name, u in zip(records.inputs, search.frame.units().u, strict=True)}
        delays = delays_of(self.model_, records) if self.candidates_ else {}
        self.structure_, self.delays_ = structure.name, {pair: it for pair, it in delays.items() if moves[pair[0]]}
        self.delay_ = min(self.delays_.values(), default=0)
        self.cascade_ = self.cascade_ if isinstance(structure, Challenger) else self.model_
        self.dropped_ = [name for name in records.inputs if all(name != used for used, _ in self.delays_)]
        errors = self._assess(structure, selection, records, warnings)
        return vars(self).pop("_kept"), [record.y[0] - error[0] for record, error in zip(records, errors, strict=True)]

    def _winner(self, selection: Selection, sureness: float) -> Candidate | None:
        """The best cascade, or a challenger that beats it; None if nothing beats y's mean."""
        search, contest = selection.search, selection.contest
        cascade = search.finish() if sureness >= PLAUSIBLE else None
        if selection.is_hidden and self.structure is None:
            return cascade
        units = search.frame.units(search.bench.at_rest).raised(mean_drift(search.bench, cascade) if cascade else 0)
        winner = challenged(contest if contest and contest.search is search else Contest(search), cascade)
        if cascade and winner is not cascade and self.structure is None:
            self.cascade_ = structure_of(cascade).in_units(cascade.graph, units).clocked(search.records.sample_rate)
        return winner

    def _conclude_best(self, search: Search, best: Candidate, records: Records) -> Structure:
        """Conclude on the user's own records, where only the starting states are still to be fitted."""
        self.candidates_ = _entries(search)
        structure, frame = structure_of(best), search.frame
        first_inputs = np.array([record.u[:, 0] for record in records if record.samples])
        self.lead_ = lead = lead_needed(search, best)
        units = frame.units(search.bench.at_rest, lead).raised(mean_drift(search.bench, best))
        model, rules = structure.in_units(best.graph, units).clocked(records.sample_rate), Rules()
        if self._knowledge.known:
            model, rules.frozen = structure.with_known(model, units)
        self.regularised_ = structure.regularised()
        rules.frozen = [*rules.frozen, *centring(model), *self.regularised_]
        kept = records.like([frame.with_gaps_of(*pair) for pair in zip(search.bench.records, records, strict=True)])
        has_states = any(key[1] and value for key, value in best.states.items())
        rests = search.bench.at_rest and not has_states and (first_inputs == first_inputs[0]).all()
        memory, time_scale = frame.unexplained(kept.samples) + lead, search.bench.time_scale
        bench = Workbench(causal(records, lead), causal(kept, lead), memory, rests, time_scale=time_scale)
        if structure.estimates_operating_point(best.graph):
            rules.frozen = []
        noise = best.noise or [Whitener.white(1.0)] * len(units.after)
        noise = [whitener.over(after.gain) for whitener, after in zip(noise, units.after, strict=True)]
        final = bench.started(Candidate(rules, model, noise=noise, error=best.error))
        final = bench.fit(final._replace(error=1.0), 100, 0.01) if self._knowledge.known else final
        self._conclude_on(bench, final, structure.is_finished)
        self._kept, self.outliers_ = kept, outlier_indices(records, kept)
        return structure

    def _conclude_on(self, bench: Workbench, final: Candidate, is_large: bool = False) -> None:
        """A large model's bands come from the start of long records, so that they can wait until they are asked for."""
        is_cut = is_large and bench.records.samples > KEPT_SAMPLES
        self._conclude(*(bench.heads(KEPT_SAMPLES // 2) if is_cut else bench).objective(final))
        self._kept, self._rests = bench.records, bench.at_rest
        self.outliers_ = outlier_indices(bench.measured, bench.records)

    def _conclude_unstable(self, selection: Selection, records: Records) -> Structure:
        """Conclude on short pieces, each from a state of its own, since no long run stays near the records."""
        search, graph = selection.search, selection.unstable
        assert graph is not None
        structure, rules = search.structures[STRUCTURES[0]], Rules()
        model = structure.in_units(graph, search.frame.units(search.bench.at_rest)).clocked(records.sample_rate)
        (block,), rules.frozen = Candidate(rules, model).filters.values(), centring(model)
        memory, (u, y) = block.states, records.longest
        length = 2 * memory + max(int(_GROWTH / np.log(np.abs(block.poles()).max())), memory)
        edges = np.unique([*range(0, y.shape[1] - length + 1, length), y.shape[1]])[: _MOST_PIECES + 1]
        pieces = records.like([Record(u[:, start:stop], y[:, start:stop]) for start, stop in pairwise(edges)])
        bench, (after,) = Workbench(pieces, pieces, memory), search.frame.units().after
        self._conclude_on(bench, bench.started(Candidate(rules, model, noise=[Whitener.white(after.gain)])))
        self.candidates_ = [Entry(structure.name, len(self.parameters_), self.rmse_, 0.0)]
        self.outliers_, self.initial_states_ = outlier_indices(records, records), self.initial_states_[:1]
        return structure

    def _conclude_nothing(self, search: Search, records: Records) -> Structure:
        after, rules = search.frame.units().after, Rules()
        model, rules.frozen = level_model(after[0].shift), ["linear"]
        if records.has_several_channels:
            layout = Layout("", "", records.inputs, records.outputs)
            model = layout.graph(Parts({}, {}, {}, {j: each.shift for j, each in enumerate(after)}))
        noise, self.candidates_ = [Whitener.white(each.gain) for each in after], []
        final = Candidate(rules, model.clocked(records.sample_rate), noise=noise)
        self._conclude_on(Workbench(records, records, 0, at_rest=True), final)
        return STRUCTURES[0](self._knowledge, records)

    def _assess(self, structure: Structure, selection: Selection, records: Records, warnings: list[str]) -> list[Array]:
        """Run the model as `predict` would, say what a user must know, and return each record's y − ŷ."""
        longest, notes = max(self.delays_.values(), default=0), [*structure.notes(), *selection.notes]
        search = selection.search
        memory = search.frame.shift + search.frame.memory if self.regularised_ else 0
        self.free_run_: TrainingFit
        self.free_run_, errors = free_runs(
            self.model_, records, self._rests, longest, self._slow_noise, self.lead_, memory
        )
        if self.candidates_ and remarks.UNSTABLE not in warnings:
            for sentence, ratio in shortcomings(self._kept, errors, self.delay_):
                if search.bench.coloured and ratio < _FOLLOWS_NOISE:
                    notes.append(f"{sentence}, by following what this model takes for noise")
                else:
                    warnings.append(f"{sentence}; unless drift or feedback explains that, the model is poor")
        if self.lead_:
            notes.append(f"y leads this causal model by {self.lead_} sample{'s' * (self.lead_ > 1)}, as predict allows")
        if self.frequency_offset_:
            unit = "Hz" if records.sample_rate else "cycles per sample"
            notes.append(f"A carrier-frequency offset of {self.frequency_offset_:.6g} {unit} was removed from y")
        if self.phase_offsets_.any():
            notes.append("Each record was turned to the first one's phase")
        if search.feedback:
            notes.append("The input follows the output, so the record is from a closed loop: feedback was allowed for")
        for name, u in zip(records.inputs, search.frame.units().u, strict=True):
            if name not in self.dropped_ and has_two_levels(u):
                notes.append(remarks.two_levels(name, u.min(), u.max()))
                warnings += notes[-1:] * (self.structure is not None and structure.has_input_curves)
        outliers = sum(map(len, self.outliers_))
        notes = [*dict.fromkeys(notes + warnings)]
        words = described(self.model_, search.frame.units().u) if isinstance(structure, Challenger) else ()
        if words and self.cascade_ is not None:
            notes.append("The best model that can be read block by block is in cascade_")
        self._summary = Summary(structure.title, self.delays_, self.dropped_, outliers, self.candidates_, notes, words)
        for message in warnings:
            warn(message)
        return errors

    def __str__(self) -> str:
        if not self._is_fitted():
            return repr(self)
        return report(self.model_, self._summary, self.free_run_, lambda: self.standard_errors_)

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
    outliers: bool = True,
    sample_rate: float | None = None,
) -> StructureSearch:
    """Find the simplest block-oriented model that explains measured records, and return the fitted search.

    Starts come from linear algebra, Levenberg-Marquardt lowers the error from them, and the Bayesian criterion
    chooses the structure, the delay, the orders and the curves. Units, offsets, starting states, gaps, outliers,
    drift and feedback need no setting. Print the result to see the model.

    Args:
        u, y: One record, or lists of arrays for several. NaN in `y` is a gap. They may be complex, which gives
            envelope curves, or have several columns, which gives a curve for each and a matrix of filters.
            Pandas time indexes are aligned.
        structure: "linear", "wiener", "hammerstein", "lnl", "nln", "parallel", "feedback", "process", "state_space"
            or "network". The last two win only if they are clearly better than the others, which can be read.
        orders: The number of poles, for all filters or for each, or of states. A filter has no more zeros than
            that, and 0 asks for an FIR filter.
        delay: The samples that the input takes to reach the output.
        curve: "polynomial", "tanh", "exponential", "saturation", "dead_zone", "piecewise" or "spline", for all curves
            or for each.
        known: Blocks of a cascade by name, such as {"linear": FIR([1, 0.5])}. They come back as they are.
        start: An earlier result, or a cascade, to go on from.
        outliers: Whether to leave out the samples of y that are false.
        sample_rate: In hertz, for the model. A time index gives it too.
    """
    settings: dict[str, Any] = {"orders": orders, "delay": delay, "curve": curve, "known": known, "start": start}
    return StructureSearch(structure, **settings, outliers=outliers, sample_rate=sample_rate).fit(u, y)


def level_model(level: complex) -> Graph:
    """The model of an output that does not depend on the input."""
    return series(linear=FIR([0]), output_offset=Offset(level))


def _as_start(start: Any) -> Graph:
    graph = start.model_ if isinstance(start, Identifier) else start
    if not isinstance(graph, Graph):
        raise ValueError(f"start must be a graph or a fitted identifier, but got {start!r}")
    return graph.detached().without_noise()


def _structure_holding(start: Graph) -> str:
    for kind in STRUCTURES:
        if kind.holds(start):
            return kind.name
    raise ValueError(
        f"start must be a model from identify, or a cascade of filters and curves, but its blocks are "
        f"{list(start.entries)}; to fit any other graph, use OutputError"
    )


def _check(records: Records, knowledge: Knowledge) -> None:
    """Refuse what no structure can do with records of this kind."""
    records.require_samples(LEAST_SAMPLES, "identify")
    records.require_variation()
    if records.is_complex and records.has_several_channels:
        raise ValueError("identify takes complex records of one input and one output; for more, use OutputError")
    if is_wide(records, knowledge):
        whole(len(records.inputs), "the number of inputs", 1, MOST_INPUTS)
        return
    subject = "complex records" if records.is_complex else "several inputs or outputs"
    suited = [kind for kind in STRUCTURES if kind(knowledge, records).suits()]
    inputs, outputs, names = len(records.inputs), len(records.outputs), [kind.name for kind in suited]
    if any(issubclass(kind, Challenger) and knowledge.structure in (None, kind.name) for kind in suited):
        whole(inputs + outputs, "the number of inputs and outputs", 1, MOST_CHANNELS)
    else:
        whole(inputs * outputs, "for a cascade, the number of inputs times that of outputs", 1, MOST_FILTERS)
    one_of(knowledge.structure, f"for {subject}, structure", (None, *names))
    for family in knowledge.curves.values() if records.is_complex else ():
        one_of(family, f"for {subject}, curve", _COMPLEX_FAMILIES)


def _entries(search: Search) -> list[Entry]:
    unit = float(np.exp(np.mean([np.log(after.gain) for after in search.frame.units().after])))
    return [Entry(name, round(size), unit * rmse, score) for name, size, rmse, score in search.standings]
