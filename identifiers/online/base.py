"""What every online identifier does: chunks, single samples, the warm-up and the watch for divergence."""

import copy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ...blocks.arrays import Array, Sample, is_complex
from ...blocks.compiling import Function
from ...blocks.settings import whole
from ...graphs import Graph
from ...graphs.attachments import FOREVER, Estimate, Recursion
from ...graphs.derivatives.parameters import Parameter, select
from ...graphs.progress import samples_at_once
from ..core.identifier import Identifier, NotFitted
from ..core.records import Records, is_several, real_only
from .glitches import false_lead
from .history import ParameterHistory, Tape, taping
from .loops import (
    LEARN_CHUNK,
    LEARN_SAMPLE,
    SEEN,
    WATCH,
    blank_watch,
    buffer_sample,
    compiled,
    predict_nothing,
    recent_jump,
)

State = tuple[Array, ...]

_CHUNK = 8192
_MOST_WORK = 10**8
"""Samples times entries of the state in one compiled call, during which Ctrl-C has to wait."""
_NUMBERS: dict[type, Any] = {float: (int, float, np.integer, np.floating), complex: (int, float, complex, np.number)}


class OnlineIdentifier(Identifier):
    """An identifier that learns one sample at a time, in compiled code and constant memory.

    A subclass gives the two equations of `blocktap.graphs.attachments.Recursion` as the static methods
    `output(settings, state, x)` and `advance(settings, state, x, prediction)`, where x is (u, y) and a NaN y
    is a gap. It also gives `_start`, which makes the settings and the state, and `_model`, which reads them.

    If its defaults depend on the data, it sets `warm_up`: that many samples, counted from when the input first
    moves, are buffered for `_start` and then replayed. Meanwhile the prediction is 0, and `model_` is made from
    what has arrived.
    """

    warm_up: int = 0

    _review_period = 0
    """If not 0, `_review` is called whenever the number of samples seen is a multiple of this."""

    centres_input: ClassVar[bool] = True
    """Whether a constant input is silence to the warm-up, as an input of 0 is."""

    remedy: ClassVar[str] = "lower its step"
    """What the error for divergence advises."""

    _settings: Array
    _state: State = ()
    _watch: Array
    _warming = _complex = False
    _fast: tuple[Function, Array, State, Array, Any] | None = None
    _stride = _history_length = 0
    _history: list[ParameterHistory]
    """The history, of which the first `_history_length` pieces count, so that a rollback need not copy it."""
    _tape: Tape | None = None
    _twin: Self | None = None
    """What `_settled` last made, until another sample arrives."""

    @staticmethod
    def output(settings: Array, state: State, x: Sample) -> Sample:
        """The prediction of y from u, before learning."""
        raise NotImplementedError

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        """Learn from the sample."""
        raise NotImplementedError

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        """Real settings and a state, given the warm-up's samples, of which there may be few or none."""
        raise NotImplementedError

    def _useless_lead(self, u: Array, y: Array) -> int:
        """How many of the first samples of a full warm-up to drop, and to wait for others in place of."""
        return 0

    def _review(self) -> None:
        """Work that compiled code cannot do. It may call `_start_again`."""

    def _can_start_early(self) -> bool:
        """Whether the end of a record ends the warm-up too."""
        return True

    def _model(self) -> Graph:
        """The estimate that `_settings` and `_state` hold."""
        raise NotImplementedError

    def _equations(self) -> tuple[Function, Function]:
        """`output` and `advance`. An identifier that builds them overrides this, and builds them once."""
        return self.output, self.advance

    def _estimate(self) -> Estimate | None:
        """The equations with which a `Follower` applies the estimate, if it can."""
        return None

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

    def _promoted(self) -> State:
        """`_state` for complex signals."""
        return tuple(array.astype(complex) if array.dtype.kind == "f" else array for array in self._state)

    def fit(self, u: Any, y: Any, passes: int = 1) -> Self:
        """Forget, then learn from one record or a list of them, `passes` times over. NaN in `y` is a gap."""
        passes, records = whole(passes, "passes", 1, 10**6), self._read(u, y)
        records.require_substance(type(self).__name__)
        with self._all_or_nothing():
            self.reset()
            self._fit(records.like([*records] * passes))
        return self

    def _fit(self, records: Records) -> None:
        for number, (u, y) in enumerate(records.pairs()):
            if number and self._warming and self._buffered and self._can_start_early():
                self._end_warm_up()
            if number and not self._warming:
                self._forget_signals()
            self.learn(u, y)

    def partial_fit(self, u: Any, y: Any) -> Self:
        """Go on learning from a chunk. Any chunking gives the same result, and a bad chunk changes nothing."""
        self._learn_or_refuse(u, y)
        return self

    def _learn_or_refuse(self, u: Any, y: Any) -> Array:
        if is_several(u):
            raise ValueError("partial_fit takes the next chunk of one record; give several records to fit")
        (pair,) = self._read(u, y).pairs()
        with self._all_or_nothing():
            return self.learn(*pair)

    def update(self, u: Any, y: Any) -> Any:
        """Learn from one sample, and return the prediction that was made before it."""
        if (fast := self._fast) and isinstance(u, kind := fast[4]) and isinstance(y, kind):
            prediction = fast[0](fast[1], fast[2], fast[3], u, y)
            if prediction == prediction:
                return prediction
            if np.isfinite(u) and not np.isinf(y):
                raise self._diverged(0)
        elif fast and isinstance(u, numbers := _NUMBERS[fast[4]]) and isinstance(y, numbers):
            return self.update(fast[4](u), fast[4](y))
        if np.size(u) != 1 or np.size(y) != 1:
            sizes = f"{np.size(u)} and {np.size(y)}"
            raise ValueError(f"update takes one sample of u and one of y, but got {sizes}; use partial_fit")
        prediction = self._learn_or_refuse(np.ravel(u), np.ravel(y)).item()
        if not self._warming:
            step = compiled(LEARN_SAMPLE, *self._equations())
            step = partial(self._step_and_attend, step) if self._stride or self._review_period else step
            self._fast = (step, self._settings, self._state, self._watch, complex if self._complex else float)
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

    def _step_and_attend(self, step: Function, *arguments: Any) -> Any:
        prediction = step(*arguments)
        if prediction == prediction:
            self._attend()
        return prediction

    def _attend(self) -> None:
        """Do what is due after the samples that have just been learned."""
        if self._stride:
            self._take_snapshots()
        if self._review_period and not self.samples_ % self._review_period:
            self._review()

    def _take_snapshots(self) -> None:
        """Keep what the tape holds or, with no tape, the present parameters if a snapshot is due."""
        tape, self._tape, late = self._tape, None, self.samples_ % self._stride
        if not (tape.clock[2] if tape else not late):
            return
        if weights := self._recorded_weights():
            names, units = weights
            values = (tape.rows[: tape.clock[2]] if tape else self._state[0][np.newaxis])[:, : len(names)] * units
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
        return self._settled("model_")._model()

    @property
    def samples_(self) -> int:
        """The number of samples seen."""
        return int(self._watch[SEEN]) if self._state else 0

    def _is_fitted(self) -> bool:
        return self.samples_ > 0

    def _settled(self, wanted: str) -> Self:
        """This identifier or, during the warm-up, a copy that has started on what has arrived."""
        if not self._is_fitted():
            raise self._not_fitted(wanted)
        if not self._warming:
            return self
        if self._twin is None:
            twin = copy.copy(self)
            twin._watch = self._watch.copy()
            twin._end_warm_up()
            self._twin = twin
        return self._twin

    def reset(self) -> None:
        super().reset()
        self._state, self._fast, self._warming, self._complex = (), None, False, False
        self._history_length, self._history, self._tape, self._twin = 0, [], None, None

    def snapshot(self) -> Any:
        arrays = (self._settings, self._watch, *self._state) if self._state else ()
        return super().snapshot(), [(array, array.copy()) for array in arrays]

    def restore(self, snapshot: Any) -> None:
        super().restore(snapshot[0])
        for array, saved in snapshot[1]:
            array[...] = saved

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fast": None, "_twin": None}

    def recursion(self, complex_signals: bool) -> tuple[Recursion, int]:
        """The equations that now hold, and for how many samples. The scheduler calls this."""
        if complex_signals and not self.accepts_complex:
            raise real_only(type(self).__name__)
        if not self._state:
            self._watch = blank_watch()
            self._begin()
        if complex_signals and not self._complex:
            self._state = self._buffers(complex) if self._warming else self._promoted()
            self._complex, self._fast = True, None
        if self._warming:
            return Recursion(predict_nothing, buffer_sample, self._settings, self._state), self.warm_up - self._buffered
        equations, state, horizon = self._equations(), self._state, FOREVER
        if self._stride:
            horizon = self._stride - self.samples_ % self._stride
            if self._recorded_weights():
                self._tape = tape = self._tape or Tape.blank(state[0], self.samples_, self._stride)
                equations, state = taping(*equations), (*state, *tape)
                horizon += (len(tape.rows) - 1) * self._stride
        if self._review_period:
            horizon = min(horizon, self._review_period - self.samples_ % self._review_period)
        if estimate := self._estimate():
            horizon = min(horizon, _MOST_WORK // sum(array.size for array in self._state) + 1)
        return Recursion(*equations, self._settings, state, estimate), horizon

    def _begin(self) -> None:
        self._warming = self.warm_up > 0
        if self._warming:
            self._settings = np.array([float(self.centres_input)])
            self._state = (np.zeros(self.warm_up), np.zeros(self.warm_up), np.zeros(1, np.int64))
        else:
            self._settings, self._state = self._start(np.empty(0), np.empty(0))

    @property
    def _buffered(self) -> int:
        """The samples in the warm-up so far. Meanwhile the state is a buffer for u, one for y, and this count."""
        return int(self._state[2][0])

    def _buffers(self, dtype: type) -> State:
        return (*(buffer.astype(dtype) for buffer in self._state[:2]), self._state[2])

    def learn(self, u: Array, y: Array) -> Array:
        """Learn from checked signals, and return the predictions. The scheduler calls this."""
        dtype = complex if self._complex or is_complex(u) or is_complex(y) else float
        predictions: Array = np.empty(len(u), dtype)
        start = 0
        while start < len(u):
            recursion, horizon = self.recursion(dtype is complex)
            most = min(horizon, _CHUNK, samples_at_once(sum([array.size for array in self._state])))
            part = slice(start, start + most)
            start += most
            run = compiled(LEARN_CHUNK, recursion.output, recursion.advance)
            signals = u[part].astype(dtype, copy=False), y[part].astype(dtype, copy=False)
            self._count(len(signals[0]), run(self._settings, recursion.state, self._watch, *signals, predictions[part]))
        return predictions

    def stepped(self, y: Array, predictions: Array) -> None:
        """Take note of samples that a compiled loop has run. The scheduler calls this."""
        self._count(len(y), compiled(WATCH)(self._watch, y, predictions))

    def _count(self, samples: int, insane: int) -> None:
        if insane >= 0:
            raise self._diverged(insane)
        self._watch[SEEN] += samples
        self._twin = None
        if not self._warming:
            self._attend()
        elif self._buffered == self.warm_up:
            u, y, count = self._state
            useless = self.warm_up if np.isnan(y).all() else false_lead(u, y) or self._useless_lead(u, y)
            if useless:
                u[:], y[:], count[0] = np.roll(u, -useless), np.roll(y, -useless), self.warm_up - useless
            else:
                self._end_warm_up()

    def _end_warm_up(self) -> None:
        u, y = (buffer[: self._buffered] for buffer in self._state[:2])
        self._start_on(u, y)
        self._watch[SEEN] -= len(u)
        self.learn(u, y)

    def _start_on(self, u: Array, y: Array) -> None:
        self._settings, self._state = self._start(u, y)
        self._warming, self._fast = False, None
        if self._complex:
            self._state = self._promoted()

    def _start_again(self, u: Array, y: Array) -> None:
        """Take the latest samples as a new warm-up. They have been counted and recorded already."""
        self._start_on(u, y)
        compiled(LEARN_CHUNK, *self._equations())(self._settings, self._state, self._watch, u, y, np.empty_like(y))

    def _diverged(self, offset: int) -> ValueError:
        sample = self.samples_ + offset
        return ValueError(f"{self!r} diverged at sample {sample}: {recent_jump(self._watch, sample) or self.remedy}")
