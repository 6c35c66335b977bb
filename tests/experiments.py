"""Experiments for studies, in a module that worker processes can import."""

import os

import numpy as np

from blocktap.blocks import FIR, GaussianNoise, white
from blocktap.graphs import series


def noisy_filter(seed, std):
    if seed == 2 and std == 1:
        raise ZeroDivisionError("this trial is unlucky")
    y = series(FIR([1, 0.5]), GaussianNoise(std)).simulate(white(50, seed=seed), seed=seed)["y"]
    return {"y": y, "power": np.mean(y**2)}


def dies_at_three(seed):
    return os._exit(1) if seed == 3 else seed
