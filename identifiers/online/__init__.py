"""Identifiers that learn sample by sample."""
