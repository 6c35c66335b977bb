"""Run an experiment over seeds and a grid of settings."""

import copy
import math
import traceback
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from itertools import islice, product
from numbers import Number
from typing import Any

from ...blocks.arrays import Array, as_numbers
from ...blocks.compiling import quiet_in_a_pipe
from ...blocks.settings import whole
from ..progress import progress_bar
from .results import UNNAMED, Study, Trial

MAX_TRIALS = 1_000_000

Outcome = tuple[dict[str, Array], str | None]
"""A trial's results, and its traceback if it failed."""

Job = tuple[int, dict[str, Any]]


class FailedTrialsWarning(UserWarning):
    """Some trials of a study raised an exception."""


def study(
    experiment: Callable[..., Any],
    seeds: int | Iterable[int] = 20,
    grid: Mapping[str, Iterable[Any]] | None = None,
    executor: Any = None,
    *,
    progress: bool | None = None,
) -> Study:
    """Call `experiment(seed, **settings)` for every seed and every combination of the settings in `grid`.

        results = study(experiment, seeds=20, grid={"snr": [0, 10]})
        results.mean("error")               # one average over the seeds for each SNR
        results.mean("error", snr=10)

    The experiment returns a number, an array, or a dict of them. `seeds` is a count or the seeds themselves, and
    every combination gets the same ones. A setting's values are a sequence, or a mapping from labels to values.

    `executor` is any `concurrent.futures` executor or a Dask client. It does not change the numbers, provided
    that the experiment draws its randomness from the seed. A trial that raises is reported by a warning and kept
    in `failures`; if all do, so does the study. `progress` shows a bar, by default on terminals and in notebooks.
    """
    if not callable(experiment):
        raise ValueError(f"experiment must be a function of a seed and the grid's settings, but got {experiment!r}")
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise ValueError(f"executor must be an executor, such as ProcessPoolExecutor(2), but got {executor!r}")
    if grid is not None and not isinstance(grid, Mapping):
        raise ValueError(f"grid must map each setting's name to its values, as {{'snr': [0, 10]}}, but got {grid!r}")
    chosen = _seeds(seeds)
    axes = {name: _labelled(name, values) for name, values in (grid or {}).items()}
    whole(len(chosen) * math.prod(map(len, axes.values())), "the number of trials", at_most=MAX_TRIALS)

    cells = [dict(zip(axes, cell, strict=True)) for cell in product(*axes.values())]
    jobs = [(seed, {name: value for name, (_, value) in cell.items()}) for cell in cells for seed in chosen]
    running = _in_turn(experiment, jobs) if executor is None else _on(executor, experiment, jobs)
    with closing(running), quiet_in_a_pipe():
        outcomes = dict(progress_bar(progress, iterable=running, total=len(jobs), unit="trial"))
    trials = [
        Trial(seed, {name: label for name, (label, _) in cell.items()}, *outcomes[index])
        for index, (cell, seed) in enumerate(product(cells, chosen))
    ]
    results = Study({name: tuple(label for label, _ in axis) for name, axis in axes.items()}, chosen, trials)
    _report_failures(results)
    return results


def _seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    if not isinstance(seeds, Iterable):
        return tuple(range(whole(seeds, "seeds", at_most=MAX_TRIALS)))
    chosen = tuple(whole(seed, "each of the seeds", 0) for seed in islice(seeds, MAX_TRIALS + 1))
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"seeds must be a count, or distinct seeds, but got {list(chosen[:20])}")
    return chosen


def _labelled(name: str, values: Iterable[Any]) -> list[tuple[Any, Any]]:
    """One setting's values, each with its label."""
    if not isinstance(name, str) or name == "seed":
        raise ValueError(f"a setting's name is text other than 'seed', but the grid has {name!r}")
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"grid[{name!r}] must be a list of values, but got {values!r}")
    pairs = values.items() if isinstance(values, Mapping) else ((value, value) for value in values)
    if not (labelled := list(islice(pairs, MAX_TRIALS + 1))):
        raise ValueError(f"grid[{name!r}] has no values")
    return labelled


def _attempt(experiment: Callable[..., Any], seed: int, settings: dict[str, Any]) -> Outcome:
    """One trial. It gets copies of the settings, as it would in another process."""
    try:
        returned = experiment(seed, **copy.deepcopy(settings))
        named = returned if isinstance(returned, Mapping) else {UNNAMED: returned}
        return {name: _numbers(value, name) for name, value in named.items()}, None
    except Exception:
        return {}, traceback.format_exc()


def _numbers(value: Any, name: str) -> Array:
    if not isinstance(value, Number | Iterable) and not hasattr(value, "__array__"):
        raise ValueError(f"an experiment returns a number, an array or a dict of them, but {name!r} is {value!r}")
    return as_numbers(value, f"the experiment's {name!r}").copy()


def _in_turn(experiment: Callable[..., Any], jobs: list[Job]) -> Generator[tuple[int, Outcome], None, None]:
    for index, job in enumerate(jobs):
        yield index, _attempt(experiment, *job)


def _on(executor: Any, experiment: Callable[..., Any], jobs: list[Job]) -> Generator[tuple[int, Outcome], None, None]:
    """The outcomes as they arrive. A worker that dies fails the trials that it takes with it."""
    from concurrent.futures import BrokenExecutor, CancelledError, as_completed

    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    futures = {}
    try:
        for index, job in enumerate(jobs):
            try:
                futures[executor.submit(_attempt, experiment, *job)] = index
            except BrokenExecutor:
                yield index, ({}, traceback.format_exc())
        for future in as_completed(futures):
            try:
                outcome = future.result()
            except (Exception, CancelledError):
                outcome = {}, traceback.format_exc()
            yield futures[future], outcome
    finally:
        for future in futures:
            future.cancel()


def _report_failures(results: Study) -> None:
    if not (failures := results.failures):
        return
    first = failures[0]
    settings = "".join(f", {name}={label!r}" for name, label in first.settings.items())
    detail = f"The first, with seed {first.seed}{settings}:\n{first.error}"
    if len(failures) == len(results.trials):
        raise ValueError(f"every trial of the study failed. {detail}")
    warnings.warn(
        f"{len(failures)} of {len(results.trials)} trials failed and are left out of averages; see .failures. {detail}",
        FailedTrialsWarning,
        stacklevel=3,
    )
