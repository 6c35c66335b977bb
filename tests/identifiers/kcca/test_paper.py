"""The experiments of Van Vaerenbergh, Vía and Santamaría (2006, 2008). Errors are in dB, averaged over 20 runs."""

from functools import partial

import numpy as np
import pytest

from blocktap.identifiers import KCCA, AdaptiveKCCA

from .setups import (
    BAND_PASS,
    MINIMUM_PHASE,
    MIXED_PHASE,
    decibels,
    distance,
    hammerstein_record,
    nmse,
    signal_distance,
    soft,
    switching_record,
    wiener_record,
)

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

SEEDS = range(20)
PAPER = {"delay": 0, "width": 0.2}
BATCH = PAPER | {"refine": False}
L2 = BATCH | {"regularisation": 1e-4}


def fits(identifier, records):
    for seed in SEEDS:
        record = records(seed)
        yield identifier.fit(record.u, record.y), record


def inner_errors(snr=20, **settings):
    """Of the mean estimate, of the filter's output and of the kernel expansion's."""
    return decibels(
        [signal_distance(estimate, record.inner) for estimate in (fit.inner_.mean, *fit.inner_)]
        for fit, record in fits(KCCA(17, **settings), partial(wiener_record, snr=snr))
    )


@pytest.mark.parametrize("settings", [L2, {}], ids=["paper", "default"])
@pytest.mark.parametrize(("snr", "limits"), [(10, [-14.5]), (20, [-23.5, -32, -18]), (40, [-43])])
def test_inner_signal_against_snr(snr, limits, settings):
    assert np.all(inner_errors(snr, **settings)[: len(limits)] <= limits)


@pytest.mark.parametrize(
    ("settings", "limit"),
    [({"method": "pca"}, -22.5), ({"method": "ald"}, -23), (L2 | {"constraint": "coefficient", "fixed_lag": 8}, -23.5)],
)
def test_other_regularisations_and_a_well_chosen_tap(settings, limit):
    assert inner_errors(**BATCH | settings)[0] <= limit


@pytest.mark.parametrize("settings", [L2 | {"constraint": "coefficient"}, BATCH | {"constraint": "norm"}])
def test_the_baselines_are_far_worse_and_say_so(settings):
    with pytest.warns(UserWarning, match="reaches a correlation of|explains next to none|turns back"):
        assert inner_errors(**settings)[0] >= inner_errors(**L2)[0] + 10


@pytest.mark.parametrize("settings", [L2, {}], ids=["paper", "default"])
def test_wiener_model_on_fresh_samples(settings):
    fresh = wiener_record(100, 2000)
    predictions = [fit.predict(fresh.u) for fit, _ in fits(KCCA(17, **settings), wiener_record)]
    assert decibels(nmse(it, fresh.clean) for it in predictions) <= -28.5
    assert decibels(nmse(it, fresh.y) for it in predictions) <= -18.5


def test_an_input_of_mean_three_costs_nothing():
    def off_centre(seed):
        record = wiener_record(seed, channel=MIXED_PHASE)
        return record._replace(u=record.u + 3)

    assert decibels(distance(fit.coefficients_, MIXED_PHASE) for fit, _ in fits(KCCA(4), off_centre)) <= -35


@pytest.mark.parametrize("settings", [BATCH | {"regularisation": 1e-2}, {}], ids=["paper", "default"])
def test_hammerstein_model_on_fresh_samples(settings):
    fresh, runs = hammerstein_record(100, 2000), fits(KCCA(15, "hammerstein", **settings), hammerstein_record)
    assert decibels(nmse(fit.predict(fresh.u), fresh.clean) for fit, _ in runs) <= -23.5


@pytest.mark.parametrize(
    ("channel", "length", "limit"), [(MINIMUM_PHASE[::-1], 15, -37), (MIXED_PHASE, 31, -37), (BAND_PASS, 31, -26)]
)
def test_hammerstein_channels_of_any_phase_need_no_announcement(channel, length, limit):
    runs = fits(KCCA(length, "hammerstein", refine=False), partial(hammerstein_record, channel=channel))
    assert decibels(distance(fit.coefficients_, channel) for fit, _ in runs) <= limit


@pytest.mark.parametrize(
    ("identifier", "records", "limit"),
    [
        (KCCA(4), partial(wiener_record, channel=MINIMUM_PHASE), -20),
        (KCCA(8), partial(wiener_record, channel=MIXED_PHASE), -17),
        (KCCA(15, "hammerstein"), partial(hammerstein_record, curve=soft), -20.5),
    ],
)
def test_equalisers_on_fresh_samples(identifier, records, limit):
    fresh = records(100, 2000, 30)

    def error(fit):
        return nmse(fit.equaliser_.simulate(fresh.y)["y"][fit.equaliser_delay_ :][50:1900], fresh.u[50:1900])

    assert decibels(error(fit) for fit, _ in fits(identifier, partial(records, samples=1000, snr=30))) <= limit


def adaptive_errors(identifier, records, spans=(slice(2000, 2500),)):
    return decibels(
        [signal_distance(inner[span], record.inner[span]) for span in spans]
        for inner, record in ((fit.inner_.mean, record) for fit, record in fits(identifier, records))
    )


CUBIC = {"delay": 0, "kernel": "polynomial"}
WINDOW = PAPER | {"regularisation": 1e-3}
saturating = partial(wiener_record, samples=2500, curve=np.tanh)
refined_or_not = pytest.mark.parametrize("refine", [False, True])


@pytest.mark.parametrize(
    ("settings", "limit"),
    [(WINDOW, -30), (CUBIC | {"method": "pca"}, -27), (CUBIC | {"method": "ald", "threshold": 1e-4}, -26.5), ({}, -30)],
)
@refined_or_not
def test_adaptive_variants_without_noise(settings, limit, refine):
    assert adaptive_errors(AdaptiveKCCA(17, refine=refine, **settings), partial(saturating, snr=np.inf)) <= limit


def test_from_the_papers_start_the_dictionary_converges_slowest():
    variants = WINDOW, CUBIC | {"method": "pca"}, CUBIC | {"method": "ald", "threshold": 1e-4}
    paper = {"refine": False, "warm_start": False, "outliers": False}
    l2, pca, ald = (
        adaptive_errors(AdaptiveKCCA(17, **paper, **it), partial(saturating, snr=np.inf)) for it in variants
    )
    assert l2 <= -29
    assert pca <= -26
    assert pca + 2 < ald <= -19


@pytest.mark.parametrize("structure", ["wiener", "hammerstein"])
def test_each_setting_of_the_adaptive_form_acts_or_is_refused(structure):
    u, *_, y = saturating(0, samples=600, channel=MINIMUM_PHASE)
    acting = [
        {},
        {"method": "pca"},
        {"method": "pca", "components": 3},
        {"method": "ald"},
        {"method": "ald", "threshold": 0.3},
        {"kernel": "polynomial"},
        {"kernel": "polynomial", "degree": 5},
        {"width": 0.3},
        {"regularisation": 0.1},
        {"window": 50},
        {"refine": False},
        {"warm_start": False},
    ]
    predictions = {AdaptiveKCCA(6, structure, **it).learn(u, y)[-1].round(9) for it in acting}
    assert len(predictions) == len(acting)
    for idle in ({"components": 3}, {"threshold": 0.3}, {"degree": 5}):
        with pytest.raises(ValueError, match=f"{next(iter(idle))} belongs to"):
            AdaptiveKCCA(6, structure, **idle)


@pytest.mark.parametrize(("snr", "limit"), [(10, -11.5), (20, -16), (40, -24)])
@refined_or_not
def test_adaptive_against_snr(snr, limit, refine):
    online = AdaptiveKCCA(4, refine=refine, **WINDOW)
    assert adaptive_errors(online, partial(saturating, snr=snr, channel=MIXED_PHASE)) <= limit


@refined_or_not
def test_online_forward_model_nears_the_noise_floor(refine):
    def error(record):
        return nmse(AdaptiveKCCA(4, refine=refine, **WINDOW).learn(record.u, record.y)[2000:], record.y[2000:])

    assert decibels(error(saturating(seed, channel=MIXED_PHASE)) for seed in SEEDS) <= -18


@pytest.mark.parametrize(
    ("settings", "limits"),
    [
        (CUBIC | {"regularisation": 1e-3}, [-20, -12, -16.5]),
        (CUBIC | {"method": "pca"}, [-20, -12, -16.5]),
        (CUBIC | {"method": "ald", "threshold": 1e-3}, [-20, -12, -14.5]),
        ({}, [-20, -12, -16.5]),
    ],
)
@refined_or_not
def test_tracking_an_abrupt_change(settings, limits, refine):
    spans = slice(750, 1000), slice(1250, 1500), slice(2000, 2500)
    assert np.all(adaptive_errors(AdaptiveKCCA(17, refine=refine, **settings), switching_record, spans) <= limits)


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        (PAPER | {"regularisation": 1e-2}, -18),
        (PAPER | {"method": "pca", "components": 10}, -12.5),
        (PAPER | {"method": "ald"}, -14),
        ({}, -18),
    ],
)
def test_adaptive_hammerstein(settings, limit):
    assert (
        adaptive_errors(AdaptiveKCCA(15, "hammerstein", **settings), partial(hammerstein_record, samples=2500)) <= limit
    )
