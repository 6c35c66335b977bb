"""Fit one network, in rounds, until its error on held-out stretches stops falling."""

from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array
from ...core.least_squares import minimise
from .coordinates import spreads
from .effort import step_work
from .model import Realisation
from .problem import RealisationProblem
from .training_set import TrainingSet, correlation_time

_STEPS = 5
"""The Levenberg-Marquardt steps of a round, after which the noise is estimated anew."""

_PRIOR = 2.0
"""The precision of the Gaussian prior about the start, in units of each entry's spread."""

_PATIENCE, _PROGRESS = 5, 0.01
"""A fit ends after this many rounds that lower its losses by less than this."""


class Terms(NamedTuple):
    """How a network is fitted."""

    fold: int | None
    """Which stretches are held out, if any."""
    radius: float
    """Within which the poles of A are kept."""
    noise_order: int
    """Of the filter that whitens the error. With 0, the free run's own error is minimised."""
    damping: float = 0.1


class Trainee:
    """A fit in progress. `model` is the best so far by the sum of `loss`, over all samples, and `held_loss`."""

    def __init__(self, model: Realisation, data: TrainingSet, terms: Terms) -> None:
        self.data, self.terms, self.spent = data, terms, 0.0
        self.held = data.measured if terms.fold is None else data.held_out(terms.fold)
        seen = data if terms.fold is None else data.with_outputs(np.where(self.held, np.nan, data.y))
        self._problem = RealisationProblem(model, spreads(model, data), seen)
        self._problem.radius, self.size = terms.radius, self._problem.size
        self._values, self._errors, self._idle = np.zeros(self.size), data.errors(model), 0
        self.round_work = _STEPS * step_work(model, data)
        self.model, self.errors, (self.loss, self.held_loss) = model, self._errors, self._losses()

    @property
    def independent(self) -> float:
        """How many independent samples the fitted error holds."""
        return self.data.count / (1 if self.terms.noise_order else correlation_time(self.errors))

    def judged(self, errors: Array, data: TrainingSet) -> float:
        """The loss of these errors, whitened if the fit's are."""
        return data.prediction_loss(errors) if self.terms.noise_order else data.loss(errors)

    def _losses(self) -> tuple[float, float]:
        errors = self.data.innovations(self._errors) if self.terms.noise_order else self._errors
        return self.data.loss(errors), self.data.loss(errors, self.held)

    def train(self, rounds: int) -> "Trainee":
        """Go on for this many rounds, unless the fit has ended."""
        for _ in range(rounds):
            if self._idle < _PATIENCE and self.data.loss(self._errors) < np.inf:
                self._advance()
        return self

    def _advance(self) -> None:
        problem, terms = self._problem, self.terms
        errors = self._errors * problem.data.measured
        problem.whiteners = problem.data.whiteners(errors, terms.noise_order)
        problem.ridge = _PRIOR * (1 if terms.noise_order else correlation_time(errors))
        solution = minimise(problem, self._values, _STEPS, 1e-4, damping=terms.damping, scaled=True)
        self._values, self.terms = solution.values, terms._replace(damping=float(np.clip(solution.damping, 1e-9, 1)))
        model = problem.stable_model(self._values)
        self._errors, self.spent = self.data.errors(model), self.spent + self.round_work
        losses = self._losses()
        gain = self.loss + self.held_loss - sum(losses)
        self._idle = 0 if gain > _PROGRESS else self._idle + 1
        if gain > 0:
            self.model, self.errors, (self.loss, self.held_loss) = model, self._errors, losses

    def successor(self, model: Realisation, data: TrainingSet, **changes: int | None) -> "Trainee":
        """A new fit from another `whitened` model, on the same terms but for these."""
        terms = self.terms._replace(damping=max(self.terms.damping, 1e-3), **changes)  # type: ignore[arg-type]
        return Trainee(model, data, terms)
