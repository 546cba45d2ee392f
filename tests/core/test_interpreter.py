"""Kernels as plain Python: the same results as machine code, and never a half-done call."""

import importlib
import math
import pkgutil
import subprocess
import sys
import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import beliefnet as bn
from beliefnet import tour
from beliefnet.core import interpreter
from beliefnet.core.interpreter import Allowance, Declined
from beliefnet.core.jit import Kernel, kernel
from beliefnet.inference.mixed import columnwise


def results(job):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bn.BeliefnetWarning)
        return list(job())


def assert_alike(plain, compiled):
    if isinstance(plain, pl.Series):
        plain, compiled = plain.to_frame(), compiled.to_frame()
    if isinstance(plain, pl.DataFrame):
        assert_frame_equal(plain, compiled, rel_tol=1e-4)
    elif np.asarray(plain).dtype.kind == "f":
        np.testing.assert_allclose(
            plain, compiled, rtol=1e-4, atol=1e-12
        )  # optimisers magnify rounding
    else:
        np.testing.assert_array_equal(plain, compiled)


def every_kernel():
    for found in pkgutil.walk_packages(bn.__path__, "beliefnet."):
        if found.name != "beliefnet.__main__":
            values = vars(importlib.import_module(found.name)).values()
            yield from (value for value in values if isinstance(value, Kernel))


@pytest.mark.slow
def test_the_tour_reaches_every_kernel_and_finds_the_same_both_ways(monkeypatch):
    reached = {columnwise._select.function}  # the interpreter takes `where` in its place

    def interpreted(self, *arguments):
        reached.update(interpreter._plain_versions(self.function))
        return interpreter.run(self.function, arguments)

    for job in tour.JOBS.values():
        compiled = results(job)
        with monkeypatch.context() as patch:
            patch.setattr(Kernel, "__call__", interpreted)
            for pair in zip(results(job), compiled, strict=True):
                assert_alike(*pair)
    missed = {each.function for each in every_kernel()} - reached
    assert not sorted(f"{each.__module__}.{each.__name__}" for each in missed)


class Arrays(NamedTuple):
    codes: np.ndarray
    records: np.ndarray
    out: np.ndarray


def machine_arithmetic(arrays, zero):
    codes, records, out = arrays
    out[0] = codes[0] * 1000 + (codes[0] << 20)
    out[1] = math.log(zero)
    out[2] = math.exp(1000 + zero)
    out[3] = 1 / zero
    out[4] = math.sqrt(zero - 1)
    out[5] = np.uint64(codes[1]) * np.uint64(3) >> np.uint64(40)
    records[0].small = codes[0] // 3
    local = np.zeros(1, np.int8)
    local[0] = records[0].small
    return local[0] * 100


def test_the_arithmetic_is_that_of_machine_code():
    found = []
    for call in (
        kernel(machine_arithmetic).native,
        lambda *a: interpreter.run(machine_arithmetic, a),
    ):
        arrays = Arrays(np.array([300, -1], np.int16), np.zeros(1, [("small", "i1")]), np.zeros(6))
        found.append([call(arrays, 0.0), arrays.records["small"][0], *arrays.out])
    np.testing.assert_array_equal(*found)
    assert found[0][:2] == [10_000, 100]


def count_up(out, turns):
    for i in range(len(out)):
        for _ in range(turns):
            out[i] += 1


def test_a_call_that_runs_out_changes_nothing():
    out = np.zeros(100)
    with pytest.raises(Declined):
        interpreter.attempt(count_up, (out, 50), Allowance(1000))
    assert not out.any()
    interpreter.attempt(count_up, (out, 50), Allowance(10_000))
    assert (out == 50).all()


def test_what_another_thread_writes_meanwhile_is_kept():
    out = np.zeros(2)

    def fill_first(copy):
        copy[0] = 1
        out[1] = 2

    interpreter.attempt(fill_first, (out,), Allowance(100))
    assert out.tolist() == [1, 2]


def test_arguments_that_share_memory_are_left_to_the_compiler():
    out = np.zeros(3)
    with pytest.raises(Declined):
        interpreter.attempt(lambda *_: None, (out, out[1:]), Allowance(100))


def test_a_kernel_is_compiled_once_that_pays(monkeypatch):
    monkeypatch.delenv("BELIEFNET_COMPILE")
    counting, out = kernel(count_up), np.zeros(10)
    counting.native._cache.flush()
    counting(out, 10)
    assert not counting.native.signatures
    counting(out, 100_000)
    assert counting.native.signatures and (out == 100_010).all()


QUESTION = """
import sys
from beliefnet.cli.main import run
run(["query", sys.argv[1], "Burglary", "--given", "JohnCalls=yes", "--given", "MaryCalls=yes"])
print("numba" in sys.modules)
"""


@pytest.mark.parametrize("setting", [{}, {"NUMBA_DISABLE_JIT": "1"}])
def test_a_small_question_does_not_load_numba(tmp_path, monkeypatch, setting):
    monkeypatch.delenv("BELIEFNET_COMPILE")
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    bn.examples.burglary().save(tmp_path / "net.json")
    command = [sys.executable, "-c", QUESTION, tmp_path / "net.json"]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "0.284" in out and out.endswith("False\n")
