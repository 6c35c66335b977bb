"""What every online identifier offers its user: chunks, single samples, a history and a judged result."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ...blocks.arrays import Array
from ...blocks.compiling import Function
from ...blocks.settings import whole
from ...graphs import Graph
from ...graphs.attachments import FOREVER, Recursion
from ...graphs.derivatives.parameters import Parameter, select
from ..core.identifier import NotFitted, simulate, warn
from ..core.records import Records, is_several, read_records
from .excitation import FAILING, FAINT, is_worse_than_nothing
from .history import ParameterHistory, Tape, taping
from .learner import MAX_CHANNELS, RECENT, Learner
from .loops import LEARN_SAMPLE, loop
from .watch import empty_ring

_NUMBERS: dict[type, Any] = {float: (int, float, np.integer, np.floating), complex: (int, float, complex, np.number)}

_JUDGED_EVERY = RECENT // 4
"""Samples. A verdict costs a run over the recent ones, and so is not made at every reading."""


class OnlineIdentifier(Learner):
    """An identifier that learns one sample at a time, in compiled code and constant memory.

    A subclass gives the two equations of `blocktap.graphs.attachments.Recursion` as the static methods
    `output(settings, state, x)` and `advance(settings, state, x, prediction)`, where x is (u, y) and a NaN y
    is a gap. It also gives `_start`, which makes the settings and the state, and `_model`, which reads them.

    If its defaults depend on the data, it sets `warm_up`: that many samples, counted from when the input first
    moves, are buffered for `_start` and then replayed. Meanwhile the prediction is 0, and `model_` is made from
    what has arrived. If the input later proves far louder, richer or fainter, `_start` is tried on the latest samples,
    and the better estimate goes on. A result that predicts those samples worse than nothing comes with a warning.
    """

    _runs_model: ClassVar[bool] = False
    """Whether the running predictions are those of `_model`, which then need not be built to be judged."""

    _stride = _history_length = 0
    _history: list[ParameterHistory]
    """The history, of which the first `_history_length` pieces count, so that a rollback need not copy it."""
    _tape: Tape | None = None
    _twin: Self | None = None
    """What `_settled` last made, until another sample arrives."""
    _judged_at = 0

    def _can_start_early(self) -> bool:
        """Whether the end of a record ends the warm-up too."""
        return True

    def _model(self) -> Graph:
        """The estimate that `_settings` and `_state` hold."""
        raise NotImplementedError

    def _forget_signals(self) -> None:
        """Clear past inputs and outputs from `_state`, since a new record begins."""

    def _recorded_weights(self) -> tuple[tuple[str, ...], Array | float] | None:
        """The parameters' names and units, if they lead `_state[0]`, where compiled code can record them.

        Otherwise a history is read from `_model`, which is slower.
        """
        return None

    def _parameters(self) -> list[Parameter]:
        """The parameters of `_model` that are learned."""
        return select(self._model())

    def _channels(self) -> tuple[Sequence[str] | None, Sequence[str] | None]:
        return self._names if self._state or not self.several_inputs else (None, None)

    def _read(self, u: Any, y: Any) -> Records:
        """The first data name the channels, if there are several."""
        if self._channels()[0] is None and _has_few_rows(u, y):
            self.connect(np.shape(u)[1], np.size(y) // len(y) if self.several_outputs and len(y) else 1)
            return read_records(u, y, type(self).__name__, *self._names, self.accepts_complex)
        records = super()._read(u, y)
        self.connect(len(records.inputs), len(records.outputs))
        if records.has_several_channels:
            self._names = records.inputs, records.outputs
        return records

    def fit(self, u: Any, y: Any, passes: int = 1) -> Self:
        """Forget, then learn from one record or a list of them, `passes` times over. NaN in `y` is a gap."""
        passes = whole(passes, "passes", 1, 10**6)
        with self._all_or_nothing():
            self.reset()
            records = self._read(u, y)
            records.require_substance(type(self).__name__)
            self._fit(records.like([*records] * passes))
            if self._judged_at < self.samples_:
                self._judge()
        return self

    def _fit(self, records: Records) -> None:
        for number, (u, y) in enumerate(records):
            if number and self._state and self._warming and self._buffered and self._can_start_early():
                self._end_warm_up()
            if number and self._state and not self._warming:
                self._forget_signals()
                empty_ring(self._watch[0], self._ring)
            self.learn(u, y)

    def partial_fit(self, u: Any, y: Any) -> Self:
        """Go on learning from a chunk. Any chunking gives the same result, and a bad chunk changes nothing."""
        self._learn_or_refuse(u, y)
        return self

    def _learn_or_refuse(self, u: Any, y: Any) -> Array:
        if is_several(u):
            raise ValueError("partial_fit takes the next chunk of one record; give several records to fit")
        with self._all_or_nothing():
            return self.learn(*self._read(u, y)[0])

    def update(self, u: Any, y: Any) -> Any:
        """Learn from one sample, and return the prediction that was made before it.

        Several inputs or outputs are a sequence with one number for each.
        """
        if (fast := self._fast) and isinstance(u, kind := fast[5]) and isinstance(y, kind):
            prediction = fast[0](fast[1], fast[2], fast[3], fast[4], u, y)
            if prediction == prediction:
                return prediction
        elif fast and fast[5] and isinstance(u, numbers := _NUMBERS[fast[5]]) and isinstance(y, numbers):
            return self.update(fast[5](u), fast[5](y))
        elif fast and not fast[5] and (prediction := self._update_several(fast, u, y)) is not None:
            return prediction
        if fast and self._watch["next_review"][0] < 0:
            self._watch["next_review"] = self.samples_ + 1 if self._restarts() else FOREVER
            raise self._diverged()
        return self._update_slowly(u, y)

    def _update_several(self, fast: tuple[Any, ...], u: Any, y: Any) -> Any:
        """The prediction, or None if the sample is not plainly of the expected kind and shape."""
        sides = [np.asarray(u), np.asarray(y)]
        for number, (side, names) in enumerate(zip(sides, self._names, strict=True)):
            if side.shape != (len(names),) * (len(names) > 1) or not np.can_cast(side.dtype, self._ring.dtype):
                return None
            sides[number] = side.astype(self._ring.dtype)[()]
        if hasattr(u, "keys") or hasattr(y, "keys") or np.ma.isMA(u) or np.ma.isMA(y):
            return None
        prediction = fast[0](*fast[1:5], *sides)
        if isinstance(prediction, tuple):
            return np.array(prediction) if prediction[0] == prediction[0] else None
        return prediction if prediction == prediction else None

    def _update_slowly(self, u: Any, y: Any) -> Any:
        """Learn from the sample as from a chunk, and prepare the quick way for the next one."""
        sample = _as_chunk(u, "u", self.several_inputs), _as_chunk(y, "y", self.several_outputs)
        predictions = self._learn_or_refuse(*sample)[:, 0]
        if not self._warming:
            arrays, counts = (self._settings, self._state, self._watch, self._ring), (self._inputs, len(predictions))
            number = complex if self._complex else float
            sides = (number() if count == 1 else np.zeros(count, number) for count in counts)
            step = loop(LEARN_SAMPLE, *counts, *self._equations()).compiled_for(*arrays, *sides)
            step = partial(self._step_and_record, step) if self._stride else step
            self._fast = (step, *arrays, number if counts == (1, 1) else ())
        return predictions if len(predictions) > 1 else predictions.item()

    def _step_and_record(self, step: Function, *arguments: Any) -> Any:
        seen, prediction = self.samples_, step(*arguments)
        if self.samples_ > seen:
            self._take_snapshots()
        return prediction

    def record_history(self, stride: int | None = 1) -> Self:
        """From now on, keep the parameters after every `stride` samples in `history_`. None stops that."""
        self._stride = 0 if stride is None else whole(stride, "stride", 1, 2**40)
        self._history_length, self._history, self._tape, self._fast, self._twin = 0, [], None, None, None
        return self

    @property
    def history_(self) -> ParameterHistory:
        """The snapshots that `record_history` asked for, since the last `fit` or `reset`."""
        if not self._stride:
            raise NotFitted(f"{type(self).__name__} keeps no history_: call record_history(stride) before it learns")
        settled = self._settled("history_")
        return ParameterHistory.joined(settled._history[: settled._history_length])

    def recursion(self, complex_signals: bool) -> tuple[Recursion, int]:
        recursion, horizon = super().recursion(complex_signals)
        if self._warming or not self._stride:
            return recursion, horizon
        next_snapshot = self._stride - self.samples_ % self._stride
        if not self._recorded_weights():
            return recursion, min(horizon, next_snapshot)
        self._tape = tape = self._tape or Tape.blank(self._state[0], self.samples_, self._stride)
        taped = Recursion(*taping(*recursion[:2]), self._settings, (*self._state, *tape), recursion.estimate)
        return taped, min(horizon, next_snapshot + (len(tape.rows) - 1) * self._stride)

    def _attend(self, is_sane: bool) -> None:
        self._twin = None
        if is_sane and self._stride and not self._warming:
            self._take_snapshots()
        super()._attend(is_sane)

    def _take_snapshots(self) -> None:
        """Keep what the tape holds or, with no tape, the present parameters if a snapshot is due."""
        tape, self._tape, late = self._tape, None, self.samples_ % self._stride
        if not (tape.used if tape else not late):
            return
        if weights := self._recorded_weights():
            names, units = weights
            values = (tape.rows[: tape.used] if tape else self._state[0][np.newaxis])[:, : len(names)] * units
        else:
            parameters = self._parameters()
            names, values = tuple(map(str, parameters)), np.array([[parameter.value for parameter in parameters]])
        samples = self.samples_ - late - self._stride * np.arange(len(values))[::-1]
        self._history = self._history if self._history_length else []
        self._history[self._history_length :] = [ParameterHistory(samples, values, names)]
        self._history_length += 1

    @property
    def model_(self) -> Graph:  # type: ignore[override]
        """The present estimate, as a noise-free graph."""
        return self._result("model_")._model()

    def _settled(self, wanted: str) -> Self:
        """This identifier or, during the warm-up, a copy that has started on what has arrived."""
        if not self._is_fitted():
            raise self._not_fitted(wanted)
        if not self._warming:
            return self
        if self._twin is None:
            twin = copy.copy(self)
            twin._end_warm_up()
            self._twin = twin
        return self._twin

    def _result(self, wanted: str) -> Self:
        """`_settled`, and judged unless that was done lately."""
        if self.samples_ >= self._judged_at + _JUDGED_EVERY:
            self._judge()
        return self._settled(wanted)

    def _judge(self) -> None:
        """Warn if the estimate predicts the latest samples worse than nothing, unless their input is next to none.

        Running predictions that fail may only be those of an early estimate. So the model has the last word, unless
        it remembers for ever, and cannot be started in mid-record.
        """
        self._judged_at = self.samples_
        if (
            self._warming
            or (self._latest_powers() * max(self.warm_up, 1) <= FAINT**2 * self._excitation.at_start)[0].all()
        ):
            return
        u, y, predictions, _ = stretch = self._latest()
        if not self._runs_model or (self._memory() < FOREVER and self._unexplained(stretch) > FAILING):
            predictions = simulate(self._model(), u.T).reshape(y.T.shape).T
        later = np.s_[:, -min(u.shape[1] // 2, RECENT) :]
        for name, measured, predicted in zip(self._names[1], y[later], predictions[later], strict=True):
            if is_worse_than_nothing(measured, predicted, self.centres_input):
                nothing = "their mean" if self.centres_input else "0"
                warn(
                    f"{self!r} predicts the latest samples of {name} worse than {nothing} does. Check that {name} "
                    f"depends on the input, within the model's length; if it does, {self.remedy}"
                )

    def reset(self) -> None:
        super().reset()
        self._history_length, self._history, self._tape, self._twin, self._judged_at = 0, [], None, None, 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fast": None, "_twin": None}


def _as_chunk(sample: Any, name: str, several: bool) -> Any:
    """One sample of one or `several` channels, as a record of that one sample."""
    if several and hasattr(sample, "keys") and all(isinstance(label, str) for label in sample.keys()):  # noqa: SIM118
        return {label: [value] for label, value in sample.items()}
    if np.size(sample) != 1 and not (several and np.ndim(sample) == 1):
        raise ValueError(f"update takes one sample, but {name} has the shape {np.shape(sample)}; use partial_fit")
    return np.ravel(sample)[np.newaxis]


def _has_few_rows(u: Any, y: Any) -> bool:
    """Whether u is a chunk with fewer samples than channels, as y confirms, and not a record on its side."""
    is_table = isinstance(u, np.ndarray) and u.ndim == 2 and isinstance(y, np.ndarray | list)
    return is_table and np.shape(y)[:1] == (len(u),) and len(u) < u.shape[1] <= MAX_CHANNELS
