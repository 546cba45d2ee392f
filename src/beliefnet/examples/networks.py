"""The burglary network, and a synthetic table of everyday choices with the network behind it."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core.types import Floats
from beliefnet.graphical.table import Table
from beliefnet.network.network import Network

_NO_YES = ("no", "yes")


def _yes(probability: ArrayLike) -> Floats:
    return np.stack([1 - np.asarray(probability), np.asarray(probability)], axis=-1)


def burglary() -> Network:
    """Pearl's burglar alarm, with the tables of Russell and Norvig's textbook."""
    alarm = _yes([[0.001, 0.29], [0.94, 0.95]])
    return Network(
        [
            Table("Burglary", _NO_YES, _yes(0.001)),
            Table("Earthquake", _NO_YES, _yes(0.002)),
            Table("Alarm", _NO_YES, alarm, ["Burglary", "Earthquake"]),
            Table("JohnCalls", _NO_YES, _yes([0.05, 0.9]), ["Alarm"]),
            Table("MaryCalls", _NO_YES, _yes([0.01, 0.7]), ["Alarm"]),
        ],
        "burglary",
    )


def everyday() -> Network:
    """An invented model of how people, in a situation, choose an outing and how to get there."""
    company = [[[0.7, 0.25, 0.05], [0.25, 0.65, 0.1]], [[0.65, 0.1, 0.25], [0.15, 0.2, 0.65]],
               [[0.6, 0.25, 0.15], [0.4, 0.25, 0.35]]]  # fmt: skip
    outing = [
        [[0.45, 0.35, 0.05, 0.15], [0.3, 0.3, 0.3, 0.1], [0.75, 0.05, 0.1, 0.1]],
        [[0.03, 0.45, 0.12, 0.4], [0.02, 0.33, 0.55, 0.1], [0.05, 0.1, 0.45, 0.4]],
    ]
    transport = [[[0.5, 0.35, 0.15, 0.0], [0.3, 0.2, 0.05, 0.45]],
                 [[0.2, 0.05, 0.75, 0.0], [0.05, 0.02, 0.13, 0.8]]]  # fmt: skip
    enjoyed = _yes([[0.9, 0.7, 0.55, 0.5], [0.15, 0.75, 0.85, 0.6]])
    return Network(
        [
            Table("person", ["student", "worker", "retired"], [0.3, 0.5, 0.2]),
            Table("has_car", _NO_YES, _yes([0.15, 0.8, 0.55]), ["person"]),
            Table("day", ["weekday", "weekend"], [0.6, 0.4]),
            Table("weather", ["sun", "rain"], [0.65, 0.35]),
            Table("company", ["alone", "friends", "family"], company, ["person", "day"]),
            Table("outing", ["park", "cafe", "cinema", "shops"], outing, ["weather", "company"]),
            Table("transport", ["walk", "bike", "bus", "car"], transport, ["weather", "has_car"]),
            Table("enjoyed", _NO_YES, enjoyed, ["weather", "outing"]),
        ],
        "everyday",
    )


def everyday_table() -> Path:
    """A CSV file of 4,000 synthetic rows from `everyday`, with a tenth of the cells blanked."""
    return Path(__file__).with_name("everyday.csv")
