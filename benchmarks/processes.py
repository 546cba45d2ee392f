"""Timing whole processes."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import measure

ONE_KERNEL = """
import numba, numpy
@numba.njit(cache=True)
def total(values):
    return values.sum()
total(numpy.ones(3))
"""


def python(*arguments, budget=0.5, folder=None, **environment):
    """Seconds for the best of the runs that fit the budget."""
    command = [sys.executable, *map(str, arguments)]
    settings = {"cwd": folder, "env": os.environ | environment, "capture_output": True}

    def work():
        done = subprocess.run(command, **settings)
        assert done.returncode == 0, f"{shlex.join(command)}\n{done.stderr.decode()}"

    return measure(work, budget=budget).seconds


def one_kernel():
    """The yardstick: a process that runs one small cached Numba kernel."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "one.py").write_text(ONE_KERNEL)
        return python("one.py", budget=3, folder=folder)


def later_run(line, folder, budget=0.5, **environment):
    """A command line as users run it, without the setting that makes workloads compile."""
    arguments = "-m", "beliefnet", *shlex.split(line)
    return python(*arguments, budget=budget, folder=folder, BELIEFNET_COMPILE="", **environment)


def first_run(line, folder):
    with tempfile.TemporaryDirectory() as cache:
        return later_run(line, folder, budget=0, NUMBA_CACHE_DIR=cache)
