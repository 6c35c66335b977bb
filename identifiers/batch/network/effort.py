"""Share out a fixed amount of work, and run its independent parts on all cores.

Work is reckoned from the sizes, never read from a clock, so the result depends on neither the machine's speed nor its
number of cores. Its unit is about a second of one core of a present-day processor.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from .coordinates import couplings
from .model import Realisation
from .training_set import TrainingSet

Task = TypeVar("Task")
Result = TypeVar("Result")

MOST_SAMPLES = 65_536
"""A longer record is fitted on an excerpt of this many samples."""

_MOST_WORK = 12.0


def allowance(data: TrainingSet) -> float:
    """The work for a network's fit: 1 for 500 measured values, and growing as their square root."""
    return min(float(np.sqrt(data.count / 500)), _MOST_WORK)


def step_work(model: Realisation, data: TrainingSet) -> float:
    """The work of one Levenberg-Marquardt step: the Gram matrix, the sensitivities, the runs and the solutions."""
    n, p, h = model.states, model.outputs, model.curves
    own = n + data.inputs + 1 + h
    shared = couplings(n).sum() + n * (data.inputs + 2 + h) + h * (n + data.inputs + 1)
    each_sample = 2.5e-11 * p * (shared + own) ** 2 + 1e-10 * shared * (n + p) * (n + 4 if h else 8) + 2.5e-7 * p
    solving = 3e-11 * (shared + p * own + n * len(data.spans)) ** 3
    return float(data.samples * each_sample + solving + 2e-4 * len(data.spans) + 3e-4)


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding them takes milliseconds. SciPy brings a BLAS of its own."""
    import_module("scipy.linalg")
    return ThreadpoolController()


def one_thread_each() -> Any:
    """A context in which BLAS starts no threads. They would compete with ours, and change the last digits."""
    return _thread_pools().limit(limits=1, user_api="blas")


def in_parallel(function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """The function's result for each task, from as many threads as NUMBA_NUM_THREADS says: by default, one a core."""
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        return list(pool.map(np.errstate(all="ignore")(function), tasks))
