"""A second search, for a response that outlasts the ordinary filters, and for more inputs than they can take."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array
from ..batch.candidate import LONGEST, Candidate
from ..batch.long.correlator import Correlator
from ..batch.long.priors import block_of
from ..batch.network.linear import ORDERS, LinearSearch
from ..batch.terms import TELLING, prepared
from ..core.criterion import EXACT
from ..core.records import Records
from .challenge import MOST_CHANNELS
from .contest import Contest
from .frame import Frame, Standardised
from .knowledge import Knowledge
from .search import Search, Structure
from .structures.long import LONG_STRUCTURES, Long, LongLinear

MOST_INPUTS = 256

MOST_LENGTH, _MOST_SPECTRA = 16_384, 2**22
"""The most coefficients of a filter, and the most of those times the square of the number of inputs."""

_SAMPLES_PER_COEFFICIENT, _LEAST_SAMPLES = 4, 1000

_ROOM = 1.5
"""A filter is so many times as long as the lags that show, since a tail goes on under the noise."""

_PRECURSORS = 128
"""The most coefficients before the first lag that shows."""

_RESTLESS = 0.1
"""The share of the samples at which an input must move. A few steps let a long filter follow any drift."""

_LEAST_INDEPENDENT = 20
"""The independent values that an input must hold. One that is slower is correlated with anything, at every lag."""

_RESTING = 1.1
"""Records start at rest if their first outputs raise the mean squared error by less than this factor."""

_NOISY_SHARE = 0.1
"""With this many degrees of freedom a sample, filters follow so much noise that a few modes could do clearly better."""

_GROWTHS, _FEW_ORDERS = 5, 4


class LongSearch(NamedTuple):
    """A search of long structures that has explored, and a warning if the response goes on beyond its filters."""

    search: Search
    warnings: list[str]

    def beats(self, other: Search) -> bool:
        """Whether its leader scores better than the other's, each by its free run on this one's samples."""
        error = _error_of(other, other.leader(), self.search)
        return _score(self.search) < self.search.bench.criterion.score(error, other.leader().size)

    def is_needed(self, contest: Contest) -> bool:
        """Whether its linear model beats one of a few poles. A slow mode answers at distant lags too.

        So do many that ring. Those take long to fit, and are tried if its filters are cut short or follow much noise.
        """
        search, linear = self.search, self.search.structure(LongLinear)
        orders = LinearSearch(contest.records, orders=ORDERS[:_FEW_ORDERS]).orders
        if _score(search, search.found[linear]) >= min((it.loss for it in orders), default=np.inf):
            return False
        is_sure = not self.warnings and linear.prior_freedom < _NOISY_SHARE * search.bench.count
        return is_sure or _score(search) < min(contest.linear.risks() if contest.linear.orders else [np.inf])

    def settles(self, short: Search) -> bool:
        """Whether no ordinary model can win. What the short linear one misses of the long one, so does a cascade."""
        linear = self.search.found[self.search.structure(LongLinear)]
        missed = min(_error_of(short, short.leader(), self.search), 1.0) - linear.error
        return bool(missed > 0 and _score(self.search) < np.log(missed) - TELLING)


def _score(search: Search, candidate: Candidate | None = None) -> float:
    """That of a candidate, or else of the leader."""
    candidate = candidate or search.leader()
    assert isinstance(candidate.rules, Structure)
    return search.bench.score(candidate) + candidate.rules.prior_cost


def is_wide(records: Records, knowledge: Knowledge) -> bool:
    """Whether there are too many inputs for the ordinary search, and long structures take them."""
    return len(records.inputs) >= MOST_CHANNELS and takes(records, knowledge)


def takes(records: Records, knowledge: Knowledge) -> bool:
    """Whether long structures suit the records, and what the user has given."""
    names = [kind.name for kind in LONG_STRUCTURES if kind(knowledge, records).suits()]
    is_free = not (knowledge.known or any(knowledge.orders.values()) or set(knowledge.curves.values()) - {"spline"})
    return is_free and knowledge.structure in (None, *names) and len(records.outputs) == 1 and not records.is_complex


def _residuals(search: Search, candidate: Candidate) -> list[Array]:
    """Over each whole record of the search's frame, from a settled start."""
    bench = search.bench.on(search.records).but(at_rest=True, drifts=False, dither=None)
    return np.split(bench.residuals(candidate._replace(states={}))[0], search.records.joins)


def _error_of(owner: Search, candidate: Candidate, judge: Search) -> float:
    """A candidate's mean squared error on the samples that another search counts. All frames end with the records."""
    squares = []
    for residual, (_, (y,)) in zip(_residuals(owner, candidate), judge.bench.records, strict=True):
        count = max(min(len(residual), len(y) - judge.bench.skip), 0)
        squares.append((residual[len(residual) - count :] + 0 * y[len(y) - count :]) ** 2)
    return float(np.nanmean(np.concatenate(squares)))


def long_search(
    standard: Standardised, knowledge: Knowledge, progress: Callable[[str], object], short: Search | None = None
) -> LongSearch | None:
    """None if the residual of the `short` search's leader shows no answer to the input at a distant lag."""
    records = standard.records
    number = int(np.argmax(records.lengths))
    u, (y,) = records[number]
    if short and (len(y) < _LEAST_SAMPLES or np.count_nonzero(np.diff(u)) < _RESTLESS * u.size or not short.found):
        return None
    if short and short.bench.input_dwell * _LEAST_INDEPENDENT > short.bench.records.samples:
        return None
    correlator = Correlator(u)
    period = correlator.period()
    seen = (period or correlator.samples) // 2

    def lags_left(search: Search) -> Array:
        residual = _residuals(search, min(search.found.values(), key=search.rank))[number]
        residual[: search.bench.skip] = np.nan
        return correlator.lags(np.pad(residual, (search.frame.shift, 0), constant_values=np.nan), seen)

    lags = lags_left(short) if short else np.zeros(0, int)
    if short and not (lags > short.frame.shift + LONGEST // (2 * len(u))).any():
        return None
    lags = np.union1d(lags, correlator.lags(y, seen))
    onset = int(lags[0]) if len(lags) else 0
    first = max(onset - _PRECURSORS // len(u), 0) if knowledge.delay is None else knowledge.delay
    independent = min(records.samples - first * len(records), 2 * (period or records.samples))
    most = min(independent // (_SAMPLES_PER_COEFFICIENT * min(len(u), 8)), (len(y) - first) // 2)
    most = min(most, MOST_LENGTH, _MOST_SPECTRA // len(u) ** 2)
    frame = Frame(standard, np.full((1, len(u)), first))
    length = _ROOM * (int(lags.max(initial=first)) - first + 1)
    for growth in range(_GROWTHS):
        frame.memory = _whole_blocks(min(length, most))
        search = _with_linear(frame, knowledge, progress)
        is_hopeless = not growth and short and not LongSearch(search, []).beats(short)
        if not is_hopeless:  # or else a curve beside the filter would not win either
            search.explore()
        lags = lags_left(search)
        lags = lags[lags >= first + frame.memory]
        leader = search.leader().rules
        assert isinstance(leader, Long)
        if frame.memory >= most or not (len(lags) or (leader.is_cut_short and not is_hopeless)):
            break
        length = max(_ROOM * (int(lags.max(initial=first)) - first), 2 * frame.memory)
    if is_hopeless and not len(lags):
        return None
    search.explore()
    return LongSearch(search, [_goes_on(int(lags[-1]), first + frame.memory)] if len(lags) else [])


def _with_linear(frame: Frame, knowledge: Knowledge, progress: Callable[[str], object]) -> Search:
    """A search on the whole records, with its linear model. They start at rest unless that model shows otherwise."""
    bench = prepared(frame.records, frame.memory, knowledge.screens)
    while True:
        search = Search(frame, LONG_STRUCTURES, knowledge, progress)
        search.bench = bench
        linear = search.best(LongLinear)
        if not (bench.at_rest and linear):
            return search
        if linear.error < _RESTING * search.bench.but(at_rest=False).fit(linear, 0).error + EXACT:
            return search
        bench = bench.but(at_rest=False)


def _whole_blocks(length: float) -> int:
    block = block_of(int(length))
    return max(-(-int(length) // block), 1) * block


def _goes_on(lag: int, stop: int) -> str:
    return (
        f"y still answers the input after {lag} samples, but the longest filter ends after {stop}. A filter has at "
        f"most {MOST_LENGTH:,} coefficients, and fewer for short or periodic records or many inputs; record for "
        "longer, or lower the sample rate"
    )
