"""A user's function means the same at every length, and what it reads is data."""

import ast
import math
import sys
from collections import namedtuple
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from compilations import compilations
from numpy.testing import assert_allclose
from scipy import signal
from user_blocks import Backlash

from blocktap.blocks import FIR, IIR, Delay, GaussianNoise, Polynomial, Static, Tanh, check_block, white
from blocktap.blocks.compiling import Program, generated
from blocktap.blocks.compiling.bytecode import decompiled
from blocktap.graphs import feedback, series

U = white(33_000, seed=0)
config = ModuleType("config")
config.inner = ModuleType("config.inner")
Tuning = namedtuple("Tuning", "gain")


def assert_gain(graph, gain):
    for u in (U[:100], U):
        assert_allclose(graph.simulate(u)["y"], signal.lfilter([0, 1], [1, gain], u), atol=1e-12)


def test_whatever_a_function_reads_may_change():
    def function(x):
        return (config.GAINS[1] + config.inner.gain + table["gain"] + plant.tuning.gain) * config.helper(x) / config.n

    graph, table, plant = feedback(Delay(1), function), {}, SimpleNamespace()
    for gain, n, helper, factor in [
        (0.1, np.int64(2), lambda x: x, 1),
        (-0.2, np.int64(5), lambda x: x, 1),
        (0.1j, np.int64(5), lambda x: 2 * x, 2),
    ]:
        config.GAINS, config.inner.gain, table["gain"], plant.tuning = (0, gain), gain, gain, Tuning(gain)
        config.n, config.helper = n, helper
        assert_gain(graph, 4 * gain * factor / n)


def test_a_stream_sees_a_change_between_pushes():
    gain = 0.5
    stream = feedback(Delay(1), lambda x: gain * x).stream()
    stream.push(U)
    gain = 0.0
    assert_allclose(stream.push(U)["y"][1:], U[:-1])


def test_a_sweep_compiles_once():
    def loop(delay, e, gain):
        return feedback(series(Delay(delay), IIR([0] * delay + [1], [1, 0])), lambda x, g=gain: 10**e * g * x)

    loop(2, -1, 1.5).simulate(U)
    with compilations() as compiled:
        for delay, e, gain in [(3, -2, 0.5), (17, -1, -2.5), (400, -3, 7.0)]:
            b = np.eye(2 * delay + 1)[-1]
            expected = signal.lfilter(b, np.eye(2 * delay + 1)[0] + 10**e * gain * b, U)
            assert_allclose(loop(delay, e, gain).simulate(U)["y"], expected, atol=1e-12)
    assert not compiled


def congruential(x):
    n = int(1000 * abs(x))
    for _ in range(3):
        n = (6364136223846 * n + 1) % 1_000_000_007
    return n


def shrunk(x, gain=2.0, *, passes=2):
    """Halves."""
    for _ in range(passes):
        gain /= 2
        x *= gain
    return x


def stepped(x):
    return (x > 0) + (x > 1)


SINGLE, BYTES, TABLE = np.float32(0.1), np.array([200, 100], np.uint8), [0.5, 1.5, -2.0]
FUNCTIONS = [
    lambda x: 10 ** -int(abs(x)),
    lambda x: 7 ** int(20 * abs(x)) % 11,
    lambda x: int(x * 1e19) % 7,
    lambda x: (1 << int(40 * abs(x))) % 5,
    congruential,
    stepped,
    lambda x: (x > 0) * (x < 2) + (x > 1),
    lambda x: SINGLE * (3 if x > 0 else 7),
    lambda x: BYTES[0 if x > 0 else 1] * 3,
    lambda x: max(0.0, np.sqrt(x)),
    lambda x: min(np.log(x), 1.0) if x > 0 else round(4 * x) % 3 + x // 0.3 + math.floor(x),
    lambda x: np.interp(x, (-1, 0, 1), TABLE) + TABLE[int(x) % 3] + np.clip(x, -0.5, 1),
    lambda x: shrunk(x, passes=3) + np.where(x > 0, x, 0.0) + np.round(3 * x),
]


def by_samples(function):
    source = "def run(x, y):\n    for k in range(len(x)): y[k] = function(x[k])"
    return Program(generated(source, function=function), calls_back=False)


@pytest.mark.parametrize("function", FUNCTIONS, ids=range(len(FUNCTIONS)))
def test_compiled_code_gives_what_python_gives(function):
    y = np.empty(200)
    by_samples(function).compiled(U[:200], y)
    with np.errstate(all="ignore"):
        assert_allclose(y, [function(x) for x in U[:200]], rtol=1e-14)


def test_plain_functions_are_compiled_and_call_no_python():
    for function in FUNCTIONS[-3:]:
        program = by_samples(function)
        program.compiled(U[:1], np.empty(1))
        calls = []
        sys.setprofile(lambda frame, *_, calls=calls: calls.append(frame.f_code))
        program.compiled(U[:200], np.empty(200))
        sys.setprofile(None)
        assert calls and function.__code__ not in calls


def tangled(x):
    s, total = np.array([1.0, 2.0, 3.0]), 0
    for i in range(3):
        for j in (1, 2):
            if i == j:
                continue
            s[i] += x * j if 0 < x < 1 or not i else -1
        s[0], s[1], total = s[1], s[0], total + (x > 1 and s[2])
        if total > 4:
            break
    view = s[1:]
    view *= 2
    s[:1] = first = shrunk(total, passes=1)
    return first + s.sum()


@pytest.mark.parametrize("function", [*FUNCTIONS, tangled], ids=range(len(FUNCTIONS) + 1))
def test_a_function_is_read_back_from_its_bytecode(function):
    names = dict(globals())
    exec(ast.unparse(decompiled(function.__code__)), names)
    with np.errstate(all="ignore"):
        assert [names["function"](x) for x in U[:50]] == [function(x) for x in U[:50]]


def test_a_function_typed_at_a_prompt_is_compiled_unless_it_catches_an_error():
    names = {"gain": 0.25}
    exec("def plain(x): return 2 * gain * x\ndef careful(x):\n try: return x[0]\n except IndexError: return x", names)
    assert_gain(feedback(Delay(1), names["plain"]), 0.5)
    assert [by_samples(names[name]).is_pure for name in ("plain", "careful")] == [True, False]


def test_an_error_that_python_raises_is_raised_at_every_length():
    graph = feedback(Delay(1), lambda x: 1 / (1 + math.exp(1000 * x)))
    for u in (U[:100], U):
        with pytest.raises(OverflowError):
            graph.simulate(u)


def test_a_function_that_draws_or_counts_stays_in_python():
    count = np.zeros(1)

    def counted(x):
        count[0] += 1
        return 0.5 * x

    assert_gain(feedback(Delay(1), counted), 0.5)
    assert count[0] == 100 + len(U)
    assert not by_samples(lambda x: x + np.random.rand()).is_pure  # noqa: NPY002


def test_a_file_that_was_edited_after_it_ran_is_not_believed(tmp_path):
    file, names = tmp_path / "plant.py", {}
    exec(compile("def f(x): return 0.5 * x", file, "exec"), names)
    file.write_text("def f(x): return 0.25 * x")
    assert_gain(feedback(Delay(1), names["f"]), 0.5)


@pytest.mark.parametrize(
    "block",
    [Polynomial([1, 2]), FIR([1, 2]), IIR([1], [1, 0.5]), Tanh(), GaussianNoise(), Static(abs)],
    ids=repr,
)
def test_new_equations_for_a_built_in_block_are_refused(block):
    class Changed(type(block)):
        @staticmethod
        def output(p, s, x):
            return 7.0

    class Renamed(type(block)):
        pass

    assert_allclose(*(series(it).simulate(U[:9], seed=0)["y"] for it in (block, Renamed(**block.fields()))))
    with pytest.raises(ValueError, match="Changed overrides output"):
        Changed(**block.fields())


def test_new_equations_do_not_inherit_the_old_derivatives():
    class Doubled(Backlash):
        @staticmethod
        def output(p, s, x):
            return 2 * x

        @staticmethod
        def partials(p, s, x, dp, ds, dx):
            dx[0] = 2.0

    class Tripled(Doubled):
        @staticmethod
        def output(p, s, x):
            return 3 * x

    assert check_block(Tripled(1.0)) is None
