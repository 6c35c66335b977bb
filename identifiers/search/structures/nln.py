"""A filter between two curves."""

from collections.abc import Iterator
from typing import ClassVar

from ....blocks import Affine, Curve
from ....graphs import Graph
from ...batch.candidate import Candidate
from ...core.filters import Filter
from ..allocation import features
from ..matrix import Parts
from ..search import Search
from .cascade import Cascade
from .hammerstein import Hammerstein, rank_one_curve, with_input_curves, without_input_curves
from .linear import backfitted
from .wiener import Filters, Wiener, even_directions, with_output_curves, without_output_curves


class NLN(Cascade):
    """Starts: the Wiener and the Hammerstein model with a curve more, and Wiener starts behind several first curves."""

    name, title = "nln", "N-L-N (Hammerstein-Wiener)"
    blocks: ClassVar = {"static1": Curve, "linear": Filter, "static2": Curve}

    def starts(self, search: Search, effort: int) -> Iterator[Graph]:
        if self.sees_input_curves(search):
            yield from map(self.layout.graph, self._guessed(search, effort) if effort else self._grown(search))

    def _grown(self, search: Search) -> Iterator[Parts]:
        path, inputs = search.path(), search.signals.u
        wiener, hammerstein = map(search.held if search.records.is_scalar else search.best, (Wiener, Hammerstein))
        if wiener:
            yield with_input_curves(search, self.parts(wiener))
        if self.records.is_complex:
            for parts in [self.parts(hammerstein)] if hammerstein else ():
                inner = path.response(parts.filters[0, 0], parts.first[0](inputs[0]))
                yield parts._replace(last={0: path.straight(inner)})
            return
        guides = [self.parts(hammerstein) if hammerstein else backfitted(search, first=rank_one_curve)]
        for shape in [features(inputs[0])[1]] + [inputs[0]] * (not wiener) if search.records.is_scalar else ():
            guides.append(backfitted(search, first={0: path.curve(inputs[0], shape / (shape.std() or 1))[0]}))
        for guide in guides:
            yield from self._behind(search, guide)

    def _guessed(self, search: Search, effort: int) -> Iterator[Parts]:
        path, (u,) = search.path(), search.signals.u
        shapes = [*search.random.standard_normal((3, 4)) @ features(u)]
        shapes += [self.parts(held).first[0](u)] if (held := search.found.get(self)) else []
        for shape in shapes:
            curve = path.curve(u, (shape - shape.mean()) / (shape.std() or 1))[0]
            guesses: list[Filters] = [{(0, 0): it} for it in path.guesses(curve(u), 1)] if effort > 1 else []
            yield from self._behind(search, backfitted(search, first={0: curve}), *guesses)

    @staticmethod
    def _behind(search: Search, guide: Parts, *more: Filters) -> list[Parts]:
        inputs = dict(enumerate(search.signals.u))  # the guide may have dropped some
        first = {i: guide.first[i] if i in guide.first else search.path().straight(u) for i, u in inputs.items()}
        signals = [first[i](u) for i, u in inputs.items()]
        return with_output_curves(search, first, [guide.filters, even_directions(search, signals), *more])

    def simplify(self, search: Search, best: Candidate) -> None:
        super().simplify(search, best)
        if self.knowledge.structure is not None or self.records.is_complex:
            return
        parts = self.parts(best := search.found[self])
        layout = search.structure(Wiener).layout
        self.reduce(search, Hammerstein, layout.graph(without_output_curves(search, parts)))
        parts, levels = without_input_curves(search, parts)
        last = {j: curve.transformed(Affine(1.0, levels[j])) for j, curve in parts.last.items()}
        states = {key: value - levels[0] for key, value in best.states.items() if search.records.is_scalar}
        self.reduce(search, Wiener, layout.graph(parts._replace(last=last)), states)  # a jump hides the states
