"""Every exported block and identifier, through every interface, beside the plain code that a user would write.

python benchmarks/everything.py [part of a case's name ...]

Each case is checked against its plain code before it is timed. The cases are in cases/.
"""

import gc
import tracemalloc
import warnings

from timing import chosen, rate, row, seconds, table

# isort: split
import numpy as np
from cases.calls import CALLS
from cases.estimators import ESTIMATORS, PROBE
from cases.systems import SYSTEMS

from blocktap import blocks, graphs, identifiers
from blocktap.graphs import Graph

SHORT, LONG = 10**3, 10**6
CHUNKS = (65_536, 64, 1)
BUDGET = 0.03
SLOW = 1.0
"""An identifier that takes more seconds than this for the long record is attached for a tenth of it."""

BASES = {"Block", "Curve", "Noise", "Identifier", "OnlineIdentifier", "SavedFit"}
ECHO_CANCELLERS = {"PartitionedKalman", "AdaptiveHammerstein"}
"""These work in blocks on long responses, and echo.py times them."""

LEGEND = """
Each cell is real / complex. The columns from "10⁶" to "A call" give blocktap's speed over the plain code's: on arrays
of that length, attached to a graph, streamed in chunks of that length, and with one number a call (`update`, or a
static block as a function). "×10" is the time for 10⁶ samples over that for 10⁵, and "MB" the peak memory for 10⁶,
with the result (8 / 16 for a signal).

† The plain code was timed on a shorter stretch, and its time taken as proportional to the length.
≈ The plain code is a simpler estimator of the same model, and their outputs agree to within a tenth of their spread.
‡ blocktap does more. It finds the delay and a start, which the plain code is told, and the nonparametric methods choose
the curve's bandwidth too. Kernel CCA also fits a forward model. A forecast weighs some twenty predictors, where the
plain code has the one that is right, and `evm` finds a fractional delay.
"""


def untimed_exports():
    """The exported blocks and identifiers that no case holds."""
    held = [block for case in SYSTEMS for block in case.graph.blocks.values()] + [c.identifier for c in ESTIMATORS]
    exports = {name: getattr(module, name) for module in (blocks, graphs, identifiers) for name in module.__all__}
    kinds = {name: kind for name, kind in exports.items() if isinstance(kind, type)}
    wanted = {name for name, kind in kinds.items() if issubclass(kind, blocks.Block) or hasattr(kind, "fit")}
    return sorted(wanted - BASES - ECHO_CANCELLERS - {type(each).__name__ for each in held})


def uniform(random, samples):
    return random.uniform(-1, 1, samples)


def signal(samples, dtype, draw=uniform, seed=0):
    return draw(np.random.default_rng(seed), samples * (1 + (dtype is complex))).view(dtype)


def per_sample(call, *signals):
    """Seconds a sample. The code has been run before."""
    return seconds(lambda: call(*signals), BUDGET, warm_up=False) / len(signals[0])


def per_chunk(push, chunk, *signals):
    """Seconds a sample, in chunks of this length or, if it is None, in plain numbers."""
    if chunk is None:
        pieces = list(zip(*(x[:200].tolist() for x in signals), strict=True))
    else:
        starts = range(0, max(min(200 * chunk, len(signals[0]) // 10), chunk), chunk)
        pieces = [[x[start : start + chunk] for x in signals] for start in starts]
    for piece in pieces[:2]:
        push(*piece)
    gc.disable()  # as `timeit` does: one collection of the compiler's garbage would outlast the whole budget
    total = seconds(lambda: [push(*piece) for piece in pieces], BUDGET, warm_up=False)
    gc.enable()
    return total / len(pieces) / (chunk or 1)


def at_length(call, record):
    """The columns that need no plain code, and the seconds a sample at each length."""
    records = {samples: record(samples) for samples in (SHORT, LONG // 10, LONG)}
    call(*records[SHORT])
    call(*records[LONG // 10])
    tracemalloc.start()  # which slows code that allocates, so this run is not timed
    call(*records[LONG])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    times = {samples: per_sample(call, *signals) for samples, signals in records.items()}
    return {"Samples/s": 1 / times[LONG], "×10": 10 * times[LONG] / times[LONG // 10], "MB": peak / 1e6}, times


def require_agreement(name, ours, plain, tolerance):
    if not (error := np.sqrt(np.mean(np.abs(ours - plain) ** 2))) <= tolerance * (np.std(plain) or 1):
        raise SystemExit(f"{name} differs from its plain code by {error:.3g}, where the spread is {np.std(plain):.3g}")


def system_figures(case, dtype):
    u = signal(LONG, dtype)
    stretch = u[: case.stretch]

    def ours(x):
        return (case.graph.simulate(x, seed=0) if case.graph.inputs else case.graph.simulate(samples=len(x)))["y"]

    def plain(x):
        return case.plain()(x)

    results = ours(u)[: len(stretch)], plain(stretch)
    if case.noisy:
        require_agreement(case.name, np.std(results[0] - u) / np.std(results[1] - u), 1.0, 0.02)
    else:
        require_agreement(case.name, *results, 1e-9)
    figures, times = at_length(ours, lambda samples: [u[:samples]])
    long = per_sample(plain, stretch)
    figures |= {"10⁶": long / times[LONG], "10³": per_sample(plain, u[:SHORT]) / times[SHORT]}
    stream = case.graph.stream(seed=0)
    push = stream.push if case.graph.inputs else lambda x: stream.push(samples=len(x))
    for chunk in CHUNKS:
        theirs = long if case.stretch else per_chunk(case.plain(), chunk, u)
        figures[f"{chunk:,}"] = theirs / per_chunk(push, chunk, u)
    if "y" in case.graph and isinstance(block := case.graph["y"], blocks.Curve):
        figures["A call"] = per_chunk(case.plain(), None, u) / per_chunk(block, None, u)
    return figures


def estimator_figures(case, dtype):
    identifier, is_density = case.identifier, hasattr(case.identifier, "pdf")

    def record(samples):
        u = signal(samples, dtype, case.inputs or uniform)
        clean = case.plant.simulate(u)["y"] if isinstance(case.plant, Graph) else case.plant(u)
        return u, clean + 0.02 * signal(samples, dtype, seed=1)

    def ours(u, y):
        if is_density:
            return identifier.fit(u).pdf(PROBE)
        identifier.fit(u, y)
        return (case.reading(identifier) if case.reading else identifier.predict)(PROBE)

    def plain(u, y):
        return case.plain(u, y)(PROBE)

    stretch = record(case.stretch or LONG)
    require_agreement(case.name, ours(*stretch)[20:], plain(*stretch)[20:], case.tolerance)
    figures, times = at_length(ours, record)
    long = per_sample(plain, *stretch)
    short = long if len(stretch[0]) < 2 * SHORT else per_sample(plain, *record(SHORT))
    figures |= {"10⁶": long / times[LONG], "10³": short / times[SHORT]}
    if is_density:
        return figures
    graph = Graph(["u", "y"], ()).attach(identifier, "u", "y")
    u, y = record(LONG if times[LONG] * LONG < SLOW else LONG // 10)
    graph.simulate(np.column_stack(record(SHORT)))
    figures["Attached"] = long / per_sample(lambda u, y: graph.simulate({"u": u, "y": y}), u, y)
    if isinstance(identifier, identifiers.OnlineIdentifier):
        stream = graph.stream()
        for chunk in CHUNKS:
            figures[f"{chunk:,}"] = long / per_chunk(lambda u, y: stream.push({"u": u, "y": y}), chunk, u, y)
        figures["A call"] = long / per_chunk(identifier.update, None, u, y)
    return figures


def call_figures(name, make, samples, ours, plain):
    usual, large = make(samples), make(10 * samples)
    found, expected = (np.ravel(call(*usual)) for call in (ours, plain))
    require_agreement(name, found, expected, 0.1)
    times = [per_sample(ours, *signals) for signals in (usual, large)]
    ratios = [per_sample(plain, *signals) / time for signals, time in zip((usual, large), times, strict=True)]
    return f"{samples:,}", rate(1 / times[0]), *ratios, 10 * times[1] / times[0]


def shown(column, value):
    return rate(value) if column == "Samples/s" else f"{value:.0f}" if value >= 9.95 else f"{value:.2g}"


def marked(case):
    marks = {"†": case.stretch, "≈": getattr(case, "tolerance", 0) > 0.01, "‡": getattr(case, "does_more", False)}
    return " ".join([case.name, *(mark for mark, holds in marks.items() if holds)])


def main():
    names = chosen([case.name for case in SYSTEMS + ESTIMATORS] + [*CALLS])
    if missing := untimed_exports():
        raise SystemExit(f"no case times {', '.join(missing)}")
    warnings.simplefilter("ignore", identifiers.IdentificationWarning)
    streamed, slower = [f"{chunk:,}" for chunk in CHUNKS], []
    for heading, cases, measure, attached in [
        ("Block or graph", SYSTEMS, system_figures, []),
        ("Identifier", ESTIMATORS, estimator_figures, ["Attached"]),
    ]:
        columns = ["Samples/s", "10⁶", "10³", *attached, *streamed, "A call", "×10", "MB"]
        wanted = [case for case in cases if case.name in names]
        if wanted:
            table(heading, *columns)
        for case in wanted:
            results = [measure(case, dtype) for dtype in (float, complex)[: 2 - case.real_only]]
            cells = (" / ".join(shown(name, each[name]) for each in results if name in each) for name in columns)
            row(marked(case), *cells)
            slower += [case.name] * any(each["10⁶"] < 1 for each in results)
    if calls := [name for name in CALLS if name in names]:
        table("Call", "Samples", "Samples/s", "Over the plain code", "At ten times the samples", "×10")
    for name in calls:
        row(name, *call_figures(name, *CALLS[name]))
    print(f"{LEGEND}\nSlower than the plain code at 10⁶ samples: {'; '.join(slower) or 'none'}.")


if __name__ == "__main__":
    main()
