"""How long Ctrl-C has to wait, at worst, during long runs and fits. POSIX only.

Python acts on a signal only between calls of compiled code. A timer sends one every 10 ms, and the figure is the
longest processor time between two that were acted on. After a few seconds the job is interrupted, and the time
that it takes to stop counts too. Arguments pick jobs by a part of their names.
Run it twice, since Ctrl-C may wait longer for the compiler.
"""

import signal
import sys
import time
import warnings

from timing import row, table  # isort: skip

import numpy as np

from blocktap import identifiers
from blocktap.blocks import FIR, IIR, GaussianNoise, Polynomial, StateSpace, Tanh, white
from blocktap.graphs import feedback, lnl, series, study, wiener

SECONDS = 2.0
TARGET = 1.0


def longest_wait(job):
    """The longest wait, and whether the job was still running when its time was up."""
    times, stopped = [time.process_time()], []

    def tick(*_):
        times.append(time.process_time())
        if times[-1] - times[0] > SECONDS and not stopped:
            stopped.append(True)
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        job()
    except KeyboardInterrupt:
        pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return float(np.diff([*times, time.process_time()]).max()), bool(stopped)


u = white(4_000_000, 0.5, seed=0)
plant = wiener(FIR([1, 0.4, -0.2]), Tanh(), GaussianNoise(0.01))
y = plant.simulate(u, seed=0)["y"]
decay = 0.999 ** np.arange(20_000) / 2000


def run(graph):
    return lambda: graph.simulate(u, seed=0)


def fit(identifier):
    return lambda: identifier.fit(u, y)


def attached(identifier):
    graph = feedback(IIR([0, 0.2], [1, -0.5]), Tanh()).attach(identifier, "u", "y", name="it")
    return run(graph.add("late", FIR([0, 0.1]), "it/error"))


JOBS = {
    "300 filters in series": run(series(*[IIR([0.5], [1, -0.5])] * 300)),
    "loop with an FIR of 20,000": run(feedback(FIR([0, *decay]), Tanh())),
    "IIR of order 20,000": run(series(IIR([1], [1, *decay]))),
    "state space of order 600": run(series(StateSpace(np.eye(600) / 2, np.ones(600), np.ones(600)))),
    "polynomial of degree 100,000": run(series(Tanh(), Polynomial(np.ones(100_000)))),
    "RLS(1000), attached": attached(identifiers.RLS(1000)),
    "RLS(1000)": fit(identifiers.RLS(1000)),
    "NLMS(100,000)": fit(identifiers.NLMS(100_000)),
    "LeastSquaresFIR(1500)": fit(identifiers.LeastSquaresFIR(1500)),
    "Wilcoxon(64)": fit(identifiers.Wilcoxon(64)),
    "WilcoxonFIR(64)": fit(identifiers.WilcoxonFIR(64)),
    "LyapunovWiener(17)": fit(identifiers.LyapunovWiener(17)),
    "RecursiveOutputError, 200 coefficients": fit(identifiers.RecursiveOutputError(wiener(FIR(decay[:200]), Tanh()))),
    "KCCA(64)": fit(identifiers.KCCA(64)),
    "AdaptiveKCCA(64)": fit(identifiers.AdaptiveKCCA(64)),
    "SlidingWindowKRLS(1000)": fit(identifiers.SlidingWindowKRLS(1000)),
    "KernelRegression": fit(identifiers.KernelRegression()),
    "NonparametricWiener(17)": fit(identifiers.NonparametricWiener(17)),
    "OutputError": fit(identifiers.OutputError(lnl(FIR(decay[:100]), Tanh(), IIR([1, 0], [1, -0.1])))),
    "identify": lambda: identifiers.identify(u, y),
    "study": lambda: study(lambda seed: plant.simulate(u, seed=seed)["y"].std(), 1000, progress=False),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", identifiers.IdentificationWarning)
    table("Job, on 4 million samples", "Longest wait, s", "Target, s", "Interrupted")
    for name, job in JOBS.items():
        if not sys.argv[1:] or any(part in name for part in sys.argv[1:]):
            wait, interrupted = longest_wait(job)
            row(name, wait, TARGET, "yes" if interrupted else "no, it had finished")
