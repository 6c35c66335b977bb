"""What a batch fit of a graph's parameters tells beyond its model: noise, standard errors and bands."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...blocks.arrays import Array, rms
from ...graphs import Graph
from ..analysis.bands import Band, curve_band, output_band, response_band
from ..analysis.training import Training
from ..core.dependence import slow_noise
from ..core.identifier import Identifier
from ..core.lead import lead_of
from ..core.objective import Objective
from ..core.records import is_several, narrowed

_HOLDS, _FADES = 0.1, 10
"""Over the records, an integrator loses less than the first share, and an ordinary mode decays so many times."""


class GraphFit(Identifier):
    """The base of identifiers that end at the minimum of an `Objective`. Their `_fit` calls `_conclude` last.

    A band holds the truth at each of its points with probability `level`, to first order and if the model's
    form is right. It allows for coloured noise, and is infinite where the records determine nothing. Where gain
    or offset can move between blocks, it is taken with each filter's energy and each curve's value at 0 held
    as they are in `model_`, which is the normalisation of `normalise`. Where a search chose a curve's form, bands
    and standard errors are widened by as much as the residual shows that form to be wrong.

    Attributes:
        model_: The fitted graph, without noise or identifiers.
        parameters_: The fitted values, by name.
        rmse_: The root-mean-square error on the records; an array if there are several outputs.
        noise_: A noise block with the spectrum of that error; a dict by output if there are several.
        initial_states_: Each record's starting state, as `Graph.simulate` takes it.
    """

    accepts_complex = True

    def _conclude(self, objective: Objective, values: Array, forms_given: bool = False) -> None:
        """Set the results from the minimum, `values`. Free all that was estimated: ambiguous gains are seen to."""
        self.training_ = training = Training(objective, values, forms_given)
        self.model_ = training.model
        self.parameters_ = {str(p): float(v) for p, v in zip(objective.parameters, values, strict=False)}
        self.initial_states_ = objective.starting_states(values)
        several = len(training.rmse) > 1
        self.rmse_: Any = training.rmse if several else float(training.rmse[0])
        first, sizes = objective.residuals_of_head(values), training.rmse
        if _only_integrates(self.model_, objective.records.samples):  # its error builds up, and is not there at first
            sizes = np.fmin(sizes, [rms(np.diff(row)) for row in first])
        self._slow_noise = slow_noise(sizes, first)
        self.noise_: Any = dict(zip(self.model_.outputs, training.noise, strict=True)) if several else training.noise[0]

    def _saved_beside(self, bands: bool) -> dict[str, Any]:
        return super()._saved_beside(bands) | ({"training": self.training_.saved()} if bands else {})

    @property
    def standard_errors_(self) -> dict[str, float]:
        """The standard deviation of each of `parameters_`, by name."""
        return dict(zip(self.parameters_, self.training_.covariance.standard_errors().tolist(), strict=False))

    def curve_band(self, name: str, x: Any = None, level: float = 0.95, part: str | None = None) -> Band:
        """The band of a static block at `x`, by default over the amplitudes that it met in training.

        For a complex curve, `part` is "magnitude" (AM/AM, the default), "phase" (AM/PM, in radians), "real" or "imag".
        """
        return curve_band(self.training_, name, x, level, part)

    def response_band(self, name: str, frequencies: Any = None, level: float = 0.95, part: str = "magnitude") -> Band:
        """The band of a linear block's frequency response: its "magnitude", "phase" in radians, "real" or "imag".

        Frequencies are in cycles per sample, or in the unit of the model's sample rate if it has one.
        """
        self._refuse_regularised([name])
        return response_band(self.training_, name, frequencies, level, part)

    def output_band(self, u: Any, level: float = 0.95) -> Any:
        """The `Band` of the noise-free output from rest, shaped as `predict(u)` is; a list for a list of records.

        Complex limits bound the real and the imaginary part separately.
        """
        self._refuse_regularised(self.model_.blocks)
        if is_several(u):
            return [output_band(self.training_, narrowed(record), level, lead_of(self)) for record in u]
        return output_band(self.training_, narrowed(u), level, lead_of(self))

    def _refuse_regularised(self, names: Iterable[str]) -> None:
        if shrunk := [name for name in names if name in vars(self).get("regularised_", ())]:
            raise ValueError(f"there is no such band, since {shrunk[0]!r} is a long filter that a prior has shrunk")

    def training_signal(self, tap: str) -> Array:
        """Up to 4096 of the values that a tap of `model_` took in training, drawn at random."""
        return self.training_.tap(tap).samples.copy()

    def training_range(self, tap: str) -> tuple[float, float]:
        """The least and the greatest value that a tap of `model_` took in training; amplitudes if it is complex."""
        return self.training_.tap(tap).extent


def _only_integrates(model: Graph, samples: int) -> bool:
    """Whether the model has an integrator, and no other mode so slow that a few outputs could mistake it for one."""
    parts: list[Any] = [getattr(block, "linear", block) for block in model.blocks.values()]
    leaks = np.concatenate([[], *(np.abs(1 - part.poles()) * samples for part in parts if hasattr(part, "poles"))])
    return bool((leaks < _HOLDS).any() and not ((leaks >= _HOLDS) & (leaks < _FADES)).any())
