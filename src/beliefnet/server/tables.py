"""The workbench's table: how each column is read, and the model that is learned from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.labels import natural_key
from beliefnet.core.types import MISSING, Document
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.resampling import subsample
from beliefnet.data.columns.frames import series_of
from beliefnet.data.discovery import discover
from beliefnet.data.source import Source, open_table
from beliefnet.data.tables import read_table
from beliefnet.evaluation.validate import cross_validate, hold_out
from beliefnet.graphical.additive import Column, columns_of
from beliefnet.network.network import Network
from beliefnet.network.structure.learning import learn
from beliefnet.server.changes import Reading, Recipe
from beliefnet.server.jobs import noting
from beliefnet.views.histograms import rough

_EXAMPLES = 4  # cells that are shown of each column
_SAMPLE = 20_000  # rows behind each column's histogram and share of gaps
_BARS = 24
_FEW_ROWS = 2_000  # with fewer, a fifth of them would measure too roughly: all are held out in turn

Learner = Callable[..., Network]


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """What the user calls it. It is only ever shown."""
    source: Source
    recipe: Recipe

    @cached_property
    def description(self) -> Document:
        """Each column as it is read. A table that cannot be read has an `error`, to correct."""
        reading = {key: getattr(self.source, key) for key in Reading.model_fields}
        found: Document = {"name": self.name, "reading": reading, "columns": [], "notes": []}
        try:
            with noting() as notes:
                found["columns"] = self._raw_columns()
                dataset = discover(self.source, **self.options, keep_numbers=True)
        except BeliefnetError as error:
            return found | {"error": self.plainly(error)}
        rows = subsample(dataset, _SAMPLE / dataset.rows).collect()
        columns = columns_of(dataset.variables, rows.codes, rows.numbers)
        read = {v.name: _summary(v, columns[v.name]) for v in dataset.variables}
        found["columns"] = [raw | read.get(raw["name"], {}) for raw in found["columns"]]
        notes = list(dict.fromkeys(map(self.plainly, [*notes, *dataset.notes])))
        return found | {"rows": dataset.rows, "notes": notes}

    def plainly(self, message: object) -> str:
        """A message, with the table's name in place of where it is kept."""
        return str(message).replace(str(self.source.data), self.name)

    def _raw_columns(self) -> list[Document]:
        table = open_table(self.source)
        batch = next(iter(table.readers(table.names)))()
        heads = {name: series_of(batch[name]).head(_SAMPLE).drop_nulls() for name in table.names}
        return [
            {"name": name, "examples": list(dict.fromkeys(map(str, cells[:50])))[:_EXAMPLES]}
            for name, cells in heads.items()
        ]

    @cached_property
    def options(self) -> Document:
        """Those of `learn` that concern the columns."""

        def having(role: str) -> list[str]:
            return [name for name, own in self.recipe.roles.items() if own == role]

        if len(having("weights")) > 1:
            raise DataError("only one column can be the weights")
        labels = read_table(self.source, having("label")).get_columns() if having("label") else []
        return {
            "target": self.recipe.target,
            "ignore": having("ignore"),
            "numeric": having("number"),
            "weights": next(iter(having("weights")), None),
            "states": {c.name: _labels(c) for c in labels},
            "bins": "auto" if self.recipe.bins else None,
        }

    def learner(self, near: Network | None = None) -> Learner:
        """With `near`, the graph is that one's, but for the arcs that are required or forbidden."""
        required, forbidden = self.recipe.required, self.recipe.forbidden
        if near is None:
            return partial(learn, required=required, forbidden=forbidden)
        columns = {column["name"] for column in self.description["columns"] if "kind" in column}
        kept = [arc for arc in near.arcs if arc not in forbidden and columns.issuperset(arc)]
        arcs = list(dict.fromkeys([*kept, *required]))
        parents = {name: [parent for parent, child in arcs if child == name] for name in columns}
        return partial(learn, required=arcs, candidates=parents)

    def validated(self, net: Network, learner: Learner) -> Network:
        """With how well its learner does on held-out rows, in its report."""
        try:
            found = self._measured(learner)
            found["log_loss_without_arcs"] = self._measured(_unlinked)["log_loss"]
        except BeliefnetError as error:
            return self.signed(net, note=f"it could not be measured: {self.plainly(error)}")
        assert net.report
        # The learner's own estimate would only compete with the measurement.
        notes = tuple(note for note in net.report.notes if not note.startswith("expected "))
        return self.signed(net.with_report(replace(net.report, notes=notes)), validation=found)

    def signed(self, net: Network, note: str = "", **details: Any) -> Network:
        """With the table's name, and these details, in its report."""
        assert net.report
        details = net.report.details | {"data": self.name} | details
        notes = (*net.report.notes, note) if note else net.report.notes
        return net.with_report(replace(net.report, details=details, notes=notes))

    def _measured(self, learner: Learner) -> Document:
        measure = cross_validate if self.description["rows"] < _FEW_ROWS else hold_out
        return replace(measure(learner, self.source, **self.options), folds=()).to_dict()


def _unlinked(data: Any, target: str | None = None, **options: Any) -> Network:
    return learn(data, max_parents=0, **options)


def _labels(column: Any) -> list[Any]:
    values = column.drop_nulls().unique().to_list()
    if column.dtype.is_numeric():
        return sorted(values)
    return sorted(map(str, values), key=natural_key)


def _summary(variable: Variable, column: Column) -> Document:
    """Its `kind`, its share of `gaps`, and `bars`: a histogram, or the first states' counts."""
    known = column.codes[column.codes != MISSING]
    found = {"gaps": 1 - len(known) / len(column.codes)}
    if column.numbers is None or not (known == 0).any():
        bars = np.bincount(known, minlength=len(variable.states))[:_BARS]
        kind = "label" if variable.edges is None else "bins"
        return found | {"kind": kind, "states": len(variable.states), "bars": bars.tolist()}
    numbers = column.numbers[column.codes == 0]
    ends = [rough(x, variable.unit, np.ptp(numbers)) for x in (numbers.min(), numbers.max())]
    bars = np.histogram(numbers - numbers.min(), _BARS)[0]
    return found | {"kind": variable.unit, "ends": ends, "bars": bars.tolist()}
