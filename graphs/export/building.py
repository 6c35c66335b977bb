"""Use this machine's C compiler, if it has one."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...blocks.arrays import Array
from .source import Source

_DRIVER = """
#include <stdio.h>
#include "{name}.h"

int main(void)
{{
    static {name}_state state;
    {real} u[{inputs} + 1], y[{outputs} + 1];
    FILE *in = fopen("u", "rb"), *out = fopen("y", "wb");
    {name}_init(&state);
    for (long k = 0; k < {samples} && fread(u, sizeof *u, {inputs}, in) == {inputs}; k++) {{
        {name}_step(&state, u, y);
        fwrite(y, sizeof *y, {outputs}, out);
    }}
    return fclose(out);
}}
"""


def compiler() -> list[str] | None:
    """The command in the variable CC, or else the first of cc, gcc and clang that exists."""
    commands = [shlex.split(os.environ["CC"])] if os.environ.get("CC") else [["cc"], ["gcc"], ["clang"]]
    return next((command for command in commands if shutil.which(command[0])), None)


def build(command: list[str], files: Mapping[str, str], folder: Path, *options: str) -> Path:
    """Write the files into the folder, and compile those that are C into the file that is returned."""
    for name, text in files.items():
        (folder / name).write_text(text, encoding="ascii")
    sources = [name for name in files if name.endswith(".c")]
    arguments = [*command, "-std=c99", "-O2", *options, *sources, "-o", "built.exe", "-lm"]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(f"{shlex.join(arguments)} failed:\n{done.stderr[:2000]}")
    return folder / "built.exe"


def outputs_of(command: list[str], source: Source, inputs: list[Array], samples: int) -> Array:
    """What the compiled source gives for these inputs, with a row for each output."""
    name, dtype, (width, outputs) = source.name, np.float32 if source.model.single else np.float64, source.widths
    driver = _DRIVER.format(name=name, real=source.real, inputs=width, outputs=outputs, samples=samples)
    files = {f"{name}.h": source.header(), f"{name}.c": source.source(), f"{name}_driver.c": driver}
    u = np.array(np.transpose(inputs), complex if source.complex_inputs else float, order="C")
    with TemporaryDirectory() as temporary, np.errstate(over="ignore"):
        program = build(command, files, Path(temporary))
        u.view(float).astype(dtype).tofile(program.with_name("u"))
        subprocess.run([program], cwd=temporary, check=True)
        y = np.fromfile(program.with_name("y"), dtype).astype(float).reshape(samples, outputs)
    return (y.view(complex) if source.model.complex_outputs else y).T
