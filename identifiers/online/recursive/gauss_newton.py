"""Recursive Gauss-Newton on a graph's sensitivities, as the per-sample equations of an online identifier.

Each parameter is measured in its own unit, the change that moves the output by its standard deviation, so that
one covariance suits them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....blocks import Block
from ....blocks.arrays import Array, Sample
from ....blocks.compiling import Program, borrowed, generated, port
from ....graphs import Graph
from ....graphs.attachments import Estimate, no_advance
from ....graphs.derivatives.parameters import Parameter
from ....graphs.derivatives.sensitivity import in_order, locate
from ....graphs.derivatives.tangents import Tangents
from ....graphs.engine.circuit import Circuit
from ....graphs.engine.tabled import Table, tabled
from ..covariance import ROUNDING, bound, downdate, restart, variance_along
from ..glitches import believable, is_suspect, new_screen
from ..learner import State
from ..vectors import distance, dot, energy
from . import guards
from .guards import Output, Settings, huber_weight, is_credible, is_excited, note_error
from .soundness import load, load_soundly, places_of, rules_of

# The state's arrays. Those from SIGNALS on are complex if the signals are.
VALUES, _COVARIANCE, _VECTORS, _INPUTS, _OUTPUTS, _SCREEN, _PLACES, _RULES, _PARAMETERS = range(9)
_STEPS, _NODES, _WIDTHS, _ENTRIES, SIGNALS = range(9, 14)
_DIRECTIONS, _REST, _STATES, _WIRES, _TANGENTS, _VECTOR, _MATRIX = range(SIGNALS, SIGNALS + 7)

# The rows of the array of vectors.
_UNITS, _GRADIENT, _GAIN, _PREVIOUS, _ORIGIN, _NEWER_CHECKPOINT, _OLDER_CHECKPOINT = range(7)

_RUNAWAY = 1e3
"""An error this many times the output's largest swing means that the model has gone unstable."""

_TRUST = 0.1
"""The relative error above which a parameter's variance is at most the noise's: see `_greatest_variance`."""

_RESTARTED = 1e4
"""A covariance that starts again gives the present sample at most this many times the greatest variance."""

_CHECKPOINT_SAMPLES, _LOST, _MOST_FALLBACKS = 128, 2, 20
"""After so many returns with no new checkpoint between them, the estimate is lost, and then it has diverged."""


class Scales(NamedTuple):
    """What a first stretch of data says about sizes."""

    units: Array
    """For each parameter, the change that moves the output by its spread."""
    spreads: Array
    median_errors: Array
    state: dict[str, Array]
    """The state in which the stretch starts."""


def _greatest_variance(median_error: float) -> float:
    """The most that a parameter's variance may be, over the noise's, given the relative error.

    A move of δ units has a second-order effect of about δ², which must stay below the error. With more freedom,
    steps run along the curved valleys where blocks trade gain or poles, and leave them.
    """
    return _TRUST / min(median_error, _TRUST)


def clear_signals(state: State) -> None:
    """Put the model and its sensitivities at rest."""
    S, T = state[_STATES], state[_TANGENTS]
    for i in range(len(S)):
        S[i] = state[_REST][i]
    for i in range(len(T)):
        for c in range(T.shape[1]):
            T[i, c] = 0


def _fall_back(s: Settings, state: State) -> None:
    """Return to an earlier estimate, at rest; failing that, to the origin; failing that, show the divergence."""
    values, vectors = state[VALUES], state[_VECTORS]
    s.is_lost |= s.fallbacks >= _LOST
    earlier = vectors[_ORIGIN if s.is_lost else _OLDER_CHECKPOINT]
    for c in range(len(values)):
        values[c] = vectors[_NEWER_CHECKPOINT, c] = vectors[_OLDER_CHECKPOINT, c] = earlier[c]
    load(state[_PARAMETERS], values, state[_PLACES], 0, len(values))
    clear_signals(state)
    s.since_checkpoint, s.fallbacks = 0, s.fallbacks + 1


def _keep_checkpoints(s: Settings, values: Array, vectors: Array) -> None:
    s.since_checkpoint += 1
    if s.since_checkpoint == _CHECKPOINT_SAMPLES:
        for c in range(len(values)):
            vectors[_OLDER_CHECKPOINT, c], vectors[_NEWER_CHECKPOINT, c] = vectors[_NEWER_CHECKPOINT, c], values[c]
        s.since_checkpoint = s.fallbacks = 0


def _measure(s: Settings, output: Output, state: State, error: float, forgetting: float, least_error: float) -> None:
    """g = P·ψ/(λ/w + ψᵀ·P·ψ);  θ += g·e;  P ← (P − g·ψᵀ·P)/λ.

    w is Huber's weight, times the least of the outputs' noise variances over this one's.
    """
    values, P, vectors = borrowed(state[VALUES]), borrowed(state[_COVARIANCE]), borrowed(state[_VECTORS])
    units, gradient, gain = vectors[_UNITS], vectors[_GRADIENT], vectors[_GAIN]
    variance, noise = variance_along(P, gradient, gain), (output.median_error / least_error) ** 2
    if not 0 <= variance < ROUNDING:  # as when the input grows a thousandfold
        ceiling = _greatest_variance(least_error)
        restart(P, ceiling * min(1, _RESTARTED / (1 + energy(gradient))))
        return
    weight = huber_weight(output, error, variance / noise) if s.screens else 1.0
    scale = 1 / np.sqrt(forgetting * noise / weight + variance)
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
    s, inputs, outputs = borrowed(settings)[0], borrowed(state[_INPUTS]), borrowed(state[_OUTPUTS])
    values, vectors, screen = borrowed(state[VALUES]), borrowed(state[_VECTORS]), borrowed(state[_SCREEN])
    suspected, held, excited = is_suspect(screen, len(inputs), x, prediction), s.held > 0 or s.is_lost, False
    for i in range(len(inputs)):
        excited |= is_excited(inputs[i], believable(screen[i], x[i]))
    s.held, measured, least_error = max(s.held - 1, 0), 0, np.inf
    for j in range(len(outputs)):
        output, y, predicted = outputs[j], x[len(inputs) + j], port(prediction, j)
        is_measured = not suspected and is_credible(s, output, y, predicted)
        output.peak = max(output.peak, distance(y, output.centre)) if is_measured else output.peak
        if not distance(predicted, output.centre) <= _RUNAWAY * output.peak:
            if suspected:  # the input is to blame, not the estimate
                clear_signals(state)
            else:
                _fall_back(s, state)
            return
        if is_measured and excited:
            note_error(output, (y - predicted) * (1 / output.spread))
        measured, least_error = measured | is_measured << j, min(least_error, output.median_error)
    _keep_checkpoints(s, values, vectors)
    if not measured:
        return

    forgetting = due = min(s.forgetting, 1 - s.extra_forgetting) if excited else 1.0
    if excited:
        s.extra_forgetting *= (1 - 1 / s.stretch) * (s.extra_forgetting > 1e-12)
    previous, step = vectors[_PREVIOUS], vectors[_GAIN]
    for c in range(len(values)):
        previous[c] = values[c]
    for j in range(len(outputs)):
        output = outputs[j]
        sensitivities, unit = borrowed(state[_TANGENTS])[output.row], 1 / output.spread
        error = (x[len(inputs) + j] - port(prediction, j)) * unit
        for part in range(sensitivities.itemsize // 8 * (measured >> j & 1)):
            explained = 0.0
            for c in range(len(values)):
                slope = (sensitivities[c].imag if part else sensitivities[c].real) * unit
                vectors[_GRADIENT, c] = slope * vectors[_UNITS, c]
                explained += slope * (values[c] - previous[c])
            if explained != explained:  # a sensitivity has overflowed
                _fall_back(s, state)
                return
            left = 0.0 if held else (error.imag if part else error.real) - explained
            _measure(s, output, state, left, due, least_error)
            due = 1.0
    if forgetting < 1:
        ceiling = _greatest_variance(least_error)
        bound(borrowed(state[_COVARIANCE]), vectors[_GAIN], ceiling, ceiling)
    for c in range(len(values)):
        step[c] = values[c] - previous[c]
    _carry_states(borrowed(state[_STATES]), borrowed(state[_TANGENTS]), state[_WIDTHS], len(state[_WIRES]), step)
    load_soundly(borrowed(state[_PARAMETERS]), values, previous, borrowed(state[_PLACES]), borrowed(state[_RULES]))


def _prediction(state: State, index: int) -> Sample:
    """An output of the model, kept finite."""
    wires, output = state[_WIRES], state[_OUTPUTS][index]
    prediction, most = wires[output.row], _RUNAWAY**2 * output.peak
    return prediction if distance(prediction, 0.0) < most else wires[0] + most


# The model runs when its first output is asked for.
_OUTPUT = f"""
def run(settings, state, x, index=0):
    if settings[0].fallbacks > {_MOST_FALLBACKS}:
        return x[0] + 1e300
    if index > 0:
        return prediction(state, index)
    P, S, v, inputs = state[{_PARAMETERS}], state[{_STATES}], borrowed(state[{_WIRES}]), borrowed(state[{_INPUTS}])
    for number in range(len(inputs)):
        v[inputs[number].row] = x[number] if inputs[number].row else 0
    tables = state[{_STEPS}], state[{_NODES}], state[{_WIDTHS}], state[{_ENTRIES}], state[{_DIRECTIONS}]
    memory = state[{_TANGENTS}], state[{_VECTOR}], state[{_MATRIX}]
    STEP
    return prediction(state, 0)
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
    v[state[{_INPUTS}][0].row] = x
    simulate(state[{_PARAMETERS}], S, v[:, np.newaxis], state[{_STEPS}])
    return v[state[{_OUTPUTS}][0].row]
"""


class GaussNewton:
    """The equations for one graph, and the arrays that they start from. They also hold the code of `spare` blocks."""

    def __init__(self, graph: Graph, parameters: Sequence[Parameter], spare: Sequence[Block] = ()) -> None:
        self._plan = plan = graph.plan()
        self._circuit = circuit = Circuit([node for stage in plan.stages for node in stage.nodes])
        self._rows = [circuit.row.get(plan.netlist.wire(tap), 0) for tap in graph.inputs]  # 0 if no block reads it
        self._rows += [circuit.row[plan.netlist.wire(tap)] for tap in graph.outputs]
        located = in_order(locate(circuit, parameters))
        self._unknowns, self._order = list(located), list(located.values())
        self.parameters = [parameters[index] for index in self._order]
        """The parameters, in the order of the state's `VALUES`."""
        self.names = tuple(map(str, self.parameters))
        self._tangents = Tangents(circuit, self._unknowns, spare=spare)
        self.output = self._tangents.around_step(_OUTPUT, prediction=_prediction)
        self.advance = Program(_advance, reorder=True).compiled
        """Compiled apart from `output`, since it is the same for every graph."""
        follow = generated(_FOLLOW, simulate=tabled(Table(circuit, spare)), borrowed=borrowed, np=np)
        self.estimate = Estimate(follow, no_advance, len(circuit.row) + len(circuit.rest) + 1)

    def start(
        self, u: Array, y: Array, scales: Scales, origin: Array, forgetting: float, stretch: int, screens: bool
    ) -> tuple[Array, State]:
        """The settings and the state for a graph that already fits the warm-up's samples `u` and `y`.

        Their replay then builds up the covariance, with the parameters held. `origin` has the values to fall back on.
        """
        (u, y), circuit, dtype = np.atleast_2d(u, y), self._circuit, complex if np.iscomplexobj(u) else float
        values = np.array([parameter.value for parameter in self.parameters])
        settings = Settings.new(
            screens=screens, forgetting=forgetting, extra_forgetting=2 / stretch, stretch=stretch, held=u.shape[1]
        )
        inputs = guards.input_figures(self._rows[: len(u)], u)
        outputs = guards.output_figures(self._rows[len(u) :], y, scales.spreads, scales.median_errors)
        covariance = _greatest_variance(outputs["median_error"].min()) * np.eye(len(values))
        vectors = np.tile(values, (_OLDER_CHECKPOINT + 1, 1))
        vectors[_UNITS], vectors[_ORIGIN] = scales.units[self._order], origin[self._order]
        rules = places_of(circuit, self._unknowns), rules_of(circuit, self._unknowns)
        first = np.concatenate(self._plan.states(scales.state))
        signals = circuit.rest.astype(dtype), first.astype(dtype), np.zeros(len(circuit.row), dtype)
        ports = inputs, outputs, new_screen(u, y, len(circuit.rest) + 1, screens)
        fixed = (values, covariance, vectors, *ports, *rules, circuit.parameters.copy(), *self._tangents.tables(dtype))
        return settings, (*fixed, *signals, *self._tangents.memory(dtype))

    def complex_signals(self, state: State) -> State:
        """The state's arrays from `SIGNALS` on, for complex signals."""
        carried = (array.astype(complex) for array in state[_REST:])
        return (self._tangents.tables(complex)[-1], *carried)
