"""Static curves from points: knots, jumps and smoothers."""
