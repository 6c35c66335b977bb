"""What a model is worth: confidence bands, and validation on fresh data."""

from .bands import Band
from .ranges import Range
from .validation import Validation, Verdict, validate

__all__ = ["Band", "Range", "Validation", "Verdict", "validate"]
