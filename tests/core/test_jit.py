"""What a library must promise of Numba, tried in fresh processes on a few tiny kernels."""

import compileall
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from oracles import grid

from beliefnet.core.jit import Kernel, kernel

SOURCES = {
    "constants": """
from enum import IntEnum
from typing import NamedTuple
import numpy as np

DIRECT, DOTTED, TABLE = 1, 2, np.arange(2000)
RECORD = np.dtype([("field", np.int8)])
class Colour(IntEnum):
    RED = 3
class Inner(NamedTuple):
    left: int
    right: int
class Outer(NamedTuple):
    inner: Inner
""",
    "extension": """
from numba import extending, types

@extending.intrinsic
def four(context):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 4)
""",
    "helpers": """
from beliefnet.core.jit import kernel

@kernel(helper=True)
def helper():
    return 5
""",
    "toy": """
import numpy as np
from beliefnet.core.jit import kernel
from . import constants, extension
from .constants import DIRECT, RECORD, TABLE, Colour
from .helpers import helper

@kernel
def answer(): return extension.four() + helper()

@kernel
def direct(_): return DIRECT
@kernel
def dotted(_): return constants.DOTTED
@kernel
def enum(_): return Colour.RED.value
@kernel
def array(_): return TABLE[1000]
@kernel
def record(_): return np.empty(0, RECORD).itemsize
@kernel
def intrinsic(_): return extension.four()
@kernel
def call(_): return helper()
@kernel
def nested(outer): return outer.inner.left
@kernel
def idle(turns):
    for _ in range(turns): pass
""",
}
ANSWER = 9
PROGRAM = """
import json, sys
import beliefnet
beliefnet.__path__.append(sys.argv[1])
from beliefnet import constants, toy
{before}
print(json.dumps([toy.answer(), bool(toy.answer.native.stats.cache_hits)]))
"""
EACH_ALONE = """
kernels = [toy.direct, toy.dotted, toy.enum, toy.array, toy.record]
kernels += [toy.intrinsic, toy.call, toy.nested]
found = [each(constants.Outer(constants.Inner(6, 7))) for each in kernels]
print(json.dumps([found, [bool(each.native.stats.cache_hits) for each in kernels]]))
sys.exit()
"""


class Install:
    """Modules that join the package from a folder of their own."""

    def __init__(self, root):
        self.folder, self.cache = root / "modules", root / "cache"
        self.folder.mkdir()
        for name, source in SOURCES.items():
            (self.folder / f"{name}.py").write_text(source)
        self.environment = os.environ | {
            "NUMBA_CACHE_DIR": str(self.cache),
            "XDG_CACHE_HOME": str(self.cache),
            "HOME": str(self.cache),
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def start(self, before=""):
        command = [sys.executable, "-c", PROGRAM.format(before=before), self.folder]
        return subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def run(self, before=""):
        """The kernel's answer, and whether it came from the cache."""
        return finish(self.start(before))

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))

    def files(self):
        return sorted(path for path in self.cache.rglob("*") if path.is_file())


def finish(process):
    out, err = process.communicate(timeout=300)
    assert (process.returncode, err) == (0, "")
    return tuple(json.loads(out))


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_an_upgrade_of_anything_compiled_in_is_noticed(install):
    assert install.run(EACH_ALONE) == ([1, 2, 3, 1000, 1, 4, 5, 6], [False] * 8)
    install.edit("helpers", "@kernel", "# Nothing that is compiled in.\n@kernel")
    assert install.run(EACH_ALONE)[1] == [True] * 8
    install.edit("constants", "= 1, 2,", "= 10, 20,")
    install.edit("constants", "RED = 3", "RED = 30")
    install.edit("constants", "np.arange(2000)", "np.arange(2000) * (np.arange(2000) != 1000)")
    install.edit("constants", "np.int8", "np.int16")
    install.edit("extension", "int64, 4", "int64, 40")
    install.edit("helpers", "return 5", "return 50")
    install.edit("constants", "left: int\n    right", "right: int\n    left")
    assert install.run(EACH_ALONE)[0] == [10, 20, 30, 0, 2, 40, 50, 7]


def test_an_upgrade_under_a_running_process_does_not_poison_the_cache(install):
    upgrade = """
from pathlib import Path
toy.answer.native  # Numba is loaded
path = Path(sys.argv[1], "extension.py")
path.write_text(path.read_text().replace("int64, 4", "int64, 40"))
"""
    assert install.run(upgrade) == (ANSWER, False)
    assert install.run() == (45, False)


def test_a_job_that_is_run_again_and_again_ends_up_compiled(install):
    install.environment["BELIEFNET_COMPILE"] = "0"
    job = "toy.idle(150_000); print([len(toy.idle.native.signatures)]); sys.exit()"
    assert [install.run(job) for _ in range(4)] == [(0,), (0,), (1,), (1,)]


def test_python_cannot_call_a_helper():
    with pytest.raises(TypeError, match="only kernels can call"):
        kernel(helper=True)(lambda: 5)()


def test_each_kernel_has_one_signature():
    net = grid(5, 4)
    rows = net.sample(200).with_columns(pl.lit(None).alias("2_2")).to_pandas()
    for method in ("auto", "belief-propagation", "likelihood-weighting", "gibbs"):
        net.query(given={"4_4": 0}, method=method, samples=100)
    net.most_probable({"4_4": {0, 1}})
    net.sample(5, given={"4_4": 0})
    net.fit(net.impute(rows).mask(np.eye(200, 25, dtype=bool)), max_iter=2, restarts=1)
    packages = ("beliefnet.inference.exact", "beliefnet.inference.approximate")  # of these calls
    modules = [module for name, module in sys.modules.items() if name.startswith(packages)]
    kernels = [
        each for module in modules for each in vars(module).values() if isinstance(each, Kernel)
    ]
    assert max(len(each.native.signatures) for each in kernels) == 1


def test_constants_do_not_compile_a_kernel_again(install):
    constants = """
from beliefnet.core.jit import kernel
same = kernel(lambda x: x)
assert kernel(lambda: same(1) + same(2))() == 3 and len(same.native.signatures) == 1
"""
    assert install.run(constants)[0] == ANSWER


def test_stale_files_do_not_pile_up(install):
    install.run()
    old = install.files()
    for path in old:
        os.utime(path, (0, 0))
    install.edit("helpers", "return 5", "return 50")
    install.run()
    assert len(install.files()) == len(old) == 2
    assert not any(path.exists() for path in old)


def test_bounds_checks_have_their_own_machine_code(install):
    for checked in "01":
        install.environment["NUMBA_BOUNDSCHECK"] = checked
        assert install.run() == (ANSWER, False)


def test_damaged_files_are_compiled_again(install):
    install.run()
    for damage in (
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:500] + bytes(500) + data[1000:],
    ):
        for path in install.files():
            path.write_bytes(damage(path.read_bytes()))
        assert install.run() == (ANSWER, False)
    assert install.run() == (ANSWER, True)


def test_no_folder_can_be_written(install):
    install.cache.touch()  # a file where each folder would go stops even the superuser
    (install.folder / "__pycache__").touch()
    assert install.run("assert toy.answer.native.stats.cache_path is None") == (ANSWER, False)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk(install):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert install.run(full) == (ANSWER, False)
    assert not install.files()


def test_several_processes_fill_a_cold_cache(install):
    processes = [install.start() for _ in range(3)]
    assert [finish(process)[0] for process in processes] == [ANSWER] * 3
    assert install.run() == (ANSWER, True)
    assert len(install.files()) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_its_own_threads(install):
    install.environment |= {"BELIEFNET_THREADS": "2", "PYTHONWARNINGS": "ignore"}
    fork = """
import multiprocessing
from beliefnet.core import threads
def on_threads():
    return list(threads.in_order(lambda _: toy.call(0), range(4)))
def in_child():
    return on_threads(), toy.answer()
on_threads()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(in_child).get(200) == ([5] * 4, 9)
"""
    assert install.run(fork) == (ANSWER, True)


def test_an_install_without_sources(install):
    compileall.compile_dir(install.folder, legacy=True, quiet=1)
    for path in install.folder.glob("*.py"):
        path.unlink()
    assert install.run()[0] == ANSWER


def test_a_zipped_install(install):
    with zipfile.ZipFile(install.folder.with_suffix(".zip"), "w") as archive:
        for path in install.folder.iterdir():
            archive.write(path, path.name)
    install.folder = install.folder.with_suffix(".zip")
    assert [install.run(), install.run()] == [(ANSWER, False), (ANSWER, True)]
