import dataclasses
import inspect
import pickle

import numpy as np
import pytest
from scipy import signal, stats
from user_blocks import Backlash

from blocktap import blocks
from blocktap.blocks import Block, Curve, Noise, check_block
from blocktap.blocks.compiling import Program, borrowed, generated, times

B = blocks
EXAMPLES = [
    B.Gain(2.0),
    B.Gain(1 - 2j),
    B.Offset(3),
    B.Constant(2),
    B.Ground(),
    B.Wire(),
    B.Sum("+-+"),
    B.Sum("-"),
    B.Product(3),
    B.Median(4),
    B.Delay(3),
    B.Delay(0),
    B.Process(2, [10, 3], 2.4, lead=-1),
    B.Process(0.1, natural_frequencies=0.5, damping=0.3, integrator=True),
    B.FIR([0, 0, 1, 0, 0.5, 2, 3, 4]),
    B.FIR([1j, 0.5]),
    B.IIR([0, 0.2, 0.1], [2, -1.2, 0.5]),
    B.IIR.from_sections(signal.butter(4, 0.2, output="sos")),
    B.StateSpace([[0.5, 0.1], [-0.2, 0.3]], [[1, 0], [0.5, 1]], [[1, 2], [3, 4]], [[0, 1], [0, 0]]),
    B.StateSpace(0.5, 1, 2),
    B.Network(
        [[0.5]], [[1, 2]], [[1], [3]], [[0, 0], [1, 0]], [[1, -2]], [[1], [2]], [[0, 0], [1, 3]], np.eye(2), [1] * 5
    ),
    B.Polynomial([1, 2, 0, -0.3]),
    B.Polynomial([1, 2, 0, -0.3], limits=(-0.5, 1)),
    B.PiecewiseLinear([-1, 0.1, 1], [0, 1, -2]),
    B.Spline.through([-1, -0.2, 0.3, 1], [0, 1, -2, 1]),
    B.KernelExpansion([-1, 0.2, 1], [1, -2, 0.5], width=0.7, offset=0.3, limits=(-1.2, 1)),
    B.KernelExpansion([-1, 0.2, 1], [1, -2, 0.5], width=2, kernel="polynomial", origin=0.4),
    B.Saturation(-0.5, 1, gain=2),
    B.DeadZone(0.4),
    B.Tanh(2, 0.7, 0.1, 3),
    B.Exponential(2, -0.7, 0.1, 0.5),
    B.Quantiser(0.25),
    B.Rescaled(B.Tanh(), [2, 1, -3, 4]),
    B.Static(np.sin),
    B.Static(lambda x, c: c[0] * x**2, [0.5], lambda x, c: 2 * c[0] * x),
    B.Static(lambda a, b: a * abs(b), ports=2),
    B.Envelope(B.Polynomial([1, 0.1j, -0.2])),
    B.Envelope(B.Spline.through([0, 1, 2], [1, 0.5j, 0.2])),
    B.Envelope(lambda r: 1 / (1 + r)),
    B.Envelope(B.Polynomial([1, 0.1j, -0.2]), reach=0.8),
    B.IQImbalance(0.1 - 0.05j),
    B.Saleh(),
    B.Rapp(2, 1.5, 3),
    B.Drift(B.IIR([1], [1, -0.5]), B.IIR([2], [1, 0.5]), 5, 20),
    B.Drift(B.Tanh(), B.Tanh(2), 0, 20),
    B.PID(2, 0.5, 0.3, limits=(-1, 2), setpoint_weight=0.7, derivative_weight=0.2).clocked(4),
    B.PID(2, 0.5, 0.3, limits=(-1, 2), setpoint_weight=0.7, derivative_weight=0.2, initial=0.4),
    B.PID(-1, -3, 0.3, limits=(None, 1), filter_time=0.5, tracking_time=2),
    B.Integrator(2, limits=(0, 1)),
    B.RateLimit(0.5),
    B.RateLimit(0.5, 1.5),
    B.Backlash(0.5),
    B.Relay(-0.2, 0.4, 0, 3),
    B.LookupTable([-1, 0.2, 1], [-0.5, 1], [[1, 2], [0, -1], [4, 3]]),
    B.FractionalDelay(0.3),
    B.FractionalDelay(4.6, order=2),
    B.ODE(lambda p, x, u: (x[1], u - p[0] * np.sin(x[0]) - p[1] * x[1]), 2, [9, 0.4]).clocked(10),
    B.Held(B.IIR([0.3, 0.2], [1, -0.5]), 3),
    B.Held(B.StateSpace(0.5, [[1, 2]], [[1], [3]], [[0, 1], [0, 0]]), 2),
    B.Oversampled(B.Tanh(), 2, bandwidth=0.1),
    B.GaussianNoise(0.1),
    B.UniformNoise(2),
    B.Outliers(),
    B.DistributionNoise(stats.t(3)),
    B.ColouredNoise(B.IIR([1], [1, -0.9])),
    Backlash(0.5),
]


@pytest.mark.parametrize("block", EXAMPLES, ids=lambda block: type(block).__name__)
def test_block_keeps_the_contract(block):
    assert check_block(block) is None


@pytest.mark.parametrize("block", EXAMPLES, ids=lambda block: type(block).__name__)
def test_built_in_equations_are_cached_on_disk(block):
    holds_user_code = isinstance(getattr(block, "curve", block), B.Static | B.ODE | Backlash)
    assert holds_user_code or not any(Program(step).foreign for step in block.equations())


def test_every_exported_block_has_an_example():
    exported = {c for _, c in inspect.getmembers(blocks, inspect.isclass) if issubclass(c, Block)}
    assert exported - {Block, Curve, Noise} <= {type(block) for block in EXAMPLES}


def test_a_block_without_an_array_differs_from_one_with_it():
    plain, limited = B.Polynomial([1, 2]), B.Polynomial([1, 2], (0, 1))
    assert plain != limited and limited != plain


def test_blocks_are_immutable_values():
    coefficients = np.array([1.0, 2.0])
    block = B.FIR(coefficients)
    coefficients[0] = 5
    assert block == B.FIR([1, 2]) == pickle.loads(pickle.dumps(block))
    assert hash(block) == hash(B.FIR([1, 2]))
    with pytest.raises(dataclasses.FrozenInstanceError):
        block.coefficients = [3]
    with pytest.raises(ValueError, match="read-only"):
        block.coefficients[0] = 3


class HiddenFeedthrough(Backlash):
    feedthrough = False


class Impure(Backlash):
    @staticmethod
    def output(p, s, x):
        s[0] += x
        return x


class WrongSlope(Backlash):
    @staticmethod
    def partials(p, s, x, dp, ds, dx):
        dx[0] = 2.0


@pytest.mark.parametrize(
    ("kind", "message"),
    [(HiddenFeedthrough, "no feedthrough"), (Impure, "changes the state"), (WrongSlope, "partials gives")],
)
def test_a_broken_block_is_caught(kind, message):
    with pytest.raises(ValueError, match=message):
        check_block(kind(0.5))


def test_the_last_store_to_a_borrowed_array_is_kept():
    source = "def run(state, i): view = borrowed(state[0])[1:]; view[i] = times(2.0, 3.0)"
    state = (np.zeros(2),)
    Program(generated(source, borrowed=borrowed, times=times)).compiled(state, 0)
    assert state[0].tolist() == [0, 6]
