"""Wiring, scheduling, taps, streams, drawing, saving and studies."""

from ..blocks import Held, Oversampled
from .attachments import Follower
from .cascades import feedback, hammerstein, lnl, nln, parallel, series, wiener
from .derived.linearisation import SteadyState, linearise, steady_state
from .engine.stream import Stream
from .export.c_files import Export
from .graph import Graph, Inverse, inverse, load
from .run import Run, State
from .saving.files import UnsavedIdentifierWarning
from .saving.registry import register
from .studies.results import Study, Trial
from .studies.running import FailedTrialsWarning, study

__all__ = [
    "Export",
    "FailedTrialsWarning",
    "Follower",
    "Graph",
    "Held",
    "Inverse",
    "Oversampled",
    "Run",
    "State",
    "SteadyState",
    "Stream",
    "Study",
    "Trial",
    "UnsavedIdentifierWarning",
    "feedback",
    "hammerstein",
    "inverse",
    "linearise",
    "lnl",
    "load",
    "nln",
    "parallel",
    "register",
    "series",
    "steady_state",
    "study",
    "wiener",
]
