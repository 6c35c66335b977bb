"""Example 1 of Mzyk (2019): a saturation, the filter 1 + z⁻¹, a cube root, and noise uniform on [−1, 1].

With the cube root and the noise known, a compensator ς(y) estimates the filter's output, and a regression of
that on u gives the saturation. The paper prints ς = y³ + y, which doubles the bias of the plain inverse y³.
The unbiased one is y³ − y. Last, `NonparametricNLN` identifies the system with nothing known but the filter's length.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, Polynomial, Saturation, Static, UniformNoise
from blocktap.graphs import nln, study
from blocktap.identifiers import KernelRegression, NonparametricNLN, noise_compensator

QUICK = "--quick" in sys.argv
PLANT = nln(Saturation(-1, 1), FIR([1, 1]), Static(np.cbrt), UniformNoise(1))
GRID = np.linspace(-1.8, 1.8, 181)
TRUTH = PLANT["static1"](GRID)
CUBE = Polynomial([0, 0, 0, 1])
COMPENSATORS = {
    "y³ + y, as printed": Polynomial([0, 1, 0, 1]),
    "y³, the plain inverse": CUBE,
    "y³ − y, corrected": noise_compensator(CUBE, noise=np.linspace(-1, 1, 10_001)),
}
SIZES = [1000, 10_000] if QUICK else [1000, 10_000, 100_000]


def experiment(seed, compensator, samples):
    u = np.random.default_rng(seed).uniform(-2, 2, samples)
    curve = KernelRegression().fit(u, compensator(PLANT.simulate(u, seed=seed)["y"])).predict(GRID)
    return {"curve": curve, "error": np.sqrt(np.mean((curve - TRUTH) ** 2))}


results = study(experiment, 2 if QUICK else 50, {"compensator": COMPENSATORS, "samples": SIZES})
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
print(f"{'RMS error of the curve, N =':28}" + "".join(f"{size:9}" for size in SIZES))
for name in COMPENSATORS:
    errors = results.mean("error", compensator=name)
    print(f"{name:28}" + "".join(f"{error:9.3f}" for error in errors))
    left.plot(GRID, results.values("curve", compensator=name, samples=10_000)[0], label=name)
    right.loglog(SIZES, errors, "o-")

# Gains and offsets between the blocks cannot be known, so the curve is compared after the best affine map.
print(f"\nNonparametricNLN, N = {SIZES[-1]}")
for name, refine in [("four stages", False), ("refined", True)]:
    fit = NonparametricNLN(length=2, refine=refine).conduct(PLANT, SIZES[-1], limits=(-2, 2), seed=0)
    found = fit.model_["static1"](fit.model_["input_offset"](GRID))
    error = np.sqrt(np.mean((np.polyval(np.polyfit(found, TRUTH, 1), found) - TRUTH) ** 2))
    print(f"{name:12} filter {(fit.coefficients_ / fit.coefficients_[0]).round(3)}, RMS error of the curve {error:.3f}")

left.plot(GRID, TRUTH, "k--", label="true")
left.set(title="The input curve from 10,000 samples", xlabel="u", ylabel="μ(u)")
left.legend()
right.set(title="Only the corrected compensator converges", xlabel="samples", ylabel="RMS error")
plt.show()
