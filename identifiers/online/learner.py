"""The life of an online identifier's equations: a warm-up, a start, and a new start if the input proves different."""

import copy
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np

from ...blocks.arrays import Array, Sample, is_complex
from ...blocks.compiling import Function
from ...blocks.settings import whole
from ...graphs.attachments import FOREVER, Estimate, Recursion
from ...graphs.progress import samples_at_once
from ..core.identifier import Identifier, withheld_warnings
from ..core.records import real_only
from .excitation import CLEARLY_BETTER, FAILING, FAINT, GROWTH, RICHER, Excitation, input_powers, unexplained
from .glitches import false_lead
from .loops import LEARN_CHUNK, WATCH, WarmUp, buffer_sample, loop, predict_nothing
from .watch import Stretch, Watch, empty_ring, latest, recent_jump

State = tuple[Array, ...]
Names = tuple[tuple[str, ...], tuple[str, ...]]

MAX_CHANNELS = 60
RECENT = 1000
"""How many of the latest samples are kept, besides those that a filter remembers."""

_CHUNK = 8192
_REVIEW_WORK, _SHORTEST_REVIEW = 2**20, 256
"""Samples times entries of the state from one review to the next, so that reviews add little to the time."""

_MOST_GAPS = 0.75
"""With a larger share of gaps in y, the latest samples are too few to start on."""


class Learner(Identifier):
    """The part of `OnlineIdentifier` that a graph's scheduler drives."""

    warm_up: int = 0
    outliers = True
    """Whether false samples are screened out."""

    several_inputs: ClassVar[bool] = False
    several_outputs: ClassVar[bool] = False

    centres_input: ClassVar[bool] = True
    """Whether a constant input is silence, as an input of 0 is, and whether predicting nothing means y's mean."""

    remedy: ClassVar[str] = "lower its step"
    """What the error for divergence advises."""

    _inherits: ClassVar[bool] = False
    """Whether `_inherit` can carry the estimate over to new defaults."""

    _settings: Array
    _state: State = ()
    _watch: Array
    _ring: Array
    _excitation: Excitation
    _names: Names = (("u",), ("y",))
    _warming = _complex = False
    _fast: tuple[Any, ...] | None = None
    """What `update` calls, while the equations and their arrays stay the same."""

    @staticmethod
    def output(settings: Array, state: State, x: Sample) -> Sample:
        """The prediction of y from u, before learning."""
        raise NotImplementedError

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        """Learn from the sample."""
        raise NotImplementedError

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        """Real settings and a state, given a warm-up of any length, or none. Several channels come in rows."""
        raise NotImplementedError

    def _useless_lead(self, u: Array, y: Array) -> int:
        """How many of the first samples of a full warm-up to drop, and to wait for others in place of."""
        return 0

    def _memory(self) -> int:
        """The samples for which an input acts on the output."""
        return FOREVER

    def _restarts(self) -> bool:
        """Whether another warm-up would give other defaults."""
        return self.warm_up > 0

    def _inherit(self, earlier: Any) -> None:
        """Put the estimate of `earlier` in the state that `_start` has just made."""

    def _equations(self) -> tuple[Function, Function]:
        """`output` and `advance`. An identifier that builds them overrides this, and builds them once."""
        return self.output, self.advance

    def _estimate(self) -> Estimate | None:
        """The equations with which a `Follower` applies the estimate, if it can."""
        return None

    def _promoted(self) -> State:
        """`_state` for complex signals."""
        return tuple(array.astype(complex) if array.dtype.kind == "f" else array for array in self._state)

    @property
    def samples_(self) -> int:
        """The number of samples seen."""
        return int(self._watch["seen"][0]) if self._state else 0

    @property
    def _inputs(self) -> int:
        return len(self._names[0])

    def _is_fitted(self) -> bool:
        return self.samples_ > 0

    def reset(self) -> None:
        super().reset()
        self._state, self._fast, self._warming, self._complex = (), None, False, False
        vars(self).pop("_names", None)

    def snapshot(self) -> Any:
        arrays = (self._settings, self._watch, self._ring, *self._state) if self._state else ()
        return super().snapshot(), [(array, array.tobytes()) for array in arrays]

    def restore(self, snapshot: Any) -> None:
        super().restore(snapshot[0])
        for array, saved in snapshot[1]:
            array[...] = np.frombuffer(saved, array.dtype).reshape(array.shape)

    def connect(self, inputs: int, outputs: int) -> None:
        """Expect so many channels. The scheduler calls this."""
        if (inputs, outputs) == (len(self._names[0]), len(self._names[1])):
            return
        if self._state or (inputs > 1 and not self.several_inputs) or (outputs > 1 and not self.several_outputs):
            raise ValueError(
                f"{self!r} learns from {list(self._names[0])} to {list(self._names[1])}, "
                f"but got {inputs} inputs and {outputs} outputs"
            )
        self._names = (_numbered("u", inputs), _numbered("y", outputs))

    def rehearse(self, inputs: int, outputs: int, complex_signals: bool) -> Self | None:
        """Take a copy through a warm-up, so that a stream need not stall there. The scheduler calls this."""
        twin = copy.copy(self)
        twin.reset()
        noise = rehearsal_noise(inputs + outputs, self.warm_up + 1, complex_signals)
        with withheld_warnings(), suppress(ValueError):  # settings that suit the stream may not suit this noise
            twin.learn(noise[:inputs], noise[0] + 0.1 * noise[inputs:])
        return twin

    def recursion(self, complex_signals: bool) -> tuple[Recursion, int]:
        """The equations that now hold, and for how many samples. The scheduler calls this."""
        if complex_signals and not self.accepts_complex:
            raise real_only(type(self).__name__)
        if not self._state:
            self._begin()
        if complex_signals and not self._complex:
            self._state = (self._state[0].astype(complex),) if self._warming else self._promoted()
            self._complex, self._fast, self._ring = True, None, self._ring.astype(complex)
        if self._warming:
            return Recursion(
                predict_nothing, buffer_sample, self._settings, self._state, None, True
            ), self.warm_up - self._buffered
        horizon = int(self._watch["next_review"][0]) - self.samples_ if self._restarts() else FOREVER
        return Recursion(*self._equations(), self._settings, self._state, self._estimate()), horizon

    def learn(self, u: Array, y: Array) -> Array:
        """Learn from checked signals, several in rows, and return predictions shaped as y. The scheduler calls this."""
        dtype = complex if self._complex or is_complex(u) or is_complex(y) else float
        predictions, (u, y), start = np.empty(y.shape, dtype), np.atleast_2d(u, y), 0
        self.connect(len(u), len(y))
        rows = predictions.reshape(y.shape)
        while start < u.shape[1]:
            recursion, horizon = self.recursion(dtype is complex)
            part = np.s_[:, start : start + min(horizon, _CHUNK, samples_at_once(self._work))]
            signals = [np.ascontiguousarray(signal[part], dtype) for signal in (u, y, rows)]
            run = loop(LEARN_CHUNK, len(u), len(y), recursion.output, recursion.advance).compiled
            is_sane = run(self._settings, recursion.state, self._watch, self._ring, *signals)
            if len(y) > 1:
                rows[part] = signals[2]
            start += signals[0].shape[1]
            self._attend(is_sane)
        return predictions

    def stepped(self, u: Array, y: Array, predictions: Array) -> None:
        """Take note of samples that a compiled loop has run, in rows. The scheduler calls this."""
        self._attend(loop(WATCH, len(u), len(y)).compiled(self._watch, self._ring, u, y, predictions))

    @property
    def _work(self) -> int:
        """Roughly the operations that a sample takes."""
        return sum([array.size for array in self._state])

    def _attend(self, is_sane: bool) -> None:
        """Do what is due after the samples that have just been learned."""
        if not is_sane:
            raise self._diverged()
        if self._warming and self._buffered == self.warm_up:
            self._check_warm_up()
        elif not self._warming and self.samples_ >= self._watch["next_review"][0]:
            self._review()
            self._watch["next_review"] = self.samples_ + self._review_interval()

    def _diverged(self) -> ValueError:
        return ValueError(f"{self!r} diverged at sample {self.samples_}: {recent_jump(self._watch[0]) or self.remedy}")

    # The warm-up

    def _begin(self) -> None:
        inputs, outputs = (whole(len(side), "the number of channels", 1, MAX_CHANNELS) for side in self._names)
        rows = max(self.warm_up, RECENT + self._memory() % FOREVER)
        self._watch, self._ring = Watch.new(memory=self._memory()), np.zeros((rows, inputs + 2 * outputs))
        if self.warm_up:
            self._settings, self._warming = WarmUp.new(inputs=inputs, centres_input=self.centres_input), True
            self._state = (np.zeros((inputs + outputs, self.warm_up)),)
        else:
            self._start_on(np.empty((inputs, 0)), np.empty((outputs, 0)))

    @property
    def _buffered(self) -> int:
        return int(self._settings["buffered"][0])

    def _check_warm_up(self) -> None:
        """Start on a full warm-up, or drop what is of no use in it."""
        buffer = self._state[0]
        u, y = buffer[: self._inputs], buffer[self._inputs :]
        useless = self.warm_up if np.isnan(y).all() else self.outliers and false_lead(u, y)
        if useless := useless or self._useless_lead(*_squeezed(u, y)):
            buffer[:], self._settings["buffered"] = np.roll(buffer, -useless, axis=1), self.warm_up - useless
        else:
            self._end_warm_up()

    def _end_warm_up(self) -> None:
        u, y = np.split(self._state[0][:, : self._buffered].copy(), [self._inputs])
        self._start_on(u, y)
        self._watch["seen"] -= u.shape[1]
        self.learn(u, y)

    def _start_on(self, u: Array, y: Array) -> None:
        """Make a new state, watch and ring, so that a shallow copy of the identifier may do this."""
        self._settings, self._state = self._start(*_squeezed(u, y))
        self._warming, self._fast, self._watch, self._ring = False, None, self._watch.copy(), np.zeros_like(self._ring)
        if self._complex:
            self._state = self._promoted()
        empty_ring(self._watch[0], self._ring)
        self._watch["next_review"] = self.samples_ + self._review_interval() if self._restarts() else FOREVER
        powers = input_powers(np.ascontiguousarray(u.T), len(u), self.centres_input)
        self._excitation = Excitation(powers * min(u.shape[1], self.warm_up), 0 * powers)

    # Reviews

    def _review_interval(self) -> int:
        """Reviews come often at first, and wherever they cost little beside the learning."""
        return min(max(min(self.samples_ // 2, _REVIEW_WORK // self._work), _SHORTEST_REVIEW), _CHUNK)

    def _latest(self) -> Stretch:
        return latest(self._watch[0], self._ring, self._inputs)

    def _latest_powers(self) -> Array:
        return input_powers(self._ring[: self._watch["kept"][0]], self._inputs, self.centres_input)

    def _review(self) -> None:
        """Try a new start on the latest samples, if their input has outgrown the last start's in size or in band.

        The ring leaves out silence, so a sparse input grows too, as its events gather there. Now and then, a start is
        also tried if the last was on a burst, or if the estimate fails and has never worked or the input is faint.
        """
        known, kept, powers = self._excitation, int(self._watch["kept"][0]), self._latest_powers()
        energy, total = powers * min(kept, self.warm_up), known.total + powers * max(kept - known.kept, 0)
        has_grown, is_faint = (energy > GROWTH * known.at_start)[0].any(), (energy < FAINT * known.at_start)[0].any()
        is_due, was_burst = has_grown or (energy > RICHER * known.at_start)[1].any(), False
        if self.samples_ >= known.next_retrial and (is_faint or not known.has_worked):
            fails = self._unexplained(self._latest()) > FAILING
            was_burst = (
                is_faint and not fails and (total * self.warm_up < 2 * len(self._ring) * known.at_start)[0].all()
            )
            is_due |= (fails and kept > self.warm_up) or (was_burst and not self._inherits)
            wait = max(len(self._ring), self.samples_ // 4)
            known = known._replace(has_worked=known.has_worked or not fails, next_retrial=self.samples_ + wait)
        renews = self._inherits and (has_grown or was_burst)
        if (is_due or renews) and not self._can_start_on(stretch := self._latest()):
            total = known.total
        elif is_due or renews:
            outweighs = bool(has_grown and (2 * powers * stretch.u.shape[1] > total)[0].any())
            is_new = (is_due and self._reconsider(stretch, outweighs)) or (renews and self._renew_defaults(stretch))
            at_start = energy if is_new and not has_grown else np.maximum(energy, known.at_start)
            known = known._replace(at_start=at_start, has_worked=known.has_worked and not is_new)
        self._excitation = known._replace(total=total, kept=int(self._watch["kept"][0]))

    def _can_start_on(self, stretch: Stretch) -> bool:
        return np.isnan(stretch.y).mean() <= _MOST_GAPS and not (self.outliers and false_lead(stretch.u, stretch.y))

    def _reconsider(self, stretch: Stretch, outweighs: bool) -> bool:
        """Take a new start on the stretch if that predicts it clearly better, and say whether it was taken.

        A failing estimate gives way in any case to a stretch that `outweighs` all the input before it.
        """
        fresh, present = copy.copy(self), self._unexplained(stretch)
        with withheld_warnings():
            is_sound = fresh._start_again(stretch)
        is_better = is_sound and fresh._unexplained(fresh._latest()) < CLEARLY_BETTER * min(present, 1)
        if is_taken := is_better or (is_sound and outweighs and present > FAILING):
            self.__dict__ = vars(fresh)
        return is_taken

    def _renew_defaults(self, stretch: Stretch) -> bool:
        """Go on from the present estimate, with the defaults that the stretch gives."""
        if is_sound := (fresh := copy.copy(self))._start_again(stretch, self):
            self.__dict__ = vars(fresh)
        return is_sound

    def _start_again(self, stretch: Stretch, earlier: Self | None = None) -> bool:
        """Take samples that have been counted as a new warm-up, and say whether their replay stayed finite."""
        u, y, seen = stretch.u, stretch.y.copy(), self.samples_
        self._start_on(u, y)
        if earlier is not None:
            self._inherit(earlier)
        y[:, : stretch.transient], self._watch["seen"] = np.nan, seen - u.shape[1]
        run = loop(LEARN_CHUNK, len(u), len(y), *self._equations()).compiled
        return bool(run(self._settings, self._state, self._watch, self._ring, u, y, np.empty_like(y)))

    def _unexplained(self, stretch: Stretch) -> float:
        """Over the last part of the stretch, by when a new start has had some time to learn."""
        later = np.s_[:, -(min(stretch.u.shape[1], len(self._ring) - self._memory() % FOREVER) // 2) :]
        return unexplained(stretch.y[later], stretch.predictions[later], self.centres_input)


def rehearsal_noise(channels: int, samples: int, is_complex: bool) -> Array:
    """White signals, in rows."""
    noise = np.random.default_rng(0).standard_normal((channels, samples))
    return np.asarray(noise + 1j * noise[:, ::-1] if is_complex else noise)


def _numbered(stem: str, count: int) -> tuple[str, ...]:
    return (stem,) if count == 1 else tuple(f"{stem}{number}" for number in range(1, count + 1))


def _squeezed(u: Array, y: Array) -> tuple[Array, Array]:
    """The rows, with a lone one as a plain signal."""
    return u[0] if len(u) == 1 else u, y[0] if len(y) == 1 else y
