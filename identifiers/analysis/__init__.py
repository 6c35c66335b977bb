"""What a model is worth: confidence bands, and validation on fresh data."""

from .bands import Band

__all__ = ["Band"]
