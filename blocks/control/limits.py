"""Limits on a block's output, either of which may be absent."""

import math

import numpy as np

from ..arrays import Array
from ..block import Block
from ..settings import FAR, interval, real

_ABSENT = (-math.inf, math.inf)


def clipped(value: float, lower: float, upper: float) -> float:
    """The value within the limits. NaN stays NaN, so that a run can report it."""
    return lower if value < lower else upper if value > upper else value


def _is_absent(end: object, infinity: float) -> bool:
    return end is None or (isinstance(end, float) and end == infinity)


class Limited(Block):
    """A real block whose last parameter is the pair `limits`. None or infinity stands for no limit."""

    real_only = True

    @property
    def is_affine(self) -> bool:
        """Whether the block is linear, as it is without limits."""
        return vars(self)["limits"] is None

    def _check(self, *numbers: str) -> None:
        """Store the `limits`, and the fields that are any real number."""
        kind, given = type(self).__name__, vars(self)["limits"]
        self._set(**{name: real(getattr(self, name), f"{kind}'s {name}") for name in numbers})
        ends = (None, None) if given is None else given
        if np.iterable(ends) and len(pair := list(ends)) == 2 and any(map(_is_absent, pair, _ABSENT)):
            ends = [
                math.copysign(FAR, far) if _is_absent(end, far) else end for end, far in zip(pair, _ABSENT, strict=True)
            ]
        checked = interval(ends, f"{kind}'s limits").tolist()
        limits = tuple(end if abs(end) < FAR else end * math.inf for end in checked)
        self._set(limits=None if limits == _ABSENT else limits)

    def named_parameters(self) -> dict[str, Array]:
        return super().named_parameters() | {"limits": np.clip(vars(self)["limits"] or (-FAR, FAR), -FAR, FAR)}

    def layout(self) -> dict[str, Array]:
        places = super().layout()
        return places | {"limits": np.where(np.abs(self.named_parameters()["limits"]) < FAR, places["limits"], -1)}

    def admits(self, p: Array) -> bool:
        lower, upper = p[: len(self.parameter_values())][-2:]
        return bool(lower <= upper)
