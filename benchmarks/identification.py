"""`identify` on the public benchmark records, beside a memory polynomial and, if asked, dynonet.

python benchmarks/identification.py [--dynonet]

dynonet needs PyTorch (pip install dynonet torch), and takes some minutes.
"""

import argparse
import time

from timing import row, table

# isort: split
import measured
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blocktap.blocks import white
from blocktap.identifiers import identify


def timed(training, structure=None):
    """The fit, and its time once its code is compiled."""
    identify(*training, structure)
    start = time.perf_counter()
    return identify(*training, structure), time.perf_counter() - start


def memory_polynomial(training, test, powers=7, memory=20):
    """The NMSE of y[k] = Σ c[p, m]·u[k−m]·|u[k−m]|^p by least squares, its size and its time."""

    def regressors(u):
        past = sliding_window_view(np.r_[np.zeros(memory - 1), u], memory)
        return np.hstack([past * np.abs(past) ** power for power in range(powers)])

    start = time.perf_counter()
    weights = np.linalg.lstsq(np.vstack([regressors(u) for u in training.u]), np.concatenate(training.y))[0]
    elapsed = time.perf_counter() - start
    error, y = (side[measured.INITIAL :] for side in (test.y - regressors(test.u) @ weights, test.y))
    return 10 * np.log10(np.vdot(error, error).real / np.vdot(y, y).real), 2 * len(weights), elapsed


def dynonet(training, test):
    """The error, size and time of dynonet at the settings of its own example for this record."""
    import torch
    from dynonet.lti import SisoLinearDynamicalOperator
    from dynonet.static import SisoStaticNonLinearity

    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        SisoLinearDynamicalOperator(8, 8, n_k=1), SisoStaticNonLinearity(10), SisoLinearDynamicalOperator(8, 8)
    )
    u, y, u_test = (torch.tensor(x, dtype=torch.float32)[None, :, None] for x in (*training, test.u))
    optimiser, start = torch.optim.Adam(model.parameters(), lr=1e-4), time.perf_counter()
    for _ in range(40_000):
        optimiser.zero_grad()
        ((model(u[:, :20_000]) - y[:, :20_000])[:, 500:] ** 2).mean().backward()
        optimiser.step()
    elapsed = time.perf_counter() - start
    error = (model(u_test).detach().numpy().ravel() - test.y)[1000:]
    return np.sqrt(np.mean(error**2)), sum(weights.numel() for weights in model.parameters()), elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--dynonet", action="store_true", help="train dynonet on the Wiener-Hammerstein record too")
    options = parser.parse_args()

    def show(record, fit, seconds, error, target):
        row(record, fit.structure_, len(fit.parameters_), error, target, seconds)

    table("Record", "Model", "Parameters", "Test error", "Target", "Seconds")
    training, test = measured.wiener_hammerstein()
    (given, given_time), (found, found_time) = timed(training, "lnl"), timed(training)
    show("Wiener-Hammerstein, structure given", given, given_time, f"{1e3 * test.rmse(given):.3f} mV", "0.28")
    show("Wiener-Hammerstein", found, found_time, f"{1e3 * test.rmse(found):.3f} mV", "0.28")
    if options.dynonet:
        error, size, peer_time = dynonet(training, test)
        row("Wiener-Hammerstein", "dynonet", size, f"{1e3 * error:.2f} mV", "", peer_time)

    training, *tests = measured.silverbox()
    fit, seconds = timed(training)
    errors = " / ".join(f"{1e3 * test.rmse(fit):.3f}" for test in tests)
    show("Silverbox: multisine / arrow / arrow in range", fit, seconds, f"{errors} mV", "0.28 / 0.40 / 0.27")

    training, test = measured.cascaded_tanks()
    fit, seconds = timed(training)
    show("Cascaded tanks", fit, seconds, f"{test.rmse(fit):.3f} V", "0.35")

    training, test = measured.amplifier()
    fit, amplifier_time = timed(training)
    show("Amplifier", fit, amplifier_time, f"{test.nmse(fit):.1f} dB", "-39.2")
    noisy = test._replace(u=test.u + white(len(test.u), 10**-2.5 * test.u.std(), dtype=complex, seed=0))
    show("Amplifier, with noise 50 dB under the input", fit, amplifier_time, f"{noisy.nmse(fit):.1f} dB", "-38.5")
    error, size, seconds = memory_polynomial(training, test)
    row("Amplifier", "memory polynomial", size, f"{error:.1f} dB", "", seconds)

    for name, columns in {"pHdata": ([1, 2], 3, 1000), "exchanger": (1, 2, 3000), "flutter": (0, 1, 512)}.items():
        training, test = measured.daisy(name, *columns)
        fit, seconds = timed(training)
        show(f"DaISy {name}, whose test output's deviation is {test.y.std():.2f}", fit, seconds, test.rmse(fit), "")

    table("Time", "Ratio", "Target")
    row("Amplifier over the Wiener-Hammerstein search", amplifier_time / found_time, "under 3")
    if options.dynonet:
        row("dynonet over identify, structure given", peer_time / given_time, "30")
        row("dynonet over identify", peer_time / found_time, "5")


if __name__ == "__main__":
    main()
