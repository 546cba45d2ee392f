"""From a table's examples to the nodes of a tree, and the report on them."""

from dataclasses import replace

import numpy as np

from beliefnet.core.errors import DataError, listing, warn
from beliefnet.core.report import Report
from beliefnet.trees.features import Examples
from beliefnet.trees.growing import grow_tree
from beliefnet.trees.nodes import Nodes, column_sizes
from beliefnet.trees.pruning import pruned
from beliefnet.trees.splitting import GrowthOptions


def learn_nodes(examples: Examples, options: GrowthOptions, prune: bool) -> tuple[Nodes, Report]:
    target, notes = examples.domain[-1], list(examples.dataset.notes)
    if not examples.columns:
        left_out = "".join(f"; {note}" for note in notes)
        warn(f"there is no column to test{left_out} (numeric= or --numeric keeps numbers)")
    labelled = examples.target.codes >= 0
    if not examples.weights[labelled].any():
        raise DataError(f"no row has both a value of {target.name!r} and some weight")
    columns = list(examples.columns.values())
    grown, choices = grow_tree(columns, examples.target, examples.weights, options)
    nodes = pruned(grown, choices) if prune else grown
    numbers = np.array([*examples.columns, -1])
    nodes = replace(nodes, column=numbers[nodes.column], sizes=column_sizes(examples.domain[:-1]))

    leaves, leaves_grown = int(nodes.leaves.sum()), int(grown.leaves.sum())
    row_numbers = examples.dataset.row_numbers
    if leaves == 1 and row_numbers:
        warn(
            f"no column predicts {target.name!r}; if {listing(row_numbers)} is more than "
            "a row number, keep it with numeric= or --numeric"
        )
    if target.edges is not None:
        notes.append(f"binned the target {target.name!r}; states= makes each number a class")
    if not labelled.all():
        notes.append(f"rows with no value of {target.name!r}, left out: {(~labelled).sum():,}")
    if leaves < leaves_grown:
        hint = "; prune=False or --no-prune keeps them" if leaves == 1 else ""
        notes.append(f"pruned from {leaves_grown:,} leaves to {leaves:,}{hint}")
    fit = float((nodes.counts * np.log(nodes.probabilities))[nodes.leaves].sum())
    details = {
        "criterion": "gain-ratio" if options.ratio else "gain",
        "splits": "multiway" if options.multiway else "grouped",
        "leaves_grown": leaves_grown,
    }
    report = Report("decision tree", 1, fit, rows=examples.dataset.rows, notes=tuple(notes))
    return nodes, replace(report, details=details)
