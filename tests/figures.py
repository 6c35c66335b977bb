"""A fixture for tests that draw."""

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    """The figures that `plt.show` has rendered. All figures are closed before and after the test."""
    plt.close("all")
    figures = []

    def show():
        for number in plt.get_fignums():
            figures.append(plt.figure(number))
            figures[-1].canvas.draw()

    monkeypatch.setattr(plt, "show", show)
    with plt.rc_context({"figure.max_open_warning": 0}):
        yield figures
    plt.close("all")
