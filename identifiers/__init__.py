"""Estimators of blocks and graphs, online and batch."""

from ..graphs import load
from ..graphs.graph import Predistorter
from .amplifiers.measures import acpr, evm
from .amplifiers.predistortion import predistorter
from .analysis import Band, Range, Validation, Verdict, validate
from .batch.linear_regression import ARX, LeastSquaresFIR
from .batch.output_error import OutputError
from .batch.static_curve import StaticCurve
from .contract import check_identifier
from .core.forecasts import Forecaster
from .core.identifier import IdentificationWarning, Identifier, NotFitted
from .core.normalisation import normalise
from .online.base import OnlineIdentifier
from .online.filters import LMS, NLMS, RLS
from .online.partitioned.hammerstein import AdaptiveHammerstein
from .online.partitioned.kalman import PartitionedKalman
from .online.recursive.output_error import RecursiveOutputError
from .papers.kcca import KCCA, AdaptiveKCCA, InnerSignal, PrincipalKRLS, SlidingWindowKRLS, SparseKRLS
from .papers.lyapunov.learning import LyapunovWiener
from .papers.lyapunov.svd import SVDWiener
from .papers.nonparametric import (
    KernelDensity,
    KernelRegression,
    NonparametricHammerstein,
    NonparametricLNL,
    NonparametricNLN,
    NonparametricWiener,
    OnlineRegression,
    SeriesDensity,
    SeriesRegression,
    noise_compensator,
    orthonormal_basis,
)
from .papers.wilcoxon.batch import WilcoxonFIR
from .papers.wilcoxon.online import Wilcoxon
from .plots import (
    plot_amplifier,
    plot_history,
    plot_learning_curves,
    plot_model,
    plot_output,
    plot_residuals,
    plot_run,
    plot_spectrum,
    plot_step,
)
from .saved import SavedFit
from .search import StructureSearch, identify

__all__ = [
    "ARX",
    "KCCA",
    "LMS",
    "NLMS",
    "RLS",
    "AdaptiveHammerstein",
    "AdaptiveKCCA",
    "Band",
    "Forecaster",
    "IdentificationWarning",
    "Identifier",
    "InnerSignal",
    "KernelDensity",
    "KernelRegression",
    "LeastSquaresFIR",
    "LyapunovWiener",
    "NonparametricHammerstein",
    "NonparametricLNL",
    "NonparametricNLN",
    "NonparametricWiener",
    "NotFitted",
    "OnlineIdentifier",
    "OnlineRegression",
    "OutputError",
    "PartitionedKalman",
    "Predistorter",
    "PrincipalKRLS",
    "Range",
    "RecursiveOutputError",
    "SVDWiener",
    "SavedFit",
    "SeriesDensity",
    "SeriesRegression",
    "SlidingWindowKRLS",
    "SparseKRLS",
    "StaticCurve",
    "StructureSearch",
    "Validation",
    "Verdict",
    "Wilcoxon",
    "WilcoxonFIR",
    "acpr",
    "check_identifier",
    "evm",
    "identify",
    "load",
    "noise_compensator",
    "normalise",
    "orthonormal_basis",
    "plot_amplifier",
    "plot_history",
    "plot_learning_curves",
    "plot_model",
    "plot_output",
    "plot_residuals",
    "plot_run",
    "plot_spectrum",
    "plot_step",
    "predistorter",
    "validate",
]
