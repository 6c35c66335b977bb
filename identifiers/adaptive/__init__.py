"""Online identifiers beyond the textbook filters, and the batch methods that their papers compare them with."""

from .lyapunov import LyapunovWiener
from .recursive_output_error import RecursiveOutputError
from .svd import SVDWiener
from .wilcoxon import Wilcoxon
from .wilcoxon_fir import WilcoxonFIR

__all__ = ["LyapunovWiener", "RecursiveOutputError", "SVDWiener", "Wilcoxon", "WilcoxonFIR"]
