"""A child and its possible parents, in some rows."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from beliefnet.core.types import Bools, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Column, Columns
from beliefnet.regression.basis import Basis, Shape, basis_of


class Family(NamedTuple):
    child: Variable
    parents: Sequence[Variable]
    columns: Columns
    weights: Floats
    completions: Sequence[Columns] = ()
    """Copies of the parents that have gaps, each filled by one draw."""
    monotone: Collection[str] = ()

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
        basis = basis_of([(p, self.copies(p.name)) for p in self.parents], self.weights)
        barred = set(self.monotone)
        return Basis(
            [it for it in basis.factors if it.shape <= Shape.TREND or it.parent not in barred],
            [it for it in basis.lookups if it.shape <= Shape.TREND or it.parent not in barred],
        )
