"""A diagram on Matplotlib axes, and as SVG."""

from html import escape
from typing import TYPE_CHECKING

from .canvas import literally, pyplot
from .layout import FILLS, IDENTIFIER_INK, INK, TAP_INK, Diagram, Point

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FONT_POINTS = 10
_MOST_INCHES = 40
_SVG_PIXELS = 13
_LINE = 0.1


def _ink(watching: bool) -> str:
    return IDENTIFIER_INK if watching else INK


def _dots(diagram: Diagram) -> list[tuple[Point, float, str]]:
    return [(tap, 0.24, TAP_INK) for tap in diagram.taps] + [(joint, 0.16, INK) for joint in diagram.junctions]


def _axes_for(diagram: Diagram, given: "Axes | None") -> "Axes":
    plt = pyplot()
    if given is not None and not isinstance(given, plt.Axes):
        raise ValueError(f"axes must be Matplotlib axes, but got {given!r}")
    inches = min(_FONT_POINTS / 72, _MOST_INCHES / max(diagram.width, diagram.height))
    axes: Axes = given or plt.figure(figsize=(diagram.width * inches, diagram.height * inches)).add_axes((0, 0, 1, 1))
    return axes


def on_axes(diagram: Diagram, given: "Axes | None") -> "Axes":
    """Draw on the axes, with text scaled to fit them, or on a new figure of the diagram's own size."""
    plt, axes = pyplot(), _axes_for(diagram, given)
    room = axes.get_window_extent()
    unit = min(room.width / diagram.width, room.height / diagram.height) * 72 / axes.figure.dpi  # in points
    for wire in sorted(diagram.wires, key=lambda wire: not wire.watched):
        style = "--" if wire.watched else "-"
        axes.plot(*zip(*wire.points, strict=True), style, color=_ink(wire.watched), linewidth=_LINE * unit)
    for corners, watched in diagram.arrows:
        axes.add_patch(plt.Polygon(corners, color=_ink(watched), linewidth=0, zorder=3))
    for left, top, width, height, role in diagram.frames:
        frame = plt.Rectangle((left, top), width, height, facecolor=FILLS[role], edgecolor=_ink(role == "identifier"))
        frame.set(linewidth=_LINE * unit * (2 if role == "graph" else 1), zorder=2.5)
        axes.add_patch(frame)
    for centre, radius, ink in _dots(diagram):
        axes.add_patch(plt.Circle(centre, radius, color=ink, linewidth=0, zorder=3))
    for x, y, text, align, size, ink in diagram.labels:
        literally(axes.text(x, y, "", ha=align, va="center", size=max(size * unit, 1), color=ink, zorder=4), text)
    axes.set(xlim=(0, diagram.width), ylim=(diagram.height, 0), aspect="equal")
    axes.set_axis_off()
    return axes


def as_svg(diagram: Diagram) -> str:
    """An SVG document, which needs no Matplotlib and leaves the fonts to the viewer."""
    shapes = [f'<rect width="{diagram.width:.2f}" height="{diagram.height:.2f}" fill="white"/>']
    for _, points, watched in sorted(diagram.wires, key=lambda wire: not wire.watched):
        dashes = ' stroke-dasharray="0.4 0.2"' if watched else ""
        shapes.append(f'<polyline points="{_listed(points)}" fill="none" stroke="{_ink(watched)}"{dashes}/>')
    shapes += [f'<polygon points="{_listed(corners)}" fill="{_ink(watched)}"/>' for corners, watched in diagram.arrows]
    shapes += [
        f'<rect x="{left:.2f}" y="{top:.2f}" width="{width:.2f}" height="{height:.2f}" fill="{FILLS[role]}" '
        f'stroke="{_ink(role == "identifier")}" stroke-width="{_LINE * (2 if role == "graph" else 1)}"/>'
        for left, top, width, height, role in diagram.frames
    ]
    shapes += [f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{r}" fill="{ink}"/>' for (x, y), r, ink in _dots(diagram)]
    shapes += [
        f'<text x="{x:.2f}" y="{y + 0.35 * size:.2f}" font-size="{size}" fill="{ink}" '
        f'text-anchor="{"middle" if align == "center" else "start"}">{escape(text)}</text>'
        for x, y, text, align, size, ink in diagram.labels
    ]
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {diagram.width:.2f} {diagram.height:.2f}" '
        f'width="{diagram.width * _SVG_PIXELS:.0f}" height="{diagram.height * _SVG_PIXELS:.0f}" '
        f'font-family="sans-serif" text-rendering="geometricPrecision" stroke-width="{_LINE}">'
    )
    return "\n".join([start, *shapes, "</svg>"])


def _listed(points: list[Point]) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points)
