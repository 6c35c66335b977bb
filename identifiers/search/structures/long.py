"""Linear, Wiener and Hammerstein models whose FIR filters are long or many, and come fitted under their priors."""

from typing import Any

from ....blocks import FIR, Affine
from ...batch.candidate import Candidate
from ...batch.long.cascades import LongFit, LongProblem
from ...batch.long.priors import Shared
from ...batch.workbench import Workbench
from ..matrix import Parts
from ..search import Search
from .cascade import Cascade
from .hammerstein import Hammerstein
from .linear import Linear
from .wiener import Wiener


class Long(Cascade):
    """It takes a search on whole records, whose memory is the filters' length."""

    is_finished = True
    fit: LongFit
    is_cut_short = False
    """Whether the filters have not died away by their ends."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.efforts = (0,)

    def fitted(self, problem: LongProblem, linear: LongFit) -> LongFit:
        """Its model, from the linear one."""
        return linear

    def explore(self, search: Search, effort: int) -> None:
        bench = search.bench
        problem, linear = search.structure(LongLinear).start(bench)
        fit = self.fitted(problem, linear)
        candidate = bench.fit(Candidate(self, self.layout.graph(self._parts(problem, fit)), size=fit.curve_size + 1), 0)
        search.found.pop(self, None)  # one that outliers spoiled
        self.fit, self.prior_cost, self.prior_freedom = fit, fit.prior.occam / bench.count, fit.prior.freedom
        self.is_cut_short = problem.is_cut_short(fit)
        search.offer(candidate)

    def _parts(self, problem: LongProblem, fit: LongFit) -> Parts:
        filters = problem.trimmed(fit)
        inner = -float(fit.rest @ filters.sum(axis=1))
        blocks: dict[tuple[int, int], Any] = {(0, i): FIR(row) for i, row in enumerate(filters)}
        if fit.last:
            return Parts({}, blocks, {0: fit.last.transformed(Affine(1.0, inner))}, {})
        return Parts({0: fit.first} if fit.first else {}, blocks, {}, {0: fit.level + inner})

    def simplify(self, search: Search, best: Candidate) -> None:
        """The priors have done that."""

    def regularised(self) -> list[str]:
        return list(self.layout.filters.values())

    def notes(self) -> list[str]:
        prior = self.fit.prior
        notes = [f"A prior on decay and smoothness leaves the coefficients {prior.freedom:.0f} degrees of freedom"]
        if isinstance(prior, Shared):
            rank = prior.weights.shape[1]
            notes.append(f"The {len(prior.weights)} filters share {rank} shape{'s' * (rank > 1)}")
        return notes


class LongLinear(Long, Linear):
    """The others start from it."""

    _started: tuple[LongProblem, LongFit] | None = None

    def start(self, bench: Workbench) -> tuple[LongProblem, LongFit]:
        """The problem and its linear fit, made anew whenever other samples are left out."""
        if self._started is None or self._started[0].bench.records is not bench.records:
            problem = LongProblem(bench, bench.memory)
            self._started = problem, problem.linear()
        return self._started


class LongWiener(Long, Wiener):
    """Filters, and then a spline."""

    def fitted(self, problem: LongProblem, linear: LongFit) -> LongFit:
        return problem.wiener(linear)


class LongHammerstein(Long, Hammerstein):
    """A spline, and then a filter."""

    def suits(self) -> bool:
        return not self.records.has_several_channels

    def fitted(self, problem: LongProblem, linear: LongFit) -> LongFit:
        return problem.hammerstein(linear)


LONG_STRUCTURES = [LongLinear, LongWiener, LongHammerstein]
