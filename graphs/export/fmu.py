"""Pack a graph's C source as a co-simulation unit of FMI 2.0."""

import hashlib
import io
import re
import sys
import uuid
import warnings
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

from ...blocks.settings import file_name
from ..drawing.text import printable
from ..engine.runnable import Runnable
from .building import build, compiler
from .c_files import takes_complex
from .fmi_interface import interface
from .source import Source, translated

_PLATFORMS = {"linux": ("linux", ".so"), "darwin": ("darwin", ".dylib"), "win32": ("win", ".dll")}


def export_fmu(graph: Runnable, path: Any, complex_inputs: bool | None) -> Path:
    """`Graph.export_fmu` describes it."""
    file = Path(file_name(path, "path"))
    if not graph.outputs:
        raise ValueError(f"an FMU needs an output, but got {graph!r}")
    name = re.sub("^(?![A-Za-z])|^(?=(?i:math|complex)$)", "model_", re.sub("[^A-Za-z0-9]", "_", file.stem))[:40]
    source = translated(graph, name, False, takes_complex(graph, complex_inputs))
    files = {f"{name}.h": source.header(), f"{name}.c": source.source()}
    guid = f"{{{uuid.UUID(bytes=hashlib.sha256(repr(files).encode()).digest()[:16])}}}"
    period, is_late = 1 / (graph.sample_rate or 1.0), _has_feedthrough(graph)
    files[f"{name}_fmi.c"] = interface(name, guid, period, is_late)
    contents: dict[str, str | bytes] = {f"sources/{it}": text for it, text in files.items()}
    contents["modelDescription.xml"] = _description(source, file.stem, guid, period, is_late)
    if command := compiler():
        system, suffix = _PLATFORMS.get(sys.platform, _PLATFORMS["linux"])
        with TemporaryDirectory() as folder:
            binary = build(command, files, Path(folder), "-shared", "-fPIC", "-DDISABLE_PREFIX").read_bytes()
        contents[f"binaries/{system}{64 if sys.maxsize > 2**32 else 32}/{name}{suffix}"] = binary
    else:
        warnings.warn(f"there is no C compiler, so {file.name} holds sources and no binary", stacklevel=3)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in contents.items():
            archive.writestr(member, data)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(packed.getvalue())
    return file


def _has_feedthrough(graph: Runnable) -> bool:
    """Whether any output depends on an input of the same sample."""
    plan = graph.plan()
    at_once = set(map(plan.netlist.wire, graph.inputs))
    for stage in plan.stages:
        for i, index in stage.order:
            node = stage.nodes[i]
            if any(now and wire in at_once for wire, now in zip(node.sources, node.feedthrough[index], strict=True)):
                at_once.add(node.targets[index])
    return not at_once.isdisjoint(map(plan.netlist.wire, graph.outputs))


def _description(source: Source, title: str, guid: str, period: float, is_late: bool) -> bytes:
    """modelDescription.xml. The variables are the numbers of u and then those of y."""

    def element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})

    timing = "After a step the outputs are those of the sample " + ("that it ran." if is_late else "at its end.")
    about = {"modelName": printable(title), "guid": guid, "description": " ".join([*source.notes, timing])}
    root = ElementTree.Element("fmiModelDescription", fmiVersion="2.0", generationTool="blocktap")
    root.attrib |= about
    abilities = ("canHandleVariableCommunicationStepSize", "canGetAndSetFMUstate", "canNotUseMemoryManagementFunctions")
    files = element(
        element(root, "CoSimulation", modelIdentifier=source.name, **dict.fromkeys(abilities, "true")), "SourceFiles"
    )
    for name in (f"{source.name}.c", f"{source.name}_fmi.c"):
        element(files, "File", name=name)
    element(root, "DefaultExperiment", startTime=0, stopTime=1000 * period, stepSize=period)
    variables, taken = element(root, "ModelVariables"), set[str]()
    sides = {
        "input": (source.graph.inputs, source.complex_inputs),
        "output": (source.graph.outputs, source.model.complex_outputs),
    }
    for causality, (names, is_paired) in sides.items():
        for name in (printable(name) + part for name in names for part in ((".re", ".im") if is_paired else ("",))):
            while name in taken:
                name += f"_{causality}"
            variable = element(variables, "ScalarVariable", name=name, valueReference=len(taken), causality=causality)
            element(variable, "Real", **({"start": 0} if causality == "input" else {}))
            taken.add(name)
    structure, (inputs, outputs) = element(root, "ModelStructure"), source.widths
    for unknowns in (element(structure, "Outputs"), element(structure, "InitialUnknowns")):
        known = {} if is_late and unknowns.tag != "Outputs" else {"dependencies": ""}
        for index in range(inputs + 1, inputs + outputs + 1):
            element(unknowns, "Unknown", index=index, **known)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "UTF-8", xml_declaration=True))
