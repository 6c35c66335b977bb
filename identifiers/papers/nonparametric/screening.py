"""The samples that a cascade's fit leaves out, beside wild outputs: far inputs, and the start of a recursion."""

import numpy as np

from ....blocks import IIR
from ....blocks.arrays import Array
from ...core.identifier import doubt
from ...core.outliers import split_indices
from ...core.records import Record, Records
from .chains import Chain
from .lag_vectors import LagVectors

_FENCE = 5
_EXAMINED = 2**16


def cut_at_far_inputs(records: Records) -> tuple[Records, Array]:
    """The stretches between inputs so far from the others that no curve could be estimated out to them.

    With them comes the sample at which each starts, counted through the records end to end.
    """
    low, high = np.quantile(records.joined().u[0, :: records.samples // _EXAMINED | 1], [0.02, 0.98])
    fence, stretches, origins, before = _FENCE * (high - low) or np.inf, [], [], 0
    for number, (u, y) in enumerate(records):
        far = np.flatnonzero((u[0] < low - fence) | (u[0] > high + fence))
        if len(far):
            doubt(
                f"u is {u[0, far[0]]:g} at sample {far[0]} of record {number}, far outside its usual range of "
                f"{low:.3g} to {high:.3g}; such samples ({len(far)}) are left out"
            )
        for start, stop in zip(np.append(0, far + 1), np.append(far, u.shape[1]), strict=True):
            stretches.append(Record(u[:, start:stop], y[:, start:stop]))
            origins.append(before + start)
        before += u.shape[1]
    kept = records.like(stretches)
    kept.require_samples(1, "without its far inputs, the fit")
    return kept, np.array(origins)


def by_record(rows: Array, ends: Array, origins: Array, lengths: list[int]) -> list[Array]:
    """Rows of stretches that stop at `ends`, as indices into the records, where those stretches start at `origins`."""
    stretch = np.searchsorted(ends, rows, side="right")
    return split_indices(rows - np.append(0, ends)[stretch] + origins[stretch], lengths)


def is_unsettled(chain: Chain, lags: LagVectors) -> Array:
    """Which rows are within seven time constants of their record's start, and in its first half."""
    radii = [np.abs(block.poles()).max(initial=0) for block in chain.values() if isinstance(block, IIR)]
    if not radii:
        return np.zeros(len(lags), bool)
    settling = 7 / (1 - min(max(radii), 0.9999))
    starts, record = np.append(0, lags.ends[:-1]), np.searchsorted(lags.ends, lags.rows, side="right")
    unsettled = lags.rows < (starts + np.minimum(settling, (lags.ends - starts) / 2))[record]
    return np.asarray(unsettled & (unsettled.mean() <= 0.5))
