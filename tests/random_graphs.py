"""Random graphs with loops, and a slow, obvious interpreter that shares no code with the scheduler."""

import numpy as np
from user_blocks import Backlash

from blocktap.blocks import (
    FIR,
    IIR,
    Delay,
    Gain,
    Polynomial,
    Product,
    Saturation,
    StateSpace,
    Static,
    Sum,
    Tanh,
)
from blocktap.graphs import Graph


def random_entries(seed, count=8, smooth=False):
    """Name: (block, sources). Only delaying blocks read later ones, so every loop has a delay."""
    random = np.random.default_rng(seed)
    names = [f"b{i}" for i in range(count)]
    entries = {}
    for i, name in enumerate(names):
        c = random.uniform(-0.4, 0.4, 24)
        choices = [
            Gain(c[0]),
            Sum("+-"),
            Sum("++"),
            FIR(c[:3]),
            IIR(c[:2], [1, c[2], c[3]]),
            Tanh(),
            Static(np.sin),
            Polynomial([c[0], c[1], 0.02]),
            Delay(int(random.integers(1, 30))),
            FIR([0, 0, *c / 8]),
            IIR([0, *c[:2]], [1, c[2]]),
            StateSpace(c[:4].reshape(2, 2), c[4:6], c[6:8]),
            *([] if smooth else [Saturation(-0.3, 0.5), Backlash(0.2), Product()]),
        ]
        block = choices[random.integers(len(choices))]
        known = ["u", *(names[max(i - 2, 0) : i] if np.any(block.feedthrough) else names)]
        entries[name] = (block, [str(source) for source in random.choice(known, block.inputs)])
    return entries


def graph_of(entries, order=None):
    graph = Graph("u", list(entries))
    for name in order or entries:
        graph.add(name, entries[name][0], *entries[name][1])
    return graph


def interpret(entries, u):
    """Each block's output from its defining equation, asking for the samples that it needs."""
    known = {("u", k): value for k, value in enumerate(u)}

    def at(name, k):
        if k < 0:
            return 0.0
        if (name, k) not in known:
            known[name, k] = equation(name, *entries[name], k)
        return known[name, k]

    def weighted(coefficients, name, k):
        return sum(c * at(name, k - i) for i, c in enumerate(coefficients) if c)

    def equation(name, block, sources, k):
        match block:
            case Delay():
                return at(sources[0], k - block.samples)
            case FIR():
                return weighted(block.coefficients, sources[0], k)
            case IIR():
                return weighted(block.b, sources[0], k) - weighted([0, *block.a[1:]], name, k)
            case StateSpace():
                state = np.zeros(2)
                for j in range(max(k - 150, 0), k):
                    state = block.A @ state + block.B[:, 0] * at(sources[0], j)
                return block.C[0] @ state
        x = [at(source, k) for source in sources]
        match block:
            case Backlash():
                return np.clip(at(name, k - 1), x[0] - block.width / 2, x[0] + block.width / 2)
            case Sum():
                return x[0] + x[1] if block.signs == "++" else x[0] - x[1]
            case Polynomial():
                return np.polyval(block.coefficients[::-1], x[0])
            case Saturation():
                return np.clip(x[0], block.lower, block.upper)
            case Gain():
                return block.gain * x[0]
        return {Tanh: np.tanh, Static: np.sin, Product: np.multiply}[type(block)](*x)

    return {
        name: np.array([[at(other, k) for other in entries] for k in range(len(u))])[:, i]
        for i, name in enumerate(entries)
    }
