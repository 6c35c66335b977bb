"""Wiring, scheduling, taps and streams."""

from .attachments import Follower
from .cascades import feedback, hammerstein, lnl, nln, parallel, series, wiener
from .graph import Graph
from .run import Run, State
from .stream import Stream

__all__ = [
    "Follower",
    "Graph",
    "Run",
    "State",
    "Stream",
    "feedback",
    "hammerstein",
    "lnl",
    "nln",
    "parallel",
    "series",
    "wiener",
]
