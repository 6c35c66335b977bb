"""The driver, which lets structures compete on one criterion, and the protocol by which it knows them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from ...blocks import Curve, Envelope, white
from ...blocks.arrays import Array, rms
from ...graphs import Graph
from ..batch import terms
from ..batch.linear_fits import rational_fits
from ..batch.orders import lengthened
from ..batch.refinement import explored, finished, refined, revised_filters
from ..batch.taming import tamed
from ..batch.workbench import LONGEST, Candidate, Rules, Workbench, curves_of
from ..core.criterion import EXACT
from ..core.dependence import EVIDENT, TINGED
from ..core.filters import Filter, Shape, coefficients, delayed, filtered, reshaped, shape_of, truncated
from ..core.records import Record, Records
from .frame import Frame, Units
from .impairments import with_impairments, with_impairments_of
from .knowledge import Knowledge
from .paths import Path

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

_SIMPLICITY, _NEAR_TIE = 1.5, 0.03
"""What each block costs, in parameters, when structures are compared. It is to settle near ties, and no more."""

_START_SAMPLES, _START_TIME_SCALES, _START_DELAYS = 4000, 15, 8

_FEEDBACK_MISFIT = 0.1
"""In closed loop, the share of the prediction error that the input may explain before the free run is preferred."""


class Structure(Rules):
    """A kind of model, as the search knows it. A subclass is listed in `structures.STRUCTURES`."""

    title: ClassVar[str]
    blocks: ClassVar[Mapping[str, Any]] = {}
    """The names that `orders=`, `curve=` and `known=` may use, each with `Filter` or `Curve`."""
    efforts: Collection[int] = (0,)
    """Those at which `explore` is called. After 0, each takes a residual that shows there is more to find."""

    is_linear = has_input_curves = False
    prior_cost = prior_freedom = 0.0
    """For filters under a prior, which a candidate's size leaves out: their part of the score, and their effective
    number of parameters."""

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

    def complexity(self, graph: Graph) -> float:
        """The number of blocks that a reader must take in."""
        return sum(isinstance(block, Filter | Curve | Envelope) for block in graph.blocks.values())

    def estimates_operating_point(self, graph: Graph) -> bool:
        """Whether this model's input offset is an estimate, where most merely centre the input."""
        return False

    def regularised(self) -> list[str]:
        """The blocks that a prior has shrunk, and that are too large to have a covariance."""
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


class Search:
    """The best candidate of each structure so far, on standardised records.

    It explores a part of long records, and takes the winner to the whole in `finish`. The terms of the contest are
    judged anew from each leader. `feedback` says that the records are from a closed loop.
    """

    def __init__(
        self,
        frame: Frame,
        kinds: Sequence[type[Structure]],
        knowledge: Knowledge,
        progress: Callable[[str], object],
        feedback: bool = False,
    ) -> None:
        self.frame, self.knowledge, self.progress, self.feedback = frame, knowledge, progress, feedback
        self.records = frame.records
        self.structures = {kind: it for kind in kinds if (it := kind(knowledge, frame.records)).suits()}
        self.bench = explored(frame.records, frame.memory, knowledge.screens, frame.standard.time_scale)
        self.bench = self.bench.but(dither=None) if feedback else self.bench  # it would pass for a test signal
        self.found: dict[Rules, Candidate] = {}
        self.standings: list[tuple[str, float, float, float]] = []
        """Once finished: each contender's name, size, free-run RMSE and score less the winner's."""
        self.random = np.random.default_rng(0)
        self._explored: set[Rules] = set()
        self._refined: set[Rules] = set()
        self._predictor: terms.Judged | None = None
        self._revisions = 0
        self._verdict: tuple[Candidate, bool] | None = None

    @property
    def is_scalar(self) -> bool:
        """Whether the records are real, with one input and one output."""
        return not (self.records.is_complex or self.records.has_several_channels)

    @property
    def signals(self) -> Record:
        """The stretch of the records that starts are made from."""
        stop = int(max(_START_SAMPLES, _START_TIME_SCALES * self.bench.time_scale))
        bench = self.bench.on(self.bench.dithered) if self.records.is_complex else self.bench
        return Record(*(side[:, :stop] for side in bench.joined))

    def path(self, output: int = 0, source: int = 0, y: Array | None = None) -> Path:
        """What makes starts from an input to an output, or to another signal in its place."""
        delays, lag = _START_DELAYS if self.knowledge.delay is None else 1, int(self.frame.lags[output, source])
        return Path(self.signals.y[output] if y is None else y, lag, delays, self.bench.at_rest, self.random)

    def rank(self, candidate: Candidate) -> float:
        """The score, with a preference for fewer blocks."""
        assert isinstance(candidate.rules, Structure)
        count = self.bench.count
        cost = max(min(_SIMPLICITY * self.bench.criterion.parameter_cost, _NEAR_TIE), 2 * np.log(count) / count)
        score = self.bench.score(candidate) + candidate.rules.prior_cost
        return float(score + cost * candidate.rules.complexity(candidate.graph))

    def contenders(self) -> list[Candidate]:
        """The candidates that may win, best first. Others were only stepping stones to the structure asked for."""
        wanted = [it for it in self.found.values() if it.rules.name == self.knowledge.structure]
        return sorted(wanted or self.found.values(), key=self.rank)

    def leader(self) -> Candidate:
        """The best candidate."""
        return self.contenders()[0]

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
        has_stalled = False
        for effort, behind in enumerate(_CONTENDERS):
            before = self.leader().error if self.found else np.inf
            for structure in sorted(field, key=lambda it: self.found[it].error if effort and it in self.found else 0):
                if effort in structure.efforts and self._deserves(structure, effort, behind, has_stalled):
                    self._explore(structure, effort)
            if not effort and self._doubts_the_noise():
                for structure in (it for it in field if it in self._explored):
                    self._explore(structure, effort)
            if effort and self.found and np.log(before + EXACT) - terms.TELLING < np.log(self.leader().error + EXACT):
                has_stalled = self.leader().error < CLOSE
        self._simplify()

    def _doubts_the_noise(self) -> bool:
        """Go back to the free run if a curve wins by prediction: what passed for noise was then partly the plant."""
        if not (self.found and self.bench.coloured) or self.feedback:
            return False
        self._simplify()
        if self._leads_linearly():
            return False
        self._predictor = self.bench, self.leader()
        self._adopt(*terms.as_simulation(*self._predictor), 8)
        self._refined.clear()
        return True

    def _leads_linearly(self) -> bool:
        return cast(Structure, self.leader().rules).is_linear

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

    def is_worth(self, effort: int) -> bool:
        """Whether the leader's residual calls for this effort. Colour and unevenness, which may be noise, for less."""
        leader, bench = self.leader(), self.bench
        if leader.error <= EXACT:
            return False
        if self.records.is_complex or (effort < 2 and bench.inflation > TINGED):
            return True
        if bench.weights is not None and effort < 3:
            return True
        if self._verdict is None or self._verdict[0] is not leader:
            tests = (False, True) if bench.weights is None else (False,)
            self._verdict = leader, any(terms.input_dependence(bench, leader, of_size) > EVIDENT for of_size in tests)
        return self._verdict[1]

    def start(self, structure: Structure, graph: Graph) -> Candidate:
        """A graph as a candidate, with what the user gave and what the leader has shown of the noise."""
        filters = {path: it for path, it in graph.blocks.items() if isinstance(it, Filter)}
        changes = {path: new for path, it in filters.items() if (new := structure.conformed(path, it)) is not it}
        graph = graph.with_blocks(changes) if changes else graph
        if not self.found:
            return Candidate(structure, graph)
        return Candidate(structure, with_impairments_of(self.leader().graph, graph), noise=self.leader().noise)

    def sound_out(self, structure: Structure, graph: Graph) -> None:
        """Judge the noise from a model that is too small to follow it, before larger ones can."""
        self.offer(self.bench.fit(self.start(structure, graph), 6, 0.3))
        if self.found:
            self._adopt(*self._with_start_and_noise(), 0)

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
            behind = np.log((winner.error + EXACT) / (held.error + EXACT))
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
        if leader.rules is not structure and self._ties(winner, leader) and not self.is_worth(1):
            winner = self.offer(revised_filters(self.bench, winner))
            if not self._ties(self.leader(), winner):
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
            and self.is_scalar
            and not self.bench.coloured
        )

    @staticmethod
    def _ties(first: Candidate, second: Candidate) -> bool:
        """Whether the first's error is not much less than the second's."""
        return bool(np.log(second.error + EXACT) - np.log(first.error + EXACT) < terms.TELLING / 2)

    def offer(self, candidate: Candidate) -> Candidate:
        """Keep the candidate if it is the best of its structure. Returns it on the terms that then hold."""
        held = self.found.get(candidate.rules)
        if not np.isfinite(candidate.error) or (held and self.rank(held) <= self.rank(candidate)):
            return candidate
        self.found[candidate.rules] = candidate
        if candidate is self.leader():
            bench, leader = terms.screened(self.bench, candidate) if self.knowledge.screens else (self.bench, candidate)
            is_stale = abs(np.log((leader.error + EXACT) / (candidate.error + EXACT))) > terms.TELLING
            self._revisions += is_stale
            self._adopt(bench, leader, 4 * is_stale)
            self._adopt(*tamed(bench, bench.fit(leader, 10, 0.3) if is_stale else leader), 2)
            self.bench = terms.with_inflation(self.bench, self.found[leader.rules])
        return self.found[candidate.rules]

    def _with_start_and_noise(self) -> terms.Judged:
        """Only a linear model is sure enough of its own errors to call the rest noise. Others wait for `finish`."""
        bench, leader = self.bench, self.leader()
        if self.feedback and not bench.coloured:
            bench, leader = terms.as_prediction(bench, leader)
        may_be_noise = self._leads_linearly() and self._predictor is None
        judged, leader = terms.with_noise_model(bench, leader) if may_be_noise else (bench, leader)
        bench, leader = terms.with_best_start(judged, leader)
        if bench is not judged and may_be_noise:
            bench, leader = terms.with_noise_model(terms.with_inflation(bench, leader), leader)
        return bench, leader

    def _judge_terms(self) -> None:
        before, (bench, leader) = self.bench, terms.with_weights(*self._with_start_and_noise())
        if bench is not before:
            is_telling = np.log(self.leader().error + EXACT) - np.log(leader.error + EXACT) > terms.TELLING
            self._revisions += is_telling and bench.at_rest != before.at_rest and len(self.found) == 1
            self._adopt(bench, leader, 8)
            if is_telling or bench.coloured != before.coloured or bench.weights is not before.weights:
                self.offer(refined(bench, leader, 1))

    def _weigh_drift(self) -> None:
        """Where a nonlinear model's residual is so slow that it may be drift, let held-out stretches decide."""
        bench, leader = self.bench, self.leader()
        if bench.coloured or leader.rules.is_finished or bench.criterion.independent > terms.FEW_INDEPENDENT:
            return
        rivals = [self._predictor] if self._predictor else []
        if (judged := terms.with_noise_model(bench, leader))[0] is not bench:
            rivals.append((judged[0], refined(*judged, 1)))
        if (
            rivals
            and (best := min([(bench, leader), *rivals], key=lambda it: terms.held_out_error(*it)))[0] is not bench
        ):
            self._adopt(*best, 8)
            self._simplify()

    def _adopt(self, bench: Workbench, leader: Candidate, iterations: int) -> None:
        """Go over to new terms, on which the leader has been fitted, and fit the others."""
        if bench is not self.bench:
            for structure, other in self.found.items():
                if structure is not leader.rules:
                    other = bench.fit(other, iterations, 0.3)
                    self.found[structure] = terms.with_own_noise(bench, other, 2) if iterations else other
        self.bench, self.found[leader.rules] = bench, leader

    def finish(self) -> Candidate:
        """The leader, fitted to all the samples. `bench` then holds them."""
        bench, best = self.bench, self.leader()
        limit = np.sqrt(_FEEDBACK_MISFIT * bench.count) if self.feedback else 2 * EVIDENT
        if bench.coloured and terms.input_dependence(bench, best) > max(limit, EVIDENT):
            self._adopt(*terms.as_simulation(bench, best), 8)
            self.offer(refined(self.bench, self.leader(), 1))
        else:
            self._weigh_drift()
        self._adopt(*terms.without_idle_ramps(self.bench, self.leader()), 2)
        for it in self.contenders():
            rmse = np.exp(np.mean(np.log([rms(row) + 1e-300 for row in self.bench.residuals(it)])))
            size = it.size + cast(Structure, it.rules).prior_freedom
            self.standings.append((it.rules.name, size, float(rmse), self.rank(it) - self.rank(self.leader())))
        self.bench, best = finished(self.bench, self.leader(), self.records, self.knowledge.screens, self.progress)
        return best


def moves_once(records: Records) -> bool:
    """Whether all that happens is one step or one impulse. A linear model has an answer to that of any shape."""
    u = records.joined().u
    return bool(min(np.count_nonzero(np.diff(u)), np.count_nonzero(u != u[:, :1])) <= 1)
