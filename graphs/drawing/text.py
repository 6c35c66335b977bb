"""A graph as plain text, and as Mermaid text."""

from ..wiring import Wiring
from .flow import flow

_SHAPES = {"input": "([{}])", "output": "([{}])", "graph": "[[{}]]", "identifier": "{{{{{}}}}}"}
_ALIGNED = 24


def printable(name: str) -> str:
    """The name, with line breaks and other control characters spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)


def as_text(graph: Wiring) -> str:
    """A line for each block, with the taps that feed it. Nested graphs are indented."""
    return "\n".join([_heading(graph), *_body(graph)])


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(map(printable, names)) or "nothing"


def _heading(graph: Wiring) -> str:
    rate = f" at {graph.sample_rate:g} Hz" if graph.sample_rate else ""
    rate += f", held for {graph._every} samples" if graph._every > 1 else ""
    return f"Graph from {_listed(graph.inputs)} to {_listed(graph.outputs)}{rate}"


def _body(graph: Wiring) -> list[str]:
    entries, lines = graph.entries, []
    width = min(max(map(len, [*entries, *graph.outputs]), default=0), _ALIGNED)
    for name, (block, sources) in entries.items():
        shown = _heading(block) if isinstance(block, Wiring) else repr(block)
        lines.append(f"{printable(name):{width}} = {shown}" + (f" <- {_listed(sources)}" if sources else ""))
        lines += _body(block) if isinstance(block, Wiring) else []
    lines += [f"{printable(name):{width}} = {printable(tap)}" for name, tap in graph.output_taps.items() if name != tap]
    lines += [f"from sample {at}, {printable(path)} = {block!r}" for at, path, block in graph.switches]
    lines += [
        f"{printable(name)}: {identifier!r} learns from {' to '.join(map(_listed, filter(None, sides)))}"
        for name, (identifier, *sides) in graph.attachments.items()
    ]
    return [f"  {line}" for line in lines]


def as_mermaid(graph: Wiring) -> str:
    """A Mermaid flowchart. Names appear only inside quoted labels, with their punctuation as character codes."""
    boxes, links = flow(graph)
    lines = ["flowchart LR"]
    for number, box in enumerate(boxes):
        label = "<br>".join(_coded(line) for line in (box.name, box.kind) if line)
        lines.append(f"n{number}" + _SHAPES.get(box.role, "[{}]").format(f'"{label}"'))
    for source, tap, target, mark in links:
        arrow = "-.->" if boxes[target].role == "identifier" else "-->"
        label = _coded(" → ".join(filter(None, [tap if tap != boxes[source].name else "", mark])))
        lines.append(f"n{source} {arrow}" + (f'|"{label}"|' if label else "") + f" n{target}")
    return "\n    ".join(lines) + "\n"


def _coded(text: str) -> str:
    coded = "".join(c if c.isalnum() or c == " " or not c.isascii() else f"#{ord(c)};" for c in printable(text))
    return coded.replace("direction ", "direction#32;")  # Mermaid takes any line with "direction LR" for an order
