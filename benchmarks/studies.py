"""A study on two workers against one, and plots of ten million samples.

python benchmarks/studies.py
"""

import io
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from timing import row, seconds, table

# isort: split
import numpy as np

from blocktap.blocks import FIR, GaussianNoise, Tanh, white
from blocktap.graphs import study, wiener
from blocktap.identifiers import RLS, plot_learning_curves, plot_output, plot_run

PLANT = wiener(FIR([1, 0.37, -0.58]), Tanh(), GaussianNoise(0.1))


def experiment(seed, forgetting):
    u = white(400_000, seed=seed)
    return RLS(length=17, forgetting=forgetting).fit(u, PLANT.simulate(u, seed=seed)["y"]).coefficients_


def speed_up():
    run = partial(study, experiment, 48, {"forgetting": [0.999, 1]}, progress=False)
    results = []
    experiment(0, 1)
    serial = seconds(lambda: results.append(run()), warm_up=False)
    table("Study of 96 trials", "Seconds", "Speed-up", "Target", "Same numbers")
    row("One process", serial, "", "", "")
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        for name, target in (("Two workers, with their start and compiling", ""), ("Two warm workers", "1.7")):
            time = seconds(lambda: results.append(run(executor)), warm_up=False)
            row(name, time, serial / time, target, np.array_equal(results[-1].values(), results[0].values()))


def plots():
    import matplotlib.pyplot as plt

    def render(plot):
        figure = np.ravel(plot())[0].figure
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)

    plt.switch_backend("Agg")
    u = white(10**7, seed=0)
    run = PLANT.simulate(u, taps="u", seed=0)
    squares = run["y"] ** 2
    table("Ten million samples, plotted and saved as PNG", "Seconds", "Target")
    for name, plot in {
        "`plot_run`, two taps": lambda: plot_run(run),
        "`plot_output`, with its simulation": lambda: plot_output(PLANT, u, run["y"]),
        "`plot_learning_curves`, window 100": lambda: plot_learning_curves(squares, window=100),
    }.items():
        row(name, seconds(partial(render, plot)), "about 1")


if __name__ == "__main__":
    speed_up()
    plots()
