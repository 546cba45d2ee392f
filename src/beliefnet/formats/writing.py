"""What the writers share."""

import numpy as np

from beliefnet.core.errors import listing, warn
from beliefnet.core.types import Floats
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.markov import MarkovField
from beliefnet.graphical.table import Table


def rows(table: Floats, separator: str = " ") -> list[str]:
    """A text for each row of a table, with every digit that it takes to read the same bits."""
    table = np.atleast_1d(table)
    return [separator.join(map(repr, row)) for row in table.reshape(-1, table.shape[-1]).tolist()]


def counts(net: BayesNet, name: str) -> Floats | None:
    distribution = net.distribution(name)
    return distribution.counts if isinstance(distribution, Table) else None


def warn_of_counts(net: BayesNet, format_name: str) -> None:
    lost = [name for name in net.variables if counts(net, name) is not None]
    if lost:
        warn(
            f"{format_name} has no room for the counts behind the tables of {listing(lost, 5)}. "
            "Answers are the same without them, but `update` needs them; .json keeps everything"
        )


def warn_of_constants(model: BayesNet | MarkovField) -> None:
    constants = [variable.name for variable in model.domain if len(variable.states) == 1]
    if constants:
        warn(f"some tools, such as pyAgrum, refuse variables of one state: {listing(constants, 5)}")
