"""Leaving out the influents that the cases to predict lack, or have outside their range.

A column or a table that is filled in only afterwards, such as refunds, is one. It gives the known
targets away, and says nothing of the others.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from beliefnet.graphical.additive import Columns
from beliefnet.relational.additive.influents import LABEL, TARGETS, TIME, Influent
from beliefnet.relational.additive.model import GroundSum
from beliefnet.relational.grounding.linked import LinkedRows
from beliefnet.relational.grounding.paths import Path

_FEWEST, _MOST = 20, 2000  # cases to predict that are compared with the known
# They lack something if chance would give it to this many, and they have less than this share.
_EXPECTED, _FOUND = 5, 0.05


def reach(linked: LinkedRows) -> float:
    """The share of the cases that have an instance."""
    return len(np.unique(linked.ranges().owners)) / len(linked.cases.chosen)


def lacking(
    ground: GroundSum, influents: Sequence[Influent], known: Columns, reaches: Sequence[float]
) -> list[Influent]:
    """`known` has the influents' values in known cases, and `reaches` each statement's reach.

    What a case's own rows lack goes everywhere: a sum over its group would have its own part too.
    """
    asked = np.flatnonzero(ground.target.asked(ground.known))
    if len(asked) < _FEWEST:
        return []
    cases = ground.cases(asked[:: 1 + len(asked) // _MOST])

    def lacks(usual: float, found: float) -> bool:
        return found < _FOUND * usual and usual * len(cases.chosen) >= _EXPECTED

    sources: dict[Influent, set[object]] = {}
    barred: set[object] = set()
    for index, own in groupby(influents, lambda it: it.statement):
        linked = LinkedRows(ground.block.statements[index], cases)
        tables = {atom.table for atom in linked.statement.atoms} - {*ground.target.types}
        unlinked = lacks(reaches[index], reach(linked))
        for it in own:
            sources[it] = {it, *tables, _column(it, linked)}
            values = it.columns(linked)
            if unlinked or lacks(_familiar(it, known, known), _familiar(it, values, known)):
                barred.add(it)
                if not linked.is_shared:
                    barred.update(tables if unlinked else [_column(it, linked)])
    return [it for it in influents if sources[it] & (barred - {None})]


def _column(influent: Influent, linked: LinkedRows) -> tuple[str, str] | None:
    """The table and the column that an influent reads; None for a count or the target."""
    if influent.place < 0:
        return None
    path = Path.of(linked.statement.references[influent.place], linked.statement, linked.facts)
    if path.name is None or linked.cases.target.is_read_by(path):
        return None
    return path.table, path.name


def _familiar(influent: Influent, columns: Columns, known: Columns) -> float:
    """The share of some cases whose value is within the range of the known cases'."""
    name = influent.variables()[0].name
    (codes, amounts), (_, seen) = columns[name], known[name]
    if influent.kind == LABEL:
        return float(np.mean(codes < len(influent.labels)))
    if influent.kind in (TIME, TARGETS):  # a time is meant to go on past its range
        return float(np.mean(codes == 0))
    assert amounts is not None
    assert seen is not None
    return float(np.mean((np.fmin.reduce(seen) <= amounts) & (amounts <= np.fmax.reduce(seen))))
