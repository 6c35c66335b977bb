"""What the user knows of the system."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...blocks import Block, Curve, Envelope
from ...blocks.linear.history import MAX_DELAY
from ...blocks.settings import UnknownName, one_of, whole
from ..batch.families import FAMILIES
from ..core.filters import Filter

_MOST_POLES_GIVEN = 32


class Knowledge:
    """The checked arguments of `identify`. `blocks` has the kind of each block of the structure, if that is given."""

    def __init__(
        self,
        structure: str | None = None,
        blocks: Mapping[str, Any] | None = None,
        orders: Any = None,
        delay: Any = None,
        curve: Any = None,
        known: Any = None,
        screens: bool = True,
    ) -> None:
        self.structure, self._blocks, self.screens = structure, blocks or {}, screens
        self.delay = None if delay is None else whole(delay, "delay", 0, MAX_DELAY)
        self.orders = {k: whole(v, "orders", 0, _MOST_POLES_GIVEN) for k, v in self._by_block(orders, "orders", Filter)}
        self.curves = {k: one_of(v, "curve", FAMILIES) for k, v in self._by_block(curve, "curve", Curve)}
        if not (known is None or isinstance(known, Mapping)):
            raise ValueError(f"known must map the names of blocks to blocks, but got {known!r}")
        if known and structure is None:
            raise ValueError("known refers to single blocks, so give the structure too")
        self.known: dict[str, Block] = dict(known or {})
        for name, block in self.known.items():
            kind = self._blocks[self._role(name, "known", self._blocks)]
            if not isinstance(block, Filter if kind is Filter else Curve | Envelope):
                raise ValueError(f"the known block {name!r} must be an FIR, an IIR or a curve, but got {block!r}")
        filters = [name for name, kind in self._blocks.items() if kind is Filter]
        if filters and all(name in self.known for name in filters):
            self.delay = sum(block.delay for block in self.known.values() if isinstance(block, Filter))

    def _by_block(self, value: Any, argument: str, kind: Any) -> list[tuple[str, Any]]:
        """One value for all blocks of a kind (under the name ""), or one for each, in order or by name."""
        if not isinstance(value, Mapping | list | tuple):
            return [] if value is None else [("", value)]
        if self.structure is None:
            raise ValueError(f"{argument} refers to single blocks, so give the structure too")
        names = [name for name, own in self._blocks.items() if own is kind]
        if not isinstance(value, Mapping):
            if len(value) != len(names):
                raise ValueError(f"{argument} needs one entry for each of {names}, but got {value!r}")
            return list(zip(names, value, strict=True))
        for name in value:
            self._role(name, argument, names)
        return list(value.items())

    def _role(self, name: Any, argument: str, names: Sequence[str] | Mapping[str, Any]) -> str:
        """The structure's block that a name stands for. With several channels, theirs follow it."""
        if (role := str(name).partition("_")[0]) not in names:
            raise UnknownName(f"{argument} names no such block of a {self.structure} model as", name, names)
        return role

    def order(self, path: str) -> int | None:
        """The number of poles that the filter at `path` must have."""
        return _for_block(self.orders, path)  # type: ignore[no-any-return]

    def family(self, path: str) -> str | None:
        """The family of the curve at `path`."""
        return _for_block(self.curves, path)  # type: ignore[no-any-return]


def _for_block(given: Mapping[str, Any], path: str) -> Any:
    return given.get(path, given.get(path.partition("_")[0], given.get("")))
