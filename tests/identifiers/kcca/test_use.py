"""`KCCA` and `AdaptiveKCCA` with default settings, on records as users have them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from blocktap.graphs import load
from blocktap.identifiers import KCCA, AdaptiveKCCA, IdentificationWarning, SlidingWindowKRLS, check_identifier

from .setups import MINIMUM_PHASE, RECORDS, decibels, distance, nmse, signal_distance, soft, wiener_record

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

both_kinds = pytest.mark.parametrize("kind", [KCCA, AdaptiveKCCA])
both_structures = pytest.mark.parametrize("structure", list(RECORDS))
every_method = pytest.mark.parametrize("method", ["l2", "pca", "ald"])
LIMITS = {KCCA: -33, AdaptiveKCCA: -26}


def record(structure, seed=0, samples=2000, **changes):
    return RECORDS[structure](seed, samples, **{"snr": 30, "channel": MINIMUM_PHASE, "curve": soft} | changes)


def fresh_error(fit, **changes):
    fresh = record(fit.structure, 1, 4000, **changes)
    return decibels([nmse(fit.predict(fresh.u), fresh.clean)])


@both_kinds
@both_structures
@every_method
@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
def test_every_graph_saves_and_loads(kind, structure, method, kernel, tmp_path):
    u, *_, y = record(structure)
    fit = kind(10, structure, method=method, kernel=kernel).fit(u, y)
    assert fresh_error(fit) < -15
    for graph in (fit.model_, fit.inverse_, fit.equaliser_):
        graph.save(tmp_path / "graph.json")
        assert_array_equal(load(tmp_path / "graph.json").simulate(3 * u)["y"], graph.simulate(3 * u)["y"])


@both_kinds
@pytest.mark.parametrize("settings", [{"structure": "hammerstein"}, {"method": "pca"}, {"method": "ald"}])
def test_the_variants_keep_the_protocol(kind, settings):
    assert check_identifier(kind(8, **settings)) is None


@both_kinds
@both_structures
def test_the_inner_signal_and_the_inverse_are_in_the_units_of_the_models_tap(kind, structure):
    u, inner, _, y = record(structure)
    u, y, tap = 5 * u + 3, 0.1 * y - 7, "linear" if structure == "wiener" else "static"
    fit = kind(10, structure).fit(u, y)
    modelled = fit.model_.simulate(u, taps=tap)[tap]
    lag = fit.delay_ * (structure == "hammerstein")
    inverted, late = fit.inverse_.simulate(y)["y"][lag:], slice(1800, 1950)
    assert decibels([signal_distance(modelled, inner)]) < -23
    for estimate in (*fit.inner_, fit.inner_.mean, inverted):
        assert decibels([nmse(estimate[late], modelled[late])]) < -17


@both_kinds
@both_structures
def test_the_equaliser_recovers_the_input(kind, structure):
    u, *_, y = record(structure)
    fit, fresh = kind(10, structure).fit(u + 5, 100 * y), record(structure, 1)
    recovered = fit.equaliser_.simulate(100 * fresh.y)["y"][fit.equaliser_delay_ :]
    assert decibels([nmse(recovered[50:1900], fresh.u[50:1900] + 5)]) < -15


@both_kinds
@both_structures
def test_units_and_offsets_do_not_matter(kind, structure):
    u, *_, y = record(structure)
    plain, odd = kind(10, structure).fit(u, y), kind(10, structure).fit(1e6 * (u + 1000), 1e-6 * (y + 1000))
    assert_allclose(1e6 * odd.predict(1e6 * (u + 1000)) - 1000, plain.predict(u), atol=1e-5)


@both_kinds
@both_structures
@pytest.mark.parametrize(("share", "spoil"), [(0.05, np.nan), (0.2, np.nan), (0.01, 10)])
def test_gaps_and_outliers_cost_little(kind, structure, share, spoil):
    u, *_, y = record(structure)
    fit = kind(10, structure).fit(u, np.where(np.random.default_rng(2).random(len(y)) < share, y + spoil, y))
    assert fresh_error(fit) < LIMITS[kind] + 2
    assert np.isfinite(fit.equaliser_.simulate(y)["y"]).all()


@both_kinds
@both_structures
def test_records_cut_in_mid_transient_give_one_model(kind, structure):
    u, *_, y = record(structure, samples=3000)
    cuts = slice(50, 400), slice(2000, 3000), slice(700, 1500)
    assert fresh_error(kind(10, structure).fit([u[cut] for cut in cuts], [y[cut] for cut in cuts])) < LIMITS[kind]


@both_structures
@pytest.mark.parametrize(("kind", "delay"), [(KCCA, 20), (KCCA, 2800), (AdaptiveKCCA, 20)])
def test_a_delay_is_found(kind, structure, delay):
    channel = np.concatenate([np.zeros(delay), MINIMUM_PHASE])
    u, *_, y = record(structure, samples=8000, channel=channel)
    assert decibels([distance(kind(10, structure).fit(u, y).coefficients_, channel)]) < -25


@both_structures
def test_a_delay_beyond_the_latest_samples_is_reported_and_can_be_given(structure):
    channel = np.concatenate([np.zeros(1000), MINIMUM_PHASE])
    u, *_, y = record(structure, samples=4000, channel=channel)
    with pytest.warns(IdentificationWarning, match="after 1000 samples"):
        AdaptiveKCCA(10, structure).fit(u, y)
    assert decibels([distance(AdaptiveKCCA(10, structure, 1000).fit(u, y).coefficients_, channel)]) < -25


@both_kinds
@both_structures
def test_a_leading_or_unrelated_output_is_reported(kind, structure):
    u, *_, y = record(structure)
    with pytest.warns(IdentificationWarning, match="y leads u by 5 samples"):
        kind(15, structure).fit(u, np.roll(y, -5))
    with pytest.warns(IdentificationWarning, match="unrelated to u"):
        kind(15, structure).fit(u, record(structure, 1).y)


@both_kinds
@pytest.mark.parametrize("curve", [np.square, np.abs, lambda r: np.sin(3 * r)])
def test_a_wiener_curve_with_no_inverse_points_to_identify(kind, curve):
    u, *_, y = record("wiener", curve=curve)
    with pytest.warns(IdentificationWarning, match=r"no inverse.*identify\("):
        kind(4).fit(u, y)


@pytest.mark.parametrize("curve", [np.sign, lambda r: np.maximum(r, 0), lambda r: np.clip(r, -0.5, 0.5)])
def test_flat_parts_of_a_wiener_curve_still_give_the_filter(curve):
    u, *_, y = record("wiener", curve=curve)
    assert decibels([distance(KCCA(4).fit(u, y).coefficients_, MINIMUM_PHASE)]) < -24


@both_kinds
def test_an_even_hammerstein_curve_has_a_model_but_no_equaliser(kind):
    u, *_, y = record("hammerstein", curve=np.square)
    fit = kind(10, "hammerstein").fit(u, y)
    assert decibels([distance(fit.coefficients_, MINIMUM_PHASE)]) < -25
    with pytest.warns(IdentificationWarning, match="the equaliser misses"):
        assert fit.equaliser_


@both_kinds
def test_a_poor_input_is_reported(kind):
    binary, sine = np.sign(record("wiener").u), np.sin(0.3 * np.arange(2000))
    with pytest.warns(IdentificationWarning, match="two points only"):
        kind(10, "hammerstein").fit(binary, lfilter(MINIMUM_PHASE, 1, binary))
    with pytest.warns(IdentificationWarning, match="too few frequencies"):
        kind(10).fit(sine, soft(sine))
    with pytest.raises(ValueError, match="constant"):
        kind(10).fit(np.ones(2000), sine)


@both_kinds
@both_structures
def test_far_beyond_the_training_range_the_model_is_tame(kind, structure):
    u = np.random.default_rng(0).uniform(-1, 1, 2000)
    fit = kind(4, structure).fit(u, np.tanh(2 * u))
    assert 0.5 < fit.predict(np.full(20, 5.0))[-1] < 5


@both_structures
@every_method
def test_the_adaptive_loop_neither_drifts_nor_grows(structure, method):
    u, _, clean, y = record(structure, samples=100_000, snr=20)
    online = AdaptiveKCCA(10, structure, method=method)
    early = (online.learn(u[:20_000], y[:20_000]) - clean[:20_000])[2000:] ** 2
    size = len(pickle.dumps(online))
    late = (online.learn(u[20_000:], y[20_000:]) - clean[20_000:])[-20_000:] ** 2
    assert np.quantile(late, 0.9) < 1.25 * np.quantile(early, 0.9)
    assert late.mean() < np.var(y - clean)
    assert len(pickle.dumps(online)) < size + 100


@both_structures
def test_the_adaptive_loop_survives_silence(structure):
    u, *_, y = record(structure)
    online = AdaptiveKCCA(10, structure).fit(u, y)
    online.partial_fit(np.zeros(100_000), 0.01 * np.random.default_rng(3).standard_normal(100_000))
    assert fresh_error(online.partial_fit(u, y)) < LIMITS[AdaptiveKCCA]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: KCCA(513), "length.*512"),
        (lambda: KCCA(4, "lnl"), "structure.*hammerstein"),
        (lambda: KCCA(4, width=0), "width"),
        (lambda: KCCA(4, method="pca", regularisation=1), "belongs to the method 'l2'"),
        (lambda: KCCA(4, constraint="coefficient", fixed_lag=4), "fixed_lag"),
        (lambda: KCCA(4, constraint="norm", solver="iterative"), "goes only with"),
        (lambda: KCCA(4, fixed_lag=1), "belongs to the constraint 'coefficient'"),
        (lambda: KCCA(4, constraint="norm", regularisation=1), "has no regularisation"),
        (lambda: AdaptiveKCCA(4, forgetting=1.1), "forgetting"),
        (lambda: AdaptiveKCCA(4, kernel="cubic"), "kernel.*polynomial"),
        (lambda: SlidingWindowKRLS(1), "window"),
        (lambda: KCCA(4).equaliser_, "has no equaliser_ yet"),
        (lambda: AdaptiveKCCA(4).equaliser_, "has no equaliser_ yet"),
    ],
)
def test_bad_settings_and_early_use_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("settings", "samples", "scale", "message"),
    [
        ({}, 40, 1, "at least 44 samples"),
        ({}, 500, 0, "y is constant"),
        ({"delay": 490}, 500, 1, "at the delay 490"),
        ({"width": 1e-5}, 2000, 1, "too narrow"),
    ],
)
def test_a_record_that_cannot_serve_is_refused(settings, samples, scale, message):
    u, *_, y = wiener_record(0, samples)
    with pytest.raises(ValueError, match=message):
        KCCA(17, **settings).fit(u, scale * y)


def test_the_equaliser_is_that_of_the_last_fit_and_survives_pickling():
    u, *_, y = record("wiener")
    fit = KCCA(4).fit(u, y)
    first = fit.equaliser_.simulate(y)["y"]
    second = pickle.loads(pickle.dumps(fit.fit(2 * u, y))).equaliser_.simulate(y)["y"]
    assert_allclose(second, 2 * first, atol=1e-6)
