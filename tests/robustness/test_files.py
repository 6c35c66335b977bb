"""A saved file that has been edited loads as a graph that runs, or is refused with its name."""

import json

import numpy as np
import pytest
from robustness.entry_points import ENTRIES, PLANT, U, exported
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
