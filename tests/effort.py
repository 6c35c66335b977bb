"""How hard the tests try. A claim that holds on most records asserts a rate, so that no one lucky seed carries it."""

import functools
import inspect

import pytest

is_thorough = False


def on_seeds(passes, of):
    """The test takes a `seed`, and must pass for this many of the first seeds. It stops once that is certain.

    Without --thorough it stops at the first pass, and still fails once the rate is out of reach.
    """

    def decorate(test):
        @functools.wraps(test)
        def counted(**arguments):
            failures = []
            for seed in range(of):
                try:
                    test(seed=seed, **arguments)
                except (AssertionError, Warning, pytest.fail.Exception) as error:
                    failures.append(f"seed {seed}: {error}")
                if seed + 1 - len(failures) == (passes if is_thorough else 1):
                    return
                if len(failures) > of - passes:
                    break
            pytest.fail(f"it passes on fewer than {passes} of {of} seeds:\n" + "\n".join(failures))

        signature = inspect.signature(test)
        others = [it for name, it in signature.parameters.items() if name != "seed"]
        counted.__signature__ = signature.replace(parameters=others)
        return counted

    return decorate


def thorough(*values):
    """Values of a test's parameter that run only with --thorough."""
    return [pytest.param(value, marks=pytest.mark.thorough) for value in values]
