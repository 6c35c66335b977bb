"""Blocks and graphs, each beside plain NumPy, SciPy or Python."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import signal, special, stats
from scipy.interpolate import CubicSpline, RegularGridInterpolator

from blocktap import blocks as bt
from blocktap.graphs import Follower, Graph, feedback, parallel, series
from blocktap.identifiers import NLMS


class System(NamedTuple):
    """A graph from u to y. `plain()` starts the same system by hand, as a function from one chunk to the next.

    With a `stretch`, the plain code is a Python loop, and is timed on that many samples. A `noisy` system agrees
    with it only in the size of what it adds.
    """

    name: str
    graph: Graph
    plain: Callable
    stretch: int | None = None
    noisy: bool = False
    real_only: bool = False


def curve(block, plain, name="", real_only=False):
    graph = Graph("u" if block.inputs else ()).add("y", block, *["u"] * block.inputs)
    return System(f"`{type(block).__name__}`{name}", graph, lambda: plain, real_only=real_only or block.real_only)


def noise(block, draw, shape=lambda: lambda e: e):
    def plain():
        random, shaped = np.random.default_rng(0), shape()
        return lambda x: (
            x
            + shaped(draw(random, 2 * len(x)).view(complex) * 0.5**0.5 if x.dtype == complex else draw(random, len(x)))
        )

    return System(f"`{type(block).__name__}`", series(block), plain, noisy=True)


def stateful(run, shape):
    """A SciPy filter that carries its state from chunk to chunk."""
    state = np.zeros(shape)

    def push(x):
        nonlocal state
        y, state = run(x, state)
        return y

    return push


def lfilter(b, a):
    return stateful(lambda x, zi: signal.lfilter(b, a, x, zi=zi), max(len(b), len(a)) - 1)


def sosfilt(sections):
    return stateful(lambda x, zi: signal.sosfilt(sections, x, zi=zi), (len(sections), 2))


def convolution(h):
    def run(x, past):
        line = np.concatenate([past, x])
        convolve = signal.oaconvolve if len(h) > 50 and len(x) > 2000 else np.convolve
        return convolve(line, h, "valid"), line[len(x) :]

    return stateful(run, len(h) - 1)


def delay(samples):
    return stateful(lambda x, past: np.split(np.concatenate([past, x]), [len(x)]), samples)


def chained(*steps):
    return lambda x: reduce(lambda value, step: step(value), steps, x)


def drifting_gain(first, last, stop):
    return stateful(lambda x, k: (x * np.interp(k + np.arange(len(x)), [0, stop], [first, last]), k + len(x)), ())


def looped(name, graph, steps, real_only=False):
    """A case whose plain code is a generator, `steps(u)`, of one output after another."""
    return System(name, graph, lambda: lambda u: np.array([*steps(u.tolist())]), 2000, real_only=real_only)


def resonator_loop(function):
    def steps(u):
        y1 = y2 = e1 = e2 = 0.0
        for x in u:
            y1, y2 = 0.2 * e1 + 0.1 * e2 + 1.2 * y1 - 0.5 * y2, y1
            e1, e2 = x - function(y1), e1
            yield y1

    return steps


def echo_loop(u):
    past = np.zeros(len(ECHO), type(u[0]))
    for x in u:
        y = ECHO @ past
        past[1:], past[0] = past[:-1], x - y
        yield y


def nested_loops(u):
    states = [0.0] * DEPTH
    for x in u:
        yield states[-1]
        for i in range(DEPTH):
            x -= 0.02 * states[-1]
            states[i], x = 0.5 * states[i] + 0.5 * x, states[i]


def nested_graph():
    """Lags in series, with the last one's output fed back to the input of each."""
    graph = feedback(LAG, bt.Gain(0.02))
    for _ in range(DEPTH - 1):
        graph = feedback(series(LAG, graph), bt.Gain(0.02))
    return graph


def saturating_loops(u):
    states = [0.0] * LOOPS
    for x in u:
        for i, y in enumerate(states):
            states[i], x = 0.5 * y + 0.5 * (x - 0.1 * math.tanh(y)), y
        yield x


def state_space(A, B, C):
    def steps(u):
        state = np.zeros(len(A))
        for x in u:
            yield C @ state
            state = A @ state + B * x

    return looped(f"`StateSpace`, order {len(A)}", series(bt.StateSpace(A, B, C)), steps)


def network(A, curves):
    n, random = len(A), np.random.default_rng(0)
    shapes = [(n, 1), (1, n), (1, 1), (n, curves), (curves, n), (curves, 1), (1, curves)]
    B, C, D, E, F, G, H = (0.05 * random.standard_normal(shape) for shape in shapes)

    def steps(u):
        state = np.zeros(n)
        for x in u:
            z = F @ state + G[:, 0] * x
            w = z / np.sqrt(1 + z * z)
            yield C[0] @ state + D[0, 0] * x + H[0] @ w
            state = A @ state + B[:, 0] * x + E @ w

    block = bt.Network(A, B, C, D, E, F, G, H, np.zeros(n + 1 + curves))
    return looped(f"`Network`, {n} states and {curves} curves", series(block), steps, real_only=True)


class RateLimit(bt.Block):
    step: float
    real_only, states = True, 1

    @staticmethod
    def output(p, s, x):
        return s[0] + min(max(x - s[0], -p[0]), p[0])

    @staticmethod
    def advance(p, s, x, y):
        s[0] = y


def rate_limit(u):
    y = 0.0
    for x in u:
        yield (y := y + min(max(x - y, -0.2), 0.2))


def stepped(name, graph, step, state=0.0):
    """A real case whose plain code is `output, state = step(state, x)`."""

    def steps(u):
        now = state
        for x in u:
            y, now = step(now, x)
            yield y

    return looped(name, graph, steps, real_only=True)


def pi_loop(state, r):
    integral, y = state
    demand = 2 * (r - y) + integral
    u = min(max(demand, -1), 1)
    return y, (integral + 0.5 * (r - y) + 0.25 * (u - demand), 0.5 * y + 0.5 * u)


def held_pi_loop(state, r):
    """A PI controller that runs at every fifth sample."""
    k, integral, u, y = state
    if k % 5 == 0:
        u, integral = 0.5 * (r - y) + integral, integral + 0.1 * (r - y)
    return y, (k + 1, integral, u, 0.5 * y + 0.5 * u)


def pendulum(p, x, u):
    return x[1], u - 9 * np.sin(x[0]) - 0.4 * x[1]


def runge_kutta(x, u, h=1e-3):
    a = np.array(pendulum((), x, u))
    b = np.array(pendulum((), x + h / 2 * a, u))
    c = np.array(pendulum((), x + h / 2 * b, u))
    return x[0], x + h / 6 * (a + 2 * b + 2 * c + pendulum((), x + h * c, u))


def oversampled_loop(u):
    """The interpolator's past inputs, and the curve's past outputs at the fast rate."""
    inputs, fast = np.zeros(44), np.zeros(4 * 44)
    for x in u:
        yield (y := LOWPASS[1:] / 4 @ fast[:-1])
        inputs[1:], inputs[0] = inputs[:-1], x - y
        fast[4:], fast[3::-1] = fast[:-4], 0.5 * np.tanh(inputs @ LOWPASS.reshape(-1, 4))


def held_lag():
    lag = lfilter(LAG.b, LAG.a)
    return lambda x: np.repeat(lag(x[::4]), 4)[: len(x)]


def oversampled_tanh():
    return lambda x: signal.upfirdn(LOWPASS / 4, np.tanh(signal.upfirdn(LOWPASS, x, up=4)), down=4)[: len(x)]


def process_loop():
    return lfilter(SAMPLED.b, np.polynomial.polynomial.polyadd(SAMPLED.a, 0.2 * SAMPLED.b))


def table_lookup():
    table = RegularGridInterpolator((KNOTS, KNOTS), np.outer(VALUES, KNOTS))
    return lambda x: table(np.column_stack([x, x]))


def following(u):
    w, past, y = np.zeros(16, type(u[0])), np.zeros(16, type(u[0])), 0.0
    for x in u:
        past[1:], past[0] = past[:-1], x
        yield (prediction := w @ past)
        w += 0.5 * (y - prediction) / (1e-3 + np.vdot(past, past).real) * past.conj()
        y = 0.5 * y + 0.5 * x


def follower_graph():
    graph = Graph("u").add("plant", LAG, "u").attach(NLMS(16, 0.5, 1e-3), "u", "plant", name="nlms")
    return graph.add("y", Follower("nlms"), "u")


def branches():
    each = [chained(lfilter([1], [1, -pole]), np.tanh) for pole in POLES]
    return lambda x: sum(branch(x) for branch in each)


def softsign(x):
    return x / (1 + abs(x))


def saleh(x):
    power = np.abs(x) ** 2
    return x * 2.1587 / (1 + 1.1517 * power) * np.exp(4.0033j * power / (1 + 9.1040 * power))


def expansion(x):
    return sum(weight * np.exp(-0.5 * ((x - centre) / 0.3) ** 2) for centre, weight in zip(KNOTS, VALUES, strict=True))


def fir(length):
    h = np.random.default_rng(length).normal(0, length**-0.5, length)
    return System(f"`FIR`, length {length}", series(bt.FIR(h)), lambda: convolution(h))


def iir(order):
    b, a = np.linspace(1, 0.1, order + 1), np.append(1, 0.9 / order * np.cos(np.arange(order)))
    return System(f"`IIR`, order {order}", series(bt.IIR(b, a)), lambda: lfilter(b, a))


DEPTH, LOOPS = 8, 30
LAG, RESONATOR = bt.IIR([0, 0.5], [1, -0.5]), bt.IIR([0, 0.2, 0.1], [1, -1.2, 0.5])
KNOTS, POLES = np.linspace(-4, 4, 40), np.linspace(-0.8, 0.8, 20)
VALUES, POWERS, ECHO = np.sin(KNOTS), 1 / np.arange(1, 13), 0.005 * 0.99 ** np.arange(500)
PROCESS = bt.Process(2, [10, 3], 3.3)
PHASES = np.append(0, signal.firwin(4 * 44 - 1, 0.9 / 4, window=("kaiser", signal.kaiser_beta(70)))).reshape(-1, 4)
LOWPASS = (PHASES / PHASES.sum(axis=0)).ravel()
SAMPLED = PROCESS.sampled()
SECTIONS, STUDENT = signal.ellip(14, 0.5, 60, 0.3, output="sos"), stats.t(8)
ROTATION = 0.9 * stats.ortho_group.rvs(30, random_state=0)

SYSTEMS = [
    curve(bt.Constant(2.0), lambda x: np.full(np.shape(x), 2.0), real_only=True),
    curve(bt.Ground(), np.zeros_like, real_only=True),
    curve(bt.Wire(), np.copy),
    curve(bt.Gain(2.0), lambda x: 2.0 * x),
    curve(bt.Offset(2.0), lambda x: x + 2.0),
    curve(bt.Sum("++"), lambda x: x + x),
    curve(bt.Product(3), lambda x: x * x * x),
    curve(bt.Median(5), lambda x: np.median([x] * 5, axis=0)),
    curve(bt.Saturation(0.5), lambda x: np.clip(x, -0.5, 0.5)),
    curve(bt.DeadZone(0.5), lambda x: x - np.clip(x, -0.5, 0.5)),
    curve(bt.Quantiser(0.1), lambda x: 0.1 * np.rint(x / 0.1)),
    curve(bt.Tanh(2.0, 0.5), lambda x: 2.0 * np.tanh(x / 0.5)),
    curve(bt.Exponential(2.0, 0.5), lambda x: 2.0 * np.exp(0.5 * x), real_only=True),
    curve(bt.Polynomial(POWERS), lambda x: np.polynomial.polynomial.polyval(x, POWERS), ", degree 11"),
    curve(bt.PiecewiseLinear(KNOTS, VALUES), lambda x: np.interp(x, KNOTS, VALUES), ", 40 knots"),
    curve(bt.Spline.through(KNOTS, VALUES), CubicSpline(KNOTS, VALUES, bc_type="natural"), ", 40 knots"),
    curve(bt.KernelExpansion(KNOTS, VALUES, 0.3), expansion, ", 40 centres"),
    curve(bt.Static(softsign), softsign),
    curve(bt.Static(math.erf), np.vectorize(math.erf), ", a function of numbers only", real_only=True),
    curve(bt.Rescaled(bt.Static(softsign), [2, 1, 3, 4]), lambda x: 3 * softsign(2 * x + 1) + 4),
    curve(bt.Envelope(bt.Polynomial([1, 0, -0.1])), lambda x: x * (1 - 0.1 * np.abs(x) ** 2)),
    curve(bt.IQImbalance(0.1j), lambda x: x + 0.1j * np.conj(x)),
    curve(bt.Saleh(), saleh),
    curve(bt.Rapp(smoothness=1.7), lambda x: x / (1 + np.abs(x) ** 3.4) ** (1 / 3.4)),
    noise(bt.GaussianNoise(0.1), lambda random, n: random.normal(0, 0.1, n)),
    noise(bt.UniformNoise(0.1), lambda random, n: random.uniform(-0.1, 0.1, n)),
    noise(bt.Outliers(0.05, 3), lambda random, n: (random.random(n) < 0.05) * random.uniform(-3, 3, n)),
    noise(bt.DistributionNoise(STUDENT), lambda random, n: STUDENT.rvs(n, random_state=random)),
    noise(bt.ColouredNoise(LAG), lambda random, n: random.standard_normal(n), lambda: lfilter(LAG.b, LAG.a)),
    System("`Delay`, 1000 samples", series(bt.Delay(1000)), lambda: delay(1000)),
    *(fir(length) for length in (2, 7, 120, 400, 20_000)),
    *(iir(order) for order in (2, 12, 40, 300)),
    System("`IIR`, 7 sections", series(bt.IIR.from_sections(SECTIONS)), lambda: sosfilt(SECTIONS)),
    System("`Process`, two lags", series(PROCESS), lambda: lfilter(SAMPLED.b, SAMPLED.a), real_only=True),
    state_space(ROTATION, np.ones(30), np.ones(30)),
    network(0.5 * np.eye(6), 10),
    System("`Drift` of a gain", series(bt.Drift(bt.Gain(1), bt.Gain(2), 0, 10**6)), lambda: drifting_gain(1, 2, 10**6)),
    System(
        "Gain, offset and saturation in series",
        series(bt.Gain(2), bt.Offset(0.1), bt.Saturation()),
        lambda: lambda x: np.clip(2 * x + 0.1, -1, 1),
        real_only=True,
    ),
    System(
        "Chain of 60 blocks",
        series(*[LAG, bt.Gain(1.5), bt.Saturation()] * 20),
        lambda: chained(*(chained(lfilter(LAG.b, LAG.a), lambda x: np.clip(1.5 * x, -1, 1)) for _ in range(20))),
        real_only=True,
    ),
    System(
        "20 parallel Wiener branches",
        parallel(*(series(bt.IIR([1], [1, -pole]), bt.Tanh()) for pole in POLES)),
        branches,
        real_only=True,
    ),
    looped("Loop with a user's function", feedback(RESONATOR, softsign), resonator_loop(softsign)),
    looped(
        "Loop with a function that is not compiled",
        feedback(RESONATOR, special.erf),
        resonator_loop(special.erf),
        real_only=True,
    ),
    looped("Loop with an FIR of length 500", feedback(bt.FIR([0, *ECHO])), echo_loop),
    looped(f"{DEPTH} nested loops", nested_graph(), nested_loops),
    looped(f"{LOOPS} loops in series", series(*[feedback(LAG, bt.Tanh(0.1))] * LOOPS), saturating_loops, True),
    stepped(
        "`PID` in a loop",
        Graph("u").add("c", bt.PID(2, 0.5, limits=(-1, 1)), "u", "y").add("y", LAG, "c"),
        pi_loop,
        (0.0, 0.0),
    ),
    stepped("`Integrator`", series(bt.Integrator(1, (-2, 2))), lambda y, x: (y, min(max(y + x, -2), 2))),
    looped("`RateLimit`", series(bt.RateLimit(0.2)), rate_limit, real_only=True),
    stepped("`Backlash`", series(bt.Backlash(1)), lambda y, x: (min(max(y, x - 0.5), x + 0.5),) * 2),
    stepped("`Relay`", series(bt.Relay(0.5)), lambda y, x: (math.copysign(1, x) if abs(x) > 0.5 else y,) * 2, -1.0),
    stepped("`ODE`, a pendulum", series(bt.ODE(pendulum, 2), sample_rate=1000), runge_kutta, np.zeros(2)),
    curve(bt.LookupTable(KNOTS, KNOTS, np.outer(VALUES, KNOTS)), table_lookup(), ", 40 by 40"),
    System("`FractionalDelay`", series(bt.FractionalDelay(2.5)), lambda: convolution(np.array([0, -1, 9, 9, -1]) / 16)),
    System("`Process` in a loop", feedback(PROCESS, bt.Gain(0.2)), process_loop, real_only=True),
    System("`Held` filter", series(bt.Held(LAG, 4)), held_lag),
    System("`Oversampled` curve", series(bt.Oversampled(bt.Tanh(), 4)), oversampled_tanh, real_only=True),
    looped("`Oversampled` in a loop", feedback(bt.Oversampled(bt.Tanh(0.5), 4)), oversampled_loop, real_only=True),
    stepped(
        "`Held` controller in a loop",
        Graph("u").add("c", bt.Held(bt.PID(0.5, 0.02), 5), "u", "y").add("y", LAG, "c"),
        held_pi_loop,
        (0, 0.0, 0.0, 0.0),
    ),
    stepped(
        "`ODE` in a loop",
        feedback(bt.ODE(pendulum, 2), sample_rate=1000),
        lambda x, u: runge_kutta(x, u - x[0]),
        np.zeros(2),
    ),
    stepped(
        "`FractionalDelay` in a loop",
        feedback(bt.FractionalDelay(1.5, 1), bt.Gain(0.5)),
        lambda past, x: (y := (past[0] + past[1]) / 2, (x - 0.5 * y, past[0])),
        (0.0, 0.0),
    ),
    stepped(
        "`StateSpace` in a loop",
        feedback(bt.StateSpace(ROTATION, np.ones(30), np.full(30, 0.002))),
        lambda s, x: (y := 0.002 * s.sum(), ROTATION @ s + (x - y)),
        np.zeros(30),
    ),
    looped("A user's stateful block", series(RateLimit(0.2)), rate_limit, real_only=True),
    looped("`Follower` of an `NLMS`", follower_graph(), following),
]
