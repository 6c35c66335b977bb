"""Make a function's lines read as a person would write them, and leave a compiler nothing to warn of."""

import re
from collections.abc import Iterable, Mapping

from .text import words


def without_dead_stores(lines: list[str], variables: Iterable[str], arrays: set[str], kept: set[str]) -> list[str]:
    """The lines less those that set a variable which nothing reads. Of a line in `kept`, the call stays."""
    candidates = set(variables)

    def target(line: str) -> str | None:
        found = re.match(r" *(\w+)(\[| [-+*/]?= )", line)
        return found[1] if found and found[1] in candidates and (found[2] != "[" or found[1] in arrays) else None

    while True:
        targets = list(map(target, lines))
        read = {word for line, own in zip(lines, targets, strict=True) for word in words(line) if word != own}
        if all(own is None or own in read for own in targets):
            return lines
        lines = [
            line if own is None or own in read else re.sub(r"\w+ = ", "", line, count=1)
            for line, own in zip(lines, targets, strict=True)
            if own is None or own in read or line.strip() in kept
        ]


def with_declarations(lines: list[str], declarations: Mapping[str, str]) -> list[str]:
    """The lines with each variable declared where it is first set, if all its uses are in that block; or else first."""
    uses: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        for word in words(line):
            uses.setdefault(word, []).append(number)
    depths, lines, first = [len(line) - len(line.lstrip()) for line in lines], list(lines), []
    for name, declaration in declarations.items():
        if name in uses:
            start, depth = uses[name][0], depths[uses[name][0]]
            is_set = lines[start][depth:].startswith(f"{name} = ") and uses[name].count(start) == 1
            if is_set and (not depth or min(depths[start : uses[name][-1] + 1]) >= depth):
                lines[start] = " " * depth + declaration.removesuffix(f"{name} = 0;") + lines[start][depth:]
            else:
                first.append(declaration)
    return first + lines
