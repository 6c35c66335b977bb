"""Imports run one way, counting those inside functions and those for type checkers."""

import ast
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["blocks", "graphs", "identifiers"]


def module_file(path):
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


def imports(package):
    """From each file of the package to the files that it imports."""
    graph = nx.DiGraph()
    for file in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                for name in node.names:
                    graph.add_edge(file, module_file(source / name.name) or module_file(source))
    return nx.relabel_nodes(graph, lambda file: file.relative_to(ROOT))


@pytest.mark.parametrize("package", LAYERS)
def test_there_is_no_cycle(package):
    graph = imports(package)
    assert len(graph) > 20
    assert not [str(file) for file in next(nx.simple_cycles(graph), [])]


@pytest.mark.parametrize("package", LAYERS)
def test_no_package_imports_one_above_it(package):
    assert {file.parts[0] for file in imports(package)} <= set(LAYERS[: LAYERS.index(package) + 1])
