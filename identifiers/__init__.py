"""Estimators of blocks and graphs, online and batch."""

from .contract import check_identifier
from .fitting.output_error import OutputError
from .identifier import IdentificationWarning, Identifier, NotFitted
from .normalisation import normalise
from .online.base import OnlineIdentifier
from .online.filters import LMS, NLMS, RLS
from .regression.curves import StaticCurve
from .regression.linear import ARX, LeastSquaresFIR
from .search import StructureSearch, identify

__all__ = [
    "ARX",
    "LMS",
    "NLMS",
    "RLS",
    "IdentificationWarning",
    "Identifier",
    "LeastSquaresFIR",
    "NotFitted",
    "OnlineIdentifier",
    "OutputError",
    "StaticCurve",
    "StructureSearch",
    "check_identifier",
    "identify",
    "normalise",
]

from . import adaptive, analysis, kcca, nonparametric, plots  # noqa: E402
from .adaptive import *  # noqa: E402, F403
from .analysis import *  # noqa: E402, F403
from .kcca import *  # noqa: E402, F403
from .nonparametric import *  # noqa: E402, F403
from .plots import *  # noqa: E402, F403

__all__ += [*adaptive.__all__, *analysis.__all__, *kcca.__all__, *nonparametric.__all__, *plots.__all__]
