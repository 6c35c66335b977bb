"""Fits to whole records: linear regressions, and the refinement of a graph."""
