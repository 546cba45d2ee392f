"""A child and its possible parents, in some rows."""

from collections.abc import Sequence
from typing import NamedTuple

from beliefnet.core.types import Bools, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Column, Columns
from beliefnet.regression.basis import Basis, basis_of


class Family(NamedTuple):
    child: Variable
    parents: Sequence[Variable]
    columns: Columns
    weights: Floats
    completions: Sequence[Columns] = ()
    """Copies of the parents that have gaps, each filled by one draw."""

    def at(self, rows: Bools | slice) -> "Family":
        if not isinstance(rows, slice) and rows.all():
            return self
        names = {self.child.name, *(parent.name for parent in self.parents)}

        def chosen(columns: Columns) -> Columns:
            return {name: column.at(rows) for name, column in columns.items() if name in names}

        return self._replace(
            columns=chosen(self.columns),
            weights=self.weights[rows],
            completions=[chosen(own) for own in self.completions],
        )

    def fitted_rows(self) -> "Family":
        """Those that bear on a label's scores, or on a number's mean."""
        codes = self.columns[self.child.name].codes
        return self.at((codes == 0 if self.child.numeric else codes >= 0) & (self.weights > 0))

    def copies(self, name: str) -> list[Column]:
        """A parent's column, and then its completions."""
        return [self.columns[name], *(own[name] for own in self.completions if name in own)]

    def basis(self) -> Basis:
        return basis_of([(p, self.copies(p.name)) for p in self.parents], self.weights)
