"""What a user waits for: the import, the first call after installing, and the first call of each later process.

python benchmarks/startup.py [part of a feature's name ...]

Each feature runs in two new processes that share a cache, which starts empty. Times are of the processor.
A silence ends when blocktap writes to the terminal.
"""

import tempfile

from timing import chosen, printed_by, row, table

SILENCE = 10.0
"""The most seconds for which a first call may say nothing."""

PROCESS = """
import sys, time, types, warnings
import numpy as np
from blocktap.blocks import *
from blocktap.graphs import *
from blocktap.identifiers import *
imported = time.process_time()

warnings.simplefilter("ignore")
u, noise = np.random.default_rng(0).normal(0, [[0.5], [0.01]], (2, 2000))
y = np.tanh(np.convolve(u, [1, 0.5, -0.2])[:2000]) + noise
baseband = u + 1j * u[::-1]
amplified = np.convolve(baseband * (1 - 0.1 * abs(baseband) ** 2), [1, 0.2j])[:2000] + noise
plant = IIR([0, 0.2, 0.1], [1, -1.2, 0.5])
loop = feedback(plant, Polynomial([0, 0, 0, 0.3]))

times = [time.process_time()]
note = lambda text: text.strip() and times.append(time.process_time())
sys.stderr = types.SimpleNamespace(isatty=lambda: True, write=note, flush=lambda: None)
try:
    {call}
    times.append(time.process_time())
    print(imported, times[-1] - times[0], max(np.diff(times)))
finally:
    sys.stderr = sys.__stderr__
"""

FEATURES = {
    "Chain, 2000 samples": "lnl(plant, Tanh(), plant).simulate(u)",
    "Chain, 10⁵ samples": "lnl(plant, Tanh(), plant).simulate(np.resize(u, 10**5))",
    "Loop, 2000 samples": "loop.simulate(u)",
    "Loop, 10⁵ samples": "loop.simulate(np.resize(u, 10**5))",
    "Loop with a user's function": "feedback(plant, Static(lambda x: x / (1 + x * x))).simulate(np.resize(u, 10**5))",
    "`RLS`": "RLS(17).fit(u, y)",
    "`RLS`, complex": "RLS(17).fit(baseband, amplified)",
    "`Wilcoxon`": "Wilcoxon(17).fit(u, y)",
    "`LyapunovWiener`": "LyapunovWiener(3).fit(u, y)",
    "`RecursiveOutputError`": "RecursiveOutputError(wiener(FIR([1, 0, 0]), Tanh())).fit(u, y)",
    "`OutputError`, cascade": "OutputError(wiener(IIR([1, 0], [1, -0.1]), Tanh())).fit(u, y)",
    "`OutputError`, loop": "OutputError(loop).fit(u, y)",
    "`KCCA`": "KCCA(17).fit(u, y)",
    "`AdaptiveKCCA`": "AdaptiveKCCA(17).fit(u, y)",
    "`KernelRegression`": "KernelRegression().fit(u, y).predict(u)",
    "`NonparametricWiener`": "NonparametricWiener(3).fit(u, y)",
    "`identify`": "identify(u, y)",
    "`identify`, complex": "identify(baseband, amplified)",
}


def main():
    names, imports = chosen(FEATURES), []
    table("First call, seconds", "After installing", f"Longest silence (target: {SILENCE:g})", "In a later process")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            runs = [printed_by(PROCESS.format(call=FEATURES[name]), NUMBA_CACHE_DIR=cache).split() for _ in range(2)]
        (_, cold, silence), (imported, warm, _) = ([float(figure) for figure in run] for run in runs)
        row(name, f"{cold:.1f}", f"{silence:.1f}", f"{warm:.1f}")
        imports.append(imported)
    print(f"\nStarting Python and importing all of blocktap takes {min(imports):.2f} s more.")


if __name__ == "__main__":
    main()
