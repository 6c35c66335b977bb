"""Wiring, scheduling, taps and streams."""

from .attachments import Follower
from .cascades import feedback, hammerstein, lnl, nln, parallel, series, wiener
from .graph import Graph
from .run import Run, State
from .stream import Stream
from .studies import FailedTrialsWarning, study
from .study_results import Study, Trial

__all__ = [
    "FailedTrialsWarning",
    "Follower",
    "Graph",
    "Run",
    "State",
    "Stream",
    "Study",
    "Trial",
    "feedback",
    "hammerstein",
    "lnl",
    "nln",
    "parallel",
    "series",
    "study",
    "wiener",
]
