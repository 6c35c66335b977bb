"""The cascade's defence against the challengers: what it may be expected to lose, and whether its error is noise."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...graphs import Graph
from ..batch import terms
from ..batch.candidate import Candidate, curves_of
from ..batch.network.linear import LEAST_INDEPENDENT
from ..core.criterion import chance_gain
from ..core.dependence import EVIDENT, TINGED, inflation
from .contest import Contest, Trial
from .search import CLOSE, LAST_EFFORT, Structure, moves_once

_HUM = 0.4
"""The most that starting states gain in prediction by standing for tones, which an autoregression all but removes."""

_AT_ALL = 0.005
"""A smaller gain in prediction may come from nothing but the orders that the two noise models were given."""

_DRIFT_EXCESS = 2 * np.log(terms.ASTRAY)
"""`ASTRAY` as a loss."""

_FAR_SIGHTED = 2
"""A `forecast_gain` that no search reaches by chance."""


class Proposal(NamedTuple):
    """A challenger's model, the number of its parameters, and by how much its fit flatters its loss."""

    graph: Graph
    size: int
    optimism: float
    freedom: int
    """The parameters that were fitted together: those of one network, where there are several."""


class Incumbent:
    """What a challenger must do to take the place of a cascade, or of y's mean, unless it was asked for."""

    def __init__(self, contest: Contest, cascade: Candidate | None) -> None:
        self._contest, self._bench, self._cascade = contest, contest.search.bench, cascade
        self._holder = cascade if contest.search.knowledge.structure is None else None
        self.is_defended = self._holder is not None

    @cached_property
    def trial(self) -> Trial:
        return self._contest.trial(self._bench, self._cascade)

    @cached_property
    def runs_astray(self) -> bool:
        """Whether `predict` misses y by more than any drift in y could explain, so that the model makes its own."""
        return bool(self._contest.trial(self._bench, self._cascade, True).loss > _DRIFT_EXCESS)

    @cached_property
    def _optimism(self) -> float:
        """Akaike's for filters alone. Curves are chosen among many, so those pay the Bayesian penalty."""
        assert self._holder
        independent = max(self._contest.count / self.trial.correlation_time, LEAST_INDEPENDENT * self._bench.coloured)
        return self._holder.size / independent * (max(np.log(independent), 2) if curves_of(self._holder.graph) else 2)

    @cached_property
    def expected_loss(self) -> float:
        """On fresh data. A cascade that leaves nothing is forgiven a start that is somewhat harder to find."""
        if not self._holder:
            return np.inf
        trial = self.trial._replace(loss=self.trial.loss - self.leaves_nothing * _DRIFT_EXCESS)
        return trial.expected_loss(self._optimism)

    @cached_property
    def _neglects(self) -> bool:
        holder, is_open = self._holder, not self._contest.search.feedback
        return holder is not None and is_open and terms.neglect(self._bench, holder) > EVIDENT

    @cached_property
    def leaves_nothing(self) -> bool:
        """Whether the cascade leaves next to nothing, or noise: white, or so fast that any dependence would show.

        An integrator's swing would hide a poor one.
        """
        search, bench, (_, _, rmse, _) = self._contest.search, self._bench, self._contest.search.standings[0]
        is_white = not (bench.coloured or bench.inflation > TINGED)
        slowest = 1.0 if is_white else max(map(inflation, bench.residuals(search.leader())))
        is_fast = is_white or bench.count > terms.FEW_INDEPENDENT * slowest
        is_slight = rmse**2 < CLOSE and not self._contest.integrates
        if not (is_slight or (is_fast and not search.is_worth(LAST_EFFORT) and not self._neglects)):
            return False
        return not (bench.coloured and self.runs_astray)

    @cached_property
    def _leaves_noise(self) -> bool:
        """Whether the cascade takes its error for noise, as it must in a closed loop.

        That claim is not heard after a single step, whose tail is any drift. Nor is it from one that is worse than y's
        mean, unless that predicts far better than y's own past and has no integrator, which would make its own drift.
        """
        search, bench, holder = self._contest.search, self._bench, self._holder
        if not holder or search.feedback or not bench.coloured or moves_once(search.records) or self.runs_astray:
            return bool(holder and search.feedback)
        return self.trial.rmse < 1 or (not holder.integrates and terms.forecast_gain(bench, holder) > _FAR_SIGHTED)

    def _chance(self, freedom: int, loss: float = -np.inf) -> float:
        """What a challenger must gain in prediction. If the cascade plainly lacks something, and even with its ramp
        runs worse than this `loss`, it need only keep up."""
        if self._neglects and not (self._bench.drifts and self.trial.fitted_loss < loss):
            return -terms.TELLING
        return chance_gain(freedom - (self._holder.size if self._holder else 0), self._contest.count)

    def admits(self, structure: Structure) -> bool:
        """Against a cascade that leaves noise, a network's scouts must get half of the way that it has to go."""
        if structure.is_linear or not self._leaves_noise or self._neglects:
            return True
        gain = self.trial.prediction_loss - self._contest.scouted_loss
        return gain > 0 and gain > self._chance(self._contest.race.size) / 2

    def credited(self, structure: Structure, proposal: Proposal, trial: Trial) -> float:
        """A challenger's expected loss. What it gains on noise counts only if it, or its scouts, predict better too.

        If it predicts about as well, it can still win by running as the cascade was fitted, where that cannot. A linear
        one need gain next to nothing, if it runs so much better that no mere choice of a drift's level explains it.
        """
        loss = trial.expected_loss(proposal.optimism)
        if not self._leaves_noise:
            return loss
        gain = self.trial.prediction_loss - trial.prediction_loss
        needed = self._chance(proposal.freedom, loss)
        if structure.is_linear and not self._contest.search.feedback and loss + _DRIFT_EXCESS < self.trial.loss:
            needed = min(needed, _AT_ALL)
        if self._prediction_gain(structure, proposal, gain) > needed:
            return loss
        if self._bench.drifts or gain < -terms.TELLING:
            return max(loss, self.expected_loss)
        return max(loss, self.trial.fitted_loss)

    def _prediction_gain(self, structure: Structure, proposal: Proposal, gain: float) -> float:
        """A challenger's `gain` in prediction, or that of its scouts. A linear one's starting state is of no help."""
        contest, holder, held = self._contest, self._holder, self.trial.prediction_loss
        if not structure.is_linear:
            return gain if self._neglects else max(gain, held - contest.scouted_loss)
        if holder and not (curves_of(holder.graph) or holder.integrates):
            held = max(held, contest.forced_loss(holder.graph))
        return max(min(held - contest.forced_loss(proposal.graph), gain), gain - _HUM)
