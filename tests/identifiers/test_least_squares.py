"""The least-squares engine."""

import numpy as np

from blocktap.identifiers.core.least_squares import NormalEquations, minimise


class Faint:
    """A linear problem whose second unknown has next to no effect."""

    rows, target = np.diag([1.0, 1e-160]), np.array([3.0, 0.0])

    def cost(self, values):
        return float(np.sum((self.target - values @ self.rows) ** 2))

    def linearised(self, values):
        equations = NormalEquations(2)
        equations.add(self.rows, self.target - values @ self.rows)
        return equations

    def unsound(self, values):
        return []


def test_an_unknown_with_next_to_no_effect_does_not_overflow_the_scaling():
    np.testing.assert_allclose(minimise(Faint(), np.zeros(2)).values, [3, 0], atol=1e-6)
