"""What every identifier does."""

import copy
import inspect
import warnings
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ...blocks.arrays import Array, rms
from ...blocks.settings import UnknownName, flag
from ...graphs import Graph
from ...graphs.run import read_inputs
from ...graphs.saving.files import save
from ...graphs.saving.reading import MAX_TEXT
from ...graphs.saving.writing import has_a_place
from .carrier import without_carrier
from .forecasts import Forecaster, forecast
from .lead import causal, causal_start, continued, lead_of
from .predictors import Predictor, excerpt, predictors_for
from .records import Records, is_several, narrowed, read_records
from .starting_state import estimated_state
from .timestamps import first_outputs, on_grid

_NOT_RESULTS = ("model_", "training_", "standard_errors_", "history_", "inner_")
"""A file holds the first three in other places. The last two grow with the records."""


class NotFitted(ValueError, AttributeError):
    """An identifier was asked for a result before it had learned one."""


class IdentificationWarning(UserWarning):
    """A result was returned, but there is reason to doubt it."""


_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


@contextmanager
def withheld_warnings() -> Iterator[list[str]]:
    """Collect this thread's identification warnings, unissued. `warnings.catch_warnings` would act on every thread."""
    messages: list[str] = []
    token = _withheld.set(messages)
    try:
        yield messages
    finally:
        _withheld.reset(token)


def warn(message: str) -> None:
    """Issue an `IdentificationWarning`, located at the user's call."""
    if (messages := _withheld.get()) is not None:
        messages.append(message)
        return
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("blocktap.", "contextlib")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, IdentificationWarning, stacklevel=level)


class Estimator:
    """Settings, and learned attributes whose names end in an underscore."""

    def reset(self) -> None:
        """Forget all that has been learned."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            del vars(self)[name]

    def snapshot(self) -> Any:
        """What has been learned so far, for `restore`."""
        return dict(vars(self))

    def restore(self, snapshot: Any) -> None:
        """Return to a `snapshot`."""
        vars(self).clear()
        vars(self).update(snapshot)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        snapshot = self.snapshot()
        try:
            yield
        except BaseException:
            self.restore(snapshot)
            raise

    def _not_fitted(self, name: str) -> NotFitted:
        return NotFitted(f"{type(self).__name__} has no {name} yet: call fit, or attach it to a graph and simulate")

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.endswith("_") and not name.startswith("_") and not self._is_fitted():
                raise self._not_fitted(name)
            return object.__getattribute__(self, name)

    def _is_fitted(self) -> bool:
        return any(name.endswith("_") for name in vars(self))

    def __repr__(self) -> str:
        arguments = inspect.signature(type(self)).parameters.items()
        settings = ((name, vars(self).get(name, it.default), it.default) for name, it in arguments)
        changed = [f"{name}={value!r}" for name, value, default in settings if repr(value) != repr(default)]
        return f"{type(self).__name__}({', '.join(changed)})"


class Identifier(Estimator):
    """The base of all identifiers.

    A subclass checks its settings in its constructor and stores each under its argument's name. Its
    `_fit(records)` sets `model_` and whatever else it learns, under names that end in an underscore.
    """

    accepts_complex: ClassVar[bool] = False
    _slow_noise: Any = 0.0
    """How far each output may stray from the model over many samples, which `initial` must not be trusted beyond."""

    if TYPE_CHECKING:
        model_: Graph
        """The estimate, as a noise-free graph."""

    def fit(self, u: Any, y: Any) -> Self:
        """Forget, then learn from one record or a list of them. NaN in `y` is a gap."""
        records = self._read(u, y)
        records.require_substance(type(self).__name__)
        with self._all_or_nothing():
            self.reset()
            self._fit(records)
            if records.sample_rate and "model_" in vars(self) and self.model_.sample_rate is None:
                self.model_ = self.model_.clocked(records.sample_rate)
            self._excerpt_ = excerpt(records, getattr(self, "outliers_", ()))
        return self

    def _fit(self, records: Records) -> None:
        raise NotImplementedError

    def _channels(self) -> tuple[Sequence[str] | None, Sequence[str] | None]:
        """The names of the inputs and outputs that the identifier takes; None for whatever the data has."""
        return ("u",), ("y",)

    def _read(self, u: Any, y: Any) -> Records:
        return read_records(u, y, type(self).__name__, *self._channels(), self.accepts_complex)

    def predict(self, u: Any, initial: Any = None) -> Any:
        """The free-running output of `model_`: samples by outputs if there are several, a list for a list of records.

        It starts at rest, or in the state that best explains `initial`, the first few measured outputs.
        A fit with a `lead_` gives that output so much earlier, which lines it up with y.
        """
        model, terms = self.model_, (self._slow_noise, lead_of(self))
        if not is_several(u):
            return simulate(model, u, initial, *terms)
        return [simulate(model, *record, *terms) for record in zip(u, starts_of(u, initial), strict=True)]

    def forecast(self, u: Any, y: Any, steps: int = 1) -> Any:
        """Each sample k of the outputs, predicted from u up to k and from y up to k − `steps`, shaped as `predict`.

        NaN in `y` is a sample that was not measured, or lies in the future. `Forecaster` describes the method.
        """
        model, lead = self.model_, lead_of(self)
        records = read_records(u, y, "forecast", model.inputs, model.outputs, True, model.sample_rate)
        results = [forecast(model, self._predictors(), record, steps)[lead:] for record in causal(records, lead)]
        results = [it if len(model.outputs) > 1 else it[:, 0] for it in results]
        return results if is_several(u) else results[0]

    def forecaster(self, steps: int = 1) -> Forecaster:
        """A soft sensor, whose `step` gives the forecasts one sample at a time."""
        if lead := lead_of(self):
            raise ValueError(f"y leads the model by {lead} samples, so a forecast needs later inputs; use forecast")
        return Forecaster(self.model_, self._predictors(), steps)

    def _predictors(self) -> list[Predictor]:
        """They are fitted when they are first needed, to what `fit` kept of its records."""
        model, learned = self.model_, vars(self)
        if learned.get("_predictors_", (None,))[0] != model:
            kept = list(causal(Records(learned.get("_excerpt_", []), model.inputs, model.outputs), lead_of(self)))
            self._predictors_ = model.copy(), predictors_for(model, kept, learned.get("initial_states_", ()))
        return self._predictors_[1]

    def score(self, u: Any, y: Any) -> float:
        """R² of `predict`, as scikit-learn defines it: 1 − Σ|y − ŷ|²/Σ|y − mean|², averaged over the outputs.

        Gaps are left out. A constant output scores 1 if it is predicted exactly, and otherwise 0.
        """
        model, scores = self.model_, []
        records = read_records(u, y, "score", model.inputs, model.outputs, self.accepts_complex, model.sample_rate)
        records.require_substance("score")
        records = without_carrier(self, records)
        predicted = np.vstack([self.predict(record.u.T).reshape(record.y.T.shape) for record in records])
        for measured, estimate in zip(records.joined().y, predicted.T, strict=True):
            error, spread = rms(measured - estimate), rms(measured - np.nanmean(measured))
            scores.append(1 - (error / spread) ** 2 if spread else float(not error))
        return float(np.mean(scores))

    def save(self, path: str | PathLike[str], bands: bool = True) -> None:
        """Write the model and the other results as JSON, from which `load` makes a `SavedFit`.

        With `bands`, a fit that has them also writes its covariance, and up to 4096 values of each of its taps.
        """
        model = self.model_
        text = [line[i : i + MAX_TEXT] for line in str(self).splitlines(True) for i in range(0, len(line), MAX_TEXT)]
        fields = {"identifier": type(self).__name__, "text": text, "results": self._results()}
        save(model, path, fields | self._saved_beside(flag(bands, "bands")))

    def _results(self) -> dict[str, Any]:
        """The learned attributes that are plain data."""
        results = {}
        for name in dir(self):
            if name.endswith("_") and not name.startswith("_") and name not in _NOT_RESULTS:
                with suppress(ValueError):  # one that has not been learned
                    results[name] = getattr(self, name)
        return {name: value for name, value in results.items() if has_a_place(value)}

    def _saved_beside(self, bands: bool) -> dict[str, Any]:
        """What else a `SavedFit` needs to do as this identifier does."""
        return {"slow_noise": self._slow_noise, "predictors": [tuple(it) for it in self._predictors()]}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments. If `deep`, those of an identifier among them follow, as "argument__name"."""
        arguments = inspect.signature(type(self)).parameters.items()
        settings = {name: vars(self).get(name, it.default) for name, it in arguments}
        for name, value in list(settings.items()) if flag(deep, "deep") else ():
            if isinstance(value, Identifier):
                settings |= {f"{name}__{inner}": setting for inner, setting in value.get_params().items()}
        return settings

    def set_params(self, **changes: Any) -> Self:
        """Change some settings, with the constructor's checks, and forget what was learned."""
        settings = self.get_params(deep=False)
        for key in sorted(changes, key=len):
            name, _, inner = key.partition("__")
            if name not in settings or (inner and not isinstance(settings[name], Identifier)):
                raise UnknownName(f"{type(self).__name__} has no setting", key, self.get_params())
            settings[name] = copy.copy(settings[name]).set_params(**{inner: changes[key]}) if inner else changes[key]
        self.__dict__ = vars(type(self)(**settings))
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**copy.deepcopy(self.get_params(deep=False)))

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted()

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags("regressor", TargetTags(required=True, multi_output=True), regressor_tags=RegressorTags())


def starts_of(records: Sized, initial: Any) -> list[Any]:
    """The argument `initial`, record by record."""
    if initial is None:
        return [None] * len(records)
    starts = list(initial) if is_several(initial) else [initial]
    if len(starts) != len(records):
        raise ValueError(f"u holds {len(records)} records, so initial must be a list of as many arrays")
    return starts


def simulated_rows(model: Graph, u: Array, initial: Any = None, noise: Any = 0.0, lead: int = 0) -> Array:
    """`simulate` for signals as a `Record` holds them: a row for each input, and for each output."""
    return np.atleast_2d(simulate(model, u.T, initial, noise, lead).T)


def simulate(model: Graph, u: Any, initial: Any = None, noise: Any = 0.0, lead: int = 0) -> Array:
    """A model's output for one record, as `Identifier.predict` gives it: a row for each of u's, in u's order."""
    initial, (u, rows) = first_outputs(initial, u, model.sample_rate), on_grid(u, model.sample_rate)
    u = narrowed(u)
    if lead:
        u = np.column_stack([continued(row, lead) for row in read_inputs(u, model.inputs, None)[0]])
        initial = causal_start(model, initial, lead)
    run = model.simulate(u, state=None if initial is None else estimated_state(model, u, initial, noise))
    return np.asarray((run[model.outputs[0]] if len(run) == 1 else np.column_stack(list(run.values())))[lead:][rows])
