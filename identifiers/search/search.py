"""The driver, which lets structures compete on one criterion, and the protocol by which it knows them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from ...blocks import white
from ...blocks.arrays import Array
from ...graphs import Graph
from ..batch import terms
from ..batch.candidate import LONGEST, Candidate, Rules, curves_of
from ..batch.forms import with_slow_mode, without_cancelling_pairs
from ..batch.linear_fits import rational_fits
from ..batch.orders import lengthened
from ..batch.refinement import refined, revised_filters
from ..core.criterion import EXACT, LASTING_DECAYS
from ..core.dependence import DWELL, EVIDENT, PLAIN, TINGED
from ..core.filters import Filter, Shape, coefficients, delayed, filtered, reshaped, shape_of, truncated
from ..core.records import Record, Records
from .frame import Frame, Units
from .impairments import with_impairments, with_impairments_of
from .knowledge import Knowledge
from .paths import Path
from .scoreboard import Contender, Scoreboard

LAST_EFFORT = 4

POOR = 1e-2
"""A mean squared error, over the output's variance, that a model which lacks much would have."""

CLOSE = 3e-5
"""One so small that a search stops once it stalls. Measured data always leaves something."""

_CONTENDERS = (np.inf, 6.0, 2.0, 1.2, np.inf)
"""At each effort, how many times the leader's error a structure may have and still get it: successive halving."""

_HOPELESS = 8
"""A start that ends with this many times the leader's error is not refined."""

_MOST_STARTS, _ROUGHLY = 8, 2.5
"""How many starts enter a race and, at the first effort, by what factor their errors may exceed the least."""

_SAME_MINIMUM = -0.01, 0.05
"""Within these differences of log(error), a start has only found again what its structure holds."""

_TIE = terms.TELLING / 2
"""A model that is behind another by less may yet beat it with better orders."""

_START_SAMPLES, _START_TIME_SCALES, _START_DELAYS = 4000, 15, 8


class Structure(Contender):
    """A kind of model, as the search knows it. A subclass is listed in `structures.STRUCTURES`."""

    title: ClassVar[str]
    blocks: ClassVar[Mapping[str, Any]] = {}
    """The names that `orders=`, `curve=` and `known=` may use, each with `Filter` or `Curve`."""
    efforts: Collection[int] = (0,)
    """Those at which `explore` is called. After 0, each takes a residual that shows there is more to find."""

    has_input_curves = False

    def __init__(self, knowledge: Knowledge, records: Records) -> None:
        self.knowledge, self.records = knowledge, records

    def suits(self) -> bool:
        """Whether it takes records of this kind: real or complex, and of one channel or several."""
        return True

    def explore(self, search: "Search", effort: int) -> None:
        """Give starts to `search.contend`, or a fitted model to `search.offer`."""
        raise NotImplementedError

    def simplify(self, search: "Search", best: Candidate) -> None:
        """Once all is explored, give the search the simpler models that this one may amount to."""

    def in_units(self, graph: Graph, units: Units) -> Graph:
        """One of its models for other signals, normalised."""
        raise NotImplementedError

    @classmethod
    def holds(cls, graph: Graph) -> bool:
        """Whether a user's graph is of this structure, so that the search can go on from it."""
        return False

    def with_known(self, model: Graph, units: Units) -> tuple[Graph, list[str]]:
        """A model in the user's units with the known blocks in it, and the blocks that no fit may then change."""
        raise ValueError(f"known= is for cascades, and not for a {self.name} model; give that to OutputError")

    def estimates_operating_point(self, graph: Graph) -> bool:
        """Whether this model's input offset is an estimate, where most merely centre the input."""
        return False

    def regularised(self) -> list[str]:
        """The blocks that a prior has shrunk, and that are too large to have a covariance."""
        return []

    def examples(self) -> list[Graph]:
        """Models with each kind of block or loop that it adds to a cascade's, for a stream to compile beforehand."""
        return []

    def notes(self) -> list[str]:
        """Sentences for the printed result."""
        return []

    def allows(self, path: str, shape: Shape) -> bool:
        if self.knowledge.delay is not None and shape.delay:
            return False
        if (order := self.knowledge.order(path)) is None:
            return super().allows(path, shape)
        return shape.poles == order and shape.stop - shape.delay <= (order + 1 if order else LONGEST)

    def families(self, path: str) -> Collection[str] | None:
        return [family] if (family := self.knowledge.family(path)) else None

    def conformed(self, path: str, block: Filter, order: int | None = None) -> Filter:
        """A start's filter, with the delay and the order that were given."""
        block = block if self.knowledge.delay is None else delayed(block, 0)
        order, (delay, _, poles) = self.knowledge.order(path) if order is None else order, shape_of(block)
        if order is None or self.admits(path, block):
            return block
        if order == 0:
            return truncated(block, int(np.clip(self.records.samples // 8, 2, LONGEST // 2)), 1e-3)
        if poles > order:
            probe = white(2000, seed=0) + 0 * block.packed[0]
            fit = rational_fits(probe, filtered(*coefficients(delayed(block, 0)), probe), order, 1)[order]
            block = delayed(fit.block, delay)
        return reshaped(block, Shape(delay, min(shape_of(block).stop, delay + order + 1), order))


Kind = TypeVar("Kind", bound=Structure)


class Search(Scoreboard):
    """Successive halving: each structure gives starts, and those near the lead get more effort."""

    def __init__(
        self,
        frame: Frame,
        kinds: Sequence[type[Structure]],
        knowledge: Knowledge,
        progress: Callable[[str], object],
        feedback: bool = False,
    ) -> None:
        super().__init__(frame, knowledge, progress, feedback)
        self.structures = {kind: it for kind in kinds if (it := kind(knowledge, frame.records)).suits()}
        self.random = np.random.default_rng(0)
        self._explored: set[Rules] = set()
        self._refined: set[Rules] = set()

    @property
    def signals(self) -> Record:
        """The stretch of the records that starts are made from."""
        stop = int(max(_START_SAMPLES * self.bench.rarity, _START_TIME_SCALES * self.bench.time_scale))
        bench = self.bench.on(self.bench.dithered) if self.records.is_complex else self.bench
        return Record(*(side[:, :stop] for side in bench.joined))

    def path(self, output: int = 0, source: int = 0, y: Array | None = None) -> Path:
        """What makes starts from an input to an output, or to another signal in its place."""
        delays, lag = _START_DELAYS if self.knowledge.delay is None else 1, int(self.frame.lags[output, source])
        return Path(self.signals.y[output] if y is None else y, lag, delays, self.bench.at_rest, self.random)

    def structure(self, kind: type[Kind]) -> Kind:
        """The search's own instance of a structure."""
        return cast(Kind, self.structures[kind])

    def best(self, kind: type[Structure]) -> Candidate | None:
        """A structure's best candidate, after its first effort if that is still to be made."""
        if (structure := self.structures[kind]) not in self._explored:
            self._explore(structure, min(structure.efforts))
        return self.found.get(structure)

    def held(self, kind: type[Structure]) -> Candidate | None:
        """A structure's best candidate so far."""
        return self.found.get(self.structures[kind]) if kind in self.structures else None

    def explore(self, among: Iterable[Structure] | None = None) -> None:
        """Try each structure's cheap starts, and spend more only while the residual shows that there is more."""
        field = [it for it in among or self.structures.values() if self.knowledge.structure in (None, it.name)]
        if self.knowledge.structure is None and moves_once(self.records):
            field = [it for it in field if it.is_linear]
        self._halve(field)
        if self._may_chase_a_drift():
            self._halve_by_prediction(field)

    def _halve_by_prediction(self, field: list[Structure]) -> None:
        """Search afresh for the best predictor, if the best at hand promises one, and keep it if it leaves only drift.

        Under a slow input a model's own error is slow too, and the tests hardly see it. So the least evidence counts
        there, unless the predictor with its ramp runs as well as the best simulator does. Further efforts would
        only chase that error, and the earlier models have had them.
        """
        bench, found, allowed = self.bench, dict(self.found), np.exp(_TIE / 2) * self._free_run_error()
        self._seeks_a_predictor = True
        self._adopt(*terms.as_prediction(bench, self.leader()), 4)
        if self._promises_a_predictor():
            earlier, simplest = self.found, min(self.found.values(), key=lambda it: len(it.graph.blocks) + it.size)
            self.found = {simplest.rules: simplest}  # it lends its noise to the starts
            self._refined.clear()
            self._explored.clear()
            self._halve(field, 0 if bench.input_dwell > DWELL else LAST_EFFORT)
            for candidate in earlier.values():
                self.offer(terms.with_own_noise(self.bench, self.bench.fit(candidate, 0), 1))
            is_safe = bench.input_dwell <= DWELL or self._free_run_error() < allowed
            if self.bench.coloured and self._leaves_a_drift() and not self._misfits(PLAIN if is_safe else EVIDENT):
                return
        self.bench, self.found, self._seeks_a_predictor = bench, found, False

    def _promises_a_predictor(self) -> bool:
        """Whether the leader leaves or holds a drift and, unless it lacks a curve, no plain trace of the input."""
        leader = self.offer(without_cancelling_pairs(self.bench, self.leader(), terms.with_own_noise))
        lasts = self.bench.count < LASTING_DECAYS * leader.time_constant and not leader.integrates
        if not ((lasts and curves_of(leader.graph)) or self._leaves_a_drift()):
            return False
        self.offer(refined(self.bench, self.leader(), 1))
        self._offer_a_slow_mode()
        return self._leads_linearly() or not self._misfits(PLAIN)

    def _misfits(self, limit: float) -> bool:
        return any(test(self.bench, self.leader()) > limit for test in (terms.input_dependence, terms.neglect))

    def _offer_a_slow_mode(self) -> None:
        if not (self.found and self.bench.coloured) or (leader := self.leader()).rules.is_finished:
            return
        if (slower := with_slow_mode(self.bench, leader, terms.with_own_noise)) is not leader:
            self.offer(refined(self.bench, slower, 1))

    def _halve(self, field: list[Structure], last_effort: int = LAST_EFFORT) -> None:
        has_stalled = False
        for effort, behind in enumerate(_CONTENDERS[: last_effort + 1]):
            before = self.leader() if self.found else None
            for structure in sorted(field, key=lambda it: self.found[it].error if effort and it in self.found else 0):
                if effort in structure.efforts and self._deserves(structure, effort, behind, has_stalled):
                    self._explore(structure, effort)
            if not effort and self._rejects_the_noise():
                self._refined.clear()
                for structure in (it for it in field if it in self._explored):
                    self._explore(structure, effort)
            if effort and before and before.behind(self.leader()) < terms.TELLING:
                has_stalled = self.leader().error < CLOSE
        self._offer_a_slow_mode()
        self._simplify()

    def _deserves(self, structure: Structure, effort: int, behind: float, has_stalled: bool) -> bool:
        if structure not in self._explored and (structure.name == self.knowledge.structure or not self.found):
            return True
        if not self.found or (not effort and structure in self._explored) or (has_stalled and effort < LAST_EFFORT):
            return False
        if not effort:  # a plant that the simplest model explains has no need of two blocks more
            is_near = len(structure.blocks) < len(cast(Structure, self.leader().rules).blocks) + 2
            return is_near or self.bench.coloured or self.is_worth(1)
        held = self.found.get(structure)
        return self.is_worth(effort) and (not held or held.error < behind * self.leader().error)

    def _explore(self, structure: Structure, effort: int) -> None:
        """Again if that uncovers outliers or a start in motion, which spoiled the starts."""
        self._explored.add(structure)
        self.progress(structure.name)
        for _ in range(3):
            revisions = self._revisions
            structure.explore(self, effort)
            if self._revisions == revisions:
                break

    def _simplify(self) -> None:
        done: list[Rules] = []
        while self.found and (leader := self.leader()).rules not in done:
            assert isinstance(leader.rules, Structure)
            done.append(leader.rules)
            leader.rules.simplify(self, leader)

    def start(self, structure: Structure, graph: Graph) -> Candidate:
        """A graph as a candidate, with what the user gave and what the leader has shown of the noise."""
        filters = {path: it for path, it in graph.blocks.items() if isinstance(it, Filter)}
        changes = {path: new for path, it in filters.items() if (new := structure.conformed(path, it)) is not it}
        graph = graph.with_blocks(changes) if changes else graph
        if not self.found:
            return Candidate(structure, graph)
        return Candidate(structure, with_impairments_of(self.leader().graph, graph), noise=self.leader().noise)

    def sound_out(self, structure: Structure, *graphs: Graph) -> None:
        """Judge the noise from the best of models that are too small to follow it, before larger ones can."""
        self.offer(self.bench.best(*(self.bench.fit(self.start(structure, it), 6, 0.3) for it in graphs)))
        if self.found:
            self._adopt(*self._with_start_and_noise(), 0)

    def reconsider_noise(self, structure: Structure, graph: Graph) -> None:
        """Go over to prediction if this start, which was made for it, leaves nothing but noise."""
        if self.leader().rules is structure and not self._has_rejected_noise:
            bench, predictor = terms.with_noise_model(self.bench, self.bench.fit(self.start(structure, graph), 0))
            if bench is not self.bench:
                self._adopt(bench, predictor, 8)
                self._revisions += 1

    def contend(self, structure: Structure, graphs: Iterable[Graph], roughly_sorted: bool = False) -> None:
        """Race the starts, and refine the winner if it has a chance. Starts of a first effort are `roughly_sorted`."""
        field = [self.start(structure, graph) for graph in [*graphs]]  # making starts may change the terms
        if len(field) > (1 if roughly_sorted else _MOST_STARTS):
            errors = [self.bench.short.fit(start, 0).error for start in field]
            if min(errors) > 1:  # all are worse than y's mean, for want of a starting state
                errors = [self.bench.short.fit(start, 3).error for start in field]
            limit = _ROUGHLY * min(errors) if roughly_sorted else np.inf
            field = [field[i] for i in np.argsort(errors)[:_MOST_STARTS] if errors[i] <= limit]
        if field and np.isfinite((winner := self.bench.race(field)).error):
            self.refine(terms.with_own_noise(self.bench, winner, 2))

    def refine(self, winner: Candidate) -> None:
        """Offer a fitted candidate, and again once it is refined, unless it could not come to lead."""
        structure = winner.rules
        if (held := self.found.get(structure)) and structure in self._refined:
            behind = winner.behind(held)
            if behind > np.log(2) or (_SAME_MINIMUM[0] < behind < _SAME_MINIMUM[1] and winner.size >= held.size):
                return
        self._refined.add(structure)
        winner = self.offer(winner)
        if self._is_only_a_start(structure):
            return
        winner = self.offer(with_impairments(self.bench, winner))
        leader = self.leader()
        if winner.error > _HOPELESS * leader.error + EXACT and structure.name != self.knowledge.structure:
            return
        if leader.rules is not structure and leader.behind(winner) < _TIE and not self.is_worth(1):
            winner = self.offer(revised_filters(self.bench, winner))
            if not winner.behind(self.leader()) < _TIE:
                return
        if self.records.is_complex and self.bench.inflation > TINGED and curves_of(winner.graph):
            winner = lengthened(self.bench, winner)  # a reflection would hide what tells the structures apart
        self.offer(refined(self.bench, winner, 1 if self.records.is_complex else 3))
        if self.leader().rules is structure:
            self._judge_terms()

    def _is_only_a_start(self, structure: Rules) -> bool:
        """Whether a structure was tried for the sake of one that was asked for, and that refines its own starts."""
        wanted = next((it for it in self.structures.values() if it.name == self.knowledge.structure), structure)
        return (
            wanted is not structure
            and 0 in cast(Structure, wanted).efforts
            and self.records.is_scalar
            and not self.bench.coloured
        )


def moves_once(records: Records) -> bool:
    """Whether all that happens is one step or one impulse. A linear model has an answer to that of any shape."""
    u = records.joined().u
    return bool(min(np.count_nonzero(np.diff(u)), np.count_nonzero(u != u[:, :1])) <= 1)
