"""One call that says what a model is worth on fresh data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Gain
from ...blocks.arrays import Array, rms
from ...blocks.settings import real
from ...graphs import Graph
from ..core.carrier import without_carrier
from ..core.dependence import reaction
from ..core.identifier import Identifier
from ..core.lead import causal, causal_start, lead_of
from ..core.predictors import predictors_for, uses_model
from ..core.whitening import Whitener
from .alternatives import Alternatives
from .free_run import (
    TESTED_SAMPLES,
    FreeRun,
    forecast_run,
    free_run,
    longest_delay,
    model_of,
    read_for,
    stretches,
    taps_over,
)
from .probes import curves_of
from .ranges import Range, compared, extent, range_finding
from .residual import Residual
from .score_tests import DYNAMICS, GAIN, NONLINEARITY, OutputTests, least_of
from .training import Training

_LEAST_SAMPLES = 20
_ROUNDING = 1e-8
"""A residual below this share of the output's standard deviation is not tested."""

_RUNAWAY = 10
"""Beyond this many standard deviations of y, a residual is no noise, however well an autoregression predicts it."""

_EXACT = 0.01
"""Below this share, a residual may be the mere rounding of a controller's logs."""

_CLOSED_LOOP = "The input answers the residual, so the data is from a closed loop. The tests allow for that."
_DIVERGES = "The free run errs far more than y's mean does. If the model is unstable, simulate it inside its loop."
_CONTROLLER = (
    "Feedback seems to hide the plant: the model looks like the inverse of a controller, which fits a loop whose "
    "setpoint rests whatever its plant. Move the setpoint, or add a test signal to the input."
)


class Verdict(NamedTuple):
    """The chance that a true model gives a residual this suspicious, and whether that is too small to believe."""

    p_value: float
    passed: bool


@dataclass(frozen=True, eq=False)
class Validation:
    """The result of `validate`. Print it to read the findings.

    Attributes:
        fit: 100·(1 − ‖y − ŷ‖/‖y − mean y‖), in percent. This and the next two are arrays for several outputs.
        rmse: The root mean square of y − ŷ.
        nmse: 10·log₁₀(‖y − ŷ‖²/‖y − mean y‖²), in dB.
        skipped: The samples left out at the records' starts: those of `initial`, or of a transient.
        linear, nonlinear: The `Verdict` on each kind of dependence of the residual on the input.
        whiteness: That on the residual's autocorrelation. Coloured noise fails it, and is no fault of the model.
        dynamics_remain, nonlinearity_remains: The diagnosis. A wrong gain or offset is neither, and nor is a
            dependence so much weaker than another that it may be its side effect.
        hidden_by_feedback: Whether the model seems to be the inverse of a controller, and not a plant.
        ranges: The `Range` of each input and of each curve's input; empty if training's is not known.
        findings: All this in sentences.
    """

    fit: Any
    rmse: Any
    nmse: Any
    skipped: int
    whiteness: Verdict
    linear: Verdict
    nonlinear: Verdict
    dynamics_remain: bool
    nonlinearity_remains: bool
    hidden_by_feedback: bool
    ranges: dict[str, Range]
    false_alarm: float
    findings: tuple[str, ...] = field(repr=False)
    inputs: tuple[str, ...] = field(repr=False)
    outputs: dict[str, OutputTests] = field(repr=False)
    sample_rate: float | None = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether the residual shows no dependence on the input. A true model fails with probability `false_alarm`."""
        return self.linear.passed and self.nonlinear.passed and not self.hidden_by_feedback

    @property
    def left_range(self) -> bool | None:
        """Whether the data left the range seen in training; None if that is not known."""
        return any(it.left for it in self.ranges.values()) if self.ranges else None

    def __str__(self) -> str:
        scores = zip(self.outputs, *map(np.atleast_1d, (self.fit, self.rmse, self.nmse)), strict=True)
        lines = [f"{name}: fit {fit:.2f} %, RMSE {rmse:.4g}, NMSE {nmse:.1f} dB" for name, fit, rmse, nmse in scores]
        return "\n".join([*lines, *self.findings])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def validate(
    fit: Any,
    u: Any,
    y: Any,
    initial: Any = None,
    *,
    steps: int | None = None,
    false_alarm: float = 0.05,
    training: Any = None,
) -> Validation:
    """Score a model's free run on fresh records, and test whether its residual still depends on the input.

    The tests allow for coloured and slow noise, drift, noise that grows with the level, gaps, outliers, and feedback
    that they can see. For a fit that has bands they also allow for the uncertainty of its parameters; any other model
    is judged as it stands. Of long records they read 16,384 samples, from all over.

    Args:
        fit: Any fitted identifier, or a graph.
        u, y: One record, or lists of arrays for several. NaN in `y` is a gap.
        initial: The first few outputs, as for `predict`; they are not scored. Without them the run starts at rest,
            and if the record clearly does not, the transient is left out.
        steps: Score the forecast this many samples ahead, in place of the free run. The tests still read the free
            run, unless that is known to diverge.
        false_alarm: How often a true model is not `passed`, and how often white noise is called coloured.
        training: The training input, whose range is compared. A fit that has bands remembers its own.
    """
    model, false_alarm = model_of(fit), real(false_alarm, "false_alarm", above=0, below=1)
    if not (model.inputs and model.outputs):
        raise ValueError(f"validate needs a model with inputs and outputs, but got {model!r}")
    records, starts = read_for(model, u, y, "validate", initial)
    records.require_samples(_LEAST_SAMPLES, "validate")
    records.require_substance("validate")
    lead, noise = lead_of(fit), getattr(fit, "_slow_noise", 0.0)
    kept: Training | None = getattr(fit, "training_", None)
    starts, ahead = [causal_start(model, start, lead) for start in starts], list[FreeRun]()
    if steps is not None:
        predictors = fit._predictors() if isinstance(fit, Identifier) else predictors_for(model)
        ahead = [forecast_run(model, predictors, *it, steps) for it in zip(causal(records, lead), starts, strict=True)]
    if ahead and not uses_model(predictors):
        model, kept, taps, runs = _silent(model), None, list(model.inputs), ahead
    else:
        records = causal(without_carrier(fit, records), lead)
        taps = list(dict.fromkeys([*model.inputs, *curves_of(model).values()]))
        runs = [free_run(model, *pair, taps, noise) for pair in zip(records, starts, strict=True)]
    scored = records.like([run.record._replace(y=run.error) for run in runs])
    scored.require_samples(_LEAST_SAMPLES, "validate, after the start that it leaves out,")
    rmse, spread = _sizes(runs)
    outputs = _tested(model, kept, stretches(runs, longest_delay(model)), rmse <= _ROUNDING * spread)
    extents = _training_extents(model, kept, training, taps)
    ranges = {tap: compared(it, [run.taps[tap][run.skipped :] for run in runs]) for tap, it in extents.items()}

    def verdict(p_values: Sequence[float], tests: int) -> Verdict:
        p_value = least_of(min(p_values), len(outputs))
        return Verdict(p_value, least_of(p_value, tests) >= false_alarm)

    def fails(p_value: float) -> bool:
        return not verdict([p_value], 2).passed

    whiteness = verdict([tests.whiteness for tests in outputs.values()], 1)
    linear = verdict([min(tests.linear_parts()) for tests in outputs.values()], 2)
    nonlinear = verdict([tests.nonlinearity.p_value for tests in outputs.values()], 2)
    places = {name: f" in {name}" if len(outputs) > 1 else "" for name in outputs}
    faults = [fault for name, tests in outputs.items() for fault in tests.faults(places[name], fails)]
    kinds, findings = {kind for kind, _ in faults}, [sentence for _, sentence in faults]
    if (rmse > _RUNAWAY * spread)[spread > 0].any():
        linear = Verdict(0.0, False)
        findings.insert(int(GAIN in kinds), _DIVERGES)
    is_exact = bool((rmse <= _EXACT * spread).all())
    if hidden := getattr(fit, "hidden_by_feedback_", False) or (is_exact and _inverts_a_controller(model, runs)):
        findings.insert(0, _CONTROLLER)
    if not findings:
        findings.append("No dynamics or nonlinearity remain: the residual does not depend on the input.")
        findings += [_CLOSED_LOOP] * any(tests.closed_loop for tests in outputs.values())
    excuse = ", so the noise is coloured; that is no fault of the model" * (linear.passed and nonlinear.passed)
    findings += [f"The residual is {'white' if whiteness.passed else 'not white' + excuse}.", range_finding(ranges)]
    skipped = sum(max(run.skipped - lead, 0) for run in runs)
    if ahead:
        findings.insert(0, _forecast_finding(ahead, int(steps or 1)))
        (rmse, spread), skipped = _sizes(ahead), sum(run.skipped for run in ahead)
    elif skipped and initial is None:
        findings.append(f"The data does not start at rest, so {skipped} samples of transient are left out.")
    with np.errstate(all="ignore"):
        ratio = np.where(rmse > 0, rmse / spread, 0)
        percent, rmse, nmse = (
            it if len(it) > 1 else it.item() for it in (100 * (1 - ratio), rmse, 20 * np.log10(ratio))
        )
    return Validation(
        fit=percent,
        rmse=rmse,
        nmse=nmse,
        skipped=skipped,
        whiteness=whiteness,
        linear=linear,
        nonlinear=nonlinear,
        dynamics_remain=DYNAMICS in kinds,
        nonlinearity_remains=NONLINEARITY in kinds,
        hidden_by_feedback=hidden,
        ranges=ranges,
        false_alarm=false_alarm,
        findings=tuple(findings),
        inputs=model.inputs,
        outputs=outputs,
        sample_rate=model.sample_rate,
    )


def _sizes(runs: list[FreeRun]) -> tuple[Array, Array]:
    """For each output, the root mean square of the error, and y's standard deviation over the same samples."""
    errors, outputs = np.hstack([run.error for run in runs]), np.hstack([run.record.y for run in runs])
    scored = [y[~np.isnan(error)] for y, error in zip(outputs, errors, strict=True)]
    return np.array([*map(rms, errors)]), np.array([rms(y - y.mean()) if len(y) else 0.0 for y in scored])


def _silent(model: Graph) -> Graph:
    """A graph with the model's ports, whose outputs are 0."""
    zero = "z" * (1 + max(map(len, model.inputs + model.outputs)))  # a name that no port has
    return Graph(model.inputs, dict.fromkeys(model.outputs, zero), model.sample_rate).add(
        zero, Gain(0), model.inputs[0]
    )


def _forecast_finding(runs: list[FreeRun], steps: int) -> str:
    changes = np.hstack([(y - np.roll(y, steps, axis=1) + 0 * error) for (_, y), _, error, _ in runs])
    repeating = ", ".join(f"{rms(change):.4g}" for change in changes)
    return f"The scores are of the forecast with steps={steps}. Repeating the last known output has RMSE {repeating}."


def _tested(model: Graph, kept: Training | None, pieces: list[FreeRun], exact: Array) -> dict[str, OutputTests]:
    parameters, factor = (kept.parameters, kept.output_factor) if kept else ([], np.empty((0, 0)))
    alternatives = cache(partial(Alternatives, model, parameters, pieces))
    (u, y), _, longest, _ = max(pieces, key=lambda piece: piece.record.samples)
    found = {}
    for i, name in enumerate(model.outputs):
        errors, inputs = [it.error[i] * (not exact[i]) for it in pieces], [it.record.u for it in pieces]
        residual = Residual(errors, inputs, np.concatenate([it.taps[name] for it in pieces]))
        closed_loop = not exact[i] and any(reaction(row, longest[i].real, y[i].real) for row in u.real)
        regressors = [alternatives(closed_loop).regressors(piece, i, residual) for piece in pieces]
        found[name] = OutputTests(residual, regressors, factor, closed_loop)
    return found


def _inverts_a_controller(model: Graph, runs: list[FreeRun]) -> bool:
    """Whether u is not white, and the model answers a step of it at once and then returns to where it was.

    In a loop whose setpoint rests, y = −u/controller holds exactly, whatever the plant.
    """
    u = max((run.record.u for run in runs), key=np.size)[:, :TESTED_SAMPLES].T
    if u.shape[1] > 1 or len(model.outputs) > 1 or not Whitener.estimated([u[:, 0] - u.mean()]).order:
        return False
    try:
        before, after = (model.simulate(0 * u + u.mean() + step)[model.outputs[0]] for step in (0, u.std()))
    except ValueError:  # it overflows
        return False
    response = np.abs(after - before)
    return bool(response[0] > response.max() / 2 and response[-1] < _EXACT * response[0])


def _training_extents(
    model: Graph, kept: Training | None, training: Any, taps: list[str]
) -> dict[str, tuple[float, float]]:
    if training is None:
        return {tap: kept.tap(tap).extent for tap in taps} if kept else {}
    try:
        signals = taps_over(model, training, taps)
    except ValueError as error:
        raise ValueError(f"training must be the input to which the model was fitted: {error}") from None
    if not len(signals[taps[0]]):
        raise ValueError("training must be the input to which the model was fitted, but is empty")
    return {tap: extent(signal) for tap, signal in signals.items()}
