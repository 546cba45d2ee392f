"""How to read one table's cells: what the user has said, and what its format implies."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property

from beliefnet.core.types import Label

WORDS = ("NA", "NULL", "null", "NaN", "nan")
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#NAME?", "#REF!", "#NUM!", "#NULL!")
GAPS = ("?", *WORDS, *_SPREADSHEET_ERRORS)


@dataclass(frozen=True)
class Rules:
    """The fields up to `fold_case`, and `weighting`, are those of `Source`."""

    gaps: frozenset[str] = frozenset(("", *GAPS))
    decimal: str | None = None
    day_first: bool | None = None
    fold_case: bool | None = None
    untyped: bool = False
    """The table came from a format that does not tell the number 1 from the text "1"."""
    semicolons: bool = False
    """Semicolons separate the cells, as they do where the decimal mark is a comma."""
    steps: bool = False
    """The rows may be steps in time, so that even a row with nothing in it counts."""
    every_row: bool = False
    """A row with nothing in it counts in any table, unless only such rows follow it."""
    text_columns: frozenset[str] = frozenset()
    """The columns that an `untyped` file marks as text, by quoting them and not its numbers."""
    quoted: frozenset[str] = frozenset()
    """The columns whose cells are all quoted, in a file that may just quote everything."""
    quotes_words: bool = False
    """An `untyped` file shows that a word such as "NA" is a label, as by quoting it."""
    weights: str | None = None
    """The column in which the file itself gives each row's weight."""
    weighting: str | None = None
    """Either "counts" or "survey"; None leaves it to `data.weights` to tell."""
    survey_scale: float | None = None
    """Once the weights are known to be a survey's, what turns them into numbers of cases."""

    @cached_property
    def markers(self) -> frozenset[str]:
        return self.gaps - {""}

    @cached_property
    def numeric_gaps(self) -> frozenset[float]:
        """Markers such as -999, which a typed column holds as numbers."""
        return frozenset(float(gap) for gap in self.gaps if re.fullmatch(r"-?\d+\.?\d*", gap))

    @cached_property
    def for_enums(self) -> "Rules":
        """Someone listed "NA" as a state, so the default markers are labels."""
        return self._without(GAPS)

    @cached_property
    def for_labels(self) -> "Rules":
        """Where cells have types, a gap is null, so a word such as "NA" among labels is one."""
        return self if self.untyped and not self.quotes_words else self._without(WORDS)

    def _without(self, markers: tuple[str, ...]) -> "Rules":
        chosen_by_user = not self.gaps.issuperset(GAPS)
        return self if chosen_by_user else replace(self, gaps=self.gaps.difference(markers))

    def is_text(self, name: str) -> bool:
        """Whether text in this column is text on purpose."""
        return not self.untyped or name in self.text_columns

    def clean(self, text: str) -> str:
        """A label without the spaces around it, and from a file without unseen differences."""
        if text.isascii() or not self.untyped:
            return text.strip()
        return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()

    def is_gap(self, value: Label) -> bool:
        if isinstance(value, str):
            return value.strip() in self.gaps
        return value != value or value in self.numeric_gaps


DEFAULT_RULES = Rules()
