"""The learned numbers of a block: a shared table for each statement, and how they combine."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from beliefnet.core import arrays, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.columns.decoding import probability_frame
from beliefnet.relational.facts.keys import key_frame, positions, respelled
from beliefnet.relational.language.syntax import NOISY_OR, WEIGHTED_MEAN, Reference, RuleBlock

_SHOWN_ROWS = 8  # of each table, in a program's printed text
_SHOWN_STATES = 3  # of each row


@dataclass(frozen=True, eq=False)
class SharedTable:
    """T(y | x) = own[x, y] + (1 - the sum of own[x]) background(y).

    Only the combinations of influents that occurred in training have a row. One more row, the
    last, has nothing of its own: it is the background, and stands for every other combination.
    """

    keys: pl.DataFrame
    """The influents' values for each row, spelled as text, in columns "0", "1", ..."""
    own: sparse.csr_array
    background: Floats
    uses: Floats
    """How often each row was read in training. Only the proportions matter."""

    def __post_init__(self) -> None:
        # A categorical column would keep Polars' pool of every id ever seen alive with the model.
        object.__setattr__(self, "keys", self.keys.cast(pl.String))

    @cached_property
    def backoff(self) -> Floats:
        return np.maximum(1 - self.own.sum(axis=1), 0.0)

    def rows(self, values: dict[Reference, pl.Series], count: int) -> tuple["SharedTable", Ints]:
        """The row for each of `count` instances, given each influent's values, and its table.

        That is this table, unless it needs more rows for combinations with gaps.
        """
        if not values:
            return self, np.zeros(count, np.int64)
        table = self
        asked = key_frame(
            respelled(column, known, identities=reference.name == "id")
            for (reference, column), known in zip(values.items(), self.keys)
        )
        found = positions(asked, key_frame(self.keys))
        if any(column.has_nulls() for column in asked):
            table = self._with_averages(asked.filter(found < 0).unique(maintain_order=True))
            found = positions(asked, key_frame(table.keys))
        return table, np.where(found < 0, len(table.uses), found)

    def _with_averages(self, new: pl.DataFrame) -> "SharedTable":
        """Add a row for each new combination with gaps: the mean of those that agree with it."""
        seen = key_frame(self.keys)
        keys, parts = [self.keys], [self.own[:-1]]
        nulls = np.column_stack([column.is_null() for column in new])
        for gaps in np.unique(nulls, axis=0):
            if not gaps.any():
                continue
            group = new.filter((nulls == gaps).all(axis=1))
            known = [name for name, gap in zip(new.columns, gaps) if not gap]
            owners = positions(seen[known], group[known]) if known else np.zeros(len(seen), int)
            rows = np.flatnonzero(owners >= 0)
            owners, uses = owners[rows], self.uses[rows]
            shares = uses / np.bincount(owners, uses)[owners]
            means = sparse.csr_array((shares, (owners, rows)), (group.height, len(self.backoff)))
            keys.append(group.cast(pl.String))
            parts.append(means @ self.own)
        own = sparse.vstack([*parts, self.own[-1:]], "csr")
        added = pl.concat(keys)
        return SharedTable(added, own, self.background, np.ones(added.height))

    def dense(self, rows: Ints) -> Floats:
        return self.own[rows].toarray() + np.outer(self.backoff[rows], self.background)

    def mixed(self, weights: sparse.coo_array) -> Floats:
        """Weighted sums of the rows; `weights` has a column for each."""
        return (weights @ self.own).toarray() + np.outer(weights @ self.backoff, self.background)

    def to_frame(self, influents: tuple[str, ...], variable: Variable) -> pl.DataFrame:
        arrays.check_table_size(variable.name, (len(self.uses), len(variable.states)))
        keys = (values.alias(name) for name, values in zip(influents, self.keys))
        by_state = np.ascontiguousarray(self.dense(np.arange(len(self.uses))).T)
        return pl.DataFrame([*keys, *probability_frame([variable], by_state)])

    def comment(self, influents: tuple[str, ...], variable: Variable, noisy: bool) -> str:
        """The first rows, each with its most probable states or, under noisy-OR, with "on"."""
        shown = min(len(self.uses), _SHOWN_ROWS)
        rows = []
        for row, chances in enumerate(self.dense(np.arange(shown))):
            given = [f"{name}={values[row] or '?'}" for name, values in zip(influents, self.keys)]
            best = [1] if noisy else np.argsort(-chances, kind="stable")[:_SHOWN_STATES].tolist()
            rows.append([*given, "->", *(f"{variable.states[k]} {chances[k]:.3g}" for k in best)])
        listed = text.columns(rows, "    # ") or "    # had no instance to learn from"
        if shown < len(self.uses):
            return f"{listed}\n    # and {len(self.uses) - shown:,} more rows"
        return listed

    def to_dict(self) -> Document:
        own = self.own.tocoo()
        return {
            "influents": [values.to_list() for values in self.keys],
            "uses": self.uses.tolist(),
            "rows": own.row.tolist(),
            "states": own.col.tolist(),
            "own": own.data.tolist(),
        }

    @classmethod
    def from_dict(cls, document: Document, background: Floats) -> "SharedTable":
        keys = key_frame([pl.Series(values, dtype=pl.String) for values in document["influents"]])
        uses = arrays.numbers(document["uses"], "the uses of a statement's rows")
        height = len(uses)
        if (keys.height != height or keys.is_duplicated().any()) if keys.width else height > 1:
            raise ModelError("a statement's table needs one row for each combination of influents")
        cells = arrays.numbers(document["own"], "a statement's table")
        places = np.array(document["rows"], np.int64), np.array(document["states"], np.int64)
        own = sparse.csr_array((cells, places), shape=(height + 1, len(background)))
        if own.sum(axis=1).max() > 1 + 1e-9:
            raise ModelError("a row of a statement's table sums to more than 1")
        return cls(keys, own, background, uses)


@dataclass(frozen=True, eq=False)
class BlockParameters:
    """Everything that is learned for one block."""

    variable: Variable
    background: Floats
    """The smoothed frequencies of the target's states."""
    weights: Floats
    """One for each statement; or, under noisy-OR, (1 - leak, leak)."""
    tables: tuple[SharedTable, ...]
    free: int
    """The number of free parameters."""

    def fits(self, block: RuleBlock) -> bool:
        """Whether these have the shapes that the block needs."""
        states = len(self.variable.states)
        widths = [len(statement.references) for statement in block.statements]
        return (
            [table.keys.width for table in self.tables] == widths
            and self.weights.shape == (2 if block.rule == NOISY_OR else len(widths),)
            and self.background.shape == (states,)
            and (states == 2 or not block.noisy)
        )

    def annotated(self, block: RuleBlock) -> str:
        """The block's text, with these numbers as comments."""
        lines = [f"{block.rule} {{"]
        for index, (statement, table) in enumerate(zip(block.statements, self.tables)):
            lines.append(f"  {statement}")
            if block.rule == WEIGHTED_MEAN:
                lines.append(f"    # weight {self.weights[index]:.3f}")
            if statement.copies:
                lines.append(f"    # copies with probability {table.own[0, 0]:.3f}")
            else:
                lines.append(table.comment(statement.influents, self.variable, block.noisy))
        if block.rule == NOISY_OR:
            lines.append(f"  # leak {self.weights[-1]:.3g}")
        return "\n".join([*lines, "}"])

    def to_dict(self) -> Document:
        return {
            "variable": self.variable.to_dict(),
            "background": self.background.tolist(),
            "weights": self.weights.tolist(),
            "tables": [table.to_dict() for table in self.tables],
            "free": self.free,
        }

    @classmethod
    def from_dict(cls, document: Document) -> "BlockParameters":
        background = arrays.distributions(document["background"], "the background")
        return cls(
            Variable.from_dict(document["variable"]),
            background,
            arrays.distributions(document["weights"], "the weights"),
            tuple(SharedTable.from_dict(table, background) for table in document["tables"]),
            int(document["free"]),
        )
