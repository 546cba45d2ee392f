"""Multiple imputation of the covariates and the treatment, by the nodes that estimate the effect.

Gaps are drawn given the rest of their row, outcome included, and the nodes are learned again from
the result (data augmentation: Tanner and Wong, 1987). So the draws keep the nodes' curves and
pairs, and with them the confounding, which a mean or a category for "missing" would leave in part.
"""

import math
from collections.abc import Iterator

import numpy as np

from beliefnet.causal.imputers import imputers
from beliefnet.causal.nuisance import Nodes
from beliefnet.causal.study import Study
from beliefnet.core import progress
from beliefnet.core.types import MISSING
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.graphical.additive import columns_of
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network.network import Network
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.mixed.design import Design
from beliefnet.network.structure.mixed.gaps import first_completion
from beliefnet.network.structure.mixed.quick import quick_network

# Each is for a table with next to no gaps, and for one with a gap in every row.
_BURN_IN = 1, 6  # rounds that forget the first completion, which knows no curves
_KEPT = 3, 16
_SAMPLES = 64  # from which each row's draw is picked


def completions(study: Study, seed: int) -> Iterator[tuple[Study, Nodes]]:
    """Versions of the study in which only the outcome has gaps, each with its nodes."""
    filled = [*study.covariates, study.treatment]
    variables = [*filled, study.outcome]
    rows = study.rows(variables)
    gappy = np.flatnonzero((rows.codes[:-1] == MISSING).any(axis=0))
    if not len(gappy):
        yield study, Nodes.of(study)
        return
    share = len(gappy) / len(rows)
    burn_in, kept = (math.ceil(np.interp(share, [0, 1], ends)) for ends in (_BURN_IN, _KEPT))
    evidence = Evidence(rows.codes, np.asarray(rows.numbers)).take(gappy)
    first = first_completion(rows, Design.of(variables, rows), seed)
    current = study.with_columns(columns_of(filled, first.codes, first.numbers))
    random = np.random.default_rng(seed)
    nodes = Nodes.of(current)
    with progress.task("imputations", burn_in + kept) as advance:
        for done in range(burn_in + kept):
            net = _network(current, nodes, random)
            draws = net.mixed.draws(evidence, effort=Effort(_SAMPLES, int(random.integers(2**32))))
            possible = draws.log_evidence > -np.inf  # any other row keeps its last draw
            for name, drawn in columns_of(filled, draws.codes, draws.numbers).items():
                column = current.columns[name].replaced(gappy[possible], drawn.at(possible))
                current = current.with_columns({name: column})
            nodes = Nodes.of(current)
            if done >= burn_in:
                yield current, nodes
            advance()


def _network(study: Study, nodes: Nodes, random: np.random.Generator) -> Network:
    """The covariates' own rough network, then the treatment, then the outcome."""
    covariates = []
    if study.covariates:
        dataset = Dataset.of(study.covariates, study.rows(study.covariates))
        covariates = quick_network(dataset, Constraints.of([v.name for v in study.covariates]))
    return Network([*covariates, *imputers(study, nodes, random)])
