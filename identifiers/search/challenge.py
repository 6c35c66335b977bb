"""Let the structures that cannot be read block by block challenge the best cascade. It wins unless the gain is clear.

They have too many parameters for the Bayesian criterion, and priors in place of it. So each side is judged by the loss
that it may be expected to have on fresh data: that of its fit plus what the fit flatters it by, or that of a trial run.
"""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ...graphs import Graph
from ..batch import terms
from ..batch.candidate import MOST_POLES, Candidate, centring, curves_of
from ..batch.network.assembly import Assembly
from ..batch.network.linear import LEAST_INDEPENDENT, LinearSearch
from ..batch.network.training_set import TrainingSet
from ..batch.workbench import Workbench
from ..core.criterion import EXACT, chance_gain
from ..core.dependence import EVIDENT, TINGED, inflation
from ..core.starting_state import starts_quietly
from .contest import JUDGED_SAMPLES, Contest, Trial, channel_names, restated
from .frame import Units
from .search import CLOSE, LAST_EFFORT, Search, Structure, moves_once

MOST_FILTERS, MOST_CHANNELS = 64, 48
"""Cascades take up to this many inputs times outputs, and challengers up to this many inputs plus outputs."""

_FEW_FILTERS, _POLES_PER_FILTER = 4, 4
"""A matrix of so few filters is quick to fit. One is hopeless if the records show more poles than this for each."""

_CLEAR = 0.1
"""By how much a challenger's expected loss must be lower, beyond chance: 5 % of the RMS error."""

_HUM = 0.4
"""The most that starting states gain in prediction by standing for tones, which an autoregression all but removes."""

_SMALL = 100
"""A model of so few parameters is quick to refit."""

_FAR_SIGHTED = 2
"""A `foresight` that no search reaches by chance."""


class Proposal(NamedTuple):
    """A challenger's model, the number of its parameters, and by how much its fit flatters its loss."""

    graph: Graph
    size: int
    optimism: float
    freedom: int
    """The parameters that were fitted together: those of one network, where several are averaged."""


class Challenger(Structure):
    """A structure that fits and chooses its own model, once the cascades have done what they can."""

    is_finished, efforts, rest = True, (), "rest"

    def suits(self) -> bool:
        knowledge = self.knowledge
        is_for_cascades = knowledge.structure is None and bool(knowledge.orders or knowledge.curves)
        return not (self.records.is_complex or is_for_cascades)

    def proposal(self, contest: Contest, rival: float) -> Proposal | None:
        """Its model, unless that could not come near the `rival` loss."""
        raise NotImplementedError

    def example(self, curves: int, members: int) -> Graph:
        """The mean of models of one state, from a fit to noise, which also loads the code of fitting."""
        inputs, outputs = self.records.inputs, self.records.outputs
        u, y = np.split(np.random.default_rng(0).standard_normal((400, len(inputs + outputs))), [len(inputs)], axis=1)
        model = LinearSearch(TrainingSet([u], [y]), orders=[1]).predictor.enlarged(curves=curves)
        return Assembly([model] * members, 0 * u[0], 0 * u[0]).graph(inputs, outputs)

    def in_units(self, graph: Graph, units: Units) -> Graph:
        restated = Assembly.of(graph).in_units(units.before, units.after, units.delay, units.operating_point)
        return restated.graph(*channel_names(self.records.inputs, self.records.outputs))


def _challengers(search: Search) -> list[Challenger]:
    suited = (it for it in search.structures.values() if isinstance(it, Challenger))
    if search.knowledge.structure is not None:
        return [it for it in suited if it.name == search.knowledge.structure]
    return [it for it in suited if it.is_linear or not moves_once(search.records)]


def cascades_worth_trying(contest: Contest) -> list[type[Structure]]:
    """A matrix of filters is slow to fit, so with several channels the challengers say which are worth the time.

    That is none if the channels share many poles, or if many filters would have drift to fit and no curve could help.
    """
    search = contest.search
    cascades = [kind for kind, it in search.structures.items() if not isinstance(it, Challenger)]
    filters = len(search.records.inputs) * len(search.records.outputs)
    if not _challengers(search):
        return cascades
    if search.knowledge.structure is not None:  # the linear one tells a closed loop
        return cascades[: filters <= _FEW_FILTERS]
    if filters == 1:
        return cascades
    if filters > MOST_FILTERS:
        return []
    if not contest.linear.orders:
        return cascades
    shares_poles = contest.linear.states - contest.lagging_states > max(MOST_POLES, _POLES_PER_FILTER * filters)
    only_drifts = (
        not shares_poles and filters > _FEW_FILTERS and contest.linear.drifts and not contest.race.may_gain_clearly
    )
    if only_drifts and len(search.records.outputs) == 1:  # each input may need a lag of its own, which is no sharing
        return cascades[:1]
    return [] if shares_poles or only_drifts else cascades


def challenged(contest: Contest, cascade: Candidate | None) -> Candidate | None:
    """The winner, on the search's final workbench. None stands for y's mean, as the `cascade` and as the winner."""
    search, field = contest.search, _challengers(contest.search)
    title = _Title(contest, cascade)
    if field and title.is_defended and title.leaves_nothing:
        field = [it for it in field if it.is_linear and search.records.has_several_channels]  # may share their poles
    if not field:
        return cascade
    bench, winner, to_beat, lead = contest.bench, cascade, title.expected_loss, 0.0
    to_fit = np.inf  # a network holds a linear model, so it cannot win on a lower optimism alone
    standings = search.standings if title.is_defended else []
    for structure in field:
        search.progress(structure.name)
        if not (title.admits(structure) and (proposal := structure.proposal(contest, to_beat))):
            continue
        candidate = bench.started(Candidate(structure, proposal.graph, size=proposal.size))
        trial = contest.trial(bench, candidate)
        if not (cascade or _is_evident(trial, title.trial, proposal, contest)):
            continue
        loss = title.credited(structure, proposal, trial)
        behind = (
            max(loss - to_beat, trial.fitted_loss - to_fit) + _CLEAR + np.sqrt(trial.correlation_time / trial.samples)
        )
        score = lead + behind if to_beat < np.inf else 0.0
        standings = [*standings, (structure.name, proposal.size, trial.rmse, score)]
        if behind < 0 or to_beat == np.inf:
            winner, to_beat, to_fit, lead = candidate, loss, trial.expected_loss(0.0), score
    standings = [(name, size, float(rmse), float(score - lead)) for name, size, rmse, score in standings]
    search.standings = sorted(standings, key=lambda entry: entry[-1])
    if winner is None or winner is cascade:
        return winner
    search.bench, winner = _with_best_start(bench, winner)
    return winner


class _Title:
    """What a challenger must do to take the place of a cascade, or of y's mean, unless it was asked for."""

    def __init__(self, contest: Contest, cascade: Candidate | None) -> None:
        self._contest, self._bench, self._cascade = contest, contest.search.bench, cascade
        self._holder = cascade if contest.search.knowledge.structure is None else None
        self.is_defended = self._holder is not None

    @cached_property
    def trial(self) -> Trial:
        return self._contest.trial(self._bench, self._cascade)

    @property
    def runs_astray(self) -> bool:
        """Whether `predict` misses y by more than any drift in y could explain, so that the model makes its own."""
        return bool(self.trial.loss > 2 * np.log(terms.ASTRAY))

    @cached_property
    def _optimism(self) -> float:
        """Akaike's for filters alone. Curves are chosen among many, so those pay the Bayesian price."""
        assert self._holder
        independent = max(self._contest.count / self.trial.correlation_time, LEAST_INDEPENDENT * self._bench.coloured)
        return self._holder.size / independent * (max(np.log(independent), 2) if curves_of(self._holder.graph) else 2)

    @cached_property
    def expected_loss(self) -> float:
        """On fresh data. A cascade that leaves nothing is forgiven a start that is somewhat harder to find."""
        if not self._holder:
            return np.inf
        trial = self.trial._replace(loss=self.trial.loss - self.leaves_nothing * 2 * np.log(terms.ASTRAY))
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
        is_fast = is_white or bench.count > terms.FEW_INDEPENDENT * max(
            map(inflation, bench.residuals(search.leader()))
        )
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
        return self.trial.rmse < 1 or (not holder.integrates and terms.foresight(bench, holder) > _FAR_SIGHTED)

    def _chance(self, freedom: int) -> float:
        """What a challenger must gain in prediction. If the cascade plainly lacks something, it need only keep up."""
        if self._neglects:
            return -terms.TELLING
        return chance_gain(freedom - (self._holder.size if self._holder else 0), self._contest.count)

    def admits(self, structure: Challenger) -> bool:
        """Against a cascade that leaves noise, a network's scouts must get half of the way that it has to go."""
        if structure.is_linear or not self._leaves_noise or self._neglects:
            return True
        gain = self.trial.prediction_loss - self._contest.scouted_loss
        return gain > 0 and gain > self._chance(self._contest.race.size) / 2

    def credited(self, structure: Challenger, proposal: Proposal, trial: Trial) -> float:
        """A challenger's expected loss. What it gains on noise counts only if it, or its scouts, predict better too.

        If not, it can still win by running as well as the cascade was fitted, where that needs a start it cannot find.
        """
        loss = trial.expected_loss(proposal.optimism)
        if not self._leaves_noise:
            return loss
        contest = self._contest
        if structure.is_linear:
            best = min(contest.forced_loss(proposal.graph), trial.prediction_loss + _HUM)
        else:
            best = trial.prediction_loss if self._neglects else min(trial.prediction_loss, contest.scouted_loss)
        if self.trial.prediction_loss - best > self._chance(proposal.freedom):
            return loss
        return max(loss, self.expected_loss if self._bench.drifts else self.trial.fitted_loss + self._optimism)


def _is_evident(trial: Trial, mean: Trial, proposal: Proposal, contest: Contest) -> bool:
    """Whether a model predicts better than y's own past does, by more than chance. Its free run could match an
    unrelated slow signal."""
    return mean.prediction_loss - trial.prediction_loss > _CLEAR / 2 + min(4 * proposal.size / contest.count, 0.5)


def _with_best_start(bench: Workbench, winner: Candidate) -> terms.Judged:
    """At rest, if the records may be and that fits about as well. The criterion would charge for every state.

    A small linear model is refitted for it, since its slow modes were free to lean on their starting states.
    """
    short = bench.heads(JUDGED_SAMPLES)
    winner = terms.with_own_noise(short, short.fit(winner, 0), 1)
    if all(starts_quietly(record.u) for record in bench.records):
        graph = restated(winner, bench.but(at_rest=True))
        still, allowed = short.but(at_rest=True), np.exp(2 * _CLEAR) * winner.error + EXACT
        resting = still.fit(winner._replace(graph=graph, states={}), 0)
        if resting.error > allowed and cast(Structure, winner.rules).is_linear and winner.size <= _SMALL:
            graph = restated(still.fit(resting, 10, 0.3, centring(graph)), bench.but(at_rest=True))
            resting = still.fit(resting._replace(graph=graph), 0)
        if resting.error < allowed:
            return bench.but(at_rest=True), resting
    return bench, winner
