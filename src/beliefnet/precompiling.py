"""Fills the kernel cache ahead of time."""

import os
import subprocess
import sys

from beliefnet.core import progress, threads
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.jit import Kernel
from beliefnet.tour import JOBS


def compile() -> None:
    """Compile every kernel for this machine, on all cores, so that no later call waits for one.

    The machine code is kept beside the package, or in `NUMBA_CACHE_DIR`.
    """
    if Kernel(compile, {}).native.stats.cache_path is None:
        raise BeliefnetError("compiled kernels cannot be kept; set NUMBA_CACHE_DIR to a folder")
    with progress.task("compiling", len(JOBS)) as advance:
        for name in threads.in_order(_compile_job, JOBS):
            advance(status=name)


def _compile_job(name: str) -> str:
    """In a process of its own, since Numba compiles one function at a time."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", "beliefnet.tour", name],
        env=os.environ | {"BELIEFNET_COMPILE": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise BeliefnetError(f"compiling the kernels for {name} failed:\n{done.stderr}")
    return name
