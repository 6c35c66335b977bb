"""Changes to a filter that single coefficients do not reach: a distant delay, an exact integrator, another form."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from ...blocks import Affine, Offset
from ...blocks.arrays import Array
from ..core.criterion import LASTING_DECAYS
from ..core.dependence import DWELL
from ..core.filters import (
    Filter,
    Integrating,
    coefficients,
    delayed,
    factors_of,
    filter_of,
    product,
    reshaped,
    response,
    scaled,
    shape_of,
    time_constant,
    truncated,
)
from ..core.regressors import regression
from .candidate import LONGEST, MOST_POLES, Candidate, curves_of
from .linear_fits import stable
from .workbench import Workbench

_SLOW = 4
"""A filter's time constant from which, under a slow input, steps of one sample no longer find its delay."""

_LEAPS = 8

_CANCELS = 0.02
"""A zero this near a pole may cancel it."""

_SPURIOUS = 3
"""In parameters, what a faint slow mode may gain by following slow noise, beyond what the criterion charges."""

_FAINT_MODE = 1.02
"""A new mode changes the static gain by this factor."""

_NEARLY_INTEGRATES = 0.01
"""A pole may be an integrator if its time constant is this share of the record."""

_LEAST_PROBED, _LOOSELY = 100, 3
"""Another form is regressed on at least so many samples, and may miss by so many tolerances, since a fit follows."""


def with_best_delays(bench: Workbench, candidate: Candidate) -> Candidate:
    """The candidate after Newton steps on each slow filter's delay.

    b₀ + b₁z⁻¹ is (b₀ + b₁)·z^−d to first order, with d = b₁/(b₀ + b₁). So a numerator with one more coefficient
    says how far to leap, and a long one may be nothing but a delay.
    """
    for path in candidate.filters:
        for _ in range(_LEAPS if _is_slow(candidate.graph[path]) and bench.input_dwell > DWELL else 0):
            trials = (bench.fit(candidate.changed({path: it}), 10, 0.1) for it in _leaps(bench, candidate, path))
            if (better := bench.best(candidate, *trials)) is candidate:
                break
            candidate = better
    return candidate


def _is_slow(block: Filter) -> bool:
    return not np.iscomplexobj(coefficients(block)[0]) and (
        isinstance(block, Integrating) or time_constant(block) > _SLOW
    )


def _leaps(bench: Workbench, candidate: Candidate, path: str) -> Iterator[Filter]:
    block = candidate.graph[path]
    (b, a), shape = coefficients(block), shape_of(block)
    longer = bench.fit(candidate.changed({path: reshaped(block, shape._replace(stop=shape.stop + 1))}), 2, 0.1)
    moved, poles = coefficients(longer.graph[path])
    if not (b.sum() and moved.sum()):
        return
    old, new = (np.arange(len(each)) @ each / each.sum() for each in (b, moved))
    options = [(shape.delay + new - old, scaled(filter_of(b, poles, block), moved.sum() / b.sum()))]
    options += [(old, filter_of(b.sum(keepdims=True), a, block))] * (shape.stop - shape.delay > 1)
    lags = sorted(np.roots(a), key=abs)  # the fastest lag, or all but the slowest, may be nothing but a delay too
    for count in sorted({1, len(lags) - (not isinstance(block, Integrating))}):
        if 0 < count < len(lags) + isinstance(block, Integrating) and np.isrealobj(fast := np.poly(lags[:count])):
            late = old - np.arange(count + 1) @ fast / fast.sum()
            others = np.atleast_1d(np.poly(lags[count:])).real
            options.append((late, filter_of(b.sum(keepdims=True) / fast.sum(), others, block)))
    if shape.delay > 2 * _SLOW and len(lags) < 2:  # and half of a delay may be a second lag
        pole = shape.delay / (shape.delay + 2)
        options.append((shape.delay / 2, filter_of(b * (1 - pole), np.convolve(a, [1, -pole]), block)))
    for delay, form in options:
        form = delayed(form, int(np.clip(np.rint(delay), 0, bench.records[0].samples)))
        if shape_of(form) != shape and candidate.rules.admits(path, form):
            yield form


def with_best_integrators(bench: Workbench, candidate: Candidate) -> Candidate:
    """The candidate with an exact integrator for a filter's slowest pole, or a leak for one, if that scores better."""
    samples = max(bench.records.lengths)
    for path, block in candidate.filters.items():
        b, a = coefficients(block)
        if isinstance(block, Integrating):
            other = filter_of(b, np.convolve(a, [1, 2 / samples - 1]))
        elif _is_slow(block) and time_constant(block) > _NEARLY_INTEGRATES * samples:
            poles = sorted(np.roots(a), key=lambda pole: abs(1 - pole))
            other = Integrating(b, np.atleast_1d(np.poly(poles[1:]).real))
        else:
            continue
        if candidate.rules.admits(path, other):
            candidate = bench.best(candidate, bench.fit(_started(bench, candidate, path, other), 10, 0.1))
    return candidate


def _started(bench: Workbench, candidate: Candidate, path: str, form: Filter) -> Candidate:
    """The candidate with another filter. The curves and offsets take over any level that a slow mode has held."""
    changed = candidate.restarted(path, form)
    if bench.at_rest or not (bench.coloured or isinstance(candidate.graph[path], Integrating)):
        return bench.started(changed)
    before, after = bench.inputs(candidate), bench.inputs(changed)
    curves = {name: it for name, it in curves_of(changed.graph).items() if name not in candidate.rules.frozen}
    shifts = {name: np.nan_to_num(np.mean(before[name] - after[name])) for name in curves}
    changed = changed.changed({name: curves[name].transformed(Affine(1, it)) for name, it in shifts.items() if it})
    shapes = [name for name, block in changed.graph.blocks.items() if not isinstance(block, Offset)]
    return bench.fit(changed, 4, 0.3, [*shapes, *candidate.rules.frozen])


def _parted(factors: list[Array]) -> Iterator[tuple[Array, list[Array]]]:
    """Each factor, then each two of first order, with the others. Near 1, a real pair is much like a complex one."""
    for count in 1, 2:
        for some in itertools.combinations(range(len(factors)), count):
            if sum(len(factors[i]) - 1 for i in some) <= 2:
                yield product([factors[i] for i in some]), [it for i, it in enumerate(factors) if i not in some]


def without_cancelling_pairs(
    bench: Workbench, candidate: Candidate, with_noise: Callable[[Workbench, Candidate], Candidate] | None = None
) -> Candidate:
    """The candidate without each slow mode that a zero all but cancels, which no linearisation shows to be idle.

    Under slow noise such a mode can follow the noise, which then looks faster. So if there is a way to fit a model
    `with_noise` of its own, the rival gets that, and some leeway.
    """
    for path, block in candidate.filters.items():
        (b, a), delay = coefficients(block), block.delay
        zeros, poles = factors_of(b), factors_of(a) + [np.array([1.0, -1])] * isinstance(block, Integrating)
        pairs = itertools.product(_parted(zeros), _parted(poles)) if _is_slow(block) else ()
        for (zero, other_zeros), (pole, other_poles) in pairs:
            if len(zero) == len(pole) and np.abs(zero - pole).max() < _CANCELS and abs(pole[-1]) > 1 - 1 / _SLOW:
                left = [it for it in other_poles if it.sum()]
                keeps = block if len(left) < len(other_poles) else None  # its integrator
                form = delayed(filter_of(b[delay] * product(other_zeros), product(left), keeps), delay)
                if candidate.rules.admits(path, form):
                    trial = bench.fit(_started(bench, candidate, path, form), 6, 0.1)
                    trial, leeway = (with_noise(bench, trial), _SPURIOUS) if with_noise else (trial, 0)
                    if bench.score(trial) < bench.score(candidate) + leeway * bench.criterion.parameter_cost:
                        return without_cancelling_pairs(bench, trial, with_noise)
    return candidate


def with_slow_mode(
    bench: Workbench, candidate: Candidate, with_noise: Callable[[Workbench, Candidate], Candidate]
) -> Candidate:
    """The candidate with one more slow mode, if that plainly pays once it is fitted `with_noise` of its own.

    A noise model takes up a slow tail, and a new pole at 0 does not find its way there. So poles of two time
    constants enter, each with a zero that all but cancels it.
    """
    starts, longest = [], max(bench.records.lengths) / LASTING_DECAYS
    for path, block in candidate.filters.items():
        (b, a), time = coefficients(block), _SLOW * max(time_constant(block), 1)
        for pole in np.exp(-1 / np.array([it for it in (time, _SLOW * time) if it < longest])):
            form = filter_of(np.convolve(b, [1, -(pole**_FAINT_MODE)]), np.convolve(a, [1, -pole]), block)
            starts += [candidate.restarted(path, form)] * candidate.rules.admits(path, form)
    if not starts:
        return candidate
    trial = with_noise(bench, min((bench.fit(start, 6, 0.3) for start in starts), key=lambda it: it.error))
    is_plain = bench.score(trial) < bench.score(candidate) - _SPURIOUS * bench.criterion.parameter_cost
    return trial if is_plain else candidate


def other_forms(block: Filter, x: Array, tolerance: float) -> Iterator[Filter]:
    """Filters that do to x nearly what this one does: the smallest within `tolerance`, and for a large one an FIR.

    An input of narrow band lets a filter wander to a form from which single steps do not lead back.
    """
    delay, stop, poles = shape_of(block)
    size, x = stop - delay + poles, x[:2000] - x[:2000].mean()
    if size <= 2 or len(x) < delay + _LEAST_PROBED or not 0 < x.std() < np.inf or isinstance(block, Integrating):
        return
    y, first = response(block, x), max(delay - 3, 0)
    equations, columns = regression(y, (x, first, 9), (y, 1, 3)), np.eye(13)
    for small in range(1, min(size, 6)):
        fits = []
        for lead, order in itertools.product(range(6), range(max(small - 3, 0), min(small, 4))):
            part = equations.projected(columns[:, [*range(lead, lead + small - order), *range(9, 9 + order), 12]])
            solution = part.solve_with_ridge()
            fits.append((part.cost(solution), lead, np.split(solution[:-1], [small - order])))
        _, lead, (b, past) = min(fits, key=lambda fit: fit[0])
        form = filter_of(np.r_[np.zeros(first + lead), b], stable(np.r_[1, -past]))
        if np.var(response(form, x) - y) < _LOOSELY * tolerance * np.var(y):
            yield form
            break
    if poles and size > MOST_POLES:
        yield truncated(block, LONGEST // 2, 0.03 * min(tolerance, 1))
