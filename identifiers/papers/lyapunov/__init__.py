"""Lyapunov learning of Wiener models, and the batch method that its paper compares it with."""
