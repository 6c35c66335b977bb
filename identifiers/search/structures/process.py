"""A gain, up to two lags or a damped pair, perhaps a zero or an integrator, and a dead time."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any, ClassVar, cast

import numpy as np

from ....blocks import IIR, Block, Delay, Offset, Process
from ....blocks.block import Part
from ....graphs import Graph, series
from ...batch import terms
from ...batch.candidate import Candidate
from ...batch.dead_times import leaps_from
from ...core.delay import matched_lags
from ...core.filters import Filter, Integrating
from ...core.normalisation import chain
from ..frame import Units
from ..search import Search, Structure
from .cascade import line_through
from .linear import Linear

_MOST_POLES, _LONGEST_NUMERATOR = 2, 4
"""A linear model with more than these is no sampled process, so none competes with it."""

_ITERATIONS, _ROUNDS, _LONGEST_LEAP = 20, 4, 8

_FASTEST, _OUTLASTS = 0.3, 10
"""The shortest time constant of a start, in samples, and the longest of a result, in lengths of the records."""

_IN_SECONDS, _IN_SAMPLES = 0.75, 1.9
"""In blocks. With these, a process beats an equally good filter if it has one parameter more, or else one fewer."""

_PAIR = 0.4
"""What a damped pair costs beyond two lags, in blocks: an overshoot must show before it is reported."""

_BESIDE_LAGS = 3
"""A process's other parameters: its gain, its dead time and its level."""


class _Early(Process):
    """A process behind an input that the search has delayed. It gives one sample back, which its hold takes again."""

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        first, *others = Process(**self.fields()).clocked(self.clock_rate).parts
        return Part(Delay(max(first.block.states - 1, 0)), first.sources), *others


class ProcessModel(Structure):
    """Starts: the linear model's poles, and matched lags. From the best, a lag, a zero or an integrator comes or goes.

    The search runs at the records' sample rate, so every time is in seconds from the start.
    """

    name, title, is_linear, frozen = "process", "Process", True, ("input_offset",)
    blocks: ClassVar = {"linear": Filter}

    def suits(self) -> bool:
        return not (self.records.is_complex or self.records.has_several_channels)

    @property
    def _period(self) -> float:
        return 1 / (self.records.sample_rate or 1.0)

    def complexity(self, graph: Graph) -> float:
        """A filter's is 1, and where seconds are known a process tells more than a filter that fits as well.

        Its size comes out one short, since its input's offset is taken to be a parameter that the output's duplicates.
        """
        return (_IN_SECONDS if self.records.sample_rate else _IN_SAMPLES) + _PAIR * len(graph["linear"].damping)

    def explore(self, search: Search, effort: int) -> None:
        knowledge, linear = self.knowledge, search.best(Linear)
        if is_asked := knowledge.structure == self.name:
            if knowledge.delay is not None or knowledge.order("linear") not in (None, 1, 2, 3):
                raise ValueError("a process finds its own dead time, so give no delay, and has orders of 1 to 3")
        elif not (linear and linear is search.leader() and knowledge.delay is None and self._may_beat(linear)):
            return
        starts = list(self._like(linear.graph["linear"])) if linear else []
        if is_asked:
            starts += [*self._matched(search), *(self._overshooting(starts[0]) if starts else ())]
        best = self._best(search, starts)
        for _ in range(_ROUNDS if best else 0):
            assert best is not None
            others = (self._best(search, self._neighbours(best.graph["linear"])), self._leapt(search, best))
            if (better := min([best, *filter(None, others)], key=partial(self._rank, search))) is best:
                break
            best = better
        if best:
            search.refine(terms.with_own_noise(search.bench, best, 2))

    def simplify(self, search: Search, best: Candidate) -> None:
        """Once it is known whether the records start at rest, an integrator may balance there or need not."""
        if best.graph["linear"].integrator and (again := self._best(search, [best.graph["linear"]])):
            search.offer(again)

    def estimates_operating_point(self, graph: Graph) -> bool:
        """An integrator that does not start at rest shows the input that holds its level."""
        return "balance" in graph

    def _may_beat(self, linear: Candidate) -> bool:
        """Without a sample rate it would need fewer parameters."""
        block = linear.graph["linear"]
        lags, ((b, _),) = len(block.poles()), block.factors()
        is_alike = lags + linear.integrates > 0 and lags <= _MOST_POLES and len(b) - block.delay <= _LONGEST_NUMERATOR
        return bool(is_alike and (self.records.sample_rate or linear.size > lags + _BESIDE_LAGS))

    def _shape(self, lags: Iterable[float], dead_time: float, integrator: bool = False, lead: Any = None) -> Process:
        """A process of unit gain. Two lags go in as a pair, in which form a fit can pass through equal ones."""
        times = np.maximum(list(lags), _FASTEST * self._period)
        form = {"time_constants": times}
        if len(times) == 2:
            frequency = times.prod() ** -0.5
            form = {"natural_frequencies": frequency, "damping": times.sum() * frequency / 2}
        return Process(1.0, dead_time=max(dead_time, 0.0), lead=lead, integrator=integrator, **form)

    def _like(self, block: Filter) -> Iterator[Process]:
        """With the slowest poles of a filter."""
        timed, integrates = block.clocked(self.records.sample_rate), isinstance(block, Integrating)
        lags, dead_time = np.abs(timed.time_constants), (block.delay - 0.5) * self._period
        lags = lags[np.isfinite(lags)]
        for count in range(not integrates, min(max(len(lags), 1), 2) + 1):
            yield self._shape([*lags, 0.0][:count], dead_time, integrates)
        for frequency, damping in list(zip(timed.natural_frequencies, timed.damping, strict=True))[:1]:
            yield self._shape([], dead_time, integrates).replace(natural_frequencies=frequency, damping=abs(damping))

    def _matched(self, search: Search) -> Iterator[Process]:
        (u,), (y,) = search.signals
        for lag in matched_lags(u - search.bench.at_rest * u[0], y):
            *_, fullest = self._like(IIR(np.eye(1, lag.delay + 2, lag.delay + 1), lag.denominator))
            yield fullest

    def _overshooting(self, process: Process) -> Iterator[Process]:
        """Two lags behind a slower zero. No small step leads there, and a damped pair imitates it."""
        seen = max(process.time_constants, default=self._period)
        for lag in (seen, 4 * seen):  # a fast input shows the shorter lag, and steps show the longer
            yield self._shape([lag, lag / 3], process.dead_time, lead=2 * lag)

    def _neighbours(self, process: Process) -> Iterator[Process]:
        """Forms with one thing more or less. A short lag or a zero is much like a change of the dead time."""
        process = _with_real_lags(process)
        dead_time, integrates, lead = process.dead_time, process.integrator, process.lead
        lags = sorted([*process.time_constants, *np.repeat(1 / process.natural_frequencies, 2)], reverse=True)
        if len(lags) + integrates > 1:
            yield self._shape(lags[:-1], dead_time + lags[-1], integrates, lead)
        if len(lags) < 2:
            added = min(dead_time / 2 + self._period, 0.3 * min(lags, default=np.inf))
            yield self._shape([*lags, added], dead_time - added, integrates, lead)
        if lags and not integrates:
            yield self._shape(lags[1:], dead_time, True, lead)
        if integrates and len(lags) < 2:
            yield self._shape([self.records.samples * self._period, *lags], dead_time, False, lead)
        if lead is not None:
            yield process.replace(lead=None, dead_time=max(dead_time - lead, 0.0))
        elif lags:
            size = 0.3 * lags[0]
            yield process.replace(lead=size)
            if len(lags) + integrates < 2:  # an inverse response, or a slow tail, takes a second lag too
                yield self._shape([2 * lags[0], lags[0] / 2], dead_time, lead=lags[0])
            inverse = min(size, dead_time / 2 + self._period)
            yield self._shape(lags if integrates else [*lags, size][:2], dead_time - 2 * inverse, integrates, -inverse)
        if len(process.damping):
            yield process.replace(time_constants=[1.2 * lags[0], lags[0] / 1.2], natural_frequencies=(), damping=())

    def _best(self, search: Search, shapes: Iterable[Process]) -> Candidate | None:
        """The best of the fits from these starts. Each gets its gain and its level by regression."""
        order, fits = self.knowledge.order("linear"), []
        for shape in shapes:
            if order in (None, len(shape.poles())):
                start = search.start(self, self._scaled(search, shape))
                fit = search.bench.fit(search.bench.short.fit(start, _ITERATIONS, 0.1), _ITERATIONS, 0.1)
                if np.isfinite(fit.error):
                    fits.append(search.bench.fit(_restated(fit), 1))
        return min(fits, key=partial(self._rank, search), default=None)

    def _rank(self, search: Search, candidate: Candidate) -> tuple[bool, float]:
        """A lag that far outlasts the records is an integrator in a form that rounding spoils, so it comes last."""
        process = candidate.graph["linear"]
        slowest = max([*process.time_constants, *(1 / process.natural_frequencies)], default=0.0)
        return slowest > _OUTLASTS * self.records.samples * self._period, search.rank(candidate)

    def _scaled(self, search: Search, shape: Process) -> Graph:
        (u,), (y,), rests = *search.signals, search.bench.at_rest
        centre = u[0] if rests else u.mean()
        shape = (_Early if search.frame.shift > 0 else Process)(**shape.fields())
        response = series(shape, sample_rate=self.records.sample_rate).simulate(u - centre)["y"]
        line = line_through(response[known := ~np.isnan(y)], y[known])
        first = {"balance" if shape.integrator and not rests else "input_offset": Offset(-centre)}
        return self._graph(first | {"linear": shape.replace(gain=line.gain), "output_offset": Offset(line.shift)})

    def _graph(self, blocks: dict[str, Block]) -> Graph:
        return series(**blocks, sample_rate=self.records.sample_rate)

    def _leapt(self, search: Search, best: Candidate) -> Candidate | None:
        """The fit from the best leap of the dead time, if that is better even before it is fitted."""
        process, bench = best.graph["linear"], search.bench.short
        times = self._period * leaps_from(process.dead_time / self._period, _LONGEST_LEAP)
        field = [best, *(best.changed({"linear": process.replace(dead_time=time)}) for time in times)]
        winner = min(field, key=lambda candidate: bench.fit(candidate, 0).error)
        return None if winner is best else search.bench.fit(winner, _ITERATIONS, 0.1)

    def examples(self) -> list[Graph]:
        return [series(Process(1.0, [2.0], 0.5))]

    @classmethod
    def holds(cls, graph: Graph) -> bool:
        return [type(block) for block in (chain(graph) or {}).values() if not isinstance(block, Offset)] == [Process]

    def in_units(self, graph: Graph, units: Units) -> Graph:
        (before,), (after,), (centre,) = units.before, units.after, units.operating_point
        shifts, process = [0.0], Process()
        for block in (chain(graph) or {}).values():
            if isinstance(block, Offset):
                shifts[-1] += np.real(block.offset)
            else:
                shifts, process = [*shifts, 0.0], cast(Process, block)
        early = Process(**process.fields()).clocked(process.clock_rate).states - process.states
        process = _with_real_lags(Process(**process.fields()))
        if graph.sample_rate and not self.records.sample_rate:
            process = _in_samples(process, graph.sample_rate)
        centre = before.inverse()(-shifts[0]) if process.integrator else centre
        level = shifts[1] + (not process.integrator) * process.gain * (before(centre) + shifts[0])
        dead_time = max(process.dead_time + (units.delay - early) * self._period, 0.0)
        process = process.replace(gain=process.gain * before.gain * after.gain, dead_time=dead_time)
        return self._graph({"input_offset": Offset(-centre), "linear": process, "output_offset": Offset(after(level))})


def _with_real_lags(process: Process) -> Process:
    """With its time constants longest first, and an overdamped pair as two of them."""
    if len(process.damping) and (damping := process.damping[0]) > 1:
        lags = (damping + np.sqrt(damping**2 - 1)) ** np.array([1, -1]) / process.natural_frequencies
        return process.replace(time_constants=lags, natural_frequencies=(), damping=())
    return process.replace(time_constants=np.sort(process.time_constants)[::-1])


def _restated(fit: Candidate) -> Candidate:
    return fit.changed({"linear": _with_real_lags(fit.graph["linear"])})


def _in_samples(process: Process, rate: float) -> Process:
    return process.replace(
        gain=process.gain / rate**process.integrator,
        time_constants=process.time_constants * rate,
        dead_time=process.dead_time * rate,
        natural_frequencies=process.natural_frequencies / rate,
        lead=process.lead and process.lead * rate,
    )
