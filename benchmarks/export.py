"""Exported C beside `simulate`, and beside the loop that a C programmer would write. It needs a C compiler.

python benchmarks/export.py
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

from timing import rate, row, seconds, table

# isort: split
import numpy as np
from scipy.signal import cheby1, cheby2

from blocktap.blocks import IIR, Network, Polynomial, Tanh, white
from blocktap.graphs import feedback, series

SAMPLES, STATES, CURVES = 10**6, 6, 10
FILTERS = dict(zip(["B1", "A1", "B2", "A2"], [*cheby1(3, 0.5, 0.3), *cheby2(3, 40, 0.5)], strict=True))
SHAPES = {"A": (STATES, STATES), "B": (STATES, 1), "C": (1, STATES), "D": (1, 1), "E": (STATES, CURVES)}
SHAPES |= {"F": (CURVES, STATES), "G": (CURVES, 1), "H": (1, CURVES), "offsets": (STATES + 1 + CURVES,)}
RANDOM = np.random.default_rng(0)
WEIGHTS = {name: RANDOM.normal(0, 0.2, shape) for name, shape in SHAPES.items()}

CHAIN = """
    double p1 = 0, p2 = 0, p3 = 0, q1 = 0, q2 = 0, q3 = 0;
    for (long k = 0; k < samples; k++) {
        double x = u[k], v = B1[0] * x + p1;
        p1 = B1[1] * x - A1[1] * v + p2, p2 = B1[2] * x - A1[2] * v + p3, p3 = B1[3] * x - A1[3] * v;
        double t = tanh(v), w = B2[0] * t + q1;
        q1 = B2[1] * t - A2[1] * w + q2, q2 = B2[2] * t - A2[2] * w + q3, q3 = B2[3] * t - A2[3] * w;
        y[k] = w;
    }
"""

LOOP = """
    double y1 = 0, y2 = 0, e1 = 0, e2 = 0;
    for (long k = 0; k < samples; k++) {
        double now = 0.2 * e1 + 0.1 * e2 + 1.2 * y1 - 0.5 * y2;
        y2 = y1, y[k] = y1 = now;
        e2 = e1, e1 = u[k] - 0.3 * now * now * now;
    }
"""

NETWORK = f"""
    enum {{ N = {STATES}, W = {CURVES} }};
    double s[N] = {{0}}, next[N], w[W];
    for (long k = 0; k < samples; k++) {{
        double out = offsets[N] + D[0] * u[k];
        for (int i = 0; i < W; i++) {{
            double z = offsets[N + 1 + i] + G[i] * u[k];
            for (int j = 0; j < N; j++) z += F[i * N + j] * s[j];
            w[i] = z / sqrt(1 + z * z);
            out += H[i] * w[i];
        }}
        for (int i = 0; i < N; i++) {{
            double total = offsets[i] + B[i] * u[k];
            for (int j = 0; j < N; j++) total += A[i * N + j] * s[j];
            for (int j = 0; j < W; j++) total += E[i * W + j] * w[j];
            next[i] = total;
            out += C[i] * s[i];
        }}
        for (int i = 0; i < N; i++) s[i] = next[i];
        y[k] = out;
    }}
"""

CASES = {
    "Chain": (series(IIR(FILTERS["B1"], FILTERS["A1"]), Tanh(), IIR(FILTERS["B2"], FILTERS["A2"])), FILTERS, CHAIN),
    "Loop": (feedback(IIR([0, 0.2, 0.1], [1, -1.2, 0.5]), Polynomial([0, 0, 0, 0.3])), {}, LOOP),
    "Network": (series(Network(**WEIGHTS)), WEIGHTS, NETWORK),
}


def compiled(folder, name, body, real="double", declarations="", sources=()):
    """The C statements, which run `samples` from u to y, as a function of an array."""
    text = f"#include <math.h>\n{declarations}\nvoid run(const {real} *u, {real} *y, long samples) {{{body}}}\n"
    (folder / f"{name}.c").write_text(text)
    command = ["cc", "-std=c99", "-O2", "-shared", "-fPIC", f"{name}.c", *sources, "-o", f"{name}.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    run, y = ctypes.CDLL(str(folder / f"{name}.so")).run, np.empty(SAMPLES, "f" if real == "float" else "d")
    return lambda u: (run(u.ctypes, y.ctypes, ctypes.c_long(len(u))), y)[1]


def exported(folder, graph, real, call):
    graph.export_c(folder, precision=real)
    body = f"model_state state; model_init(&state); {call};"
    return compiled(folder, f"{real}{len(call)}", body, real, '#include "model.h"', ["model.c"])


def main():
    u = white(SAMPLES, 0.5, seed=0)
    table("Samples per second", "By hand", "`model_run`", "Ratio", "`model_step`", "In `float`", "`simulate`")
    for name, (graph, arrays, body) in CASES.items():
        tables = "".join(
            f"static const double {k}[] = {{{str(v.ravel().tolist())[1:-1]}}};\n" for k, v in arrays.items()
        )
        whole, single = "model_run(&state, u, y, samples)", "while (samples--) model_step(&state, u++, y++)"
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            jobs = [
                (compiled(folder, "by_hand", body, declarations=tables), u),
                (exported(folder, graph, "double", whole), u),
                (exported(folder, graph, "double", single), u),
                (exported(folder, graph, "float", whole), u.astype("f")),
                (lambda u, graph=graph: graph.simulate(u)["y"], u),
            ]
        for job, x in jobs:
            np.testing.assert_allclose(job(x), graph.simulate(u)["y"], atol=1e-9 if x is u else 1e-4)
        speeds = [SAMPLES / seconds(lambda job=job, x=x: job(x)) for job, x in jobs]
        row(name, rate(speeds[0]), rate(speeds[1]), speeds[1] / speeds[0], *map(rate, speeds[2:]))


if __name__ == "__main__":
    main()
