"""Graphical models as checked values, and the distributions that they are made of."""

# A kind of distribution can be loaded once its class is defined.
from .deterministic import Deterministic
from .noisy import NoisyMax, NoisyOr
from .normal import Normal
from .numeric import Numeric
from .softmax import Softmax
from .table import Table
from .tree_table import TreeTable

__all__ = [
    "Deterministic",
    "NoisyMax",
    "NoisyOr",
    "Normal",
    "Numeric",
    "Softmax",
    "Table",
    "TreeTable",
]
