"""The public benchmark records, with their usual splits. `BLOCKTAP_DATA` names the folder that holds them."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

FOLDER = Path(os.environ.get("BLOCKTAP_DATA", Path(__file__).parents[2] / "shared" / "data"))
INITIAL = 50


class Split(NamedTuple):
    u: np.ndarray
    y: np.ndarray

    def error(self, fit):
        """The free-run error after the first samples, which set the starting state."""
        return (self.y - fit.predict(self.u, initial=self.y[:INITIAL]))[INITIAL:]

    def rmse(self, fit):
        return float(np.sqrt(np.mean(np.abs(self.error(fit)) ** 2)))

    def nmse(self, fit):
        """In dB."""
        return float(10 * np.log10(self.rmse(fit) ** 2 / np.mean(np.abs(self.y[INITIAL:]) ** 2)))


def _splits(u, y, *spans):
    return [Split(u[start:stop], y[start:stop]) for start, stop in spans]


def wiener_hammerstein():
    """Training and test, in volts."""
    record = loadmat(FOLDER / "wiener_hammerstein" / "WienerHammerBenchMark.mat")
    return _splits(record["uBenchMark"].ravel(), record["yBenchMark"].ravel(), (5200, 105200), (105200, 184000))


def silverbox():
    """Training, multisine, arrow, and the arrow within the training range, in volts."""
    record = loadmat(FOLDER / "silverbox" / "SNLS80mV.mat")
    spans = (40650, 105712), (105712, 127400), (100, 40575), (100, 32100)
    return _splits(record["V1"].ravel(), record["V2"].ravel(), *spans)


def cascaded_tanks():
    """Training and test, in volts."""
    table = np.genfromtxt(FOLDER / "cascaded_tanks" / "dataBenchmark.csv", delimiter=",", names=True)
    return [Split(table["uEst"], table["yEst"]), Split(table["uVal"], table["yVal"])]


def amplifier():
    """Training, which is two records, and test, in complex baseband."""

    def read(name):
        return np.loadtxt(FOLDER / "amplifier" / f"{name}.csv", delimiter=",", skiprows=1) @ [1, 1j]

    train, validation, test = (Split(read(f"{p}_input"), read(f"{p}_output")) for p in ("train", "val", "test"))
    return Split([train.u, validation.u], [train.y, validation.y]), test


def daisy(name, inputs, output, training):
    """Training and test, from these columns of a DaISy record."""
    table = np.loadtxt(FOLDER / "daisy" / f"{name}.dat")
    return _splits(table[:, inputs], table[:, output], (0, training), (training, None))


def audio(name):
    """The input and the output of "loudspeaker" or "pedal"."""
    record = np.load(FOLDER / "audio" / f"{name}.npz")
    return [record[key].astype(float) for key in sorted(record)]
