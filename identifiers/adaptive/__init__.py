"""Online identifiers beyond the textbook filters, and the batch methods that their papers compare them with."""

from .recursive_output_error import RecursiveOutputError

__all__ = ["RecursiveOutputError"]
