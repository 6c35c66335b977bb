"""The search behind `identify`."""

from .identify import StructureSearch, identify

__all__ = ["StructureSearch", "identify"]
