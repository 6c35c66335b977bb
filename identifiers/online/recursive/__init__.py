"""Recursive Gauss-Newton on any graph."""
