"""Cascades with FIR filters too long, or too many, for a dense Gram matrix."""
