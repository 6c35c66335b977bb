"""A fitted model as equations in the user's units."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks import (
    Block,
    Constant,
    DeadZone,
    Envelope,
    Exponential,
    IQImbalance,
    Offset,
    PiecewiseLinear,
    Polynomial,
    Process,
    Saturation,
    Spline,
    Sum,
    Tanh,
)
from ...graphs import Graph
from ..core.filters import Filter
from .assessment import TrainingFit

_MOST_POINTS = 9

_WIDTH = 100
_WHOLE_WORDS: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
_BREAKS = re.compile(r" (?=[-+] )|(?<=\),) |(?<=through) ")
"""An equation breaks before the sign of a term, or between points."""

_LONGEST_WRITTEN, _MANY_INPUTS = 128, 16
"""A longer FIR filter is only named, and so is any with more inputs than this."""


class Entry(NamedTuple):
    """The best model that the search found of one structure, on the samples that it explored."""

    structure: str
    parameters: int
    rmse: float
    """Of its free run. With several outputs, the geometric mean of theirs."""
    score: float
    """The Bayesian criterion per sample, less the winner's. Lower is better. "state_space" and "network" are placed
    by the error that they may be expected to have on fresh data, against the best cascade's."""


class Summary(NamedTuple):
    """What a printed result says beside its equations and its fit."""

    title: str
    delays: Mapping[tuple[str, str], int]
    dropped: Sequence[str]
    outliers: int
    candidates: Sequence[Entry]
    notes: Sequence[str]
    description: Sequence[str] = ()
    """Lines that stand in for the equations of a model that has none to read."""


def _number(value: Any) -> str:
    return f"({value:.4g})" if np.iscomplexobj(value) else f"{value:.4g}"


def _sum(terms: Iterable[tuple[Any, str]]) -> str:
    """Σ coefficient·symbol, without the terms that are zero."""
    text = ""
    for coefficient, symbol in terms:
        if coefficient:
            negative = bool(not np.iscomplexobj(coefficient) and coefficient < 0)
            size = _number(-coefficient if negative else coefficient)
            term = symbol if size == "1" and symbol else f"{size}·{symbol}" if symbol else size
            text += (" - " if negative else " + ") + term if text else "-" * negative + term
    return text or "0"


def _shifted(x: str, by: Any) -> str:
    return _sum([(1, x), (by, "")])


def _filter(block: Filter, x: str, y: str, longest: int) -> str:
    if len(block.factors()) > 1:
        return f"{block!r} applied to {x}"
    ((b, a),) = block.factors()
    if len(b) - block.delay > longest and len(a) == 1:
        return f"FIR of {len(b) - block.delay} coefficients applied to {x}[k-{block.delay}]"
    lag = [f"[k-{i}]" if i else "[k]" for i in range(max(len(b), len(a)))]
    return _sum([*((c, x + lag[i]) for i, c in enumerate(b)), *((-c, y + lag[i]) for i, c in enumerate(a) if i)])


def _curve(block: Block, x: str) -> str:
    match block:
        case Offset():
            return _shifted(x, block.offset)
        case Polynomial():
            reach = np.abs(block.limits).max() if block.limits is not None else 1.0
            terms = np.abs(block.coefficients) * reach ** np.arange(block.degree + 1)
            powers = ["", x, *(f"{x}^{power}" for power in range(2, block.degree + 1))]
            return _sum(zip(block.coefficients * (terms > 1e-10 * terms.max()), powers, strict=False))
        case Saturation() | DeadZone():
            name = "saturation" if isinstance(block, Saturation) else "dead_zone"
            shape = f"{name}({x}, {_number(block.lower)}, {_number(block.upper)})"
            return _sum(
                [(block.gain, shape), (block.offset * (abs(block.offset) > 1e-10 * abs(block.gain * block.upper)), "")]
            )
        case Tanh():
            return _sum(
                [(block.gain, f"tanh(({_shifted(x, -block.centre)})/{_number(block.width)})"), (block.offset, "")]
            )
        case Exponential():
            return _sum([(block.gain, f"exp({_sum([(block.rate, x)])})"), (block.offset, "")])
        case PiecewiseLinear() | Spline():
            knots = block.knots[np.unique(np.linspace(0, len(block.knots) - 1, _MOST_POINTS).round().astype(int))]
            values = _values(block, knots)
            points = ", ".join(
                f"({_number(knot)}, {_number(value)})" for knot, value in zip(knots, values, strict=True)
            )
            return f"{'spline' if isinstance(block, Spline) else 'piecewise_linear'}({x}) through {points}"
        case IQImbalance():
            return _sum([(1, x), (block.image, f"conj({x})")])
        case Constant():
            return _number(block.value)
        case Envelope():
            return f"{x}·({_curve(block.curve, f'|{x}|')})"
    return f"{block!r} applied to {x}"


def _values(curve: PiecewiseLinear | Spline, knots: Any) -> Any:
    """The curve at some of its knots. Unlike a call, this takes complex curves too."""
    return curve.run(curve.packed, (np.array(knots),))


def _process(block: Process, x: str) -> str:
    lags = [f"({_sum([(1, ''), (lag, 's')])})" for lag in block.time_constants]
    for frequency, damping in zip(block.natural_frequencies, block.damping, strict=True):
        lags.append(f"({_sum([(1, ''), (2 * damping / frequency, 's'), (frequency**-2, 's^2')])})")
    below = ["s"] * block.integrator + lags
    above = [_number(block.gain), *[f"({_sum([(1, ''), (block.lead, 's')])})"] * bool(block.lead)]
    above += [f"exp({_sum([(-block.dead_time, 's')])})"] * bool(block.dead_time)
    denominator = f"/({'·'.join(below)})" if len(below) > 1 else "".join(f"/{factor}" for factor in below)
    return f"{'·'.join(above)}{denominator} applied to {x}"


def _coefficients(path: str, block: Process, errors: Mapping[str, float]) -> Iterator[str]:
    """A line for each, with its standard error and its unit."""
    times, time = ("s", "s") if block.clock_rate else ("samples", "sample")
    words = {
        "gain": ("gain", f"per {time}" * block.integrator),
        "time_constants": ("time constant", times),
        "dead_time": ("dead time", times),
        "natural_frequencies": ("natural frequency", f"rad/{time}"),
        "damping": ("damping", ""),
        "lead": ("lead", times),
    }
    for name, values in block.named_parameters().items():
        for position, value in np.ndenumerate(values):
            error = errors.get(f"{path}.{name}{list(position) or ''}")
            spread = "" if error is None else f" ± {float(f'{error:.2g}'):g}"
            yield f"{words[name][0]:<19}{value:.5g}{spread} {words[name][1]}".rstrip()


def _wrapped(start: str, equation: str) -> list[str]:
    """Lines that fit the page, with the later ones under the right-hand side."""
    lines, indent = [start], " " * (len(start) + equation.index("=") + 2)
    for count, piece in enumerate(_BREAKS.split(equation)):
        if count and len(lines[-1]) + len(piece) >= _WIDTH:
            lines.append(indent + piece)
        else:
            lines[-1] += " " * bool(count) + piece
    return [part for line in lines for part in textwrap.wrap(line, _WIDTH, subsequent_indent=indent, **_WHOLE_WORDS)]


def equations(model: Graph, errors: Mapping[str, float] | None = None) -> list[str]:
    """A line for each block: its name, and its equation. The signals between the blocks are x1, x2, …"""
    netlist = model.plan().netlist
    symbols = {netlist.taps[tap]: tap for tap in (*model.inputs, *model.outputs)}
    inner = (netlist.taps[path] for path in netlist.blocks if netlist.taps[path] not in symbols)
    symbols |= {wire: f"x{number}" for number, wire in enumerate([*inner], 1)}
    lines, longest = [], _LONGEST_WRITTEN if len(model.inputs) <= _MANY_INPUTS else 1
    for path, block in netlist.blocks.items():
        y, inputs = symbols[netlist.taps[path]], [symbols.get(wire, "0") for wire in netlist.sources[path]]
        if isinstance(block, Filter):
            equation = f"{y}[k] = {_filter(block, inputs[0], y, longest)}"
        elif isinstance(block, Process):
            equation = f"{y} = {_process(block, inputs[0])}"
        elif isinstance(block, Sum):
            equation = f"{y} = {_sum((int(sign + '1'), x) for sign, x in zip(block.signs, inputs, strict=True))}"
        else:
            equation = f"{y} = {_curve(block, ', '.join(inputs))}"
        lines += _wrapped(start := f"  {path:<{max(map(len, netlist.blocks))}}  ", equation)
        if isinstance(block, Process):
            lines += [" " * (len(start) + 2) + line for line in _coefficients(path, block, errors or {})]
    return lines


def report(model: Graph, summary: Summary, run: TrainingFit, standard_errors: Callable[[], Mapping[str, float]]) -> str:
    """The structure, the equations, the free-run fit, the other candidates and any notes."""
    title, delays, dropped, outliers, candidates, notes, description = summary
    if not candidates:
        return "\n".join(["No model: y does not depend on u in any way that was found.", *equations(model)])
    is_static = not any(block.states for block in model.blocks.values())
    title = f"Static model with no dynamics (as {candidates[0].structure})" if is_static else f"{title} model"
    paths = ", ".join(f"{delay} from {u} to {y}" for (u, y), delay in delays.items())
    several = len(model.inputs) + len(model.outputs) > 2 and not (description and len({*delays.values()}) == 1)
    if any(isinstance(block, Process) for block in model.blocks.values()):
        lines = [f"{title}, with standard errors", *equations(model, standard_errors())]
    else:
        lines = [f"{title}, delay {paths if several else min(delays.values())}", *(description or equations(model))]
    lines += [f"Dropped, as having no effect: {', '.join(dropped)}"] * bool(dropped)
    percents, errors = (
        " / ".join(map(form.format, np.ravel(x))) for form, x in (("{:.2f}", run.fit), ("{:.4g}", run.rmse))
    )
    lines.append(
        f"Free-run fit {percents} %, RMSE {errors}, on the training data"
        + f" from sample {run.skipped} on" * bool(run.skipped)
        + (f", with initial=y[:{run.initial}]" if run.initial else ", from rest")
        + f", counting {outliers} outliers that the fit left out" * bool(outliers)
    )
    if len(candidates) > 1:
        lines.append(f"  {'candidate':<12}{'parameters':>11}{'RMSE':>11}{'score':>9}")
        lines += [f"  {c.structure:<12}{c.parameters:>11}{c.rmse:>11.4g}{c.score:>9.3f}" for c in candidates]
    return "\n".join([*lines, *(f"Note: {note}." for note in notes)])
