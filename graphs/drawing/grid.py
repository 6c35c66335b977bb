"""Give each box a column and a row, so that signals run from left to right (after Sugiyama's layered method)."""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import networkx as nx

from .flow import Box, Link

LEADING, OUTPUT, ASIDE, WATCHING = 0, 2, 4, 6
"""The ranks of boxes: on the way to an output, an output, any other block, an identifier. A wire's is one more."""


class Feed(NamedTuple):
    """A tap that arrives from the cell `source`: in the column before, unless it `returns`."""

    source: "Cell"
    tap: str
    mark: str = ""
    returns: bool = False


@dataclass(eq=False)
class Cell:
    """A place in the grid. It holds a box or, with none, a wire that passes through the column."""

    box: Box | None
    column: int
    rank: int  # the lower, the sooner it chooses its row
    row: int = 0
    feeds: list[Feed] = field(default_factory=list)


def grid(boxes: list[Box], links: list[Link]) -> list[list[Cell]]:
    """The cells of each column. The way to the outputs keeps to the top row, and identifiers hang below."""
    forward = _without_loops(boxes, links)
    ranks, columns = _ranks(boxes, forward), _columns(boxes, forward)
    cells = [Cell(box, columns[number], ranks[number]) for number, box in enumerate(boxes)]
    passing: dict[tuple[str, int], Cell] = {}
    for link in links:
        source, target = cells[link.source], cells[link.target]
        for column in range(source.column + 1, target.column):
            through = passing.setdefault((link.tap, column), Cell(None, column, target.rank + 1))
            through.rank, through.feeds = min(through.rank, target.rank + 1), [Feed(source, link.tap)]
            source = through
        target.feeds.append(Feed(source, link.tap, link.mark, source.column >= target.column))
    by_column: list[list[Cell]] = [[] for _ in range(max(columns.values(), default=-1) + 1)]
    for cell in [*cells, *passing.values()]:
        by_column[cell.column].append(cell)
    for before, present in zip([[], *by_column], by_column, strict=False):
        _choose_rows(present, {cell.row for cell in before if not cell.box or cell.box.role != "output"})
    return by_column


def _without_loops(boxes: list[Box], links: list[Link]) -> "nx.DiGraph[int]":
    """The links less those that close a loop, as found by a depth-first walk from the inputs."""
    wiring: nx.DiGraph[int] = nx.DiGraph()
    fed = {link.target for link in links}
    wiring.add_nodes_from(sorted(range(len(boxes)), key=lambda number: number in fed))
    wiring.add_edges_from((link.source, link.target) for link in links)
    finished = {number: order for order, number in enumerate(nx.dfs_postorder_nodes(wiring))}
    wiring.remove_edges_from([(a, b) for a, b in wiring.edges if finished[a] <= finished[b]])
    return wiring


def _columns(boxes: list[Box], forward: "nx.DiGraph[int]") -> dict[int, int]:
    columns = {number: column for column, peers in enumerate(nx.topological_generations(forward)) for number in peers}
    for number, box in enumerate(boxes):
        if box.role != "input" and not forward.in_degree(number):  # a source stands next to what it feeds
            columns[number] = min((columns[target] - 1 for target in forward[number]), default=0)
    return columns


def _ranks(boxes: list[Box], forward: "nx.DiGraph[int]") -> list[int]:
    outputs = {number for number, box in enumerate(boxes) if box.role == "output"}
    leading = set().union(*nx.bfs_layers(forward.reverse(), list(outputs)))
    by_role = {"output": OUTPUT, "identifier": WATCHING}
    return [by_role.get(box.role, LEADING if number in leading else ASIDE) for number, box in enumerate(boxes)]


def _choose_rows(cells: list[Cell], occupied_before: set[int]) -> None:
    """A cell continues the row of a cell that feeds it, or starts a row that no wire is leaving."""

    def rows_behind(cell: Cell) -> list[int]:
        return sorted(feed.source.row for feed in cell.feeds if not feed.returns)

    taken: set[int] = set()
    waiting = []
    for cell in sorted(cells, key=lambda cell: cell.rank):
        free = [row for row in rows_behind(cell) if row not in taken]
        if free and not (cell.rank >= WATCHING and free[0] == 0):
            cell.row = free[0]
            taken.add(cell.row)
        else:
            waiting.append(cell)
    taken |= occupied_before
    for cell in waiting:
        cell.row = next(row for row in count(min(rows_behind(cell), default=0)) if row not in taken)
        taken.add(cell.row)
