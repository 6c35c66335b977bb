"""A linear graph answers as a linear block does."""

from typing import Any

from ...blocks.arrays import Array
from ...blocks.linear.model import Continuous, LinearModel
from .equilibrium import is_linear
from .linearisation import linearise
from .operating_point import time_invariant


class NotLinear(ValueError, AttributeError):
    """The graph has no single linear model, and so lacks the attributes of one."""


def linear_model(graph: Any) -> LinearModel:
    """The block that equals a graph of linear blocks, but for its offsets and noise."""
    for node in time_invariant(graph, "a linear model").plan().netlist.nodes:
        if not is_linear(node):
            raise NotLinear(
                f"the graph is not linear: block {node.path!r} is {graph[node.path]!r:.200}. Ask one of its linear "
                "blocks, or graph.linearise(inputs), which is its linear model at an operating point"
            )
    return linearise(graph)


class LinearGraph:
    """What a graph tells about itself if all its blocks are linear. `graph.linearise()` tells more."""

    @property
    def gain(self) -> Any:
        """The steady gain of a linear graph."""
        return linear_model(self).gain

    @property
    def time_constants(self) -> Array:
        """The time constants of a linear graph's real poles, in seconds if it has a sample rate."""
        return linear_model(self).time_constants

    @property
    def natural_frequencies(self) -> Array:
        """The natural frequencies of a linear graph's pairs of poles, in radians per second if it has a sample rate."""
        return linear_model(self).natural_frequencies

    @property
    def damping(self) -> Array:
        """The damping ratio at each of the `natural_frequencies`."""
        return linear_model(self).damping

    def to_continuous(self, method: str = "zoh") -> Continuous:
        """A linear graph's equivalent in continuous time, and its dead time. The method may also be "bilinear"."""
        return linear_model(self).to_continuous(method)

    def to_scipy(self) -> Any:
        """A linear graph as a `scipy.signal.dlti`, with its sample time."""
        return linear_model(self).to_scipy()

    def to_control(self) -> Any:
        """A linear graph as a system of python-control, with its sample time."""
        return linear_model(self).to_control()
