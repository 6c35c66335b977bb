"""Recursive Gauss-Newton on a graph's sensitivities, as the per-sample equations of an online identifier.

Each parameter is measured in its own unit, the change that moves the output by its standard deviation, so that
one covariance suits them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array, Sample
from ....blocks.compiling import Program, borrowed, generated
from ....graphs import Graph
from ....graphs.attachments import Estimate, no_advance
from ....graphs.derivatives.parameters import Parameter
from ....graphs.derivatives.sensitivity import in_order, locate
from ....graphs.derivatives.tangents import Tangents
from ....graphs.engine.circuit import Circuit
from ....graphs.engine.tabled import Table, tabled
from ..base import State
from ..covariance import bound, downdate, restart, variance_along
from ..glitches import believable, is_in_doubt, with_doubts
from ..vectors import dot, energy
from .review import blank_ring, keep
from .soundness import load, load_soundly, places_of, rules_of

# The settings, which also hold the running figures.
(_INPUT_ROW, _OUTPUT_ROW, _FORGETTING, _EXTRA_FORGETTING, _STRETCH, _HELD, _SIZE, _CENTRE) = range(8)
(_PEAK, _MEDIAN_ERROR, _LAST_INPUT, _ACTIVITY, _USUAL_ACTIVITY, _SINCE_CHECKPOINT, _GROSS_ERRORS) = range(8, 15)
_COMMON_MISSES, _RARE_MISSES, _LOST, _STRIKES = range(15, 19)

# The state's arrays. Those from SIGNALS on are complex if the signals are.
VALUES, _COVARIANCE, _VECTORS, _PLACES, _RULES, _PARAMETERS, _STEPS, _NODES, _WIDTHS, _ENTRIES, SIGNALS = range(11)
_DIRECTIONS, _REST, _STATES, _WIRES, _TANGENTS, _VECTOR, _MATRIX, RING = range(SIGNALS, SIGNALS + 8)

# The rows of the array of vectors.
_UNITS, _GRADIENT, _GAIN, _PREVIOUS, _ORIGIN, _NEWER_CHECKPOINT, _OLDER_CHECKPOINT = range(7)

_OUTLIER = 6.0
"""An error beyond this many median errors is weighted down."""

_RUNAWAY = 1e3
"""An error this many times the output's largest swing means that the model has gone unstable."""

_GROSS, _PATIENCE = 6.0, 1000
"""An error this many times the output's size is a gap, until such errors outnumber the others by this many."""

_TRUST = 0.1
_CHECKPOINT_SAMPLES = 128
_MOST_STRIKES = 20


class Scales(NamedTuple):
    """What a first stretch of data says about sizes."""

    units: Array
    """For each parameter, the change that moves the output by `size`."""
    size: float
    median_error: float
    state: dict[str, Array]
    """The state in which the stretch starts."""


def _greatest_variance(median_error: float) -> float:
    """The most that a parameter's variance may be, over the noise's, given the relative error.

    A move of δ units has a second-order effect of about δ², which must stay below the error. With more freedom,
    steps run along the curved valleys where blocks trade gain or poles, and leave them.
    """
    return _TRUST / min(median_error, _TRUST)


def usual_error(settings: Array) -> float:
    """The running median of the absolute error, and at least a thousandth of the output's size."""
    return float(max(settings[_MEDIAN_ERROR], 1e-3) * settings[_SIZE])


def is_lost(settings: Array) -> bool:
    """Whether the estimate ran away, and has been held at its origin since."""
    return bool(settings[_LOST])


def begin_record(state: State) -> None:
    """Forget past signals."""
    state[RING][:] = 0
    _clear_signals(state)


def _clear_signals(state: State) -> None:
    """Put the model and its sensitivities at rest."""
    S, T = state[_STATES], state[_TANGENTS]
    for i in range(len(S)):
        S[i] = state[_REST][i]
    for i in range(len(T)):
        for c in range(T.shape[1]):
            T[i, c] = 0


def _fall_back(settings: Array, state: State) -> None:
    """Return to an earlier estimate, at rest; failing that, to the origin; failing that, show the divergence."""
    values, vectors = state[VALUES], state[_VECTORS]
    if settings[_STRIKES] >= 2:
        settings[_LOST] = 1
    earlier = vectors[_ORIGIN if settings[_LOST] else _OLDER_CHECKPOINT]
    for c in range(len(values)):
        values[c] = vectors[_NEWER_CHECKPOINT, c] = vectors[_OLDER_CHECKPOINT, c] = earlier[c]
    load(state[_PARAMETERS], values, state[_PLACES], 0, len(values))
    _clear_signals(state)
    settings[_SINCE_CHECKPOINT] = 0
    settings[_STRIKES] += 1


def _keep_checkpoints(settings: Array, values: Array, vectors: Array) -> None:
    settings[_SINCE_CHECKPOINT] += 1
    if settings[_SINCE_CHECKPOINT] == _CHECKPOINT_SAMPLES:
        for c in range(len(values)):
            vectors[_OLDER_CHECKPOINT, c], vectors[_NEWER_CHECKPOINT, c] = vectors[_NEWER_CHECKPOINT, c], values[c]
        settings[_SINCE_CHECKPOINT] = settings[_STRIKES] = 0


def _is_excited(settings: Array, u: Sample) -> bool:
    """Whether the input has lately been moving by 1 % of what is usual. A far louder input is a fresh start."""
    move, settings[_LAST_INPUT] = abs(u.real + u.imag - settings[_LAST_INPUT]), u.real + u.imag
    settings[_ACTIVITY] += 0.02 * (move - settings[_ACTIVITY])
    if settings[_ACTIVITY] > 30 * settings[_USUAL_ACTIVITY]:
        settings[_USUAL_ACTIVITY] *= 1.1
        settings[_EXTRA_FORGETTING] = 2 / settings[_STRETCH]
    return bool(settings[_ACTIVITY] > 0.01 * settings[_USUAL_ACTIVITY])


def _is_credible(settings: Array, y: Sample, prediction: Sample) -> bool:
    """Whether y is neither a gap nor a sensor's fault."""
    if y != y:
        return False
    swing = abs(prediction.real - settings[_CENTRE]) + abs(prediction.imag)
    usual = settings[_SIZE] * (1 + _OUTLIER * settings[_MEDIAN_ERROR]) + 0.5 * swing
    gross = abs((y - prediction).real) + abs((y - prediction).imag) > _GROSS * usual
    settings[_GROSS_ERRORS] = max(settings[_GROSS_ERRORS] + (1 if gross else -1), 0)
    if settings[_GROSS_ERRORS] > _PATIENCE:
        settings[_GROSS_ERRORS] = 2 * _PATIENCE if gross else settings[_GROSS_ERRORS]
        return True
    return not gross


def _excess(settings: Array, error: float, variance: float, parameters: int) -> float:
    """How many times the error exceeds what is credible, and at least 1.

    Outliers fall anywhere. If a tracker's large errors gather where the input seldom goes, the plant has changed there.
    The rarity of a sample is the variance of its prediction over the mean one.
    """
    excess = abs(error) / (_OUTLIER * settings[_MEDIAN_ERROR] * np.sqrt(1 + variance))
    rarity = variance / (parameters * (1 - settings[_FORGETTING])) if settings[_FORGETTING] < 1 else 0.0
    misses, gain = (_RARE_MISSES, 0.1) if rarity > 1 else (_COMMON_MISSES, 0.01)
    settings[misses] += gain * ((excess > 1) + 1e-30 - settings[misses])
    if rarity > 1 and settings[_RARE_MISSES] > 0.15 + 2 * settings[_COMMON_MISSES]:
        excess /= rarity**2
    return float(max(excess, 1.0))


def _measure(
    settings: Array, values: Array, P: Array, vectors: Array, error: float, forgetting: float, ceiling: float
) -> None:
    """g = P·ψ/(λ/w + ψᵀ·P·ψ);  θ += g·e;  P ← (P − g·ψᵀ·P)/λ, with Huber's weight w."""
    units, gradient, gain = vectors[_UNITS], vectors[_GRADIENT], vectors[_GAIN]
    variance = variance_along(P, gradient, gain)
    if not 0 <= variance < 1e13:  # rounding has taken over, as when the input grows a thousandfold
        restart(P, min(ceiling, 1e4 * ceiling / (1 + energy(gradient))))
        return
    scale = 1 / np.sqrt(forgetting * _excess(settings, error, variance, len(values)) + variance)
    for c in range(len(values)):
        gain[c] *= scale
        values[c] += units[c] * gain[c] * (scale * error)
    downdate(P, gain, 1 / forgetting)


def _carry_states(S: Array, T: Array, widths: Array, first: int, step: Array) -> None:
    """s += ∂s/∂θ·Δθ, as if the new parameters had always held. Otherwise a slow filter makes the steps overshoot."""
    for i in range(len(S)):
        S[i] += dot(T[first + i][: widths[first + i]], step)


def _advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
    """One step, from the sensitivities that `output` left. A complex sample counts as two real ones."""
    values, P, vectors = borrowed(state[VALUES]), borrowed(state[_COVARIANCE]), borrowed(state[_VECTORS])
    keep(state[RING], x)
    doubted, held, size = is_in_doubt(settings, x, prediction), settings[_HELD] + settings[_LOST] > 0, settings[_SIZE]
    excited = _is_excited(settings, believable(settings, x[0]))
    settings[_HELD] = max(settings[_HELD] - 1, 0)
    measured = not doubted and _is_credible(settings, x[1], prediction)
    if measured:
        settings[_PEAK] = max(settings[_PEAK], abs(x[1].real - settings[_CENTRE]) + abs(x[1].imag))
    if not abs(prediction.real - settings[_CENTRE]) + abs(prediction.imag) <= _RUNAWAY * settings[_PEAK]:
        if doubted:  # the input is to blame, not the estimate
            _clear_signals(state)
        else:
            _fall_back(settings, state)
        return
    _keep_checkpoints(settings, values, vectors)
    if not measured:
        return

    error, forgetting = (x[1] - prediction) * (1 / size), 1.0
    if excited:
        grows = (error * error.conjugate()).real > settings[_MEDIAN_ERROR] ** 2
        settings[_MEDIAN_ERROR] = max(settings[_MEDIAN_ERROR] * (1.02 if grows else 1 / 1.02), 1e-9)
        forgetting = min(settings[_FORGETTING], 1 - settings[_EXTRA_FORGETTING])
        settings[_EXTRA_FORGETTING] *= (1 - 1 / settings[_STRETCH]) * (settings[_EXTRA_FORGETTING] > 1e-12)
    ceiling = _greatest_variance(settings[_MEDIAN_ERROR])

    sensitivities, previous = borrowed(state[_TANGENTS])[int(settings[_OUTPUT_ROW])], vectors[_PREVIOUS]
    for c in range(len(values)):
        previous[c] = values[c]
    for part in range(sensitivities.itemsize // 8):
        explained = 0.0
        for c in range(len(values)):
            slope = (sensitivities[c].imag if part else sensitivities[c].real) * (1 / size)
            vectors[_GRADIENT, c] = slope * vectors[_UNITS, c]
            explained += slope * (values[c] - previous[c])
        if explained != explained:  # a sensitivity has overflowed
            _fall_back(settings, state)
            return
        left = 0.0 if held else (error.imag if part else error.real) - explained
        _measure(settings, values, P, vectors, left, 1.0 if part else forgetting, ceiling)
    if forgetting < 1:
        bound(P, vectors[_GAIN], ceiling, ceiling)
    step = vectors[_GAIN]
    for c in range(len(values)):
        step[c] = values[c] - previous[c]
    _carry_states(borrowed(state[_STATES]), borrowed(state[_TANGENTS]), state[_WIDTHS], len(state[_WIRES]), step)
    load_soundly(borrowed(state[_PARAMETERS]), values, previous, borrowed(state[_PLACES]), borrowed(state[_RULES]))


_OUTPUT = f"""
def run(settings, state, x):
    if settings[{_STRIKES}] > {_MOST_STRIKES}:
        return x[0] + 1e300
    P, S, v = state[{_PARAMETERS}], state[{_STATES}], borrowed(state[{_WIRES}])
    v[int(settings[{_INPUT_ROW}])] = x[0]
    tables = state[{_STEPS}], state[{_NODES}], state[{_WIDTHS}], state[{_ENTRIES}], state[{_DIRECTIONS}]
    memory = state[{_TANGENTS}], state[{_VECTOR}], state[{_MATRIX}]
    STEP
    prediction, most = v[int(settings[{_OUTPUT_ROW}])], {_RUNAWAY**2} * settings[{_PEAK}]
    return prediction if abs(prediction.real) + abs(prediction.imag) < most else v[0] + most
"""

# A follower's state is the circuit's wires, its states, and whether it has started.
_FOLLOW = f"""
def run(p, s, x):
    settings, state = p
    wires, rest = len(state[{_WIRES}]), state[{_REST}]
    v, S = borrowed(s)[:wires], borrowed(s)[wires:-1]
    if s[-1] == 0:
        s[-1] = 1
        for i in range(len(S)):
            S[i] = rest[i]
    v[int(settings[{_INPUT_ROW}])] = x
    simulate(state[{_PARAMETERS}], S, v[:, np.newaxis], state[{_STEPS}])
    return v[int(settings[{_OUTPUT_ROW}])]
"""


class GaussNewton:
    """The equations for one graph, and the arrays that they start from."""

    def __init__(self, graph: Graph, parameters: Sequence[Parameter]) -> None:
        self._plan = plan = graph.plan()
        self._circuit = circuit = Circuit([node for stage in plan.stages for node in stage.nodes])
        self._rows = [circuit.row[plan.netlist.wire(tap)] for tap in (*graph.inputs, *graph.outputs)]
        located = in_order(locate(circuit, parameters))
        self._unknowns, self._order = list(located), list(located.values())
        self.parameters = [parameters[index] for index in self._order]
        """The parameters, in the order of the state's `VALUES`."""
        self.names = tuple(map(str, self.parameters))
        self._tangents = Tangents(circuit, self._unknowns)
        self.output = self._tangents.around_step(_OUTPUT)
        self.advance = Program(_advance, reorder=True).compiled
        """Compiled apart from `output`, since it is the same for every graph."""
        follow = generated(_FOLLOW, simulate=tabled(Table(circuit)), borrowed=borrowed, np=np)
        self.estimate = Estimate(follow, no_advance, len(circuit.row) + len(circuit.rest) + 1)

    def start(
        self, u: Array, y: Array, scales: Scales, origin: Array, forgetting: float, stretch: int
    ) -> tuple[Array, State]:
        """The settings and the state for a graph that already fits the warm-up's samples `u` and `y`.

        Their replay then builds up the covariance, with the parameters held. `origin` has the values to fall back on.
        """
        circuit, dtype = self._circuit, complex if np.iscomplexobj(u) else float
        values, known = np.array([parameter.value for parameter in self.parameters]), y[~np.isnan(y)]
        settings = np.zeros(_STRIKES + 1)
        settings[[_INPUT_ROW, _OUTPUT_ROW]] = self._rows
        settings[[_FORGETTING, _EXTRA_FORGETTING, _STRETCH, _HELD]] = forgetting, 2 / stretch, stretch, len(u)
        settings[[_SIZE, _PEAK, _MEDIAN_ERROR]] = scales.size, scales.size, scales.median_error / scales.size
        if len(known):
            settings[_CENTRE], settings[_LAST_INPUT] = np.median(known.real), u[0].real + u[0].imag
            settings[_PEAK] += np.median(np.abs(known.imag)) + abs(settings[_CENTRE])
        moves = np.abs(np.diff(u.real + u.imag))
        settings[_ACTIVITY] = settings[_USUAL_ACTIVITY] = moves.sum() / max(len(moves), 1) or 1e-30
        covariance = _greatest_variance(settings[_MEDIAN_ERROR]) * np.eye(len(values))
        vectors = np.tile(values, (_OLDER_CHECKPOINT + 1, 1))
        vectors[_UNITS], vectors[_ORIGIN] = scales.units[self._order], origin[self._order]
        guards = places_of(circuit, self._unknowns), rules_of(circuit, self._unknowns)
        first = np.concatenate(self._plan.states(scales.state))
        signals = circuit.rest.astype(dtype), first.astype(dtype), np.zeros(len(circuit.row), dtype)
        fixed = (values, covariance, vectors, *guards, circuit.parameters.copy(), *self._tangents.tables(dtype))
        settings = with_doubts(settings, u, y, len(circuit.rest) + 1)
        return settings, (*fixed, *signals, *self._tangents.memory(dtype), blank_ring(stretch, dtype))

    def complex_signals(self, state: State) -> State:
        """The state's arrays from `SIGNALS` on, for complex signals."""
        carried = (array.astype(complex) for array in state[_REST:])
        return (self._tangents.tables(complex)[-1], *carried)
