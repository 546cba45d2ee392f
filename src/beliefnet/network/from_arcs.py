"""A network whose arcs are given, with its states and numbers from a table."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from beliefnet.core import checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Frame, Names
from beliefnet.data.columns.frames import find_column
from beliefnet.data.source import column_names
from beliefnet.network.network import Network
from beliefnet.network.structure.learning import learn

_OPTIONS = ("states", "bins", "numeric", "weights", "prior", "tables", "missing", "seed")


def from_arcs(
    arcs: Iterable[tuple[str, str]], frame: Frame, *, isolated: Names = (), **options: Any
) -> Network:
    """The network with just these (parent, child) arcs, fitted to a table.

    - `arcs`: pairs of column names.
    - `frame`: the table, or its path.
    - `isolated`: columns to keep though no arc names them. Any others are left out.
    - `options`: `states`, `bins`, `numeric`, `weights`, `prior`, `tables`, `missing` and `seed`,
      as for `learn`.
    """
    checks.keywords(options, (*_OPTIONS, "isolated"), "from_arcs")
    columns, pairs = column_names(frame), []
    for arc in arcs:
        if not isinstance(arc, tuple | list) or len(arc) != 2:
            raise ModelError(f"an arc is a pair (parent, child), not {arc!r}")
        pairs.append((find_column(arc[0], columns), find_column(arc[1], columns)))
    parents = {name: list[str]() for arc in pairs for name in arc}
    parents |= {find_column(name, columns): [] for name in checks.names(isolated)}
    if not parents:
        raise ModelError("give at least one arc, or name some columns as isolated")
    for parent, child in pairs:
        parents[child].append(parent)
    weights = options.get("weights")
    used = [*parents, find_column(weights, columns)] if isinstance(weights, str) else parents
    unused = [name for name in columns if name not in used]
    net = learn(frame, ignore=unused, required=pairs, candidates=parents, **options)
    assert net.report
    # No search chose these arcs, so interventions take them at their word.
    details = {key: value for key, value in net.report.details.items() if key != "search"}
    method = net.report.method.rpartition(", then ")[2]
    return net.with_report(replace(net.report, method=method, details=details))
