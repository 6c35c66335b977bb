"""The search for real systems with one input and one output."""

from collections.abc import Iterable

import numpy as np

from ...graphs import Graph
from ..core.whitening import Whitener
from .dealing import factors_of
from .known import with_known
from .models import in_units
from .neighbours import as_linear, variations, with_one_curve, with_one_filter
from .networks import loop_starts, with_branch
from .orders import free_filters, revised_orders
from .residuals import EVIDENT, dependence
from .search import Search
from .starts import POOR, Starts
from .workbench import EXACT, Candidate

_CASCADES = ("hammerstein", "wiener", "lnl", "nln")

_CONTENDERS = {1: 6.0, 2: 2.0, 3: 1.2}
"""For each level of extra effort, how many times the leader's error a structure may have and still get it."""

_MOST_BRANCHES = 3

_CLOSE, _COLOURED = 3e-5, 1.03


class SingleSearch(Search):
    """Try the cheap starts of each structure, and spend more only while the residual shows that there is more."""

    _starts: tuple[int, Starts] | None = None
    _verdict: tuple[Candidate, bool] | None = None

    @property
    def starts(self) -> Starts:
        """The starts, made again when outliers have come to light."""
        if self._starts is None or self._starts[0] != self.revisions:
            u, y = self.bench.joined
            self._starts = self.revisions, Starts(u[0], y[0], self.reach, self.revisions)
        return self._starts[1]

    def explore(self) -> None:
        structure = self.knowledge.structure
        if self.knowledge.start is not None and self._go_on_from(Candidate(str(structure), self.knowledge.start)):
            return
        if structure is None:
            self._compare_structures()
        elif structure in _CASCADES:
            for effort in (0, *_CONTENDERS):
                before = self._error_of(structure)
                self._try(structure, effort)
                if self.found and (not self._is_worth(effort) or self._has_stalled(before)):
                    break
        else:
            {"linear": self._linear, "feedback": self._feedback, "parallel": self._parallel}[structure]()
            self.found = {name: candidate for name, candidate in self.found.items() if name == structure}

    def _go_on_from(self, start: Candidate) -> bool:
        """Refine a model in the user's units, and say whether that could be done."""
        (u,), (before,), (after,) = self.frame.u, self.frame.before, self.frame.after
        graph = in_units(start, before(u), before.inverse(), after.inverse(), -self.frame.shift)
        if self.offer(self.bench.fit(self.knowledge.imposed(start._replace(graph=graph), self.bench.count))):
            self.offer(self.refined(self.leader()))
        return bool(self.found)

    def _is_worth(self, effort: int) -> bool:
        """Whether the leader's residual calls for this effort. Colour may be noise, so it calls for little."""
        leader = self.leader()
        if leader.error <= EXACT:
            return False
        if effort < 2 and self.bench.inflation > _COLOURED:
            return True
        if self._verdict is None or self._verdict[0] is not leader:
            u, y = self.bench.joined
            self._verdict = leader, dependence(self.residuals(leader)[0], u[0], y[0]) > EVIDENT
        return self._verdict[1]

    def may_start_earlier(self) -> bool:
        is_guessed = self.frame.shift > 0 and self.knowledge.delay is None and self.knowledge.start is None
        return is_guessed and bool(self.found) and self.leader().error > POOR and self._is_worth(2)

    def _has_stalled(self, before: float) -> bool:
        """Whether more effort gained little on a model that is close. Measured data always leaves something."""
        return 0.7 * before < self.leader().error < _CLOSE

    def _compare_structures(self) -> None:
        self._linear()
        for structure in _CASCADES:
            self._try(structure, 0)
        if self._is_worth(2):
            self._feedback()
        for effort, behind in _CONTENDERS.items():
            before = self.leader().error
            for structure in sorted(_CASCADES, key=self._error_of):
                if self._is_worth(effort) and self._error_of(structure) < behind * self.leader().error:
                    self._try(structure, effort)
            if self._has_stalled(before):
                break
        if self._is_worth(2):
            self._parallel()
        if self.leader().structure in ("lnl", "nln"):  # a simpler structure may have missed what this one found
            for structure in ("hammerstein", "wiener"):
                self._try(structure, 0)
        if simplified := {"lnl": with_one_filter, "nln": with_one_curve}.get(self.leader().structure):
            for start in simplified(self.leader(), self.starts.u):
                error = self.leader().error  # which also keeps the priors as weak as they were for the leader
                if (fitted := self.bench.fit(start._replace(error=error), 10, 0.3)).error < 8 * error:
                    self.offer(self.refined(fitted))
        if self.leader().structure in _CASCADES and (straight := as_linear(self.leader())):
            self._contend([(0.0, straight)])

    def _error_of(self, structure: str) -> float:
        return self.found[structure].error if structure in self.found else np.inf

    def _try(self, structure: str, effort: int) -> None:
        """Race a cascade's starts for one level of effort; again if that uncovers outliers."""
        self.progress(structure)
        for _ in range(3):
            revisions = self.revisions
            self._contend(getattr(self.starts, structure)(effort, self.found), np.inf if effort else 2.5)
            if self.revisions == revisions:
                break
        if effort and structure in self.found:
            self._vary(self.found[structure])

    def _contend(self, starts: Iterable[tuple[float, Candidate]], spread: float = np.inf) -> None:
        """Race the starts, and refine the winner if it has a chance."""
        if not (winner := self.race(starts, spread)):
            return
        held, revisions = self._error_of(winner.structure), self.revisions
        if winner.error > 2 * held or 0.99 * held < winner.error < 1.05 * held:
            return
        self.offer(winner)
        if self.revisions != revisions:
            winner = self.bench.fit(winner, 10, 0.3)
        if winner.error < 8 * self.leader().error or self.knowledge.structure:
            if (
                winner.error > 0.9 * self.leader().error
                and self.leader().structure != winner.structure
                and not self._is_worth(1)
            ):
                self.offer(revised_orders(self.bench, winner, self.knowledge.allows))
                if (
                    self._error_of(winner.structure) > 1.1 * self.leader().error
                    or winner.size > self.leader().size + 12
                ):
                    return
                winner = self.found[winner.structure]
            self.offer(self.refined(winner))

    def _vary(self, candidate: Candidate) -> None:
        """Try the candidate's distant neighbours. The residual's strongest mode may be one that it lacks."""
        noise = Whitener.estimated([self.residuals(candidate)[0]], 4).table[-1]
        strongest = sorted(factors_of(noise), key=lambda factor: -(abs(factor[-1]) ** (1 / (len(factor) - 1))))[:1]
        modes = [*strongest, np.array([1, -0.95])] if self.bench.inflation > _COLOURED else []
        neighbours = variations(candidate, free_filters(self.bench, candidate), modes)
        self._contend((0.0, neighbour) for neighbour in neighbours)

    def _linear(self) -> None:
        self._try("linear", 0)
        if self.knowledge.structure == "linear" and self.found and self._is_worth(1):
            self._vary(self.found["linear"])

    def _feedback(self) -> None:
        if "linear" not in self.found:
            self._linear()
        self.progress("feedback")
        if "linear" in self.found:
            self._contend(loop_starts(self.starts, self.found["linear"]))

    def _parallel(self) -> None:
        """Add the cascade that best explains the residual, and fit all branches together, while that pays."""
        for structure in _CASCADES[:3]:
            if structure not in self.found:
                self._try(structure, 0)
        bases = sorted((self.found[name] for name in _CASCADES[:3] if name in self.found), key=self.rank)
        for _ in range(_MOST_BRANCHES - 1):
            self.progress("parallel")
            held = self.found.get("parallel")
            self._contend(start for base in bases for start in self._beside(base))
            if self.leader() is not self.found.get("parallel") or self.leader() is held or not self._is_worth(2):
                break
            bases = [self.leader()]

    def _beside(self, base: Candidate) -> list[tuple[float, Candidate]]:
        rest = Starts(self.starts.u, self.residuals(base)[0], self.starts.reach)
        additions = [min(method(0, {}), key=lambda pair: pair[0]) for method in (rest.hammerstein, rest.wiener)]
        return [(cost, with_branch(base, addition)) for cost, addition in additions]

    def model(self, best: Candidate) -> Graph:
        (u,), (before,), (after,) = self.frame.u, self.frame.before, self.frame.after
        graph = in_units(best, u, before, after, self.frame.shift)
        return with_known(graph, self.knowledge.known, u) if self.knowledge.known else graph
