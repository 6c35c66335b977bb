import json
import math
import os
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from random_graphs import graph_of, random_entries
from scipy import signal, special, stats
from user_blocks import Backlash

from blocktap import blocks as B
from blocktap.graphs import Follower, Graph, UnsavedIdentifierWarning, feedback, load, register, series, wiener
from blocktap.identifiers import RLS

VERSION_1 = Path(__file__).parent.parent / "fixtures" / "version_1.json"
U = np.random.default_rng(0).uniform(-1, 1, 50)
register(Backlash)

BLOCKS = [
    B.Gain(complex(-0.0, 1 / 3)),
    B.Offset(5e-324),
    B.Constant(1.7976931348623157e308),
    B.Ground(),
    B.Wire(),
    B.Sum("+-+"),
    B.Product(3),
    B.Median(4),
    B.Delay(10**7),
    B.FIR([0, -0.0, np.pi, 1e-300]),
    B.FIR([1j, 0.1]),
    B.IIR([0, 0.2, 0.1], [3, -1.2, 0.5]),
    B.IIR([1j, 0.3], [1, 0.5j]),
    B.IIR.from_sections(signal.butter(10, 0.01, output="sos")),
    B.StateSpace([[0.5, 0.1j], [-0.2, 0.3]], [[1, 0], [0.5, 1]], [[1, 2]]),
    B.Network(
        [[0.5]], [[1, 2]], [[1], [3]], [[0, 0], [1, 0]], [[1, -2]], [[1], [2]], [[0, 0], [1, 3]], np.eye(2), [1] * 5
    ),
    B.Process(2, [10, 3], 0.7, lead=-1),
    B.Process(natural_frequencies=0.1, damping=0.3, integrator=True),
    B.Polynomial([1, 2, 0, -0.3], limits=(-0.5, 1)),
    B.PiecewiseLinear([-1, 0.1, 1], [0, 1, -2]),
    B.KernelExpansion([0, 1], [2, -1], limits=(-1, 2), kernel="polynomial"),
    B.Saturation(-0.5, 1, gain=2),
    B.DeadZone(0.4),
    B.Quantiser(0.25),
    B.Exponential(2, -0.7, 0.1, 0.5),
    B.Rescaled(B.Tanh(2, 0.7), [2, 1, -3, 4]),
    B.Static(np.sin, derivative=np.cos),
    B.Static(math.tanh),
    B.Static(np.sinc),
    B.Static(special.zeta),
    B.DistributionNoise(stats.t(3, scale=2)),
    B.Static(special.expit),
    B.Envelope(B.Spline.through([0, 1, 2], [1, 0.5j, 0.2])),
    B.IQImbalance(0.1 - 0.05j),
    B.Saleh(),
    B.Rapp(2, 1.5, 3),
    B.Drift(B.IIR([1], [1, -0.5]), B.IIR([2], [1, 0.5]), 5, 20),
    B.UniformNoise(2),
    B.Outliers(one_sided=True),
    B.ColouredNoise(B.IIR([1], [1, -0.9]), B.GaussianNoise(0.1)),
    B.PID(2, 0.1, limits=(0, None), filter_time=0.3),
    B.Integrator(2, (-1, 1), 0.5),
    B.RateLimit(0.1, 0.3),
    B.Backlash(0.5),
    B.Relay(0.2),
    B.LookupTable([-1, 1], [0, 1], [[1, 2], [4, 3]]),
    B.FractionalDelay(2.3),
    B.ODE(register(lambda p, x, u: p[0] * (u - x), "lag"), 2, [0.5], output=[1, 0], initial=[1, 2]),
    B.Held(B.IIR([1], [1, -0.5]), 3),
    B.Oversampled(B.Tanh(), 2, 0.1),
    Backlash(0.5),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plant.json"


def around(block):
    outputs = "y" if block.outputs == 1 else "y/0"
    return Graph("u", outputs).add("y", block, *["u"] * block.inputs)


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: type(block).__name__)
def test_blocks_come_back_bit_for_bit(block, path):
    around(block).save(path)
    loaded = load(path)
    assert loaded == around(block)
    assert loaded["y"].packed.tobytes() == block.packed.tobytes()


def test_every_exported_block_is_tried():
    def kinds(block):
        inner = (kinds(field) for field in block.fields().values() if isinstance(field, B.Block))
        return {type(block)}.union(*inner)

    exported = {kind for kind in vars(B).values() if isinstance(kind, type) and issubclass(kind, B.Block)}
    assert exported - set().union(*map(kinds, BLOCKS)) == {B.Block, B.Curve, B.Noise}


def stable(parameterization):
    frozen = stats.levy_stable(1.5, 0.5)
    frozen.dist.parameterization = parameterization
    return frozen


def test_distributions_that_differ_are_unequal():
    frozen = [stats.t(3), stats.t(4), stats.chi2(3), stats.t(3, scale=2), stable("S0"), stable("S1")]
    frozen += [stats.rv_histogram(([1], [0, edge]))() for edge in (1, 2)]
    noises = [B.DistributionNoise(it) for it in frozen]
    assert_array_equal([[a == b for a in noises] for b in noises], np.eye(len(noises)))


def test_a_read_only_file_is_left_alone(path):
    path.write_text("mine")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        series(B.Tanh()).save(path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    "frozen", [stable("S0"), stats.laplace(loc=1, scale=np.float64(2)), stats.poisson(4), stats.truncnorm(0, np.inf)]
)
def test_distributions_draw_the_same_noise(frozen, path):
    graph = series(B.DistributionNoise(frozen, 0.5))
    graph.save(path)
    assert load(path) == graph
    assert_array_equal(load(path).simulate(U, seed=1)["y"], graph.simulate(U, seed=1)["y"])


@pytest.mark.parametrize("seed", range(10))
def test_random_nested_graphs_come_back(seed, path):
    graph = Graph("x", {"z": "inner/b7", "a": "x"}, 48e3).add("inner", graph_of(random_entries(seed)), "x")
    graph.save(path)
    assert load(str(path)) == graph
    assert load(path).outputs == ("z", "a")


def version_1_graph():
    loop = feedback(B.IIR([0, 0.2, 0.1], [1, -1.2, 0.5]), B.Polynomial([0, 0, 0, 0.3]))
    graph = series(
        loop=loop,
        fading=B.Drift(B.Gain(1), B.Gain(0.5), 10, 40),
        bend=B.Static(np.tanh),
        hiss=B.DistributionNoise(stats.t(3), 0.01),
        channel=B.FIR([1, 0.5j]),
        amplifier=B.Envelope(B.Polynomial([1, -0.1])),
        sample_rate=8000,
    )
    return graph.switch("loop/backward", B.Polynomial([0, 0.1]), at=20)


def test_a_version_1_file_still_loads():
    assert_array_equal(load(VERSION_1).simulate(U, seed=0)["y"], version_1_graph().simulate(U, seed=0)["y"])
    assert load(VERSION_1).sample_rate == 8000


def test_names_stay_text(path):
    graph = Graph('"$u$"\n', {"выход": "滤波器\ud800"}).add("滤波器\ud800", B.Gain(2), '"$u$"\n')
    graph.save(path)
    assert load(path) == graph
    assert "выход" in path.read_text("utf-8")


@register
class Lookup(B.Block):
    table: object
    parameters = ()

    @staticmethod
    def output(p, s, x):
        return x


@pytest.mark.parametrize(
    "value",
    [
        (1, 2.0, "a", None, [True, -math.inf]),
        {"kind": 1, "fields": 2j},
        np.arange(6, dtype=np.int32).reshape(2, 3),
        np.array([True, False]),
        np.array([np.inf, 0.1], np.float32),
        np.empty((0, 3)),
        np.array(1j),
    ],
    ids=repr,
)
def test_a_registered_block_keeps_the_types_of_its_fields(value, path):
    series(Lookup(value)).save(path)
    assert repr(load(path)["block1"].table) == repr(value)


def test_a_function_is_saved_once_it_is_registered(path):
    cube = B.Static(lambda x: x**3)
    graph = series(inner=wiener(B.FIR([1]), cube))
    path.write_text("old")
    with pytest.raises(ValueError, match=r"plant\.json: block 'inner/static' cannot be saved.*<lambda>.*register"):
        graph.save(path)
    assert path.read_text() == "old"
    register(cube.function, "third power")
    graph.save(path)
    assert load(path) == graph


class FIR(B.FIR):
    pass


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (series(FIR([1])), r"'block1'.*register\(FIR\)"),
        (series(Lookup({1, 2})), "'block1'.*no place for a set"),
        (series(B.DistributionNoise(stats.rv_histogram(([1], [0, 1]), name="norm")())), "not one of the families"),
        (Graph("u").add("y", B.Gain(1), "typo"), "unknown tap 'typo'"),
        (series(*[B.Delay(10**7)] * 3), "number of states"),
    ],
)
def test_what_would_not_load_is_not_written(graph, message, path):
    with pytest.raises(ValueError, match=message):
        graph.save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FIR,), "built in"),
        ((lambda x: x,), "needs a name"),
        ((FIR, "Backlash"), "taken"),
        ((B.Gain(1),), "subclass of Block"),
        ((dict,), "subclass of Block"),
    ],
)
def test_register_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        register(*arguments)


def test_identifiers_are_left_out_aloud_and_can_be_attached_again(path):
    plant = series(inner=series(B.FIR([1, 0.5])).attach(RLS(2), "u", "y"))
    with pytest.warns(UnsavedIdentifierWarning, match="inner/rls"):
        plant.save(path)
    with pytest.warns(UnsavedIdentifierWarning, match=r"identifiers=\{'inner/rls': RLS"):
        assert load(path) == plant.detached()
    load(path, {"inner/rls": (rls := RLS(2))}).simulate(U)
    assert rls.coefficients_ == pytest.approx([1, 0.5], abs=1e-3)
    with pytest.raises(ValueError, match="no place for the identifier 'rls'"):
        load(path, {"rls": rls})


def test_a_follower_needs_its_identifier(path):
    graph = Graph("u").add("d", B.FIR([1, 0.5]), "u").attach(RLS(2), "u", "d").add("y", Follower("rls", 1j), "u")
    with pytest.warns(UnsavedIdentifierWarning):
        graph.save(path)
    with pytest.raises(ValueError, match=r"follows.*'rls'.*identifiers="):
        load(path)
    assert load(path, graph.identifiers) == graph


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    series(B.Gain(1)).save(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*plant\.json"):
        series(B.Gain(2)).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert load(path) == series(B.Gain(1))


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_keeps_links_and_permissions(path):
    path.touch(0o600)
    (link := path.with_name("latest.json")).symlink_to(path)
    series(B.Gain(2)).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert load(path) == series(B.Gain(2))


def entry(kind, name="y", **fields):
    return {"name": name, "sources": ["u"], "kind": kind, "fields": fields}


def graph_with(*entries):
    return {"inputs": ["u"], "outputs": [{"name": "y", "tap": "y"}], "blocks": list(entries)}


def file_with(*entries, version=1):
    return json.dumps({"format": "blocktap", "version": version, "graph": graph_with(*entries)})


def nested(depth, name="y"):
    inner = entry("Gain", gain=1) if depth == 1 else nested(depth - 1, name)
    return {"name": name, "sources": ["u"], "graph": graph_with(inner)}


def wrapped(depth):
    inner = {"kind": "Tanh", "fields": {}} if depth == 1 else wrapped(depth - 1)
    return {"kind": "Rescaled", "fields": {"curve": inner, "maps": [1, 0, 1, 0]}}


def distribution(name, *arguments):
    return entry("DistributionNoise", distribution={"distribution": name, "arguments": arguments, "keywords": {}})


DAMAGED = {
    "damaged, or is not JSON.*line 1": "",
    "damaged, or is not JSON": VERSION_1.read_text()[:500],
    "not a saved graph": "[1, 2]",
    "version is 2, newer": file_with(version=2),
    "nesting is too deep": "[" * 100_000,
    "nesting of graphs": file_with(nested(70)),
    "nesting of fields": file_with(entry("Envelope", curve=wrapped(20))),
    "length of a path": file_with(nested(5, "n" * 400)),
    "'gain' appears twice": file_with(entry("Gain", gain=1)).replace('"gain": 1', '"gain": 1, "gain": 2'),
    "holds NaN": file_with(entry("Gain", gain=math.nan)),
    "in block 'y'.*too large": file_with(entry("FIR", coefficients=[10**400])),
    "in block 'y'.*must hold numbers": file_with(entry("FIR", coefficients=["x" * 20_000, *[0] * 20_000])),
    "in block 'y'.*rows of equal length": file_with(entry("IIR", b=[[1], [1, 2]], a=[1])),
    "in block 'y'.*gian": file_with(entry("Gain", gian=1)),
    "did you mean 'Gain'": file_with(entry("Gian")),
    "kind of block 'check_block'": file_with(entry("check_block")),
    "function 'builtins.print'": file_with(entry("Static", function={"function": "builtins.print"})),
    "function 'numpy.load'": file_with(entry("Static", function={"function": "numpy.load"})),
    "no distribution 'describe'": file_with(distribution("describe")),
    "does not take these arguments": file_with(distribution("t", -1)),
    "unknown tap 'y'": file_with(),
    "unknown key 'colour'": file_with(entry("Gain", gain=1) | {"colour": "red"}),
    "limited to 10,000,000": file_with(entry("Delay", samples=10**12)),
    "number of states": file_with(*(entry("Delay", f"d{i}", samples=10**7) for i in range(100))),
    "StateSpace": file_with(entry("StateSpace", A=[[0]], B=[[0] * 20_000], C=[[0]] * 20_000)),
    "number of blocks": file_with(entry("IIR", b=[[1, 1]] * 21_000, a=[[1, 0]] * 21_000)),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_bad_file_is_refused_with_its_name_and_the_cause_in_little_memory(cause, path):
    path.write_text(DAMAGED[cause])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"cannot load .*plant\.json: .*{cause}"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_binary_and_oversized_files_are_refused(path):
    path.write_bytes(b"\x80\x04\x95")
    with pytest.raises(ValueError, match="byte 0 is not UTF-8"):
        load(path)
    os.truncate(path, 2**25 + 1)
    with pytest.raises(ValueError, match="limited to 32 MiB"):
        load(path)


def places(value):
    """Every container and key in a document."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def assert_loads_or_is_refused(path):
    with warnings.catch_warnings(action="ignore"):
        try:
            graph = load(path)
        except ValueError as error:
            assert path.name in str(error)
        else:
            graph.save(path)
            first = path.read_bytes()
            load(path).save(path)
            assert path.read_bytes() == first


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([10**400, "", "u", "FIR", "loop/u"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["real", "imag", "tuple"]), inner),
    max_leaves=4,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_a_file_with_changed_values_loads_or_is_refused(tmp_path_factory, data):
    document = json.loads(VERSION_1.read_text())
    every = list(places(document))
    spots = st.integers(0, len(every) - 1).map(every.__getitem__)
    (container, key), (other, other_key) = data.draw(spots), data.draw(spots)
    container[key] = data.draw(JSON | st.just(json.loads(json.dumps(other[other_key]))))
    if data.draw(st.integers(0, 4)) == 4:
        del container[key]
    (path := tmp_path_factory.getbasetemp() / "changed.json").write_text(json.dumps(document))
    assert_loads_or_is_refused(path)


def test_a_file_with_changed_bytes_loads_or_is_refused(path):
    random = np.random.default_rng(0)
    for _ in range(300):
        contents = bytearray(VERSION_1.read_bytes())
        contents[random.integers(len(contents))] = random.integers(256)
        path.write_bytes(contents)
        assert_loads_or_is_refused(path)


@pytest.mark.parametrize(("taps", "is_late"), [([1, 0.5], False), ([0.5, 1], True)])
def test_an_equaliser_keeps_its_delay(tmp_path, taps, is_late):
    equaliser = series(B.FIR(taps)).inverse()
    series(undo=equaliser).save(tmp_path / "nested.json")
    equaliser.save(tmp_path / "equaliser.json")
    for loaded in (load(tmp_path / "equaliser.json"), load(tmp_path / "nested.json")["undo"]):
        assert loaded == equaliser
        assert loaded.delay == equaliser.delay
        assert (loaded.delay > 0) == is_late


@pytest.mark.parametrize("outer_rate", [None, 100])
def test_a_file_whose_nested_graphs_have_different_rates_opens_as_it_was_saved(outer_rate, tmp_path):
    """Version 1 lets a graph with no rate hold any, and runs them all sample for sample."""
    series(middle=series(a=series(B.Delay(1)), b=series(B.Delay(2))), sample_rate=outer_rate).save(tmp_path / "a.json")
    document = json.loads((tmp_path / "a.json").read_text())
    middle = document["graph"]["blocks"][0]["graph"]
    middle.pop("sample_rate", None)
    for nested, rate in zip(middle["blocks"], (50, 7), strict=True):
        nested["graph"]["sample_rate"] = rate
    (tmp_path / "a.json").write_text(json.dumps(document))
    graph = load(tmp_path / "a.json")
    assert (graph["middle/a"].sample_rate, graph["middle/b"].sample_rate) == (50, 7)
    assert_array_equal(graph.without_noise().simulate([1, 2, 3, 4, 5])["y"], [0, 0, 0, 1, 2])
