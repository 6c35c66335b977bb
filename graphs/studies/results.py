"""The labelled results of a study."""

from collections.abc import Callable, Hashable
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array
from ...blocks.settings import UnknownName

UNNAMED = "value"


class Trial(NamedTuple):
    """One call of the experiment: its `results` by name or, if it raised, the traceback in `error`."""

    seed: int
    settings: dict[str, Any]
    results: dict[str, Array]
    error: str | None


class Study:
    """What `study` returns: `trials` for each of the `seeds` at each combination of the labels in `grid`.

    `results[name]` is an array with one axis for each setting, in the grid's order, then one for the seeds,
    then the result's own. NaN stands for failed trials, and pads results that are shorter than others.
    An experiment's lone result is named "value". The methods need no name when there is only one, and take
    settings, as in `results.mean("error", snr=10)`, to pick one label and drop that axis.
    """

    def __init__(self, grid: dict[str, tuple[Any, ...]], seeds: tuple[int, ...], trials: list[Trial]) -> None:
        self.grid, self.seeds, self.trials = grid, seeds, trials

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the experiment's results."""
        return tuple({name: None for trial in self.trials for name in trial.results})

    @property
    def failures(self) -> list[Trial]:
        """The trials that raised."""
        return [trial for trial in self.trials if trial.error is not None]

    def select(self, /, **settings: Any) -> "Study":
        """The trials at these settings, as a study over the remaining ones."""
        for name in settings:
            if name not in self.grid:
                raise UnknownName("the grid has no setting", name, self.grid)
        index = tuple(self._position(name, settings[name]) if name in settings else slice(None) for name in self.grid)
        kept = np.arange(len(self.trials)).reshape(self._shape)[index]
        grid = {name: labels for name, labels in self.grid.items() if name not in settings}
        return Study(grid, self.seeds, [self.trials[k] for k in kept.flat])

    def values(self, name: str | None = None, /, **settings: Any) -> Array:
        """Every trial's result: the remaining settings by the seeds by the result's own axes."""
        return self.select(**settings)._stacked(self._named(name))[0]

    def mean(self, name: str | None = None, /, **settings: Any) -> Any:
        """The mean over the seeds, without the failed trials. That of a squared error is a learning curve."""
        return self._over_seeds(np.nanmean, name, settings)

    def median(self, name: str | None = None, /, **settings: Any) -> Any:
        """The median over the seeds, without the failed trials."""
        return self._over_seeds(np.nanmedian, name, settings)

    def std(self, name: str | None = None, /, **settings: Any) -> Any:
        """The standard deviation over the seeds, without the failed trials."""
        return self._over_seeds(np.nanstd, name, settings)

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each trial: its settings, "seed", its results and any "failure"."""
        import pandas as pd

        names, failed = self.names, bool(self.failures)
        if clash := {*self.grid, "seed", *["failure"] * failed} & set(names):
            raise ValueError(f"the result {clash.pop()!r} has the name of another column; rename it in the experiment")
        return pd.DataFrame(
            {name: trial.settings[name] for name in self.grid}
            | {"seed": trial.seed}
            | {name: trial.results[name][()] if name in trial.results else np.nan for name in names}
            | ({"failure": trial.error} if failed else {})
            for trial in self.trials
        )

    @property
    def _shape(self) -> tuple[int, ...]:
        return (*map(len, self.grid.values()), len(self.seeds))

    def _position(self, name: str, wanted: Any) -> int:
        for position, label in enumerate(self.grid[name]):
            arrays = isinstance(label, np.ndarray | np.generic) or isinstance(wanted, np.ndarray | np.generic)
            if label is wanted or (np.array_equal(label, wanted) if arrays else label == wanted):
                return position
        raise ValueError(f"{name} was not {wanted!r} in this study, but one of {list(self.grid[name])}")

    def _named(self, name: str | None) -> str:
        names = self.names
        if name is None and len(names) != 1:
            raise ValueError(f"the study has the results {list(names)}: name one")
        if name is not None and not (isinstance(name, Hashable) and name in names):
            raise UnknownName("the study has no result", name, map(str, names))
        return names[0] if name is None else name

    def _stacked(self, name: str) -> tuple[Array, Array]:
        """The values, and where the experiment itself returned NaN."""
        found = {k: trial.results[name] for k, trial in enumerate(self.trials) if name in trial.results}
        shapes = {result.shape for result in found.values()}
        if len(set(map(len, shapes))) > 1:
            raise ValueError(f"the result {name!r} has the shapes {sorted(shapes)}, which do not stack; see .trials")
        shape = tuple(map(max, zip(*shapes, strict=True)))
        values = np.full((len(self.trials), *shape), np.nan, np.result_type(float, *{r.dtype for r in found.values()}))
        undefined = np.zeros(values.shape, bool)
        for k, result in found.items():
            place: Any = (k, *map(slice, result.shape))
            values[place], undefined[place] = result, np.isnan(result)
        return values.reshape(*self._shape, *shape), undefined.reshape(*self._shape, *shape)

    def _over_seeds(self, statistic: Callable[..., Any], name: str | None, settings: dict[str, Any]) -> Any:
        chosen = self.select(**settings)
        (values, undefined), axis = chosen._stacked(self._named(name)), len(chosen.grid)
        all_failed = np.isnan(values).all(axis, keepdims=True)  # NumPy would warn of these
        result = statistic(np.where(all_failed, 0, values), axis=axis)
        return np.where((undefined | all_failed).any(axis), np.nan, result)[()]

    def __getitem__(self, name: str) -> Array:
        return self.values(name)

    def __repr__(self) -> str:
        return f"Study(grid={self.grid}, seeds={len(self.seeds)}, names={self.names}, failed={len(self.failures)})"

    def __str__(self) -> str:
        """A table of the mean and standard deviation of each result that is one number."""
        columns = [
            [name, *map(str, labels)] for name, *labels in zip(self.grid, *product(*self.grid.values()), strict=True)
        ]
        for name in self.names:
            if all(trial.results[name].ndim == 0 for trial in self.trials if name in trial.results):
                pairs = zip(np.ravel(self.mean(name)), np.ravel(self.std(name)), strict=True)
                columns.append([str(name), *(f"{mean:.4g} ± {std:.2g}" for mean, std in pairs)])
        rows = ["  ".join(row).rstrip() for row in zip(*map(_padded, columns), strict=True)]
        return "\n".join([*rows, f"{len(self.trials)} trials, {len(self.failures)} failed"])


def _padded(column: list[str]) -> list[str]:
    width = max(map(len, column))
    return [cell.ljust(width) for cell in column]
