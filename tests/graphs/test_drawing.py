import re
from itertools import combinations, pairwise
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import networkx as nx
import pytest
from figures import shown  # noqa: F401
from random_graphs import graph_of, random_entries

from blocktap.blocks import FIR, IIR, Delay, Gain, GaussianNoise, Polynomial, StateSpace, Sum, Tanh
from blocktap.graphs import Graph, parallel, series, wiener
from blocktap.graphs.drawing.flow import flow
from blocktap.graphs.drawing.layout import Diagram
from blocktap.identifiers import RLS

ODD_NAMES = ['say "hi"', r"$\frac$", "<b>&amp;", "вход", "end", "a]-->b|`c`", "_hidden"]


def loop():
    graph = Graph("u").add("e", Sum("+-"), "u", "fb").add("x", IIR([0, 0.2], [1, -0.5]), "e")
    return graph.add("fb", Polynomial([0, 0.3]), "x").add("y", GaussianNoise(0.01), "x").attach(RLS(17), "e", "y")


def tangled(seed):
    graph = graph_of(random_entries(seed, 4 + seed % 9))
    ports = StateSpace(0.5, [[1, 1]], [[1], [2]])
    graph.add("n", GaussianNoise()).add("s", ports, "s/1", "b1").add("t", Sum("+++"), "s/0", "n", "s/1")
    return graph.attach(RLS(2), "b0", "t").add("g", Gain(1), "rls/error")


GRAPHS = [
    loop(),
    series(),
    Graph((), ()),
    Graph("u").add("y", Sum(), "u", "later"),
    Graph().add("y", Delay(), "y"),
    parallel(wiener(FIR([1]), Tanh()), Gain(2), Gain(3)),
    *map(tangled, range(40)),
]


def touch(a, b, closed):
    """Whether two horizontal or vertical lines share a stretch or, if `closed`, a point."""
    overlaps = [
        min(max(p[i] for p in a), max(p[i] for p in b)) - max(min(p[i] for p in a), min(p[i] for p in b))
        for i in (0, 1)
    ]
    return min(overlaps) > -1e-9 and (closed or max(overlaps) > 1e-9)


@pytest.mark.parametrize("graph", GRAPHS, ids=range(len(GRAPHS)))
def test_wires_keep_clear_of_boxes_and_of_each_other_and_every_link_arrives(graph):
    diagram = Diagram(graph)
    lines = [(wire.tap, line) for wire in diagram.wires for line in pairwise(wire.points)]
    insides = [((x + 0.01, y), (x + width - 0.01, y + height)) for x, y, width, height, _ in diagram.frames]
    assert all(a[0] == b[0] or a[1] == b[1] for _, (a, b) in lines)
    assert all(0 <= x <= diagram.width and 0 <= y <= diagram.height for _, line in lines for x, y in line)
    assert not any(touch(line, inside, True) for _, line in lines for inside in insides)
    assert not any(touch(a, b, True) for a, b in combinations(insides, 2))
    assert not any(touch(a, b, False) for (tap, a), (other, b) in combinations(lines, 2) if tap != other)
    assert len({corners[0] for corners, _ in diagram.arrows}) == len(flow(graph)[1])
    for tap in {wire.tap for wire in diagram.wires}:
        assert nx.is_connected(nx.Graph(line for name, line in lines if name == tap))


def test_signals_run_left_to_right_and_only_the_loop_runs_back():
    diagram = Diagram(loop())
    at = {label.text: label for label in sorted(diagram.labels, key=lambda label: label.size)}
    assert at["u"].x < at["Σ"].x < at["IIR"].x < at["GaussianNoise"].x < at["y"].x
    assert at["u"].y == at["IIR"].y == at["y"].y < at["RLS"].y
    assert {wire.tap for wire in diagram.wires if wire.points[-1][0] < wire.points[0][0]} == {"fb"}
    assert {wire.tap for wire in diagram.wires if wire.watched} == {"e", "y"}
    assert {"e", "x", "fb", "+", "−", "rls"} <= at.keys()


def test_a_graph_prints_as_text():
    graph = series(inner=loop(), sample_rate=50).switch("inner/fb", Polynomial([0, 1]), at=9)
    assert str(graph).splitlines() == [
        "Graph from u to y at 50 Hz",
        "  inner = Graph from u to y at 50 Hz <- u",
        "    e  = Sum(signs='+-') <- u, fb",
        "    x  = IIR(b=[0, 0.2], a=[1, -0.5]) <- e",
        "    fb = Polynomial(coefficients=[0, 0.3]) <- x",
        "    y  = GaussianNoise(std=0.01) <- x",
        "    rls: RLS(length=17) learns from e to y",
        "  y     = inner",
        "  from sample 9, inner/fb = Polynomial(coefficients=[0, 1])",
    ]


def read_mermaid(text):
    """Each node's name, and the links between the names."""
    first, *lines = (line.strip() for line in text.splitlines())
    assert first == "flowchart LR"
    names, links = {}, set()
    for line in lines:
        if node := re.fullmatch(r'(n\d+)[\[({]+"([\w #;]+)(<br>[\w #;]+)?"[\])}]+', line):
            names[node[1]] = re.sub(r"#(\d+);", lambda code: chr(int(code[1])), node[2])
        else:
            source, arrow, target = re.fullmatch(r'(n\d+) (-->|-\.->)(?:\|"[^"|]+"\|)? (n\d+)', line).groups()
            links.add(f"{names[source]}{arrow}{names[target]}")
    return list(names.values()), links


def test_mermaid_has_every_link():
    expected = {"u-->e", "fb-->e", "e-->x", "x-->fb", "x-->y", "y-->y", "e-.->rls", "y-.->rls"}
    assert read_mermaid(loop().to_mermaid())[1] == expected


def test_names_stay_text_in_every_form():
    graph = series(**dict.fromkeys(ODD_NAMES, Gain(1)))
    assert read_mermaid(graph.to_mermaid())[0] == ["u", *ODD_NAMES, "y"]
    assert set(ODD_NAMES) <= {element.text for element in ElementTree.fromstring(graph._repr_svg_())}
    assert all(name in str(graph) for name in ODD_NAMES)
    axes = graph.draw()
    axes.figure.canvas.draw()
    assert set(ODD_NAMES) <= {text.get_text() for text in axes.texts}


def test_control_characters_are_spelt_out():
    graph = series(**{"a\nb\0": Gain(1)})
    assert len(str(graph).splitlines()) == 3
    assert r"a\nb\x00" in {element.text for element in ElementTree.fromstring(graph.to_svg())}


def test_draw_uses_the_axes_given_and_its_text_fits_the_boxes():
    _, axes = plt.subplots()
    assert loop().draw(axes) is axes
    assert len(plt.get_fignums()) == 1
    axes.figure.canvas.draw()
    boxes = [patch.get_window_extent() for patch in axes.patches if isinstance(patch, plt.Rectangle)]
    extent = next(text for text in axes.texts if text.get_text() == "GaussianNoise").get_window_extent()
    assert any(box.contains(*extent.p0) and box.contains(*extent.p1) for box in boxes)


def test_a_graph_too_large_to_draw_still_prints():
    graph = series(*[Gain(1)] * 2000)
    with pytest.raises(ValueError, match=r"boxes in a diagram.*limited to 300"):
        graph.draw()
    assert graph._repr_svg_() is None
    assert len(str(graph).splitlines()) == 2002
    assert len(read_mermaid(graph.to_mermaid())[1]) == 2001
