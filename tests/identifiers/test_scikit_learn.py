"""scikit-learn's model selection, run on the identifiers."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from blocktap import identifiers
from blocktap.blocks import FIR, Tanh, white
from blocktap.graphs import wiener
from blocktap.identifiers import RLS, Identifier, KernelRegression, LeastSquaresFIR, OnlineRegression, OutputError

U = white(1200, seed=0)
Y = lfilter([0.2, 1, 0.5, -0.4], 1, U) + white(1200, 0.05, seed=1)
REQUIRED = {"length": 4, "graph": wiener(FIR([1, 0.1, 0]), Tanh())}
KINDS = [kind for kind in map(vars(identifiers).get, identifiers.__all__) if inspect.isclass(kind)]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if issubclass(kind, Identifier)], ids=lambda it: it.__name__)
def test_every_identifier_keeps_its_settings_and_clones(kind):
    arguments = inspect.signature(kind).parameters
    original = kind(**{name: REQUIRED[name] for name, it in arguments.items() if it.default is it.empty})
    assert arguments.keys() <= vars(original).keys()
    assert repr(clone(original)) == repr(original)


def test_a_clone_has_learned_nothing():
    with pytest.raises(ValueError, match="no model_ yet"):
        clone(RLS(4).fit(U, Y)).predict(U)


@pytest.mark.parametrize("identifier", [RLS(4), LeastSquaresFIR(4), OutputError(REQUIRED["graph"])], ids=repr)
def test_cross_validation_scores_the_free_run(identifier):
    split = TimeSeriesSplit(3)
    expected = [
        r2_score(Y[test], clone(identifier).fit(U[train], Y[train]).predict(U[test])) for train, test in split.split(U)
    ]
    assert_allclose(cross_val_score(identifier, U[:, np.newaxis], Y, cv=split), expected)


def test_a_grid_search_finds_the_length_inside_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), LeastSquaresFIR(1))
    search = GridSearchCV(pipeline, {"leastsquaresfir__length": [2, 4, 60]}, cv=TimeSeriesSplit(3))
    assert search.fit(U[:, np.newaxis], Y).best_params_ == {"leastsquaresfir__length": 4}
    assert search.score(U[:, np.newaxis], Y) > 0.99


def test_new_settings_are_checked_and_reach_an_inner_identifier():
    rls = RLS(4).fit(U, Y)
    for bad in ({"length": 0}, {"lenght": 3}, {"length__x": 3}):
        with pytest.raises(ValueError, match="length"):
            rls.set_params(**bad)
    assert rls.score(U, np.where(U > 1, np.nan, Y)) > 0.99
    assert rls.set_params(length=100).warm_up == RLS(100).warm_up
    inner = KernelRegression()
    assert OnlineRegression(inner).set_params(regression__bandwidth=0.3).get_params()["regression__bandwidth"] == 0.3
    assert inner.bandwidth is None
