"""Ctrl-C stops long work, and leaves everything as it was. benchmarks/interruption.py measures how soon."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals to a child process")


@pytest.fixture(scope="module")
def child():
    command = [sys.executable, Path(__file__).with_name("interrupted.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


def outcome(child, job, press):
    watchdog = threading.Timer(200, child.kill)
    watchdog.start()
    try:
        print(job, file=child.stdin, flush=True)
        assert child.stdout.readline() == "started\n"
        if press:
            time.sleep(0.4)
            child.send_signal(signal.SIGINT)
        return child.stdout.readline().strip()
    finally:
        watchdog.cancel()


@pytest.mark.parametrize("job", ["push", "simulate", "partial_fit", "fit", "search", "trials"])
def test_ctrl_c_stops_the_job_and_changes_nothing(child, job):
    assert outcome(child, job, press=True) == "stopped, unchanged"


def test_ctrl_c_is_not_lost_in_the_compiler(child):
    assert outcome(child, "compiling", press=False) == "stopped, unchanged"
