"""Give a filter that a switch lengthens its whole past.

A delay line beside the filter, whose state goes by the path "filter/past", records as much as the longest will need.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...blocks import Block, Drift
from ...blocks.arrays import Array
from ...blocks.linear.history import History, stretched
from ..wiring import Switch

PAST = "/past"


def history_of(part: Block) -> History | None:
    """The filter whose past the part's state ends with, if any."""
    return history_of(part.first) if isinstance(part, Drift) else part if isinstance(part, History) else None


def _lengths(block: Block) -> list[int]:
    return [history.states if (history := history_of(part.block)) else 0 for part in block.parts]


def needed_pasts(blocks: Mapping[str, Block], switches: Sequence[Switch]) -> dict[str, list[int]]:
    """For each block whose length changes, the samples to record for each of its parts."""
    versions: dict[str, list[list[int]]] = {}
    for _, path, block in switches:
        versions.setdefault(path, [_lengths(blocks[path])]).append(_lengths(block))
    longest = {
        path: [max(lengths) * (len(set(lengths)) > 1) for lengths in zip(*each, strict=False)]
        for path, each in versions.items()
    }
    return {path: lengths for path, lengths in longest.items() if any(lengths)}


def _histories(block: Block, state: Array, lengths: Sequence[int]) -> Iterator[tuple[Array, slice]]:
    """For each part whose past is recorded, a view of what its state holds of that, and its place in the record."""
    end = recorded = 0
    for part, kept, length in zip(block.parts, _lengths(block), lengths, strict=False):
        end, recorded = end + part.block.states, recorded + length
        if length:
            yield state[end - kept : end], slice(recorded - length, recorded)


def past_from(block: Block, state: Array, lengths: Sequence[int]) -> Array:
    """The record at the start of a run that is given only the block's own state."""
    return np.concatenate([stretched(kept, at.stop - at.start) for kept, at in _histories(block, state, lengths)])


def with_past(block: Block, state: Array, past: Array, lengths: Sequence[int]) -> Array:
    """The block's state, with its histories taken from the record."""
    state = state.astype(np.result_type(state, past))
    for kept, place in _histories(block, state, lengths):
        kept[:] = stretched(past[place], len(kept))
    return state
