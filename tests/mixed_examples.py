"""A small network with every kind of additive node, for the tests of advice, views and files."""

import numpy as np

import beliefnet as bn
from beliefnet.graphical.additive import Additive
from beliefnet.graphical.scale import Scale


def body():
    """Conditional linear Gaussian, with a slope that depends on a label."""
    return bn.Network(
        [
            bn.Table("Sex", ["f", "m"], [0.5, 0.5]),
            bn.Normal("Height", intercept=[165, 178], sd=[6, 7], parents=["Sex"]),
            bn.Normal("Weight", [-50, -70], 8, {"Height": [0.7, 0.85]}, ["Sex"]),
            bn.Normal("Luck"),
        ]
    )


def clinic():
    """A skewed dose with an atom and a word, and a label of three states with curves and a pair."""
    ages = {"age": [30, 50, 70]}
    dose = bn.Numeric(
        "dose",
        bn.Variable.number("dose", words=("never",)),
        ["age", "ward"],
        mean=Additive(
            np.zeros(1),
            (bn.Term("age", [[-0.5], [0.2], [0.3]], ages), bn.Term("ward", [[0], [0.5], [-0.4]])),
        ),
        log_sd=Additive(np.array([-0.2]), (bn.Term("ward", [[0], [0.2], [-0.2]]),)),
        scale=Scale(np.array([-9.0, -8, -1, 1, 3]), np.array([-1.0, 0, 0, 10, 40])),
        word_scores=Additive(np.array([0, -1.0]), (bn.Term("ward", [[0, 0], [0, -1], [0, 1]]),)),
    )
    random = np.random.default_rng(0)
    terms = [
        bn.Term("age", [[1, 0, -1], [0, 0, -0.5], [-1, 0, 1]], ages),
        bn.Term("dose", [[0, 0, 0], [1, 0, -0.5], [0.8, 0, 0], [-1, 0, 1]], {"dose": [0, 10, 40]}),
        bn.Term(["age", "ward"], random.normal(0, 0.3, (3, 3, 3)).round(2), ages),
    ]
    return bn.Network(
        [
            bn.Table("ward", ["a", "b", "c"], [0.5, 0.3, 0.2]),
            bn.Normal("age", [45, 55, 60], 10, parents=["ward"]),
            dose,
            bn.Softmax("course", ["better", "same", "worse"], terms, ["age", "dose", "ward"]),
            bn.Table("call", [False, True], [[0.9, 0.1], [0.7, 0.3], [0.2, 0.8]], ["course"]),
        ]
    )
