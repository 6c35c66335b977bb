"""What every block is: an immutable value with parameters, a declared feedthrough and equations."""

import copy
import dataclasses
from collections.abc import Iterator
from functools import cached_property
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import numpy as np

from . import differences
from .arrays import Array, Sample
from .compiling import Function, is_own
from .settings import constants, is_same_rate, real


class Equations(NamedTuple):
    """A block's step functions and their derivatives. `Block` describes each."""

    output: Function
    advance: Function
    partials: Function
    advance_partials: Function


class SharedWork(NamedTuple):
    """Equations that take what they would each work out from `size` numbers, w, which `prepare(p, s, x, w)` sets.

    They take w after x. Exported C uses them, since it knows the size.
    """

    size: int
    prepare: Function
    output: Function
    advance: Function


class Part(NamedTuple):
    """One of the simpler blocks that a block is made of.

    `sources` index a list that starts with the whole block's inputs and grows by each part's outputs.
    """

    block: "Block"
    sources: tuple[int, ...]


class Block:
    """The base of all blocks. A subclass is a frozen dataclass whose fields are its parameters.

        y[k]   = output(p, s[k], x[k])
        s[k+1] = advance(p, s[k], x[k], y[k])          s[0] = 0

    `p` holds the parameters end to end in one array, and `s` is an array of `states` numbers, owned by the
    run. `x` and `y` are numbers, or tuples where there are several ports; `output` and `partials` then take
    the output's index as a last argument. An input that has no feedthrough may reach `output` as 0.

        class Backlash(Block):
            width: float
            states = 1

            @staticmethod
            def output(p, s, x):
                return min(max(s[0], x - p[0] / 2), x + p[0] / 2)

            @staticmethod
            def advance(p, s, x, y):
                s[0] = y

    The equations are compiled if they are plain enough, and run as Python if not. For fitting, a block may
    give exact derivatives; finite differences stand in for those that it does not give.

    - `partials(p, s, x, dp, ds, dx)` sets dp[i] = ∂y/∂p[i], ds[i] = ∂y/∂s[i] and dx[i] = ∂y/∂x[i].
    - `advance_partials(p, s, x, y, dp, ds, dx)` sets dp[i, j] = ∂s'[j]/∂p[i] and so on, for the next state
      s', counting its dependence through y.

    The arrays arrive zeroed. With complex signals `ds` and `dx` are twice as long, and their second halves
    take the derivatives with respect to the conjugates. `check_block` verifies all of this.

    A block that is defined in seconds reads `seconds_per_sample` in `constants`, `states` or `parts`. The graph that
    holds it sets that, by keeping a `clocked` copy.
    """

    clock_rate = cast("float | None", None)
    """The sample rate of the graph that holds the block. It is no field: it is neither compared nor saved."""

    own_rate = cast("float | None", None)
    """The only sample rate at which the block is right, as for a discretised system. `replace()` frees a copy of it."""

    if TYPE_CHECKING:  # a field is annotated as it is stored, and the constructor also takes lists and the like

        def __init__(self, *fields: Any, **named_fields: Any) -> None: ...

    def __init_subclass__(cls) -> None:
        if not is_own(cls):
            _disown_inherited(cls)
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        for name in self.parameters:
            array = constants(getattr(self, name), f"{type(self).__name__}'s {name}", real_only=self.real_only)
            self._set(**{name: array if array.ndim else array.item()})

    def _set(self, **values: Any) -> None:
        """Store checked fields from `__post_init__`."""
        vars(self).update(values)

    @property
    def seconds_per_sample(self) -> float:
        """The sample time. Where there is no rate, one sample is one second."""
        return 1 / (self.clock_rate or 1.0)

    def clocked(self, sample_rate: float | None) -> Self:
        """This block, and any among its fields, as a graph of this sample rate runs it."""
        rate = None if sample_rate is None else real(sample_rate, "sample_rate", above=0)
        if rate and self.own_rate and not is_same_rate(rate, self.own_rate):
            raise ValueError(f"{self!r} is sampled at {self.own_rate:g}, but the sample rate is {rate:g}")
        rate = rate or self.own_rate
        inner = {name: it.clocked(rate) for name, it in self._blocks_on_same_clock().items()}
        if rate == self.clock_rate and all(it is getattr(self, name) for name, it in inner.items()):
            return self
        twin = object.__new__(type(self))
        kept = {k: v for k, v in vars(self).items() if not isinstance(getattr(type(self), k, None), cached_property)}
        twin._set(**kept | inner | {"clock_rate": rate})
        return twin

    def _blocks_on_same_clock(self) -> dict[str, "Block"]:
        return {name: it for name, it in self.fields().items() if isinstance(it, Block)}

    def bound_to(self, sample_rate: float | None) -> Self:
        """A copy with this `own_rate`, which a graph that has no rate takes, and a graph at another refuses."""
        twin = copy.copy(self).clocked(sample_rate)
        twin._set(own_rate=twin.clock_rate)
        return twin

    @property
    def inputs(self) -> int:
        """The number of input ports."""
        return 1

    @property
    def outputs(self) -> int:
        """The number of output ports."""
        return 1

    @property
    def states(self) -> int:
        """The length of `s`. By default it is that of the `parts`, end to end, or 0."""
        return sum(part.block.states for part in self.parts) if self.has_parts else 0

    @property
    def dynamic_states(self) -> int:
        """How many entries of `s`, from the first, a fit may take as an unknown starting state."""
        return self.states

    @property
    def feedthrough(self) -> bool | Array:
        """Whether y[k] depends on x[k]: one flag, or a matrix of outputs by inputs."""
        return True

    @property
    def parameters(self) -> tuple[str, ...]:
        """The fields that make up `p`, in order. By default, all of them."""
        return tuple(self.fields())

    @property
    def held(self) -> tuple[str, ...]:
        """The parameters that a fit changes only when they are freed by name."""
        return ()

    @property
    def real_only(self) -> bool:
        """Whether complex signals are refused."""
        return False

    @property
    def law_period(self) -> int:
        """The samples after which the block's law repeats: 1 if it does not change with time, and 0 for never."""
        return 1

    @property
    def operations_per_sample(self) -> int:
        """Roughly, the arithmetic for one sample. It decides how soon compiling pays."""
        return len(self.packed)

    @property
    def fault_causes(self) -> str:
        """What to look for when the block's output becomes NaN or infinite."""
        return "an unstable filter, loop or identifier, or a function used outside its domain"

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        """The output at this sample. It changes nothing."""
        raise NotImplementedError("a block defines output(p, s, x)")

    @staticmethod
    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        """Move the state on by one sample, in place."""

    def equations(self) -> Equations:
        """The step functions. A block that builds them from other functions overrides this."""
        given = (getattr(self, name, None) for name in ("partials", "advance_partials"))
        return self._complete(self.output, self.advance, *given)

    def fixed_steps(self) -> tuple[Function, Function]:
        """`output` and `advance`, in a form that may be faster since `p` is known to be `packed`."""
        return self.equations()[:2]

    def shared_work(self) -> SharedWork | None:
        """Another form of the equations, for a block whose outputs and advance have much in common."""
        return None

    def _complete(
        self,
        output: Function,
        advance: Function | None = None,
        partials: Function | None = None,
        advance_partials: Function | None = None,
    ) -> Equations:
        """`Equations`, with finite differences for the derivatives that are not given."""
        advance = advance or Block.advance
        return Equations(
            output,
            advance,
            partials or differences.of_output(output, max(self.inputs, 1), self.outputs),
            advance_partials or differences.of_advance(output, advance, max(self.inputs, 1), self.outputs),
        )

    def constants(self) -> Array:
        """Numbers that follow the parameters in `p`, and that no fit changes."""
        return np.empty(0)

    def independent_constants(self) -> Array:
        """The `constants`, less any that are worked out from the parameters to save time."""
        return self.constants()

    def rest(self) -> Array:
        """The state at the start of a run."""
        return np.concatenate([part.block.rest() for part in self.parts]) if self.has_parts else np.zeros(self.states)

    def admits(self, p: Array) -> bool:
        """Whether `p` is sound: poles stable, knots in order. A fit never takes a sound block to an unsound one."""
        return True

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """The blocks that the scheduler runs in this one's place. The last outputs among them are the block's."""
        return (Part(self, tuple(range(max(self.inputs, 1)))),)

    @property
    def has_parts(self) -> bool:
        """Whether the `parts` are other blocks than this one."""
        return self.parts[0].block is not self

    def named_parameters(self) -> dict[str, Array]:
        """The parameters' values, by name."""
        return {name: np.asarray(getattr(self, name)) for name in self.parameters}

    def with_parameters(self, values: dict[str, Array]) -> Self:
        """A copy with new values for some of `named_parameters`."""
        return self.replace(**values)

    def parameter_values(self) -> Array:
        """The start of `p`: the parameters, without the constants."""
        return np.concatenate([np.empty(0), *(value.ravel() for value in self.named_parameters().values())])

    @cached_property
    def packed(self) -> Array:
        """The array `p` of the equations. It is shared by all runs, and not written to.

        A wrapper builds its own from the two halves, so a subclass overrides those, and not this.
        """
        return np.concatenate([self.parameter_values(), self.constants()])

    def layout(self) -> dict[str, Array]:
        """Where each parameter's entries lie among the parts' `parameter_values`; −1 marks structure."""
        places, start = {}, 0
        for name, value in self.named_parameters().items():
            places[name] = np.arange(start, start + value.size).reshape(value.shape)
            start += value.size
        return places

    def replace(self, **fields: Any) -> Self:
        """A copy with some fields changed, on the same clock."""
        twin = type(self)(**(self.fields() | fields))
        return twin.clocked(self.clock_rate) if self.clock_rate else twin

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    def feedthrough_matrix(self) -> Array:
        """`feedthrough` as a matrix of outputs by inputs."""
        return np.full((self.outputs, max(self.inputs, 1)), self.feedthrough, dtype=bool)

    def inherited_state(self, previous: "Block", state: Array) -> Array:
        """The state in which this block takes over from `previous`: its parts' own, or cut or padded with zeros."""
        if not self.has_parts:
            return np.pad(state[: self.states], (0, max(self.states - len(state), 0)))
        parts = zip(self.parts, previous.parts, split_state(state, previous.parts), strict=True)
        return np.concatenate([new.block.inherited_state(old.block, kept) for new, old, kept in parts])

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(a, b) if isinstance(a, np.ndarray) or isinstance(b, np.ndarray) else a == b
            for a, b in zip(self.fields().values(), other.fields().values(), strict=True)
        )

    def __hash__(self) -> int:
        return hash((type(self), *(value for value in self.fields().values() if isinstance(value, Number))))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self), tuple(self.fields().values()), self.clock_rate), {"own_rate": self.own_rate}

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={_shown(value)}" for name, value in self.fields().items() if value is not None)
        return f"{type(self).__name__}({fields})"


def _overridden(kind: type, base: type, *names: str) -> list[str]:
    return [name for name in names if getattr(kind, name, None) is not getattr(base, name, None)]


def _disown_inherited(kind: Any) -> None:
    """Keep what was derived from a base's equations from standing in for the new ones of a user's subclass."""
    built_in = next(base for base in kind.__mro__ if is_own(base) and issubclass(base, Block))
    changed = _overridden(kind, built_in, "output", "advance", "equations")

    def refuse(self: Block) -> None:
        raise ValueError(
            f"{kind.__name__} overrides {changed[0]}, but the fast paths, derivatives and responses of "
            f"{built_in.__name__} would keep to the old equations. Subclass Block, or use Static(function)"
        )

    if changed and _overridden(built_in, Block, "output", "equations", "parts", "draw"):
        kind.__post_init__ = refuse
    for derivative, steps in (("partials", {"output"}), ("advance_partials", {"output", "advance"})):
        if steps & vars(kind).keys() and derivative not in vars(kind):
            setattr(kind, derivative, None)


def _rebuilt(kind: type[Block], fields: tuple[Any, ...], clock_rate: float | None) -> Block:
    return kind(*fields).clocked(clock_rate)


def split_state(state: Array, parts: tuple[Part, ...]) -> Iterator[Array]:
    """Each part's share of a block's state."""
    for part in parts:
        yield state[: part.block.states]
        state = state[part.block.states :]


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        text = np.array2string(value, separator=", ", threshold=24, formatter={"all": "{:.6g}".format})
        return " ".join(text.split())
    return f"{value:.6g}" if isinstance(value, float | complex) else getattr(value, "__name__", repr(value))
