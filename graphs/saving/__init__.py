"""Graphs as versioned JSON files. docs/saving.md describes the format."""
