"""How often `identify(u, y)` is right on the experiments that people really run, and how fast.

python benchmarks/everyday.py [--plants 60] [--first-seed 80000] [--tier drift] [--verbose]
"""

import argparse
import time
import warnings

from timing import row, table

# isort: split
import numpy as np
from everyday_plants import TIERS

from blocktap.identifiers import IdentificationWarning, identify

FAR = 3
"""A result is far wrong with this many times the error that its tier allows."""


def trial(name, seed, verbose):
    """Whether the model is right, whether it is far wrong with no warning, and the processor time."""
    experiment, start = TIERS[name].draw(np.random.default_rng(seed)), time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", IdentificationWarning)
        fit = identify(experiment.u, experiment.y)
    elapsed, error = time.process_time() - start, experiment.error(fit) / TIERS[name].allowed
    is_right = error < 1 and fit.feedback_ == (name == "closed loop")
    if verbose and (caught or not is_right):
        found = f"{fit.structure_}, delay {fit.delay_}, {len(fit.parameters_)} parameters, feedback {fit.feedback_}"
        said = "".join(f"; {str(warning.message)[:40]}" for warning in caught)
        print(f"{seed}: {error:.2f} of the allowed error; {found}; {experiment.description}{said}")
    return is_right, error > FAR and not caught, elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--plants", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=90_000, help="the search was developed on lower seeds")
    parser.add_argument("--tier", nargs="*", default=list(TIERS), choices=list(TIERS))
    parser.add_argument("--verbose", action="store_true", help="describe the failures and the warnings")
    options = parser.parse_args()
    seeds, every = range(options.first_seed, options.first_seed + options.plants), []
    table("Tier", "Allowed error", "Right", "Far wrong in silence", "Median s", "Longest s")
    for name in [*options.tier, "all"]:
        results = every if name == "all" else [trial(name, seed, options.verbose) for seed in seeds]
        every, (right, silent, times) = every + results, np.array(results).T
        allowed = f"{100 * TIERS[name].allowed:.0f} %" if name in TIERS else ""
        row(
            name,
            allowed,
            f"{100 * right.mean():.0f} %",
            f"{silent.sum():.0f} of {len(silent)}",
            np.median(times),
            times.max(),
        )


if __name__ == "__main__":
    main()
