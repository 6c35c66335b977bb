"""What counts as a clean result, and what as a clear refusal."""

import dataclasses
import dis
import re
import sys
import warnings
from collections.abc import Mapping
from numbers import Number
from pathlib import Path

import numpy as np
from robustness.entry_points import U

from blocktap import blocks, graphs
from blocktap.identifiers import IdentificationWarning


def numbers_in(result):
    """The numbers that a user would read from a result, end to end."""
    if isinstance(result, Number | np.ndarray):
        return np.ravel(result)
    if isinstance(result, blocks.Block):
        return result.parameter_values()
    if isinstance(result, graphs.Graph):
        return numbers_in([[block.level] if hasattr(block, "level") else block for block in result.blocks.values()])
    if hasattr(result, "fit") and not isinstance(result, tuple) and callable(result.fit):
        if hasattr(result, "pdf"):
            return result.pdf(U) if hasattr(result, "samples_") else np.empty(0)
        return numbers_in(result.model_) if hasattr(result, "model_") else np.empty(0)
    if isinstance(result, Mapping):
        return numbers_in(list(result.values()))
    if dataclasses.is_dataclass(result):
        return numbers_in(vars(result))
    if isinstance(result, list | tuple):
        return np.concatenate([np.empty(0), *map(numbers_in, result)])
    return np.empty(0)


def attempt(call):
    """The call's result and None, or None and its exception. Warnings other than blocktap's count as exceptions."""
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        warnings.simplefilter("ignore", IdentificationWarning)
        try:
            return call(), None
        except Exception as error:
            return None, error
        finally:
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close("all")


def unclear(error, *patterns):
    """Why the error is not a ValueError that blocktap raised itself, with these patterns in its message."""
    step, place = error.__traceback__, ""
    while step:
        code = step.tb_frame.f_code
        is_ours = step.tb_frame.f_globals.get("__name__", "").startswith("blocktap.")
        is_meant = is_ours and dis.opname[code.co_code[step.tb_lasti]] == "RAISE_VARARGS"
        step, place = step.tb_next, f" under {Path(code.co_filename).name}:{step.tb_lineno}" if is_ours else place
    if not (isinstance(error, ValueError) and is_meant):
        return f"{type(error).__name__}{place}: {str(error)[:150]}"
    missing = [pattern for pattern in patterns if not re.search(pattern, str(error), re.IGNORECASE)]
    return f"no {missing[0]} in the message: {str(error)[:200]}" if missing else None
