import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from blocktap.blocks import Delay, Drift, Gain, GaussianNoise, Offset, Process, Tanh, check_block, steps, white
from blocktap.graphs import feedback, series
from blocktap.identifiers import OutputError

RATE, FINE = 2.0, 20
U = white(120, seed=0)

# A process, and its numerator and denominator in s.
CASES = [
    (Process(2, [10], 3.35), [2], [10, 1]),
    (Process(2, 10), [2], [10, 1]),
    (Process(-1, [4, 4], 2), [-1], [16, 8, 1]),
    (Process(3, [0.01, 7], 0.1, lead=-2), [-6, 3], [0.07, 7.01, 1]),
    (Process(1, natural_frequencies=1.5, damping=0.1, dead_time=0.6), [2.25], [1, 0.3, 2.25]),
    (Process(1, natural_frequencies=1, damping=1, lead=3), [3, 1], [1, 2, 1]),
    (Process(1, natural_frequencies=1, damping=2.5, integrator=True), [1], [1, 5, 1, 0]),
    (Process(0.5, dead_time=1.2, integrator=True), [0.5], [1, 0]),
    (Process(0.5, [3], 1, lead=1, integrator=True), [0.5, 0.5], [3, 1, 0]),
    (Process(2, lead=4, integrator=True), [8, 2], [1, 0]),
    (Process(2, [5], 0.3, lead=8), [16, 2], [5, 1]),
    (Process(2, [-40], 0.25), [2], [-40, 1]),
    (Process(2, dead_time=1.5), [2], [1]),
]
each_case = pytest.mark.parametrize(("process", "b", "a"), CASES, ids=[repr(case[0]) for case in CASES])


def output(block, u=U):
    return series(block, sample_rate=RATE).simulate(u)["y"]


@each_case
def test_it_is_exact_for_a_held_input(process, b, a):
    late = np.pad(U.repeat(FINE), (round(process.dead_time * RATE * FINE), 0))[: len(U) * FINE]
    expected = signal.lsim((b, a), late, np.arange(len(late)) / (RATE * FINE), interp=False)[1][::FINE]
    assert_allclose(output(process), expected, atol=1e-10)
    system, dead_time = process.to_continuous()
    assert dead_time == process.dead_time
    assert_allclose(signal.freqresp(system, [0.1, 1])[1], signal.freqresp((b, a), [0.1, 1])[1])


@each_case
def test_it_keeps_the_contract(process, b, a):
    check_block(process.clocked(RATE))


@each_case
def test_its_linear_forms_agree_with_its_run(process, b, a):
    timed, y = process.clocked(RATE), output(process)
    assert_allclose(np.convolve(timed.impulse_response(len(U)), U)[: len(U)], y, atol=1e-10)
    assert_allclose(output(timed.to_scipy()), y, atol=1e-10)
    exported, f = process.to_control(RATE), np.array([0.01, 0.3, 0.9])
    assert exported.dt == 1 / RATE
    assert_allclose(process.frequency_response(f, RATE), exported(np.exp(2j * np.pi * f / RATE)))
    zeros, poles, factor, delay = timed.factored()
    z = np.exp(0.3j)
    assert factor * z**-delay * np.prod(1 - zeros / z) / np.prod(1 - poles / z) == pytest.approx(exported(z))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e3])
def test_slow_lags_in_any_unit_of_time(unit):
    lag, k = 1e5, np.arange(300_000)
    y = series(Process(2, [lag * unit] * 2, 60.5 * unit), sample_rate=1 / unit).simulate(np.ones(len(k)))["y"]
    t = np.maximum(k - 60.5, 0) / lag
    assert_allclose(y, 2 * (1 - (1 + t) * np.exp(-t)), atol=1e-9)


def test_it_closes_a_loop_and_is_linearised():
    process = Process(2, [10, 2], 1.3)
    loop = feedback(series(Tanh(), process), sample_rate=RATE)
    steady = loop.steady_state(0.9)
    assert steady["y"] == pytest.approx(2 * np.tanh(0.9 - steady["y"]))
    forward = process.frequency_response([0.01, 0.1], RATE) / np.cosh(steady["error"]) ** 2
    assert_allclose(loop.linearise(0.9).frequency_response([0.01, 0.1], RATE), forward / (1 + forward))
    chain = series(Offset(1), Gain(3), Delay(3000), process, sample_rate=RATE)
    assert chain.linearise() == Process(6, [10, 2], 1501.3)
    assert chain.to_continuous().dead_time == 1501.3


def test_a_drifting_time_constant_is_exact_at_each_sample():
    lags, expected = np.linspace(2, 20, 101), [0.0]
    for lag in lags[1:]:
        expected.append(1 + (expected[-1] - 1) * np.exp(-1 / lag))
    y = series(Drift(Process(1, [2], 1), Process(1, [20], 1), 0, 100)).simulate(np.ones(101))["y"]
    assert_allclose(y[1:], expected[:-1], atol=1e-12)


def test_it_is_inverted():
    plant = series(Process(2, [10], 1.1), sample_rate=RATE)
    undo = plant.inverse()
    assert_allclose(series(plant, undo).simulate(U)["y"][undo.delay :], U[: -undo.delay], atol=1e-9)


@pytest.mark.parametrize(
    ("truth", "guess"),
    [
        (Process(2, [30], 18.6), Process(1, [10])),
        (Process(2, [30], 0), Process(1, [10], 5)),
        (Process(2, [3], 2), Process(1, [5], 0.5)),
        (Process(-5, [40, 8], 3.2), Process(-1, [20, 5], 10)),
        (Process(1, [], 1.2, 0.2, 0.3, lead=-3), Process(1, [], 0, 0.15, 0.5, lead=0)),
        (Process(0.01, [6], 7.7, integrator=True), Process(0.02, [2], 1, integrator=True)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("first", [0, 250])
def test_output_error_finds_each_coefficient_within_its_standard_error(truth, guess, first):
    u = steps(3000, [-1, 0, 1], hold=110, seed=1)
    y = series(truth, GaussianNoise(0.01), sample_rate=RATE).simulate(u, seed=0)["y"]
    fit = OutputError(series(linear=guess, sample_rate=RATE)).fit(u[first:], y[first:])
    found, errors = fit.model_["linear"].parameter_values(), np.array(list(fit.standard_errors_.values()))
    assert (np.abs(found - truth.parameter_values()) < 4 * errors).all()
    assert (errors < 0.05 * np.maximum(np.abs(found), 1)).all()
    assert fit.rmse_ == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize("guess", [0, 45])
def test_a_far_dead_time_is_found_under_a_white_input(guess):
    u = white(2000, seed=0)
    y = series(Process(3, [100], 30.4), GaussianNoise(0.005)).simulate(u, seed=0)["y"]
    found = OutputError(series(linear=Process(1, [50], guess))).fit(u, y).model_["linear"]
    assert_allclose(found.parameter_values(), [3, 100, 30.4], rtol=0.01)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"time_constants": [1, 2, 3]}, "up to two"),
        ({"time_constants": [0]}, "time_constants must be"),
        ({"natural_frequencies": 1}, "one of each"),
        ({"time_constants": 1, "natural_frequencies": 1, "damping": 1}, "up to two"),
        ({"dead_time": -1}, "dead_time"),
        ({"lead": 1}, "not causal"),
    ],
)
def test_bad_fields_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Process(**fields)
