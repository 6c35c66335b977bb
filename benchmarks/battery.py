"""How often `identify` finds random plants, and how fast. The memory figure is for Linux.

python benchmarks/battery.py [--plants 100] [--first-seed 10000] [--tier base] [--kind cascades] [--unknown] [--verbose]
"""

import argparse
import resource
import time
import warnings

from timing import row, table

# isort: split
import numpy as np
from plants import KINDS, TIERS

from blocktap.identifiers import identify


def trial(seed, tier, options):
    """Success, whether the structure was right, and the processor time."""
    plant = KINDS[options.kind](seed, tier._replace(samples=options.samples or tier.samples))
    start = time.process_time()
    fit = identify(plant.u, plant.y, None if options.unknown else plant.structure)
    elapsed, error = time.process_time() - start, plant.error(fit.predict(plant.u_test))
    if options.verbose and error > tier.allowed:
        errors = f"{error:.2f}, in training {np.max(fit.rmse_ / plant.noise):.2f}"
        print(f"{seed} {plant.structure} as {fit.structure_}: {errors}; {plant.description}")
    return error <= tier.allowed, fit.structure_ == plant.structure, elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--plants", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=10_000, help="the search was developed on seeds under 1000")
    parser.add_argument("--tier", nargs="*", default=list(TIERS), choices=list(TIERS))
    parser.add_argument("--kind", default="cascades", choices=list(KINDS))
    parser.add_argument("--samples", type=int, help="in place of the tier's length")
    parser.add_argument("--unknown", action="store_true", help="do not give the structure")
    parser.add_argument("--verbose", action="store_true", help="describe the failures")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    table("Tier", "Success", "Target", "Right structure", "Median s", "Longest s")
    for name in options.tier:
        seeds = range(options.first_seed, options.first_seed + options.plants)
        success, right, times = np.array([trial(s, TIERS[name], options) for s in seeds]).T
        target = "" if options.kind != "cascades" else "95 %" if name == "base" else "90 %"
        row(name, f"{100 * success.mean():.0f} %", target, f"{100 * right.mean():.0f} %", np.median(times), times.max())
    print(f"\nPeak memory of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main()
