"""After a stream's first push, an identifier needs no more code. Each case has a process in which nothing is loaded."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from effort import thorough
from scipy.signal import lfilter

from blocktap.graphs.engine.circuit import Circuit
from blocktap.graphs.engine.tabled import Table
from blocktap.identifiers import identify
from blocktap.identifiers.online.recursive.repertoire import repertoire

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


@pytest.mark.parametrize(
    "identifier", ["LyapunovWiener(2, 4, 1)", *thorough("RecursiveOutputError('wiener', forgetting=0.998)")]
)
def test_the_end_of_a_warm_up_in_a_loop_compiles_and_loads_nothing(identifier):
    subprocess.run([sys.executable, "-c", STREAM.format(identifier)], cwd=Path(__file__).parents[2], check=True)


COMPLEX = """
import numpy as np
from compilations import compilations
from blocktap.graphs import Graph
from blocktap.identifiers import NLMS

u = np.random.default_rng(0).standard_normal((20, 64, 2)) @ [1, 1j]
stream = Graph(["u", "y"], "it/error").attach(NLMS(40), "u", "y", "it").stream()
stream.push(dict(u=u[0], y=2j * u[0]))
with compilations() as compiled:
    errors = [stream.push(dict(u=chunk, y=2j * chunk))["it/error"] for chunk in u[1:]]
assert np.abs(errors[-1]).max() < 0.1 and not compiled
"""


def test_nor_does_that_of_complex_signals_outside_a_loop():
    subprocess.run([sys.executable, "-c", COMPLEX], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(
    ("structure", "inputs", "outputs", "kind"),
    [
        ("parallel", 1, 1, complex),
        ("hammerstein", 3, 2, float),
        ("feedback", 1, 1, float),
        ("process", 1, 1, float),
        ("state_space", 2, 2, float),
        ("network", 1, 1, float),
    ],
)
def test_a_search_finds_no_kind_of_block_that_was_not_compiled_beforehand(structure, inputs, outputs, kind):
    random = np.random.default_rng(0)
    u = random.standard_normal((300, inputs, 2)) @ [1, 1j * (kind is complex) or 0]
    x = lfilter([0, 0.3], [1, -0.7], u @ random.standard_normal((inputs, outputs)), axis=0)
    y = x / (1 + np.abs(x)) + 0.01 * random.standard_normal(x.shape)
    graphs = repertoire(structure, inputs, outputs, kind is complex)
    spare = [node.block for graph in graphs for node in graph.plan().netlist.nodes]
    tables = (Table(Circuit(it.plan().netlist.nodes), spare) for it in (identify(u, y, structure).model_, graphs[0]))
    assert len({len(table.branches) for table in tables}) == 1
