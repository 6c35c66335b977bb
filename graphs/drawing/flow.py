"""What a diagram shows: boxes, and the taps that join them."""

from typing import Literal, NamedTuple

from ...blocks import Block, Static, Sum
from ..wiring import Wiring

Role = Literal["input", "output", "block", "graph", "identifier", "unknown"]


class Box(NamedTuple):
    """An input, an output, a block, a nested graph, an identifier, or a tap that nothing defines yet."""

    name: str
    role: Role
    kind: str = ""


class Link(NamedTuple):
    """The `tap` of box number `source` feeds box number `target`, at a port that may have a `mark`."""

    source: int
    tap: str
    target: int
    mark: str = ""


def flow(graph: Wiring) -> tuple[list[Box], list[Link]]:
    """The boxes and links of a graph, which need not be complete. A nested graph is one box."""
    entries = graph.entries
    boxes = [Box(name, "input") for name in graph.inputs]
    feeds: list[tuple[str, int, str]] = []
    for name, (block, sources) in entries.items():
        feeds += [(tap, len(boxes), mark) for tap, mark in zip(sources, _marks(block), strict=False)]
        boxes.append(Box(name, "graph" if isinstance(block, Wiring) else "block", _kind(block)))
    for name, (identifier, inputs, outputs) in graph.attachments.items():
        feeds += [(tap, len(boxes), mark) for mark, taps in (("u", inputs), ("y", outputs)) for tap in taps]
        boxes.append(Box(name, "identifier", type(identifier).__name__))
    owners = {box.name: number for number, box in enumerate(boxes)}
    renamed = graph.output_taps
    for name, tap in renamed.items():
        feeds.append((tap, len(boxes), ""))
        boxes.append(Box(name, "output"))
    links = []
    for tap, target, mark in feeds:
        for _ in renamed:
            if renamed.get(tap, tap) == tap:
                break
            tap = renamed[tap]
        if (owner := tap.partition("/")[0]) not in owners:
            owners[owner] = len(boxes)
            boxes.append(Box(owner, "unknown", "?"))
        links.append(Link(owners[owner], tap, target, mark))
    return boxes, links


def _kind(block: Block | Wiring) -> str:
    if isinstance(block, Wiring):
        count = len(block.blocks)
        return f"{count} block{'s' * (count != 1)}"
    if isinstance(block, Static) and (name := getattr(block.function, "__name__", "")).isidentifier():
        return str(name)
    return "Σ" if isinstance(block, Sum) else type(block).__name__


def _marks(block: Block | Wiring) -> list[str]:
    if isinstance(block, Sum):
        return list(block.signs.replace("-", "−"))
    ports = list(block.inputs) if isinstance(block, Wiring) else [str(port) for port in range(block.inputs)]
    return ports if len(ports) > 1 else [""]
