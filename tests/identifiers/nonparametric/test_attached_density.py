import numpy as np
import pytest
from scipy import stats

from blocktap.blocks import FIR, Tanh, white
from blocktap.graphs import UnsavedIdentifierWarning, load, wiener
from blocktap.identifiers import RLS, KernelDensity, SeriesDensity

U = white(20_000, seed=0)


@pytest.mark.parametrize("kind", [KernelDensity, SeriesDensity])
def test_a_density_is_estimated_at_one_tap(kind, tmp_path):
    plant, x = wiener(FIR([0.6, 0.8]), Tanh()).attach(density := kind(), "linear", name="p"), np.linspace(-2, 2, 9)
    assert list(plant.simulate(U)) == ["y"]
    assert np.abs(density.pdf(x) - stats.norm.pdf(x)).max() < 0.015
    assert f"p: {kind.__name__}() learns from linear\n" in str(plant) + "\n"
    with pytest.warns(UnsavedIdentifierWarning):
        plant.save(tmp_path / "plant.json")
    load(tmp_path / "plant.json", identifiers={"p": (again := kind())}).simulate(U)
    assert again.pdf(0.5) == density.pdf(0.5)


def test_a_failed_run_leaves_the_density_as_it_was():
    plant = wiener(FIR([1]), Tanh()).attach(density := KernelDensity(0.1), "u").attach(KernelDensity(), "y")
    plant.simulate(U)
    before = density.pdf(0)
    with pytest.raises(ValueError, match="throughout"):
        plant.simulate(np.ones(100))
    assert density.pdf(0) == before


def test_the_number_of_taps_is_checked():
    with pytest.raises(ValueError, match="takes one tap"):
        wiener(FIR([1]), Tanh()).attach(KernelDensity(), "u", "y")
    with pytest.raises(ValueError, match="output tap"):
        wiener(FIR([1]), Tanh()).attach(RLS(2), "u")
