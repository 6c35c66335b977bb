"""Wiring, scheduling, taps, streams, drawing, saving and studies."""

from .attachments import Follower
from .cascades import feedback, hammerstein, lnl, nln, parallel, series, wiener
from .graph import Graph
from .run import Run, State
from .saving.files import UnsavedIdentifierWarning, load
from .saving.registry import register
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
    "UnsavedIdentifierWarning",
    "feedback",
    "hammerstein",
    "lnl",
    "load",
    "nln",
    "parallel",
    "register",
    "series",
    "study",
    "wiener",
]
