"""Small operations that generated code needs, each with a Python meaning and a compiled one."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core import cgutils, ir_utils
from numba.extending import intrinsic, lower_builtin, overload, type_callable
from numpy.typing import NDArray

from .functions import F, Function, generated

Array = NDArray[Any]
Arrays = TypeVar("Arrays", Array, tuple[Array, ...])


class BecameComplex(Exception):
    """A user's equation returned a complex number into a real signal."""


def _compiled_as(choose: Function) -> Callable[[F], F]:
    """Decorate a Python function whose compiled form `choose` picks from the argument types."""

    def register(function: F) -> F:
        overload(function, strict=False, inline="always")(choose)
        function.overloaded = True  # type: ignore[attr-defined]
        return function

    return register


def _stack_array(_: Any, like: Any, size: Any) -> Any:
    kind = types.Array(like.dtype, 1, "C")

    def build(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        step = context.get_constant(types.intp, context.get_abi_sizeof(element))
        array = context.make_array(kind)(context, builder)
        data = cgutils.alloca_once(builder, element, size=max(size.literal_value, 1))
        shape = [context.get_constant(types.intp, size.literal_value)]
        context.populate_array(array, data=data, shape=shape, strides=[step], itemsize=step, meminfo=None)
        return array._getvalue()

    return (kind(like, size), build) if isinstance(size, types.IntegerLiteral) else None


_on_stack = intrinsic(prefer_literal=True)(_stack_array)


@_compiled_as(lambda like, size: lambda like, size: _on_stack(like, size))
def registers(like: Array, size: int) -> Array:
    """An uninitialised array of constant size, which LLVM can keep in registers."""
    return np.empty(size, like.dtype)


def _choose_in_registers(array: Any, size: Any) -> Function:
    def copied(array: Array, size: int) -> Any:
        copy = _on_stack(array, size)
        for i in range(size):
            copy[i] = array[i]
        return copy

    return copied


@_compiled_as(_choose_in_registers)
def in_registers(array: Array, size: int) -> Array:
    """A copy of an array whose size is a constant."""
    return array[:size].copy()


def borrowed(arrays: Arrays) -> Arrays:
    """An argument's array or tuple of arrays, whose uses cost no reference counting. The caller keeps it alive."""
    return arrays


def _uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        pairs = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, kind, [_uncounted(context, builder, *pair) for pair in pairs])
    view = context.make_array(kind)(context, builder, value=value)
    view.meminfo = cgutils.get_null_value(view.meminfo.type)
    return view._getvalue()


def _lower_borrowed(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _uncounted(context, builder, signature.return_type, arguments[0])


def _note_alias(view: str, arguments: Any, *aliases: Any) -> None:
    """Unless Numba knows that the result is a view, it drops the last store to it as dead code."""
    ir_utils._add_alias(view, arguments[0].name, *aliases)


borrowed.overloaded = True  # type: ignore[attr-defined]
type_callable(borrowed)(lambda _: lambda array: array)
lower_builtin(borrowed, types.Any)(_lower_borrowed)
ir_utils.alias_func_extensions[borrowed.__name__, __name__] = _note_alias


def copy_into(target: Array, source: Array) -> None:
    """target[:] = source[:len(target)], as a plain loop."""
    for i in range(len(target)):
        target[i] = source[i]


def _choose_sample(value: Any, zero: Any) -> Function | None:
    if isinstance(value, types.Array):  # np.where gives an array with no dimensions
        return lambda value, zero: value.item() + zero
    if isinstance(zero, types.Complex):
        return lambda value, zero: complex(value)
    return None if isinstance(value, types.Complex) else lambda value, zero: float(value)


@_compiled_as(_choose_sample)
def as_sample(value: Any, zero: Any) -> Any:
    """An equation's result as a number of the same type as `zero`."""
    if type(value) is type(zero):
        return value
    if isinstance(value, (float, int)):
        return type(zero)(value)
    if np.iscomplexobj(value) and not np.iscomplexobj(zero):
        raise BecameComplex
    return type(zero)(np.asarray(value).item())


def _choose_fault_bits(x: Any) -> Function:
    if isinstance(x, types.Complex):
        return lambda x: np.float64(x.real - x.real).view(np.int64) | np.float64(x.imag - x.imag).view(np.int64)
    return lambda x: np.float64(x - x).view(np.int64)


@_compiled_as(_choose_fault_bits)
def fault_bits(x: Any) -> int:
    """0 if x is finite. A loop that gathers these with `|` still vectorises, and is hardly slower."""
    return int(not np.isfinite(x))


def _side_effect(_: Any) -> Any:
    def build(context: Any, builder: Any, *_: Any) -> Any:
        kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [])
        builder.call(builder.module.declare_intrinsic("llvm.sideeffect", fnty=kind), [])
        return context.get_dummy_value()

    return types.none(), build


_unskippable = intrinsic(_side_effect)


@_compiled_as(lambda: lambda: _unskippable())
def keep_branch() -> None:
    """Mark a branch that is seldom and predictably taken. LLVM would compute it always, and select the result."""


def _choose_times(a: Any, x: Any) -> Function:
    if isinstance(a, types.Float) and isinstance(x, types.Complex):
        return lambda a, x: complex(a * x.real, a * x.imag)
    return lambda a, x: a * x


@_compiled_as(_choose_times)
def times(a: Any, x: Any) -> Any:
    """a·x. Numba would make a real `a` complex first, which triples the arithmetic."""
    return a * x


def _choose_port(x: Any, i: Any) -> Function:
    return (lambda x, i: x[i]) if isinstance(x, types.BaseTuple) else lambda x, i: x


@_compiled_as(_choose_port)
def port(x: Any, i: int) -> Any:
    """Port `i` of `x`, which is a tuple for several ports and a bare sample for one."""
    return x[i] if isinstance(x, tuple) else x


def _choose_with_port(x: Any, i: Any, value: Any) -> Function:
    if isinstance(x, types.BaseTuple):
        ports = "".join(f"value if i == {j} else x[{j}], " for j in range(len(x)))
        return generated(f"def run(x, i, value): return ({ports})")
    return lambda x, i, value: value


@_compiled_as(_choose_with_port)
def with_port(x: Any, i: int, value: Any) -> Any:
    """`x` with `value` at port `i`."""
    return (*x[:i], value, *x[i + 1 :]) if isinstance(x, tuple) else value


@_compiled_as(lambda x: (lambda x: 1j) if isinstance(x, types.Complex) else lambda x: 0.0)
def imaginary_unit(x: Any) -> Any:
    """1j for a complex sample and 0 for a real one, so that code for both compiles."""
    return 1j if np.iscomplexobj(x) else 0.0
