"""Waiting for the compiler."""

import itertools
import subprocess
import sys

import numba
import numpy as np
import pytest

from blocktap.blocks import waiting
from blocktap.blocks.compiling import Program

_SECONDS = itertools.count(step=0.2)


@pytest.fixture
def terminal(monkeypatch, capsys):
    """Make stderr a terminal, or not, on a machine where the compiler is slow."""
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    start = waiting.monotonic()
    monkeypatch.setattr(waiting, "monotonic", lambda: start + next(_SECONDS))
    monkeypatch.setattr(waiting, "_GLANCE", 1e-4)
    return lambda is_one: monkeypatch.setattr(sys.stderr, "isatty", lambda: is_one)


def test_a_terminal_hears_of_the_first_call_only(terminal, capsys):
    terminal(True)
    triple = Program(lambda x: 3 * x).compiled
    assert triple(2.0) == 6
    assert "blocktap is compiling" in capsys.readouterr().err
    assert triple(3.0) == 9
    assert not capsys.readouterr().err


def test_a_pipe_hears_of_a_long_wait_unless_the_job_keeps_out_of_logs(terminal, capsys):
    terminal(False)
    notice = waiting._Notice()
    with waiting.quiet_in_a_pipe():
        assert Program(lambda x: 4 * x).compiled(2.0) == 8
    for _ in range(40):
        notice.still_waiting()
    assert not capsys.readouterr().err
    for _ in range(10):
        notice.still_waiting()
    assert capsys.readouterr().err == "blocktap is compiling for a first call (9 s so far)\n"


def test_other_code_that_numba_compiles_is_not_announced(terminal, capsys):
    terminal(True)
    assert numba.njit(lambda x: np.sqrt(x))(4.0) == 2
    assert not capsys.readouterr().err


def test_a_module_may_simulate_while_it_is_imported(tmp_path):
    """The compiler imports the module of an exception that the code raises."""
    source = """
from blocktap.blocks.compiling import Program

class Negative(Exception): ...

def checked(x):
    if x < 0:
        raise Negative
    return x

print(Program(checked).compiled(2.0))
"""
    (tmp_path / "plant.py").write_text(source)
    assert subprocess.check_output([sys.executable, "-c", "import plant"], cwd=tmp_path, timeout=100) == b"2.0\n"
