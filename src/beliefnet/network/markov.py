"""The undirected network that users call."""

from beliefnet.core import text
from beliefnet.graphical.markov import MarkovField
from beliefnet.network.queries import Queryable


class MarkovNetwork(Queryable, MarkovField):
    """The normalised product of some factors.

    - `variables`: a `Variable` for each, with its labels.
    - `factors`: a list of `Factor` objects, each over some of them.

    It answers the questions that a `Network` does. `log_evidence` is the log of the partition
    function under the evidence.
    """

    def __repr__(self) -> str:
        return f"<MarkovNetwork: {len(self.domain):,} variables, {len(self.factors):,} factors>"

    def __str__(self) -> str:
        scopes = ([", ".join(f.variables), f"{f.values.size:,}"] for f in self.factors)
        return f"{repr(self)[1:-1]}\n{text.columns([['factor over', 'entries'], *scopes])}"
