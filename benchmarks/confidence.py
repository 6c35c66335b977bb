"""Bands and validation by Monte Carlo: coverage, false alarms, diagnosis, and cost beside the fit.

python benchmarks/confidence.py [runs]
"""

import sys
import warnings

from timing import row, seconds, table

# isort: split
import numpy as np
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, ColouredNoise, Envelope, Gain, GaussianNoise, Offset, Polynomial, Sum, Tanh, white
from blocktap.graphs import Graph, feedback, hammerstein, lnl, nln, series, wiener
from blocktap.identifiers import OutputError, identify, validate
from blocktap.identifiers.core.normalisation import scaled, signed_gain
from blocktap.identifiers.plots.truth import aligned

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 80
SAMPLES = 1000
WHITE, COLOURED = GaussianNoise(0.05), ColouredNoise(IIR([1], [1, -0.9]), GaussianNoise(0.02))
G, H, CUBIC = IIR([1, 0.5], [1, -0.6]), IIR([1, -0.4], [1, -0.7]), Polynomial([0, 1, 0.2, -0.05])


def two_by_two():
    """Outputs whose noises are 20 dB apart, beside their spreads."""
    graph = Graph(["a", "b"], ["p", "q"]).add("static", CUBIC, "a").add("linear", G, "static").add("side", H, "b")
    graph.add("sum", Sum("++"), "linear", "side").add("sensor", FIR([1000, 300]), "sum")
    return graph.add("p", COLOURED, "sum").add("q", GaussianNoise(500), "sensor")


PLANTS = {
    "Wiener": wiener(G, Tanh(2, 2), WHITE),
    "Wiener, coloured noise": wiener(G, Tanh(2, 2), COLOURED),
    "Hammerstein, coloured noise": hammerstein(CUBIC, G, COLOURED),
    "L-N-L, coloured noise": lnl(IIR([0.5, 0.3], [1, -0.5]), CUBIC, H, COLOURED),
    "N-L-N": nln(CUBIC, G, Tanh(3, 3), WHITE),
    "loop": series(loop=feedback(IIR([0, 0.2, 0.1], [1, -1.2, 0.5]), Tanh(0.4)), noise=COLOURED),
    "complex Wiener": wiener(FIR([1, 0.3j, 0.1]), Envelope(Polynomial([1, -0.1 + 0.1j, -0.05j])), COLOURED),
    "two inputs and outputs": two_by_two(),
}


def outputs(graph, u, seed=None):
    return np.column_stack(list(graph.simulate(u, seed=seed).values())).squeeze()


def record(plant, seed, samples=SAMPLES):
    kind = complex if any(isinstance(block, Envelope) for block in plant.blocks.values()) else float
    u = white(samples * len(plant.inputs), dtype=kind, seed=seed).reshape(samples, -1).squeeze()
    return u, outputs(plant, u, seed)


def held(band, truth):
    return np.mean((band.lower.real <= truth.real) & (truth.real <= band.upper.real))


def true_blocks(plant, fit, u, curves):
    """The plant's blocks with the gains and offsets shared out as in the model; nothing where that is not defined."""
    if np.iscomplexobj(u):
        gain = signed_gain(fit.model_["linear"]) / signed_gain(plant["linear"])
        return {"linear": scaled(plant["linear"], gain), "static": lambda x: plant["static"](x / gain)}
    return (u.ndim == 1 and aligned(fit.model_, plant, u, {name: band.x for name, band in curves.items()})) or {}


def trial(plant, fitter, seed):
    """The shares of curve, response and output points that the bands hold, and whether each test raised an alarm."""
    (u, y), (fresh_u, fresh_y) = record(plant, 2 * seed), record(plant, 2 * seed + 1)
    fit = fitter(plant, u, y)
    curves = {name: fit.curve_band(name) for name in fit.model_.blocks if name.startswith("static")}
    truth, on_curves, on_responses = true_blocks(plant, fit, u, curves), [], []
    for name, block in truth.items():
        if name in curves:
            values = block(curves[name].x)
            on_curves.append(held(curves[name], np.abs(values) if np.iscomplexobj(values) else values))
        else:
            band = fit.response_band(name)
            on_responses.append(held(band, np.abs(block.frequency_response(band.x))))
    on_output = held(fit.output_band(fresh_u), outputs(plant.without_noise(), fresh_u))
    alarms = [not validate(model, fresh_u, fresh_y).passed for model in (plant, fit)]
    return [*(np.mean(shares or np.nan) for shares in (on_curves, on_responses)), on_output, *alarms]


def monte_carlo(name, plant, fitter, runs):
    trials = np.array([trial(plant, fitter, seed) for seed in range(runs)], float)
    row(name, runs, *("" if np.isnan(share) else f"{100 * share:.1f}" for share in np.nanmean(trials, axis=0)))


def coverage():
    print("Targets: 95 % bands hold the truth 90 to 98 % of the time; 5 % false alarms.")
    print(f"Chance moves a rate of false alarms by ±{200 * np.sqrt(0.05 * 0.95 / RUNS):.1f} in {RUNS} runs.")
    table("Plant", "Runs", "Curves, %", "Responses, %", "Output, %", "Alarms on the plant, %", "Alarms on the fit, %")
    for name, plant in PLANTS.items():
        monte_carlo(name, plant, lambda plant, u, y: OutputError(plant).fit(u, y), RUNS)
    for name, structure in ("Wiener", "wiener"), ("Hammerstein, coloured noise", "hammerstein"):
        monte_carlo(f"{name}, by identify", PLANTS[name], lambda _, u, y, s=structure: identify(u, y, s), RUNS // 4)


def autoregression(random, pole, samples):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], random.standard_normal(samples + 5000))[-samples:]


def slow(pole, share):
    return lambda random, y: 0.05 * (random.standard_normal(len(y)) + share * autoregression(random, pole, len(y)))


AWKWARD_NOISES = {
    "white": slow(0, 0),
    "white, and 0.15 as much AR(0.99)": slow(0.99, 0.15),
    "white, and 0.5 as much AR(0.99)": slow(0.99, 0.5),
    "white, and 0.15 as much AR(0.998)": slow(0.998, 0.15),
    "white, and 0.5 as much AR(0.998)": slow(0.998, 0.5),
    "white, and a random walk": lambda random, y: slow(0, 0)(random, y) + np.cumsum(random.normal(0, 0.01, len(y))),
    "white, and a ramp": lambda random, y: slow(0, 0)(random, y) + np.linspace(0, 0.3, len(y)),
    "1 % of the reading": lambda random, y: 0.01 * y * random.standard_normal(len(y)),
}


def awkward_trial(plant, samples, levels, noise, seed):
    random = np.random.default_rng(seed)
    u, fresh_u = random.standard_normal((2, levels)).repeat(samples // levels, axis=1)
    y, fresh_y = outputs(plant, u), outputs(plant, fresh_u)
    band = OutputError(plant).fit(u, y + noise(random, y)).output_band(fresh_u)
    return held(band, fresh_y), validate(plant, fresh_u, fresh_y + noise(random, fresh_y)).passed


def awkward_noise():
    print("\nTarget: 90 % or more. A Wiener plant under white input, and a lag and an offset under eight steps.")
    table("Noise", "Wiener: bands hold, %", "It passes, %", "Lag: bands hold, %", "It passes, %")
    lag = series(IIR([0, 0.2], [1, -0.9]), Offset(0.1))

    def rates(noise, *cases):
        means = [np.mean([awkward_trial(*case, noise, seed) for seed in range(RUNS)], axis=0) for case in cases]
        return (f"{100 * rate:.1f}" for rate in np.ravel(means))

    for name, noise in AWKWARD_NOISES.items():
        row(name, *rates(noise, (wiener(G, Polynomial([0, 1, 0.1])), 2000, 2000), (lag, 2000, 8)))
    table(
        "Samples",
        "Levels",
        "Lag in faint AR(0.99): bands hold, %",
        "It passes, %",
        "In faint AR(0.998), %",
        "It passes, %",
    )
    for size in (500, 4), (1000, 8), (2000, 3), (2000, 40), (8000, 8):
        row(*size, *rates(slow(0.99, 0.15), (lag, *size)), *rates(slow(0.998, 0.15), (lag, *size)))


def awkward_input():
    table("Record", "The plant passes, %", "A wrong model passes, %")
    sine, cubic = np.sin(2 * np.pi * np.arange(SAMPLES) / 37.3), series(Polynomial([0, 1, 0, 1]))
    lag, loop = IIR([0, 0, 0, 0, 0.1], [1, -0.95]), Graph("r", ["u", "y"]).add("e", Sum("+-"), "r", "y")
    loop.add("u", IIR([0.84, -0.8], [1, -1]), "e").add("x", lag, "u").add("d", COLOURED, "x")
    loop.add("y", GaussianNoise(0.01), "d")
    cases = {
        "u + u³ under one sine; `Gain(1.75)`": (
            lambda seed: (sine, outputs(cubic, sine) + white(SAMPLES, 0.01, seed=seed)),
            (cubic, series(Gain(1.75))),
        ),
        "A lag under PI control; half its time constant": (
            lambda seed: outputs(loop, white(8, seed=seed).repeat(SAMPLES // 4), seed).T,
            (series(lag), series(IIR([0, 0, 0, 0, 0.2], [1, -0.9]))),
        ),
    }
    for name, (draw, models) in cases.items():
        passed = [[validate(model, *draw(seed)).passed for model in models] for seed in range(RUNS)]
        row(name, *(f"{100 * rate:.1f}" for rate in np.mean(passed, axis=0)))


def diagnosis():
    table("Model of the Wiener plant", "Dynamics remain, %", "Nonlinearity remains, %")
    starts = {
        "without its curve": series(G, Offset(0)),
        "without its zero": wiener(IIR([1], [1, -0.6]), Tanh(2, 2)),
        "without its curve and its pole": series(FIR([1, 0.5])),
    }
    for name, start in starts.items():
        fits = [OutputError(start).fit(*record(PLANTS["Wiener"], 2 * seed)) for seed in range(RUNS // 4)]
        found = [validate(fit, *record(PLANTS["Wiener"], 2 * seed + 1)) for seed, fit in enumerate(fits)]
        row(name, *(100 * np.mean([[it.dynamics_remain, it.nonlinearity_remains] for it in found], axis=0)))


def all_bands(fit, u):
    for name in "linear1", "linear2":
        fit.response_band(name)
    return fit.standard_errors_, fit.curve_band("static"), fit.output_band(u)


def costs(fitter, samples):
    """The time of a fit, and over that: of its first bands, of a validation after them, and of one before them."""
    (u, y), fresh = (record(PLANTS["L-N-L, coloured noise"], seed, samples) for seed in (0, 1))
    fit = fitter(u, y)
    unstudied = dict(vars(fit.training_))

    def first(call, *arguments):
        fit.training_.__dict__ = dict(unstudied)
        call(fit, *arguments)

    fitting = seconds(lambda: fitter(u, y), warm_up=False)
    calls = lambda: first(all_bands, u), lambda: validate(fit, *fresh), lambda: first(validate, *fresh)
    return round(1000 * fitting), *(seconds(call, 0.3) / fitting for call in calls)


def cost():
    print("\nTarget: bands and validation each cost less than the fit. Whichever comes first finds the covariance.")
    table("Fit of the L-N-L plant", "Samples", "Fit, ms", "Bands ÷ fit", "Validation ÷ fit", "The same, if first")
    start = lnl(IIR([0.5, 0], [1, 0]), Polynomial([0, 1, 0, 0]), IIR([1, 0], [1, -0.3]))
    fitters = {"OutputError": lambda u, y: OutputError(start).fit(u, y), "identify": lambda u, y: identify(u, y, "lnl")}
    for name, fitter in fitters.items():
        for samples in 4000, 100_000:
            row(name, samples, *costs(fitter, samples))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Mean of empty slice")
    coverage()
    awkward_noise()
    awkward_input()
    diagnosis()
    cost()
