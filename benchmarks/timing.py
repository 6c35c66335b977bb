"""Timing and reporting for the benchmarks. Import it before NumPy, so that every peer runs on one thread."""

import argparse
import os
import subprocess
import sys
import time

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[variable] = "1"


def seconds(call, budget=0.5, warm_up=True):
    """The shortest time of `call` over as many repeats as fit in the budget."""
    if warm_up:
        call()
    times = []
    while not times or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def printed_by(code, **environment):
    """What a new interpreter prints when it runs `code`."""
    return subprocess.check_output([sys.executable, "-c", code], text=True, env=os.environ | environment)


def fresh_process(code, repeats=3, **environment):
    """The shortest time that a new interpreter takes to run `code`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        printed_by(code, **environment)
        times.append(time.perf_counter() - start)
    return min(times)


def chosen(names):
    """Those of the names that contain any argument of the command line; with no argument, all of them."""
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help="run only the cases whose names contain one of these")
    parts = parser.parse_args().parts or [""]
    if not (found := [name for name in names if any(part in name for part in parts)]):
        parser.error(f"no case matches; they are {'; '.join(names)}")
    return found


def table(*headings):
    """Start a Markdown table."""
    print()
    row(*headings)
    print("|" + "---|" * len(headings))


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def rate(per_second):
    """Samples per second, briefly."""
    unit, letter = (1e9, "G") if per_second >= 0.9995e9 else (1e6, "M") if per_second >= 0.9995e6 else (1e3, "k")
    return f"{per_second / unit:.3g}{letter}"
