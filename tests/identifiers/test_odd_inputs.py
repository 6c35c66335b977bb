"""Real signals in complex types, and inputs with a false sample."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from blocktap.blocks import FIR, Envelope, Polynomial, Tanh, white
from blocktap.graphs import wiener
from blocktap.identifiers import (
    ARX,
    LMS,
    NLMS,
    RLS,
    OutputError,
    RecursiveOutputError,
    StructureSearch,
    Wilcoxon,
    validate,
)

H = [0.2, 1, 0.5]
U = white(4000, seed=0)
Y = lfilter(H, 1, U) + white(4000, 0.02, seed=1)


def with_glitch(sample, size):
    return np.where(np.arange(len(U)) == sample, size, U)


@pytest.mark.parametrize(
    "identifier",
    [StructureSearch("wiener"), OutputError(wiener(FIR([1, 0, 0]), Tanh())), ARX(), RLS(3), Wilcoxon(3)],
    ids=lambda it: type(it).__name__,
)
def test_complex_numbers_without_an_imaginary_part_are_real(identifier):
    u, y = U[:800], np.tanh(Y[:800])
    expected = identifier.fit(u, y).predict(u, initial=y[:20])
    u, y = u + 0j, y + 0j
    predicted = identifier.fit(u, y).predict(u, initial=y[:20])
    assert predicted.dtype == float
    assert_array_equal(predicted, expected)
    assert validate(identifier, u, y, y[:20]).rmse == pytest.approx(np.sqrt(np.mean((y.real - expected)[20:] ** 2)))


@pytest.mark.parametrize("kind", [OutputError, RecursiveOutputError])
def test_a_complex_graph_takes_such_numbers_too(kind):
    fit = kind(wiener(FIR([1 + 0j, 0, 0]), Envelope(Polynomial([1 + 0j, 0, 0])))).fit(U + 0j, Y + 0j)
    assert np.std(fit.predict(U + 0j) - lfilter(H, 1, U)) < 0.005


@pytest.mark.parametrize("kind", [LMS, NLMS, RLS, Wilcoxon])
def test_a_false_input_is_named_as_the_cause_of_divergence(kind):
    u, cause = with_glitch(3000, 1e38), r"u jumps to a size of 1e\+38 at sample 3000"
    with pytest.raises(ValueError, match=cause):
        kind(3).fit(u, Y)
    single = kind(3).fit(u[:2999], Y[:2999])
    single.update(u[2999], Y[2999])
    with pytest.raises(ValueError, match=cause):
        single.update(u[3000], Y[3000])


@pytest.mark.parametrize("size", [1e3, 1e38])
@pytest.mark.parametrize("kind", [LMS, NLMS, RLS, Wilcoxon])
def test_a_false_input_in_the_warm_up_sets_no_default(kind, size):
    assert_allclose(kind(3).fit(with_glitch(30, size), Y).coefficients_, H, atol=0.02)


def test_a_true_impulse_in_the_warm_up_is_kept():
    u = 1e-6 * with_glitch(10, 1e6)[:200]
    assert_allclose(RLS(3).fit(u, lfilter(H, 1, u) + white(200, 1e-4, seed=2)).coefficients_, H, atol=1e-3)


def test_lms_keeps_its_step_after_a_false_input():
    assert_allclose(LMS(3).fit(with_glitch(1000, 1e6), Y).coefficients_, H, atol=0.02)
