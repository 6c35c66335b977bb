"""Every entry point gives a finite result or a clear refusal, whatever it is given."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from robustness.entry_points import ENTRIES, PLANT, Entry, U, Y, constructed
from robustness.kinds import EQUIVALENT, EXTREME, FLAWED, MISSHAPEN, SETTINGS, SHORT
from robustness.outcomes import attempt, numbers_in, unclear

from blocktap import identifiers
from blocktap.blocks import Block, Rapp
from blocktap.identifiers.amplifiers import branches

# The other words by which messages know an argument.
SYNONYMS = {"u": "input", "x": "input", "inputs": "input", "signals": "input", "y": "output", "sections": "a"}
SYNONYMS |= {"latest": "output"}

# These refusals are about a later stage, and name that.
CONSEQUENCES = r"diverged at sample \d|does not follow|too rough|IIR's [ab]"


def arrays_of(entry):
    return {name: value for name, value in entry.arguments(made=False).items() if isinstance(value, np.ndarray)}


def contents(arrays):
    """The numbers, types, flags and labels. A pickle would not do, since pandas caches figures in what is read."""
    return [(np.asarray(it, float).tolist(), repr(it), repr(getattr(it, "flags", 0))) for it in arrays.values()]


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=str)


def naming(*names):
    return rf"\b({'|'.join([*names, *(SYNONYMS.get(name, name) for name in names)])})\b|{CONSEQUENCES}"


def is_curve_call(entry):
    return entry.method in ("__call__", "slope")


def fault(entry, changes, *patterns):
    """What is wrong with the outcome of a call, if anything."""
    owner = entry.owner() if entry.method else None
    before = numbers_in(owner)
    result, error = attempt(lambda: numbers_in(entry.call(owner, **changes)))
    if isinstance(error, RuntimeWarning) and is_curve_call(entry) and re.search(r"at entry \d", str(error)):
        return None
    if error is not None:
        return unclear(error, *patterns) or (None if np.array_equal(numbers_in(owner), before) else "state changed")
    is_score = entry.name == "validate"  # the fit to a constant is −∞ %
    return None if (~np.isnan(result) if is_score else np.isfinite(result)).all() else "a result that is not finite"


def assert_none(faults):
    assert not (found := [f"{case}: {it}" for case, it in faults.items() if it]), "\n".join(found)


WITH_ARRAYS = [entry for entry in ENTRIES if arrays_of(entry)]


def test_discovery_finds_functions_constructors_and_methods():
    assert {"white", "FIR", "Tanh.__call__", "Graph.simulate", "RLS.update", "identify"} <= set(map(str, ENTRIES))


@each(WITH_ARRAYS)
def test_the_same_numbers_give_the_same_result_and_are_left_alone(entry):
    expected, error = attempt(lambda: numbers_in(entry.call()))
    assert error is None
    for kind, held in EQUIVALENT.items():
        given = {name: held(array) for name, array in arrays_of(entry).items()}
        before = contents(given)
        result, error = attempt(lambda given=given: numbers_in(entry.call(**given)))
        assert error is None, kind
        assert_allclose(result, expected, rtol=1e-9, atol=1e-12, err_msg=kind)
        assert contents(given) == before, kind


@each(WITH_ARRAYS)
def test_bad_arrays_give_a_finite_result_or_a_clear_refusal(entry):
    arrays, faults = arrays_of(entry), {}
    for kind, cut in SHORT.items():
        changes = {name: cut(array) for name, array in arrays.items()}
        faults[kind] = fault(entry, changes, naming(*arrays, "samples?"))
    for name, array in arrays.items():
        for kind, spoil in (FLAWED | EXTREME | MISSHAPEN).items():
            if is_curve_call(entry) and kind in ("NaN", "masked", "pandas.NA", "all NaN"):
                continue  # gaps pass through, as is tested below
            place = [rf"\b{array.size // 2}\b"] if kind in FLAWED else []
            faults[f"{name} {kind}"] = fault(entry, {name: spoil(array)}, naming(name), *place)
    assert_none(faults)


@each([entry for entry in ENTRIES if entry.parameters.keys() - arrays_of(entry).keys()])
def test_bad_settings_give_a_finite_result_or_a_clear_refusal(entry):
    faults = {}
    for name in sorted(entry.parameters.keys() - arrays_of(entry).keys()):
        for value in SETTINGS:
            if value is not entry.parameters[name].default:
                pattern = rf"{naming(name, entry.name)}|{re.escape(repr(value))}|complex"
                faults[f"{name}={value!r:.20}"] = fault(entry, {name: value}, pattern)
    assert_none(faults)


def test_a_predistorter_is_finite_or_is_clearly_refused(monkeypatch):
    monkeypatch.setattr(branches, "_ROUNDS", 1)
    monkeypatch.setattr(branches, "_ITERATIONS", 1)
    entry, faults = Entry("predistorter"), {}
    spoilers = {kind: it for kind, it in (SHORT | FLAWED | EXTREME | MISSHAPEN).items() if kind != "pandas.NA"}
    for kind, spoil in spoilers.items():
        for name, array in arrays_of(entry).items():
            faults[f"{name} {kind}"] = fault(entry, {name: spoil(array)}, naming("u", "y", "samples"))
        faults[f"u {kind}"] = fault(entry, {"amplifier": Rapp(), "signal": spoil(array)}, naming("u", "samples"))
    for value in SETTINGS:
        faults[f"gain={value!r:.20}"] = fault(entry, {"amplifier": Rapp(), "gain": value}, "gain")
    assert_none(faults)


@pytest.mark.parametrize("name", sorted({entry.name for entry in ENTRIES if entry.method == "score"} - {"SavedFit"}))
def test_a_setting_that_is_changed_later_is_checked_and_a_refusal_changes_nothing(name):
    identifier = constructed(name)
    before = identifier.get_params(deep=False)
    for setting in ["unknown", *before]:
        _, error = attempt(lambda setting=setting: identifier.set_params(**{setting: 1j}))
        assert error and not unclear(error, rf"{setting}|1j|complex|Graph"), setting
    assert identifier.get_params(deep=False) == before


@each([entry for entry in ENTRIES if is_curve_call(entry)])
def test_a_gap_passes_through_a_static_block_and_spoils_nothing_else(entry):
    (name,) = arrays_of(entry)
    assert isinstance(entry.owner(), Block)
    expected = np.where(np.arange(len(U)) == len(U) // 2, np.nan, entry.call())
    for kind in ("NaN", "masked", "pandas.NA"):
        assert_array_equal(entry.call(**{name: FLAWED[kind](U)}), expected)


FITS = [entry for entry in ENTRIES if entry.method == "fit" and "y" in entry.parameters]
TEXTBOOK = (identifiers.LMS, identifiers.NLMS, identifiers.RLS)


@pytest.mark.parametrize("gain", [1e-9, 1e2, 1e4, 1e30])
def test_a_given_graph_is_fitted_to_an_output_in_any_units(gain):
    fit = identifiers.OutputError(PLANT).fit(U, Y * gain)
    assert_allclose(fit.predict(U) / gain, identifiers.OutputError(PLANT).fit(U, Y).predict(U), atol=0.01 * Y.std())


@pytest.mark.filterwarnings("error")
@each([entry for entry in FITS if "graph" not in entry._replace(method=None).parameters])
def test_a_default_fit_is_the_same_in_any_units_and_warns_of_nothing(entry):
    expected = entry.call().predict(U)
    shift = 0 if isinstance(entry.owner(), TEXTBOOK) else 1e9
    for u_gain, y_gain, offset in [(1e-45, 1e45, 0), (1e45, 1e-45, 0), (1, 1, shift)]:
        u = U * u_gain + offset
        found = (entry.call(u=u, y=Y * y_gain - offset).predict(u) + offset) / y_gain
        assert_allclose(found, expected, atol=0.01 * Y.std())
