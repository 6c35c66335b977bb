"""A filter, or one for each pair of channels."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from ....blocks.arrays import Array
from ....graphs import Graph
from ...batch.linear_fits import joint_shares, octave_poles
from ...core.dependence import DWELL
from ...core.filters import Filter, delayed, filter_of, filtered, scaled
from ...core.influence import bridged
from ...core.regressors import regression
from ...core.whitening import Whitener
from ..frame import TELLS
from ..matrix import Parts
from ..paths import Path
from ..search import POOR, Search
from .cascade import Cascade

_MOST_ORDER = 8
_ROUNDS = 3


class Linear(Cascade):
    """Starts: a long ARX model, reduced, at the record's rate and at the plant's; and matched lags."""

    name, title, is_linear = "linear", "Linear", True
    blocks: ClassVar = {"linear": Filter}

    def starts(self, search: Search, effort: int) -> Iterator[Graph]:
        if effort:
            return
        if self.records.has_several_channels:
            if search.bench.input_dwell > DWELL:  # richer filters from so many slow inputs could follow any drift
                simple = [*map(self.layout.graph, (backfitted(search, Path.lag_filter, jointly=True), _alike(search)))]
                if not search.found:
                    search.sound_out(self, *simple)
                search.contend(self, simple)
            yield self.layout.graph(backfitted(search, Path.any_filter, jointly=True))
            return
        path, (u,) = search.path(), search.signals.u
        lags = path.slow_fits(u, search.frame.matched_lags(search.bench.at_rest))
        if lags and lags[0].error < TELLS and not search.found:
            search.sound_out(self, *self._ended(search, [lags[0].block]))
        yield from self._ended(search, [path.filter(u, _MOST_ORDER // (1 + self.records.is_complex))])
        yield from self._ended(search, [fit.block for fit in lags])
        if self.records.is_complex:
            yield from self._ended(search, [path.around_peak(u)])
        if search.bench.coloured:  # drift or feedback biased those
            yield from self._whitened(search, search.leader().noise[0])

    def explore(self, search: Search, effort: int) -> None:
        """A large drift can draw every start to a false delay, and the residual then seems to be no noise."""
        super().explore(search, effort)
        bench, best = search.bench, search.found.get(self)
        if not (best and self.records.is_scalar) or best.error <= POOR or bench.coloured or bench.input_dwell <= DWELL:
            return
        if start := next(self._whitened(search, Whitener.estimated([*bench.residuals(best)])), None):
            search.reconsider_noise(self, start)

    def _whitened(self, search: Search, whitener: Whitener) -> Iterator[Graph]:
        """Lags that are matched to the signals once a noise has been whitened."""
        (u,), (y,) = search.signals
        x, white = (filtered(whitener.table[-1], 1, signal - signal[0]) for signal in (u, bridged(y)))
        return self._ended(search, [fit.block for fit in search.path(y=white + 0 * y).slow_fits(x)[:2]])

    def _ended(self, search: Search, filters: list[Filter]) -> Iterator[Graph]:
        for block in filters:
            block, level, _ = search.path().ending(block, search.signals.u[0])
            yield self.layout.graph(Parts({}, {(0, 0): block}, {}, {0: level}))


def _alike(search: Search) -> Parts:
    """One double lag from all inputs to each output. Alone, a weak path would take any late step that fits the rest."""
    (inputs, outputs), parts = search.signals, Parts({}, {}, {}, {})
    for j, y in enumerate(outputs):
        fits = []
        for pole in octave_poles(len(y)):
            lag = filter_of(np.array([(1 - pole) ** 2]), np.poly([pole, pole]))
            filters = [delayed(lag, delay) for delay in search.frame.lags[j]]
            equations = regression(y, *((row, 0, 1) for row in map(search.path(j).response, filters, inputs)))
            fits.append((equations.cost(gains := equations.solve_with_ridge()), gains, filters))
        _, gains, filters = min(fits, key=lambda fit: fit[0])
        parts.levels[j] = gains[-1]
        parts.filters.update({(j, i): scaled(it, gains[i] or 1e-6) for i, it in enumerate(filters)})
    return parts


def backfitted(
    search: Search,
    fitted: Callable[[Path, Array], Filter] = Path.filter,
    first: Mapping[int, Any] | Callable[[list[Path], Array], Any] | None = None,
    jointly: bool = False,
) -> Parts:
    """Fit each input's filters, in turn and again, to what the other inputs leave (Hastie and Tibshirani, 1986).

    `first` has the inputs' curves, or finds one from an input's paths and its signal. The first round may
    start from what one regression gives each input, `jointly`.
    """
    inputs, y = search.signals
    shares, parts = np.zeros((len(inputs), *y.shape)), Parts({} if callable(first) else dict(first or {}), {}, {}, {})
    if jointly and len(inputs) > 1:
        shares[:] = np.stack([joint_shares(inputs, row) for row in y], axis=1)
    for _ in range(_ROUNDS if len(inputs) > 1 else 1):
        for i, u in enumerate(inputs):
            paths = [search.path(j, i, rest) for j, rest in enumerate(y - shares.sum(axis=0) + shares[i])]
            if callable(first):
                parts.first[i] = first(paths, u)
            x = parts.first[i](u) if parts.first else u
            for j, path in enumerate(paths):
                parts.filters[j, i] = path.ending(fitted(path, x), x)[0]
                shares[i, j] = path.response(parts.filters[j, i], x)
    return parts._replace(levels=dict(enumerate(np.nanmean(y - shares.sum(axis=0), axis=1))))
