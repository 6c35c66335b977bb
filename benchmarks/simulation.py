"""The scheduler beside hand-written SciPy and Numba, python-control and PathSim.

python benchmarks/simulation.py
"""

import tempfile

from timing import fresh_process, rate, row, seconds, table

# isort: split
import control
import numba
import numpy as np
import pathsim
from scipy.signal import cheby1, cheby2, lfilter

from blocktap.blocks import FIR, IIR, Polynomial, Sum, Tanh
from blocktap.graphs import Graph, series
from blocktap.identifiers import NLMS

(B1, A1), (B2, A2) = cheby1(3, 0.5, 0.3), cheby2(3, 40, 0.5)
B, A = [0, 0.2, 0.1], [1, -1.2, 0.5]
LENGTH, STEP, REGULARISATION = 17, 0.5, 1e-3


def chain_graph():
    graph = Graph(["u", "noise"], "y").add("first", IIR(B1, A1), "u").add("curve", Tanh(), "first")
    return graph.add("second", IIR(B2, A2), "curve").add("y", Sum("++"), "second", "noise")


def blocktap_jobs():
    chain, loop, nlms = chain_graph(), Graph("u", "y"), NLMS(LENGTH, STEP, REGULARISATION)
    loop.add("e", Sum("+-"), "u", "cube").add("y", IIR(B, A), "e").add("cube", Polynomial([0, 0, 0, 0.3]), "y")
    learner = chain_graph().attach(nlms, "u", "y")

    def learning(u, noise):
        learner.simulate({"u": u, "noise": noise})
        return nlms.coefficients_

    return (
        lambda u, noise: chain.simulate({"u": u, "noise": noise})["y"],
        lambda u, _: loop.simulate(u)["y"],
        learning,
    )


def scipy_chain(u, noise):
    return lfilter(B2, A2, np.tanh(lfilter(B1, A1, u))) + noise


def python_loop(u, _):
    y = np.empty(len(u))
    y1 = y2 = e1 = e2 = 0.0
    for k in range(len(u)):
        y1, y2 = 0.2 * e1 + 0.1 * e2 + 1.2 * y1 - 0.5 * y2, y1
        e1, e2 = u[k] - 0.3 * y1**3, e1
        y[k] = y1
    return y


def scipy_learning(u, noise):
    w, past = np.zeros(LENGTH), np.r_[np.zeros(LENGTH - 1), u]
    for k, y in enumerate(scipy_chain(u, noise)):
        x = past[k : k + LENGTH][::-1]
        w += STEP * (y - w @ x) / (REGULARISATION + x @ x) * x
    return w


@numba.njit
def numba_chain(u, noise):
    y = np.empty(len(u))
    p1 = p2 = p3 = q1 = q2 = q3 = 0.0
    for k in range(len(u)):
        v = B1[0] * u[k] + p1
        p1, p2, p3 = B1[1] * u[k] - A1[1] * v + p2, B1[2] * u[k] - A1[2] * v + p3, B1[3] * u[k] - A1[3] * v
        t = np.tanh(v)
        w = B2[0] * t + q1
        q1, q2, q3 = B2[1] * t - A2[1] * w + q2, B2[2] * t - A2[2] * w + q3, B2[3] * t - A2[3] * w
        y[k] = w + noise[k]
    return y


@numba.njit(fastmath=True)
def numba_learning(u, noise):
    y, w, past = numba_chain(u, noise), np.zeros(LENGTH), np.concatenate((np.zeros(LENGTH - 1), u))
    for k in range(len(u)):
        x, error, size = past[k : k + LENGTH], y[k], REGULARISATION
        for i in range(LENGTH):
            error -= w[i] * x[i]
            size += x[i] * x[i]
        for i in range(LENGTH):
            w[i] += STEP * error / size * x[i]
    return w[::-1]


def control_jobs():
    def linear(b, a, source, name):
        return control.ss(control.tf(b, a, True), inputs=source, outputs=name)

    def static(function, sources, name):
        return control.nlsys(None, lambda t, x, v, _: function(*v), inputs=sources, outputs=name, dt=True)

    def job(*parts):
        system = control.interconnect(parts, inputs=["u", "noise"], outputs="y")
        return lambda *inputs: control.input_output_response(system, np.arange(len(inputs[0])), inputs).outputs[0]

    filters = linear(B1, A1, "u", "v"), linear(B2, A2, "t", "w")
    error = static(lambda u, _, y: u - 0.3 * y**3, ["u", "noise", "y"], "e")
    chain = job(*filters, static(np.tanh, "v", "t"), static(np.add, ["w", "noise"], "y"))
    return chain, job(error, linear(B, A, "e", "y")), None


def pathsim_jobs():
    """PathSim integrates in continuous time, so each filter is a state that a scheduled event moves on."""

    def filter_block(b, a):
        state = np.zeros(len(a) - 1)
        block = pathsim.blocks.Function(lambda x: b[0] * x + state[0])
        block.advance = lambda: state.__setitem__(slice(None), lfilter(b, a, [block.inputs[0]], zi=state)[1])
        return block

    def job(wire):
        def run(u, noise):
            sources = [pathsim.blocks.Source(lambda t, x=x: x[min(round(t), len(x) - 1)]) for x in (u, noise)]
            blocks, connections, output = wire(*sources)
            simulation = pathsim.Simulation([*sources, *blocks], connections, dt=1, log=False)
            y = np.empty(len(u))
            for k in range(len(u)):
                simulation._update(k)
                y[k] = output.outputs[0]
                for block in blocks:
                    getattr(block, "advance", bool)()
            return y

        return run

    def chain(u, noise):
        blocks = (
            filter_block(B1, A1),
            pathsim.blocks.Function(lambda x: np.tanh(x)),
            filter_block(B2, A2),
            pathsim.blocks.Adder(),
        )
        pairs = [*zip([u, *blocks], blocks, strict=False), (noise, blocks[-1][1])]
        return blocks, [pathsim.Connection(*pair) for pair in pairs], blocks[-1]

    def loop(u, _):
        blocks = error, plant = pathsim.blocks.Function(lambda u, y: u - 0.3 * y**3), filter_block(B, A)
        return (
            blocks,
            [pathsim.Connection(*pair) for pair in [(u, error), (error, plant), (plant, error[1])]],
            plant,
        )

    return job(chain), job(loop), None


FIRST_RESULT = {
    "chain": "series(IIR([.2, .1], [1, -1.2, .5]), Tanh(), IIR([1, .3], [1, -.4]))",
    "loop": "feedback(IIR([0, .2, .1], [1, -1.2, .5]), Polynomial([0, 0, 0, .3]))",
}
IMPORTS = "from blocktap.blocks import *; from blocktap.graphs import *; import blocktap.identifiers"
CONTROL_FIRST = (
    "import control as c, numpy as n; s = c.ss(c.tf([.2, .1], [1, -1.2, .5], True)).feedback("
    "c.nlsys(None, lambda t, x, u, p: .3 * u**3, inputs=1, outputs=1, dt=True)); "
    "c.input_output_response(s, n.arange(1000), n.full(1000, .1))"
)


def main():
    u, noise = np.random.default_rng(0).normal(0, [[0.5], [0.01]], (2, 10**6))
    ours = blocktap_jobs()
    tools = {
        "blocktap": (ours, 10**6),
        "Numba by hand": ((numba_chain, numba.njit(python_loop), numba_learning), 10**6),
        "`lfilter` and Python by hand": ((scipy_chain, python_loop, scipy_learning), 10**6),
        "PathSim": (pathsim_jobs(), 2000),
        "python-control": (control_jobs(), 2000),
    }
    table("Samples per second", "Chain", "Loop", "Learning")
    rates = {}
    for name, (jobs, samples) in tools.items():
        data = u[:samples], noise[:samples]
        for job, reference in zip(jobs, ours, strict=True):
            if job:
                np.testing.assert_allclose(job(*data), reference(*data), atol=1e-7)
        rates[name] = [job and samples / seconds(lambda: job(*data), warm_up=False) for job in jobs]  # noqa: B023
        row(name, *(rate(speed) if speed else "" for speed in rates[name]))
    mine, compiled, by_hand = list(rates.values())[:3]
    short = [seconds(lambda: job(u[:1000], noise[:1000])) for job in (*ours[:2], scipy_chain)]  # noqa: B023
    large = [seconds(lambda: series(*[FIR([0.5, 0.5])] * count).simulate(u[:1000])) for count in (100, 1000)]  # noqa: B023
    table("Ratio", "Measured", "Target")
    row("Chain speed over `lfilter`", mine[0] / by_hand[0], "≥ 2")
    row("Loop speed over Numba", mine[1] / compiled[1], "≥ 0.7")
    row("Learning speed over Numba", mine[2] / compiled[2], "≥ 0.7")
    row("Time for 1000 samples of the chain over `lfilter`", short[0] / short[2], "≤ 3")
    row("Time for 1000 samples of the loop over the `lfilter` chain", short[1] / short[2], "≤ 3")
    row("Time to build and run 1000 blocks over 100", large[1] / large[0], "about 10")
    table("Seconds in a new process", "Cache warm", "Cache empty")
    row("Import", fresh_process(IMPORTS), "")
    for name, graph in FIRST_RESULT.items():
        code = f"{IMPORTS}; {graph}.simulate([.1] * 1000)"
        with tempfile.TemporaryDirectory() as cache:
            empty = fresh_process(code, 1, NUMBA_CACHE_DIR=cache)
            row(f"First 1000 samples of a {name}", fresh_process(code, NUMBA_CACHE_DIR=cache), empty)
    row("The same loop in python-control", fresh_process(CONTROL_FIRST), "")


if __name__ == "__main__":
    main()
