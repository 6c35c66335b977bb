"""Kernel canonical correlation analysis of Wiener and Hammerstein systems, and kernel RLS filters."""

from .adaptive import AdaptiveKCCA
from .batch import KCCA
from .filters import PrincipalKRLS, SlidingWindowKRLS, SparseKRLS
from .models import InnerSignal

__all__ = ["KCCA", "AdaptiveKCCA", "InnerSignal", "PrincipalKRLS", "SlidingWindowKRLS", "SparseKRLS"]
