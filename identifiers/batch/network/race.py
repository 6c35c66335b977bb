"""Race many starts of a network, by successive halving, and form a committee of the best.

A network can fit drift as well as it fits a plant, and then fails on the next record. So where the error holds few
independent samples, scouts are first fitted to the whitened error, which drift hardly enters. Only if they predict
clearly better than the linear model, or leave no slow error, is the race run on the free run's error.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.criterion import chance_gain
from .coordinates import MOST_COUPLED, whitened
from .effort import MOST_SAMPLES, allowance, in_parallel, step_work
from .linear import LinearSearch, Order, restarted, slowest_allowed
from .model import Realisation
from .seeds import with_curves, with_lags
from .trainee import Terms, Trainee
from .training_set import FOLDS, TrainingSet, correlation_time

_RACED_SAMPLES, _SAMPLES_PER_STATE = 4096, 400
"""The first heats run on an excerpt of at least this many samples."""

_CURVES, _MORE_CURVES, _VALUES_PER_PARAMETER = (4, 4, 5, 6), 3, 25
"""A start has one of these numbers of curves. It gains more at each later heat, while the data can support them."""

_STARTS = ((0, 1), (1, 0), (0, 0), (2, 0), (1, 1), (-1, 1), (0, 2), (3, 0))
"""How many rungs above the least adequate linear order each start lies, and how many lags it adds."""

_ADEQUATE, _ROUGH = 0.2, 1.2
"""An order is adequate, or roughly so, if its expected loss is within this of the best."""

_MOST_ENTRANTS, _ROUNDS = 32, 3
"""A heat takes as many as it can give this many rounds."""

_LEAST_STEPS = 120
"""A start must be so small that the work would buy it this many steps."""

_HEATS = ((0.3, _MOST_ENTRANTS, 2.5), (0.28, 20, 1.0), (0.45, 10, 0.3), (0.8, 8, np.inf))
"""Each heat's share of the work that is left, the most that run in it, and how far they may then be behind a rival."""

_PARAMETER_COST, _SEED = 4, 0
"""Per independent sample. Of two networks that fit alike, the smaller does better on the next record."""

_SCOUTING, _SCOUT_NOISE_ORDER, _POLISHING = 0.2, 3, 0.1
"""The shares of the work for the scouts' first heat, and for fitting the members to their held-out stretches too."""

_AMPLE = 400
"""With this many independent samples, a network cannot gain much by fitting noise, and no scouts are sent."""

_SOME_GAIN, _CLEAR_GAIN = 0.125, 0.4
"""What the first heat must gain on the linear model's free run, and the scouts on its prediction, to go on."""

MOST_MEMBERS, _TOLERATED = 6, 0.5
"""A member joins unless it puts the committee's loss above the winner's by more than that is flattered, or by this."""

_SPARE_WORK = 1.5
"""With this many times the work for one network a fold, a longer excerpt is worth starting on."""


class Committee(NamedTuple):
    """Networks whose median is the model. Each goes astray on other inputs, where the rest outvote it."""

    members: list[Realisation]
    optimism: float
    """By how much the loss of the free run on the training data may be expected to understate that on fresh data."""


class Scouting(NamedTuple):
    """The scouts, the errors that they leave together, and how far those lower the linear model's prediction loss."""

    scouts: list[Trainee]
    left: TrainingSet
    gain: float
    is_clear: bool
    """Whether the gain is large, or the errors so fast that they hold no drift. White noise keeps any gain small."""


class Race:
    """The race for the records of a linear search, whose models are its starts.

    One that is `frugal` keeps to the least adequate order and the fewest curves.
    """

    def __init__(
        self, linear: LinearSearch, adds_states: bool = True, extra_work: float = 0.0, frugal: bool = False
    ) -> None:
        self._linear, self._random, self._frugal = linear, np.random.default_rng(_SEED), frugal
        self._work = allowance(linear.records)
        self._left = self._work + extra_work
        starts = [(_starts(linear)[0][0], 0)] if frugal else _starts(linear)
        starts = [(order, lags * adds_states) for order, lags in starts if self._is_affordable(order)]
        largest = [order for order in linear.orders if self._is_affordable(order)][-1:] or linear.orders[:1]
        self._has_starts, self._starts = bool(starts), starts or [(largest[0], 0)]
        self._whole, self._data = linear.records.excerpt(MOST_SAMPLES), self._excerpt(self._starts[0][0])
        self.size = self._starts[0][0].predictor.enlarged(curves=_CURVES[0]).matrix.size - _CURVES[0] ** 2
        """About the number of parameters that a start has."""

    def _excerpt(self, order: Order) -> TrainingSet:
        return self._linear.records.excerpt(max(_RACED_SAMPLES, _SAMPLES_PER_STATE * order.predictor.states))

    def _is_affordable(self, order: Order) -> bool:
        return _LEAST_STEPS * step_work(order.predictor.enlarged(curves=_CURVES[0]), self._excerpt(order)) < self._work

    @cached_property
    def scouting(self) -> Scouting:
        """What a few networks achieve when they are fitted to the whitened error, beyond any of their linear starts."""
        data, work = self._data, _SCOUTING * allowance(self._data)
        starts = {it.states: it for it in (self._linear.predictor, *(order.predictor for order, _ in self._starts))}
        linear = min(data.prediction_loss(data.errors(restarted(it, data))) for it in starts.values())
        scouts = self._entrants([], work, _SCOUT_NOISE_ORDER)
        for most, share in (len(scouts), 1.0), (MOST_MEMBERS, 0.5):
            scouts = self._heat(scouts[:most], share * work)
            errors = np.median([it.errors for it in _members(scouts)], axis=0)
            gain, is_fast = linear - data.prediction_loss(errors), data.count > _AMPLE / 2 * correlation_time(errors)
            if is_clear := gain > _CLEAR_GAIN or (is_fast and gain > chance_gain(self.size, data.count)):
                break
        return Scouting(scouts, data.with_outputs(errors), gain, is_clear)

    @cached_property
    def _is_ample(self) -> bool:
        return self._whole.count >= _AMPLE * correlation_time(self._linear.data.errors(self._linear.predictor))

    @property
    def is_promising(self) -> bool:
        """Whether the records may show more than a linear model explains, and a network of that size can be fitted."""
        may_be = self._has_starts and self._linear.leaves_more_than_noise()
        return may_be and (self._is_ample or self.scouting.gain > chance_gain(self.size, self._data.count))

    @property
    def may_gain_clearly(self) -> bool:
        """The same, by so much that the race would go on from its scouts to the free run."""
        return self.is_promising and (self._is_ample or self.scouting.is_clear)

    def run(self, rival: float = np.inf) -> Committee | None:
        """The committee; None as soon as it is plain that none will come near the `rival` loss."""
        scouts = [] if self._is_ample else self.scouting.scouts
        if scouts and not self.scouting.is_clear:
            return self._committee(scouts)
        field = [it.successor(whitened(it.model, it.data), it.data, noise_order=0) for it in scouts[:FOLDS]]
        for number, (share, most, behind) in enumerate(_HEATS):
            work = share * self._left
            field = self._survivors(field, work, most, number > 1) if number else self._entrants(field, work, 0)
            field = self._heat(field, work)
            is_idle = not number and rival < np.inf and field[0].loss > self._linear_loss() - _SOME_GAIN
            if is_idle or field[0].loss > rival + behind:
                return None
        return self._committee(field)

    def run_in_any_case(self) -> Committee:
        """The committee; or, if the best linear model is too large to be raced and none comes near it, that start."""
        linear, data = self._linear, self._data
        is_raced = any(order.predictor is linear.predictor for order, _ in self._starts)
        if committee := self.run(np.inf if is_raced else data.loss(data.errors(restarted(linear.predictor, data)))):
            return committee
        start = with_curves(linear.best(), _CURVES[0], self._whole, self._random, linear.feedback)
        return Committee([start], linear.optimism())

    def _linear_loss(self) -> float:
        return self._data.loss(self._data.errors(restarted(self._starts[0][0].simulator, self._data)))

    def _entrants(self, field: list[Trainee], work: float, noise_order: int) -> list[Trainee]:
        """The field, filled up with new starts."""
        data, random = self._data, self._random
        while len(field) < 2 or (len(field) < _MOST_ENTRANTS and _ROUNDS * sum(it.round_work for it in field) < work):
            order, lags = self._starts[len(field) % len(self._starts)]
            linear = restarted(order.predictor if noise_order else order.simulator, data)
            curves, switch = random.choice(_CURVES[:1] if self._frugal else _CURVES), len(field) % 4 == 2
            model = with_curves(with_lags(linear, lags, random), curves, data, random, self._linear.feedback, switch)
            field.append(Trainee(model, data, Terms(len(field) % FOLDS, slowest_allowed(linear), noise_order)))
        return field

    def _survivors(self, field: list[Trainee], work: float, most: int, may_grow: bool) -> list[Trainee]:
        """The best, as many as the work allows. If they may grow, it buys samples and steps alike after one a fold."""
        data, count = field[0].data, work / (_ROUNDS * field[0].round_work)
        if may_grow and data.samples < self._whole.samples and count > _SPARE_WORK * FOLDS:
            samples = min(int(data.samples * np.sqrt(count / FOLDS)), MOST_SAMPLES)
            data, count = self._linear.records.excerpt(samples), FOLDS
        survivors = field[: int(np.clip(count, 2, most))]
        return [self._grown(it, data) for it in survivors] if may_grow else survivors

    def _grown(self, trainee: Trainee, data: TrainingSet) -> Trainee:
        curves = _MORE_CURVES * (not self._frugal and trainee.size * _VALUES_PER_PARAMETER < data.count)
        if trainee.data is data and not curves:
            return trainee
        model = trainee.model if trainee.data is data else restarted(trainee.model, data)
        return trainee.successor(with_curves(model, curves, data, self._random, self._linear.feedback), data)

    def _heat(self, field: list[Trainee], work: float) -> list[Trainee]:
        """The field after equal rounds, best first by all the records: an excerpt may hide a slow divergence."""
        rounds, whole = max(round(work / sum(it.round_work for it in field)), 1), self._whole

        def loss(trainee: Trainee) -> float:
            if trainee.train(rounds).data.samples >= whole.samples:
                return trainee.loss
            return trainee.judged(whole.errors(restarted(trainee.model, whole)), whole)

        self._left += sum(it.spent for it in field)
        losses = np.array(in_parallel(loss, field))
        losses += _PARAMETER_COST * np.array([it.size for it in field]) / field[losses.argmin()].independent
        self._left = max(self._left - sum(it.spent for it in field), 0.0)
        return [field[i] for i in np.argsort(losses, kind="stable")]

    def _committee(self, field: list[Trainee]) -> Committee:
        members, data = _members(field), field[0].data

        def polished(member: Trainee) -> Realisation:
            rounds = np.clip(_POLISHING * self._work / len(members) / member.round_work, 1, _ROUNDS)
            return member.successor(whitened(member.model, data), data, fold=None).train(int(rounds)).model

        models = in_parallel(polished, members)
        held = np.median([data.loss(it.errors, it.held) for it in members])
        fitted = data.loss(np.median([data.errors(it) for it in models], axis=0))
        return Committee(models, max(0.632 * float(held - fitted), 0.0))  # as by Efron (1983)


def _starts(linear: LinearSearch) -> list[tuple[Order, int]]:
    """The linear models to start from, each with a number of lags to add.

    A network may need states that they lack, or far fewer: a linear model spends many on what it cannot describe.
    """
    orders, risks = linear.orders, linear.risks()
    least, rough = (next(i for i, risk in enumerate(risks) if risk < min(risks) + it) for it in (_ADEQUATE, _ROUGH))

    def around(index: int) -> list[tuple[Order, int]]:
        rungs = _STARTS if orders[index].predictor.states <= MOST_COUPLED else ((0, 0), (-1, 0))
        return [(orders[np.clip(index + rung, 0, len(orders) - 1)], lags) for rung, lags in rungs]

    starts = around(least) + (around(rough) if orders[least].predictor.states > MOST_COUPLED else [])
    best = next(order for order in orders if order.predictor is linear.predictor)
    return [*starts[:3], (best, 0), *starts[3:]]


def _members(field: list[Trainee]) -> list[Trainee]:
    winner, members = field[0], field[:1]
    allowed = winner.loss + min(_PARAMETER_COST * winner.size / winner.independent, _TOLERATED)
    for other in field[1:]:
        errors = np.median([it.errors for it in (*members, other)], axis=0)
        if len(members) < MOST_MEMBERS and winner.judged(errors, winner.data) < allowed:
            members.append(other)
    return members
