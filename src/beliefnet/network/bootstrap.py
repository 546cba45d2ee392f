"""Intervals that include the choice of graph: the whole of learning, repeated on resamples."""

import warnings
from typing import Any

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.errors import DataError
from beliefnet.core.types import Frame
from beliefnet.data.encoding import encode
from beliefnet.network.network import Network
from beliefnet.network.structure.learning import learn

_FEWEST = 39  # resamples; the least and the greatest answer of so many are a 95% interval


def bootstrap(frame: Frame, resamples: int = 100, **options: Any) -> Network:
    """The network of `learn(frame, **options)`, whose intervals include the choice of its graph.

    It takes `resamples` times as long to learn, and keeps those networks as its `resamples`,
    also in its file.

    - `frame`: the table, or its path.
    - `resamples`: how often to learn again, from rows drawn at random. At least 39.
    - `options`: those of `learn`.
    """
    resamples = checks.whole(resamples, "resamples", _FEWEST)
    net = learn(frame, **options)
    given, rng = options.pop("weights", None), np.random.default_rng(options.get("seed", 0))
    added = {*checks.names(options.get("hidden")), *net.indicators.values()}
    variables = [variable for variable in net.domain if variable.name not in added]
    if isinstance(given, str):
        options["ignore"] = [*checks.names(options.get("ignore", ())), given]
    # A resample may lack a rare state.
    labels = {v.name: v.states for v in variables if not v.numeric and v.edges is None}
    options["states"] = labels | dict(options.get("states") or {})
    others = []
    with progress.task("bootstrap", resamples) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # `learn` has said it once
        dataset = encode(frame, variables, weights=given)
        cases = dataset.collect().cases
        for _ in range(resamples):
            weights = cases * rng.poisson(size=len(cases)) if dataset.survey else rng.poisson(cases)
            other = learn(frame, weights=weights, **options)
            if list(other.all_states[: len(variables)]) != [v.states for v in variables]:
                raise DataError("a resample has other bins or words; give the bins' edges in bins=")
            others.append(other)
            advance()
    return net.with_resamples(others)
