"""Write a graph as a C header and source file, and measure what single precision loses."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Envelope, Rapp
from ...blocks.arrays import Array, is_complex, rms
from ...blocks.settings import file_name, flag, one_of
from ..engine.runnable import Runnable
from ..run import read_inputs
from .building import compiler, outputs_of
from .source import Source, checked_name, translated

_NOTABLE_LOSS = 1e-3
"""An error of −60 dB, which a listener or a 12-bit converter can tell."""

_TEST_SAMPLES, _TEST_STEPS = 2**15, 8


class Export(NamedTuple):
    """The files that `Graph.export_c` wrote, and the `loss` of single precision, or None if it was not measured.

    The loss is the RMS difference from double precision on the sample input, over the output's standard
    deviation; of several outputs, the largest.
    """

    header: Path
    source: Path
    loss: float | None


def takes_complex(graph: Runnable, complex_inputs: bool | None) -> bool:
    """Whether the inputs are complex. Unless it is said, they are if the graph is made for baseband."""
    if complex_inputs is not None:
        return flag(complex_inputs, "complex_inputs")
    netlist = graph.plan().netlist
    blocks = [node.block for node in netlist.nodes]
    is_baseband = any(is_complex(block.packed) or isinstance(block, Envelope | Rapp) for block in blocks)
    has_learned_so = any(getattr(it.identifier, "has_complex_signals", False) for it in netlist.attachments.values())
    return (is_baseband or has_learned_so) and not any(block.real_only for block in blocks)


def export_c(graph: Runnable, folder: Any, name: str, precision: str, sample: Any, complex_inputs: Any) -> Export:
    """`Graph.export_c` describes it."""
    place, name = Path(file_name(folder, "folder")), checked_name(name)
    single = one_of(precision, "precision", ("double", "float")) == "float"
    inputs = None if sample is None else read_inputs(sample, graph.inputs, None)[0]
    if inputs is not None and not len(inputs[0]):
        raise ValueError("sample is empty; give a typical input, or none")
    if inputs is not None and (complex_inputs is None or any(map(is_complex, inputs))):
        complex_inputs = any(map(is_complex, inputs))
    source, loss = translated(graph, name, single, takes_complex(graph, complex_inputs)), None
    if single:
        loss, note = _measured(source, inputs)
        source = source._replace(notes=(*source.notes, note))
        if loss is None or loss > _NOTABLE_LOSS:
            warnings.warn(note, RuntimeWarning, stacklevel=3)
    export, texts = Export(place / f"{name}.h", place / f"{name}.c", loss), (source.header(), source.source())
    place.mkdir(parents=True, exist_ok=True)
    for path, text in zip(export[:2], texts, strict=True):
        path.write_text(text, encoding="ascii", newline="\n")
    return export


def _test_inputs(count: int, is_paired: bool) -> list[Array]:
    """Steps and noise within ±1, which move slow and fast modes alike."""
    random = np.random.default_rng(0)
    shape = (count, 1 + is_paired)
    steps = np.repeat(random.uniform(-0.5, 0.5, (*shape, _TEST_STEPS)), _TEST_SAMPLES // _TEST_STEPS, axis=2)
    parts = steps + random.uniform(-0.2, 0.2, steps.shape)
    return [it[0] + 1j * it[1] if is_paired else it[0] for it in parts]


def _measured(source: Source, inputs: list[Array] | None) -> tuple[float | None, str]:
    """The loss, and a sentence about it. A simulation would reset the identifiers, so C in double is the reference."""
    if not (command := compiler()):
        return None, "The loss of single precision was not measured, for want of a C compiler."
    which = "the sample input" if inputs else "steps and noise within 1"
    inputs = inputs or _test_inputs(len(source.graph.inputs), source.complex_inputs)
    exact = translated(source.graph, source.name, False, source.complex_inputs, is_quiet=True)
    samples = len(inputs[0]) if inputs else _TEST_SAMPLES
    expected, found = (outputs_of(command, it, inputs, samples) for it in (exact, source))
    if not np.isfinite(expected).all():
        return None, f"The loss of single precision was not measured: the model diverges on {which}. Give a sample."
    errors = [
        rms(y - x) / (np.std(x) or rms(x) or 1.0) if np.isfinite(y).all() else np.inf
        for x, y in zip(expected, found, strict=True)
    ]
    loss = float(max(errors, default=0))
    return loss, f"On {which}, single precision gives an RMS error of {loss:.2g} times the output's deviation."
