import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from figures import shown  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal

from blocktap.blocks import FIR, IIR, GaussianNoise, Polynomial, Saleh, StateSpace, Tanh, white
from blocktap.graphs import Graph, hammerstein, wiener
from blocktap.identifiers import RLS, OutputError, SavedFit, identify, load, plot_model, validate

U, FRESH = white(600, seed=0), white(400, seed=1)
PLANT = hammerstein(Polynomial([0, 1, 0.4]), IIR([0, 1], [1, -0.6]), GaussianNoise(0.05), sample_rate=50)
Y, FRESH_Y = PLANT.simulate(U, seed=0)["y"], PLANT.simulate(FRESH, seed=1)["y"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


def again(fit, path, **settings):
    fit.save(path, **settings)
    return load(path)


@pytest.mark.parametrize("make", [lambda: identify(U, Y), lambda: OutputError(PLANT).fit(U, Y)])
def test_a_fit_comes_back_and_does_all_that_it_did(make, path):
    fit = make()
    once = again(fit, path)
    for saved in (once, again(once, path), pickle.loads(pickle.dumps(once))):
        assert isinstance(saved, SavedFit)
        assert (str(saved), saved.model_, saved.noise_) == (str(fit), fit.model_, fit.noise_)
        for name in ("parameters_", "standard_errors_", "rmse_", "structure_", "candidates_", "delays_", "free_run_"):
            assert getattr(saved, name, None) == getattr(fit, name, None)
        assert_array_equal(saved.predict(FRESH, FRESH_Y[:20]), fit.predict(FRESH, FRESH_Y[:20]))
        assert_allclose(saved.curve_band("static"), fit.curve_band("static"))
        assert_allclose(saved.response_band("linear"), fit.response_band("linear"))
        assert_allclose(saved.output_band(FRESH), fit.output_band(FRESH))
        assert str(validate(saved, FRESH, FRESH_Y)) == str(validate(fit, FRESH, FRESH_Y))
    assert all(panel.collections for panel in plot_model(once))
    assert OutputError(once).fit(FRESH, FRESH_Y).rmse_ < 0.06


def test_complex_fits_and_those_of_several_channels(path):
    u, plant = white(300, 0.3, dtype=complex, seed=0), wiener(FIR([1, 0.2j]), Saleh(), GaussianNoise(0.01))
    fit = OutputError(plant).fit(u, plant.simulate(u, seed=0)["y"])
    assert_allclose(again(fit, path).output_band(u), fit.output_band(u))
    mixer = Graph(["a", "b"], ["s/0", "s/1"]).add("s", StateSpace(0.5, [[1, 2]], [[1], [3]]), "a", "b")
    u = U.reshape(-1, 2)
    fit = OutputError(mixer).fit(u, np.column_stack([*mixer.simulate(u).values()]) + 0.1 * u[::-1])
    saved = again(fit, path)
    assert (saved.noise_, saved.standard_errors_) == (fit.noise_, fit.standard_errors_)
    assert_allclose(saved.output_band(u).upper, fit.output_band(u).upper)


def test_an_online_identifier_keeps_its_estimate_and_a_fit_may_leave_out_its_bands(path):
    rls = RLS(4).fit(U, Y)
    saved = again(rls, path)
    assert_array_equal([saved.predict(U)[:4], saved.coefficients_], [rls.predict(U)[:4], rls.coefficients_])
    with pytest.raises(ValueError, match="cannot learn"):
        saved.fit(U, Y)
    assert not hasattr(again(OutputError(PLANT).fit(U, Y), path, bands=False), "curve_band")
    document = json.loads(path.read_text())
    del document["fit"]["predictors"]
    assert len(json.dumps(document, indent=1)) < 3000


def test_an_unfitted_identifier_and_a_model_with_unregistered_code_write_nothing(path):
    with pytest.raises(ValueError, match="no model_ yet"):
        OutputError(PLANT).save(path)
    with pytest.raises(ValueError, match="not registered"):
        OutputError(wiener(FIR([1]), lambda x: Tanh()(x))).fit(U, np.tanh(U)).save(path)
    assert not path.exists()


def test_every_damaged_part_of_a_fit_is_refused_by_name(path):
    OutputError(PLANT).fit(U, Y).save(path)
    text = path.read_text()
    whole = json.loads(text)["fit"]
    places = [[key] for key in ("text", "results")] + [["training", "dict", key] for key in whole["training"]["dict"]]
    for *way, key in places:
        for value in (None, "text", [[1.0]], {"record": "not a name", "fields": {}}, {"pairs": [1]}):
            document = part = json.loads(text)
            for step in ("fit", *way):
                part = part[step]
            part[key] = value
            if (key, value) != ("text", "text"):
                path.write_text(json.dumps(document))
                with pytest.raises(ValueError, match=r"cannot load .*fit\.json"):
                    load(path)


IN_A_NEW_PROCESS = """
import sys
from blocktap.graphs import load
try:
    load(sys.argv[1])
except ValueError as error:
    print(error)
import blocktap.identifiers
print(load(sys.argv[1]).samples_)
"""


def test_graphs_load_a_fit_once_the_identifiers_are_imported(path):
    RLS(4).fit(U, Y).save(path)
    printed = subprocess.check_output([sys.executable, "-c", IN_A_NEW_PROCESS, path], text=True, env=os.environ)
    assert "from blocktap.identifiers import load" in printed
    assert printed.split()[-1] == "600"
