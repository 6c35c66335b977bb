"""Every public function, constructor and method that takes arguments, each with a call that works.

Entry points are found by inspection, and arguments are filled in by name. A newcomer whose arguments have the usual
names is covered at once; for any other, the tests fail until `USUAL` or `SPECIAL` has a value.
"""

import copy
import inspect
import tempfile
import warnings
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import signal, stats

from blocktap import blocks, graphs, identifiers
from blocktap.blocks import FIR, IIR, Gain, GaussianNoise, Polynomial, Tanh, steps, white
from blocktap.graphs import study, wiener

# Whole numbers, so that integer arrays hold the same data. The end is binary, as NonparametricNLN needs.
U = np.rint(np.concatenate([white(300, 20, seed=0), steps(100, [-20, 20], hold=1, seed=0)]))
PLANT = wiener(FIR([1, 0.4, -0.2]), Tanh(100, 50), GaussianNoise(1))
Y = np.rint(PLANT.simulate(U, seed=0)["y"])
BASEBAND = np.rint(white(2000, 20, seed=0)).view(complex)
RISING = np.array([-4.0, -2, -1, 0, 1, 2, 3, 5])
FILTER = np.array([8.0, 1, 1, 1, 1, 1, 1, 1])

PACKAGES = (blocks, graphs, identifiers)

ABSTRACT = {"Block", "Curve", "Noise", "Identifier", "OnlineIdentifier"}
RESULTS = {
    "Band",
    "Export",
    "InnerSignal",
    "Inverse",
    "Predistorter",
    "Range",
    "Run",
    "State",
    "SteadyState",
    "Trial",
    "Validation",
    "Verdict",
}
PLAIN_ARITHMETIC = {"Affine"}

# What the scheduler and the fitter call, with data that they have checked.
PROTOCOL = {
    *("output", "advance", "partials", "advance_partials", "run", "run_partials", "admits", "inherited_state"),
    *(
        "connect",
        "rehearse",
        "learn",
        "stepped",
        "recursion",
        "restore",
        "fit_cells",
        "plan",
        "successor",
        "with_parameters",
    ),
    "exported",
    *("bound_to", "clocked", "discretised_at", "with_each_block", "draw", "transformed", "run_into", "on_scratch"),
}


class Made(NamedTuple):
    """A value that is made when it is needed."""

    make: Any


@cache
def fitted(name):
    with warnings.catch_warnings(action="ignore"):
        fit = constructed(name)
        return fit.fit(U) if hasattr(fit, "pdf") else fit.fit(U, Y)


@cache
def saved_fit():
    with tempfile.TemporaryDirectory() as folder:
        fitted("OutputError").save(path := Path(folder, "fit.json"))
        return graphs.load(path)


@graphs.register
def lagging(p, x, u):
    return u - x


def trial(seed, level=1.0):
    return {"error": level * (seed + 1.0) / np.arange(1, 9)}


USUAL = {
    "u": U,
    "y": Y,
    "x": U,
    "inputs": U,
    "signals": U,
    "initial": Y[:10],
    "frequencies": RISING,
    "coefficients": FILTER,
    "knots": RISING,
    "centres": RISING,
    "values": FILTER,
    "graph": PLANT,
    "fit": Made(lambda: fitted("OutputError")),
    "identifier": Made(lambda: identifiers.LeastSquaresFIR(3)),
    "length": 3,
    "samples": 16,
    "seed": 0,
    "gain": 2.0,
    "offset": 2.0,
    "value": 2.0,
    "level": 0.5,
    "name": "linear",
    "tap": "linear",
    "block": FIR([1, 2, 3]),
    "curve": Tanh(),
    **dict.fromkeys(["linear", "linear1", "linear2", "filter", "forward"], IIR([0, 1], [1, -0.5])),
    **dict.fromkeys(["static", "static1", "static2"], Tanh()),
}

SIGNALS = {"u", "y", "x", "inputs", "signals", "initial", "frequencies", "seed"}
"""Arguments that are given even where they are optional."""

SPECIAL = {
    "Backlash": {"width": 2.0, "initial": 1.0},
    "Integrator": {"initial": 1.0},
    "FractionalDelay": {"samples": 2.0},
    "LookupTable": {"rows": RISING, "columns": RISING[:2], "values": np.column_stack([FILTER, RISING])},
    "Held": {"every": 2},
    "ODE": {"function": lagging, "states": 8, "inputs": 1, "initial": RISING},
    "Oversampled": {"factor": 2},
    "PID": {"kp": 2.0, "initial": 1.0, "limits": np.array([-4.0, 5])},
    "RateLimit": {"rate": 2.0, "initial": 1.0},
    "DistributionNoise": {"distribution": stats.t(5)},
    "Drift": {"first": Gain(1), "last": Gain(2), "start": 2, "stop": 9},
    "Follower": {"identifier": "rls"},
    "Forecaster.step": {"u": 2.0, "latest": 3.0},
    "Graph": {"inputs": "u"},
    "Graph.add": {"name": "more", "sources": "u"},
    "Graph.attach": {"inputs": "u", "outputs": "y"},
    "Graph.inverse": {"over": U},
    "Graph.switch": {"at": 5},
    "Graph.with_blocks": {"blocks": {"linear": Gain(2)}},
    "Graph.with_snr": {"snr": 20.0},
    "IIR": {"b": FILTER, "a": FILTER},
    "IIR.from_sections": {"sections": np.array([1.0, 2, 1, 4, 1, 1])},
    "IIR.from_zpk": {"zeros": RISING, "poles": RISING},
    "KernelExpansion": {"limits": np.array([-4.0, 5])},
    "Network": {name: np.eye(2, k=1) for name in "ABCDEFGH"} | {"offsets": np.arange(6.0)},
    "NonparametricNLN.conduct": {"samples": 400, "limits": np.array([-40.0, 40])},
    "Polynomial": {"limits": np.array([-4.0, 5])},
    "Rescaled": {"maps": FILTER[:4]},
    "Spline": {"knots": RISING[:6]},
    "Spline.through": {"x": RISING, "y": FILTER},
    "StateSpace": {"A": np.array([[0.0, 1], [0, 0]]), "B": FILTER[:2], "C": FILTER[:2]},
    "Static": {"function": np.tanh},
    "acpr": {"bandwidth": 0.2},
    "chirp": {"band": np.array([1.0, 4]), "sample_rate": 10.0},
    "from_system": {"system": signal.lti([1], [1, 1]), "sample_rate": 10.0},
    "inverse": {"over": U},
    "multisine": {"band": np.array([1.0, 4]), "sample_rate": 10.0},
    "noise_compensator": {"inverse": Polynomial([0, 1, 0, 1]), "noise": RISING, "outputs": np.array([-4.0, 5])},
    "orthonormal_basis": {"basis": "legendre", "t": np.array([0.0, 1] * 4), "terms": 4},
    "parallel": {"branches": Tanh()},
    "plot_history": {"history": Made(lambda: identifiers.RLS(3).record_history(50).fit(U, Y))},
    "plot_learning_curves": {"curves": np.abs(Y) + 1},
    "plot_run": {"run": {"u": U}},
    "register": {"code": trial, "name": "trial"},
    "series": {"blocks": Tanh()},
    "predistorter": {"amplifier": BASEBAND, "signal": 2j * BASEBAND},
    "steps": {"levels": RISING},
    "study": {"experiment": trial, "seeds": 2},
    "*.curve_band": {"name": "static"},
    "*.update": {"u": 2.0, "y": 3.0},
    **{name: {"inputs": 2.0} for name in ("Graph.steady_state", "Graph.linearise", "steady_state", "linearise")},
    **{f"Study.{name}": {"name": "error"} for name in ("values", "mean", "median", "std")},
}

FILES = {"export_c", "export_fmu", "load", "save"}
"""These take paths, and test_files.py has their tests."""

COSTLY = {"predistorter"}
"""A call that works takes a second, so test_entry_points.py gives these their bad input with a shortened fit."""

MADE_BY_OTHERS = {"Forecaster", "SavedFit", "Stream", "Study"}

OWNERS = {
    "Graph": PLANT.copy,
    "Forecaster": lambda: fitted("OutputError").forecaster(2),
    "SavedFit": lambda: copy.deepcopy(saved_fit()),
    "Stream": lambda: PLANT.stream(seed=0),
    "Study": lambda: study(trial, 2),
}


def exported(name):
    return next(getattr(package, name) for package in PACKAGES if name in package.__all__)


def constructed(name):
    return Entry(name).call()


_signature = cache(inspect.signature)


class Entry(NamedTuple):
    """A function or class, or with `method`, one of that class's methods."""

    name: str
    method: str | None = None

    def __str__(self):
        return self.name + (f".{self.method}" if self.method else "")

    @property
    def function(self):
        return getattr(exported(self.name), self.method) if self.method else exported(self.name)

    @property
    def parameters(self):
        every = _signature(self.function).parameters
        return {name: it for name, it in every.items() if name != "self" and it.kind is not it.VAR_KEYWORD}

    def arguments(self, made=True):
        """Arguments that work."""
        special = SPECIAL.get(f"*.{self.method}", {}) | SPECIAL.get(str(self), {})
        needed = [name for name, it in self.parameters.items() if it.default is it.empty or name in SIGNALS]
        given = {name: USUAL[name] for name in needed if name not in special} | special
        return {name: value.make() if made and isinstance(value, Made) else value for name, value in given.items()}

    def owner(self):
        """A new object whose method this is."""
        if self.name in OWNERS:
            return OWNERS[self.name]()
        if self.method != "fit" and hasattr(exported(self.name), "fit"):
            return copy.deepcopy(fitted(self.name))
        return constructed(self.name)

    def call(self, owner=None, /, **changed):
        function = getattr(self.owner() if owner is None else owner, self.method) if self.method else self.function
        given, parameters = self.arguments() | changed, self.parameters
        starred = any(it.kind is it.VAR_POSITIONAL for it in parameters.values())
        last = inspect.Parameter.VAR_POSITIONAL if starred else inspect.Parameter.POSITIONAL_ONLY
        leading = [given.pop(name) for name, it in parameters.items() if it.kind <= last]
        if self.method == "__call__":
            leading *= max(function.__self__.inputs, 1)
        return function(*leading, **given)


def _methods(kind):
    for name, _ in inspect.getmembers(kind, lambda it: inspect.isfunction(it) or inspect.ismethod(it)):
        if (name == "__call__" or not name.startswith("_")) and name not in PROTOCOL:
            yield name


def _discovered():
    for name in sorted(name for package in PACKAGES for name in package.__all__):
        member = exported(name)
        is_exception = isinstance(member, type) and issubclass(member, Exception)
        if is_exception or name in ABSTRACT | RESULTS | PLAIN_ARITHMETIC | COSTLY:
            continue
        if name not in MADE_BY_OTHERS:
            yield Entry(name)
        if isinstance(member, type):
            yield from (Entry(name, method) for method in _methods(member))


ENTRIES = [entry for entry in _discovered() if entry.parameters and (entry.method or entry.name) not in FILES]
ENTRIES.remove(Entry("SavedFit", "fit"))  # it is always refused
