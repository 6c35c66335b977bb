"""All that the scheduler knows of identifiers."""

from typing import Any, ClassVar, NamedTuple, Protocol

from ..blocks import Block
from ..blocks.arrays import Array, Sample
from ..blocks.compiling import Function
from ..blocks.settings import constants

FOREVER = 2**62


class Estimate(NamedTuple):
    """Block equations that apply a recursion's present estimate to another signal.

    Their `p` is the pair (settings, state) of the recursion, and their `s` has `states` numbers.
    """

    output: Function
    advance: Function
    states: int


def no_advance(p: Any, s: Array, x: Sample, y: Sample) -> None:
    """The `advance` of an `Estimate` that has no state, or whose `output` moves it."""


class Recursion(NamedTuple):
    """An online identifier as a stateful block with the inputs x = (u, y), or (u1, u2, …, y1, y2, …).

        prediction = output(settings, state, x)       reads u only; called once a sample, so it may write to the state
        advance(settings, state, x, prediction)       learns

    Both are plain functions that Numba can compile. The state is a tuple of arrays, changed in place.
    With several outputs, they are called as a block's are.
    """

    output: Function
    advance: Function
    settings: Array
    state: tuple[Array, ...]
    estimate: Estimate | None = None
    is_warming_up: bool = False


class Learner(Protocol):
    """An online identifier. Any other object with `fit(u, y)` attaches as a batch identifier."""

    several_inputs: ClassVar[bool]
    several_outputs: ClassVar[bool]

    def reset(self) -> None:
        """Forget everything."""

    def connect(self, inputs: int, outputs: int) -> None:
        """Expect so many channels."""

    def rehearse(self, inputs: int, outputs: int, complex_signals: bool) -> "Learner | None":
        """Load or compile the code for later samples, on a copy, and return that past its warm-up, if there is one."""

    def learn(self, u: Array, y: Array) -> Array:
        """Learn from checked signals in rows, and return the predictions made before each sample was learned."""

    def recursion(self, complex_signals: bool) -> tuple[Recursion, int]:
        """The equations for a compiled loop, and how many samples to run: `FOREVER` if nothing will change."""

    def stepped(self, u: Array, y: Array, predictions: Array) -> None:
        """Take note that a loop ran the recursion over these samples."""

    def snapshot(self) -> Any:
        """A copy of all that has been learned."""

    def restore(self, snapshot: Any) -> None:
        """Return to a snapshot."""


class Attachment(NamedTuple):
    """An identifier and the taps that feed it."""

    identifier: Any
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @property
    def is_online(self) -> bool:
        """Whether the identifier is a `Learner`."""
        return hasattr(self.identifier, "recursion")


class Follower(Block):
    """The present estimate of an attached online identifier, applied to this block's input.

    `identifier` is the name under which it is attached. At each sample the block uses what had been learned
    up to the sample before. While the identifier warms up, the block is the gain `meanwhile`.
    """

    identifier: str
    meanwhile: complex = 0.0
    parameters = ()

    def __post_init__(self) -> None:
        if not isinstance(self.identifier, str):
            raise ValueError(f"Follower takes the name given to attach(..., name=), but got {self.identifier!r}")
        self._set(meanwhile=constants(self.meanwhile, "Follower's meanwhile", 0).item())

    def constants(self) -> Array:
        return constants(self.meanwhile, "meanwhile", 1)

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return p[0] * x
