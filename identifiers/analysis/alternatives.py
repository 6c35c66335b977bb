"""Signals that a residual would follow if its model lacked dynamics or nonlinearity.

Some are lags and products of the input and of the prediction. The others are the output's derivatives by probes
beside the model's filters and curves.
"""

from collections.abc import Sequence
from itertools import chain, combinations, permutations
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from ...blocks import FIR, Block, Delay, Gain
from ...blocks.arrays import Array, is_complex
from ...blocks.linear.response import Rational
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter
from ...graphs.derivatives.sensitivity import Sensitivities
from ..core.normalisation import standardiser
from ..core.regressors import lags_from_rest, moved
from .free_run import FreeRun
from .probes import Probed, curve_probe, curves_of, outside_feedback, spread_knots
from .residual import Residual

_FEWEST_LAGS, _MOST_LAGS, _SAMPLES_PER_LAG = 3, 12, 25
_OUTPUT_LAGS, _KNOTS = (1, 2, 3, 6, 12, 24), 8
_EARLY, _NOTICEABLE = 2, 0.1
"""Lags begin this many samples before a filter's coefficients reach this share of the largest."""

_KINDS = _FITTED, _OF_FILTER, _OF_CURVE = range(3)


class Regressors(NamedTuple):
    """Signals over one stretch, for one output.

    The families for the gain, the dynamics and nonlinearity stop at `ends`. Then comes ∂ŷ/∂p for each of `columns`.
    """

    rows: Array
    ends: Array
    columns: Array


class Alternatives:
    """The regressors for one model, on the stretches of its free run. `parameters` are those that were fitted.

    In a `closed_loop` the input answers the noise at once, so a model that responds later is not tested at lag 0.
    """

    def __init__(
        self, model: Graph, parameters: Sequence[Parameter], stretches: Sequence[FreeRun], closed_loop: bool
    ) -> None:
        self._closed_loop = closed_loop
        self._model, self._stretches, self._onsets = model, stretches, _onsets(model)
        samples = sum(stretch.record.samples - stretch.skipped for stretch in stretches)
        self._lags = int(np.clip(samples // (_SAMPLES_PER_LAG * len(model.inputs)), _FEWEST_LAGS, _MOST_LAGS))
        probed = self._probed(parameters)
        self._values, self._kinds = probed.values(), np.full(len(probed.parameters), _FITTED)
        for path, columns in probed.columns.items():
            self._kinds[columns] = _OF_FILTER if isinstance(probed.probes[path], FIR) else _OF_CURVE
        self._derivatives = Sensitivities(probed.graph, probed.parameters, "rest", is_complex(stretches[0].record.u))
        self._scalings = {tap: standardiser(self._joined(tap)) for tap in model.inputs + model.outputs}
        self._knots = {tap: spread_knots(self._scalings[tap](self._joined(tap)), _KNOTS)[1:-1] for tap in model.outputs}

    def _first_lag(self, onset: int) -> int:
        return max(onset - _EARLY, min(onset, int(self._closed_loop)))

    def _joined(self, tap: str) -> Array:
        return np.concatenate([stretch.taps[tap][stretch.skipped :] for stretch in self._stretches])

    def _probed(self, parameters: Sequence[Parameter]) -> Probed:
        """In a linear model the filters need no probes, since lags of the input do as well."""
        curves, probes, delays = curves_of(self._model), dict[str, Block](), dict[str, int]()
        for path in outside_feedback(self._model) if curves else ():
            block = self._model[path]
            if path in curves:
                if (probe := curve_probe(self._joined(curves[path]), _KNOTS)) is not None:
                    probes[path] = probe
            elif isinstance(block, Rational) and not isinstance(block, Gain | Delay):
                probes[path], delays[path] = FIR(np.zeros(self._lags)), self._first_lag(_dead_time(block))
        return Probed(self._model, parameters, probes, delays)

    @np.errstate(all="ignore")
    def regressors(self, stretch: FreeRun, output: int, residual: Residual) -> Regressors:
        """Those for one output's residual, in all no more than three quarters as many as its samples."""
        name, columns, dtype = self._model.outputs[output], self._derivatives.columns[output], residual.white[0].dtype
        fitted, of_filters, of_curves = (np.flatnonzero(self._kinds[columns] == kind).tolist() for kind in _KINDS)
        predicted, *inputs = (self._scalings[tap](stretch.taps[tap]) for tap in (name, *self._model.inputs))
        delayed = [moved(x, self._first_lag(onset)) for x, onset in zip(inputs, self._onsets[output], strict=True)]
        families: list[list[Any]] = [  # a number stands for that row of the derivatives
            [np.ones(len(predicted)), predicted],
            self._linear_terms(delayed, predicted) + of_filters,
            _shapes(predicted, self._knots[name]) + of_curves + self._products(delayed, predicted),
        ]
        if dtype.kind != "c" and is_complex(inputs[0]):  # a real residual is tested against both parts
            families = [
                [part for x in family for part in (x.real, x.imag)[: 1 + np.iscomplexobj(x)]] for family in families
            ]
        families = [family[: residual.count // 4] for family in families]
        signals = [*chain(*families), *fitted]
        rows, derived = np.empty((len(signals), len(predicted)), dtype), {}
        for row, signal in enumerate(signals):
            if isinstance(signal, int):
                derived[row] = signal
            else:
                rows[row] = signal
        for chunks in self._derivatives.chunks(self._values, list(stretch.record.u), len(predicted)):
            start, _, _, slopes = chunks[output]
            slopes = slopes if np.isfinite(slopes.sum()) else np.nan_to_num(slopes, posinf=0, neginf=0)
            for row, source in derived.items():
                rows[row, start : start + slopes.shape[1]] = slopes[source] if is_complex(rows) else slopes[source].real
        return Regressors(rows, np.cumsum([*map(len, families)]), columns[fitted])

    def _linear_terms(self, inputs: list[Array], predicted: Array) -> list[Array]:
        images = [x.conj() for x in inputs if is_complex(x)]  # of I/Q imbalance
        terms = [row for x in inputs for row in _lags(x, range(self._lags))]
        terms += [row for x in images for row in _lags(x, range(self._lags // 2))]
        return terms + _lags(predicted, _OUTPUT_LAGS[: self._lags // 2])

    def _products(self, inputs: list[Array], predicted: Array) -> list[Array]:
        """Even and odd functions of each signal at some lags, and products of lags and of inputs."""
        terms = []
        for x, lags in [(predicted, self._lags // 3), *((x, 2 * self._lags // 3) for x in inputs)]:
            size = np.abs(x)
            terms += _lags(x * size, range(lags)) + _lags(size, range(lags // 2 if is_complex(x) else lags))
        for x in inputs:
            near = _lags(x, range(self._lags // 2))
            if is_complex(x):
                terms += [a * np.abs(b) for a, b in permutations(near[:4], 2)]
            else:
                terms += [a * b for i, a in enumerate(near) for b in near[i + 1 : i + 3]]
        for a, b in combinations(inputs, 2):
            terms += _lags(a * b, range(min(self._lags // 2, 24 // len(inputs) ** 2 + 1)))
        return terms


def _shapes(x: Array, knots: Array) -> list[Array]:
    """With x itself, a basis of broken lines in x, or in its gain if it is complex."""
    if is_complex(x):
        return list(x * np.maximum(np.abs(x) - knots[:, np.newaxis], 0))
    return list(np.maximum(x - knots[:, np.newaxis], 0))


def _lags(x: Array, lags: Sequence[int]) -> list[Array]:
    rows = lags_from_rest(x, max(lags, default=0) + 1)
    return [rows[lag] for lag in lags]


def _dead_time(block: Block | Rational) -> int:
    """The samples before a block's response becomes noticeable."""
    if not isinstance(block, Rational):
        return 0
    return sum(int(np.argmax(np.abs(b) >= _NOTICEABLE * np.abs(b).max())) for b, _ in block.factors())


def _onsets(model: Graph) -> list[list[int]]:
    """For each output and input, the dead time of the fastest path between them; 0 if there is none."""
    netlist = model.plan().netlist
    wires: nx.MultiDiGraph[int] = nx.MultiDiGraph()
    for node in netlist.nodes:
        wait = _dead_time(node.block)
        wires.add_weighted_edges_from((source, target, wait) for source in node.sources for target in node.targets)
    wires.add_nodes_from(map(netlist.wire, model.inputs))
    reached: list[Any] = [nx.single_source_dijkstra_path_length(wires, netlist.wire(name)) for name in model.inputs]
    return [[lengths.get(netlist.wire(name), 0) for lengths in reached] for name in model.outputs]
