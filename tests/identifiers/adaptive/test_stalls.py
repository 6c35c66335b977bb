"""After a stream's first push, an identifier needs no more code. Each case has a process in which nothing is loaded."""

import subprocess
import sys
from pathlib import Path

import pytest

STREAM = """
import numpy as np
from compilations import compilations
from scipy.signal import butter, lfilter
from blocktap.blocks import IIR, Tanh
from blocktap.graphs import Follower, Graph, wiener
from blocktap.identifiers import *

v, noise = np.random.default_rng(0).standard_normal((2, 64 * 70))
v[:2000] *= 0.3  # the input grows, which brings a new start
x = lfilter(*butter(3, 0.3), v)
y = np.where(np.arange(len(v)) < 3000, x.clip(-0.2, 0.4), np.exp(x)) + 0.01 * noise
y[::97] += 3
graph = Graph(["u", "y"], "copy").attach({}, "u", "y", "it").add("copy", Follower("it"), "u")
chunks = [dict(u=300 * u + 50, y=y) for u, y in zip(v.reshape(-1, 64), y.reshape(-1, 64))]
(stream := graph.stream()).push(chunks[0])
with compilations() as compiled:
    for chunk in chunks[1:]:
        followed = stream.push(chunk)["copy"]
assert followed.any() and not compiled
"""


@pytest.mark.parametrize("identifier", ["RecursiveOutputError('wiener', forgetting=0.998)", "LyapunovWiener(2, 4, 1)"])
def test_the_end_of_a_warm_up_in_a_loop_compiles_and_loads_nothing(identifier):
    subprocess.run([sys.executable, "-c", STREAM.format(identifier)], cwd=Path(__file__).parents[2], check=True)
