import numpy as np
import pytest

import beliefnet as bn


@pytest.fixture(scope="session")
def fork():
    """A -> C <- B, C -> D, C -> E: every direction follows from the independences."""
    copy = [[0.85, 0.15], [0.2, 0.8]]
    both = [[[0.9, 0.1], [0.5, 0.5]], [[0.4, 0.6], [0.05, 0.95]]]
    return bn.Network(
        [
            bn.Table("A", ["no", "yes"], [0.6, 0.4]),
            bn.Table("B", ["no", "yes"], [0.5, 0.5]),
            bn.Table("C", ["no", "yes"], both, ["A", "B"]),
            bn.Table("D", ["no", "yes"], copy, ["C"]),
            bn.Table("E", ["no", "yes"], np.flipud(copy), ["C"]),
        ]
    )


@pytest.fixture(scope="session")
def table(fork):
    return fork.sample(4000, seed=1)
