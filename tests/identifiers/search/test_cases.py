"""`identify` on records as users hold them. The base system is 0.5z⁻¹/(1 − 0.7z⁻¹) applied to u + 0.5u²."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, ColouredNoise, DeadZone, GaussianNoise, Polynomial, Saturation, Spline, Tanh
from blocktap.graphs import hammerstein, load, wiener
from blocktap.identifiers import IdentificationWarning, StructureSearch, identify

pytestmark = pytest.mark.filterwarnings("error")
NOISE = 0.01


def base(u, delay=0):
    return lfilter(np.r_[np.zeros(delay), 0, 0.5], [1, -0.7], u + 0.5 * u**2)


def record(samples=1000, seed=0, system=base):
    random = np.random.default_rng(seed)
    u = random.uniform(-1, 1, samples)
    return u, system(u) + NOISE * random.standard_normal(samples)


def error(fit, system=base, settled=100):
    """On fresh input, against the noise-free output, in noise deviations."""
    u = np.random.default_rng(99).uniform(-1, 1, settled + 1000)
    return np.sqrt(np.mean((fit.predict(u) - system(u))[settled:] ** 2)) / NOISE


@pytest.fixture(scope="module")
def clean():
    return identify(*record())


def test_base_system(clean):
    assert (clean.structure_, clean.delay_, clean.model_["static"].degree) == ("hammerstein", 1, 2)
    np.testing.assert_allclose(clean.model_["linear"].poles(), [0.7], atol=0.002)
    assert error(clean) < 0.2
    assert clean.candidates_[0].structure == "hammerstein"
    assert {"linear", "wiener", "lnl", "nln"} <= {entry.structure for entry in clean.candidates_}
    assert clean.noise_.std == pytest.approx(NOISE, rel=0.1)
    assert not len(clean.outliers_[0])


def test_same_call_same_result_and_quiet_in_a_pipe(clean, capsys):
    assert identify(*record()).parameters_ == clean.parameters_
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e9, 0), (1, 1000)])
def test_units_and_offsets(clean, gain, offset):
    u, y = record()
    fit = identify(u + offset, gain * y + offset)
    np.testing.assert_allclose((fit.predict(u + offset) - offset) / gain, clean.predict(u), atol=1e-5)


@pytest.mark.parametrize("hold", [list, pd.Series, pd.DataFrame, lambda x: x[:, None]])
def test_containers(clean, hold):
    assert identify(*map(hold, record())).parameters_ == clean.parameters_


@pytest.mark.parametrize(("delay", "samples"), [(0, 1000), (20, 1000), (2800, 8000)])
def test_unannounced_delay(delay, samples):
    fit = identify(*record(samples, system=lambda u: base(u, delay)))
    assert fit.delay_ == delay + 1
    assert f"delay {delay + 1}" in str(fit)
    assert error(fit, lambda u: base(u, delay), delay + 100) < 0.25


@pytest.mark.parametrize("lead", [1, 2, 40])
def test_output_that_leads(lead):
    u, y = record()
    with pytest.raises(ValueError, match=f"y leads u by {lead} sample"):
        identify(u[: -lead - 1], y[lead + 1 :])


def test_gaps():
    u, y = record()
    y[np.random.default_rng(1).random(1000) < 0.2] = y[400:500] = np.nan
    assert error(identify(u, y)) < 0.25


def test_bad_records_name_the_cause_and_the_place():
    u, y = record()
    with pytest.raises(ValueError, match=r"'u'.*17"):
        identify(np.where(np.arange(1000) == 17, np.nan, u), y)
    with pytest.raises(ValueError, match="1000 samples and y has 999"):
        identify(u, y[1:])
    with pytest.raises(ValueError, match="transpose"):
        identify(np.array([u, u**2]), y)
    with pytest.raises(ValueError, match=r"constant.*nothing can be learned"):
        identify(np.ones(1000), y)
    with pytest.raises(ValueError, match="at least 20 samples"):
        identify(u[:5], y[:5])


def test_outliers():
    u, y = record()
    y[50::100] += 10
    fit = identify(u, y)
    assert error(fit) < 0.2
    assert fit.outliers_[0].tolist() == list(range(50, 1000, 100))


def test_burst_of_outliers():
    u, y = record()
    y[300:320] = -4
    fit = identify(u, y)
    assert error(fit) < 0.2
    assert fit.outliers_[0].tolist() == list(range(300, 320))


def test_coloured_noise_is_modelled():
    u = record(4000)[0]
    fit = identify(u, base(u) + lfilter([NOISE], [1, -0.9], np.random.default_rng(1).standard_normal(4000)))
    assert isinstance(fit.noise_, ColouredNoise)
    assert error(fit) < 0.4


def test_three_records_in_other_states():
    records = [
        record(samples, seed, lambda u, s=seed: base(u) + 5 * s * 0.7 ** np.arange(len(u)))
        for seed, samples in enumerate([300, 500, 150], 1)
    ]
    fit = identify(*map(list, zip(*records, strict=True)))
    assert fit.structure_ == "hammerstein"
    assert error(fit) < 0.25


def test_reported_score_is_that_of_predict():
    u, y = record(system=lambda u: base(u) + 4 * 0.7 ** np.arange(len(u)))
    fit = identify(u, y)
    run = fit.free_run_
    residual = (y - fit.predict(u, initial=y[: run.initial]))[run.skipped :]
    assert run.rmse == pytest.approx(np.sqrt(np.mean(residual**2)))
    assert f"RMSE {run.rmse:.4g}" in str(fit)


def test_two_level_input():
    u = np.sign(record()[0])
    y = base(u) + NOISE * np.random.default_rng(1).standard_normal(1000)
    assert "a curve at the input could not be seen" in str(fit := identify(u, y))
    with pytest.warns(IdentificationWarning, match="two points only"):
        identify(u, y, "hammerstein")
    assert np.std((fit.predict(u) - base(u))[50:]) < 0.2 * NOISE


@pytest.mark.parametrize("pole", [0, 0.95])
@pytest.mark.parametrize("seed", range(3))
def test_unrelated_output(seed, pole):
    u, y = lfilter([1], [1, -pole], np.random.default_rng(seed).standard_normal((2, 1000)))
    with pytest.warns(IdentificationWarning, match="does not depend"):
        fit = identify(u, y)
    np.testing.assert_allclose(fit.predict(u), y.mean())
    assert str(fit).startswith("No model")


@pytest.mark.parametrize("curve", [lambda u: u + 0.5 * u**2, lambda u: np.sin(4 * u), lambda u: u**5, np.abs])
def test_far_outside_the_training_range(curve):
    fit = identify(*record(system=lambda u: lfilter([0, 0.5], [1, -0.7], curve(u))))
    assert np.abs(fit.predict(np.repeat([5, -5], 100))).max() < 50


def test_plants_that_differ_by_a_moved_gain_print_alike():
    u = record()[0]
    plants = [
        hammerstein(Polynomial([0, g, 0.5 * g]), IIR([0, 0.5 / g], [1, -0.7]), GaussianNoise(NOISE)) for g in (1, 2)
    ]
    first, second = (str(identify(u, plant.simulate(u, seed=0)["y"])) for plant in plants)
    assert first == second


def test_static_system():
    fit = identify(*record(system=lambda u: np.tanh(2 * u)))
    assert fit.delay_ == 0
    assert not any(block.states for block in fit.model_.blocks.values())
    assert str(fit).startswith("Static model")


def test_noise_free_record_is_fitted_exactly():
    u = record()[0]
    assert error(identify(u, base(u))) < 1e-4


def test_echo():
    def system(u):
        return np.tanh(lfilter(np.r_[1, 0.5, np.zeros(16), 0.2], 1, u))

    assert error(identify(*record(3000, system=system)), system) < 0.3


@pytest.mark.parametrize("curve", [Saturation(-0.4, 0.6), DeadZone(0.3), Tanh(width=0.4)], ids=repr)
def test_curve_is_recognised(curve):
    def system(u):
        return lfilter([0, 0.5], [1, -0.7], curve(u))

    fit = identify(*record(2000, system=system))
    assert type(fit.model_["static"]) is type(curve)
    assert error(fit, system) < 0.2


def test_dead_zone_between_two_filters_is_recognised():
    def system(u):
        return lfilter([0, 1, 0.5], [1, -1.2, 0.7], DeadZone(0.1)(lfilter([0.4], [1, -0.6], u)))

    assert isinstance(identify(*record(4000, system=system)).model_["static"], DeadZone)


def test_given_orders_delay_and_family():
    fit = identify(*record(), "hammerstein", orders=2, delay=1, curve="spline")
    assert (len(fit.model_["linear"].a), fit.delay_, type(fit.model_["static"])) == (3, 1, Spline)
    assert error(fit) < 0.3


@pytest.mark.parametrize("name", ["linear", "static"])
@pytest.mark.parametrize("cascade", [hammerstein, wiener])
def test_known_block_comes_back_identical(cascade, name):
    plant = cascade(static=Tanh(3, 0.8, 0.1), linear=IIR([0, 0.5], [1, -0.7]))

    def system(u):
        return plant.simulate(u)["y"]

    fit = identify(*record(system=system), cascade.__name__, known={name: plant[name]})
    assert fit.model_[name] == plant[name]
    assert error(fit, system) < 0.3


def test_earlier_model_as_the_start(clean):
    for start in (clean, hammerstein(Polynomial([0, 1, 0]), IIR([0, 1], [1, -0.5]))):
        fit = identify(*record(seed=1), start=start)
        assert fit.structure_ == "hammerstein"
        assert error(fit) < 0.2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"structure": "weiner"}, "wiener"),
        ({"orders": -1}, "orders"),
        ({"orders": (1, 2)}, "give the structure"),
        ({"curve": "cubic"}, "polynomial"),
        ({"structure": "wiener", "known": {"filter": FIR([1])}}, "linear"),
        ({"start": "wiener"}, "start must be"),
    ],
)
def test_bad_settings_are_refused_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        StructureSearch(**arguments)


def test_attached_to_taps():
    plant, search = wiener(FIR([1, 0.37, -0.58]), Tanh(), GaussianNoise(NOISE)), StructureSearch()
    plant.attach(search, "u", "y")
    plant.simulate(record()[0], seed=0)
    found = search.model_["linear"].coefficients
    np.testing.assert_allclose(found / found[0], [1, 0.37, -0.58], atol=0.005)


def test_result_is_kept_whole(clean, tmp_path):
    u = record()[0]
    clean.model_.save(tmp_path / "model.json")
    np.testing.assert_array_equal(load(tmp_path / "model.json").simulate(u)["y"], clean.predict(u))
    assert str(pickle.loads(pickle.dumps(clean))) == str(clean)
