"""A graph's parameters, and the derivatives of its signals with respect to them."""
