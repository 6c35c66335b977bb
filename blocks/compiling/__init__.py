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
    keep_branch,
    port,
    registers,
    times,
    with_port,
)
from .program import Program
from .recipe import identity
from .source import (
    OPERATORS,
    PURE_FUNCTIONS,
    NotPlain,
    assigned,
    attribute_of,
    defaults,
    definition,
    is_fixed,
    parameters,
    value_of,
)

__all__ = [
    "OPERATORS",
    "PURE_FUNCTIONS",
    "BecameComplex",
    "F",
    "Function",
    "NotPlain",
    "Program",
    "as_sample",
    "assigned",
    "attribute_of",
    "borrowed",
    "called_back_whole",
    "copy_into",
    "defaults",
    "definition",
    "fault_bits",
    "generated",
    "identity",
    "imaginary_unit",
    "in_registers",
    "is_fixed",
    "is_own",
    "is_watched",
    "keep_branch",
    "kernel",
    "parameters",
    "port",
    "quiet_in_a_pipe",
    "registers",
    "summing_kernel",
    "taking_nan",
    "times",
    "value_of",
    "with_port",
]
