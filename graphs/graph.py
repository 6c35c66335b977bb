"""The graph as users hold it: a wiring that runs, and from which models, files and drawings are derived."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..blocks import IIR, Process, StateSpace
from ..blocks.settings import real
from .derived.inversion import inverse_blocks
from .derived.linear_graph import LinearGraph
from .derived.linearisation import SteadyState, linearise, steady_state
from .drawing import layout, rendering
from .drawing.text import as_mermaid, as_text
from .engine.runnable import Runnable
from .export.c_files import Export, export_c
from .export.fmu import export_fmu
from .saving.files import read_file, save
from .snr import with_snr
from .wiring import chained

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Graph(Runnable, LinearGraph):
    """A diagram of named blocks. Each block's output is a tap under the block's name.

        loop = Graph(inputs="u", outputs="y")
        loop.add("e", Sum("+-"), "u", "y")          # a name may be used before it is added
        loop.add("y", IIR([0, 0.2], [1, -0.7]), "e")

    `outputs` names taps, or maps new names to taps. `sample_rate` labels axes, discretises continuous-time
    systems and gives seconds to the blocks that are defined in them; without it, one sample is one second,
    until a discrete system or nested graph that has a rate gives it to the graph. Rates that differ are refused.
    A graph is a block to another graph, whose rate it takes if it has none, and in which its taps read "outer/inner".
    The outputs of a block that has several read "name/0", "name/1" and so on.
    """

    def with_snr(self, snr: float, inputs: Any = None, *, samples: int | None = None, tap: str | None = None) -> Self:
        """A copy whose noise gives `snr` dB at a tap, by default the first output, for these inputs.

        SNR = 10·log₁₀(variance of the noise-free signal / variance of what the noise adds to it). All noise
        blocks, those of switches too, are scaled by one factor, and their levels are then fixed.
        """
        return with_snr(self, real(snr, "snr"), inputs, samples, tap)

    def steady_state(self, inputs: Any = None, *, state: Mapping[str, Any] | None = None) -> SteadyState:
        """The value of every tap once constant inputs have acted for ever. See `blocktap.graphs.steady_state`."""
        return steady_state(self, inputs, state=state)

    def linearise(self, inputs: Any = None, *, state: Mapping[str, Any] | None = None) -> IIR | Process | StateSpace:
        """The linear block for small changes about that steady state. See `blocktap.graphs.linearise`."""
        return linearise(self, inputs, state=state)

    def inverse(self, over: Any = None, *, tolerance: float = 1e-6, regularisation: float = 0.0) -> "Inverse":
        """A cascade's inverse, as an equaliser or a predistorter. See `blocktap.graphs.inverse`."""
        return inverse(self, over, tolerance=tolerance, regularisation=regularisation)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the graph as JSON, which `load` reads back exactly. The file is replaced whole or not at all.

        A block of your own, or a function, must be given to `register` first. Of attached identifiers only the
        taps are saved, with a warning.
        """
        save(self, path)

    def export_c(
        self,
        folder: str | PathLike[str],
        name: str = "model",
        *,
        precision: str = "double",
        sample: Any = None,
        complex_inputs: bool | None = None,
    ) -> Export:
        """Write the graph, without its noise, as name.h and name.c: C99 with no allocation and no global state.

            void model_init(model_state *state);
            void model_step(model_state *state, const double *u, double *y);
            void model_run(model_state *state, const double *u, double *y, long samples);

        The blocks' own step functions are translated. A user's that is not plain enough is refused, with its block and
        line, and nothing is written. An attached `LMS`, `NLMS` or `RLS` goes on learning from where it stands.

        Args:
            folder: Where the files go. It is made if need be.
            name: The files' name, which also starts every identifier in them.
            precision: "double" or "float". With "float", filters take forms that survive it, and the loss is measured.
            sample: A typical input, as `simulate` takes it, to measure that loss on. By default, steps and noise.
            complex_inputs: Whether each input is a real and an imaginary part. By default they are if `sample` is
                complex or, without one, if the graph has complex or envelope blocks and none for real signals only.
        """
        return export_c(self, folder, name, precision, sample, complex_inputs)

    def export_fmu(self, path: str | PathLike[str], *, complex_inputs: bool | None = None) -> Path:
        """Write the source of `export_c` as an FMI 2.0 co-simulation unit, with a binary if there is a C compiler.

        Sample k is at k/sample_rate seconds. If any output has feedthrough, all show one sample late.
        """
        return export_fmu(self, path, complex_inputs)

    def draw(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the block diagram with Matplotlib, and return the axes. A nested graph is one box."""
        return rendering.on_axes(layout.Diagram(self), axes)

    def to_svg(self) -> str:
        """The block diagram as SVG text, which is what a notebook shows. It needs no Matplotlib."""
        return rendering.as_svg(layout.Diagram(self))

    def to_mermaid(self) -> str:
        """The block diagram as a Mermaid flowchart."""
        return as_mermaid(self)

    def _repr_svg_(self) -> str | None:
        try:
            return self.to_svg()
        except ValueError:  # too large to draw, so the notebook shows text
            return None

    def __str__(self) -> str:
        return as_text(self)


class Inverse(Graph):
    """A graph that, before or after its cascade, gives back the input `delay` samples late."""

    delay = 0


class Predistorter(Inverse):
    """A graph whose output drives an amplifier so that this gives `gain` times the input, `delay` samples late."""

    gain: complex = 1


def inverse(graph: Graph, over: Any = None, *, tolerance: float = 1e-6, regularisation: float = 0.0) -> Inverse:
    """The inverses of a cascade's blocks in reverse order: an equaliser after it, or a predistorter before it.

    A minimum-phase filter is inverted exactly. Any other becomes an FIR filter with a delay. A curve becomes a
    table, behind a limiter where the curve saturates or turns back, so that an output which it cannot give asks
    for the nearest one that it can.

    Args:
        graph: Filters, curves and envelope curves in series. Noise is ignored.
        over: The cascade's inputs that the inverse must cover: a typical signal, or a pair (lower, upper) that
            stands for every signal between them, or with such amplitudes. By default, each curve's own range.
        tolerance: The relative error of each table and FIR filter. A larger one shortens the delay.
        regularisation: With ε > 0, a filter's inverse is H̄/(|H|² + ε·Σ|h|²), which leaves the frequencies that
            H suppresses alone. For white signals the best ε is the ratio of noise power to output power.
    """
    blocks, delay = inverse_blocks(graph, over, tolerance, regularisation)
    result = chained(Inverse, blocks, graph.sample_rate)
    result.delay = delay
    return result


def load(path: str | PathLike[str], identifiers: Mapping[str, Any] | None = None) -> Any:
    """The graph or the fit that `save` wrote. Loading runs no code from the file, and uses no pickle.

    A fit needs `blocktap.identifiers` to have been imported, which also exports this function.

    `identifiers` gives, by name, the identifiers to attach where the saved graph had them. Those that are not
    given are left off with a warning, unless a block needs them. A file that is damaged, of a newer version or
    past the limits of size is refused with a ValueError that names it and the cause.
    """
    return read_file(path, identifiers, (Graph, Inverse, Predistorter))
