"""Estimate the state in which a record starts from its first outputs."""

from typing import Any

import numpy as np

from ...blocks import FIR, Median, Network
from ...blocks.arrays import Array, is_complex, rms
from ...graphs import Graph
from ...graphs.derivatives.sensitivity import Sensitivities
from ...graphs.run import read_inputs, read_signals
from .delay import block_means
from .filters import filtered
from .least_squares import minimise
from .objective import SETTLING, Objective, Penalty
from .outliers import MEDIAN_TO_STD, median_distance
from .records import Record, Records, narrowed
from .whitening import Whitener

INITIAL_SAMPLES = 50
"""The outputs from which a fit's own runs start."""

_HORIZON, _FADED = 8192, 1e-4
"""The prior watches the transients for so many samples, or until a chunk adds only this share to each."""

_BEYOND_NOISE = 6
"""In standard deviations, which a short record's second differences tell only roughly."""

_MOST_PAST = 1000
"""With more past inputs of FIR filters to estimate than this, a record starts at rest. They would take minutes, and
only reproduce the outputs that were given."""

_ONLY_NOISE = 2
"""A residual's size over that of its differences. White noise has 0.7, and a transient far more."""

_UNLIKELY = 4
"""How much nearer than the others the model's own rest must be, if it leaves a transient. It may be near by chance."""

_LIVELIER = 1.2
"""By this factor a start may add to an output's deviation. More comes from slow modes that `initial` cannot check."""

_QUIET_SAMPLES, _QUIET = 8, 0.25
"""An input that a controller or a sensor jitters is quiet if so many samples spread by this share of the whole."""


def starts_quietly(inputs: Array) -> bool:
    """Whether a record may start at rest: each input holds still at first."""
    heads = inputs[:, :_QUIET_SAMPLES]
    held = (heads[:, :2] == heads[:, :1]).all(axis=1)
    return heads.shape[1] > 1 and bool(held.all() or (held | (heads.std(axis=1) < _QUIET * inputs.std(axis=1))).all())


def moves_by_itself(inputs: Array, outputs: Array) -> bool:
    """Whether an output changes before any input does, by more than its noise, and about as fast as it does later."""
    held = int(np.argmax(np.append((inputs != inputs[:, :1]).any(axis=0), True)))
    if (half := held // 2) < 2 or held > inputs.shape[1] // 2:
        return False
    for y in outputs:
        changes = np.abs(np.diff(block_means(y, half)))
        noise = median_distance(np.diff(y[~np.isnan(y)], 2)) * MEDIAN_TO_STD / np.sqrt(6)
        if changes[0] > max(_BEYOND_NOISE * noise * np.sqrt(2 / half), rms(changes) / 2):
            return True
    return False


def estimated_state(model: Graph, u: Any, initial: Any, noise: Any = 0.0) -> dict[str, Array]:
    """The starting state that minimises Σ|y − ŷ|²/σ² + Σ|d[k]|²/(k·V), where d is the transient that it adds to ŷ.

    The second sum runs over the future too. It says that at no time scale does a transient much exceed the spread V of
    the output, so what `initial` cannot show stays as it most likely is: at the model's own rest, or where the past
    of an input that is backcast (Box and Jenkins, 1970) leaves it.
    σ is the model's known `noise`, or what this fit leaves if that is more. The states of a `Network` are also taken
    to be of size 1, as `identify` makes them: its curves were shaped for no others, whatever the output shows.
    Of a median of networks, each is fitted to y, or else those that are outvoted at first could start anywhere.
    """
    inputs, samples = read_inputs(u, model.inputs, None)
    y = np.array(read_signals(narrowed(initial), model.outputs, "initial output", gaps=True))
    count = y.shape[1]
    if count > samples:
        raise ValueError(f"initial has {count} samples, but u has only {samples}; give the first few outputs")
    if np.isnan(y).all():
        return {}
    if sum(min(block.states, count) for block in model.blocks.values() if isinstance(block, FIR)) > _MOST_PAST:
        return {}
    if votes := _voting_networks(model):
        of_output = {tap: j for j, taps in enumerate(votes) for tap in taps}
        rows = list(of_output.values())
        model, y, noise = _with_outputs(model, list(of_output)), y[rows], np.resize(noise, len(y))[rows]
    ahead = np.array([signal[: max(count, _HORIZON)] for signal in inputs])
    objective = Objective(
        model, [], Records([Record(ahead[:, :count], y)], model.inputs, model.outputs), [], "all", count
    )
    if not objective.size:
        return {}
    with np.errstate(all="ignore"):
        objective.model.rest = _likely_state(objective, ahead)
        errors, values = _errors(objective, objective.model.rest), (rest := objective.start())
        objective.whiteners = [Whitener.white(1.0)] * len(errors)  # what `initial` does not feel stays as it is
        room = np.where(np.diag(objective.linearised(rest).gram) > 0, np.inf, 0)
        of_networks = [kind == Network.__name__ for _, kind, *_ in objective.model.state_names]
        objective.penalty = Penalty(_precision(objective, rest, ahead, errors) + np.diag(of_networks), rest)
    levels = np.maximum(np.where(errors > 0, 0.03 * errors, 1.0), noise)
    spare = max(1 - len(rest) / objective.counted(), 0.1)
    for _ in range(3):
        objective.whiteners = [Whitener.white(level) for level in levels]
        values = minimise(objective, values, 30, 1e-6, (rest - room, rest + room), damping=1e-6).values
        left = np.array([rms(error) for error in objective.residuals(values)[0]]) / np.sqrt(spare)
        levels = np.maximum(np.maximum(left, noise), 1e-4 * levels)
    return objective.starting_states(values)[0]


def _voting_networks(model: Graph) -> list[tuple[str, ...]]:
    """If each output is a median of networks: the taps that each reads."""
    votes = [model.entries[tap] for tap in model.output_taps.values() if tap in model.entries]
    taps = [sources for block, sources in votes if isinstance(block, Median)]
    are_networks = all(isinstance(model.blocks.get(tap.split("/")[0]), Network) for each in taps for tap in each)
    return taps if are_networks and len(taps) == len(model.outputs) else []


def _with_outputs(model: Graph, taps: list[str]) -> Graph:
    graph = Graph(model.inputs, taps, model.sample_rate)
    for name, (block, sources) in model.entries.items():
        graph.add(name, block, *sources)
    return graph


def _likely_state(objective: Objective, inputs: Array) -> list[Array]:
    """The nearest of the model's own rest, the state after the inputs' likely past, and that after a little of it.

    A past that only fills the delays suits an integrator, which a long one leads astray.
    """
    own, (residuals,) = objective.model.rest, objective.residuals(objective.start())
    long, short = (Sensitivities(objective.graph, [], start, is_complex(inputs)) for start in ("settled", "rest"))
    past = [_backcast(u, min(long.memory(), _HORIZON) + SETTLING + 1) for u in inputs]
    states = long.after(long.at_rest(), past), short.after(short.at_rest(), [u[SETTLING:] for u in past])
    errors, spreads = _UNLIKELY * _errors(objective, own), _LIVELIER * _spreads(objective, own, inputs)
    near = [
        it for it in states if all(_errors(objective, it) < errors) and all(_spreads(objective, it, inputs) <= spreads)
    ]
    leaves_noise = rms(residuals) <= _ONLY_NOISE * rms(np.diff(residuals))
    return min([own] * (leaves_noise or not near) + near, key=lambda state: _errors(objective, state).prod())


def _backcast(u: Array, samples: int) -> Array:
    """An input's expected past: its first value if that is held, or else by its autoregression, run backwards."""
    if (u[:2] == u[0]).all():
        return np.full(samples, u[0])
    a = Whitener.estimated([centred := u[::-1] - u.mean()]).table[-1]
    innovations = np.pad(filtered(a, 1, centred), (0, samples))
    return np.asarray(u.mean() + filtered(1, a, innovations)[: -samples - 1 : -1])


def _errors(objective: Objective, state: list[Array]) -> Array:
    """Each output's RMS error from this state, which becomes the objective's rest."""
    objective.model.rest = state
    return np.array([rms(error) for error in objective.residuals(objective.start())[0]])


def _spreads(objective: Objective, state: list[Array], inputs: Array) -> Array:
    """Each output's standard deviation in a run from this state."""
    objective.model.rest = state
    chunks = objective.model.signals(objective.start(), list(inputs), inputs.shape[1])
    return np.asarray(np.concatenate([signals for _, signals in chunks], axis=1).std(axis=1))


def _precision(objective: Objective, rest: Array, inputs: Array, errors: Array) -> Array:
    """P, such that xᵀ·P·x = Σ|d[k]|²/(k·V) to first order in the state's departure x from `rest`.

    Half of it is for each block's own transient, or else those of parallel blocks could be huge and all but cancel.
    """
    grams, memory = np.zeros((len(errors), len(rest), len(rest))), objective.model.memory()
    variances = _spreads(objective, objective.model.rest, inputs) ** 2 + errors**2
    for chunks in objective.model.chunks(rest, list(inputs), inputs.shape[1]):
        before = grams.diagonal(0, 1, 2).copy()
        for gram, (start, signal, columns, rows) in zip(grams, chunks, strict=True):
            rows = np.nan_to_num(rows / np.sqrt(np.arange(start, start + len(signal)) + 1))
            gram[np.ix_(columns, columns)] += (rows.conj() @ rows.T).real
        if chunks[0].start > memory and (grams.diagonal(0, 1, 2) <= (1 + _FADED) * before).all():
            break
    paths = np.array([path for path, *_ in objective.model.state_names])
    grams *= np.where(paths[:, np.newaxis] == paths, 1.0, 0.5)
    return np.asarray(np.nan_to_num(np.tensordot(1 / np.where(variances > 0, variances, 1), grams, 1)))
