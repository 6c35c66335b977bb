"""What the residual tests found in one output, and that in sentences."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from .dependence import SIDE_EFFECT, Evidence, least_of
from .residual import Residual

_LINEAR_SHARES = 0.2, 0.6, 0.2
"""How the linear test spends its false alarms on the gain, the dynamics and far lags."""

_HEADLINES = {
    "gain": "A gain or an offset is wrong",
    "dynamics": "Dynamics remain",
    "nonlinearity": "Nonlinearity remains",
}


CLOSED_LOOP = "The input answers the residual, so the data is from a closed loop. The tests allow for that."
RUNAWAY = "The free run errs far more than y's mean does. If the model is unstable, simulate it inside its loop."
CONTROLLER = (
    "Feedback seems to hide the plant: the model looks like the inverse of a controller, which fits a loop whose "
    "setpoint rests whatever its plant. Move the setpoint, or add a test signal to the input."
)


class OutputTests(NamedTuple):
    """What was found in one output's residual. The last field is what `plot_residuals` draws."""

    whiteness: float
    gain: Evidence
    dynamics: Evidence
    echo: Evidence
    echo_lag: int
    nonlinearity: Evidence
    closed_loop: bool
    residual: Residual

    def linear_parts(self) -> list[float]:
        """The p-values for the gain, the dynamics and far lags, each allowing for the other two."""
        parts = self.gain, self.dynamics, self.echo
        return [least_of(part.p_value, 1 / share) for part, share in zip(parts, _LINEAR_SHARES, strict=True)]


def faults_in(tests: OutputTests, where: str, fails: Callable[[float], bool]) -> Iterator[tuple[str, str]]:
    """The kind of each dependence, the strongest first, and a sentence on it."""
    gain, dynamics, echo = tests.linear_parts()
    suspected = [
        ("gain", gain, tests.gain.share, "has a mean or follows the prediction"),
        ("dynamics", dynamics, tests.dynamics.share, "depends linearly on the input's past"),
        ("dynamics", echo, tests.echo.share, f"follows the input {tests.echo_lag} samples earlier"),
        ("nonlinearity", *tests.nonlinearity, "depends nonlinearly on the input"),
    ]
    found = [fault for fault in suspected if fails(fault[1])]
    # Almost any other fault also moves the best gain, so a wrong gain has to stand out.
    found.sort(key=lambda fault: -fault[2] / (3 if fault[0] == "gain" else 1))
    strongest = max((fault[2] for fault in found), default=0)
    for rank, (kind, p_value, share, symptom) in enumerate(found):
        evidence = f"({stated(p_value)}, {100 * share:.2g} % of its whitened power)"
        if not rank or (kind != "gain" and share >= SIDE_EFFECT * strongest):
            yield kind, f"{_HEADLINES[kind]}{where}: the residual {symptom} {evidence}."
        else:
            yield "side effect", f"It also {symptom} {evidence}, which may be a side effect."


def stated(p_value: float) -> str:
    """A p-value as text."""
    return f"p = {p_value:.2g}" if p_value >= 1e-9 else "p < 1e-09"


def colour_finding(is_white: bool, passed: bool) -> str:
    """A sentence on the residual's autocorrelation, given whether the model passed the other tests."""
    if is_white:
        return "The residual is white."
    if passed:
        return "The residual is not white, so the noise is coloured; that is no fault of the model."
    return "The residual is not white."
