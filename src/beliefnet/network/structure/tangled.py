"""The default learner for a wide table of labels in which each column goes with very many others.

Hidden common causes make such tables. Their best graph is far too wide for exact inference, and
many others are nearly as good, so the search keeps to narrow graphs from the start.
"""

import math
from typing import Any

import numpy as np

from beliefnet.core.report import Report
from beliefnet.data.chunks.resampling import subsample
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.counting.counter import Counter, FamilyBatch
from beliefnet.network.counting.g_test import g_tests
from beliefnet.network.parameters.expectation import completed_counter
from beliefnet.network.parameters.fit import count_tables
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.constraints import parents_of
from beliefnet.network.structure.forms import finished
from beliefnet.network.structure.label_nodes import shrunk_tables
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.search.bounded import pair_gains, search_bounded
from beliefnet.network.structure.shrunk_search import ShrunkScorer
from beliefnet.network.structure.spec import WIDE, SearchSpec

_PROBES, _ROWS = 32, 2000  # with more rows, faint dependences show in sparse networks too
_MOST_STATES = 12  # a test among larger labels would have more cells than those rows
_LEVEL = 0.001
_MANY = 15  # columns; in samples of published networks, the quartile is under a third of this
_NOTE = "most columns go with many others, so only graphs that allow exact inference were tried"


def is_tangled(spec: SearchSpec) -> bool:
    """Whether three columns in four depend on many others, even given the one that tells most."""
    sizes = spec.cases.counter.sizes[:-1]
    usable = np.flatnonzero((sizes > 1) & (sizes <= _MOST_STATES))
    if len(usable) <= WIDE or not spec.algorithm.automatic or spec.start is not None:
        return False
    from scipy.special import chdtrc

    counter = Counter(subsample(spec.dataset, _ROWS / spec.dataset.rows))
    probes = usable[np.linspace(0, len(usable) - 1, _PROBES).astype(int)]
    owners, extras = np.arange(_PROBES).repeat(len(usable)), np.tile(usable, _PROBES)
    statistics, degrees = g_tests(counter, FamilyBatch(probes[:, None], owners, extras))
    excess = np.where(probes[owners] == extras, -np.inf, statistics - degrees)
    families = np.column_stack([probes, usable[excess.reshape(_PROBES, -1).argmax(axis=1)]])
    statistics, degrees = g_tests(counter, FamilyBatch(families, owners, extras))
    dependent = chdtrc(np.maximum(degrees, 1), statistics) < _LEVEL
    counts = dependent.reshape(_PROBES, -1).sum(axis=1) - _LEVEL * len(usable)
    return bool(np.quantile(counts, 0.25) > _MANY)


def learn_tangled(
    spec: SearchSpec, shrunk: bool, prior: Prior, fitting: dict[str, Any]
) -> BayesNet:
    """With a report. The search by the score is followed by one for `shrunk` tables."""
    counter, constraints = spec.cases.counter, spec.constraints
    passes_before = counter.passes
    scorer = Scorer(counter, spec.score)
    affinity = pair_gains(scorer, constraints.allowed)
    arcs = search_bounded(scorer, constraints, affinity, constraints.required)
    net = count_tables(counter, parents_of(arcs), prior)
    # Rows whose gaps are too entangled to draw are left out of the completion.
    completed = completed_counter(net, spec.cases, spec.seed) if shrunk else None
    if completed and completed.weight > spec.cases.weight / 2:
        tolls = np.full(arcs.shape, 1 + math.log(len(arcs)))  # what chance gives the best parent
        second = ShrunkScorer(completed, affinity).with_tolls(tolls)
        arcs = search_bounded(second, constraints, affinity, constraints.required)
        net = BayesNet(shrunk_tables(completed, second.ranked_families(arcs)))
    report = Report("counts", counter.passes - passes_before, notes=(_NOTE,))
    return finished(spec, net, report, fitting | {"prior": prior})
