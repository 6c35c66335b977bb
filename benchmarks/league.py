"""`identify` on 15 records of many kinds, beside least-squares ARX and jax-sysid. Run it twice: the first run compiles.

python benchmarks/league.py [--arx] [--jax] [--structure network] [record ...]
python benchmarks/league.py --cores 2 [--structure network] [record ...]
"""

import argparse
import csv
import time
import warnings
from functools import partial
from unittest.mock import patch

from timing import row, table

# isort: split
import numba
import numpy as np
from measured import FOLDER

from blocktap.identifiers import identify
from blocktap.identifiers.batch.network.race import Race

ARX_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)

TARGETS = {
    "bouc_wen": (1e6, "µm", "7 / 7", "3 / 3"),
    "coupled_drives": (1, "", "0.074 / 0.074", "0.045 / 0.045"),
    "emps": (1e3, "mm", "4", "2.6"),
    "tanks": (1, "V", "0.35", "0.25"),
}
"""For the records that are also scored test by test: the factor to the unit, the unit, the target and the aim."""

JAX_SAMPLES = {"bouc_wen": 8192, "f16": 8192}
"""Of each of these long records, jax-sysid gets only so many samples, as in its recorded figures."""


class Record:
    """Lists of training and test records, as samples by channels."""

    def __init__(self, name):
        file = np.load(FOLDER / "league" / f"{name}.npz")
        parts = ("train_u", "train_y", "test_u", "test_y")
        self.u, self.y, self.test_u, self.test_y = ([file[k] for k in sorted(file) if part in k] for part in parts)
        self.initial = int(file["initial"])

    def errors(self, predict, u=None, y=None):
        """Each test's free-run errors, after the first outputs."""
        pairs, first = zip(u or self.test_u, y or self.test_y, strict=True), self.initial
        return [(b - np.reshape(predict(a, b[:first]), b.shape))[first:] for a, b in pairs]

    def error(self, predict, u=None, y=None):
        """Their RMS, in percent of y's deviation, averaged over the outputs."""
        errors = np.concatenate(self.errors(predict, u, y))
        spread = np.concatenate([b[self.initial :] for b in y or self.test_y]).std(axis=0)
        return float(np.nan_to_num(100 * np.mean(np.sqrt(np.mean(errors**2, 0)) / spread), nan=np.inf))


def arx(record):
    """Least squares, with the order whose free run fits the training data best."""

    def regressors(u, y, k, order):
        return np.concatenate([u[k - order : k + 1].ravel(), y[k - order : k].ravel(), [1]])

    def fitted(order):
        rows = [
            regressors(u, y, k, order) for u, y in zip(record.u, record.y, strict=True) for k in range(order, len(u))
        ]
        weights = np.linalg.lstsq(np.array(rows), np.concatenate([y[order:] for y in record.y]))[0]

        def predict(u, initial):
            y = np.concatenate([initial, np.zeros((len(u) - len(initial), initial.shape[1]))])
            for k in range(len(initial), len(u)):
                y[k] = regressors(u, y, k, order) @ weights
            return y

        return predict

    with np.errstate(all="ignore"):
        models = [fitted(order) for order in ARX_ORDERS if order <= record.initial]
        return min(models, key=lambda predict: record.error(predict, record.u, record.y))


def jax_sysid(record, samples=None, states=4, neurons=10):
    """The residual network of its README: the best of three starts, by training error."""
    import jax
    from jax_sysid.models import Model

    jax.config.update("jax_enable_x64", True)
    (u_mean, u_std), (y_mean, y_std) = ((it.mean(0), it.std(0)) for it in map(np.concatenate, (record.u, record.y)))
    us = [(u[:samples] - u_mean) / u_std for u in record.u]
    ys = [(y[:samples] - y_mean) / y_std for y in record.y]
    n, m, p, h = states, len(u_mean), len(y_mean), neurons

    def step(x, u, params):
        w = params
        return w[0] @ x + w[1] @ u + w[5] @ jax.nn.sigmoid(w[3] @ x + w[4] @ u + w[6]) + w[7]

    def output(x, u, params):
        w = params
        return w[2] @ x + w[10] @ jax.nn.sigmoid(w[8] @ x + w[9] @ u + w[11]) + w[12]

    def fitted(seed):
        random, model = np.random.default_rng(seed), Model(n, p, m, state_fcn=step, output_fcn=output)
        shapes = [(n, m), (p, n), (h, n), (h, m), (n, h), h, n, (h, n), (h, m), (p, h), h, p]
        model.init(params=[0.5 * np.eye(n), *(0.1 * random.normal(size=it) * isinstance(it, tuple) for it in shapes)])
        model.loss(rho_x0=1e-4, rho_th=1e-4)
        model.optimization(adam_epochs=1000, lbfgs_epochs=1000, iprint=-1)
        model.fit(ys, us)

        def predict(u, initial):
            u = (u - u_mean) / u_std
            start = model.learn_x0(u[: len(initial)], (initial - y_mean) / y_std, verbosity=False)
            return np.asarray(model.predict(start, u)[0]) * y_std + y_mean

        return predict

    return [fitted(seed) for seed in range(3)]


def timed(call, clock=time.process_time):
    start = clock()
    return call(), clock() - start


def on_cores(record, structure, cores):
    """The model, and the seconds on the wall clock for the whole call and for the networks' starts."""
    heat, heats = Race._heat, []

    def timed_heat(*arguments):
        field, seconds = timed(lambda: heat(*arguments), time.perf_counter)
        heats.append(seconds)
        return field

    with patch.object(numba.config, "NUMBA_NUM_THREADS", cores), patch.object(Race, "_heat", timed_heat):
        fit, seconds = timed(lambda: identify(record.u, record.y, structure), time.perf_counter)
    return fit.model_, np.array([seconds, sum(heats) or np.nan])


def compare_cores(options):
    table("Record", "Seconds on one core", f"Speed-up on {options.cores}", "Of the starts alone", "Same model")
    for name in options.records:
        runs = [on_cores(Record(name), options.structure, cores) for cores in (options.cores, 1, options.cores)]
        _, (model, slow), (other, fast) = runs  # the first one compiles
        row(name, slow[0], *(slow / fast), model == other)


def compare_peers(options, peers):
    ratios, speeds, given, scored = [], [], [], []
    table("Record", "ARX", "jax-sysid", "Seconds", "`identify`", "Seconds", "Structure", "Over the better peer")
    for name in options.records:
        record = Record(name)
        plain, neural, neural_seconds = (float(peers[name][key]) for key in ("arx", "jax_sysid", "jax_seconds"))
        if options.arx:
            plain = record.error(arx(record))
        if options.jax and np.isfinite(neural):
            starts, neural_seconds = timed(partial(jax_sysid, record, JAX_SAMPLES.get(name)))
            neural = record.error(min(starts, key=lambda it, record=record: record.error(it, record.u, record.y)))
            given.append(timed(partial(identify, record.u, record.y, "network"))[1] / neural_seconds)
        fit, seconds = timed(partial(identify, record.u, record.y, options.structure))
        error = record.error(fit.predict)
        ratios.append(error / np.nanmin([plain, neural]))
        speeds.append(seconds / neural_seconds)
        cells = ("" if np.isnan(it) else it for it in (plain, neural, neural_seconds, error, seconds))
        row(name, *cells, fit.structure_, f"{ratios[-1]:.2f}")
        if name in TARGETS:
            factor, unit, *targets = TARGETS[name]
            each = " / ".join(f"{factor * np.sqrt(np.mean(it**2)):.3g}" for it in record.errors(fit.predict))
            scored.append((name, f"{each} {unit}".strip(), *targets))
    print(f"\nError over the better peer's: geometric mean {np.exp(np.log(ratios).mean()):.3f}, most {max(ratios):.2f}")
    print(f"Time over jax-sysid's: geometric mean {np.exp(np.nanmean(np.log(speeds))):.2f}")
    if given:
        print(f'The same with "network" given: {np.exp(np.log(given).mean()):.2f}')
    table("Record", "RMS error of each test", "Target", "Aim")
    for cells in scored:
        row(*cells)


def main():
    with open(FOLDER / "league" / "peers.tsv") as file:
        peers = {line["record"]: line for line in csv.DictReader(file, delimiter="\t")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="*", default=list(peers))
    parser.add_argument("--structure")
    parser.add_argument("--arx", action="store_true", help="run ARX here, in place of its recorded error")
    parser.add_argument("--jax", action="store_true", help="run jax-sysid here, in place of its recorded figures")
    parser.add_argument("--cores", type=int, help="compare the time on this many cores with that on one")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.cores:
        compare_cores(options)
    else:
        compare_peers(options, peers)


if __name__ == "__main__":
    main()
