"""Fit one linear state-space model to all channels, and choose its order.

Each order is fitted twice. The predictor minimises the whitened error, which drift and feedback do not mislead. The
simulator goes on to minimise the free run's error, which is better where that error is the model's own.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ...core.criterion import LASTING_DECAYS, lasting_cost
from ...core.dependence import EVIDENT, TINGED, dependence
from ...core.least_squares import minimise
from .coordinates import MOST_COUPLED, modal, spreads, whitened
from .effort import MOST_SAMPLES, allowance, in_parallel, step_work
from .model import LARGEST_RADIUS, Realisation
from .problem import RealisationProblem
from .subspace import Directions, acts_at_once, directions
from .training_set import NOISE_ORDER, TrainingSet, correlation_time

ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 14, 20, 28, 36, 48, 60)

_SEARCHED_VALUES, _LEAST_SEARCHED = 16_384, 2048
"""The order is chosen on an excerpt with about this many measured values, and at least this many samples."""

_PATIENCE = 3
"""The search ends after this many orders that are no better."""

_FAR_ORDER = 20
"""But first it looks at this one."""

_CHEAP_STEP = 0.01
"""The work of a step of a fit that is worth making only to save a few states."""

_ROUNDS, _STEPS = 3, 5
"""A fit estimates its noise this many times, and takes up to this many steps after each."""

_PRIOR = 0.1
"""The precision of the prior that holds a fit near its start, which only settles what the data leave open."""

_LEAST_GAIN = 0.02
"""However long the records, a higher order must lower the squared error by this share."""

_SLOWING = 3
"""A fit to the free run may make the slowest mode this many times as slow. A slower one would only fit drift."""

LEAST_INDEPENDENT = 100
"""A fit to the prediction error does not follow slow noise, so its records count as at least this many samples."""

_LIGHT_DAMPING = 0.03
"""A damping ratio that structures have, and process plants and filters do not."""

_TRANSIENT = 2048
"""The samples from which a record's starting state is estimated."""

_VALUES_PER_UNKNOWN = 3
"""With fewer, a higher order would only interpolate."""


class Order(NamedTuple):
    """The two fits of one order."""

    predictor: Realisation
    evidence: float
    """The Bayesian criterion of the predictor's whitened error. Lower is better."""
    simulator: Realisation
    loss: float
    """Of the simulator's free run."""


class LinearSearch:
    """Models of rising order, until more states stop paying. Under `feedback`, only predictors are fitted.

    Modes that outlast the records are kept only if `lasting` allows them.
    """

    def __init__(
        self, records: TrainingSet, feedback: bool = False, orders: Sequence[int] = ORDERS, lasting: bool = True
    ) -> None:
        self.records, self.feedback = records, feedback
        self.data = records.excerpt(max(_SEARCHED_VALUES // records.outputs, _LEAST_SEARCHED))
        self.orders: list[Order] = []
        self._is_direct = not feedback and acts_at_once(self.data)
        self._sources = list(directions(self.data))
        most_states = max((it.most_states for it in self._sources), default=0)
        supported = [n for n in orders if n == orders[0] or _VALUES_PER_UNKNOWN * self._size(n) < self.data.count]
        waiting = [n for n in supported if n <= most_states]
        while waiting and (not self._is_finished() or self._gains_at(waiting)):
            found = in_parallel(self._fitted, waiting[:2])
            self.orders += [order for order in found if order]
            del waiting[:2]
        self._try_between()
        if not lasting:
            self.orders = [it for it in self.orders if not self._lasts(it.predictor)] or self.orders
        elif not feedback:
            self._drop_lasting_modes()

    def _try_between(self) -> None:
        """Try the orders that the ladder stepped over on its way to the best, where that is cheap."""
        best = _first_best([it.evidence for it in self.orders]) if self.orders else 0
        if best and step_work(self.predictor, self.data) < _CHEAP_STEP:
            lower, upper = self.orders[best - 1].predictor.states, self.states
            between = range(lower + 1, upper) if upper <= MOST_COUPLED + 2 else range(lower + 2, upper, 2)
            self.orders[best:best] = [order for order in in_parallel(self._fitted, between) if order]

    def _drop_lasting_modes(self) -> None:
        """Keep to the orders that have none, if their choice does better on data that it has not seen.

        Noise that an integrator has summed looks like a response, which the next record does not repeat.
        """
        every, brief = self.orders, [it for it in self.orders if not self._lasts(it.simulator)]
        if brief and self._lasts((first := self._choice())[0]):
            self.orders = [it._replace(predictor=it.simulator) if self._lasts(it.predictor) else it for it in brief]
            if self._cross_validated(*first) < self._cross_validated(*self._choice()):
                self.orders = every

    def _lasts(self, model: Realisation) -> bool:
        return (1 - model.radius) * self.data.samples < LASTING_DECAYS / 2

    def _cross_validated(self, model: Realisation, noise_order: int, radius: float) -> float:
        """The loss on each half of the records, after a fit to the other half and a start from a few outputs."""
        halves, losses = self.data.halves(), []
        for seen, unseen in halves, halves[::-1]:
            fitted = refined(restarted(model, seen), seen, allowance(seen) / 25, noise_order, radius)
            losses.append(unseen.loss(unseen.errors(restarted(fitted, unseen, initial_samples(model.states)))))
        return float(np.logaddexp.reduce(losses))

    def _size(self, states: int) -> int:
        """The degrees of freedom that come with the states."""
        return int(states * (self.data.inputs + self.data.outputs + len(self.data.spans)))

    def _is_finished(self) -> bool:
        if not self.orders:
            return False
        best = max(_first_best([it.evidence for it in self.orders]), _first_best(self.risks()))
        return len(self.orders) > best + _PATIENCE

    def _gains_at(self, waiting: list[int]) -> bool:
        """Whether a mere start of a far higher order beats all fits. Of many resonances, each alone gains little."""
        states, data = max((it for it in waiting if it <= _FAR_ORDER), default=0), self.data
        sources = [it for it in self._sources if it.most_states >= states and it.stride == 1]
        if not (states and sources):
            return False
        loss = data.prediction_loss(data.errors(self._start(states, sources[-1])))  # that of the longest past
        return loss + self._penalty(states) < min(it.evidence for it in self.orders)

    def _penalty(self, states: int) -> float:
        return float(self._size(states) * np.log(self.data.count) / self.data.count)

    def _fitted(self, states: int) -> Order | None:
        data, sources = self.data, [it for it in self._sources if it.most_states >= states]
        starts = [(it, data.errors(it)) for it in map(partial(self._start, states), sources)]
        start, errors = min(starts, key=lambda pair: data.prediction_loss(pair[1]))
        if not data.loss(errors) < np.inf:
            return None
        work = allowance(self.records) / 25
        predictor = simulator = refined(start, data, work, NOISE_ORDER, LARGEST_RADIUS)
        errors = data.errors(predictor)
        if not self.feedback:
            radius = slowest_allowed(predictor)
            allowed = [(predictor, errors), *(pair for pair in starts if pair[0].radius <= radius)]
            simulator = refined(min(allowed, key=lambda pair: data.loss(pair[1]))[0], data, work, 0, radius)
        evidence = data.prediction_loss(errors) + self._penalty(states)
        loss = data.loss(data.errors(simulator))
        return Order(predictor, evidence + self._lasting(predictor), simulator, loss + self._lasting(simulator))

    def _lasting(self, model: Realisation) -> float:
        return lasting_cost(np.linalg.eigvals(model.A), self.data.samples)

    def _start(self, states: int, source: Directions) -> Realisation:
        """The source's A and C, with the B, D, offsets and starting states that regression gives for them."""
        bare = Realisation.linear(*source.dynamics(states), self.data.inputs, len(self.data.spans), self._is_direct)
        model = modal(bare).stabilised()
        spread = np.zeros_like(model.matrix)
        spread[model.x, model.u], spread[model.y, model.u], spread[:, model.one] = 1.0, self._is_direct, 1.0
        problem = RealisationProblem(model, spread, self.data)
        return problem.model(problem.linearised(np.zeros(problem.size)).solve_with_ridge(1e-9))

    @property
    def predictor(self) -> Realisation:
        """The predictor with the best evidence."""
        return self.orders[_first_best([it.evidence for it in self.orders])].predictor

    @property
    def states(self) -> int:
        """Its number of states; 0 if the records allow no model."""
        return self.predictor.states if self.orders else 0

    @property
    def ringing_states(self) -> int:
        """How many of them belong to lightly damped modes."""
        poles = np.linalg.eigvals(self.predictor.A)
        return int(np.count_nonzero((1 - np.abs(poles) < _LIGHT_DAMPING * np.abs(np.angle(poles))) & (poles.imag != 0)))

    @property
    def drifts(self) -> bool:
        """Whether its error is so slow that the records hold few independent samples of it."""
        return self.records.samples < LEAST_INDEPENDENT * correlation_time(self.data.errors(self.predictor))

    def leaves_more_than_noise(self) -> bool:
        """Whether its error is coloured, or it or its size depends on an input."""
        errors, y = self.data.errors(self.predictor), self.data.y
        if correlation_time(errors) > TINGED:
            return True
        pairs = list(zip((errors + 0 * y).T, (y - errors).T, strict=True))
        tests = product(pairs, self.data.u.T, (False, True))
        return any(dependence(error, u, predicted, of_size) > EVIDENT for (error, predicted), u, of_size in tests)

    def risks(self) -> list[float]:
        """The loss that each order's simulator may be expected to have on fresh data.

        A parameter flatters the loss on the excerpt by one over the number of independent samples. It costs as much
        on fresh data, which counts twice since the order is chosen. The correlation time is that of the predictor's
        error, since a simulator fits the slow part of its own away.
        """
        counts = [self.data.count, *[min(self.records.count, MOST_SAMPLES * self.data.outputs)] * 2]
        cost = correlation_time(self.data.errors(self.predictor)) * sum(1 / count for count in counts)
        return [it.loss + cost * self._size(it.simulator.states) for it in self.orders]

    def _choice(self) -> tuple[Realisation, int, float]:
        """The best simulator if it is clearly better than the predictor, with the terms on which it is refined."""
        risks, predictor = self.risks(), self.predictor
        order = self.orders[_first_best(risks)]
        if not self.feedback and min(risks) < self.data.loss(self.data.errors(predictor)):
            return order.simulator, 0, slowest_allowed(order.simulator)
        simulates = not self.feedback and any(it.simulator is predictor for it in self.orders)
        return predictor, 0 if simulates else NOISE_ORDER, slowest_allowed(predictor)

    def optimism(self) -> float:
        """By how much the chosen model's fit flatters the loss of its free run."""
        model, noise_order, _ = self._choice()
        worth = correlation_time(self.data.errors(self.predictor))
        worth = min(worth, max(self.records.count / LEAST_INDEPENDENT, 1)) if noise_order else worth
        stateless = model.outputs * (1 + model.is_direct * model.inputs)
        return 2 * (self._size(model.states) * worth + stateless) / self.records.count

    def best(self) -> Realisation:
        """The chosen model, fitted to all the records."""
        (model, noise_order, radius), data = self._choice(), self.records.excerpt(MOST_SAMPLES)
        return refined(restarted(model, data), data, allowance(data) / 5, noise_order, radius)


def initial_samples(states: int) -> int:
    """How many outputs start a trial run: as few as a user may have, but enough to tell each state from noise."""
    return max(20, 5 * states)


def _first_best(scores: list[float]) -> int:
    return next(i for i, score in enumerate(scores) if score <= min(scores) + _LEAST_GAIN)


def slowest_allowed(model: Realisation) -> float:
    """The radius within which a fit to the free run keeps the poles, if it starts from this model."""
    return min(1 - (1 - model.radius) / _SLOWING, LARGEST_RADIUS)


def refined(model: Realisation, data: TrainingSet, work: float, noise_order: int, radius: float) -> Realisation:
    """The model fitted to its error, whitened by a noise model of up to this order that is estimated with it."""
    model = whitened(model, data)
    problem = RealisationProblem(model, spreads(model, data), data)
    problem.radius = radius
    values, damping = np.zeros(problem.size), 1e-4
    steps = int(np.clip(work / step_work(model, data) / _ROUNDS, 1, _STEPS))
    for _ in range(_ROUNDS):
        errors = data.errors(model)
        problem.whiteners = data.whiteners(errors, noise_order)
        problem.ridge = _PRIOR * (1 if noise_order else correlation_time(errors))
        values, *_, damping = minimise(problem, values, steps, 1e-3, damping=damping)
        model = problem.stable_model(values)
    return model


def restarted(model: Realisation, data: TrainingSet, samples: int = _TRANSIENT) -> Realisation:
    """A `whitened` model with the starting states of these records, as their first samples show them."""
    model = replace(model, starts=np.zeros((len(data.spans), model.states)))
    problem = RealisationProblem(model, np.zeros_like(model.matrix), data.heads(samples))
    problem.ridge = 1e-3
    return problem.model(minimise(problem, np.zeros(problem.size), 6, 1e-3).values)
