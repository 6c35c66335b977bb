"""Run as a child process: start each long job, and report what Ctrl-C did to it."""

import os
import pickle
import signal
import sys
import threading

import numpy as np

from blocktap.blocks import FIR, IIR, GaussianNoise, Static, Tanh, white
from blocktap.blocks.compiling import generated
from blocktap.graphs import feedback, study, wiener
from blocktap.identifiers import RLS, OutputError, StructureSearch

U = white(2_000_000, 0.5, seed=0)
PLANT = wiener(FIR([1, 0.4, -0.2]), Tanh(), GaussianNoise(0.01))
Y = PLANT.simulate(U, seed=0)["y"]
TAIL = 0.999 ** np.arange(50_000) / 2000


def push():
    stream = feedback(FIR([0, *TAIL]), Tanh()).stream()
    stream.push(U[:10])
    return lambda: stream.push(U), lambda: (stream.sample, dict(stream.state))


def simulate():
    rls = RLS(600).fit(U[:50], Y[:50])
    return lambda: PLANT.copy().attach(rls, "u", "y").simulate(U), lambda: (rls.samples_, rls.coefficients_)


def partial_fit():
    rls = RLS(600).fit(U[:50], Y[:50])
    return lambda: rls.partial_fit(U, Y), lambda: (rls.samples_, rls.coefficients_)


def fit():
    it = OutputError(wiener(FIR(TAIL[:300]), Tanh()), tolerance=1e-300)
    return lambda: it.fit(U, Y), lambda: hasattr(it, "model_")


def search():
    it = StructureSearch()
    return lambda: [it.fit(U, Y).reset() for _ in range(100)], lambda: hasattr(it, "model_")


def trials():
    return lambda: study(lambda seed: PLANT.simulate(U, seed=seed)["y"].std(), 10_000), lambda: PLANT


def compiling():
    """This one signals itself from a call that LLVM makes into Python, where an exception would be lost."""
    source = f"def run(x): return {np.random.default_rng().uniform()} * x"  # which no cache has
    graph = feedback(IIR([0, 0.5], [1, -0.5]), Static(generated(source)))

    def press(frame, *_):
        if frame.f_code.co_name == "_raw_object_cache_notify":
            sys.setprofile(None)
            os.kill(os.getpid(), signal.SIGINT)

    def job():
        sys.setprofile(press)
        graph.simulate(U[:20_000])

    return job, lambda: np.isfinite(graph.simulate(U[:10])["y"]).all()


def press_again(lost):
    """Python drops an exception in a finaliser or a weak reference's callback, and a user then presses again."""
    if lost.exc_type is KeyboardInterrupt and getattr(lost.object, "__name__", "") in ("on_disposal", "__del__"):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()


if __name__ == "__main__":
    sys.unraisablehook = press_again
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    for line in sys.stdin:
        job, state = globals()[line.strip()]()
        before = pickle.dumps(state())
        try:
            print("started", flush=True)
            job()
            print("finished", flush=True)
        except KeyboardInterrupt:
            print("stopped," + (" unchanged" if pickle.dumps(state()) == before else " changed"), flush=True)
