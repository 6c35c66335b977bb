import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from blocktap import identifiers
from blocktap.blocks import FIR, GaussianNoise, Tanh, steps, white
from blocktap.graphs import wiener
from blocktap.identifiers import RLS, Identifier, LeastSquaresFIR, OnlineIdentifier, check_identifier

# A value for each argument that some exported identifier requires.
REQUIRED = {"length": 4, "graph": wiener(FIR([1, 0.1, 0]), Tanh())}

EXPORTED = [
    kind
    for _, kind in inspect.getmembers(identifiers, inspect.isclass)
    if issubclass(kind, Identifier) and kind not in (Identifier, OnlineIdentifier, identifiers.SavedFit)
]


def continuous_then_binary():
    u = np.concatenate([white(1500, 0.5, seed=0), steps(500, [-0.5, 0.5], hold=1, seed=0)])
    return u, wiener(FIR([1, 0.4, -0.2]), Tanh(), GaussianNoise(0.01)).simulate(u, seed=0)["y"]


# Identifiers that the default record does not suit: class name, to a function that gives (u, y).
RECORDS = {"NonparametricNLN": continuous_then_binary}


def example(kind):
    arguments = inspect.signature(kind).parameters.values()
    return kind(**{it.name: REQUIRED[it.name] for it in arguments if it.default is it.empty})


@pytest.mark.parametrize("kind", EXPORTED, ids=lambda kind: kind.__name__)
def test_identifier_keeps_the_protocol(kind):
    assert check_identifier(example(kind), *RECORDS.get(kind.__name__, tuple)()) is None


def test_a_broken_identifier_is_caught():
    class Remembers(LeastSquaresFIR):
        fits = 0

        def _fit(self, records):
            self.fits += 1
            super()._fit(records.like([record._replace(y=record.y * self.fits) for record in records]))

    with pytest.raises(ValueError, match="must forget"):
        check_identifier(Remembers(3))


U = np.rint(white(300, 50, seed=0))
Y = np.convolve(U, [2, 1])[:300]


@pytest.mark.parametrize("kind", [RLS, LeastSquaresFIR])
@pytest.mark.parametrize(
    "held",
    [
        list,
        pd.Series,
        pd.DataFrame,
        lambda x: x.astype(np.int16),
        lambda x: x[:, np.newaxis],
        lambda x: [[value] for value in x],
        lambda x: np.repeat(x, 2)[::2],
        lambda x: pd.Series(x, dtype="Int64"),
        np.ma.masked_invalid,
    ],
)
def test_data_as_users_hold_it(kind, held):
    assert_allclose(kind(2).fit(held(U), held(Y)).coefficients_, [2, 1], rtol=1e-6)


@pytest.mark.parametrize("y", [np.ma.masked_greater(Y + 999 * (np.arange(300) == 99), 600), [*Y[:99], None, *Y[100:]]])
def test_masked_and_missing_outputs_are_gaps(y):
    assert_allclose(LeastSquaresFIR(2).fit(U, y).coefficients_, [2, 1])


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        (np.where(np.arange(300) == 7, np.nan, U), Y, "'u' is NaN or masked at sample 7"),
        (U, Y[:-1], "300 samples and y has 299"),
        (U[np.newaxis], Y[np.newaxis], "rows and columns look swapped"),
        ([U, U], [Y, Y[1:]], "in record 1"),
        ([U, U], Y, "2 records"),
        (["a"] * 300, Y, "must hold numbers"),
        ([], [], "at least 1 samples"),
        (np.ones(300), Y, "constant"),
    ],
)
def test_bad_records_are_refused_by_cause(u, y, message):
    with pytest.raises(ValueError, match=message):
        LeastSquaresFIR(2).fit(u, y)
