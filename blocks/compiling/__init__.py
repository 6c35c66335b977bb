"""Turn plain Python equations into machine code, and keep that code for later. This is the one door to Numba.

Equations are ordinary functions with no decorator. Each is compiled together with every plain function that it calls.
"""

from .callbacks import called_back_whole, taking_nan
from .functions import F, Function, generated, is_own
from .kernels import kernel, summing_kernel
from .notice import is_watched, quiet_in_a_pipe
from .primitives import (
    BecameComplex,
    as_sample,
    borrowed,
    copy_into,
    fault_bits,
    imaginary_unit,
    in_registers,
    port,
    registers,
    times,
    with_port,
)
from .program import Program
from .recipe import identity

__all__ = [
    "BecameComplex",
    "F",
    "Function",
    "Program",
    "as_sample",
    "borrowed",
    "called_back_whole",
    "copy_into",
    "fault_bits",
    "generated",
    "identity",
    "imaginary_unit",
    "in_registers",
    "is_own",
    "is_watched",
    "kernel",
    "port",
    "quiet_in_a_pipe",
    "registers",
    "summing_kernel",
    "taking_nan",
    "times",
    "with_port",
]
