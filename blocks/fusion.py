"""Light static blocks in series, as one block that passes over its signal once."""

import numpy as np

from .arrays import Array
from .block import Equations
from .compiling import generated
from .memoryless import Memoryless


class Fused(Memoryless):
    """y = blocks[−1](… blocks[0](x)), to the same bits, and NaN where a signal in between is not finite."""

    blocks: tuple[Memoryless, ...]
    parameters = ()
    is_light = True

    @property
    def inputs(self) -> int:
        return self.blocks[0].inputs

    def constants(self) -> Array:
        return np.concatenate([block.packed for block in self.blocks])

    def equations(self) -> Equations:
        lines, start = ["def run(p, s, v0):"], 0
        for i, block in enumerate(self.blocks):
            lines.append(f"v{i + 1} = output{i}(p[{start}:], s, v{i})")
            start += len(block.packed)
        inner = [f"(v{i} - v{i})" for i in range(1, len(self.blocks))]
        lines.append(f"return v{len(self.blocks)} - ({' + '.join(inner)})")
        outputs = {f"output{i}": block.equations().output for i, block in enumerate(self.blocks)}
        return self._complete(generated("\n    ".join(lines), **outputs))
