"""The output error of a graph on records, as a least-squares problem."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array, is_complex
from ...blocks.settings import whole
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter, with_values
from ...graphs.derivatives.sensitivity import Chunk, Sensitivities, Start
from .least_squares import NormalEquations
from .records import Records
from .whitening import Whitener

MAX_UNKNOWNS = 5000
SETTLING = 1000
"""The samples for which an input is held, to bring a loop to its steady state."""


class Penalty(NamedTuple):
    """(x − centre)ᵀ·matrix·(x − centre), over as many of the first unknowns as `centre` has."""

    matrix: Array
    centre: Array


class Weighted(NamedTuple):
    """One output over a chunk: W·∂ŷ/∂x, with a row for each unknown that reaches it; W·(y − ŷ); and ŷ."""

    rows: Array
    error: Array
    predicted: Array


class _Ramped(Sensitivities):
    """A model with a ramp added to each output. Their slopes, per record length, are the last unknowns."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.state_names = [*self.state_names, *(("", "ramp", j, 1) for j in range(len(self.columns)))]
        self.columns = [np.append(columns, self.size + j) for j, columns in enumerate(self.columns)]

    def _started(self, values: Array) -> list[Array]:
        return super()._started(values[: self.size])

    def signals(self, values: Array, inputs: Sequence[Array], samples: int) -> Iterator[tuple[int, list[Array]]]:
        for start, signals in super().signals(values, inputs, samples):
            ramp = np.arange(start, start + len(signals[0])) / samples
            yield start, [signal + slope * ramp for signal, slope in zip(signals, values[self.size :], strict=True)]

    def chunks(self, values: Array, inputs: Sequence[Array], samples: int) -> Iterator[list[Chunk]]:
        for chunks in super().chunks(values, inputs, samples):
            ramp = np.arange(chunks[0].start, chunks[0].start + len(chunks[0].signal)) / samples
            outputs = zip(chunks, values[self.size :], self.columns, strict=True)
            yield [
                Chunk(it.start, it.signal + slope * ramp, own, np.vstack([it.rows, ramp])) for it, slope, own in outputs
            ]


class Objective:
    """Σ |W·(y − ŷ)|² + penalty, over all records and outputs, leaving out gaps and the first `skip` samples.

    The unknowns are the `parameters`, then each record's starting state as `start` chooses, and with `ramps` the
    slope of a drift in each of its outputs. Each output has a whitener W.
    """

    def __init__(
        self,
        graph: Graph,
        parameters: Sequence[Parameter],
        records: Records,
        whiteners: Sequence[Whitener],
        start: Start = "rest",
        reach: int | None = None,
        ramps: bool = False,
    ) -> None:
        self.graph, self.parameters, self.records, self.whiteners = graph, parameters, records, whiteners
        self.model = (_Ramped if ramps else Sensitivities)(
            graph, parameters, start, any(is_complex(r.u) for r in records), reach=reach
        )
        self.skip = 0
        self.penalty: Penalty | None = None
        self.weights: Sequence[Array] | None = None
        """For each record, what each sample's error is multiplied by before it is whitened."""
        count, states = len(parameters), len(self.model.state_names)
        self.size = whole(count + states * len(records), "the number of unknowns", 0, MAX_UNKNOWNS)
        own_states = (np.arange(states) + count + states * number for number in range(len(records)))
        self._unknowns_of = [np.concatenate([np.arange(count), own]) for own in own_states]

    def start(self) -> Array:
        """The graph's present parameters, and every record at rest."""
        return np.concatenate([[p.value for p in self.parameters], *[self.model.at_rest()] * len(self.records)])

    @np.errstate(all="ignore")
    def settled(self, parameters: Array) -> Array:
        """These parameters, and every record in the state to which they lead if its first input is held."""
        values: list[Any] = [parameters]
        for record in self.records if self.model.states else ():
            settling = Sensitivities(self.graph_at(parameters), [], "settled", is_complex(record.u))
            states = settling.after(settling.at_rest(), list(np.repeat(record.u[:, :1], SETTLING, axis=1)))
            own = self.model.values_in(states)
            values.append(own if np.isfinite(own).all() else self.model.at_rest())
        return np.concatenate(values)

    def graph_at(self, values: Array) -> Graph:
        """The graph with these parameters."""
        return with_values(self.graph, self.parameters, values[: len(self.parameters)])

    def starting_states(self, values: Array) -> list[dict[str, Array]]:
        """Each record's starting state, as `Graph.simulate` takes it."""
        return [self.model.starting_state(values[unknowns]) for unknowns in self._unknowns_of]

    def block_inputs(self, values: Array) -> dict[str, Array]:
        """The first input of every block, by path, with the records end to end."""
        records = (pair for pair in zip(self.records, self._unknowns_of, strict=True) if pair[0].samples)
        each = [self.model.block_inputs(values[unknowns], list(record.u)) for record, unknowns in records]
        return each[0] if len(each) == 1 else {path: np.concatenate([one[path] for one in each]) for path in each[0]}

    def unsound(self, values: Array) -> list[int]:
        """The parameters of blocks that these values would make unstable or invalid."""
        return self.model.unsound(values)

    def _by_weights(self, number: int, output: int, start: int, rows: Array) -> Array:
        return rows if self.weights is None else rows * self.weights[number][output, start : start + rows.shape[1]]

    def _error(self, number: int, output: int, start: int, signal: Array) -> tuple[Array, Array]:
        """A chunk's y − ŷ as a row, and which of its samples are left out."""
        y = self.records[number].y[output : output + 1, start : start + len(signal)]
        gaps = np.isnan(y[0])
        gaps[: max(self.skip - start, 0)] = True
        return self._by_weights(number, output, start, y - signal), gaps

    def residuals(self, values: Array, measured: Records | None = None) -> list[Array]:
        """y − ŷ for each record, with a row for each output, and NaN where it is left out.

        The records as they were `measured` give the residuals at the outliers too.
        """
        found = []
        for record, unknowns in zip(measured or self.records, self._unknowns_of, strict=True):
            chunks = self.model.signals(values[unknowns], list(record.u), record.samples)
            residual = record.y - np.concatenate([record.y[:, :0], *(signals for _, signals in chunks)], axis=1)
            residual[:, : self.skip] = np.nan
            found.append(residual)
        return found

    def residuals_of_head(self, values: Array) -> Array:
        """The same for the first chunk of the first record that has any samples."""
        record, unknowns = next(pair for pair in zip(self.records, self._unknowns_of, strict=True) if pair[0].samples)
        _, signals = next(self.model.signals(values[unknowns], list(record.u), record.samples))
        return np.asarray(record.y[:, : len(signals[0])] - signals)[:, min(self.skip, len(signals[0]) - 1) :]

    def residual_chunks(self, values: Array) -> Iterator[tuple[Array, Array, Array]]:
        """y − ŷ, y and the inputs, for one output and one chunk at a time."""
        for record, unknowns in zip(self.records, self._unknowns_of, strict=True):
            for start, signals in self.model.signals(values[unknowns], list(record.u), record.samples):
                for y, signal in zip(record.y[:, start : start + len(signals[0])], signals, strict=True):
                    yield y - signal, y, record.u[:, start : start + len(y)]

    def counted(self) -> int:
        """The number of samples in the sum."""
        return int(self._counts().sum())

    def _counts(self) -> Array:
        return np.asarray(sum(record.measured(self.skip) for record in self.records))

    def squares(self, values: Array, whiteners: Sequence[Whitener]) -> Array:
        """Each output's weighted sum of squares."""
        totals = np.zeros(len(whiteners))
        for number, (record, unknowns) in enumerate(zip(self.records, self._unknowns_of, strict=True)):
            pasts: list[Any] = [None] * len(whiteners)
            for start, signals in self.model.signals(values[unknowns], list(record.u), record.samples):
                for output, (signal, whitener) in enumerate(zip(signals, whiteners, strict=True)):
                    white, pasts[output] = whitener.apply(*self._error(number, output, start, signal), pasts[output])
                    totals[output] += np.vdot(white, white).real
        return totals

    def output_errors(self, values: Array) -> Array:
        """Each output's root-mean-square error, unweighted."""
        scales = np.array([whitener.weight for whitener in self.whiteners])
        squares = self.squares(values, [Whitener.white(1 / scale) for scale in scales])
        return np.asarray(np.sqrt(squares / np.maximum(self._counts(), 1)) / scales)

    @np.errstate(all="ignore")
    def cost(self, values: Array) -> float:
        """The weighted sum of squares, with the penalty."""
        total = self.squares(values, self.whiteners).sum()
        if self.penalty:
            distance = values[: len(self.penalty.centre)] - self.penalty.centre
            total += distance @ self.penalty.matrix @ distance
        return float(total)

    @np.errstate(all="ignore")
    def linearised(self, values: Array) -> NormalEquations:
        """The normal equations at these values. A complex sample counts as two real ones."""
        total = NormalEquations(self.size)
        for places, chunks in self.weighted(values):
            parts = [NormalEquations(len(place)) for place in places]
            for outputs in chunks:
                for part, (rows, error, _) in zip(parts, outputs, strict=True):
                    part.add(rows.view(float), error.view(float), gaps=False)
            for place, part in zip(places, parts, strict=True):
                total.gram[place[:, np.newaxis], place] += part.gram
                total.moment[place] += part.moment
                total.energy += part.energy
        if self.penalty:
            count = len(self.penalty.centre)
            distance = values[:count] - self.penalty.centre
            total.gram[:count, :count] += self.penalty.matrix
            total.moment[:count] -= self.penalty.matrix @ distance
            total.energy += float(distance @ self.penalty.matrix @ distance)
        return total

    def weighted(self, values: Array) -> Iterator[tuple[list[Array], Iterator[list[Weighted]]]]:
        """For each record: the unknowns that reach each output, and chunk by chunk the `Weighted` of each."""
        for number, unknowns in enumerate(self._unknowns_of):
            yield [unknowns[columns] for columns in self.model.columns], self._weighted(number, values[unknowns])

    def _weighted(self, number: int, values: Array) -> Iterator[list[Weighted]]:
        record = self.records[number]
        error_pasts: list[Any] = [None] * len(self.whiteners)
        rows_pasts = error_pasts.copy()
        for chunks in self.model.chunks(values, list(record.u), record.samples):
            outputs = []
            for i, ((start, signal, _, rows), whitener) in enumerate(zip(chunks, self.whiteners, strict=True)):
                error, gaps = self._error(number, i, start, signal)
                error, error_pasts[i] = whitener.apply(error, gaps, error_pasts[i])
                rows = self._by_weights(number, i, start, rows.astype(error.dtype, copy=False))
                rows, rows_pasts[i] = whitener.apply(rows, gaps, rows_pasts[i])
                outputs.append(Weighted(rows, error[0], signal))
            yield outputs
