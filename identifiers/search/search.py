"""The steps that a search is made of, whatever its structures."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np

from ...blocks import Curve, Envelope
from ...blocks.arrays import Array
from ...graphs import Graph
from ..core.outliers import spikes
from ..core.records import Record, Records
from ..core.whitening import Whitener
from .families import FAMILIES, covering, revised_curve
from .frame import Frame
from .knowledge import Knowledge
from .models import total_delay
from .neighbours import other_forms
from .orders import free_filters, lengthened, revised_orders, shape_of
from .residuals import EVIDENT, anticipates, dependence, inflation, leave_out, outliers, surprise
from .workbench import EXACT, Candidate, Workbench

_EXPLORED_SAMPLES, _REFINED_SAMPLES, _FITTED_AT_LEAST = 12_000, 36_000, 150_000
_MOST_STARTS = 8
_GAIN = 3.0
_CLEAR_WIN = 30

PLAUSIBLE, CERTAIN = 1, 2
"""Levels of `Search.evidence`."""

_SIMPLICITY, _NEAR_TIE = 1.5, 0.03
"""What each block costs, in parameters, when structures are compared. It is to settle near ties, and no more."""


class Search:
    """The best candidate of each structure so far, on standardised records.

    It explores a part of long records, and takes the winner to the whole in `finish`. Which samples are
    outliers, and how coloured the noise is, are judged from the best candidate as it improves.
    """

    structures: ClassVar[Collection[str]]
    families: ClassVar[Collection[str]] = FAMILIES
    subject: ClassVar[str]
    """The kind of records that a subclass is for, as messages name it."""

    def __init__(self, frame: Frame, knowledge: Knowledge, progress: Callable[[str], None]) -> None:
        self.frame, self.records, self.knowledge, self.progress = frame, frame.records, knowledge, progress
        frozen = () if self.records.is_complex else knowledge.frozen
        self._share = 3 if self.records.is_complex else 1  # a complex sample says more, and costs more
        self.bench = Workbench(
            excerpt(self.records, _EXPLORED_SAMPLES // self._share, frame.skip), frame.skip, frozen, _GAIN
        )
        self.reach = 8 if knowledge.delay is None else 1
        """The delay that a start looks for is under this."""
        self.found: dict[str, Candidate] = {}
        self.revisions = 0
        """How often the outliers have changed enough to make earlier starts stale."""
        leave_out(self.bench, np.array([spikes(y) for y in self.bench.measured.joined().y]))

    def explore(self) -> None:
        """Fill `found`."""
        raise NotImplementedError

    def model(self, best: Candidate) -> Graph:
        """The normalised model in the user's units."""
        raise NotImplementedError

    def delays(self, best: Candidate) -> dict[tuple[str, str], int]:
        """The delay from each input to each output that it reaches."""
        pair = self.records.inputs[0], self.records.outputs[0]
        return {pair: self.frame.shift + total_delay(best.structure, best.graph)}

    def rank(self, candidate: Candidate) -> float:
        """The score, with a preference for fewer blocks."""
        blocks = sum(path.rpartition("/")[2].startswith(("linear", "static")) for path in candidate.graph.blocks)
        return self.bench.score(candidate) + min(_SIMPLICITY * self.bench.price, _NEAR_TIE) * blocks

    def leader(self) -> Candidate:
        """The best candidate of all."""
        return min(self.found.values(), key=self.rank)

    def evidence(self) -> float:
        """How far the leader beats y's mean, over what a search through many models often does by chance.

        Unrelated slow signals fit each other well (Granger and Newbold, 1974), so a narrow winner must also leave
        less surprise than y's own past does, or else the input must show in what that past does not explain.
        """
        if not self.found:
            return 0.0
        bench, leader, (u, y) = self.bench, self.leader(), self.bench.joined
        weights = np.array([whitener.weight**2 for whitener in bench.whiteners])
        variance = np.mean(weights * np.nanvar(y, axis=1)) + 1e-300
        margin = float(np.log(variance) - bench.score(leader)) / bench.price
        if not 1 <= margin <= CERTAIN * _CLEAR_WIN:
            return margin / _CLEAR_WIN
        gain = sum(surprise(row) - surprise(residual) for row, residual in zip(y, self.residuals(leader), strict=True))
        chance = (leader.size + len(leader.states) + 1) * float(np.log(bench.count))
        pairs = [(np.roll(u[i], lag), y[j] - np.nanmean(y[j])) for (j, i), lag in np.ndenumerate(self.frame.lags)]
        parts = ((x.real, part) for x, row in pairs for part in (row.real, (1j * row).real))
        shows = any(anticipates(*pair) for pair in pairs) or any(dependence(v, x, v) > EVIDENT for x, v in parts)
        return max(margin / _CLEAR_WIN, gain / chance, CERTAIN * shows)

    def may_start_earlier(self) -> bool:
        """Whether the leader is so poor that its filter may begin before the delay that the frame took out."""
        return False

    def offer(self, candidate: Candidate) -> bool:
        """Keep the candidate if it is the best of its structure, and say whether it is."""
        held = self.found.get(candidate.structure)
        if not np.isfinite(candidate.error) or (held and self.rank(held) <= self.rank(candidate)):
            return False
        self.found[candidate.structure] = candidate
        if candidate is self.leader():
            self._judge_noise(candidate)
        return True

    def _judge_noise(self, leader: Candidate) -> None:
        bench = self.bench
        residuals, y = bench.residuals(leader), bench.measured.joined().y[:, bench.counted]
        inner, excluded = [*self._curve_inputs(leader).values()], np.zeros(residuals.shape, bool)
        excluded[:, bench.counted] = [
            outliers(*pair, inner) for pair in zip(residuals[:, bench.counted], y, strict=True)
        ]
        if not np.array_equal(np.isnan(residuals) | excluded, np.isnan(bench.joined.y)):
            leave_out(bench, excluded)
            self.found = {name: bench.fit(candidate, 0) for name, candidate in self.found.items()}
            if abs(np.log((self.found[leader.structure].error + EXACT) / (leader.error + EXACT))) > 0.2:
                self.revisions += 1
                self.found = {name: bench.fit(candidate, 4, 0.3) for name, candidate in self.found.items()}
                self._judge_again(leader.structure)
        residuals = np.where(excluded, np.nan, residuals)
        if self._reweigh(residuals):
            self.found = {name: bench.fit(candidate, 0) for name, candidate in self.found.items()}
        bench.inflation = self._inflation(residuals)

    def _curve_inputs(self, candidate: Candidate) -> dict[str, Array]:
        inputs = self.bench.inputs(candidate) if _curves(candidate) else {}
        return {path: inputs[path] for path in _curves(candidate)}

    def _reweigh(self, residuals: Array) -> bool:
        """Weight the outputs anew, and say whether anything changed."""
        return False

    def _judge_again(self, structure: str) -> None:
        if self.revisions % 4:  # each round uncovers smaller outliers, but this must end
            self._judge_noise(self.found[structure])

    def _inflation(self, residuals: Array) -> float:
        weighted = (whitener.whitened(row) for whitener, row in zip(self.bench.whiteners, residuals, strict=True))
        return float(np.mean([inflation(row) for row in weighted]))

    def residuals(self, candidate: Candidate) -> Array:
        """With a row for each output, and NaN where a sample is left out."""
        return np.where(np.isnan(self.bench.joined.y), np.nan, self.bench.residuals(candidate))

    def race(self, starts: Iterable[tuple[float, Candidate]], spread: float = np.inf) -> Candidate | None:
        """The winner among the starts whose rough cost is within `spread` times the least."""
        ranked = sorted((pair for pair in starts if np.isfinite(pair[0])), key=lambda pair: pair[0])
        field = [
            self.knowledge.imposed(start, self.bench.count)
            for cost, start in ranked[:_MOST_STARTS]
            if cost <= spread * ranked[0][0] or not cost
        ]
        winner = self.bench.race(field) if field else None
        return winner if winner and np.isfinite(winner.error) else None

    def refined(self, candidate: Candidate, rounds: int = 3) -> Candidate:
        """The candidate after its orders and its curves have been revised in turn, until neither gains."""
        bench, knowledge = self.bench, self.knowledge
        curves = _curves(candidate)
        candidate = revised_orders(bench, candidate, knowledge.allows)
        for _ in range(rounds if curves else 0):
            before = candidate
            for path in curves:
                candidate = self.revised_curve(candidate, path)
            shaped = candidate
            if shaped is not before and (shaped.error < 0.97 * before.error or shaped.size < before.size - 3):
                candidate = revised_orders(bench, shaped, knowledge.allows)
            if (
                candidate.error > 0.9 * (before if len(curves) > 1 else shaped).error
                and shaped.error > 0.7 * before.error
            ):
                break
        return self._recast(candidate) if np.isfinite(candidate.error) else candidate

    def _recast(self, candidate: Candidate) -> Candidate:
        """The candidate with each filter in a quite different form, wherever that scores better."""
        bench, allows = self.bench, self.knowledge.allows
        inputs = bench.inputs(candidate)
        for path, block in free_filters(bench, candidate).items():
            for form in other_forms(block, inputs[path], candidate.error):
                if allows(candidate.structure, path, shape_of(form)):
                    trial = bench.fit(candidate.restarted(path, form), 6, 0.1)
                    if bench.best(candidate, trial) is trial:
                        candidate = revised_orders(bench, trial, allows)
                        break
        return candidate

    def revised_curve(self, candidate: Candidate, path: str) -> Candidate:
        """The candidate with the best curve at `path`."""
        return revised_curve(self.bench, candidate, path, self.knowledge.families(candidate.structure, path))

    def _conforms(self, candidate: Candidate) -> bool:
        """Whether the candidate's curves are of the families that were asked for."""
        families = partial(self.knowledge.families, candidate.structure)
        kinds = {path: type(getattr(block, "curve", block)) for path, block in _curves(candidate).items()}
        return all(any(kind is FAMILIES[name] for name in families(path)) for path, kind in kinds.items())

    def finish(self) -> Candidate:
        """The leader, weighted by its noise's spectrum if that is safe, and fitted to all the samples."""
        best = lengthened(self.bench, self.leader(), self.knowledge.allows)
        if best is not self.leader() or not self._conforms(best):
            best = self.refined(best)
        for samples in (
            _REFINED_SAMPLES // self._share,
            max(self.records.samples // 8, _FITTED_AT_LEAST),
            self.records.samples,
        ):
            if self.bench.measured.samples < min(0.7 * samples, self.records.samples) or (
                samples >= self.records.samples > self.bench.measured.samples
            ):
                self.progress(f"fitting {min(samples, self.records.samples):,} samples")
                best = self._widened(best, samples)
        best = self._weighted(best)
        best = best.changed({path: covering(best.graph[path], x) for path, x in self._curve_inputs(best).items()})
        return self.bench.fit(best, 40, 0.01)

    def _widened(self, best: Candidate, samples: int) -> Candidate:
        """Move to a workbench with more of the records."""
        fitted_before = self.bench.measured.samples
        self.bench = bench = self.bench.on(excerpt(self.records, samples, self.bench.skip))
        others, self.found = self.found, {best.structure: bench.fit(bench.started(best), 0)}
        self._judge_noise(self.found[best.structure])
        best, self.found = self.found[best.structure], others
        if fitted_before >= _FITTED_AT_LEAST / 2:  # it is so near that the last fit will do
            return best
        best = bench.fit(best, 20, 0.3)
        return self.refined(best, 1) if samples * self._share <= _REFINED_SAMPLES else best

    def _weighted(self, best: Candidate) -> Candidate:
        """Whiten coloured residuals, unless that raises the output error by more than chance would.

        If it does, they are the model's error and not noise, and whitening would trade simulation for prediction.
        """
        plain = self.bench
        if plain.inflation < 1.2 or best.error < EXACT:
            return best
        self.progress("weighting by the noise")
        self.bench = bench = plain.on(plain.measured)
        bench.records, bench.inflation = plain.records, 1.0
        bench.whiteners = [Whitener.estimated([row]) for row in self.residuals(best)]
        allowed = best.error * (1 + min(2 * best.size * plain.inflation / plain.count + 0.003, 0.1))
        weighted = bench.fit(best._replace(error=1.0), 8, 0.3)
        if plain.fit(weighted._replace(error=best.error), 0).error <= allowed:
            bench.inflation = self._inflation(self.residuals(weighted))
            revised = self.refined(weighted, 1) if plain.count * self._share <= _EXPLORED_SAMPLES else weighted
            return revised if plain.fit(revised._replace(error=best.error), 0).error <= allowed else weighted
        self.bench = plain
        return best


def _curves(candidate: Candidate) -> dict[str, Curve | Envelope]:
    return {path: block for path, block in candidate.graph.blocks.items() if isinstance(block, Curve | Envelope)}


def excerpt(records: Records, samples: int, skip: int) -> Records:
    """About this many samples of the records, in a few stretches that range from the liveliest input to the median."""
    if records.samples <= 1.2 * samples:
        return records
    length = samples // 3 + skip
    pieces = [
        Record(record.u[:, start:stop], record.y[:, start:stop])
        for record in records
        for start, stop in _cuts(record.samples, length)
    ]
    pieces.sort(key=lambda piece: -float(np.var(piece.u, axis=1).sum()) * piece.measured(skip).sum() / piece.samples)
    count = int(np.ceil(samples * len(pieces) / records.samples))
    stride = max(len(pieces) // (2 * count) + (len(pieces) >= 2 * count), 1) if count > 1 else 1
    return records.like(pieces[::stride][:count])


def _cuts(samples: int, length: int) -> list[tuple[int, int]]:
    edges = np.linspace(0, samples, max(round(samples / length), 1) + 1).astype(int).tolist()
    return list(pairwise(edges))
