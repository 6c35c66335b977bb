"""Estimators of blocks and graphs, online and batch."""

from .adaptive import LyapunovWiener, RecursiveOutputError, SVDWiener, Wilcoxon, WilcoxonFIR
from .analysis import Band, Range, Validation, Verdict, validate
from .contract import check_identifier
from .fitting.output_error import OutputError
from .identifier import IdentificationWarning, Identifier, NotFitted
from .kcca import KCCA, AdaptiveKCCA, InnerSignal, PrincipalKRLS, SlidingWindowKRLS, SparseKRLS
from .nonparametric import (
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
from .normalisation import normalise
from .online.base import OnlineIdentifier
from .online.filters import LMS, NLMS, RLS
from .plots import plot_history, plot_learning_curves, plot_model, plot_output, plot_residuals, plot_run
from .regression.curves import StaticCurve
from .regression.linear import ARX, LeastSquaresFIR
from .search import StructureSearch, identify

__all__ = [
    "ARX",
    "KCCA",
    "LMS",
    "NLMS",
    "RLS",
    "AdaptiveKCCA",
    "Band",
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
    "PrincipalKRLS",
    "Range",
    "RecursiveOutputError",
    "SVDWiener",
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
    "check_identifier",
    "identify",
    "noise_compensator",
    "normalise",
    "orthonormal_basis",
    "plot_history",
    "plot_learning_curves",
    "plot_model",
    "plot_output",
    "plot_residuals",
    "plot_run",
    "validate",
]
