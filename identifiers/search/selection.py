"""Run the search for each delay that correlation proposes, in an open or a closed loop, and let the fit decide."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from ...blocks import Delay, Process
from ...blocks.arrays import Array
from ...graphs import Graph
from ..batch.candidate import Candidate
from ..batch.terms import forecast_gain, input_dependence
from ..core.dependence import CONTROLLED, EVIDENT, anticipates, dependence, inflation
from ..core.records import Records
from .challenge import MOST_FILTERS, cascades_worth_trying
from .closed_loop import computed_share, feedback_share, inverts_a_controller, unstable_plant
from .contest import Contest
from .frame import MARGIN, WIDE_MARGIN, Frame, Standardised, look_ahead
from .knowledge import Knowledge
from .long import LongSearch, is_wide, long_search, takes
from .remarks import NOISY_STEPS
from .search import POOR, Search, Structure
from .sensors import has_glitches, has_noisy_steps, held, leaves_rounding, without_glitches
from .structures import STRUCTURES

PLAUSIBLE, CERTAIN = 1, 2
"""Levels of `evidence`."""

_CLEAR_WIN = 30
"""By how many parameters' cost a search through many models may beat y's mean by chance."""

_EARLIER, _LEADING = 0.7, 0.5
"""The share of the error that a model must leave to win with a shorter delay, or to show that y leads u."""


class Selection(NamedTuple):
    """A search that has explored, and what it showed of a loop."""

    search: Search
    is_hidden: bool = False
    """Whether its models are of the controller, since feedback hides the plant."""
    unstable: Graph | None = None
    """A model that beats all of the search's, on the same signals."""
    contest: Contest | None = None
    """What the challengers have found out so far."""
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


def screened_inputs(records: Records, progress: Callable[[str], object]) -> Records:
    """The records without their inputs' glitches, which linear models tell from real pulses."""
    if len(records.inputs) * len(records.outputs) > MOST_FILTERS or (mended := without_glitches(records)) is records:
        return records

    def linear(some: Records) -> tuple[Graph, int]:
        standard, knowledge = Standardised(some, True), Knowledge(STRUCTURES[0].name)
        frame = Frame(standard, np.maximum(standard.proposed_delays()[0] - MARGIN, 0), standard.earliest)
        if not (best := Search(frame, STRUCTURES, knowledge, progress).best(STRUCTURES[0])):
            raise ValueError("no linear model runs")
        model = structure_of(best).in_units(best.graph, frame.units(at_rest=True))
        return model, max(delays_of(model).values())

    try:
        return mended if has_glitches(records, mended, linear) else records
    except ValueError:  # the search itself will say what is wrong with the records
        return records


def selected(
    records: Records, knowledge: Knowledge, start: Graph | None, progress: Callable[[str], object], lead: int = 0
) -> Selection:
    """The search whose leader is the best model of the records. `lead` is that of the `start`."""
    standard = Standardised(records, knowledge.screens)

    def search_at(delays: Array, shift: float = np.inf, feedback: bool = False) -> Search:
        if records.is_complex and knowledge.delay is None:
            shift = min(shift, delays.min() - look_ahead(records))
        return Search(Frame(standard, delays, shift), STRUCTURES, knowledge, progress, feedback)

    if is_wide(records, knowledge) and np.nanstd(standard.records.joined().y) > 0:
        wide = long_search(standard, knowledge, progress)
        assert wide is not None
        return Selection(wide.search, warnings=wide.warnings)
    pairs = np.zeros((len(records.outputs), len(records.inputs)), int)
    leading: list[Array] = []
    if knowledge.delay is not None or pairs.size > MOST_FILTERS:
        delays = pairs + (knowledge.delay or 0)
        search = search_at(delays)
    elif start is not None:
        delays = pairs + min(delays_of(start).values(), default=0)
        search = search_at(np.maximum(delays - MARGIN, 0) - lead)
    else:
        delays, *leading = standard.proposed_delays()
        search = search_at(np.maximum(delays - MARGIN, 0), standard.earliest)
    if not np.nanstd(search.bench.joined.y, axis=1).max() > 0:
        return Selection(search)
    if start is not None and _went_on(search, start, lead):
        return Selection(search)
    contest = Contest(search)

    def longer(short: Search) -> LongSearch | None:
        long = long_search(standard, knowledge, progress, short)
        return long if long and (knowledge.structure or long.is_needed(contest)) else None

    if not (worth := cascades_worth_trying(contest)):  # a long response looks like many shared poles
        if takes(records, knowledge) and (short := search_at(delays, search.frame.shift)).best(STRUCTURES[0]):
            long = longer(short)
            if long and long.settles(short):
                return Selection(long.search, warnings=long.warnings)
        return Selection(search, contest=contest)
    linear = search.best(STRUCTURES[0])
    if linear and has_noisy_steps(search.bench, linear) and (steady := held(records)) is not records:
        return selected(steady, knowledge, start, progress, lead)._replace(notes=[NOISY_STEPS])
    if linear and knowledge.structure is None and leaves_rounding(search.bench, linear):
        worth = STRUCTURES[:1]
    selection = _with_loop(search, search_at)
    if selection.unstable is not None:
        return selection
    may_be_long = takes(records, knowledge) and not (selection.search.feedback or selection.is_hidden)
    long = longer(search) if may_be_long else None
    if long and long.settles(search):
        return Selection(long.search, warnings=long.warnings)
    search = selection.search
    selection = selection._replace(contest=contest, warnings=long.warnings if long else ())
    search.explore([search.structures[kind] for kind in worth])
    if long and long.beats(search):
        return Selection(long.search, warnings=long.warnings)
    if len(worth) == 1:
        return selection
    is_guessed = (
        delays.min() > MARGIN and knowledge.delay is None and np.isinf(standard.earliest) and not search.feedback
    )
    if is_guessed and search.found and search.leader().error > POOR and search.is_worth(2):
        (earlier := search_at(np.maximum(delays - WIDE_MARGIN, 0))).explore()
        selection = Selection(earlier) if _misfit(earlier) < _EARLIER * _misfit(search) else selection
    for negative in leading if not selection.is_hidden else ():
        (ahead := search_at(np.where(negative < 0, negative - MARGIN, np.maximum(negative - MARGIN, 0)))).explore()
        if _misfit(ahead) < _LEADING * _misfit(selection.search):
            if records.is_complex:
                return Selection(ahead)
            if (linear := ahead.held(STRUCTURES[0])) and inverts_a_controller(ahead, linear):
                return selection._replace(is_hidden=True)
            _refuse_a_lead(ahead)
    return selection


def _went_on(search: Search, start: Graph, lead: int) -> bool:
    """Refine a model in the user's units, and say whether that could be done."""
    structure = next(it for it in search.structures.values() if it.name == search.knowledge.structure)
    graph = structure.in_units(start, search.frame.units(lead=lead).inverse())
    search.refine(search.bench.fit(search.start(structure, graph)))
    return bool(search.found)


def _with_loop(search: Search, search_at: Callable[[Array, float, bool], Search]) -> Selection:
    """Look at the simplest model for feedback. A plant in a loop takes at least a sample; a controller need not."""
    if not (linear := search.best(STRUCTURES[0])):
        return Selection(search)
    is_controller, share = inverts_a_controller(search, linear), feedback_share(search, linear)
    if not (is_controller or share):
        return Selection(search, unstable=_unstable(search, linear))
    frame, least = search.frame, int(search.knowledge.delay is None)
    loop = search_at(np.maximum(frame.lags + frame.shift, least), max(frame.shift, least), True)
    loop.bench = loop.bench.but(at_rest=loop.bench.at_rest and search.bench.at_rest)  # a false rest spoils its starts
    plant = loop.best(STRUCTURES[0])
    if plant and (unstable := _unstable(loop, plant)):
        return Selection(loop, unstable=unstable)
    is_direct = not frame.shift + min(delays_of(linear.graph).values())
    fits_far_better = is_direct and _misfit(search) < _LEADING**2 * _misfit(loop)
    if is_controller or (fits_far_better and min(share, computed_share(search)) > CONTROLLED):
        return Selection(search, is_hidden=True)
    is_plain = share > CONTROLLED and not fits_far_better
    return Selection(loop if plant and (is_plain or input_dependence(loop.bench, plant) < EVIDENT) else search)


def _unstable(search: Search, linear: Candidate) -> Graph | None:
    knowledge = search.knowledge
    is_open = knowledge.structure in (None, linear.rules.name) and not knowledge.known
    return unstable_plant(search, linear) if is_open else None


def _misfit(search: Search) -> float:
    """The mean squared error of the leader's free run."""
    return float(np.nanmean(np.abs(search.bench.residuals(search.leader())) ** 2)) if search.found else 1.0


def lead_needed(search: Search, candidate: Candidate) -> int:
    """By how many samples a candidate looks ahead of the user's input."""
    return max(-search.frame.shift - min(delays_of(candidate.graph).values(), default=0), 0)


def _refuse_a_lead(ahead: Search) -> None:
    records = ahead.records
    delays = delays_of(ahead.leader().graph, records)
    if lead := lead_needed(ahead, ahead.leader()):
        u, y = min(delays, key=delays.__getitem__)
        raise ValueError(
            f"{y} leads {u} by {lead} sample{'s' * (lead > 1)}, which no causal model can do. Delay {y} by at least "
            f"that much, or see whether the two are swapped; if {u} was computed from {y}, give delay="
        )


def delays_of(model: Graph, names: Records | Graph | None = None) -> dict[tuple[str, str], int]:
    """The least number of samples from each input to each output that it reaches, under the channels' `names`."""
    netlist, names = model.plan().netlist, names or model
    wires: nx.DiGraph[int] = nx.DiGraph()
    for node in netlist.nodes:
        if isinstance(process := netlist.blocks.get(node.path), Process):  # its parts reach further than it does
            wires.add_edge(netlist.sources[node.path][0], netlist.taps[node.path], weight=process.delay)
            continue
        for (output, source), is_direct in np.ndenumerate(node.block.feedthrough_matrix()):
            late = node.block.samples if isinstance(node.block, Delay) else getattr(node.block, "delay", 1 - is_direct)
            wires.add_edge(node.sources[source], node.targets[output], weight=late)
    found: dict[tuple[str, str], int] = {}
    for u, tap in zip(names.inputs, model.inputs, strict=True):
        wires.add_node(netlist.wire(tap))
        lengths = nx.single_source_dijkstra_path_length(wires, netlist.wire(tap))
        reached = zip(names.outputs, map(netlist.wire, model.outputs), strict=True)
        found |= {(u, y): int(lengths[wire]) for y, wire in reached if wire in lengths}
    return found


def evidence(search: Search) -> float:
    """How far the leader beats y's mean, over what a search through many models often does by chance.

    Unrelated slow signals fit each other well (Granger and Newbold, 1974), so a narrow winner must also leave
    less deviance than y's own past does, or else the input must show in what that past does not explain.
    """
    if not search.found:
        return 0.0
    bench, leader = search.bench, search.leader()
    (u, y), residuals = bench.joined, bench.residuals(leader)
    criterion = bench.criterion_for(float(np.mean([*map(inflation, residuals)])))
    share = np.exp(
        np.mean(np.log((np.nanmean(np.abs(residuals) ** 2, axis=1) + 1e-300) / (np.nanvar(y, axis=1) + 1e-300)))
    )
    margin = -(criterion.score(share, leader.size) + structure_of(leader).prior_cost) / criterion.parameter_cost
    if margin > CERTAIN * _CLEAR_WIN or (margin < 1 and not bench.coloured):
        return margin / _CLEAR_WIN
    pairs = [(np.roll(u[i], lag), y[j] - np.nanmean(y[j])) for (j, i), lag in np.ndenumerate(search.frame.lags)]
    parts = ((x.real, part) for x, row in pairs for part in (row.real, (1j * row).real))
    tests = (dependence(part, x, 0 * x, of_size) > EVIDENT for x, part in parts for of_size in (False, True))
    shows = margin >= 1 and (any(anticipates(*pair) for pair in pairs) or any(tests))
    return max(margin / _CLEAR_WIN, forecast_gain(bench, leader, structure_of(leader).prior_freedom), CERTAIN * shows)


def structure_of(candidate: Candidate) -> Structure:
    """The structure that a candidate of a search belongs to."""
    assert isinstance(candidate.rules, Structure)
    return candidate.rules
