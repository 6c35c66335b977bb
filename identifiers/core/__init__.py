"""The mechanisms that all identifiers share."""
