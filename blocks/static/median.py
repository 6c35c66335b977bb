"""The median of several signals."""

from ..arrays import Array, Sample
from ..linear.arithmetic import MAX_PORTS
from ..memoryless import Memoryless
from ..settings import whole


class Median(Memoryless):
    """y = the middle one of its inputs by size, or the mean of the middle two. It outvotes one that goes astray."""

    count: int = 3
    parameters = ()
    real_only = True

    def __post_init__(self) -> None:
        self._set(count=whole(self.count, "Median's count", 2, MAX_PORTS))

    @property
    def inputs(self) -> int:
        return self.count

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        y = 0.0
        for i in range(len(x)):
            y += _share(x, i) * x[i]
        return y

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        for i in range(len(x)):
            dx[i] = _share(x, i)


def _share(x: Sample, i: int) -> float:
    """That of x[i] in the median. Equal inputs share alike, since none is nearer to the middle than another."""
    below = equal = 0.0
    for j in range(len(x)):
        below += 1.0 if x[j] < x[i] else 0.0
        equal += 1.0 if x[j] == x[i] else 0.0
    first, last = (len(x) - 1) / 2, (len(x) + 1) / 2
    return max(min(below + equal, last) - max(below, first), 0.0) / max(equal, 1.0)
