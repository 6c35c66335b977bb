"""An exported FMU passes FMPy's validation, and FMPy simulates it."""

import zipfile

import numpy as np
import pytest
from compiled_c import STRICT, needs_compiler
from numpy.testing import assert_allclose

from blocktap.blocks import IIR, Gain, Sum, Tanh, white
from blocktap.graphs import Graph, feedback, series
from blocktap.graphs.export.building import build, compiler

fmpy = pytest.importorskip("fmpy")
validate_fmu = pytest.importorskip("fmpy.validation").validate_fmu

U = white(200, seed=0)


def simulated(path, inputs, period, every=1):
    times = period * every * np.arange(len(next(iter(inputs.values()))))
    signals = np.rec.fromarrays([times, *inputs.values()], names=["time", *inputs])
    return fmpy.simulate_fmu(str(path), input=signals, stop_time=times[-1], output_interval=period * every)


@needs_compiler
def test_a_model_without_feedthrough_is_on_time_at_any_multiple_of_its_step(tmp_path):
    graph = feedback(IIR([0, 0.2, 0.1], [1, -1.2, 0.5]), Tanh(), sample_rate=30)
    path = graph.export_fmu(tmp_path / "2 tanks.fmu")
    assert validate_fmu(str(path)) == []
    for every in (1, 3):
        expected = graph.simulate(np.repeat(U, every))["y"][::every]
        assert_allclose(simulated(path, {"u": U}, 1 / 30, every)["y"], expected, atol=1e-9)


@needs_compiler
def test_a_model_with_feedthrough_is_a_sample_late_and_its_names_stay_text(tmp_path):
    a, b, y = 'flow <"in"> & out', "température", "y]]>"
    graph = Graph([a, b], [y, a]).add("e", Sum("+-"), a, b).add(y, IIR([1, 0.5], [1, -0.5]), "e")
    path, inputs = graph.export_fmu(tmp_path / "model.fmu"), {a: U, b: U[::-1]}
    assert validate_fmu(str(path)) == []
    result, expected = simulated(path, inputs, 1.0), graph.simulate(inputs)[y]
    assert_allclose(result[y], np.r_[expected[0], expected[:-1]], atol=1e-9)
    assert_allclose(result[f"{a}_output"][1:], U[:-1], atol=1e-9)


@needs_compiler
def test_complex_signals_are_pairs_and_the_sources_compile_cleanly(tmp_path):
    path = series(Gain(2j)).export_fmu(tmp_path / "turn.fmu")
    result = simulated(path, {"u.re": U, "u.im": 0 * U + 1}, 1.0)
    assert_allclose((result["y.re"] + 1j * result["y.im"])[1:], 2j * (U[:-1] + 1j), atol=1e-9)
    with zipfile.ZipFile(path) as archive:
        sources = {it[8:]: archive.read(it).decode() for it in archive.namelist() if it.startswith("sources/")}
    assert build(compiler(), sources, tmp_path, *STRICT, "-shared", "-fPIC").exists()


@needs_compiler
def test_divergence_is_an_error(tmp_path):
    path = series(IIR([0, 1], [1, -1e10])).export_fmu(tmp_path / "model.fmu")
    with pytest.raises(Exception, match="fmi2DoStep failed"):
        simulated(path, {"u": U}, 1.0)


def test_without_a_compiler_there_are_sources_and_a_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    with pytest.warns(UserWarning, match="no C compiler"):
        path = series(Tanh()).export_fmu(tmp_path / "model.fmu")
    assert validate_fmu(str(path)) == []
    assert fmpy.supported_platforms(str(path)) == ["c-code"]
