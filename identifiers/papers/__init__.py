"""Published methods, each with its own mathematics."""
