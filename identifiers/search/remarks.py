"""What a result says of its records, in notes and warnings."""

import numpy as np

from ..core.records import Records

HIDDEN = (
    "feedback hides the plant: u seems to be computed from y, with too little else moving it, so the model may be "
    "of the controller, inverted. Step the setpoint, or add a test signal to u"
)
UNSTABLE = "the plant is unstable, so the model's free run diverges; simulate it inside a loop that holds it"
NOISY_STEPS = "The input is steps with a noise that y does not follow, so the model was fitted to the steps"


def no_dependence(is_complex: bool) -> str:
    hint = "; if I and Q may be swapped in one of them, try u.conj()" * is_complex
    return f"y does not depend on u in any way that identify can find, so the model is y's mean alone{hint}"


def may_be_chance(samples: int) -> str:
    return (
        f"y may not depend on u: with {samples} samples this slow, unrelated signals often fit as well; check the "
        "model on fresh data, or use a longer record or a faster input"
    )


def glitches(given: Records, mended: Records) -> str:
    places = np.flatnonzero((given.joined().u != mended.joined().u).any(axis=0))
    return (
        f"The input is far out with no effect on the output at {len(places)} of its samples, from {places[0]} on. "
        "They were taken for glitches, and the model and its fit are for the input held across them"
    )


def two_levels(name: str, low: float, high: float) -> str:
    return (
        f"{name} has only two levels, so a curve at the input could not be seen: it is known at two points only, "
        f"{low:g} and {high:g}; to see its shape, use an input with more levels"
    )
