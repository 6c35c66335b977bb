"""The search for real systems with several inputs or outputs."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...blocks import Curve
from ...blocks.arrays import Array, rms
from ...graphs import Graph
from ..core.least_squares import NormalEquations
from ..core.normalisation import Filter, scaled
from ..core.whitening import Whitener
from .matrix import Layout, Parts, in_units
from .orders import delayed
from .search import Search
from .starts import SAMPLES, Starts, response
from .workbench import EXACT, Candidate

_Row = dict[int, Filter]
"""The filters of one output, by input."""


class ChannelSearch(Search):
    """Start each filter from what the others leave of its output, then fit all together and drop the idle ones."""

    structures = ("linear", "hammerstein", "wiener", "nln")
    subject = "several inputs or outputs"

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        """The wiring of each structure."""
        return {name: Layout(name, self.records.inputs, self.records.outputs) for name in self.structures}

    def explore(self) -> None:
        wanted = self.knowledge.structure
        needed = {"linear", wanted} if wanted and wanted != "nln" else self.structures
        makers = dict(zip(self.structures, (self._linear, self._hammerstein, self._wiener, self._nln), strict=True))
        for _ in range(3):
            revisions, whole = self.revisions, dict[str, Parts]()
            for structure in (name for name in self.structures if name in needed):
                self.progress(structure)
                starts = makers[structure](whole)
                layout = self.layouts[structure]
                if winner := self.race((0.0, Candidate(structure, layout.graph(parts))) for parts in starts):
                    whole[structure] = layout.parts(self._polished(winner).graph)
            if self.revisions == revisions:
                break
        self.found = {name: self._pruned(best) for name, best in self.found.items() if wanted in (None, name)}

    def _polished(self, winner: Candidate) -> Candidate:
        self.offer(winner)
        winner = self.bench.fit(winner, 10, 0.3)  # the weights of the outputs may have changed
        if winner.error < 8 * self.leader().error:
            self.offer(winner := self.refined(winner, 2))
        return winner

    def _pruned(self, best: Candidate) -> Candidate:
        """The candidate without the filters whose loss costs less than their coefficients do."""
        if best.error > 1.5 * self.leader().error:
            return best
        self.progress("dropping idle inputs")
        layout = self.layouts[best.structure]
        for pair in layout.parts(best.graph).filters:
            parts = layout.parts(best.graph)
            if len(parts.filters) > 1:
                del parts.filters[pair]
                trial = self.bench.fit(best._replace(graph=layout.graph(parts)), 6, 0.3)
                best = min(best, trial, key=self.rank)
        return best

    def _reweigh(self, residuals: Array) -> bool:
        """Weight each output by its noise. The weights' product is 1, which keeps errors on the outputs' scale."""
        levels = np.array([max(rms(row), np.sqrt(EXACT)) for row in residuals])
        levels /= np.exp(np.log(levels).mean())
        if np.abs(np.log(levels * [whitener.weight for whitener in self.bench.whiteners])).max() < 0.05:
            return False
        self.bench.whiteners = [Whitener.white(level) for level in levels]
        self.bench.forget()
        return True

    def _signals(self, first: dict[int, Curve]) -> list[Array]:
        """What enters the filters, on the stretch that starts are made from."""
        return [first[i](u) if i in first else u for i, u in enumerate(self.bench.joined.u[:, :SAMPLES])]

    def _pair(self, output: int, number: int, x: Array, y: Array) -> Starts:
        """Starts for one path, with its known delay out of the way."""
        late = np.concatenate([np.full(self.frame.lags[output, number], x.mean()), x])[: len(x)]
        return Starts(late, y, self.reach)

    def _late(self, output: int, number: int, block: Filter) -> Filter:
        return delayed(block, block.delay + int(self.frame.lags[output, number]))

    def _backfitted(self, curved: bool, order: int = 4) -> Parts:
        """Fit each input's path, in turn and again, to what the other inputs leave (Hastie and Tibshirani, 1986)."""
        inputs, y = self._signals({}), self.bench.joined.y[:, :SAMPLES]
        shares, parts = np.zeros((len(inputs), *y.shape)), Parts({}, {}, {}, {})
        for _ in range(3 if len(inputs) > 1 else 1):
            for i, u in enumerate(inputs):
                rests = y - shares.sum(axis=0) + shares[i]
                if curved:
                    fits = [self._pair(j, i, u, rest).hammerstein_fit for j, rest in enumerate(rests)]
                    parts.first[i] = fits[np.argmin([fit[-1] for fit in fits] / (np.nanvar(rests, axis=1) + EXACT))][0]
                x = parts.first[i](u) if curved else u
                for j, rest in enumerate(rests):
                    pair = self._pair(j, i, x, rest)
                    parts.filters[j, i] = self._late(j, i, pair.filter(pair.u, rest, order))
                    shares[i, j] = response(parts.filters[j, i], x)
        return parts._replace(levels=dict(enumerate(np.nanmean(y - shares.sum(axis=0), axis=1))))

    def _with_output_curves(self, guide: Parts) -> Parts:
        """The guide's input curves, and for each output the better of its filters and those that see even curves."""
        signals, parts = self._signals(guide.first), Parts(guide.first, {}, {}, {})
        for j, y in enumerate(self.bench.joined.y[:, :SAMPLES]):
            fits = []
            for row in ({i: guide.filters[j, i] for i in range(len(signals))}, self._even_row(j, signals, y)):
                inner = np.sum([response(block, signals[i]) for i, block in row.items()], axis=0)
                size = inner.std() or 1.0
                fits.append((*Starts(inner, y, 1).curve(inner / size, y), row, size))
            parts.last[j], _, row, size = min(fits, key=lambda fit: fit[1])
            parts.filters.update({(j, i): scaled(block, 1 / size) for i, block in row.items()})
        return parts

    def _even_row(self, output: int, signals: list[Array], y: Array) -> _Row:
        """Each input's even direction, weighted by the leading eigenvector of y's quadratic form in them all."""
        pairs = [self._pair(output, i, x, y) for i, x in enumerate(signals)]
        row = [self._late(output, i, pair.even_direction(pair.u)) for i, pair in enumerate(pairs)]
        inner = np.array([response(block, x - x.mean()) for block, x in zip(row, signals, strict=True)])
        sizes = inner.std(axis=1) + 1e-12
        products = (inner[:, np.newaxis] * inner / np.outer(sizes, sizes)[..., np.newaxis]).reshape(-1, len(y))
        equations = NormalEquations(len(products) + len(inner) + 1)
        equations.add(np.vstack([products, inner, np.ones(len(y))]), y)
        values, vectors = np.linalg.eigh(equations.solve()[: len(products)].reshape(len(inner), -1))
        weights = vectors[:, np.argmax(np.abs(values))] / sizes
        return {i: scaled(block, weight or 1e-6) for i, (block, weight) in enumerate(zip(row, weights, strict=True))}

    def _linear(self, found: dict[str, Parts]) -> Iterator[Parts]:
        yield self._backfitted(curved=False)

    def _hammerstein(self, found: dict[str, Parts]) -> Iterator[Parts]:
        yield self._backfitted(curved=True)
        if "linear" in found:
            yield found["linear"]._replace(first=self._straight())

    def _wiener(self, found: dict[str, Parts]) -> Iterator[Parts]:
        yield self._with_output_curves(self._backfitted(curved=False, order=1))  # a strong curve suggests false modes
        if "linear" in found:
            yield self._with_output_curves(found["linear"])

    def _nln(self, found: dict[str, Parts]) -> Iterator[Parts]:
        yield self._with_output_curves(self._backfitted(curved=True))
        if "hammerstein" in found:
            yield self._with_output_curves(found["hammerstein"])
        if "wiener" in found:
            yield found["wiener"]._replace(first=self._straight())

    def _straight(self) -> dict[int, Curve]:
        return {i: Starts(u, u, 1).curve(u, u)[0] for i, u in enumerate(self._signals({}))}

    def model(self, best: Candidate) -> Graph:
        layout = self.layouts[best.structure]
        return layout.graph(in_units(layout.parts(best.graph), self.frame))

    def delays(self, best: Candidate) -> dict[tuple[str, str], int]:
        filters = self.layouts[best.structure].parts(best.graph).filters.items()
        inputs, outputs = self.records.inputs, self.records.outputs
        return {(inputs[i], outputs[j]): block.delay + self.frame.shift for (j, i), block in filters}
