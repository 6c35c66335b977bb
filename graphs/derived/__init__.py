"""What follows from a graph without data: its steady state, its linear model and its inverse."""
