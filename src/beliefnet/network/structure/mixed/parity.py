"""Families that no sum of terms would lead to, such as that of J = A xor B, or of y = a * b."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from beliefnet.core.errors import ModelError
from beliefnet.core.types import MISSING
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.graphical.additive import columns_of
from beliefnet.network.counting.counter import Counter, FamilyBatch, padded
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import BIC
from beliefnet.network.structure.search.interactions import interacting_sets
from beliefnet.network.structure.spec import SearchSpec
from beliefnet.regression.node import learn_node

_SURPLUS = 4  # times what its parts show; an ordinary common effect shows up to about twice that
_MARGIN = 5.0  # nats that a family must gain, beyond the log of the number that could be tried


def with_interactions(spec: SearchSpec, rows: Rows) -> Constraints:
    """The constraints, with the arcs of each such family required, where the others permit."""
    constraints, domain = spec.constraints, spec.dataset.variables
    halved = _halved(domain, rows)
    sets = interacting_sets(halved, spec.seed)
    scorer = Scorer(Counter(halved), BIC()) if sets else None
    columns = columns_of(domain, rows.codes, rows.numbers)

    def gain(child: int, members: tuple[int, ...]) -> float:
        if not any(domain[v].numeric for v in members):
            return 0.0
        parents = [domain[v] for v in members if v != child]
        fitted = learn_node(domain[child], parents, columns, rows.weights)
        return fitted.baseline - fitted.loss

    for members in sets:
        known = constraints.required[np.ix_(members, members)].sum() > 1
        if known or scorer is None or not _only_together(scorer, members):
            continue
        for child in sorted(members, key=lambda v: (-gain(v, members), -v)):
            arcs = constraints.first_graph(spec.start)
            required, parents = constraints.required.copy(), [v for v in members if v != child]
            arcs[child, parents] = required[child, parents] = True
            with suppress(ModelError):
                constraints.first_graph(parents_of(arcs))
                constraints = replace(constraints, required=required)
                break
    return constraints


def _halved(domain: tuple[Variable, ...], rows: Rows) -> Dataset:
    """With each number cut at its median."""
    variables, codes = list(domain), rows.codes.copy()
    numeric = [v for v, variable in enumerate(domain) if variable.numeric]
    for v, numbers in zip(numeric, np.asarray(rows.numbers)):
        seen = codes[v] == 0
        median = np.median(numbers[seen]) if seen.any() else 0.0
        variables[v] = Variable(domain[v].name, ("low", "high"))
        codes[v] = np.where(seen, numbers > median, MISSING)
    return Dataset.of(variables, Rows(codes, rows.weights))


def _only_together(scorer: Scorer, members: tuple[int, ...]) -> bool:
    """Whether a set shows a clear dependence, of which no smaller part shows much."""
    parts = [members, *(tuple(v for v in members if v != out) for out in members)]
    families = [part[i:] for part in parts for i in range(len(part))]
    scores = iter(scorer(FamilyBatch.plain(padded(families))))
    alone = dict(zip(members, scorer.families(padded([(v,) for v in members]))))
    whole, *smaller = (sum(next(scores) - alone[v] for v in part) for part in parts)
    chance = len(members) * math.log(len(scorer)) + _MARGIN
    return bool(whole > _SURPLUS * np.maximum(smaller, 0).sum() + chance)
