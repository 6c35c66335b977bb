"""Verify that an identifier keeps the protocol that graphs and users rely on."""

import copy
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..blocks import FIR, GaussianNoise, Noise, Tanh, white
from ..blocks.arrays import Array, as_numbers, rms
from ..graphs import Graph, wiener
from .core.identifier import Identifier, withheld_warnings
from .core.records import is_several


def check_identifier(identifier: Identifier, u: Any = None, y: Any = None) -> None:
    """Fit copies of `identifier` in many ways, and raise ValueError at the first rule that it breaks.

    The rules: it refuses use before `fit`; `fit` forgets, repeats, and changes neither its data nor, when it
    fails, the identifier; `model_` is a noise-free graph whose output `predict` gives; it pickles; it skips
    gaps; and attaching it only feeds it. For an online identifier, any chunking and `update` agree with `fit`.
    The default record is 2000 samples of a mild Wiener system.
    """
    if not isinstance(identifier, Identifier):
        raise ValueError(f"check_identifier takes an Identifier, but got {identifier!r}")
    if u is None:
        u = white(2000, 0.5, seed=0)
        y = wiener(FIR(np.array([1, 0.4, -0.2])), Tanh(), GaussianNoise(0.01)).simulate(u, seed=0)["y"]
    u, y = _as_arrays(u, "u"), _as_arrays(y, "y")
    with withheld_warnings():
        for rule in _broken_rules(identifier, u, y):
            raise ValueError(f"{identifier!r} breaks the identifier protocol: {rule}")


def _as_arrays(signals: Any, name: str) -> Array | list[Array]:
    return [as_numbers(record, name) for record in signals] if is_several(signals) else as_numbers(signals, name)


def _refuses(call: Callable[..., Any], *arguments: Any) -> bool:
    try:
        call(*arguments)
    except ValueError:
        return True
    return False


def _spoilt(signal: Any, value: float) -> Any:
    """A copy of the signal, or of each of a list of them, with `value` at a few samples."""
    if isinstance(signal, list):
        return [_spoilt(record, value) for record in signal]
    spoilt = np.array(signal) * 1.0
    spoilt[len(spoilt) // 3 :: len(spoilt) // 4] = value
    return spoilt


def _broken_rules(prototype: Identifier, u: Any, y: Any) -> Iterator[str]:
    def fresh() -> Any:
        twin = copy.deepcopy(prototype)
        twin.reset()
        return twin

    probe = u[0] if isinstance(u, list) else u
    if not _refuses(lambda: fresh().predict(probe)) or not _refuses(lambda: fresh().model_):
        yield "predict and model_ must raise ValueError before fit"
    data, fit = copy.deepcopy((u, y)), fresh()
    if fit.fit(u, y) is not fit:
        yield "fit must return the identifier"
    if pickle.dumps(data) != pickle.dumps(copy.deepcopy((u, y))):
        yield "fit changes its data"
    if not isinstance(fit.model_, Graph) or any(isinstance(block, Noise) for block in fit.model_.blocks.values()):
        yield "model_ must be a graph without noise"
    expected = fit.predict(probe)

    def agrees(other: Any, tolerance: float = 1e-7) -> bool:
        return rms(other.predict(probe) - expected) <= tolerance * rms(expected - expected.mean())

    if not np.allclose(np.squeeze(np.transpose(list(fit.model_.simulate(probe).values()))), expected):
        yield "predict must be the output of model_"
    if not agrees(fit.fit(u, y)):
        yield "a second fit must forget the first"
    if not agrees(pickle.loads(pickle.dumps(fit))):
        yield "it must survive pickling"
    bad_records = [(_spoilt(u, np.nan), y), (u, _spoilt(y, np.inf)), (u, y[:-1])]
    if not all(_refuses(fit.fit, *bad) for bad in bad_records):
        yield "NaN in u, infinity in y and unequal lengths must be refused"
    if not agrees(fit):
        yield "a refused fit must change nothing"
    if not agrees(fresh().fit(u, _spoilt(y, np.nan)), 0.2):
        yield "a few gaps in y must change little"
    if not isinstance(u, list) and np.ndim(u) == np.ndim(y) == 1:
        attached = fresh()
        Graph(["u", "y"], "y").attach(attached, "u", "y").simulate({"u": u, "y": y})
        if not agrees(attached):
            yield "attached to a graph, it must learn what fit does"
        if hasattr(fit, "partial_fit"):
            yield from _broken_online(fresh, agrees, np.asarray(u), np.asarray(y))


def _broken_online(fresh: Callable[[], Any], agrees: Callable[[Any], bool], u: Array, y: Array) -> Iterator[str]:
    chunked, cuts = fresh(), [1, 1, 8, len(u) // 2]
    for chunk in zip(np.split(u, cuts), np.split(y, cuts), strict=True):
        chunked = pickle.loads(pickle.dumps(chunked.partial_fit(*chunk)))
        if not _refuses(chunked.partial_fit, _spoilt(u, np.nan), y):
            yield "partial_fit must refuse NaN in u"
    if not agrees(chunked):
        yield "chunks, with pickling and refused chunks between them, must give what fit does"
    single, attached = fresh(), fresh()
    predictions = np.array([single.update(*sample) for sample in zip(u, y, strict=True)])
    if not agrees(single):
        yield "update must learn what fit does"
    graph = Graph(["u", "y"], "it/prediction").attach(attached, "u", "y", name="it")
    if rms(graph.simulate({"u": u, "y": y})["it/prediction"] - predictions) > 1e-7 * rms(y):
        yield "update must return the prediction that the graph's tap carries"
