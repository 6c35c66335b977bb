"""Nonparametric estimates of densities, curves and the four cascades (Mzyk, 2019)."""

from .bases import orthonormal_basis
from .compensator import noise_compensator
from .density import KernelDensity
from .hammerstein import NonparametricHammerstein
from .kernel_regression import KernelRegression
from .lnl import NonparametricLNL
from .nln import NonparametricNLN
from .online import OnlineRegression
from .series import SeriesDensity, SeriesRegression
from .wiener import NonparametricWiener

__all__ = [
    "KernelDensity",
    "KernelRegression",
    "NonparametricHammerstein",
    "NonparametricLNL",
    "NonparametricNLN",
    "NonparametricWiener",
    "OnlineRegression",
    "SeriesDensity",
    "SeriesRegression",
    "noise_compensator",
    "orthonormal_basis",
]
