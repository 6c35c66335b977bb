"""Arbitrary floating-point numbers, from subnormal to the largest, in signals of any short length."""

import inspect

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from robustness.entry_points import ENTRIES
from robustness.outcomes import attempt, numbers_in, unclear

from blocktap.blocks import FIR, IIR, Polynomial, Spline, StateSpace, Tanh
from blocktap.blocks.compiling import generated
from blocktap.graphs import feedback, lnl


def seeded(examples):
    return settings(max_examples=examples, deadline=None, derandomize=True, database=None, phases=[Phase.generate])


def signals(elements, length):
    return arrays(float, length, elements=elements)


USUAL = st.floats(-10, 10)
ELEMENTS = st.sampled_from([USUAL, st.integers(-2, 2).map(float), USUAL | st.floats(-1e50, 1e50), st.floats()])


@st.composite
def records(draw):
    length = draw(st.integers(0, 80))
    return [draw(signals(draw(ELEMENTS), length)) for _ in "uy"]


@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if entry.method == "fit"], ids=str)
@seeded(25)
@given(records())
def test_any_record_is_fitted_or_refused(entry, record):
    def outcome():
        if "x" in entry.parameters:
            return entry.call(x=record[0]).pdf(record[0])
        return numbers_in(entry.call(u=record[0], y=record[1]))

    result, error = attempt(outcome)
    assert not (error and unclear(error))
    assert error or np.isfinite(result).all()


GRAPHS = [
    lnl(FIR([1, 3]), Polynomial([0, 1, 0, 1]), IIR([1], [1, -0.9])),
    feedback(IIR([0, 2], [1, -0.5]), Spline.through([-1, 0, 2], [0, 1, -3])),
    feedback(StateSpace(0.5, 1, 1), Tanh()),
]


@pytest.mark.parametrize("graph", GRAPHS)
@seeded(60)
@given(records())
def test_any_chunk_is_run_or_refused_at_a_sample_and_the_stream_goes_on(graph, chunks):
    stream, accepted, outputs = graph.stream(), [np.empty(0)], [np.empty(0)]
    for chunk in chunks:
        run, error = attempt(lambda chunk=chunk: stream.push(chunk))
        assert not (error and unclear(error, r"at sample \d"))
        if not error:
            accepted.append(chunk)
            outputs.append(run["y"])
    assert np.isfinite(np.concatenate(outputs)).all()
    assert_allclose(np.concatenate(outputs), graph.simulate(np.concatenate(accepted))["y"], rtol=1e-12)


def test_generated_code_has_no_source_to_misread():
    """From Python 3.13, Numba's cache fails on source that does not parse."""
    with pytest.raises(OSError, match="out of bounds"):
        inspect.getsourcelines(generated("def run(x): return x"))


@pytest.mark.parametrize("integrator", [IIR([0, 1], [1, -1]), StateSpace(1, 1, 1)], ids=repr)
def test_the_response_at_a_pole_is_infinite(integrator):
    assert_allclose(np.abs(integrator.frequency_response([0, 0.5])), [np.inf, 0.5])


@pytest.mark.parametrize("unstable", [IIR([0, 1], [1, -2]), StateSpace(2, 1, 1)], ids=repr)
def test_an_impulse_response_that_overflows_is_refused(unstable):
    with pytest.raises(ValueError, match="overflows at sample 1025"):
        unstable.impulse_response(2000)
