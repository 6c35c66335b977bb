"""Let the structures that cannot be read block by block challenge the best cascade. It wins unless the gain is clear.

They have too many parameters for the Bayesian criterion, and priors in place of it. So each side is judged by the loss
that it may be expected to have on fresh data: that of its fit plus what the fit flatters it by, or that of a trial run.
"""

from typing import cast

import numpy as np

from ...graphs import Graph
from ..batch import terms
from ..batch.candidate import MOST_POLES, Candidate, centring
from ..batch.network.assembly import Assembly
from ..batch.network.linear import LinearSearch
from ..batch.network.training_set import TrainingSet
from ..batch.workbench import Workbench
from ..core.criterion import EXACT
from ..core.starting_state import starts_quietly
from .contest import JUDGED_SAMPLES, Contest, Trial, channel_names, restated
from .frame import Units
from .incumbent import Incumbent, Proposal
from .search import Search, Structure, moves_once

MOST_FILTERS, MOST_CHANNELS = 64, 48
"""Cascades take up to this many inputs times outputs, and challengers up to this many inputs plus outputs."""

_FEW_FILTERS, _POLES_PER_FILTER = 4, 4
"""A matrix of so few filters is quick to fit. One is hopeless if the records show more poles than this for each."""

_CLEAR = 0.1
"""By how much a challenger's expected loss must be lower, beyond chance: 5 % of the RMS error."""

_SMALL = 100
"""A model of so few parameters is quick to refit."""

_LUCK, _MOST_LUCK = 4, 0.5
"""What each parameter may gain on y's own past by chance, times the samples, and the most that priors let all gain."""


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
        """The median of models of one state, from a fit to noise, which also loads the code of fitting."""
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
    shares_poles |= contest.linear.ringing_states > MOST_POLES  # the modes of one structure show in every channel
    only_drifts = (
        not shares_poles and filters > _FEW_FILTERS and contest.linear.drifts and not contest.race.may_gain_clearly
    )
    if only_drifts and len(search.records.outputs) == 1:  # each input may need a lag of its own, which is no sharing
        return cascades[:1]
    return [] if shares_poles or only_drifts else cascades


def challenged(contest: Contest, cascade: Candidate | None) -> Candidate | None:
    """The winner, on the search's final workbench. None stands for y's mean, as the `cascade` and as the winner."""
    search, field = contest.search, _challengers(contest.search)
    incumbent = Incumbent(contest, cascade)
    if field and incumbent.is_defended and incumbent.leaves_nothing:
        field = [it for it in field if it.is_linear and search.records.has_several_channels]  # may share their poles
    if not field:
        return cascade
    bench, winner, to_beat, lead = contest.bench, cascade, incumbent.expected_loss, 0.0
    to_fit = np.inf  # a network holds a linear model, so it cannot win on a lower optimism alone
    standings = search.standings if incumbent.is_defended else []
    for structure in field:
        search.progress(structure.name)
        if not (incumbent.admits(structure) and (proposal := structure.proposal(contest, to_beat))):
            continue
        candidate = bench.started(Candidate(structure, proposal.graph, size=proposal.size))
        trial = contest.trial(bench, candidate)
        if not (cascade or _is_evident(trial, incumbent.trial, proposal, contest)):
            continue
        loss = incumbent.credited(structure, proposal, trial)
        margin = _CLEAR + np.sqrt(trial.correlation_time / trial.samples)
        behind = margin + max(loss - to_beat, trial.expected_loss(0.0) - to_fit)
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


def _is_evident(trial: Trial, mean: Trial, proposal: Proposal, contest: Contest) -> bool:
    """Whether a model predicts better than y's own past does, by more than chance. Its free run could match an
    unrelated slow signal."""
    luck = min(_LUCK * proposal.size / contest.count, _MOST_LUCK)
    return mean.prediction_loss - trial.prediction_loss > _CLEAR / 2 + luck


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
