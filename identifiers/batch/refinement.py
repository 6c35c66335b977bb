"""The one refinement: from any start to the orders, delays and curves that the criterion prefers."""

from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

import numpy as np

from ...blocks import PiecewiseLinear, Spline
from ...blocks.arrays import Array
from ...graphs import Graph
from ..core.criterion import EXACT
from ..core.dependence import COLOURED
from ..core.dither import Dither
from ..core.filters import Integrating, Shape, shape_of, static_gain
from ..core.levels import rarity
from ..core.normalisation import cascade, chain, standardiser
from ..core.outliers import outlier_indices, without_spikes
from ..core.records import Record, Records
from ..curves.tails import held_to_points
from .candidate import Candidate, Rules, curves_of
from .envelopes import revised_envelope
from .families import conforms, covering, revised_curve, without_idle_kinks
from .forms import other_forms, with_best_delays, with_best_integrators, without_cancelling_pairs
from .orders import lengthened, revised_orders
from .out_of_band import with_dither
from .terms import (
    TELLING,
    Judged,
    prepared,
    screened,
    with_best_start,
    with_inflation,
    with_own_noise,
    with_weights,
)
from .workbench import WORTH_CUTTING, Workbench

_EXPLORED_SAMPLES, _REFINED_SAMPLES, _FITTED_AT_LEAST = 12_000, 36_000, 150_000
"""A long record is explored on an excerpt, its model revised on a longer one, and then only fitted."""

_COMPLEX_WORTH = 3
"""A complex sample says more than a real one, and costs more."""

_EXPLORED_TIME_SCALES = 40

_SLIGHT, _NOTABLE, _DECISIVE, _SHRUNK = 0.1 / 3, 0.1, 0.35, 3
"""Falls in log(error) after which the filters, the other curves and the same curve deserve another look. So do the
filters after a curve has lost so many parameters, with which it may have made up for them."""

GAIN = 3.0
"""How large the coefficients of a filter between standardised signals are expected to be."""


def explored(records: Records, memory: int, screens: bool, time_scale: float = 1.0) -> Workbench:
    """A workbench on as much of the standardised records as choosing a model takes."""
    samples = max(_EXPLORED_SAMPLES // _worth(records), int(_EXPLORED_TIME_SCALES * time_scale))
    samples = int(samples * rarity(records.joined().y))
    bench = prepared(excerpt(records, samples, memory), memory, screens, time_scale, GAIN)
    return bench.but(dither=Dither.suiting(records, memory))


def refined(bench: Workbench, candidate: Candidate, rounds: int = 3) -> Candidate:
    """The candidate after its filters and its curves have been revised in turn, until neither gains."""
    if candidate.rules.is_finished:
        return candidate
    candidate = revised_filters(bench, candidate)
    curves = [path for path in curves_of(candidate.graph) if path not in candidate.rules.kept_forms]
    revised = revised_envelope if bench.records.is_complex else revised_curve
    for _ in range(rounds if curves else 0):
        before = candidate
        for path in curves:
            candidate = revised(bench, candidate, path)
        shaped = candidate
        if _fall(before, shaped) > _SLIGHT or shaped.size < before.size - _SHRUNK:
            candidate = revised_filters(bench, shaped)
        if _fall(before if len(curves) > 1 else shaped, candidate) < _NOTABLE and _fall(before, shaped) < _DECISIVE:
            break
    return with_own_noise(bench, _recast(bench, candidate)) if np.isfinite(candidate.error) else candidate


def _fall(before: Candidate, after: Candidate) -> float:
    return before.behind(after) if np.isfinite(before.error) else 0.0


def revised_filters(bench: Workbench, candidate: Candidate) -> Candidate:
    """The candidate with the best delays, orders and integrators."""
    if not np.isfinite(candidate.error):
        return candidate
    ordered = revised_orders(bench, with_best_delays(bench, without_cancelling_pairs(bench, candidate)))
    moved = with_best_integrators(bench, ordered)
    if ordered.size != candidate.size or moved is not ordered:
        moved = with_best_delays(bench, moved)
    return moved if moved is ordered else revised_orders(bench, moved)


def _recast(bench: Workbench, candidate: Candidate) -> Candidate:
    """The candidate with each filter in a quite different form, wherever that scores better."""
    inputs = bench.inputs(candidate)
    for path, block in candidate.filters.items():
        for form in other_forms(block, inputs[path], candidate.error):
            if candidate.rules.admits(path, form):
                trial = bench.fit(candidate.restarted(path, form), 6, 0.1)
                if bench.best(candidate, trial) is trial:
                    candidate = revised_orders(bench, trial)
                    break
    return candidate


def finished(
    bench: Workbench, best: Candidate, records: Records, screens: bool, progress: Callable[[str], object] = id
) -> Judged:
    """The candidate fitted to all the records, of which the workbench may hold an excerpt, and the final terms."""
    if not best.rules.is_finished and ((longer := lengthened(bench, best)) is not best or not conforms(best)):
        best = refined(bench, longer)
    for samples in (_REFINED_SAMPLES // _worth(records), max(records.samples // 8, _FITTED_AT_LEAST), records.samples):
        fitted_before, samples = bench.measured.samples, min(samples, records.samples)
        if WORTH_CUTTING * fitted_before < samples or fitted_before < samples == records.samples:
            progress(f"fitting {samples:,} samples")
            is_uneven, bench = (
                bench.weights is not None,
                bench.on(excerpt(records, samples, bench.memory)).but(at_rest=False),
            )
            best = bench.fit(bench.started(best), 0)
            bench, best = screened(bench, best) if screens else (bench, best)
            bench, best = with_best_start(with_inflation(bench, best), best)
            bench, best = with_weights(bench, best) if is_uneven else (bench, best)
            if fitted_before < _FITTED_AT_LEAST / 2:  # or else it is so near that the last fit will do
                best = bench.fit(best, 20, 0.3)
                best = refined(bench, best, 1) if samples * _worth(records) <= _REFINED_SAMPLES else best
    bench, best = _weighted(*with_dither(bench, best))
    best = bench.fit(best if best.rules.is_finished else _covered(bench, best), 40, 0.01)
    return bench, _balanced(bench, without_idle_kinks(bench, _held_to_points(bench, best)))


def _covered(bench: Workbench, best: Candidate) -> Candidate:
    """The candidate with curves that reach as far as their inputs. A loop's starting state may have leant on the
    parts beyond, and is then found anew."""
    inputs = bench.inputs(best)
    covered = best.changed({path: covering(curve, inputs[path]) for path, curve in curves_of(best.graph).items()})
    if best.graph.plan().looped and bench.fit(covered, 0).behind(best) > TELLING:
        return bench.started(covered)
    return covered


def _held_to_points(bench: Workbench, best: Candidate) -> Candidate:
    """The candidate with no curve that strays among the sparse samples of a tail."""
    free = {path: it for path, it in curves_of(best.graph).items() if isinstance(it, Spline | PiecewiseLinear)}
    free = {path: it for path, it in free.items() if path not in best.rules.frozen and not best.rules.families(path)}
    inputs = bench.inputs(best) if free and not best.rules.is_finished else {}
    return best.changed({path: held_to_points(free[path], x) for path, x in inputs.items() if path in free})


def _weighted(plain: Workbench, best: Candidate) -> Judged:
    """Whiten even a model's own errors, if that raises the free run's by no more than chance would (Hausman, 1978)."""
    if plain.coloured or plain.inflation < COLOURED or best.error < EXACT or best.rules.is_finished:
        return plain, best
    allowed = best.error * (1 + min(2 * best.size / plain.criterion.independent + 0.003, 0.1))

    def runs_well(candidate: Candidate) -> bool:
        return plain.fit(candidate._replace(noise=best.noise, error=best.error), 0).error <= allowed

    bench = plain.but(coloured=True, inflation=1.0)
    bench = with_inflation(bench, weighted := with_own_noise(bench, best, 1, 8))
    if not runs_well(weighted):
        return plain, best
    revised = refined(bench, weighted, 1) if plain.count * _worth(plain.records) <= _EXPLORED_SAMPLES else weighted
    return bench, revised if runs_well(revised) else weighted


def _balanced(bench: Workbench, best: Candidate) -> Candidate:
    """The candidate with each integrator's first level, and the input that holds it, noted in its block."""
    for path, block in best.filters.items():
        if isinstance(block, Integrating):
            ramps = [
                value * (2 * key[3] - 1) for key, value in best.states.items() if key[1:3] == (path, "Accumulator")
            ]
            balance = sum(ramps) / len(bench.records) / static_gain(block) if ramps else bench.inputs(best)[path][0]
            level = best.states.get((0, path, "Accumulator", 0, 1), 0.0)
            best = best.changed({path: block.replace(balance=float(balance), level=level)})
    return best


def _worth(records: Records) -> int:
    return _COMPLEX_WORTH if records.is_complex else 1


def excerpt(records: Records, samples: int, skip: int) -> Records:
    """About this many samples of the records, in a few stretches that range from the liveliest input to the median."""
    if records.samples <= WORTH_CUTTING * samples:
        return records
    pieces = []
    for u, y in records:
        edges = np.linspace(0, y.shape[1], max(round(y.shape[1] / (samples // 3 + skip)), 1) + 1).astype(int)
        pieces += [Record(u[:, start:stop], y[:, start:stop]) for start, stop in pairwise(edges)]
    pieces.sort(key=lambda piece: -float(np.var(piece.u, axis=1).sum()) * piece.measured(skip).sum() / piece.samples)
    count = int(np.ceil(samples * len(pieces) / records.samples))
    stride = max(len(pieces) // (2 * count) + (len(pieces) >= 2 * count), 1) if count > 1 else 1
    return records.like(pieces[::stride][:count])


class _GivenShapes(Rules):
    """The filters keep their shapes, and some curves their forms."""

    def __init__(self, kept_forms: Collection[str]) -> None:
        self.frozen, self.kept_forms = ["input_offset"], kept_forms

    def allows(self, path: str, shape: Shape) -> bool:
        return False


def refined_cascade(
    starts: Sequence[Graph], records: Records, screens: bool, kept_forms: Collection[str] = ()
) -> tuple[Graph, list[Array]]:
    """Prepare, refine and conclude a method's starts, whose filters keep their shapes: the model, and its outliers."""
    (u,), (y,) = records.joined()
    before, after = standardiser(u), standardiser(without_spikes(y))
    before = before._replace(shift=0.0) if records.is_complex else before
    standard, rules = records.like([Record(before(it.u), after(it.y)) for it in records]), _GivenShapes(kept_forms)
    field = [Candidate(rules, cascade(before(u), before.inverse(), after, **(chain(it) or {}))) for it in starts]
    memory = sum(shape_of(block).stop for block in field[0].filters.values())
    bench = explored(standard, min(memory, min(records.lengths) // 2), screens)
    best = bench.fit(bench.best(*(bench.fit(start, 10, 0.3) for start in field)))
    bench, best = screened(bench, best) if screens else (bench, best)
    bench, best = with_best_start(with_inflation(bench, best), best)
    for path in [*curves_of(best.graph)][1:]:  # or else an earlier curve would bend to make up for it
        best = best if path in kept_forms else bench.fit(revised_curve(bench, best, path))
    best = refined(bench, best)
    bench, best = screened(bench, best) if screens else (bench, best)
    bench, best = finished(bench, best, standard, screens)
    model = cascade(u, before, after.inverse(), **(chain(best.graph) or {}))
    return model, outlier_indices(bench.measured, bench.records)
