import gc
import os
import random
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, settings

import beliefnet as bn

os.environ.setdefault("BELIEFNET_COMPILE", "1")  # tests/core/test_interpreter.py has the other way

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Numba leaves millions of lasting objects, which each full collection would go through."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The folder of public reference data; tests that ask for it skip without it."""
    folder = os.environ.get("BELIEFNET_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("BELIEFNET_DATA does not name a folder")
    return Path(folder).resolve()


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command line in this process: `cli("query", path, "--json").out`."""
    from beliefnet.cli.main import run

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def blank():
    """Blank a share of a table's cells, completely at random."""

    def blanked(frame, share, seed=0):
        rng = np.random.default_rng(seed)
        kept = {name: pl.Series(rng.random(len(frame)) >= share) for name in frame.columns}
        return frame.select(pl.when(kept[name]).then(pl.col(name)).alias(name) for name in kept)

    return blanked


@pytest.fixture(scope="session")
def latent_classes():
    """A hidden class (0.8, 0.2) with four children that copy it."""

    def build(faithful=0.95, share=0.8):
        copy = [[faithful, 1 - faithful], [1 - faithful, faithful]]
        children = [bn.Table(name, [0, 1], copy, ["class"]) for name in "abcd"]
        return bn.Network([bn.Table("class", ["p", "q"], [share, 1 - share]), *children])

    return build


SPLINTERS = [
    *(bytes([byte]) for byte in b'{}()[]<>;,|="\\%#&\0\xff\n '),
    *b"/* // -1 0 nan 1e999 99999999999999999999 default table null".split(),
]


@pytest.fixture
def mutations():
    """Seeded damage to a file: cut short, or with tokens dropped, doubled, swapped or replaced."""

    def generate(data, count):
        rng, tokens = random.Random(0), re.findall(rb"[\w.]+|\s+|.", data)
        for _ in range(count):
            damaged = list(tokens)
            for _ in range(rng.choice([1, 1, 3])):
                at = rng.randrange(len(damaged) + 1)
                old = damaged[at : at + 1]
                new = [[], old * 2, [rng.choice(tokens)], [rng.choice(SPLINTERS)]]
                damaged[at : at + rng.choice([1] * 8 + [10, len(tokens)])] = rng.choice(new)
            yield b"".join(damaged)

    return generate
