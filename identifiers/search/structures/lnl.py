"""A curve between two filters."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from ....blocks import FIR, Affine, Curve, Offset
from ....graphs import Graph, series
from ...batch.candidate import Candidate
from ...core.filters import Filter, Integrating, delayed, in_series, scaled, signed_gain
from ..allocation import allocations
from ..paths import THROUGH
from ..search import Search
from .cascade import Cascade, line_through
from .hammerstein import Hammerstein, rank_one_curve
from .linear import Linear
from .wiener import Wiener, with_output_curves

COMPLEX_THROUGH = FIR([1 + 0j, 1e-6])

_GUESSES, _KEPT = 24, 4


class LNL(Cascade):
    """Starts: allocations of the linear model's poles and zeros, and the best second half for several first filters."""

    name, title = "lnl", "L-N-L (Wiener-Hammerstein)"
    blocks: ClassVar = {"linear1": Filter, "static": Curve, "linear2": Filter}

    def suits(self) -> bool:
        return not self.records.has_several_channels

    def starts(self, search: Search, effort: int) -> Iterator[Graph]:
        path, (u,) = search.path(), search.signals.u
        source = search.found.get(self) if effort else search.best(Linear)
        whole = [block for block in source.graph.blocks.values() if isinstance(block, Filter)] if source else []
        for front, back in allocations(u, path.y, whole, 3 - self.records.is_complex) if whole else ():
            front, x = path.unit(scaled(front, 1 + 0 * u[0]), u)
            back = scaled(back, 1 / signed_gain(back))
            yield self._graph(
                search, front, path.straight(x) if self.records.is_complex else path.curve_before(back, x), back
            )
        if self.records.is_complex:
            if wiener := search.best(Wiener):
                yield self._graph(search, self.parts(wiener).filters[0, 0], self.parts(wiener).last[0], COMPLEX_THROUGH)
            if other := search.best(Hammerstein):
                yield self._graph(search, COMPLEX_THROUGH, self.parts(other).first[0], self.parts(other).filters[0, 0])
            return
        if effort:
            guesses = (path.random_filter() for _ in range(_GUESSES))
            fronts = sorted(guesses, key=lambda guess: path.shaped(path.response(guess, u))[1])[:_KEPT]
        else:
            wiener = search.held(Wiener)
            fronts = (
                [THROUGH, self.parts(wiener).filters[0, 0]] if wiener else [THROUGH, path.even_direction(u), *whole]
            )
        for guess in fronts:
            front, x = path.unit(delayed(guess, 0), u)
            curve = rank_one_curve([path], x)
            back = path.filter(curve(x))
            yield self._graph(search, delayed(front, back.delay), curve, delayed(back, 0))

    @staticmethod
    def _graph(search: Search, front: Filter, curve: Any, back: Filter) -> Graph:
        path = search.path()
        back, level, _ = path.ending(back, curve(path.response(front, search.signals.u[0])))
        return series(linear1=front, static=curve, linear2=back, output_offset=Offset(level))

    def simplify(self, search: Search, best: Candidate) -> None:
        """One of the filters may be little but a gain."""
        if self.knowledge.structure is not None or self.records.is_complex:
            return
        path, (u,) = search.path(), search.signals.u
        front, curve, back = (best.graph[name] for name in self.blocks)
        if isinstance(front, Integrating) and isinstance(back, Integrating):
            return
        both, x = in_series(front, back), path.response(front, u)
        first = np.sign(signed_gain(front).real) * x.std() / u.std() or 1.0
        static = curve.transformed(Affine(first))
        linear, level, _ = path.ending(both, static(u))
        self.reduce(search, Hammerstein, series(static=static, linear=linear, output_offset=Offset(level)))
        line = line_through(curve(x), path.response(delayed(back, 0), curve(x)) + best.graph["output_offset"].offset)
        static = curve.transformed(outer=line)
        states = {(key[0], "linear", *key[2:]): value for key, value in best.states.items() if key[1] == "linear1"}
        self.reduce(search, Wiener, series(linear=delayed(front, both.delay), static=static), states)
        for parts in with_output_curves(search, {}, [{(0, 0): both}]):
            self.reduce(search, Wiener, search.structure(Wiener).layout.graph(parts))
        linear, level, _ = path.ending(both, u)
        self.reduce(search, Linear, series(linear=linear, output_offset=Offset(level)))
