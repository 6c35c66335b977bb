"""`KCCA` on baseband signals, through an amplifier that compresses and turns them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from blocktap.blocks import white
from blocktap.graphs import load
from blocktap.identifiers import KCCA, IdentificationWarning

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

CHANNEL = np.array([1, 0.3 + 0.3j, -0.1j])
U, FRESH = white(3000, 0.5, dtype=complex, seed=0), white(1000, 0.4, dtype=complex, seed=1)
NOISE = white(3000, 0.005, dtype=complex, seed=2)


def amplifier(x):
    return 2j * x / np.sqrt(1 + np.abs(x) ** 2) * np.exp(0.4j * np.abs(x) ** 2)


PLANTS = {
    "wiener": lambda u: amplifier(lfilter(CHANNEL, 1, u)),
    "hammerstein": lambda u: lfilter(CHANNEL, 1, amplifier(u)),
}


def decibels(estimate, truth):
    return 20 * np.log10(np.linalg.norm((estimate - truth)[30:]) / np.linalg.norm(truth[30:]))


@pytest.mark.parametrize("structure", PLANTS)
@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "pca"}, {"method": "ald"}, {"solver": "iterative"}, {"kernel": "polynomial", "degree": 5}],
)
def test_kernel_cca_alone_finds_the_filter_and_the_curve(structure, settings):
    fit = KCCA(9, structure, refine=False, **settings).fit(U, PLANTS[structure](U) + NOISE)
    assert_allclose(fit.coefficients_[:3] / fit.coefficients_[0], CHANNEL, atol=0.005)
    assert decibels(fit.predict(FRESH), PLANTS[structure](FRESH)) < -40


@pytest.mark.parametrize("structure", PLANTS)
def test_the_default_in_any_units_with_a_delay_gaps_and_outliers(structure, tmp_path):
    y = np.roll(PLANTS[structure](U), 25) + NOISE
    y[:25], y[1000:1020], y[150::300] = 0, np.nan, 20j
    fit = KCCA(9, structure).fit(1e3 * U, 1e-3 * y)
    assert fit.outliers_[0].tolist() == list(range(150, 3000, 300))
    fresh = np.roll(PLANTS[structure](FRESH), 25)
    fit.model_.save(tmp_path / "model.json")
    assert decibels(1e3 * load(tmp_path / "model.json").simulate(1e3 * FRESH)["y"], fresh) < -50
    assert decibels(fit.inner_.from_output[40:110], fit.inner_.from_input[40:110]) < -30
    recovered = fit.equaliser_.simulate(1e-3 * fresh)["y"][fit.equaliser_delay_ :]
    assert decibels(recovered / 1e3, FRESH[: len(recovered)]) < -30


def test_an_unrelated_output_is_reported():
    with pytest.warns(IdentificationWarning, match="unrelated"):
        KCCA(5).fit(U, NOISE)
