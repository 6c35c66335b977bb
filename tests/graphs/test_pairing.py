"""Nothing is paired by position, or mixed, in silence: columns, switches and shared identifiers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from compilations import compilations
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from blocktap import blocks
from blocktap.blocks import FIR, IIR, Delay, Drift, Gain, GaussianNoise, Polynomial, Static, Sum, Tanh, white
from blocktap.graphs import Follower, Graph, feedback, series
from blocktap.graphs.engine import netlist
from blocktap.identifiers import NLMS, RLS

U = white(40_000, seed=0)
DIFFERENCE = Graph(["a", "b"], "y").add("y", Sum("+-"), "a", "b")


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "numpy"])
def test_labelled_columns_are_matched_by_name_or_refused(library):
    module = pytest.importorskip(library)

    def table(**columns):
        if library == "numpy":
            return np.rec.fromarrays(list(columns.values()), names=list(columns))
        return getattr(module, "table" if library == "pyarrow" else "DataFrame")(columns)

    assert DIFFERENCE.simulate(table(b=[1, 2], note=[0, 0], a=[5, 5]))["y"].tolist() == [4, 3]
    assert series(Gain(2)).simulate(table(volts=[1, 2]))["y"].tolist() == [2, 4]
    with pytest.raises(ValueError, match=r"inputs are \['a', 'b'\], but the columns are \['B', 'A'\]"):
        DIFFERENCE.simulate(table(B=[1, 2], A=[5, 5]))


def test_columns_without_names_go_by_position_and_rows_must_be_aligned():
    assert DIFFERENCE.simulate(pd.DataFrame([[5, 1], [5, 2]]))["y"].tolist() == [4, 3]
    with pytest.raises(ValueError, match="unlike indexes"):
        DIFFERENCE.simulate({"a": pd.Series([5, 6]), "b": pd.Series([1, 2])[::-1]})


def test_a_run_makes_a_data_frame():
    run = pickle.loads(pickle.dumps(series(Gain(2)).simulate([1, 2], taps="u")))
    assert pd.DataFrame(run).to_dict("list") == {"y": [2, 4], "u": [1, 2]}
    assert run.state.sample == 2


def test_a_mermaid_label_is_no_order():
    assert "direction LR" not in series(**{"flow direction LR": Gain(2)}).to_mermaid()


def test_a_scheduled_switch_to_a_longer_filter_has_its_whole_past():
    u, h, k = U[:100], U[100:130], np.arange(100)
    graph = series(f=FIR(h[:2])).switch("f", FIR(h), 40).switch("f", FIR([1]), 50).switch("f", FIR(h), 52)
    expected = np.select([k < 40, k // 2 == 25], [signal.lfilter(h[:2], 1, u), u], signal.lfilter(h, 1, u))
    assert_allclose(graph.simulate(u)["y"], expected, atol=1e-12)
    assert_allclose(graph.simulate(u[35:], state=graph.simulate(u[:35]).state)["y"], expected[35:], atol=1e-12)


def test_a_switched_delay_in_a_loop_has_its_whole_past():
    run = feedback(Delay(2), Gain(0.5)).switch("forward", Delay(10), 20).simulate(U[:40], taps="error")
    assert_array_equal(run["y"][20:], run["error"][10:30])


def test_an_unannounced_longer_filter_pads_with_the_oldest_value():
    stream = series(d=Delay(2)).stream()
    stream.push([1, 2, 3])
    stream.replace("d", Delay(5))
    assert stream.push([4] * 6)["y"].tolist() == [2, 2, 2, 2, 3, 4]


def test_a_switch_between_drifts_is_on_time():
    first, second = Drift(FIR([1]), FIR([2]), 0, 100), Drift(FIR([5, 0, 1]), FIR([7, 1, 1]), 10, 30)
    y = series(d=first).switch("d", second, 20).simulate(U[:40])["y"]
    assert_allclose(y[20:], series(second).simulate(U[:40])["y"][20:])


def test_the_switches_are_walked_once_however_many_they_are(monkeypatch):
    graph, walks = series(g=Gain(0)), []
    for k in range(300):
        graph.switch("g", Gain(k), k)
    monkeypatch.setattr(netlist, "needed_pasts", lambda *given: walks.append(given) or {})
    assert graph.simulate(np.ones(300))["y"].tolist() == list(range(300))
    assert len(walks) == 1


@pytest.mark.parametrize("first", [0.0, 1.0])
def test_an_snr_counts_the_noise_of_switches(first):
    graph = series(series(noise=GaussianNoise(first)).switch("noise", GaussianNoise(3), 20_000))
    noise = graph.with_snr(20, U).simulate(U, seed=1)["y"] - U
    assert 10 * np.log10(U.var() / noise.var()) == pytest.approx(20, abs=0.2)
    assert noise[:20_000].std() / noise[20_000:].std() == pytest.approx(first / 3, rel=0.03)


@pytest.mark.parametrize("other_run", [lambda it: it.stream().push(U[:200]), lambda it: it.simulate(U[:200])])
def test_an_identifier_learns_from_one_run_at_a_time(other_run):
    graph = series(g=Gain(2)).attach(rls := RLS(1), "u", "y")
    stream = graph.stream()
    stream.push(U[:200])
    other_run(graph.with_blocks({"g": Gain(5)}))
    with pytest.raises(ValueError, match="another run has taken over the identifier 'rls'"):
        stream.push(U[:200])
    assert rls.coefficients_ == pytest.approx([5])


@pytest.mark.thorough
def test_no_push_after_the_first_compiles_or_loads_for_control_blocks():
    plant = series(blocks.RateLimit(2), blocks.FractionalDelay(1.5), blocks.Process(1, [5], 2.5))
    graph = Graph("r").add("c", blocks.PID(0.3, 0.02, limits=(-1, 1)), "r", "y").add("y", plant, "c")
    graph.add("late", blocks.FractionalDelay(40.5), "y").add("held", blocks.Held(Gain(2), 7), "late")
    stream = graph.add("fast", blocks.Oversampled(Tanh(), 2), "held").stream()
    stream.push(U[:1])
    with compilations() as compiled:
        for chunk in U.reshape(-1, 64):
            stream.push(chunk)
        stream.replace("c", blocks.PID(0.2, 0.01, 0.1))
        stream.push(U)
    assert not compiled


@pytest.mark.parametrize("first", [0, 1, 64])
def test_no_push_after_the_first_compiles_or_loads(first):
    graph = series(
        loop=feedback(IIR([0, 0.2, 0.1], [1, -1.2, 0.5]), lambda x: 0.3 * x if x > 0 else 0.0),
        curve=Polynomial([0, 1, 0.1]),
        own=Static(lambda x: x if x < 1 else 1.0),
        smooth=IIR(*signal.butter(3, 0.3)),
        noise=GaussianNoise(0.1),
    )
    graph.attach(NLMS(4), "u", "smooth").add("copy", Follower("nlms"), "u").attach(RLS(3), "u", "y")
    stream = graph.switch("loop/backward", Tanh(), 1000).switch("smooth", IIR(*signal.butter(5, 0.2)), 35_000).stream()
    stream.push(U[:first])
    with compilations() as compiled:
        for chunk in (U * np.repeat([0.01, 0.3], 20_000)).reshape(-1, 64):
            stream.push(chunk)
    assert not compiled
