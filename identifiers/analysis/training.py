"""What a fit keeps of its records."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Noise
from ...blocks.arrays import Array, is_complex, rms
from ...blocks.settings import UnknownName, constants, flag, interval, real
from ...graphs import Graph
from ...graphs.derivatives.parameters import of_block
from ...graphs.derivatives.sensitivity import Sensitivities, Start
from ..core.objective import Objective
from ..core.records import Record
from ..core.whitening import Whitener
from .ambiguity import conventions
from .covariance import Covariance, Information, information, sandwich
from .misfit import misfit_errors, with_fine_splines
from .probes import Probed, curves_of
from .ranges import extent

KEPT_SAMPLES, _NOISE_SAMPLES, _TAP_SAMPLES = 65536, 32768, 4096
"""The most that a fit holds of its records, of their residuals and of each tap."""


class TapSummary(NamedTuple):
    """Some of a tap's values, at the same instants for every tap, and the extent of them all."""

    samples: Array
    extent: tuple[float, float]


class Training:
    """An objective at its minimum, in a form that pickles and whose size is bounded.

    Short records are copied, and studied when a result is first asked for. Long ones are studied at once.
    Unless `forms_given`, the curves' forms were chosen from the records, and may be somewhat wrong.
    """

    def __init__(self, objective: Objective, values: Array, forms_given: bool) -> None:
        self._forms_given, self._state_names = forms_given, objective.model.state_names
        self.graph, self.values = objective.graph, values.copy()
        self.parameters = [p._replace(value=v) for p, v in zip(objective.parameters, values.tolist(), strict=False)]
        self.model = objective.graph_at(values)
        self.rmse = objective.output_errors(values)
        self._whiteners, self._skip, self._penalty = list(objective.whiteners), objective.skip, objective.penalty
        self._start: Start = "recursive" if objective.model.states else "rest"
        self._records = records = objective.records
        self._residuals = self._some_residuals(objective.model)
        self.noise = [_noise([e for e, _ in own], rmse) for own, rmse in zip(self._residuals, self.rmse, strict=True)]
        if records.samples <= KEPT_SAMPLES:
            self._records = records.like([Record(record.u.copy(), record.y.copy()) for record in records])
        else:
            vars(self).update(_information=self._information, _taps=self._taps)
            if self._information.about(self._is_fitted).is_ill_conditioned():
                vars(self).update(_sandwich=self._sandwich)
            self._records, self._residuals = records.like([]), []

    def _runs(self, model: Sensitivities) -> Iterator[tuple[Record, int, list[Array]]]:
        """The model's taps over all records, chunk by chunk."""
        parameters, states = np.split(self.values, [len(self.parameters)])
        for record, state in zip(self._records, np.split(states, len(self._records)), strict=True):
            for start, signals in model.signals(np.concatenate([parameters, state]), list(record.u), record.samples):
                yield record, start, signals

    def _some_residuals(self, model: Sensitivities) -> list[list[Array]]:
        """For each output, stretches from all over the records of y − ŷ, with NaN where it is left out, above ŷ."""
        share, kept, seen = _NOISE_SAMPLES / self._records.samples, 0, 0
        pieces = []
        for record, start, signals in self._runs(model):
            residual = record.y[:, start : start + len(signals[0])] - signals
            residual[:, : max(self._skip - start, 0)] = np.nan
            if kept <= share * seen:
                pieces.append(np.stack([residual, signals], axis=1))
                kept += residual.shape[1] * (not np.isnan(residual).all())
            seen += residual.shape[1]
            if not kept:
                pieces = pieces[-1:]
        return [list(rows) for rows in zip(*pieces, strict=True)]

    @cached_property
    def _information(self) -> Information:
        """About the parameters of `probed`, and the starting states."""
        return self._information_along(None)

    def _information_along(self, moves: Array | None) -> Information:
        """`moves` are of the model's own parameters and of the states."""
        objective = Objective(self.probed.graph, self.probed.parameters, self._records, self._whiteners, self._start)
        objective.skip, objective.penalty = self._skip, self._penalty
        places = {name: place for place, name in enumerate(self._state_names)}
        states = self.values[len(self.parameters) :].reshape(len(self._records), len(places))
        states = states[:, [places[name] for name in objective.model.state_names]]
        basis = None if moves is None else np.eye(objective.size)[:, self._is_fitted] @ moves
        values = np.concatenate([self.probed.values(), *states])
        return information(objective, values, self._residuals, self._is_fitted, basis)

    @property
    def _is_fitted(self) -> Array:
        """Which of the unknowns do not belong to the probes."""
        added = len(self.probed.parameters) - len(self.parameters)
        return np.insert(np.ones(len(self.values), bool), len(self.parameters), np.zeros(added, bool))

    @property
    def _curve_inputs(self) -> dict[str, Array]:
        """Values of the input of each curve whose form the search chose."""
        curves = {} if self._forms_given else curves_of(self.model)
        return {path: self._taps[tap].samples for path, tap in curves.items()}

    @cached_property
    def probed(self) -> Probed:
        """The model, with a fine spline of zeros beside each curve whose form the search chose."""
        return with_fine_splines(self.model, self.parameters, self._curve_inputs)

    @cached_property
    def _taps(self) -> dict[str, TapSummary]:
        """The skipped samples are left out, since nothing keeps the fitted starting state sensible over them."""
        names, skip = self.graph.taps, self._skip
        total = sum(max(record.samples - skip, 0) for record in self._records)
        complex_input = any(is_complex(record.u) for record in self._records)
        model = Sensitivities(self.graph, self.parameters, self._start, complex_input, names)
        random, pieces, extents, seen = np.random.default_rng(0), [], [], 0
        for _, start, chunk in self._runs(model):
            signals = [signal[max(skip - start, 0) :] for signal in chunk]
            if not (length := len(signals[0])):
                continue
            count = min((seen + length) * _TAP_SAMPLES // total - seen * _TAP_SAMPLES // total, length)
            chosen, seen = np.sort(random.choice(length, count, replace=False)), seen + length
            pieces.append([signal[chosen] for signal in signals])
            extents.append([extent(signal) for signal in signals])
        lowest, highest = np.min(extents, axis=0)[:, 0].tolist(), np.max(extents, axis=0)[:, 1].tolist()
        return {
            name: TapSummary(np.concatenate([piece[i] for piece in pieces]), (lowest[i], highest[i]))
            for i, name in enumerate(names)
        }

    def tap(self, name: str) -> TapSummary:
        """What a tap did in training."""
        if not isinstance(name, str) or name not in self._taps:
            raise UnknownName("the model has no tap", name, self._taps)
        return self._taps[name]

    @cached_property
    def output_factor(self) -> Array:
        """A `Covariance.factor` that is right for the output, which no convention on gains and offsets changes."""
        nothing = np.empty((0, len(self.parameters)))
        return sandwich(self._information.about(self._is_fitted), nothing, nothing)[0].factor

    @cached_property
    def _sandwich(self) -> tuple[Covariance, Array]:
        """The covariance of the parameters if the model's form is right, and H⁻¹."""
        held, spare = conventions(self.model, self.parameters, {name: it.samples for name, it in self._taps.items()})
        along = self._information_along if len(self._records) else None
        return sandwich(self._information.about(self._is_fitted), held, spare, along)

    @cached_property
    def covariance(self) -> Covariance:
        """The mean square error of the parameters of `probed`."""
        covariance, inverse = self._sandwich
        if not self.probed.columns:
            return covariance
        errors = misfit_errors(self.model, self.probed, self._curve_inputs, self._information, inverse)
        return covariance.widened(errors[: len(self.probed.parameters)])

    def saved(self) -> dict[str, Any]:
        """What a file keeps: enough for the bands and for `validate`, and not the records."""
        return self.covariance._asdict() | {
            "parameters": [str(parameter) for parameter in self.parameters],
            "forms_given": self._forms_given,
            "output_factor": self.output_factor,
            "samples": {name: tap.samples for name, tap in self._taps.items()},
            "extents": {name: np.array(tap.extent) for name, tap in self._taps.items()},
        }


class SavedTraining(Training):
    """A training from what was `saved` of one."""

    def __init__(self, model: Graph, fields: dict[str, Any]) -> None:
        blocks = model.blocks.items()
        known = {str(it): it for path, block in blocks for it in of_block(model, path, block.named_parameters())}
        self.model, self.parameters = model, [known[name] for name in fields["parameters"]]
        self._forms_given = flag(fields["forms_given"], "forms_given")
        samples = {name: constants(fields["samples"][name], name, 1) for name in model.taps}
        self._taps = {
            it: TapSummary(samples[it], tuple(interval(fields["extents"][it], it).tolist())) for it in samples
        }
        arrays = [np.array(fields[name], float) for name in ("factor", "flat", "scale", "output_factor")]
        factor, flat, scale, self.output_factor = arrays
        self.covariance = Covariance(factor, flat, scale, real(fields["freedom"], "freedom", above=0))
        count = len(self.probed.parameters)
        if [(it.ndim, len(it)) for it in arrays] != [(2, count), (2, count), (1, count), (2, len(self.parameters))]:
            raise ValueError("its covariance does not have a row for each parameter")


def _noise(residuals: list[Array], rmse: float) -> Noise:
    size = rms(np.concatenate(residuals))
    return Whitener.estimated([piece / (size or 1.0) for piece in residuals]).noise(rmse)
