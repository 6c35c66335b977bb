"""Judge from the best model so far on what terms all must compete: the outliers, the start and the noise."""

from dataclasses import replace

import numpy as np

from ...blocks.arrays import Array, rms
from ..core.criterion import EXACT, LASTING_DECAYS
from ..core.dependence import COLOURED, DWELL, EVIDENT, MOST_TESTED, dependence, deviance, distortion, inflation
from ..core.filters import time_constant
from ..core.levels import spread_by_level
from ..core.neglect import neglected
from ..core.outliers import false_spikes, outliers, with_gaps
from ..core.records import Records
from ..core.starting_state import moves_by_itself, starts_quietly
from ..core.whitening import Whitener
from ..curves.jumps import jumps_of
from .candidate import Candidate, curves_of
from .forms import with_best_delays, with_best_integrators
from .orders import revised_orders
from .workbench import Workbench

Judged = tuple[Workbench, Candidate]

NOISE_ORDER = 24
"""The most that an autoregression needs, to follow a drift under white noise."""

_ALTERNATIONS, _SCREENINGS = 6, 4
"""Each round of screening uncovers smaller outliers, and each noise model changes the plant, but both must end."""

_UNEVEN, _LITTLE = 0.1, 0.005
"""The gain in log-likelihood for each sample from which weights are worth having, and the share of the weighted
residual that the input may still explain."""

FEW_INDEPENDENT = 200
"""A model can follow a residual that is worth fewer samples than this. Faster noise only needs a weight at the end."""

_WHITE_SHARE = 0.25
"""The least share of a residual that is white, if a drift in it is to count as faint."""

ASTRAY = 2
"""The most by which a drift that starts at 0 exceeds, as an RMS error, one that may start anywhere."""

_FEW_STEPS = 12
"""As many as someone makes by hand, having seen the plant at rest."""

TELLING = 0.2
"""A change in log(error) so large that what was found before it is stale."""

_VARIANCE_SIZE = 4
"""The parameters of a variance that follows the level."""


def prepared(records: Records, memory: int, screens: bool, time_scale: float = 1.0, gain: float = np.inf) -> Workbench:
    """The terms that can be told before there is a model."""
    u, y = records.joined()
    kept = with_gaps(records, np.array([false_spikes(row, u) for row in y])) if screens else records
    return Workbench(records, kept, memory, _may_rest(kept), time_scale=time_scale, gain=gain)


def _may_rest(records: Records) -> bool:
    return all(starts_quietly(u) and not moves_by_itself(u, y) for u, y in records)


def _moves_early(bench: Workbench) -> bool:
    """Whether most of the input's movement comes so soon that free states could take the place of its effect."""
    moves = [np.abs(np.diff(u)) ** 2 for u, _ in bench.records]
    soon = 2 * bench.memory + int(bench.time_scale)
    return bool(2 * sum(each[:, :soon].sum() for each in moves) > sum(each.sum() for each in moves))


def screened(bench: Workbench, leader: Candidate) -> Judged:
    """With the samples that the leader shows to be outliers as gaps, and no others."""
    u, y = bench.measured.joined()
    heads = ~bench.but(at_rest=False).counted
    for _ in range(_SCREENINGS):
        residuals, inner = bench.residuals(leader, with_outliers=True), np.zeros((0, len(heads)))
        if curves := curves_of(leader.graph):
            inputs, inner = bench.inputs(leader), np.zeros((len(curves), len(heads)), y.dtype)
            inner[:, bench.counted] = [inputs[path] for path in curves]
            distances = [x - jump for x, it in zip(inner, curves.values(), strict=True) for jump in jumps_of(it)]
            # The samples nearest a jump may be on its wrong side. They are the extremes of the reciprocal.
            inner = np.vstack([inner, *(1 / np.where(it, it, EXACT) for it in distances)])
        excluded = np.array([outliers(*rows, u, inner) for rows in zip(residuals, y, strict=True)])
        if excluded[:, heads].any():  # a record that does not start at rest must not hide that
            excluded &= ~heads | [false_spikes(row, u) for row in y]
        if np.array_equal(np.isnan(residuals) | excluded, np.isnan(bench.joined.y)):
            break
        bench, before = bench.but(records=with_gaps(bench.measured, excluded)), leader
        if abs(before.behind(leader := bench.fit(leader, 0))) < TELLING:
            break
        leader = bench.fit(leader, 4, 0.3)
    return bench, leader


def with_best_start(bench: Workbench, leader: Candidate, is_final: bool = False) -> Judged:
    """At rest, which takes no parameters, or from free states, whichever the criterion prefers.

    Slow noise hides a false rest, as a drift that came all at once. So in the end, rest must also run well freely,
    and without the help of a ramp that may only make up for it.
    """
    if not _may_rest(bench.records) or (bench.at_rest and _moves_early(bench)):
        return bench, leader
    other = bench.but(at_rest=not bench.at_rest)
    pairs = [(bench, leader), (other, with_own_noise(other, other.fit(other.started(leader), 8, 0.3)))]
    (still, resting), (free, moving) = pairs if bench.at_rest else pairs[::-1]
    states = (len(moving.states) - len(resting.states)) * free.criterion.parameter_cost
    skipped = (bench.memory * len(bench.records) + 1) * np.log(free.count) / free.count
    rests = free.score(resting) <= free.score(moving) + states + skipped
    if is_final and rests:
        still = still.but(drifts=still.drifts and _may_ramp_from_rest(still, resting))
        rests = rms(still.residuals(resting)) < ASTRAY * rms(free.residuals(moving))
    return pairs[0] if rests == bench.at_rest else pairs[1]


def _may_ramp_from_rest(bench: Workbench, candidate: Candidate) -> bool:
    """Whether the ramp is all of the drift, or the inputs make a few steps, or first wait for the plant. A log may
    hold its first value by chance."""
    moves = np.flatnonzero(np.diff(bench.records.longest.u).any(axis=0))
    is_a_test = len(moves) <= _FEW_STEPS or moves[0] > max(map(time_constant, candidate.filters.values()), default=0)
    return bool(is_a_test or max(map(inflation, bench.residuals(candidate))) <= COLOURED)


def with_own_noise(
    bench: Workbench, candidate: Candidate, alternations: int = _ALTERNATIONS, iterations: int = 4
) -> Candidate:
    """The candidate fitted in turn with its noise (Cochrane and Orcutt, 1949), which also weights the outputs."""
    if not bench.coloured and len(candidate.graph.outputs) == 1:
        return bench.fit(candidate._replace(noise=()), 2 * iterations, 0.3) if candidate.noise else candidate
    for _ in range(alternations if np.isfinite(candidate.error) else 0):
        before = candidate
        residuals = np.insert(bench.weighted_residuals(candidate), bench.records.joins, np.nan, axis=1)
        noise = _noise(residuals, NOISE_ORDER * bench.coloured, bench.noise_rests)
        candidate = bench.fit(candidate._replace(noise=noise), iterations, 0.3)
        if abs(bench.score(before) - bench.score(candidate)) < bench.criterion.parameter_cost:
            break
    return candidate


def _noise(residuals: Array, order: int, from_rest: bool) -> list[Whitener]:
    whiteners = [
        Whitener.of_slow_noise(row, order) if rms(row) ** 2 > EXACT else Whitener.white(EXACT**0.5) for row in residuals
    ]
    pairs = zip(whiteners, residuals, strict=True)
    weights = [replace(it, from_rest=from_rest).mean_log_weight(np.isnan(row)) for it, row in pairs]
    return [it.over(np.exp(np.mean(weights))) for it in whiteners]


def with_inflation(bench: Workbench, leader: Candidate) -> Workbench:
    """With as many independent samples as the leader's weighted residual holds."""
    rows = leader.whitened(bench.weighted_residuals(leader))
    return bench.but(inflation=float(np.mean([inflation(row) for row in rows])))


def input_dependence(bench: Workbench, candidate: Candidate, of_size: bool = False) -> float:
    """The strongest evidence that a weighted and whitened residual depends on an input; or that its size does."""
    (inputs, outputs), residuals = bench.joined, bench.residuals(candidate)
    residuals[:, bench.records.joins % outputs.shape[1]] = np.nan
    weights = np.ones(outputs.shape) if bench.weights is None else np.concatenate(bench.weights, axis=1)
    if bench.records.is_complex and not of_size:
        return distortion(residuals[0], inputs[0], (outputs - residuals)[0])
    pairs = zip((weights * residuals).real, (outputs - residuals).real, strict=True)
    return max(dependence(residual, u, predicted, of_size) for residual, predicted in pairs for u in inputs.real)


def neglect(bench: Workbench, candidate: Candidate) -> float:
    """The strongest evidence that the candidate lacks a mode or nonlinear dynamics."""
    (inputs, outputs), residuals = bench.joined, bench.weighted_residuals(candidate)
    residuals[:, bench.records.joins % outputs.shape[1]] = np.nan
    signals = (it[:, :MOST_TESTED] for it in (inputs, residuals, outputs - bench.residuals(candidate)))
    inputs, residuals, predictions = signals
    each = zip(residuals, predictions, bench.slopes(candidate, MOST_TESTED), strict=True)
    return max(neglected(residual, inputs, predicted, slopes, NOISE_ORDER) for residual, predicted, slopes in each)


def forecast_gain(bench: Workbench, candidate: Candidate, freedom: float = 0.0) -> float:
    """How much less deviance the candidate leaves than y's own past does, over what its size would gain by chance."""
    pairs = zip(bench.joined.y, bench.residuals(candidate), strict=True)
    gain = sum(deviance(y) - deviance(residual) for y, residual in pairs)
    return gain / ((candidate.size + freedom + len(candidate.states) + 1) * float(np.log(bench.count)))


def with_weights(bench: Workbench, leader: Candidate) -> Judged:
    """With each sample weighted by its variance as a parabola in the prediction, as that of counts or of readings is.

    That takes a plain gain in likelihood, and a weighted residual of which the input explains little: a model's own
    errors are uneven too, and the largest are those that it most needs to see. Weights stay until a far better model
    comes, since one that set its own could make light of whatever it misses.
    """
    if bench.records.is_complex or leader.error < EXACT or np.log(bench.weighted_at / leader.error) < TELLING:
        return bench, leader
    residuals = bench.residuals(leader)
    pairs = zip(leader.whitened(residuals), bench.joined.y - residuals, strict=True)
    variances = np.array([_variances(*rows) for rows in pairs])
    if (gain := np.log(variances).mean()) < -max(_UNEVEN, _VARIANCE_SIZE * bench.criterion.parameter_cost):
        weighted = bench.but(weights=np.split(np.sqrt(np.exp(gain) / variances), bench.records.joins, axis=1))
        if input_dependence(weighted, leader) < max(EVIDENT, np.sqrt(_LITTLE * bench.count)):
            fitted = weighted.fit(leader, 6, 0.3)
            return weighted.but(weighted_at=fitted.error), fitted
    if bench.weights is None:
        return bench, leader
    bench = bench.but(weights=None, weighted_at=np.inf)
    return bench, bench.fit(leader, 6, 0.3)


def _variances(residual: Array, predicted: Array) -> Array:
    """Each sample's variance over the mean one."""
    spread = spread_by_level(residual, predicted)
    variances = (
        spread(np.nan_to_num(predicted, nan=float(np.nanmean(predicted)))) ** 2 if spread else np.ones(len(residual))
    )
    return np.asarray(variances / variances.mean())


def as_prediction(bench: Workbench, leader: Candidate) -> Judged:
    """The leader fitted with a model of its noise, on terms that judge prediction errors."""
    bench = bench.but(coloured=True, drifts=not bench.records.is_complex, inflation=1.0)
    leader = with_own_noise(bench, bench.fit(leader, 2, 0.3))
    return with_inflation(bench, leader), leader


def without_idle_ramps(bench: Workbench, leader: Candidate) -> Judged:
    """With no ramp in the noise, unless it pays for itself. Behind an integrator it says that the start is no rest.

    The leader's forms were chosen beside the ramp, which flatters it. So the free run must need it too. That alone
    decides if an integrator's input jitters at first: its first value is then no balance, whatever the noise absorbs.
    """
    if not bench.drifts:
        return bench, leader
    steady, slopes = bench.but(drifts=False), len(bench.records) * len(bench.records.outputs)
    other = with_own_noise(steady, steady.fit(leader, 2, 0.3))
    is_idle = steady.score(other) <= bench.score(leader) + slopes * bench.criterion.parameter_cost
    integrates_from_rest = bench.at_rest and leader.time_constant > bench.count
    is_idle &= not integrates_from_rest or all((u[:, :2] == u[:, :1]).all() for u, _ in bench.records)
    is_idle |= rms(steady.residuals(other)) ** 2 < np.exp(TELLING) * rms(bench.residuals(leader)) ** 2
    if integrates_from_rest and not is_idle:
        free = bench.but(at_rest=False)
        moving = with_own_noise(free, free.fit(free.started(leader), 8, 0.3))
        moving = moving if moving.integrates else with_best_integrators(free, moving)
        return (free, moving) if moving.integrates else (bench, leader)
    return (steady, other) if is_idle else (bench, leader)


def mean_drift(bench: Workbench, leader: Candidate) -> Array:
    """For each output, how far its drift lies from the leader's level on average; 0 if that is the level at rest.

    A record that starts in motion has no first level to return to, and its mean is the best guess at the next one's.
    """
    if bench.at_rest or not bench.coloured or leader.integrates or bench.records.is_complex:
        return np.zeros(len(bench.records.outputs))
    return np.asarray(np.nan_to_num(np.nanmean(bench.but(drifts=False).residuals(leader), axis=1)))


def as_simulation(bench: Workbench, leader: Candidate) -> Judged:
    """The leader fitted without one, on terms that judge the free run."""
    bench = bench.but(coloured=False, drifts=False)
    leader = with_own_noise(bench, leader, iterations=8)
    return with_inflation(bench, leader), leader


def could_follow_noise(bench: Workbench, leader: Candidate) -> bool:
    """Whether the residual is worth few samples, or may hide a faint drift that competes with a slow input."""
    if bench.inflation <= COLOURED:
        return False
    if bench.count < FEW_INDEPENDENT * bench.inflation:
        return True
    if bench.input_dwell <= DWELL:
        return False
    return any(rms(np.diff(row)) ** 2 / 2 > _WHITE_SHARE * rms(row) ** 2 for row in bench.residuals(leader))


def with_noise_model(bench: Workbench, leader: Candidate) -> Judged:
    """Judge by prediction if that leaves a residual which the input does not explain.

    It is then noise, such as drift, and a model that followed it would be wrong. Otherwise it is the model's own
    error, and whitening would trade the free run away for the next sample.
    """
    if bench.records.is_complex:  # the tests of dependence are blind to most of an amplifier's distortion
        return bench, leader
    slowest = max(map(time_constant, leader.filters.values()), default=0)
    may_be_drift = LASTING_DECAYS * slowest > bench.count or (leader.integrates and not bench.at_rest)
    if bench.coloured or leader.error < EXACT or not (may_be_drift or could_follow_noise(bench, leader)):
        return bench, leader
    other, predictor = as_prediction(bench, leader)
    if not predictor.rules.is_finished:
        predictor = with_best_integrators(other, with_best_delays(other, predictor))
    evidence = input_dependence(other, predictor)
    if evidence > EVIDENT and not predictor.rules.is_finished:  # its delays and orders were chosen under drift
        if bench.input_dwell > DWELL:  # a whitened error has no slope toward a distant delay
            ramped = other.but(coloured=False)
            moved = with_best_delays(ramped, with_own_noise(ramped, predictor))
            predictor = other.best(predictor, with_own_noise(other, moved))
        predictor = with_own_noise(other, revised_orders(other, predictor))
        evidence = input_dependence(other, predictor)
    return (with_inflation(other, predictor), predictor) if evidence < EVIDENT else (bench, leader)
