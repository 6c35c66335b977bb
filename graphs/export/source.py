"""The text of a model's header and source file."""

import re
import textwrap
import warnings
from contextlib import suppress
from typing import NamedTuple

from ...blocks import Noise
from ..engine.runnable import Runnable
from .arrays import BecameComplexInC
from .model import Model, NotExportable, needed_nodes
from .single import for_single_precision
from .text import harmless, indented, words


class Source(NamedTuple):
    """A translated graph. `notes` are the sentences of the header's comment that say what differs from the graph."""

    name: str
    graph: Runnable
    model: Model
    complex_inputs: bool
    notes: tuple[str, ...]

    @property
    def real(self) -> str:
        """The C type of a sample."""
        return "float" if self.model.single else "double"

    @property
    def widths(self) -> tuple[int, int]:
        """The numbers in one sample of u and of y."""
        graph = self.graph
        return len(graph.inputs) * (1 + self.complex_inputs), len(graph.outputs) * (1 + self.model.complex_outputs)

    def _signatures(self, restrict: str = "") -> list[str]:
        name, signals = self.name, f"const {self.real} *u, {self.real} *y"
        return [
            f"void {name}_init({name}_state *state)",
            f"void {name}_step({name}_state *state, {signals})",
            f"void {name}_run({name}_state *{restrict}state, {signals}, long samples)",
        ]

    def header(self) -> str:
        """The text of name.h."""
        name, macro, graph = self.name, self.name.upper(), self.graph
        about = [f"{name}: a graph that blocktap has written in C99.", ""]
        about += _ports("u", graph.inputs, self.complex_inputs) + _ports("y", graph.outputs, self.model.complex_outputs)
        about += [line for note in self.notes for line in ["", *textwrap.wrap(note, 110)]]
        init, step, run = self._signatures()
        structures = [text.replace("@", it) + "\n" for text, it in self.model.unit.structures.items()]
        return "\n".join(
            [
                f"/* {about[0]}",
                *(f" * {line}".rstrip() for line in about[1:]),
                " */",
                f"#ifndef {macro}_H_INCLUDED\n#define {macro}_H_INCLUDED\n",
                f"#define {macro}_INPUTS {self.widths[0]} /* the numbers in one sample of u */",
                f"#define {macro}_OUTPUTS {self.widths[1]} /* and of y */",
                *[f"#define {macro}_SAMPLE_RATE {graph.sample_rate!r}"] * bool(graph.sample_rate),
                '\n#ifdef __cplusplus\nextern "C" {\n#endif\n',
                *structures,
                "/* All that the model remembers. Any number may run side by side, and a copy goes on alike. */",
                "typedef struct {",
                *indented(self.model.members or ["char nothing;"]),
                f"}} {name}_state;\n",
                f"/* Put the model at its start. */\n{init};\n",
                f"/* Run one sample. */\n{step};\n",
                f"/* Run a buffer, whose samples stand one after another. y may be u, if it is no wider. */\n{run};\n",
                "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
            ]
        )

    def source(self) -> str:
        """The text of name.c."""
        name, model = self.name, self.model
        init, step, run = self._signatures("restrict ")
        lines = model.finished()
        unused = [f"(void){it};" for it in ("state", "u", "y") if it not in words("\n".join(lines))]
        loop = [*unused, "for (long k = 0; k < samples; k++) {", *indented(lines), "}"]
        bodies = {init: model.starts or ["(void)state;"], run: loop, step: [f"{name}_run(state, u, y, 1);"]}
        functions = ["\n".join([head, "{", *indented(body), "}"]) for head, body in bodies.items()]
        text = "\n\n".join([*model.unit.needed_by("\n".join(functions)), *functions])
        includes = ["#include <complex.h>"] * bool({"complex", "I"} & set(words(text))) + ["#include <math.h>"]
        about = f"/* {name}: written by blocktap, from the equations of its blocks. See {name}.h. */"
        return "\n".join([about, f'#include "{name}.h"', "", *includes, "", text, ""])


def _ports(array: str, names: tuple[str, ...], is_paired: bool) -> list[str]:
    if is_paired:
        pairs = (f"{array}[{2 * i}] + j {array}[{2 * i + 1}]" for i in range(len(names)))
        return [f"{pair} is '{harmless(name)}'" for pair, name in zip(pairs, names, strict=True)]
    return [f"{array}[{i}] is '{harmless(name)}'" for i, name in enumerate(names)]


def _listed(names: list[str]) -> str:
    return ", ".join(f"'{harmless(name)}'" for name in names)


def checked_name(name: object) -> str:
    """A model's name, which starts its identifiers and names its files."""
    if not isinstance(name, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise ValueError(f"name must be a letter and then up to 47 letters, digits and underscores, but got {name!r}")
    if name.lower() in ("math", "complex"):
        raise ValueError(f"name cannot be {name!r}, or its header would hide the C library's")
    return name


def translated(graph: Runnable, name: str, single: bool, complex_inputs: bool, is_quiet: bool = False) -> Source:
    """The graph in C, without its noise, and without any identifier that only watches and cannot be exported."""
    quiet = graph.without_noise()
    if switches := quiet.plan().netlist.switches:
        raise NotExportable(
            f"block {switches[0].path!r} cannot be exported: it is switched at sample {switches[0].sample}. Export a "
            "graph without switches; a Drift over one sample changes parameters at a stroke"
        )
    plan = (quiet.with_each_block(for_single_precision) if single else quiet).plan()
    attachments, learners, left_out = plan.netlist.attachments, set[str](), dict[str, str]()
    needed = {node.path for node in needed_nodes(plan.netlist, graph.outputs, set())}
    for path, (identifier, _, _) in attachments.items():
        is_able = hasattr(identifier, "exported")
        obstacle = identifier.export_obstacle() if is_able else "only LMS, NLMS and RLS can learn in C"
        if obstacle and path in needed:
            raise NotExportable(f"the identifier {path!r} cannot be exported: {obstacle}")
        if obstacle:
            left_out[path] = obstacle
        else:
            learners.add(path)
    nodes, complex_stages = needed_nodes(plan.netlist, graph.outputs, learners), set[int]()
    while True:
        with suppress(BecameComplexInC):
            model = Model(name, single, complex_stages)
            model.write(plan, nodes, (graph.inputs, graph.outputs), complex_inputs)
            break
    for path, obstacle in () if is_quiet else left_out.items():
        warnings.warn(f"the identifier {path!r} is not exported: {obstacle}", stacklevel=4)
    noises = [path for path, block in graph.blocks.items() if isinstance(block, Noise)]
    notes = [
        f"Noise is left out{f': {_listed(noises)}' * bool(noises)}.",
        *[f"These identifiers are left out: {_listed([*left_out])}."] * bool(left_out),
        *[f"These go on learning from where they stood: {_listed(sorted(learners))}."] * bool(learners),
        *[f"These compute in double precision: {_listed([*model.in_double])}."] * bool(model.in_double),
    ]
    return Source(name, graph, model, complex_inputs, tuple(notes))
