"""Grow and prune a candidate's filters, guided by one linearisation of a model with spare coefficients."""

from collections.abc import Callable, Iterator

import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array
from ..core.criterion import EXACT
from ..core.filters import Filter, Shape, coefficients, delayed, reshaped, shape_of
from ..core.normalisation import chain
from .candidate import Candidate
from .workbench import Workbench

_ROUNDS = 14
_LEAP = 24

_Permits = Callable[[str, Shape], bool]


def _sharing_delay(candidate: Candidate, filters: dict[str, Filter], turn: int) -> dict[str, Filter]:
    """A cascade's delay can stand in either filter. Give each some, so that either can grow a leading coefficient."""
    if len(filters) != 2 or chain(candidate.graph) is None:
        return filters
    (first, front), (second, back) = filters.items()
    total = front.delay + back.delay
    late = min(total, 1) if total > 1 or turn % 2 else 0
    return {first: delayed(front, total - late), second: delayed(back, late)}


class _Probe:
    """The quadratic model of the cost around a candidate whose filters have spare coefficients."""

    def __init__(
        self, bench: Workbench, candidate: Candidate, filters: dict[str, Filter], spare: dict[str, Shape]
    ) -> None:
        self.bench, self.candidate, self.filters = bench, candidate, filters
        self.shapes = {path: shape_of(block) for path, block in filters.items()}
        self._objective, self._values = bench.objective(
            candidate.changed({path: reshaped(filters[path], shape) for path, shape in spare.items()})
        )
        equations = self._objective.linearised(self._values)
        self._scale = np.sqrt(equations.gram.diagonal()) + 1e-150
        self._gram = equations.gram / self._scale / self._scale[:, np.newaxis]
        self._moment, self._energy = equations.moment / self._scale, equations.energy
        self._places: dict[str, list[tuple[int, bool, int]]] = {path: [] for path in filters}
        self._scores: dict[tuple[Shape, ...], float] = {}
        self._anchors = np.zeros(len(self._values), bool)
        self._peaks = {path: int(np.argmax(np.abs(coefficients(block)[0]))) for path, block in filters.items()}
        for index, p in enumerate(self._objective.parameters):
            if p.path in filters:
                self._places[p.path].append((index, p.name == "a", p.position[0]))
                # To first order a curve could make up for a filter that is scaled to nothing, so its gain is held.
                is_peak = p.name != "a" and p.position[0] == self._peaks[p.path]
                self._anchors[index] = is_peak and candidate.rules.shares_gain(candidate.graph, p.path)
        self.is_finite = bool(np.isfinite(self._energy + self._gram.sum()))

    def step(self, shapes: dict[str, Shape]) -> tuple[float, Array, int]:
        """The least cost with these shapes, the values that give it, and how many unknowns they leave free."""
        cut = np.zeros(len(self._values), bool)
        for path, shape in shapes.items():
            for index, is_pole, position in self._places[path]:
                cut[index] = position > shape.poles if is_pole else not shape.delay <= position < shape.stop
        step, free = np.where(cut, -self._values * self._scale, 0.0), np.flatnonzero(~cut & ~self._anchors)
        gram = self._gram[free[:, np.newaxis], free] + 1e-9 * np.eye(len(free))
        step[free] = np.linalg.solve(gram, (self._moment - self._gram @ step)[free])
        cost = max(
            self._energy - float(step @ (2 * self._moment - self._gram @ step)),
            1e-3 * self._energy,
            EXACT * self.bench.count,
        )
        return cost, self._values + step / self._scale, len(free)

    def score(self, shapes: dict[str, Shape]) -> float:
        """The score that is predicted for these shapes, but for a constant."""
        key = tuple(shapes.values())
        if key not in self._scores:
            cost, _, size = self.step(shapes)
            self._scores[key] = float(np.log(cost)) + self.bench.criterion.parameter_cost * size
        return self._scores[key]

    def present_score(self) -> float:
        """The score with no step. An idle pole promises what a longer numerator does, and cannot keep the promise."""
        return (
            float(np.log(max(self._energy, EXACT * self.bench.count)))
            + self.bench.criterion.parameter_cost * self.step(self.shapes)[2]
        )

    def gain(self, shapes: dict[str, Shape], over: dict[str, Shape]) -> float:
        """By how much the score is predicted to be lower with the first shapes than with the second."""
        return self.score(over) - self.score(shapes)

    def smaller(self, path: str, shape: Shape) -> Iterator[Shape]:
        """The shapes with one coefficient fewer, or one zero and one pole fewer, that keep the largest coefficient."""
        delay, stop, poles = shape
        for new in (
            (delay + 1, stop, poles),
            (delay, stop - 1, poles),
            (delay, stop, poles - 1),
            (delay, stop - 1, poles - 1),
        ):
            if new[0] <= self._peaks[path] < new[1] and new[2] >= 0:
                yield Shape(*new)

    def grown(self, shapes: dict[str, Shape]) -> Candidate:
        """The candidate with larger shapes, and the same output."""
        return self.candidate.changed({path: reshaped(self.filters[path], shape) for path, shape in shapes.items()})

    def pruned(self, shapes: dict[str, Shape]) -> Candidate | None:
        """The candidate with smaller shapes, the other unknowns making up for what is cut; None if it is unsound."""
        values = self.step(shapes)[1]
        if self._objective.unsound(values):
            return None
        moved = self.bench.concluded(self.candidate, self._objective, values, self._energy)
        blocks: dict[str, Block] = {path: reshaped(moved.graph[path], shape) for path, shape in shapes.items()}
        return moved.changed(blocks)._replace(error=self.candidate.error)


def _one_more(path: str, shape: Shape, allowed: _Permits) -> Shape:
    """The shape with a spare coefficient at every end."""
    earlier = allowed(path, shape._replace(delay=shape.delay - 1))
    return Shape(shape.delay - earlier, shape.stop + 1, shape.poles + 1)


def _growth(probe: _Probe, allowed: _Permits) -> tuple[dict[str, Shape], int]:
    """Larger shapes for the filters that promise a gain, and how many of the new coefficients are a guess.

    To first order a new zero and a new pole promise the same, so both are added, and pruning chooses.
    """
    shapes, guesses = dict(probe.shapes), 0
    for path, (delay, stop, poles) in probe.shapes.items():
        options = [Shape(delay - 1, stop, poles), Shape(delay, stop + 1, poles), Shape(delay, stop, poles + 1)]
        possible = [allowed(path, shape) for shape in options]
        lead, zero, pole = (
            ok and probe.gain(probe.shapes | {path: shape}, probe.shapes) > 0
            for shape, ok in zip(options, possible, strict=True)
        )
        zero, pole = (zero or pole) and possible[1], (zero or pole) and possible[2]
        if allowed(path, shape := Shape(delay - lead, stop + zero, poles + pole)):
            shapes[path], guesses = shape, guesses + (zero and pole)
    return shapes, guesses


def _pruning(probe: _Probe, allowed: _Permits) -> list[dict[str, Shape]]:
    """Smaller shapes to try: as far as greedy steps promise a gain, and then the best single steps."""
    shapes, singles = probe.shapes, list[dict[str, Shape]]()
    while True:
        options = [shapes | {p: new} for p, old in shapes.items() for new in probe.smaller(p, old) if allowed(p, new)]
        gains = [probe.gain(option, shapes) for option in options]
        ranked = [options[i] for i in np.argsort(gains)[::-1] if gains[i] > 0]
        singles = singles or ranked[:2]
        if not ranked:
            return [shapes, *singles] if singles and shapes != singles[0] else singles
        shapes = ranked[0]


def revised_orders(bench: Workbench, candidate: Candidate) -> Candidate:
    """The candidate with the delays and orders that score best, as far as single steps lead."""
    best, growing = candidate, candidate.error > EXACT

    def permits(path: str, shape: Shape) -> bool:
        return shape.delay >= 0 and candidate.allows(path, shape)

    for turn in range(_ROUNDS):
        filters = _sharing_delay(candidate, candidate.filters, turn)
        spare = {path: _one_more(path, shape_of(block), permits) for path, block in filters.items()}
        if not filters or not (probe := _Probe(bench, candidate, filters, spare)).is_finite:
            break
        shapes, guesses = _growth(probe, permits) if growing else (probe.shapes, 0)
        if shapes != probe.shapes:
            trial = bench.fit(probe.grown(shapes), 15, 0.1)
            if bench.score(trial) < bench.score(candidate) + guesses * bench.criterion.parameter_cost:
                candidate, best = trial, bench.best(best, trial)
                growing = trial is best and trial.error > EXACT
                continue
        growing = False
        starts = (probe.pruned(shapes) for shapes in _pruning(probe, permits))
        trials = (bench.fit(start, 6, 0.1) for start in starts if start)
        if not (better := next((t for t in trials if bench.score(t) < bench.score(candidate)), None)):
            break
        candidate, best = better, bench.best(best, better)
    return best


def lengthened(bench: Workbench, candidate: Candidate) -> Candidate:
    """The candidate with a much longer numerator wherever that pays. Single steps do not reach an echo."""
    spare = min(_LEAP, bench.count // 40)
    while candidate.error > EXACT and spare > 1 and (filters := candidate.filters):
        shapes = {path: shape_of(block) for path, block in filters.items()}
        longest = {path: shape._replace(stop=shape.stop + spare) for path, shape in shapes.items()}
        longer = (
            (path, shape._replace(stop=shape.stop + n)) for path, shape in shapes.items() for n in range(1, spare)
        )
        options = [shapes | {path: shape} for path, shape in longer if candidate.allows(path, shape)]
        if not options or not (probe := _Probe(bench, candidate, filters, longest)).is_finite:
            break
        option = min(options, key=probe.score)
        if probe.score(option) >= probe.present_score():
            break
        if (better := bench.best(candidate, bench.fit(probe.grown(option), 8, 0.1))) is candidate:
            break
        candidate = better
    return candidate
