"""The search for complex baseband systems, whose curves act on the envelope."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...blocks import FIR, Affine, Block, IQImbalance, Offset
from ...blocks.arrays import Array
from ...graphs import Graph, series
from ..core.normalisation import Filter, cascade, scaled
from ..core.regressors import regression
from .dealing import deals
from .envelopes import envelope_like, flat_envelope, revised_envelope
from .knowledge import BLOCKS
from .linear import fir_fits, rational_fits, simplest
from .models import total_delay, with_delay
from .networks import branches, split
from .orders import filter_of, lengthened
from .search import Search
from .starts import SAMPLES, response
from .workbench import EXACT, Candidate

_MOST_BRANCHES = 6
_LONGEST, _BRANCH_LENGTH = 24, 8
_POWERS = 5
_THROUGH = FIR([1 + 0j, 1e-6])

_AHEAD, _BEHIND = ("input_offset", "input_image"), ("output_image",)
"""The blocks that may stand before and after the cascade or its branches: carrier leakage and I/Q imbalance."""


class BasebandSearch(Search):
    """Grow a model from the linear one. An envelope curve always passes part of its input, so little is hidden."""

    structures = ("linear", "hammerstein", "wiener", "lnl", "nln", "parallel")
    families = ("polynomial", "spline")
    subject = "complex records"

    def explore(self) -> None:
        wanted = self.knowledge.structure
        makers = self._linear, self._hammerstein, self._wiener, self._lnl, self._nln
        for structure, starts in zip(self.structures, makers, strict=False):
            if wanted in (None, structure) or structure == "linear" or (wanted, structure) in _STEPPING_STONES:
                self.progress(structure)
                self._contend(starts())
        while wanted in (None, "parallel") and self.found and self._add_branch():
            pass
        self.found = {name: best for name, best in self.found.items() if wanted in (None, name)}

    def _contend(self, starts: Iterator[Candidate]) -> None:
        if winner := self.race((0.0, start) for start in starts):
            self.offer(winner)
            winner = self._with_impairments(self.bench.fit(winner, 3, 0.3))
            self.offer(winner)
            if self._deserves_refining(winner):
                self.offer(self.refined(lengthened(self.bench, winner, self.knowledge.allows), 1))

    def _deserves_refining(self, winner: Candidate) -> bool:
        """The simple structures do, since the others grow from them. Those must gain something unrefined."""
        simple = winner.structure in ("linear", "hammerstein", "wiener") or winner.structure == self.knowledge.structure
        return simple or winner is self.leader() or winner.error < (1 - 4 * self.bench.price) * self.leader().error

    def _with_impairments(self, best: Candidate) -> Candidate:
        """The candidate with each of the impairments that pays for itself, the most rewarding first."""
        while best.error > EXACT:
            paths, ends = _opened(best.graph)
            missing = [name for name in (*_AHEAD, *_BEHIND) if name not in ends]
            if best.structure == "linear":
                missing = [name for name in missing if name != "input_offset"]
            extras = ({name: IQImbalance() if name.endswith("image") else Offset(0j)} for name in missing)
            trials = [self.bench.fit(best._replace(graph=_closed(paths, ends | extra)), 2, 0.3) for extra in extras]
            if (better := self.bench.best(best, *trials)) is best:
                break
            best = self.bench.fit(better, 10, 0.3)
        return best

    @cached_property
    def _signals(self) -> tuple[Array, Array]:
        u, y = self.bench.joined
        return u[0, :SAMPLES], y[0, :SAMPLES]

    def _linear(self) -> Iterator[Candidate]:
        u, y = self._signals
        count = int(np.count_nonzero(~np.isnan(y)))
        fits = rational_fits(u, y, 4, self.reach)
        fits += fir_fits(u, y, int(np.clip(count // 10, 1, _LONGEST)), int(np.argmax(fits[0].b != 0)))
        fit = simplest(fits, count // 2)
        yield Candidate("linear", series(linear=filter_of(fit.b, fit.a + 0j), output_offset=Offset(0j)))

    def _grown(self, structure: str, source: str, *blocks: str | Filter) -> Iterator[Candidate]:
        """A cascade of a found one's blocks, given by name, of new filters and of new flat curves, given as ""."""
        if source not in self.found:
            return
        (path,), ends = _opened(self.found[source].graph)
        x, made = self._signals[0], dict[str, Any]()
        for name, given in zip(BLOCKS[structure], blocks, strict=True):
            made[name] = block = flat_envelope(x) if given == "" else path[given] if isinstance(given, str) else given
            x = response(block, x) if isinstance(block, Filter) else block(x)
        yield Candidate(structure, _closed([series(**made)], ends))

    def _hammerstein(self) -> Iterator[Candidate]:
        return self._grown("hammerstein", "linear", "", "linear")

    def _wiener(self) -> Iterator[Candidate]:
        return self._grown("wiener", "linear", "linear", "")

    def _lnl(self) -> Iterator[Candidate]:
        yield from self._grown("lnl", "wiener", "linear", "static", _THROUGH)
        yield from self._grown("lnl", "hammerstein", _THROUGH, "static", "linear")
        for front, back in deals(*self._signals, [self.found["linear"].graph["linear"]], 2) if self.found else ():
            yield from self._grown("lnl", "linear", scaled(front, 1 + 0j), "", self._rescaled(front, back))

    def _rescaled(self, front: Filter, back: Filter) -> Filter:
        u, y = self._signals
        return scaled(back, regression(y, (response(back, response(front, u)), 0, 1)).solve_with_ridge()[0] or 1e-6j)

    def _nln(self) -> Iterator[Candidate]:
        yield from self._grown("nln", "wiener", "", "linear", "static")
        yield from self._grown("nln", "hammerstein", "static", "linear", "")

    def _add_branch(self) -> bool:
        """Put the branch that best explains the residual beside the best model, and say whether that paid."""
        held = self.found.get("parallel")
        bases = [held] if held else [c for name, c in self.found.items() if name in ("hammerstein", "wiener", "lnl")]
        if not bases or (held and len(_opened(held.graph)[0]) >= _MOST_BRANCHES):
            return False
        self.progress("parallel")
        bases = sorted(bases, key=self.rank)[:2]
        self._contend(start for base in bases for start in self._beside(base))
        best = self.found.get("parallel")
        return best is not held and best is self.leader() and best.error > EXACT

    def _beside(self, base: Candidate) -> Iterator[Candidate]:
        """The base with the best rank-one part of a memory polynomial for its residual, also behind a filter."""
        u, rest = self._signals[0], self.residuals(base)[0, :SAMPLES]
        paths, ends = _opened(base.graph)
        delay = total_delay(base.structure, base.graph)
        flat, length = flat_envelope(u), int(np.clip(len(u) // 100, 1, _BRANCH_LENGTH))
        rows = u * np.abs(u) ** np.arange(_POWERS)[:, np.newaxis]
        rows = np.linalg.qr(rows.T)[0].T
        equations = regression(rest, *((row, delay, length) for row in rows))
        weights = equations.solve_with_ridge(1e-4)[:-1].reshape(_POWERS, length)
        energies = weights @ equations.gram[:length, :length].T @ weights.conj().T
        shaped = np.linalg.eigh(energies)[1][:, -1] @ rows * np.sqrt(len(u))
        curve = envelope_like(flat, u, shaped)
        fit = simplest(fir_fits(curve(u), rest, length, delay), len(u))
        back = FIR(fit.b)
        for added in (series(static=curve, linear=back), series(linear1=_THROUGH, static=curve, linear2=back)):
            yield Candidate("parallel", _closed([*paths, added], ends))
        if fit.b[delay:].size > 1:
            front, back = FIR([0.3 + 0j, 1]), FIR(fit.b[:-1])
            yield Candidate("parallel", _closed([*paths, series(linear1=front, static=curve, linear2=back)], ends))

    def revised_curve(self, candidate: Candidate, path: str) -> Candidate:
        families = self.knowledge.families(candidate.structure, path)
        return revised_envelope(self.bench, candidate, path, families)

    def model(self, best: Candidate) -> Graph:
        paths, ends = _opened(best.graph)
        (before,), (after,) = self.frame.before, self.frame.after
        centre = -(before.shift + ends.get("input_offset", Offset(0)).parameter_values()[0]) / before.gain
        ends = ends | {"output_offset": Offset(after(ends["output_offset"].parameter_values()[0]))}
        ends |= {"input_offset": Offset(-centre)} if centre else {}
        x, into, out = self.frame.u[0, :100_000] - centre + 0j, Affine(before.gain), Affine(after.gain)
        cascades = (cascade(x, into, out, **with_delay(path.blocks, self.frame.shift)) for path in paths)
        return _closed([split(each)[0][0] for each in cascades], ends)


_STEPPING_STONES = {
    *((wanted, stone) for wanted in ("lnl", "nln", "parallel") for stone in ("hammerstein", "wiener")),
    ("parallel", "lnl"),
}


def _opened(graph: Graph) -> tuple[list[Graph], dict[str, Block]]:
    """A model's cascade or branches, and the blocks around them."""
    ends = {name: graph[name] for name in (*_AHEAD, *_BEHIND, "output_offset") if name in graph}
    return split(graph)[0], ends


def _closed(paths: list[Graph], ends: Mapping[str, Any]) -> Graph:
    """The model that `_opened` takes apart."""
    ahead, behind = ({name: ends[name] for name in names if name in ends} for names in (_AHEAD, _BEHIND))
    behind["output_offset"] = ends["output_offset"]
    return series(**{**ahead, **paths[0].blocks, **behind}) if len(paths) == 1 else branches(paths, behind, ahead)
