"""Compile exported C as strictly as a user might, and run it."""

import ctypes
import re
import subprocess

import numpy as np
import pytest

from blocktap.graphs.export.building import compiler

needs_compiler = pytest.mark.skipif(not compiler(), reason="there is no C compiler: install gcc or clang, or set CC")
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]


class Compiled:
    """An export as a shared library, with a state."""

    def __init__(self, export):
        header, name = export.header.read_text(), export.source.stem
        self.widths = [int(re.search(rf"#define \w+_{side} (\d+)", header)[1]) for side in ("INPUTS", "OUTPUTS")]
        self.dtype = np.float32 if "const float *u" in header else np.float64
        self.pairs = [f"{side}[0] + j" in header for side in "uy"]
        size = export.source.with_name("size_of_state.c")
        size.write_text(f'#include "{name}.h"\nlong size(void) {{ return sizeof({name}_state); }}\n')
        binary = export.source.with_name(f"{name}{len(list(size.parent.iterdir()))}.so")
        options = ["-std=c99", *STRICT, "-shared", "-fPIC", export.source, size, "-o", binary, "-lm"]
        done = subprocess.run([*compiler(), *options], capture_output=True, text=True)
        assert not done.returncode, done.stderr[:3000]
        library = ctypes.CDLL(str(binary))
        self._run, self._step = library[f"{name}_run"], library[f"{name}_step"]
        self.state = ctypes.create_string_buffer(b"\x7f" * library.size())
        library[f"{name}_init"](self.state)

    def __call__(self, u, by_steps=False):
        """The outputs in rows, for samples by inputs."""
        u = np.array(u, complex if self.pairs[0] else float, order="C").reshape(len(u), -1).view(float)
        u, y = u.astype(self.dtype), np.empty((len(u), self.widths[1]), self.dtype)
        assert u.shape[1] == self.widths[0]
        if by_steps:
            for sample, outputs in zip(u, y, strict=True):
                self._step(self.state, sample.ctypes, outputs.ctypes)
        else:
            self._run(self.state, u.ctypes, y.ctypes, ctypes.c_long(len(u)))
        return (y.astype(float).view(complex) if self.pairs[1] else y.astype(float)).T


def assert_same(graph, u, folder, tolerance=1e-9, **options):
    """The export gives what `simulate` does, for a buffer and then sample by sample."""
    compiled = Compiled(graph.export_c(folder, complex_inputs=np.iscomplexobj(u), **options))
    found = np.hstack([compiled(u[: len(u) // 2]), compiled(u[len(u) // 2 :], by_steps=True)])
    run = graph.without_noise().simulate(u if graph.inputs else None, samples=len(u))
    for name, y in zip(graph.outputs, found, strict=True):
        assert np.abs(y - run[name]).max() <= tolerance * max(np.abs(run[name]).max(), 1e-3), name
