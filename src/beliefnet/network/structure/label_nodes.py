"""A label whose parents are labels: as a shrunk table, or as an additive node."""

from collections.abc import Mapping, Sequence

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.data.chunks.resampling import bounded_sample
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.table import Table
from beliefnet.network.counting.counter import Counter, padded
from beliefnet.network.counting.shrinkage import leave_one_out, shrinkage_priors

LEAST_GAIN = 0.005  # for a row; less does not repay the time that additive nodes take
MANY_STATES = 32  # of a label; as an additive child it would cost as much as so many regressions


def choose_form(counter: Counter, child: int, parents: Sequence[int]) -> Distribution:
    """A label with all these labels as its parents, from complete rows."""
    pairs = padded([(child, parent) for parent in parents])
    order = np.argsort(-leave_one_out(counter, pairs)[0], kind="stable")
    family = [child, *(parents[i] for i in order)]
    nodes, _ = best_forms(counter, [family], {child: parents})
    return nodes[0]


def best_forms(
    counter: Counter, families: list[list[int]], kept: Mapping[int, Sequence[int]]
) -> tuple[list[Distribution], Floats]:
    """For each family the better form, and its leave-one-out log-likelihood.

    Only a child in `kept` may get an additive node, with those parents and others that earn it.
    """
    nodes = shrunk_tables(counter, families)
    values, _ = leave_one_out(counter, padded(families))
    least = LEAST_GAIN * counter.weight
    # A table loses about half a nat for each cell, which is the most that another form could save.
    large = [i for i, node in enumerate(nodes) if node.numbers.size / 2 > least]
    tried = [i for i in large if len(nodes[i].parents) > 1 and len(nodes[i].states) <= MANY_STATES]
    tried = [i for i in tried if families[i][0] in kept]
    if not tried:
        return nodes, values
    from beliefnet.regression.node import learn_node, side_by_side

    domain, effects = counter.dataset.variables, counter.dataset.design_effects
    rows = bounded_sample(counter.dataset).collect()
    columns = columns_of(domain, rows.codes, rows.numbers)

    def additive(i: int) -> tuple[Distribution, float]:
        child, *parents = families[i]
        keep = [domain[v].name for v in kept[child]]
        above = [domain[v] for v in sorted(parents)]
        fitted = learn_node(
            domain[child], above, columns, rows.weights, keep=keep, design_effect=effects[child]
        )
        return fitted.distribution, -fitted.loss * counter.weight

    for i, (node, value) in zip(tried, side_by_side(additive, tried, len(tried), len(rows))):
        if value - values[i] > least * effects[families[i][0]]:
            nodes[i], values[i] = node, value
    return nodes, values


def shrunk_tables(counter: Counter, families: list[list[int]]) -> list[Distribution]:
    """One for each (child, *parents), with the parents in the order of the levels."""
    domain = counter.dataset.variables
    tables: list[Distribution] = []
    priors = shrinkage_priors(counter, families)
    counted = counter.tables(families)
    for (child, *parents), counts, (prior, strengths) in zip(families, counted, priors):
        variable, names = domain[child], [domain[v].name for v in parents]
        table = Table.from_counts(variable.name, variable, counts + prior, names, True)
        tables.append(table.with_strengths(strengths))
    return tables
