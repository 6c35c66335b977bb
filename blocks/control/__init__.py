"""Controllers, actuators, differential equations, and blocks that run at other rates."""
