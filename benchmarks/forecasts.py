"""Forecasts on the league's test records, beside ARX and beside repeating the last output.

python benchmarks/forecasts.py [part of a record's name ...]

Errors are in percent of the test output's standard deviation, after the first outputs that the league allows as a
start. ARX has the order, up to that number, with the least one-step error on a held-out third of the training data.
"""

import warnings

from timing import chosen, row, table

# isort: split
import numpy as np
from measured import FOLDER

from blocktap.identifiers import identify

FAR = 10


def league_record(name):
    file = np.load(FOLDER / "league" / f"{name}.npz")
    parts = ("train_u", "train_y", "test_u", "test_y")
    return *([file[key] for key in sorted(file) if key.startswith(part)] for part in parts), int(file["initial"])


def regressors(u, y, order):
    """For each sample from `order` on: 1, u up to it, and y before it."""
    terms = [x[order - lag : len(x) - lag] for x, first in ((u, 0), (y, 1)) for lag in range(first, order + 1)]
    return np.hstack([np.ones((len(u) - order, 1)), *terms])


def least_squares(us, ys, order):
    rows = np.vstack([regressors(u, y, order) for u, y in zip(us, ys, strict=True)])
    norms = np.linalg.norm(rows, axis=0)
    return np.linalg.lstsq(rows / norms, np.vstack([y[order:] for y in ys]))[0] / norms[:, np.newaxis]


def one_step(weights, order):
    return lambda u, y: np.vstack([y[:order], regressors(u, y, order) @ weights])


def error(forecast, us, ys, start):
    errors = np.vstack([(y - np.reshape(forecast(u, y), y.shape))[start:] for u, y in zip(us, ys, strict=True)])
    return float(100 * np.mean(np.sqrt(np.mean(errors**2, axis=0)) / np.vstack(ys).std(axis=0)))


def arx(us, ys, most):
    early, late = ([[np.split(x, [2 * len(x) // 3])[i] for x in side] for side in (us, ys)] for i in range(2))
    orders = [order for order in (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 30, 40, 50) if order <= most]
    order = min(orders, key=lambda order: error(one_step(least_squares(*early, order), order), *late, most))
    return one_step(least_squares(us, ys, order), order)


def figures(fit, u, y, u_test, y_test, start):
    """One step ahead: blocktap, ARX and the last output. Then far ahead: blocktap and the last output."""
    forecasts = [fit.forecast, arx(u, y, start), lambda u, y: np.roll(y, 1, axis=0)]
    forecasts += [lambda u, y: fit.forecast(u, y, FAR), lambda u, y: np.roll(y, FAR, axis=0)]
    starts = [start] * 3 + [start + FAR] * 2
    return [error(forecast, u_test, y_test, first) for forecast, first in zip(forecasts, starts, strict=True)]


def main():
    warnings.simplefilter("ignore")
    far = f"{FAR} steps", "Last output"
    table("Record", "One step", "ARX", "Last output", *far, "Over ARX (target: 1.1)")
    for name in chosen([file.stem for file in sorted((FOLDER / "league").glob("*.npz"))]):
        record = league_record(name)
        found = figures(identify(*record[:2]), *record)
        row(name, *found, found[0] / found[1])


if __name__ == "__main__":
    main()
