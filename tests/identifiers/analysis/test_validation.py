import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, Delay, Envelope, Gain, Offset, Polynomial, Static, Sum, Tanh, steps, white
from blocktap.graphs import Graph, hammerstein, lnl, parallel, series, wiener
from blocktap.identifiers import RLS, IdentificationWarning, NotFitted, OutputError, identify, validate

G, CUBIC = IIR([1, 0.5], [1, -0.6]), Polynomial([0, 1, 0.2, -0.1])
WIENER, LINEAR = wiener(G, Tanh(2, 2)), series(G, Offset(0))
AMPLIFIER = wiener(FIR([1, 0.3j, 0.1]), Envelope(Polynomial([1, -0.1 + 0.1j])))


def record(plant, seed, samples=1000, pole=0.0, dtype=float):
    u = white(samples, dtype=dtype, seed=2 * seed)
    noise = lfilter([1], [1, -pole], white(samples, 0.05, dtype=dtype, seed=2 * seed + 1))
    return u, plant.simulate(u)["y"] + noise


U, Y = record(WIENER, 0)


def test_the_scores_and_the_whiteness_test_are_the_textbooks():
    y = WIENER.simulate(U)["y"] + (error := white(1000, 0.1, distribution="uniform", seed=5))
    found, ratio = validate(WIENER, U, y), np.linalg.norm(error) / np.linalg.norm(y - y.mean())
    assert_allclose([found.fit, found.nmse], [100 * (1 - ratio), 20 * np.log10(ratio)])
    assert found.rmse == pytest.approx(np.sqrt(np.mean(error**2)))
    e, lags = error - error.mean(), np.arange(1, 21)
    correlations = np.array([e[lag:] @ e[:-lag] for lag in lags]) / (e @ e)
    ljung_box = 1000 * 1002 * np.sum(correlations**2 / (1000 - lags))
    assert found.whiteness.p_value == pytest.approx(stats.chi2.sf(ljung_box, 20))
    assert str(pickle.loads(pickle.dumps(found))).startswith(f"y: fit {found.fit:.2f} %")


@pytest.mark.parametrize(
    ("plant", "pole", "dtype", "gaps"),
    [(WIENER, 0, float, 0), (WIENER, 0.9, float, 0.1), (AMPLIFIER, 0.5j, complex, 0)],
)
def test_p_values_of_a_true_model_are_uniform(plant, pole, dtype, gaps):
    found = []
    for seed in range(100):
        u, y = record(plant, seed, 500, pole, dtype)
        found.append(validate(plant, u, np.where(np.random.default_rng(seed).random(500) < gaps, np.nan, y)))
    assert sum(not it.passed for it in found) <= 10
    for test in ("linear", "nonlinear", "whiteness")[: 2 if pole else 3]:
        assert stats.kstest([getattr(it, test).p_value for it in found], "uniform").pvalue > 0.005
    assert all("noise is coloured" in str(it) for it in found if it.passed and pole)


def test_a_fit_is_not_blamed_for_the_error_that_its_short_record_left():
    plant, start = hammerstein(CUBIC, G), hammerstein(Polynomial([0, 1, 0, 0]), IIR([1, 0], [1, 0]))
    fits = [OutputError(start).fit(*record(plant, seed, 300, 0.5)) for seed in range(30)]
    fresh = [record(plant, 100 + seed, 2000, 0.5) for seed in range(30)]
    assert sum(not validate(fit, *data).passed for fit, data in zip(fits, fresh, strict=True)) <= 4
    assert sum(not validate(fit.model_, *data).passed for fit, data in zip(fits[:10], fresh, strict=False)) >= 6


@pytest.mark.parametrize(
    ("plant", "start", "dynamics", "nonlinearity"),
    [
        (WIENER, LINEAR, False, True),
        (wiener(G, Polynomial([0, 1, 0.004])), LINEAR, False, True),
        (wiener(G, Polynomial([0, 0, 1])), LINEAR, False, True),
        (series(Delay(200), CUBIC, G), series(Delay(200), G, Offset(0)), False, True),
        (AMPLIFIER, series(FIR([1, 0.3j, 0])), False, True),
        (LINEAR, series(FIR([1, 0, 0])), True, False),
        (WIENER, wiener(IIR([1], [1, -0.5]), Tanh(2, 2)), True, False),
        (hammerstein(CUBIC, G), hammerstein(CUBIC, FIR([1, 0, 0])), True, False),
        (lnl(FIR([0.6, 0.3, 0.1]), CUBIC, G), lnl(FIR([0.6, 0.3]), CUBIC, G), True, False),
        (AMPLIFIER, AMPLIFIER.with_blocks({"linear": FIR([1, 0.3j])}), True, False),
        (WIENER, series(FIR([1, 0])), True, True),
    ],
)
def test_it_tells_dynamics_from_nonlinearity(plant, start, dynamics, nonlinearity):
    training, fresh = (record(plant, seed, 2000, 0, complex if plant is AMPLIFIER else float) for seed in (1, 2))
    found = validate(OutputError(start).fit(*training), *fresh)
    assert (found.passed, found.dynamics_remain, found.nonlinearity_remains) == (False, dynamics, nonlinearity)
    assert ("Dynamics remain" in str(found), "Nonlinearity remains" in str(found)) == (dynamics, nonlinearity)


def test_an_echo_is_located_and_a_wrong_gain_is_named():
    assert "300 samples earlier" in str(validate(LINEAR, *record(parallel(G, FIR([0] * 300 + [0.02])), 0)))
    for fault in Gain(1.03), Offset(0.02):
        found = validate(series(WIENER, fault), U, Y)
        assert (found.linear.passed, found.dynamics_remain) == (False, False)
        assert found.findings[0].startswith("A gain or an offset is wrong")


def test_outliers_neither_raise_an_alarm_nor_hide_a_fault():
    y = Y + 10 * (np.arange(1000) % 150 == 70)
    assert validate(WIENER, U, y).passed
    assert validate(wiener(IIR([1, 0.5, 0.03], [1, -0.6]), Tanh(2, 2)), U, y).dynamics_remain


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1000)])
def test_units_and_offsets_do_not_matter(unit, offset):
    model = series(Offset(-offset), Gain(unit), WIENER, Gain(unit), Offset(offset))
    found, usual = validate(model, U / unit + offset, unit * Y + offset), validate(WIENER, U, Y)
    assert_allclose([found.fit, *found.linear, *found.nonlinear], [usual.fit, *usual.linear, *usual.nonlinear], 1e-4)


def test_a_record_that_starts_in_motion():
    slow = series(IIR([0.1], [1, -0.95]))
    u = steps(1500, [-5, 5], hold=100, seed=1)
    u, y = u[450:], slow.simulate(u)["y"][450:] + white(1050, 0.05, seed=0)
    by_default, given = validate(slow, u, y), validate(slow, u, y, initial=y[:30])
    assert 100 < by_default.skipped < 250
    assert "does not start at rest" in str(by_default)
    assert given.skipped == 30
    for found in by_default, given:
        assert found.passed
        assert found.rmse == pytest.approx(0.05, rel=0.05)


def test_a_model_without_error_passes():
    found = validate(wiener(G, Tanh(2 + 1e-12, 2)), U, WIENER.simulate(U)["y"])
    assert found.passed
    assert found.whiteness.passed
    assert validate(series(Gain(0)), np.ones(50), np.zeros(50)).fit == 100


def test_a_real_output_of_a_complex_input():
    detector, u = series(FIR([1, 0.5j]), Static(np.abs)), white(1000, dtype=complex, seed=0)
    y = detector.simulate(u)["y"] + white(1000, 0.05, seed=1)
    assert validate(detector, u, y).passed
    assert validate(detector, u, y + 0.02 * np.roll(u.imag, 3)).dynamics_remain


def test_a_fault_late_in_a_long_record_or_in_one_of_several_is_found():
    u, y = record(WIENER, 3, 100_000)
    assert validate(WIENER, u, y).passed
    y[-10_000:] += 0.05 * u[-10_001:-1] ** 2
    assert validate(WIENER, u, y).nonlinearity_remains
    assert validate(WIENER, [U, u[-3000:], U[:3]], [Y, y[-3000:], Y[:3]]).nonlinearity_remains


def test_several_channels_are_judged_one_by_one():
    def plant(curve):
        graph = Graph(["a", "b"], ["p", "q"]).add("p", G, "a").add("curve", curve, "b")
        return graph.add("late", FIR([0] * 50 + [1e3]), "curve").add("q", Sum("++"), "p", "late")

    u = white(4000, seed=0).reshape(-1, 2)
    y = np.column_stack(list(plant(CUBIC).simulate(u).values())) + [0.1, 100] * white(4000, seed=1).reshape(-1, 2)
    right = validate(plant(CUBIC), u, y)
    assert right.passed
    assert_allclose(right.rmse, [0.1, 100], rtol=0.05)
    wrong = validate(OutputError(plant(Polynomial([0, 1]))).fit(u, y), u, y)
    assert wrong.findings[0].startswith("Nonlinearity remains in q")


def test_the_range_of_inputs_and_of_inner_signals():
    u = white(1000, distribution="uniform", seed=0)
    fit = identify(u, WIENER.simulate(u)["y"] + white(1000, 0.05, seed=1), "wiener")

    def on(fresh):
        return validate(fit, fresh, WIENER.simulate(fresh)["y"] + white(1000, 0.05, seed=2))

    assert on(white(1000, distribution="uniform", seed=3)).left_range is False
    assert on(1.2 * u).ranges["u"].outside == pytest.approx(1 / 6, abs=0.03)
    slower = on(steps(1000, [-1.7, 1.7], seed=0))
    assert {tap: it.left for tap, it in slower.ranges.items()} == {"u": False, "linear": True}
    assert "left the range seen in training" in str(slower)


def test_any_identifier_is_validated_and_can_be_told_its_range():
    rls = RLS(length=12).fit(U, Y)
    fresh = record(WIENER, 1)
    found = validate(rls, *fresh)
    assert (found.nonlinearity_remains, found.left_range) == (True, None)
    assert validate(rls, *fresh, training=U).left_range is False
    assert validate(rls, *fresh, training=[U / 3, U / 2]).left_range is True


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: validate(G, U, Y), "fitted identifier or a graph"),
        (lambda: validate(WIENER, U, Y[:-1]), "1000 samples and y has 999"),
        (lambda: validate(WIENER, U[:5], Y[:5]), "at least 20 samples"),
        (lambda: validate(WIENER, U, Y, initial=Y), "after the start that it leaves out"),
        (lambda: validate(WIENER, [U, U], [Y, Y], initial=Y[:9]), "as many arrays"),
        (lambda: validate(WIENER, U, Y, false_alarm=5), "false_alarm"),
        (lambda: validate(WIENER, U, Y, training=[1, np.nan]), "training must be"),
        (lambda: validate(WIENER, U, Y, training=[]), "training must be"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_identifier_must_be_fitted():
    with pytest.raises(NotFitted):
        validate(OutputError(WIENER), U, Y)


@pytest.mark.parametrize("period", [50, 37.3, 11.1])
def test_harmonics_of_one_sine_are_not_taken_for_coloured_noise(period):
    u = np.sin(2 * np.pi * np.arange(1000) / period)
    for seed, std in enumerate([0.003, 0.01, 0.03, 0.1, 0.2]):
        y = u + u**3 + white(1000, std, seed=seed)
        assert validate(series(Gain(1.75)), u, y).nonlinearity_remains


def test_a_true_model_passes_under_one_sine():
    u, true = np.sin(2 * np.pi * np.arange(1000) / 11.1), series(Polynomial([0, 1, 0, 1]))
    assert sum(validate(true, u, u + u**3 + white(1000, 0.03, seed=seed)).passed for seed in range(100)) >= 90


def test_counts_are_not_outliers():
    rate, passed = wiener(FIR([0.8, 0.5]), Static(lambda x: np.exp(x - 3.5))), []
    for seed in range(10):
        u = white(5000, seed=seed)
        y = np.random.default_rng(seed).poisson(rate.simulate(u)["y"])
        passed.append(validate(rate, u, y).passed)
        assert not validate(series(rate, Gain(0.3)), u, y).passed
    assert sum(passed) >= 9


def under_pi_control(plant, seed, pole, moves, samples=2000):
    """u and y of a loop, and the inverse of its controller."""
    controller = IIR([0.84, -0.8], [1, -1])
    loop = Graph(["r", "d"], ["u", "y"]).add("e", Sum("+-"), "r", "y").add("u", controller, "e")
    loop.add("x", plant, "u").add("y", Sum("++"), "x", "d")
    setpoint = moves * np.repeat(white(8, seed=seed), samples // 8)
    disturbance = lfilter([1], [1, -pole], white(samples, 0.02, seed=1000 + seed))
    run = loop.simulate({"r": setpoint, "d": disturbance + white(samples, 0.01, seed=2000 + seed)})
    return run["u"], run["y"], series(IIR(-controller.a, controller.b))


@pytest.mark.parametrize(("delay", "pole"), [(1, 0), (4, 0), (1, 0.9), (4, 0.99), (1, 1)])
def test_a_true_plant_passes_in_closed_loop_and_a_wrong_one_fails(delay, pole):
    plant, found = IIR([0] * delay + [0.1], [1, -0.95]), []
    for seed in range(20):
        u, y, inverse = under_pi_control(plant, seed, pole, moves=1)
        found.append(validate(series(plant), u, y))
    assert sum(it.passed and "closed loop" in str(it) for it in found) >= 17
    for wrong in series(IIR([0] * delay + [0.2], [1, -0.9])), inverse:
        assert not validate(wrong, u, y).passed


def test_the_inverse_of_a_controller_is_not_passed_as_a_plant():
    u, y, inverse = under_pi_control(IIR([0, 0.1], [1, -0.95]), 0, 0.9, moves=0)
    for logged in y, y.round(3):
        found = validate(inverse, u, logged)
        assert (found.passed, found.hidden_by_feedback) == (False, True)
        assert found.findings[0].startswith("Feedback seems to hide the plant")
    with pytest.warns(IdentificationWarning, match="[Ff]eedback"):
        fit = identify(u, y)
    assert validate(fit, u, y).hidden_by_feedback
    assert validate(inverse, U, inverse.simulate(U)["y"]).passed


@pytest.mark.parametrize("kept", [24, 28, 52])
def test_sparse_readings_get_no_more_tests_than_they_can_tell(kept):
    u, noise = (np.random.default_rng(seed).standard_normal(100) for seed in (0, 1))
    y, rows = np.full(100, np.nan), np.random.default_rng(0).permutation(100)[:kept]
    y[rows] = (u + 0.1 * noise)[rows]
    assert validate(series(FIR([1, 0, 0, 0, 0, 0, 0, 0.01])), u, y).rmse == pytest.approx(0.1, rel=0.4)
