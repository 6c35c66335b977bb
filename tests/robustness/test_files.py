"""An edited file loads as a graph or a fit that runs, or is refused with its name. A bad call writes nothing."""

import json

import numpy as np
import pytest
from robustness.entry_points import ENTRIES, PLANT, U, Y, exported, fitted
from robustness.kinds import FLAWED, MISSHAPEN, SETTINGS
from robustness.outcomes import attempt, unclear

from blocktap import blocks
from blocktap.graphs import Graph, load

SAVED = [
    entry
    for entry in ENTRIES
    if not entry.method
    and entry.name in blocks.__all__
    and isinstance(exported(entry.name), type)
    and issubclass(exported(entry.name), blocks.Block)
]

VALUES = [None, True, 0, -1, 2.5, 1e308, 5e-324, 10**400, np.nan, np.inf, "", "1", [], [0], [[1]], [1, [2]], [None], {}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plant.json"


def places(value):
    """Every container and key in a document, but only the first entry of each list."""
    for key in value if isinstance(value, dict) else range(len(value))[:1] if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def fault(path):
    graph, error = attempt(lambda: load(path))
    if error:
        return unclear(error, r"plant\.json")
    run, error = attempt(lambda: graph.simulate(U[:8], seed=0)[graph.outputs[0]])
    return unclear(error, "block") if error else None if np.isfinite(run).all() else "a run that is not finite"


@pytest.mark.parametrize("entry", SAVED, ids=str)
def test_any_value_in_any_field_runs_or_is_refused(entry, path):
    block = entry.call()
    Graph("u", "y/0" if block.outputs > 1 else "y").add("y", block, *["u"] * block.inputs).save(path)
    document, faults = json.loads(path.read_text("utf-8")), []
    for container, key in list(places(document["graph"]["blocks"][0]["fields"])):
        kept = container[key]
        for container[key] in VALUES:
            path.write_text(json.dumps(document))
            if found := fault(path):
                faults.append(f"{key} = {container[key]!r:.20}: {found}")
        container[key] = kept
    assert not faults, "\n".join(faults)


def test_any_value_anywhere_in_a_fit_works_or_is_refused(path):
    fitted("OutputError").save(path)
    document, faults = json.loads(path.read_text("utf-8")), []

    def used():
        fit = load(path)
        return str(fit), fit.predict(U[:8]), fit.forecast(U[:8], Y[:8]), fit.curve_band("static")

    for container, key in list(places(document["fit"])):
        kept = container[key]
        for container[key] in (None, -1, "", [], {}):
            path.write_text(json.dumps(document))
            if (error := attempt(used)[1]) and (found := unclear(error)):
                faults.append(f"{key} = {container[key]!r}: {found}")
        container[key] = kept
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_that_an_editor_has_saved_again_is_the_same_graph(encoding, newline, path):
    graph = PLANT.copy().add("µ", blocks.Gain(2), "y")
    graph.save(path)
    path.write_text(f"\n{path.read_text('utf-8')}\n\n", encoding, newline=newline)
    assert load(path) == graph


def test_a_file_that_is_cut_short_is_refused(path):
    PLANT.save(path)
    whole = path.read_bytes().rstrip()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"plant\.json"):
            load(path)


@pytest.mark.parametrize("use", [load, PLANT.save])
def test_a_bad_path_is_named(use, tmp_path):
    for given in (None, 2.5, [], PLANT):
        with pytest.raises(ValueError, match="path"):
            use(given)
    for given in (tmp_path, tmp_path / "absent" / "plant.json"):
        with pytest.raises((OSError, ValueError), match=given.name):
            use(given)
    assert not list(tmp_path.iterdir())


WRITERS = {
    "Graph.export_c": (lambda: PLANT.export_c, ["folder", "name", "precision", "sample", "complex_inputs"]),
    "Graph.export_fmu": (lambda: PLANT.export_fmu, ["path", "complex_inputs"]),
    "NLMS.export_c": (lambda: fitted("NLMS").export_c, ["folder", "name", "precision"]),
    "OutputError.save": (lambda: fitted("OutputError").save, ["path", "bands"]),
}


@pytest.mark.parametrize(("writer", "names"), WRITERS.values(), ids=WRITERS)
def test_a_bad_argument_is_named_and_nothing_is_written(writer, names, tmp_path):
    spoilt = [spoil(U) for kind, spoil in (FLAWED | MISSHAPEN).items() if kind != "None"]
    for name in names:
        for value in spoilt if name == "sample" else [it for it in SETTINGS if repr(it) not in ("'abc'", "None", "0")]:
            given = {names[0]: tmp_path / "written", name: value}
            _, error = attempt(lambda given=given: writer()(**given))
            assert error and not unclear(error, "input" if name == "sample" else name), given
    assert not list(tmp_path.iterdir())
