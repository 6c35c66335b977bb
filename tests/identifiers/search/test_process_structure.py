"""`identify` finds process models, in seconds. The plants are run by SciPy, on a finer grid."""

import numpy as np
import pandas as pd
import pytest
from effort import on_seeds
from figures import shown  # noqa: F401
from numpy.testing import assert_allclose
from scipy import signal

from blocktap.blocks import IIR, PID, Process, Sum, steps, white
from blocktap.graphs import Graph
from blocktap.identifiers import identify, load, plot_model, validate

RATE, FINE = 0.5, 10
STEP = np.r_[np.zeros(30), np.ones(370)]
STEPS = np.r_[np.zeros(20), steps(1200, [-1, 0, 1], hold=70, seed=0)]

PLANTS = {
    "lag": Process(2.5, [60], 13.4),
    "no dead time": Process(-3e-4, [25]),
    "two lags": Process(400, [90, 25], 47),
    "pair": Process(1.5, [], 5.2, 0.05, 0.3),
    "inverse response": Process(1, [70, 20], 8.6, lead=-40),
    "overshoot": Process(-2, [66, 20], 39, lead=130),
    "integrator": Process(0.02, [16], 9, integrator=True),
}


def record(process, u, seed=0, noise=0.005):
    """Around an operating point."""
    system, dead_time = process.to_continuous()
    b, a, _ = signal.cont2discrete((system.num, system.den), 1 / (RATE * FINE))
    late = np.pad(u.repeat(FINE), (round(dead_time * RATE * FINE), 0))[: len(u) * FINE]
    y = signal.lfilter(b[0], a, late)[::FINE]
    return u + 40, y + 7 * process.gain + white(len(u), noise * y.std(), seed=100 + seed)


def assert_found(fit, truth):
    found = fit.model_["linear"]
    assert (fit.structure_, found.parameters, found.integrator) == ("process", truth.parameters, truth.integrator)
    errors = np.array([error for name, error in fit.standard_errors_.items() if name.startswith("linear.")])
    assert (np.abs(found.parameter_values() - truth.parameter_values()) < 3.5 * errors).all()
    assert (errors < 0.1 * np.abs(truth.parameter_values()) + 0.1 * (truth.parameter_values() == 0)).all()


@pytest.mark.parametrize("u", [STEP, STEPS], ids=["one step", "steps"])
@pytest.mark.parametrize("name", PLANTS)
@on_seeds(2, of=3)
def test_each_form_is_found_with_its_standard_errors(name, u, seed):
    noise = 0.0005 if name == "integrator" else 0.005  # a ramp dwarfs its lag
    assert_found(identify(*record(PLANTS[name], u, seed, noise), "process", sample_rate=RATE), PLANTS[name])


def test_it_competes_where_seconds_are_known_and_prints_in_them(tmp_path):
    u, y = record(PLANTS["two lags"], STEPS)
    index = pd.date_range("2020-01-01", periods=len(u), freq="2s")
    fit = identify(pd.Series(u, index), pd.Series(y, index))
    assert_found(fit, PLANTS["two lags"])
    assert {"linear", "process"} <= {entry.structure for entry in fit.candidates_}
    assert fit.delay_ == 24
    lines = [line.split() for line in str(fit).splitlines() if "±" in line]
    assert [(line[0], line[-1]) for line in lines[1:]] == [("time", "s"), ("time", "s"), ("dead", "s")]
    assert_allclose([float(line[2]) for line in lines[1:]], [90, 25, 47], rtol=0.02)
    assert validate(fit, *record(PLANTS["two lags"], STEPS[::-1] * (np.arange(len(u)) > 20), 1)).fit > 90
    assert plot_model(fit)[0].get_xlabel() == "frequency (Hz)"
    fit.save(tmp_path / "fit.json")
    assert str(load(tmp_path / "fit.json")) == str(fit)
    assert_found(identify(u, y, start=fit, sample_rate=RATE), PLANTS["two lags"])


def test_without_a_rate_it_is_in_samples_and_wins_only_if_it_is_simpler():
    u, y = record(PLANTS["lag"], STEPS)
    fit = identify(u, y, "process")
    assert_found(fit, Process(2.5, [30], 6.7))
    assert "samples" in str(fit)
    assert identify(u, y).structure_ == "linear"


def test_a_plant_that_is_no_process_stays_linear():
    u = white(1000, seed=0)
    y = signal.lfilter([0, 1, -0.5], [1, 0.6], u) + white(1000, 0.01, seed=1)
    assert identify(u, y, sample_rate=RATE).structure_ == "linear"


def test_a_process_without_dead_time_in_a_closed_loop():
    loop = Graph(["r", "d"], ["u", "y"], RATE).add("u", PID(0.8, 0.02), "r", "y").add("x", Process(2, [40]), "u")
    loop.add("slow", IIR([1], [1, -0.95]), "d").add("y", Sum("++"), "x", "slow")
    run = loop.simulate({"r": STEPS, "d": white(len(STEPS), 0.005, seed=1)})
    found = identify(run["u"], run["y"], "process", sample_rate=RATE).model_["linear"]
    assert_allclose([found.gain, found.time_constants[0]], [2, 40], rtol=0.05)
    assert found.dead_time < 0.3


def test_orders_count_its_poles_and_a_delay_is_refused():
    u, y = record(PLANTS["two lags"], STEPS)
    assert len(identify(u, y, "process", orders=1).model_["linear"].time_constants) == 1
    with pytest.raises(ValueError, match="its own dead time"):
        identify(u, y, "process", delay=3)


def test_long_equations_wrap_between_their_terms():
    u = white(3000, seed=0)
    fit = identify(u, signal.lfilter(np.cos(np.arange(20) ** 2), 1, u) + white(3000, 0.01, seed=1), "linear")
    first, *rest = [line for line in str(fit).splitlines() if "[k" in line]
    assert len(rest) >= 3
    assert max(map(len, [first, *rest])) <= 100
    assert all(line[: first.index("=") + 2].isspace() and line.split()[0] in "+-" for line in rest)
