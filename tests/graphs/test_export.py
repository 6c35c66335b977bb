"""Exported C gives what `simulate` gives."""

import inspect
import math
import runpy
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from compiled_c import STRICT, Compiled, assert_same, needs_compiler
from effort import thorough
from random_graphs import graph_of, random_entries
from scipy import signal, stats

from blocktap import blocks
from blocktap.blocks import (
    FIR,
    IIR,
    Block,
    Curve,
    Delay,
    Gain,
    GaussianNoise,
    Noise,
    StateSpace,
    Static,
    Sum,
    Tanh,
    white,
)
from blocktap.graphs import Follower, Graph, feedback, series
from blocktap.identifiers import LMS, NLMS, RLS, Wilcoxon, identify

pytestmark = needs_compiler

U = white(400, seed=0)
EXAMPLES = runpy.run_path(Path(__file__).parents[1] / "blocks" / "test_contract.py")["EXAMPLES"]
EXAMPLES += [
    blocks.Process(2, [3, 7], 2.5, lead=1),
    blocks.Process(0.1, natural_frequencies=0.4, damping=0.3, integrator=True),
]


def side_by_side(some_blocks):
    graph, outputs = Graph(["a", "b", "c"], []), []
    for number, block in enumerate(some_blocks):
        graph.add(name := f"{type(block).__name__}{number}", block, *("abc" * 3)[: block.inputs])
        outputs += [f"all/{name}" + f"/{i}" * (block.outputs > 1) for i in range(block.outputs)]
    return Graph(graph.inputs, outputs).add("all", graph, *graph.inputs)


def in_one_loop(graph):
    """The graph with a trace of its outputs fed back, so that a short run needs no compiling."""
    loop = Graph(graph.inputs, [f"inner/{name}" for name in graph.outputs])
    loop.add("sum", Sum("+" * len(loop.outputs)), *loop.outputs).add("trace", FIR([0, 1e-6]), "sum")
    for name in graph.inputs:
        loop.add(f"{name}+", Sum(), name, "trace")
    return loop.add("inner", graph, *(f"{name}+" for name in graph.inputs))


def test_the_examples_cover_every_built_in_block():
    built_in = {kind for _, kind in inspect.getmembers(blocks, inspect.isclass) if issubclass(kind, Block)}
    assert built_in - {Block, Curve, Noise} <= set(map(type, EXAMPLES))


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-9), ("float", 1e-4)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_every_built_in_block(dtype, precision, tolerance, tmp_path):
    kept = [it for it in EXAMPLES if not (it.real_only if dtype is complex else np.iscomplexobj(it.packed))]
    u = white(300, dtype=dtype, seed=1).reshape(-1, 3)
    assert_same(in_one_loop(side_by_side(kept)), u, tmp_path, tolerance, precision=precision, sample=u)


@pytest.mark.parametrize("seeds", [range(10), range(10, 20)], ids=str)
def test_random_nested_graphs_with_loops(seeds, tmp_path):
    graphs = {f"g{seed}": graph_of(random_entries(seed, 10)) for seed in range(16)}
    whole = Graph("u", [f"{name}/{tap}" for name, graph in graphs.items() for tap in graph.outputs])
    for name, graph in graphs.items():
        whole.add(name, graph, "u")
    assert_same(whole, np.tanh(U[:100]), tmp_path)


@pytest.mark.parametrize("structure", ["process", "network", "lnl", *thorough("state_space", "feedback", "parallel")])
def test_what_identify_returns(structure, tmp_path):
    y = np.tanh(0.7 * signal.lfilter([0, 0, 0.4], [1, -0.7], U)) + white(len(U), 0.01, seed=1)
    assert_same(identify(5 + U, 20 * y, structure).model_, 5 + U[::-1], tmp_path)


GAINS, TABLE, MATRIX = {"slope": 0.3}, np.array([0.5, -1.0, 2.0]), np.array([[0.0, 1.0], [-2.0, -0.3]])


def newton(x, passes=3, *, start=1.0):
    root, count = start, 0
    while abs(root * root - abs(x) - 1) > 1e-12:
        root = (root + (abs(x) + 1) / root) / 2
        count += 1
        if count >= passes:
            break
    return root, count


def staircase(x):
    level = 0
    for i in range(20):
        if i % 3 == 1:
            continue
        level = i
        if i > 5 * x:
            break
        level = -1
    first, second = level, 2.5
    first, second = second, first + second
    return first * second


def with_arrays(x):
    work = np.zeros(2)
    work[0] = x
    work[1:] = np.cos(x)
    work += 1
    return (
        (MATRIX @ work + np.array([x, 1.0])).sum()
        + np.dot(work, TABLE[:2])
        + sum(c * x**i for i, c in enumerate(TABLE))
    )


class Valve:
    def __init__(self, **settings):
        self.settings = settings

    def __repr__(self):
        return "Valve"

    def opening(self, x):
        return self.settings["span"] * x

    def flow(self, x):
        return math.tanh(self.opening(x))


FUNCTIONS = [
    Valve(span=2.0).flow,
    Valve(span=0.3).flow,
    partial(lambda gain, x, *, shift: gain * x + shift, 3.0, shift=0.5),
    lambda x: GAINS["slope"] * math.tanh(x) + 10**-1 * x**-2 + 2**x,
    lambda x: TABLE[int(3 * x) % 3] + TABLE[-(int(abs(x)) % 3) - 1] + (7, 8, 9)[round(abs(math.sin(x)))],
    lambda x: x % 0.7 + x // -0.3 + int(5 * x) // 2 + int(5 * x) % -3 + math.floor(x) / 2 + abs(int(3 * x)),
    lambda x: (
        np.interp(x, [-1, 0, 1], TABLE) + np.clip(x, -1, 0.5) + np.sign(x) + np.sinc(x) + np.polyval([1, 2, 3], x)
    ),
    lambda x: np.where(x > 0, np.sqrt(np.abs(x)), np.arctan2(x, 2)) + np.maximum(x, 0) + np.round(3 * x),
    lambda x: (0 < x < 1 or not x > -1) * 2.0 + (x > 1 and x) + min(x, 0.2, -x),
    lambda x: newton(x)[0] + newton(x, start=2.0, passes=9)[1],
    lambda x: (1103515245 * int(1e6 * abs(x)) + 12345) % 2**31,
    lambda x: np.exp(1j * x) * complex(x, 2).conjugate(),
    staircase,
    with_arrays,
]


class Shifter(Block):
    gains: np.ndarray
    states = 3

    @staticmethod
    def output(p, s, x):
        return p @ s + x

    @staticmethod
    def advance(p, s, x, y):
        s[1:] = s[:-1]
        s[0] = y


def test_users_functions_give_what_python_gives(tmp_path):
    found = Compiled(side_by_side(map(Static, FUNCTIONS)).export_c(tmp_path))(np.column_stack([U] * 3))
    for function, y in zip(FUNCTIONS, found, strict=True):
        np.testing.assert_allclose(y, [function(x) for x in U], rtol=1e-12)


def test_a_users_block_in_a_loop_that_a_function_makes_complex(tmp_path):
    assert_same(feedback(series(Shifter([0.1, -0.2, 0.3]), Delay(1)), lambda x: 0.3j * x), U[:100], tmp_path)


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-9), ("float", 1e-4)])
def test_a_slow_controller_and_a_fast_actuator_around_a_stiff_plant(precision, tolerance, tmp_path):
    def rates(p, x, u):
        return MATRIX @ x * np.array([1, p[0]]) + np.array([0, p[0] * u])

    controller = Graph(["r", "y"], "c").add("seen", GaussianNoise(), "y").add("smooth", IIR([0.5], [1, -0.5]), "seen")
    controller.add("c", blocks.PID(1, 2, limits=(-1, 1)), "r", "smooth")
    actuator = feedback(IIR([0, 0.3], [1, -0.9]), blocks.RateLimit(50))
    graph = Graph("r", "y", sample_rate=20).add("c", blocks.Held(controller, 3), "r", "y")
    graph.add("a", blocks.Oversampled(actuator, 3, bandwidth=0.1), "c").add("y", blocks.ODE(rates, 2, [300.0]), "a")
    assert_same(graph, U[:30], tmp_path, tolerance, precision=precision, sample=U[:30])
    assert ("double precision: 'y'" in (tmp_path / "model.h").read_text()) == (precision == "float")


def test_a_graph_with_no_input_or_no_state_or_a_long_history(tmp_path):
    assert_same(Graph((), "y").add("y", blocks.Constant(2)), np.empty((9, 0)), tmp_path)
    assert_same(series(), U, tmp_path)
    assert_same(feedback(series(Delay(40), IIR(U[:30] / 30, [1, *U[30:50] / 30]))), U, tmp_path)


@pytest.mark.parametrize(
    ("make", "dtype", "channels"),
    [
        (lambda: LMS(20, offset=True), float, 1),
        (lambda: NLMS(4), complex, 1),
        (lambda: NLMS(3), float, 2),
        (lambda: RLS(4, 0.99), float, 1),
        (lambda: RLS(4, 0.99), complex, 1),
    ],
)
def test_an_adaptive_filter_goes_on_learning(make, dtype, channels, tmp_path):
    u = white(600 * channels, dtype=dtype, seed=3).reshape(600, -1)
    y = signal.lfilter([1, -0.5], 1, u.sum(axis=1)) * np.repeat([1, -2], 300) + 0.01 * white(600, seed=4)
    y[400] = np.nan
    identifier, rest = make().fit(u[:200], y[:200]), np.column_stack([u, y])[200:]
    double = Compiled(identifier.export_c(tmp_path))(rest)[0]
    single = Compiled(identifier.export_c(tmp_path, precision="float"))(rest)[0]
    expected = identifier.learn(u[200:].T, y[np.newaxis, 200:])[0]
    np.testing.assert_allclose(double, expected, atol=1e-9)
    np.testing.assert_allclose(single, expected, atol=1e-4)


def test_a_filter_and_its_follower_learn_inside_a_loop(tmp_path):
    graph = Graph("u", ["y", "rls/error"]).add("e", Sum("+-"), "u", "late").add("plant", FIR([0.5, 0.2]), "e")
    graph.attach(RLS(2, regularisation=1e-3), "e", "plant").add("y", Follower("rls"), "e").add("late", Delay(1), "y")
    assert_same(graph, U, tmp_path)


def test_an_identifier_that_cannot_learn_in_c_is_left_out_aloud_or_refused(tmp_path):
    with pytest.warns(UserWarning, match="'wilcoxon' is not exported: only LMS"):
        export = series(Gain(2)).attach(Wilcoxon(3), "u", "y").export_c(tmp_path)
    assert "left out: 'wilcoxon'" in export.header.read_text()
    with pytest.raises(ValueError, match="takes its defaults from data, and has seen none"):
        NLMS(3).export_c(tmp_path)


def raising(x):
    if x > 9:
        raise ValueError
    return x


SEEN = np.zeros(1)


def remembering(x):
    SEEN[0] = x
    return x


def recursive(x):
    return x if x < 1 else recursive(x / 2)


def printing(x):
    print(x)
    return x


@pytest.mark.parametrize(
    ("function", "line"),
    [
        *((raising, 2), (remembering, 1), (recursive, 1), (printing, 1)),
        (lambda x: stats.norm.cdf(x), 0),
        (lambda x: x + np.random.rand(), 0),  # noqa: NPY002
        (lambda x: (x > 0) + (x > 1), 0),
    ],
)
def test_anything_else_is_refused_with_its_block_and_line(function, line, tmp_path):
    graph, line = series(inner=series(odd=function)), function.__code__.co_firstlineno + line
    for export in (lambda: graph.export_c(tmp_path / "new"), lambda: graph.export_fmu(tmp_path / "new.fmu")):
        with pytest.raises(ValueError, match=f"block 'inner/odd' cannot be exported: .* line {line} of test_export.py"):
            export()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"name": "../model"}, "name must be a letter"),
        ({"folder": None}, "folder must be a path"),
        ({"precision": "half"}, "precision must be one of"),
        ({"sample": [0, np.nan]}, "NaN or masked at sample 1"),
        ({"sample": []}, "sample is empty"),
        ({"complex_inputs": "no"}, "must be True or False"),
        ({"complex_inputs": True}, "a Tanh is for real signals"),
    ],
)
def test_bad_arguments_are_refused(given, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        series(Tanh()).export_c(**{"folder": tmp_path} | given)
    assert not list(tmp_path.iterdir())


def test_a_switch_is_refused(tmp_path):
    with pytest.raises(ValueError, match="'g' cannot be exported: it is switched at sample 5"):
        series(g=Gain(1)).switch("g", Gain(2), 5).export_c(tmp_path)
    assert not list(tmp_path.iterdir())


def test_names_stay_text_and_the_header_is_for_cpp_too(tmp_path):
    names = [
        "int",
        "class",
        "I",
        "tanh",
        "state",
        "k",
        "9",
        "α",
        "β",
        "a b",
        "a_b",
        "*",
        "x\n#error",
        "??)\\",
        "plant_step",
    ]
    inner = series(**{name: IIR([0.5], [1, -0.3j]) for name in names})
    graph = series(t=Tanh(), **{"*": inner, "errno": GaussianNoise()})
    assert_same(graph, U, tmp_path, name="plant")
    assert "Noise is left out: 'errno'" in (tmp_path / "plant.h").read_text()
    if not shutil.which("g++"):
        pytest.skip("there is no C++ compiler")
    (tmp_path / "main.cpp").write_text(
        '#include <cerrno>\n#include "plant.h"\nint main() { plant_state s; plant_init(&s); }'
    )
    subprocess.run(["g++", *STRICT, "main.cpp", *tmp_path.glob("*.so")], cwd=tmp_path, check=True)


def test_the_source_has_no_global_state_and_no_other_library(tmp_path):
    text = side_by_side(EXAMPLES).export_c(tmp_path).source.read_text()
    lines = text.splitlines()
    assert {line for line in lines if line.startswith("#")} == {
        f"#include {h}" for h in ('"model.h"', "<math.h>", "<complex.h>")
    }
    assert all(line.startswith(("static const ", "static inline ")) for line in lines if "static " in line)
    assert "alloc" not in text


SLOW = {
    "sections": IIR.from_sections(signal.butter(6, 1e-3, output="sos")),
    "high pass": IIR(*signal.butter(2, 5e-4, "highpass")),
    "direct": IIR(*signal.butter(5, 0.02)),
    "nyquist": IIR.from_sections(signal.ellip(4, 1, 60, 0.995, "highpass", output="sos")),
    "delayed": IIR([0, 0, 0, 1e-3], [1, -0.999]),
    "space": StateSpace([[0.9995, 1e-3], [-1e-3, 0.9995]], [0, 1e-3], [1, 0]),
}


def test_slow_filters_survive_single_precision_and_the_loss_is_true(tmp_path):
    graph, u = side_by_side(SLOW.values()), np.column_stack([1 + white(20_000, seed=2)] * 3)
    export = graph.export_c(tmp_path, precision="float", sample=u)
    exact = np.array(list(graph.simulate(u).values()))
    losses = np.sqrt(np.mean((Compiled(export)(u) - exact) ** 2, axis=1)) / exact.std(axis=1)
    assert losses.max() < 2e-5
    assert export.loss == pytest.approx(losses.max(), rel=0.05)
    assert f"{export.loss:.2g}" in export.header.read_text()
    assert "double" not in export.source.read_text()


def test_a_large_loss_or_none_measured_is_a_warning(tmp_path, monkeypatch):
    graph = series(blocks.Offset(1e6), FIR([1, -1]), blocks.Saturation())
    with pytest.warns(RuntimeWarning, match="single precision gives an RMS error"):
        assert graph.export_c(tmp_path, precision="float").loss > 0.01
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    with pytest.warns(RuntimeWarning, match="not measured"):
        assert graph.export_c(tmp_path, precision="float").loss is None


@pytest.mark.thorough
@pytest.mark.parametrize("wrap", [partial(blocks.Held, every=2), partial(blocks.Oversampled, factor=2, bandwidth=0.1)])
@pytest.mark.parametrize("rate", [None, 5])
def test_a_process_in_a_graph_at_another_rate_keeps_its_seconds_in_single_precision(wrap, rate, tmp_path):
    graph = series(wrap(series(blocks.Process(2, 3, 0.7))), sample_rate=rate)
    assert_same(graph, U[:40], tmp_path, 1e-4, precision="float", sample=U[:40])


def test_a_drifting_kernel_expansion(tmp_path):
    first, last = (blocks.KernelExpansion(np.linspace(-2, 2, 70), U[i : i + 70], 0.1) for i in (0, 70))
    assert_same(series(blocks.Drift(first, last, 2, 9)), U[:12], tmp_path)
