"""`KCCA` where matching an inverse is not enough, and on long records."""

import numpy as np
import pytest
from effort import on_seeds
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from blocktap.identifiers import KCCA, AdaptiveKCCA, IdentificationWarning

from .setups import MINIMUM_PHASE, RECORDS, nmse, noisy, soft, wiener_record

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

INPUTS = {
    "held": lambda random: np.repeat(random.uniform(-2, 2, 800), 5),
    "uniform": lambda random: random.uniform(-2, 2, 4000),
    "long tails": lambda random: random.standard_t(3, 4000),
}


def hard_driven(u):
    return np.tanh(2 * lfilter([1, 0.6, -0.4], 1, u))


def inputs(name, seed=0):
    return (INPUTS[name](np.random.default_rng(2 * seed + i)) for i in (0, 1))


@pytest.mark.parametrize("name", INPUTS)
def test_a_hard_driven_curve_behind_an_input_that_is_not_gaussian(name):
    u, fresh = inputs(name)
    y = noisy(hard_driven(u), 26, 0)
    fit, plain = (KCCA(3, refine=refine).fit(50 * u + 7, y - 3) for refine in (True, False))
    assert (fit.refined_, plain.refined_) == (True, False)
    errors = [nmse(it.predict(50 * fresh + 7)[3:] + 3, hard_driven(fresh)[3:]) ** 0.5 for it in (fit, plain)]
    assert errors[0] < 0.008 and errors[1] > 0.05
    assert_allclose(fit.inner_.from_input, fit.model_.simulate(50 * u + 7, taps="linear")["linear"], atol=1e-6)


@on_seeds(3, of=5)
def test_the_online_form_names_that_bias(seed):
    u, _ = inputs("long tails", seed)
    with pytest.warns(IdentificationWarning, match="filter is biased.*refine=True"):
        AdaptiveKCCA(3, refine=False).fit(u, noisy(hard_driven(u), 26, seed))


@pytest.mark.parametrize(
    ("name", "curve", "limit"), [("long tails", lambda u: u - u.clip(-0.5, 0.5), 0.01), ("uniform", np.sign, 0.04)]
)
def test_a_hammerstein_curve_that_one_width_cannot_follow(name, curve, limit):
    u, fresh = inputs(name)
    clean, truth = (lfilter([0, 0, *MINIMUM_PHASE], 1, curve(it)) for it in (u, fresh))
    fit = KCCA(15, "hammerstein").fit(u, noisy(clean, 26, 0))
    assert nmse(fit.predict(fresh)[10:], truth[10:]) ** 0.5 < limit
    assert nmse(fit.inner_.from_output[20:-20], fit.inner_.from_input[20:-20]) < 0.01


@on_seeds(3, of=5)
def test_only_true_outliers_are_left_out_of_a_refined_model(seed):
    u, _ = inputs("uniform", seed)
    clean = lfilter([1, 0.15], 1, (u + 0.3) % 1.5)
    y = noisy(clean, 30, seed)
    y[50::200] += 8
    fit = KCCA(15, "hammerstein").fit(u, y)
    assert fit.outliers_[0].tolist() == list(range(50, 4000, 200))
    assert nmse(fit.predict(u)[10:], clean[10:]) ** 0.5 < 0.01


def test_the_papers_experiment_needs_no_refinement():
    assert sum(KCCA(17).fit(*wiener_record(seed, 2000)[::3]).refined_ for seed in range(10)) <= 1


@pytest.mark.parametrize("structure", RECORDS)
def test_long_records_that_are_idle_for_the_most_part_give_a_model_and_an_equaliser(structure):
    u, *_, y = RECORDS[structure](0, 70_000, channel=MINIMUM_PHASE, curve=soft, snr=40)
    idle, y[5000:5100] = np.zeros(80_000), np.nan
    fit = KCCA(8, structure, refine=False).fit([idle, u], [idle, y])
    assert_allclose(
        fit.coefficients_[:4] / fit.coefficients_[0], np.divide(MINIMUM_PHASE, MINIMUM_PHASE[0]), atol=0.005
    )
    recovered = fit.equaliser_.simulate(y[:5000])["y"][fit.equaliser_delay_ :]
    assert nmse(recovered[50:], u[50 : len(recovered)]) < 0.01
