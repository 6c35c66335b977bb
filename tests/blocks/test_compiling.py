"""The compiler's notice, and its cache on disk."""

import itertools
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from blocktap.blocks.compiling import generated, notice
from blocktap.blocks.compiling.kernels import jit

_SECONDS = itertools.count(step=0.2)


@pytest.fixture
def terminal(monkeypatch, capsys):
    """Make stderr a terminal, or not, on a machine where the compiler is slow."""
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    start = notice.monotonic() + 100
    monkeypatch.setattr(notice, "monotonic", lambda: start + next(_SECONDS))
    yield lambda is_one: monkeypatch.setattr(sys.stderr, "isatty", lambda: is_one)
    notice._WAIT.__init__()


def new_kernel():
    return jit(generated("def run(x): return 3 * x"), cache=False, reorder=False)


def test_a_terminal_hears_of_the_first_call_only(terminal, capsys):
    terminal(True)
    triple = new_kernel()
    assert triple(2.0) == 6
    assert "blocktap is compiling" in capsys.readouterr().err
    assert triple(3.0) == 9
    assert not capsys.readouterr().err


def test_a_pipe_hears_of_a_long_wait_unless_the_job_keeps_out_of_logs(terminal, capsys):
    terminal(False)
    with notice.quiet_in_a_pipe():
        assert [new_kernel()(2.0) for _ in range(3)] == [6] * 3
    assert not capsys.readouterr().err
    assert [new_kernel()(2.0) for _ in range(3)] == [6] * 3
    assert capsys.readouterr().err.startswith("blocktap is compiling for a first call (9 s so far)\n")


def test_other_code_that_numba_compiles_is_not_announced(terminal, capsys):
    terminal(True)
    assert numba.njit(lambda x: np.sqrt(x))(4.0) == 2
    assert not capsys.readouterr().err


def printed(source, cache):
    start = "from blocktap.blocks import Gain\ndef job(): print(Gain(2)([1.0, 2.0]))\n"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", start + source], env=environment, text=True, timeout=100)


def test_a_damaged_cache_is_mended_even_at_exit(tmp_path):
    assert printed("job()", tmp_path) == "[2. 4.]\n"
    for pattern, share in (("*.nbi", 0), ("*.nbc", 0.5)):
        sizes = {file: file.stat().st_size for file in tmp_path.rglob(pattern)}
        for file, size in sizes.items():
            os.truncate(file, int(share * size))
        assert printed("import atexit; atexit.register(job)", tmp_path) == "[2. 4.]\n"
        assert sizes and all(file.stat().st_size > 0.9 * size for file, size in sizes.items())


def test_cached_code_is_loaded_without_readying_the_compiler(tmp_path):
    source = "job(); import sys; print('numba.cpython.unicode' in sys.modules)"
    assert [printed(source, tmp_path) for _ in range(2)] == ["[2. 4.]\nTrue\n", "[2. 4.]\nFalse\n"]


@pytest.mark.skipif(os.name != "posix", reason="a limit on the size of files")
def test_a_full_disk_does_not_stop_a_first_call_from_a_late_thread(tmp_path):
    source = """
import resource, threading
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
threading.Thread(target=lambda: (threading.main_thread().join(), job())).start()
"""
    assert printed(source, tmp_path) == "[2. 4.]\n"
