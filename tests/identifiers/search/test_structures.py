"""`identify` finds each structure: real, complex and with several channels. The plants are made with SciPy alone."""

import numpy as np
import pandas as pd
import pytest
from effort import thorough
from plants import KINDS, TIERS
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, Envelope, Polynomial, Tanh
from blocktap.graphs import load
from blocktap.identifiers import IdentificationWarning, identify

RANDOM = np.random.default_rng(0)
U = RANDOM.standard_normal((3, 3000))
NOISE = RANDOM.standard_normal((2, 3000))


def nmse(predicted, clean):
    return 10 * np.log10(np.mean(np.abs(predicted - clean)[100:] ** 2) / np.var(clean))


@pytest.mark.thorough
@pytest.mark.parametrize("tier", TIERS)
def test_random_cascades_with_the_structure_given(tier):
    """A sample of benchmarks/battery.py, whose rates need more plants than a test has time for."""
    plants = [KINDS["cascades"](seed, TIERS[tier]) for seed in range(8)]
    fits = [identify(plant.u, plant.y, plant.structure) for plant in plants]
    errors = [plant.error(fit.predict(plant.u_test)) for plant, fit in zip(plants, fits, strict=True)]
    assert sorted(errors)[-2] < TIERS[tier].allowed
    filters = [block for fit in fits for block in fit.model_.blocks.values() if isinstance(block, IIR)]
    assert all(np.abs(block.poles()).max() < 1 for block in filters)


@pytest.mark.parametrize("seed", [0, 1, *thorough(2, 3)])
@pytest.mark.parametrize("kind", KINDS)
def test_random_plants_with_nothing_given(kind, seed, tmp_path):
    plant = KINDS[kind](seed)
    fit = identify(plant.u, plant.y)
    assert fit.structure_ == plant.structure
    assert plant.error(fit.predict(plant.u_test)) < 0.5
    assert "Free-run fit" in str(fit)
    fit.model_.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").blocks == fit.model_.blocks


def test_linear():
    clean = lfilter([0, 0, 1, -1.3], [1, -1.2, 0.5], U[0])
    fit = identify(U[0], clean + 0.05 * NOISE[0])
    assert (fit.structure_, fit.delay_) == ("linear", 2)
    np.testing.assert_allclose(fit.model_["linear"].b, [0, 0, 1, -1.3], atol=0.01)


def test_parallel_branches():
    clean = lfilter([1], [1, -0.8], np.tanh(U[0])) + 0.5 * lfilter([0, 1, -0.7], [1, 0.5], U[0]) ** 2
    fit = identify(U[0], clean + 0.03 * NOISE[0])
    assert fit.structure_ == "parallel"
    assert nmse(fit.predict(U[0]), clean) < -45


def test_feedback():
    y = np.zeros(3000)
    for k in range(2, 3000):
        y[k] = 1.4 * y[k - 1] - 0.8 * y[k - 2] + 0.15 * U[0, k - 1] - 0.1 * y[k - 1] ** 3
    fit = identify(U[0], y + 0.003 * NOISE[0])
    assert fit.structure_ == "feedback"
    assert nmse(fit.predict(U[0]), y) < -50


def test_channels_take_their_names_delays_and_weights_from_the_data():
    u = pd.DataFrame({"flow (l/s)": U[0] + 40, "heat": 1e4 * U[1], "spare": U[2]})
    level = lfilter(np.r_[np.zeros(30), 1], [1, -0.8], np.tanh(U[0])) + lfilter([0, 0.5], [1, -0.3], U[1])
    vapour = 1e-5 * lfilter([1, 0.5], 1, np.tanh(U[0]))
    y = pd.DataFrame({"level": level + 0.3 * NOISE[0], "vapour": vapour + 1e-8 * NOISE[1]})
    fit = identify(u, y)
    assert (fit.model_.inputs, fit.model_.outputs) == (("flow (l_s)", "heat", "spare"), ("level", "vapour"))
    assert fit.delays_ == {("flow (l_s)", "level"): 30, ("heat", "level"): 1, ("flow (l_s)", "vapour"): 0}
    assert (fit.structure_, fit.dropped_) == ("hammerstein", ["spare"])
    predicted = fit.predict(u[["spare", "heat", "flow (l/s)"]])
    assert nmse(predicted[:, 0], level) < -33
    assert nmse(predicted[:, 1], vapour) < -70  # unweighted, the noisy output would blur the shared curve


def test_a_lone_output_column_keeps_its_name_and_an_idle_output_is_its_mean():
    u, y = pd.DataFrame({"a": U[0], "b": U[1]}), U[0] - 2 * U[1] + 0.01 * NOISE[0]
    assert identify(u, pd.Series(y, name="pH"), "linear").model_.outputs == ("pH",)
    fit = identify(u, np.column_stack([y, NOISE[1] + 7]), "linear")
    assert set(fit.delays_) == {("a", "y1"), ("b", "y1")}
    np.testing.assert_allclose(fit.predict(u)[:, 1], 7, atol=0.1)


@pytest.mark.thorough
def test_unrelated_channels():
    with pytest.warns(IdentificationWarning, match="does not depend"):
        fit = identify(U.T, NOISE.T)
    np.testing.assert_allclose(fit.predict(U.T), np.tile(NOISE.mean(axis=1), (3000, 1)))


def amplifier(u, image=0):
    x = lfilter([1, 0.2 - 0.1j], 1, u + image * u.conj())
    return x * (1 - (0.04 - 0.02j) * np.abs(x) ** 2)


BASEBAND, HISS = (U[0] + 1j * U[1]) / 2, 0.003 * (NOISE[0] + 1j * NOISE[1])


@pytest.mark.parametrize("image", [0, 0.03 - 0.02j])
def test_imbalance_is_modelled_only_where_the_data_shows_it(image):
    fit = identify(BASEBAND, amplifier(BASEBAND, image) + HISS)
    assert [name for name in fit.model_.blocks if "image" in name] == ["input_image"] * bool(image)
    assert not image or fit.model_["input_image"].image == pytest.approx(image, abs=1e-3)
    assert np.abs(fit.predict(np.full(20, 20j))).max() < 30


@pytest.mark.parametrize(("gain", "offset"), [(1e-6j, 0), (1, 1000 + 50j), (1, 0.3)])
def test_baseband_units_and_offsets(gain, offset):
    u, clean = gain * BASEBAND + offset, amplifier(BASEBAND) / gain + offset
    assert nmse(identify(u, clean + HISS / gain).predict(u), clean) < -60


@pytest.mark.parametrize(
    "known",
    [{"linear": FIR([1, 0.2 - 0.1j])}, {"static": Envelope(Polynomial([1, 0, -0.04 + 0.02j]))}],
    ids=["filter", "curve"],
)
def test_a_known_block_of_an_amplifier(known):
    fit = identify(BASEBAND, amplifier(BASEBAND) + HISS, "wiener", known=known)
    assert all(fit.model_[name] == block for name, block in known.items())
    np.testing.assert_allclose(np.abs(fit.model_["linear"].coefficients), np.abs([1, 0.2 - 0.1j]), atol=0.01)
    assert nmse(fit.predict(BASEBAND), amplifier(BASEBAND)) < -60


TWO = U[:2].T * [1, 30] + [0.3, 100]
MIXED = lfilter([0, 2], [1, -0.8], np.tanh(TWO[:, 0])) + lfilter([1, 0.5], 1, np.abs(U[1]))


@pytest.mark.parametrize("known", [{"static_u1": Tanh()}, {"linear_u1_y": IIR([0, 2], [1, -0.8])}], ids=str)
def test_a_known_block_among_several_channels(known):
    fit = identify(TWO, MIXED + 0.01 * NOISE[0], "hammerstein", known=known)
    assert all(fit.model_[name] == block for name, block in known.items())
    np.testing.assert_allclose(fit.model_["linear_u1_y"].b, [0, 2], atol=0.01)
    assert nmse(fit.predict(TWO), MIXED) < -55


@pytest.mark.parametrize(
    ("u", "clean", "hiss", "structure"),
    [(TWO, MIXED, 0.01 * NOISE[0], "hammerstein"), (BASEBAND, amplifier(BASEBAND, 0.03), HISS, "wiener")],
    ids=["channels", "complex"],
)
def test_any_fit_is_a_start(u, clean, hiss, structure):
    earlier = identify(u[:500], clean[:500] + 3 * hiss[:500], structure)
    fit = identify(u, 2 * (clean + hiss), start=earlier)
    assert fit.structure_ == structure
    assert nmse(fit.predict(u), 2 * clean) < -55


@pytest.mark.parametrize(
    ("u", "y", "arguments", "message"),
    [
        (BASEBAND, BASEBAND, {"structure": "feedback"}, "complex records, structure"),
        (BASEBAND, BASEBAND, {"curve": "tanh"}, "complex records, curve"),
        (U.T, NOISE.T, {"structure": "lnl"}, "several inputs or outputs, structure"),
        (U.T + 1j, BASEBAND, {}, "one input and one output"),
        (U[:2, :-5].T, (U[0] + U[1])[5:], {}, "y leads u1 by 5 samples"),
    ],
)
def test_what_a_search_cannot_do_is_refused_by_name(u, y, arguments, message):
    with pytest.raises(ValueError, match=message):
        identify(u, y, **arguments)
