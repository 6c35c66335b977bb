"""`identify` on 15 records of many kinds, beside least-squares ARX and jax-sysid. Run it twice: the first run compiles.

python benchmarks/league.py [--arx] [--jax] [--structure network] [record ...]
"""

import argparse
import csv
import time
import warnings

import timing  # noqa: F401 (one thread for all)

# isort: split
import numpy as np
from measured import FOLDER

from blocktap.identifiers import identify

ARX_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


class Record:
    """Lists of training and test records, as samples by channels."""

    def __init__(self, name):
        file = np.load(FOLDER / "league" / f"{name}.npz")
        parts = ("train_u", "train_y", "test_u", "test_y")
        self.u, self.y, self.test_u, self.test_y = ([file[k] for k in sorted(file) if part in k] for part in parts)
        self.initial = int(file["initial"])

    def error(self, predict, u=None, y=None):
        """The free run's RMS error after the first outputs, in percent of y's deviation, averaged over the outputs."""
        u, y, first = u or self.test_u, y or self.test_y, self.initial
        errors = [(b - np.reshape(predict(a, b[:first]), b.shape))[first:] for a, b in zip(u, y, strict=True)]
        spread = np.concatenate([b[first:] for b in y]).std(axis=0)
        return float(
            np.nan_to_num(100 * np.mean(np.sqrt(np.mean(np.concatenate(errors) ** 2, 0)) / spread), nan=np.inf)
        )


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


def jax_sysid(record, states=4, neurons=10):
    """The residual network of its README: the best of three starts, by training error."""
    import jax
    from jax_sysid.models import Model

    jax.config.update("jax_enable_x64", True)
    (u_mean, u_std), (y_mean, y_std) = ((it.mean(0), it.std(0)) for it in map(np.concatenate, (record.u, record.y)))
    us, ys = [(u - u_mean) / u_std for u in record.u], [(y - y_mean) / y_std for y in record.y]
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


def timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def main():
    with open(FOLDER / "league" / "peers.tsv") as file:
        peers = {row["record"]: row for row in csv.DictReader(file, delimiter="\t")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="*", default=list(peers))
    parser.add_argument("--structure")
    parser.add_argument("--arx", action="store_true", help="run ARX here, in place of its recorded error")
    parser.add_argument("--jax", action="store_true", help="run jax-sysid here, in place of its recorded figures")
    options, ratios, speeds = parser.parse_args(), [], []
    warnings.simplefilter("ignore")
    print("| Record | ARX | jax-sysid | Seconds | `identify` | Seconds | Structure | Over the better peer |")
    print("|---|---|---|---|---|---|---|---|")
    for name in options.records:
        record = Record(name)
        plain, neural, neural_seconds = (float(peers[name][key]) for key in ("arx", "jax_sysid", "jax_seconds"))
        if options.arx:
            plain = record.error(arx(record))
        if options.jax:
            starts, neural_seconds = timed(lambda record=record: jax_sysid(record))
            neural = record.error(min(starts, key=lambda it, record=record: record.error(it, record.u, record.y)))
        fit, seconds = timed(lambda record=record: identify(record.u, record.y, options.structure))
        error = record.error(fit.predict)
        ratios.append(error / np.nanmin([plain, neural]))
        speeds.append(seconds / neural_seconds)
        cells = f"{plain:.2f} | {neural:.2f} | {neural_seconds:.1f} | {error:.2f} | {seconds:.1f} | {fit.structure_}"
        print(f"| {name} | {cells} | {ratios[-1]:.2f} |".replace(" nan ", " "), flush=True)
    print(f"\nError over the better peer's: geometric mean {np.exp(np.log(ratios).mean()):.2f}, most {max(ratios):.2f}")
    print(f"Time over jax-sysid's: geometric mean {np.exp(np.nanmean(np.log(speeds))):.2f}")


if __name__ == "__main__":
    main()
