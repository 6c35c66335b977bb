"""Turn the grid into shapes. The unit is the height of the text, and y grows downwards."""

import unicodedata
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from ...blocks.settings import whole
from ..wiring import Wiring
from .flow import Box, Role, flow
from .grid import WATCHING, Cell, Feed, grid
from .text import printable

MAX_BOXES = 300
MAX_LINKS = 1000
INK, TAP_INK, IDENTIFIER_INK = "#222222", "#1f5fa8", "#b3541e"
FILLS = {"block": "#eef3f9", "graph": "#d5e1f0", "identifier": "#fdf1e7", "unknown": "#ffffff"}

_PORT = 1.6  # between the ports of a box
_TRACK = 0.8  # between parallel wires
_ARROW = 0.6
_LONGEST_NAME = 40

Point = tuple[float, float]


class Frame(NamedTuple):
    """A box's outline."""

    left: float
    top: float
    width: float
    height: float
    role: Role


class Wire(NamedTuple):
    """Horizontal and vertical lines through `points`. One that is `watched` only feeds an identifier."""

    tap: str
    points: list[Point]
    watched: bool


class Label(NamedTuple):
    """Text, centred on `y`."""

    x: float
    y: float
    text: str
    align: Literal["left", "center"] = "center"
    size: float = 1.0
    ink: str = INK


class Diagram:
    """The shapes of a graph's block diagram, within `width` by `height`."""

    def __init__(self, graph: Wiring) -> None:
        boxes, links = flow(graph)
        whole(len(boxes), "the number of boxes in a diagram (nest some, or print the graph)", 0, MAX_BOXES)
        whole(len(links), "the number of wires in a diagram (nest some, or print the graph)", 0, MAX_LINKS)
        self.frames: list[Frame] = []
        self.wires: list[Wire] = []
        self.labels: list[Label] = []
        self.taps: list[Point] = []
        self.arrows: list[tuple[list[Point], bool]] = []
        self._columns = grid(boxes, links)
        self._cells = [cell for column in self._columns for cell in column]
        self._named_at_end = {
            feed.tap
            for cell in self._cells
            for feed in cell.feeds
            if cell.box == Box(feed.tap, "output") and feed.source.row == cell.row
        }
        self._choose_ports()
        self._place_rows()
        self._place_lanes()
        self._place_columns()
        for cell in self._cells:
            self._draw_cell(cell)
            for feed, port in zip(cell.feeds, self._inlets[cell], strict=True):
                self._draw_feed(cell, feed, port)
        self.height = max([self._bottoms[-1], *self._lanes.values()]) + 1
        self.junctions = _junctions(self.wires)

    def _choose_ports(self) -> None:
        """Each port's offset from the middle of its row. A wire within one row stays straight."""
        self._outlets: dict[Cell, dict[str, float]] = {cell: {} for cell in self._cells}
        self._inlets: dict[Cell, list[float]] = {}
        for cell in self._cells:
            for feed in cell.feeds:
                self._outlets[feed.source][feed.tap] = 0.0
        for cell in self._cells:
            self._inlets[cell] = self._inlets_of(cell)
            taps = sorted(self._outlets[cell]) or ([cell.box.name] if cell.box and cell.box.role == "block" else [])
            middle = (len(taps) - 1) / 2 - (0 if cell.box else self._inlets[cell][0] / _PORT)
            self._outlets[cell] = {tap: (number - middle) * _PORT for number, tap in enumerate(taps)}

    def _inlets_of(self, cell: Cell) -> list[float]:
        level = [feed.source for feed in cell.feeds if not feed.returns and feed.source.row == cell.row]
        straight = dict(self._outlets[level[0]]) if level else {}
        above, below = min(straight.values(), default=0.0), max(straight.values(), default=-_PORT)
        ports = [0.0] * len(cell.feeds)
        for number, feed in sorted(enumerate(cell.feeds), key=lambda it: (it[1].returns, it[1].source.row)):
            if level and feed.source is level[0] and feed.tap in straight:
                ports[number] = straight.pop(feed.tap)
            elif level and not feed.returns and feed.source.row < cell.row:
                ports[number] = above = above - _PORT
            else:
                ports[number] = below = below + _PORT
        return ports if level else [port - below / 2 for port in ports]

    def _extent(self, cell: Cell) -> tuple[float, float]:
        """How far the cell reaches above and below the middle of its row."""
        ports = [0, *self._inlets[cell], *self._outlets[cell].values()]
        return max(0.85 - min(ports), 1.35), max(0.85 + max(ports), 1.35 if cell.box and cell.box.kind else 0)

    def _place_rows(self) -> None:
        extents = [(0.0, 0.0)] * (max((cell.row for cell in self._cells), default=0) + 1)
        for cell in self._cells:
            above, below = map(max, extents[cell.row], self._extent(cell))
            extents[cell.row] = above, below
        self._bottoms = list(accumulate(above + below + 1.0 for above, below in extents))
        self._middles = [bottom - below for bottom, (_, below) in zip(self._bottoms, extents, strict=True)]

    def _place_lanes(self) -> None:
        """Each tap that is fed back runs in a lane beneath all that it passes, the shorter ones inside."""
        spans: dict[str, tuple[int, int]] = {}
        for cell in self._cells:  # from the left, so a tap's first return is its longest
            for feed in cell.feeds:
                if feed.returns:
                    spans.setdefault(feed.tap, (cell.column, feed.source.column))
        floors = [max((self._bottoms[cell.row] for cell in column), default=0) for column in self._columns]
        self._lanes: dict[str, float] = {}
        for tap, (first, last) in sorted(spans.items(), key=lambda it: it[1][1] - it[1][0]):
            crossed = range(max(first - 1, 0), min(last + 2, len(floors)))
            self._lanes[tap] = max(floors[column] for column in crossed) + 1.3 * _TRACK
            for column in crossed:
                floors[column] = self._lanes[tap]

    def _place_columns(self) -> None:
        """Before each column lies a channel, with a vertical track for each tap that changes its height there."""
        turning: dict[int, dict[str, None]] = defaultdict(dict)
        for cell in self._cells:
            for feed, port in zip(cell.feeds, self._inlets[cell], strict=True):
                if feed.returns or self._outlet_height(feed) != self._middles[cell.row] + port:
                    turning[feed.source.column + 1][feed.tap] = turning[cell.column][feed.tap] = None
        self._tracks: dict[tuple[int, str], float] = {}
        self._lefts: list[float] = []
        x = 0.0
        for number, column in enumerate([*self._columns, []]):
            for tap in turning[number]:
                self._tracks[number, tap] = x = x + _TRACK
            self._lefts.append(x := x + (1.6 if column and x else 0.6))
            x += max((self._width(cell) + self._tap_room(cell) for cell in column), default=0)
        self.width = x

    def _outlet_height(self, feed: Feed) -> float:
        return self._middles[feed.source.row] + self._outlets[feed.source][feed.tap]

    def _mark_room(self, cell: Cell) -> float:
        return max((_text_width(feed.mark) * 0.85 + 0.3 for feed in cell.feeds if feed.mark), default=0)

    def _width(self, cell: Cell) -> float:
        if cell.box is None:
            return 0.0
        if not cell.box.kind:
            return _text_width(cell.box.name) + 0.7
        name = _text_width(cell.box.name) * 0.85 if cell.box.role != "block" else 0
        return max(_text_width(cell.box.kind), name) + self._mark_room(cell) + 1.5

    def _tap_labels(self, cell: Cell) -> dict[str, str]:
        """A tap that leads straight to an output of its name is labelled only there."""
        taps = self._outlets[cell] if cell.box and cell.box.kind else {}
        return {tap: "" if tap in self._named_at_end else _shortened(tap) for tap in taps}

    def _tap_room(self, cell: Cell) -> float:
        return max((0.85 * _text_width(label) + 0.8 for label in self._tap_labels(cell).values()), default=0)

    def _draw_cell(self, cell: Cell) -> None:
        if (box := cell.box) is None:
            return
        left, middle, width = self._lefts[cell.column], self._middles[cell.row], self._width(cell)
        if not box.kind:
            self.labels.append(Label(left + width / 2, middle + sum(self._inlets[cell]), _shortened(box.name)))
            return
        above, below = self._extent(cell)
        self.frames.append(Frame(left, middle - above, width, above + below, box.role))
        x, y = left + (width + self._mark_room(cell)) / 2, middle + (below - above) / 2
        if box.role == "block":
            self.labels.append(Label(x, y, _shortened(box.kind)))
        else:
            self.labels += [
                Label(x, y - 0.55, _shortened(box.kind)),
                Label(x, y + 0.6, _shortened(box.name), size=0.85),
            ]
        for tap, label in self._tap_labels(cell).items():
            y = middle + self._outlets[cell][tap]
            self.taps.append((left + width + 0.7, y))
            self.wires.append(Wire(tap, [(left + width, y), self.taps[-1]], False))
            if label:
                self.labels.append(Label(left + width + 0.4, y - 0.72, label, "left", 0.85, TAP_INK))

    def _draw_feed(self, cell: Cell, feed: Feed, port: float) -> None:
        source, watched = feed.source, cell.rank >= WATCHING
        start = self._lefts[source.column] + self._width(source), self._outlet_height(feed)
        x, y = self._lefts[cell.column], self._middles[cell.row] + port
        corners: list[Point] = []
        if feed.returns or start[1] != y:
            out, back = self._tracks[source.column + 1, feed.tap], self._tracks[cell.column, feed.tap]
            lane = [(out, self._lanes[feed.tap]), (back, self._lanes[feed.tap])] if feed.returns else []
            corners = [(out, start[1]), *lane, (back, y)]
        self.wires.append(Wire(feed.tap, [start, *corners, (x, y)], watched))
        if cell.box:
            self.arrows.append(([(x, y), (x - _ARROW, y - 0.4 * _ARROW), (x - _ARROW, y + 0.4 * _ARROW)], watched))
        if feed.mark:
            self.labels.append(Label(x + 0.3, y, _shortened(feed.mark), "left", 0.85))


def _junctions(wires: list[Wire]) -> list[Point]:
    """The corners at which a tap's wire branches, which a dot tells from a crossing."""
    lines: dict[str, set[tuple[Point, Point]]] = defaultdict(set)
    for wire in wires:
        lines[wire.tap].update((min(a, b), max(a, b)) for a, b in pairwise(wire.points))
    found = []
    for tap, (x, y) in {(wire.tap, corner): None for wire in wires for corner in wire.points[1:-1]}:
        ends = (end for a, b in lines[tap] if a[0] <= x <= b[0] and a[1] <= y <= b[1] for end in (a, b))
        if len({(to_x < x, to_x > x, to_y < y, to_y > y) for to_x, to_y in ends if (to_x, to_y) != (x, y)}) > 2:
            found.append((x, y))
    return found


def _shortened(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def _text_width(name: str) -> float:
    """A generous guess, since the font is the viewer's."""
    return sum(
        1.0 if unicodedata.east_asian_width(c) in "WF" or c in "MWmw@%" else 0.72 if c.isupper() else 0.6
        for c in _shortened(name)
    )
