"""Plots of runs, models and learning. Each takes or returns Matplotlib axes, and none calls `show`."""

from .baseband import plot_amplifier, plot_spectrum
from .learning import plot_history, plot_learning_curves
from .models import plot_model
from .residuals import plot_residuals
from .signals import plot_output, plot_run
from .steps import plot_step

__all__ = [
    "plot_amplifier",
    "plot_history",
    "plot_learning_curves",
    "plot_model",
    "plot_output",
    "plot_residuals",
    "plot_run",
    "plot_spectrum",
    "plot_step",
]
