"""A loop with a curve in it: x = linear2(linear1(u) + linear3(static(x))), which is (B·u + C·f(x))/A."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar, cast

import numpy as np
from numpy.polynomial.polynomial import polysub

from ....blocks import FIR, IIR, Affine, Block, Curve, Offset, Spline, Sum
from ....blocks.arrays import Array
from ....blocks.linear.history import poles_within
from ....graphs import Graph
from ...batch.candidate import LONGEST, Rules
from ...batch.linear_fits import stable
from ...core.filters import Filter, Integrating, Shape, coefficients, delayed, scaled, signed_gain
from ...core.influence import bridged
from ...core.regressors import regression
from ...curves.bases import polynomial_over, spline_over
from ...curves.knots import spline_like
from ...curves.tails import levelled
from ..frame import Units
from ..search import Search, Structure
from .linear import Linear

_SETTLING = 5000

_CARRIES_A_LEVEL = 0.1
"""The least static gain of the way back through which the curve can supply the output's offset."""

_LEAST_REGRESSED = 100
"""Samples for the largest regression on powers of y, which has 20 unknowns."""


class Feedback(Structure):
    """Starts: the linear model with a faint curve, and regressions on powers of the measured output."""

    name, title, efforts, frozen = "feedback", "Feedback", (1,), ("input_offset",)
    blocks: ClassVar = {"linear1": Filter, "linear2": Filter, "static": Curve, "linear3": Filter}

    def suits(self) -> bool:
        return not (self.records.is_complex or self.records.has_several_channels)

    def explore(self, search: Search, effort: int) -> None:
        if (linear := search.best(Linear)) and (self.knowledge.structure or search.is_worth(2)):
            search.contend(self, _starts(search.signals.u[0], search.signals.y[0], linear.graph["linear"]))

    def allows(self, path: str, shape: Shape) -> bool:
        if path == "linear2":
            order = self.knowledge.order(path)
            return (
                shape[:2] == (0, 1)
                and shape.poles > 0
                and (Rules.allows(self, path, shape) if order is None else shape.poles == order)
            )
        is_in_time = shape.delay >= 1 if path == "linear3" else self.knowledge.delay is None or not shape.delay
        return is_in_time and not shape.poles and shape.stop - shape.delay <= LONGEST

    def conformed(self, path: str, block: Filter, order: int | None = None) -> Filter:
        return block if path == "linear3" else super().conformed(path, block, 0 if path == "linear1" else None)

    def may_integrate(self, path: str) -> bool:
        return False

    def families(self, path: str) -> Collection[str]:
        return super().families(path) or ("polynomial", "spline")  # in a loop, each takes seconds to compile

    def shares_gain(self, graph: Graph, path: str) -> bool:
        return path != "linear1"

    @property
    def _is_form_given(self) -> bool:
        return self.knowledge.family("static") not in (None, "spline")

    def examples(self) -> list[Graph]:
        faint = FIR([0, 0.1])
        filters: dict[str, Block] = {"linear1": faint, "linear2": IIR([1], [1, 0.1]), "linear3": faint}
        curves = (over(np.arange(9.0), 3) for over in (polynomial_over, spline_over))
        return [_loop({**filters, "static": curve, "output_offset": Offset(0)}) for curve in curves]

    @classmethod
    def holds(cls, graph: Graph) -> bool:
        return graph.plan().looped >= {"linear2", "static", "linear3"} and "output_offset" in graph

    def in_units(self, graph: Graph, units: Units) -> Graph:
        """The loop's signal is y less its steady state, and the curve carries the gain of the way back."""
        (before,), (after,), (centre,), blocks = units.before, units.after, units.operating_point, graph.blocks
        blocks["static"] = curve = graph["static"] if self._is_form_given else _contained(graph)
        held = before(centre) + blocks.pop("input_offset", Offset(0.0)).parameter_values()[0]
        steady = _loop(blocks).simulate(np.full(_SETTLING, held), taps="linear2")["linear2"][-_SETTLING // 5 :].mean()
        gain, scale = signed_gain(graph["linear3"]), after.gain * graph["linear2"].b[0]
        drive = scaled(graph["linear1"], before.gain * scale)
        back = Affine(gain * scale, -gain * scale * curve(steady))
        return _loop(
            {
                "input_offset": Offset(-centre),
                "linear1": delayed(drive, drive.delay + units.delay),
                "linear2": graph["linear2"].replace(b=[1]),
                "static": curve.transformed(Affine(1 / after.gain, steady), back),
                "linear3": scaled(graph["linear3"], 1 / gain),
                "output_offset": Offset(after(steady + graph["output_offset"].offset)),
            }
        )


def _loop(blocks: Mapping[str, Block]) -> Graph:
    graph, source = Graph("u", {"y": "output_offset"}), "u"
    if "input_offset" in blocks:
        graph, source = graph.add("input_offset", blocks["input_offset"], source), "input_offset"
    graph.add("linear1", blocks["linear1"], source).add("sum", Sum("++"), "linear1", "linear3")
    graph.add("linear2", blocks["linear2"], "sum").add("static", blocks["static"], "linear2")
    return graph.add("linear3", blocks["linear3"], "static").add("output_offset", blocks["output_offset"], "linear2")


def _contained(graph: Graph) -> Curve:
    """The loop's curve, as a spline that is flat beyond an end whose slope would set the loop running away."""
    curve, (b, a), (back, _) = graph["static"], coefficients(graph["linear2"]), coefficients(graph["linear3"])
    knots: Any = curve.knots if isinstance(curve, Spline) else getattr(curve, "limits", None)
    for end in (0, -1) if knots is not None else ():
        loop: Array = polysub(a, curve.slope(knots[end]) * b[0] * back)
        if not poles_within(loop[1:] / loop[0], 1.0):
            spline: Any = curve if isinstance(curve, Spline) else spline_like(curve, np.linspace(*knots))
            curve = levelled(spline, end)
    return cast(Curve, curve)


def _starts(u: Array, y: Array, linear: Filter) -> Iterator[Graph]:
    whole, delay, (b, a) = bridged(y), linear.delay, coefficients(linear)
    curve = polynomial_over(whole, 3)

    def start(b: Array, a: Array, c: Array, powers: Array) -> Graph:
        blocks: dict[str, Block] = {
            "linear1": FIR(b),
            "linear2": IIR([1], a),
            "static": curve.replace(coefficients=powers),
        }
        return _loop(blocks | {"linear3": FIR(c), "output_offset": Offset(0)})

    if not isinstance(linear, Integrating):
        yield start(b, a if len(a) > 1 else np.array([1, 0]), np.r_[0, b[delay:][:3]], np.array([0, 0, 1e-4, -1e-4]))
    for poles in (1, 2, 3, 4) if len(y) > _LEAST_REGRESSED + delay else ():
        length, first = poles + 3, max(delay - 1, 0)
        terms = (u, first, length), (whole, 1, poles), (whole**2, 1, poles), (whole**3, 1, poles)
        solution = regression(y, *terms).solve_with_ridge()
        drive, past, squares, cubes, level = np.split(solution, length + poles * np.arange(4))
        shapes, (size, *_), (path, *_) = np.linalg.svd([squares, 2 * cubes])
        powers = np.array([0, 0, size * shapes[0, 0], size * shapes[1, 0] / 2])
        powers[0] = level[0] / path.sum() if abs(path.sum()) > _CARRIES_A_LEVEL else 0
        yield start(np.r_[np.zeros(first), drive], stable(np.r_[1, -past]), np.r_[0, path], powers)
