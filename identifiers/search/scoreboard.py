"""The best candidate of each structure, and the terms on which they are compared."""

from collections.abc import Callable
from typing import cast

import numpy as np

from ...blocks import Curve, Envelope
from ...blocks.arrays import rms
from ...graphs import Graph
from ..batch import terms
from ..batch.candidate import Candidate, Rules
from ..batch.forms import without_cancelling_pairs
from ..batch.out_of_band import with_dither
from ..batch.refinement import explored, finished, refined
from ..batch.workbench import Workbench
from ..core.criterion import EXACT
from ..core.dependence import DWELL, EVIDENT, PLAIN, TINGED
from ..core.filters import Filter
from .frame import Frame
from .knowledge import Knowledge

_SIMPLICITY, _NEAR_TIE = 1.5, 0.03
"""What each block costs, in parameters, when structures are compared. It is to settle near ties, and no more."""

_FEW_DECAYS = 30
"""A mode that decays fewer times than this in the records could follow a drift."""

_FEEDBACK_MISFIT = 0.1
"""In closed loop, the share of the prediction error that the input may explain before the free run is preferred."""

_UNEVEN_EFFORT = 2
"""Weights could hide a model's own error, so they earn a search this much effort."""


class Contender(Rules):
    """What ranking needs to know of a structure."""

    is_linear = False
    prior_cost = prior_freedom = 0.0
    """For filters under a prior, which a candidate's size leaves out: their part of the score, and their effective
    number of parameters."""

    def complexity(self, graph: Graph) -> float:
        """The number of blocks that a reader must take in."""
        return sum(isinstance(block, Filter | Curve | Envelope) for block in graph.blocks.values())


class Scoreboard:
    """The best candidate of each structure so far, on standardised records.

    It explores a part of long records, and takes the winner to the whole in `finish`. The terms of the contest are
    judged anew from each leader. `feedback` says that the records are from a closed loop.
    """

    def __init__(self, frame: Frame, knowledge: Knowledge, progress: Callable[[str], object], feedback: bool) -> None:
        self.frame, self.knowledge, self.progress, self.feedback = frame, knowledge, progress, feedback
        self.records = frame.records
        self.bench = explored(frame.records, frame.memory, knowledge.screens, frame.standard.time_scale)
        self.bench = self.bench.but(dither=None) if feedback else self.bench  # it would pass for a test signal
        self.found: dict[Rules, Candidate] = {}
        self.standings: list[tuple[str, float, float, float]] = []
        """Once finished: each contender's name, size, free-run RMSE and score less the winner's."""
        self._has_rejected_noise = self._seeks_a_predictor = False
        self._revisions, self._slowest_error = 0, 1.0
        self._verdict: tuple[Candidate, bool] | None = None

    def rank(self, candidate: Candidate) -> float:
        """The score, with a preference for fewer blocks."""
        assert isinstance(candidate.rules, Contender)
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

    def is_worth(self, effort: int) -> bool:
        """Whether the leader's residual calls for this effort. Colour and unevenness, which may be noise, for less."""
        leader, bench = self.leader(), self.bench
        if leader.error <= EXACT:
            return False
        if (effort < 2 or self.records.is_complex) and bench.inflation > TINGED:
            return True
        if bench.weights is not None and effort <= _UNEVEN_EFFORT:
            return True
        if self._verdict is None or self._verdict[0] is not leader:
            tests = (False, True) if bench.weights is None else (False,)
            self._verdict = leader, any(terms.input_dependence(bench, leader, of_size) > EVIDENT for of_size in tests)
        return self._verdict[1]

    def _rejects_the_noise(self) -> bool:
        """Go back to the free run if a curve wins by prediction, or if nothing predicts y better than its own past.

        What passed for noise was then partly the plant. Behind an even curve, a linear model may see nothing else.
        """
        if not (self.found and self.bench.coloured) or self.feedback:
            return False
        self._simplify()
        if self._may_leave_noise() and terms.forecast_gain(self.bench, self.leader()) > 1:
            return False
        self._has_rejected_noise = True
        self._adopt(*terms.as_simulation(self.bench, self.leader()), 8)
        return True

    def _simplify(self) -> None:
        """Offer the simpler models that the leader may amount to."""
        raise NotImplementedError

    def _leads_linearly(self) -> bool:
        return cast(Contender, self.leader().rules).is_linear

    def _may_leave_noise(self) -> bool:
        """Only a linear model is sure enough of its own errors to call any rest noise. A curve's error must be slow
        under a fast input, where a model's own would be fast too, or else wait for the search by prediction."""
        if self._leads_linearly():
            return True
        if self._seeks_a_predictor:
            return self._leaves_a_drift()
        return self.bench.input_dwell <= DWELL < self._without_noise().inflation

    def _without_noise(self) -> Workbench:
        """The terms on which the leader's ramp and noise count as its error."""
        return terms.with_inflation(self.bench.but(drifts=False, weights=None), self.leader()._replace(noise=()))

    def _free_run_error(self) -> float:
        return rms(self.bench.residuals(self.leader()))

    def _leaves_a_drift(self) -> bool:
        """Whether the leader's free-run error is so slow that a model could follow it."""
        bench = self._without_noise()
        return bench.inflation > DWELL or terms.could_follow_noise(bench, self.leader())

    def _may_chase_a_drift(self) -> bool:
        """Whether models were judged by their free run, beside a slow error or with a mode or curve that hides one."""
        bench = self.bench
        if not self.found or bench.coloured or bench.records.is_complex:
            return False
        leader = self.leader()
        if leader.rules.is_finished or leader.error <= EXACT:
            return False
        if leader.time_constant > max(bench.count / _FEW_DECAYS, DWELL) or terms.could_follow_noise(bench, leader):
            return True
        was_slow = self._slowest_error > max(bench.count / terms.FEW_INDEPENDENT, DWELL)
        return was_slow and ((bench.input_dwell > DWELL and not self._leads_linearly()) or self.is_worth(1))

    def offer(self, candidate: Candidate) -> Candidate:
        """Keep the candidate if it is the best of its structure. Returns it on the terms that then hold."""
        held = self.found.get(candidate.rules)
        if not np.isfinite(candidate.error) or (held and self.rank(held) <= self.rank(candidate)):
            return candidate
        self.found[candidate.rules] = candidate
        if candidate is self.leader():
            bench, leader = terms.screened(self.bench, candidate) if self.knowledge.screens else (self.bench, candidate)
            is_stale = abs(leader.behind(candidate)) > terms.TELLING
            self._revisions += is_stale
            self._adopt(bench, leader, 4 * is_stale)
            self._adopt(*with_dither(bench, bench.fit(leader, 10, 0.3) if is_stale else leader), 2)
            self.bench = terms.with_inflation(self.bench, self.found[leader.rules])
            self._slowest_error = max(self._slowest_error, self.bench.inflation)
        return self.found[candidate.rules]

    def _with_start_and_noise(self) -> terms.Judged:
        bench, leader = self.bench, self.leader()
        if self.feedback and not bench.coloured:
            bench, leader = terms.as_prediction(bench, leader)
        may_be_noise = not self._has_rejected_noise and self._may_leave_noise()
        judged, leader = terms.with_noise_model(bench, leader) if may_be_noise else (bench, leader)
        bench, leader = terms.with_best_start(judged, leader)
        if bench is not judged and may_be_noise:
            bench, leader = terms.with_noise_model(terms.with_inflation(bench, leader), leader)
        return bench, leader

    def _judge_terms(self) -> None:
        before, (bench, leader) = self.bench, terms.with_weights(*self._with_start_and_noise())
        if bench is not before:
            is_telling = self.leader().behind(leader) > terms.TELLING
            self._revisions += is_telling and bench.at_rest != before.at_rest and len(self.found) == 1
            self._adopt(bench, leader, 8)
            if is_telling or bench.coloured != before.coloured or bench.weights is not before.weights:
                self.offer(refined(bench, leader, 1))

    def _shake_off_the_noise(self) -> None:
        """Under a slow input, a ramp or slow noise can stand in for a lag or a dead time. Seek those without them."""
        bench, leader = self.bench, self.leader()
        if bench.coloured and bench.input_dwell > DWELL and self._leads_linearly() and not leader.rules.is_finished:
            self.offer(terms.with_own_noise(bench, refined(*terms.as_simulation(bench, leader), 2)))

    def _adopt(self, bench: Workbench, leader: Candidate, iterations: int) -> None:
        """Go over to new terms, on which the leader has been fitted, and fit the others."""
        if bench is not self.bench:
            for structure, other in self.found.items():
                if structure is not leader.rules:
                    other = bench.fit(other, iterations, 0.3)
                    self.found[structure] = terms.with_own_noise(bench, other, 2) if iterations else other
        self.bench, self.found[leader.rules] = bench, leader

    def _leaves_more_than_noise(self) -> bool:
        """Whether the input shows so plainly in the leader's prediction error that the free run must judge."""
        limit = np.sqrt(_FEEDBACK_MISFIT * self.bench.count) if self.feedback else PLAIN
        return bool(terms.input_dependence(self.bench, self.leader()) > max(limit, EVIDENT))

    def finish(self) -> Candidate:
        """The leader, fitted to all the samples. `bench` then holds them."""
        self._shake_off_the_noise()
        bench, best = self.bench, self.leader()
        if bench.coloured and self._leaves_more_than_noise():
            self._adopt(*terms.as_simulation(bench, best), 8)
            self.offer(refined(self.bench, self.leader(), 1))
        if self.bench.coloured and not self.leader().rules.is_finished:
            self._adopt(self.bench, without_cancelling_pairs(self.bench, self.leader(), terms.with_own_noise), 0)
        if rested := self.bench.coloured and self.bench.at_rest:
            self._adopt(*terms.with_best_start(self.bench, self.leader(), True), 2)
        self._adopt(*terms.without_idle_ramps(self.bench, self.leader()), 2)
        if rested and not self.bench.at_rest and self.leader().integrates:  # it may now need a balance of its own
            self._simplify()
        for it in self.contenders():
            rmse = np.exp(np.mean(np.log([rms(row) + 1e-300 for row in self.bench.residuals(it)])))
            size = it.size + cast(Contender, it.rules).prior_freedom
            self.standings.append((it.rules.name, size, float(rmse), self.rank(it) - self.rank(self.leader())))
        self.bench, best = finished(self.bench, self.leader(), self.records, self.knowledge.screens, self.progress)
        return best
