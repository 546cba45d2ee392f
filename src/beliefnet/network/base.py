"""What a network's verbs may rely on, without importing the class that calls them."""

from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.queries import Queryable


class QueryableNet(Queryable, BayesNet):
    """A Bayesian network with its engines."""
