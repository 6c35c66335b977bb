"""The structures that `identify` knows, each in a file of its own."""

from ..search import Structure
from .feedback import Feedback
from .hammerstein import Hammerstein
from .linear import Linear
from .lnl import LNL
from .network import Networks
from .nln import NLN
from .parallel import Parallel
from .process import ProcessModel
from .state_space import SharedPoles
from .wiener import Wiener

STRUCTURES: list[type[Structure]] = [
    Linear,
    Hammerstein,
    Wiener,
    LNL,
    NLN,
    Parallel,
    Feedback,
    ProcessModel,
    SharedPoles,
    Networks,
]
"""In the order in which they are tried. The first is also what tells a closed loop."""
