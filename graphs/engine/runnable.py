"""A wiring that can be run."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...blocks import Block
from ..run import Run
from ..wiring import Wiring
from .plan import Plan, planned
from .stream import Stream, opened, simulated
from .subsystem import Subsystem


class Runnable(Wiring):
    """As much of a `Graph` as the models that are derived from one need."""

    @property
    def taps(self) -> tuple[str, ...]:
        """Every tap, those of nested graphs included."""
        return tuple(self.plan().netlist.taps)

    @property
    def identifiers(self) -> dict[str, Any]:
        """Every attached identifier by name, those of nested graphs included."""
        return {name: attachment.identifier for name, attachment in self.plan().netlist.attachments.items()}

    def plan(self, tuned: bool = False) -> Plan:
        """The schedule, kept until the graph changes. Making it refuses unknown taps and algebraic loops."""
        return planned(self, tuned)

    def as_block(self) -> Block:
        """The graph as one block with no taps inside, which is how `Oversampled` runs it."""
        return Subsystem(self.copy())

    def simulate(
        self,
        inputs: Any = None,
        *,
        samples: int | None = None,
        taps: str | Iterable[str] | None = (),
        seed: int | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> Run:
        """Run the graph, from rest or from `state`, and record its outputs and `taps`.

        `inputs` is a signal; for several, a mapping by name or an array of samples by channels; for none, give
        `samples`. Attached identifiers are reset, online ones learn as the run goes, and batch ones are
        fitted at its end.
        """
        return simulated(self, inputs, samples, taps, seed, state)

    def stream(
        self,
        *,
        taps: str | Iterable[str] | None = (),
        seed: int | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> Stream:
        """Start a run that takes its input in chunks, and reset the online identifiers, which learn from it."""
        return opened(self, taps, seed, state)
