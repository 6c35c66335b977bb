"""For a claim that holds on most records and not on all: assert a rate, so that no one lucky seed carries it."""

import functools
import inspect

import pytest


def on_seeds(passes, of):
    """The test takes a `seed`, and must pass for this many of the first seeds. It stops once that is certain."""

    def decorate(test):
        @functools.wraps(test)
        def counted(**arguments):
            failures = []
            for seed in range(of):
                try:
                    test(seed=seed, **arguments)
                except (AssertionError, Warning, pytest.fail.Exception) as error:
                    failures.append(f"seed {seed}: {error}")
                if seed + 1 - len(failures) == passes:
                    return
            pytest.fail(f"it passes on fewer than {passes} of {of} seeds:\n" + "\n".join(failures))

        signature = inspect.signature(test)
        others = [it for name, it in signature.parameters.items() if name != "seed"]
        counted.__signature__ = signature.replace(parameters=others)
        return counted

    return decorate
