"""Where a table's gaps are, and what they go with."""

import collections
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.grouping import group_rows
from beliefnet.core.model import Drawable
from beliefnet.core.types import Document, Floats, Frame, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.data.encoding import discover
from beliefnet.network.counting.counter import Counter
from beliefnet.network.counting.g_test import g_test
from beliefnet.network.parameters.expectation import Cases

_PATTERNS = 10  # the commonest are reported
_SHORTLIST = 200  # patterns that a first pass names, for a second to count exactly
_NAMES_SHOWN = 6
_MOST_CAUSES = 3  # further ones split the rows too finely to test
_MOST_CELLS = 1 << 16  # in the table of one test

CAVEAT = (
    "Data alone cannot tell whether a value's absence depends on the value itself, since that\n"
    "value is never seen: passing these tests does not show that the gaps are harmless. If you\n"
    "know that it does, declare it when you fit: missing= in Python, or --missing COLUMN=COLUMN."
)


@dataclass(frozen=True)
class GapPattern:
    """The columns that some rows all lack."""

    columns: tuple[str, ...]
    rows: int


@dataclass(frozen=True)
class Dependence:
    """A column that tells of another's absence; a value, beyond what earlier values tell."""

    column: str
    on: str
    """"value", or "absence" if the two tend to be missing together, or apart."""
    explained: float
    """The share of the remaining uncertainty about the absence that it removes."""
    p_value: float
    """Of a chi-square test, multiplied by the number of tests in the whole table."""

    def __str__(self) -> str:
        what = f"gaps in {self.column}" if self.on == "absence" else self.column
        return f"{what} ({self.explained:.0%})"


@dataclass(frozen=True)
class GappyColumn:
    """A column, how many rows lack it, and what its absence goes with."""

    name: str
    missing: int
    depends_on: tuple[Dependence, ...]


@dataclass(frozen=True)
class Gaps(Drawable):
    """What `missing` found."""

    rows: int
    complete_rows: int
    columns: tuple[GappyColumn, ...]
    """Those with gaps, the emptiest first."""
    patterns: tuple[GapPattern, ...]
    """The commonest patterns of gaps."""
    notes: tuple[str, ...] = ()

    def to_dict(self) -> Document:
        """What `beliefnet missing --json` prints."""
        return asdict(self) | {"caveat": CAVEAT.replace("\n", " ")}

    def __str__(self) -> str:
        if not self.columns:
            return f"{self.rows:,} rows, with no gaps"
        columns = [("column", "missing", "its absence goes with (explained)")]
        for column in self.columns:
            causes = ", ".join(map(str, column.depends_on)) or "nothing found"
            columns.append((column.name, self._share(column.missing), causes))
        patterns = [("rows", "lack")]
        patterns += [(self._share(p.rows), self._lacking(p.columns)) for p in self.patterns]
        rest = self.rows - self.complete_rows - sum(p.rows for p in self.patterns)
        if rest:
            patterns.append((self._share(rest), "(other patterns)"))
        head = f"{self.rows:,} rows; complete: {self._share(self.complete_rows)}"
        return "\n\n".join([head, text.columns(columns), text.columns(patterns), CAVEAT])

    def _lacking(self, names: tuple[str, ...]) -> str:
        others = tuple(column.name for column in self.columns if column.name not in names)
        if len(names) <= max(len(others), _NAMES_SHOWN):
            return _some(names)
        return f"all the columns above but {_some(others)}" if others else "all the columns above"

    def _share(self, rows: int) -> str:
        return f"{rows:,} ({rows / self.rows:.1%})"


def _some(names: tuple[str, ...]) -> str:
    shown = ", ".join(names[:_NAMES_SHOWN])
    return f"{shown} and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else shown


@checks.public
def missing(frame: Frame, *, ignore: Iterable[str] = (), level: float = 0.05) -> Gaps:
    """The patterns of a table's gaps, and the columns that each column's absence depends on.

    Up to three columns are chosen in turn for their values, each tested given those before it,
    and one for its own gaps.

    - `frame`: the table, or its path.
    - `ignore`: columns to leave out.
    - `level`: about the chance of any finding in the whole table, if gaps fall completely at
      random.
    """
    level = checks.number(level, "level", 0, 1, strict=True)
    dataset = discover(frame, ignore=ignore)
    names = [variable.name for variable in dataset.variables]
    gappy = np.flatnonzero(Cases(dataset).gappy)
    flags = [Variable(names[v], ("missing", "observed")) for v in gappy]
    flagged = Dataset(
        (*dataset.variables, *flags), dataset.chunks.map(_with_flags, gappy), dataset.rows
    )
    counter = Counter(flagged)
    by_value, by_absence = (_causes(counter, gappy, level, on) for on in ("value", "absence"))
    causes = [values + absences for values, absences in zip(by_value, by_absence)]
    totals = counter.tables([(len(names) + i,) for i in range(len(gappy))])
    columns = [GappyColumn(f.name, int(t[0]), tuple(c)) for f, t, c in zip(flags, totals, causes)]

    # A first pass names the likely patterns and a second counts them, so memory stays small.
    likely = dataset.chunks.total(_patterns, None).most_common(_SHORTLIST)
    counted = dataset.chunks.total(_patterns, {(), *(pattern for pattern, _ in likely)})
    complete_rows = counted.pop((), 0)
    commonest = sorted(counted.items(), key=lambda pair: (-pair[1], pair[0]))[:_PATTERNS]
    return Gaps(
        dataset.rows,
        complete_rows,
        tuple(sorted(columns, key=lambda column: -column.missing)),
        tuple(GapPattern(tuple(names[v] for v in lacks), rows) for lacks, rows in commonest),
        dataset.notes,
    )


def _causes(counter: Counter, gappy: Ints, level: float, on: str) -> list[list[Dependence]]:
    """Forward selection among values or absences, for all columns at once.

    The flag of column gappy[i] is variable `values + i`.
    """
    from scipy.special import chdtrc

    names = [variable.name for variable in counter.dataset.variables]
    values = len(names) - len(gappy)
    tests = len(gappy) * (len(names) - 2)
    found: list[list[Dependence]] = [[] for _ in gappy]
    given: dict[int, list[int]] = {i: [] for i in range(len(gappy))}
    for _ in range(_MOST_CAUSES if on == "value" else 1):
        trials = [
            (i, other)
            for i, chosen in given.items()
            for other in (range(values) if on == "value" else range(values, len(names)))
            if other not in (gappy[i], values + i, *chosen)
            and counter.sizes[[other, *chosen]].prod() <= _MOST_CELLS
        ]
        best: dict[int, tuple[float, int, Dependence]] = {}
        tables = counter.tables([(values + i, *given[i], other) for i, other in trials])
        for (i, other), table in zip(trials, tables):
            statistic, freedom, explained = _test(table.reshape(-1, *table.shape[-2:]))
            p_value = float(chdtrc(freedom, statistic)) * tests if freedom else 1.0
            # P-values underflow, so the winner is the one with the best BIC.
            merit = statistic - freedom * np.log(counter.rows)
            if p_value < level and (i not in best or merit > best[i][0]):
                best[i] = merit, other, Dependence(names[other], on, explained, p_value)
        given = {i: [*given[i], other] for i, (_, other, _) in best.items()}
        for i, (*_, dependence) in best.items():
            found[i].append(dependence)
    return found


def _test(table: Floats) -> tuple[float, int, float]:
    """For counts by (stratum, cause, flag): chi-square, its freedom, and the share explained.

    In sparse tables G is too large on average and Pearson's statistic has too long a tail, so the
    smaller of the two is taken.
    """
    table = table[table.sum(axis=1).min(axis=1) > 0]  # the strata in which the flag varies
    if not len(table):
        return 0.0, 0, 0.0
    g, freedom = g_test(np.ascontiguousarray(table.transpose(2, 0, 1), np.float64))
    flags, causes = table.sum(axis=1, keepdims=True), table.sum(axis=2, keepdims=True)
    rows = flags.sum(axis=2, keepdims=True)
    expected = causes * flags / rows
    pearson = (np.square(table - expected) / np.where(expected, expected, 1) * (1 - 1 / rows)).sum()
    uncertainty = 2 * (flags * np.log(rows / flags)).sum()  # the G of a cause that tells all
    return min(g, float(pearson)), freedom, g / float(uncertainty)


def _with_flags(rows: Rows, gappy: Ints) -> Rows:
    return Rows(np.vstack([rows.codes, rows.codes[gappy] >= 0]), None, rows.start)


def _patterns(
    rows: Rows, only: set[tuple[int, ...]] | None
) -> collections.Counter[tuple[int, ...]]:
    firsts, groups = group_rows(rows.codes, by_gaps=True)
    counts = np.bincount(groups, minlength=len(firsts))
    lacks = rows.codes[:, firsts].T < 0
    if only is None:
        kept = np.argsort(-counts, kind="stable")[:_SHORTLIST]
    else:
        keys = np.random.default_rng(0).integers(1 << 62, size=len(rows.codes))
        kept = np.flatnonzero(np.isin(lacks @ keys, [keys[list(p)].sum() for p in only]))
    return collections.Counter(
        {tuple(np.flatnonzero(lacks[i]).tolist()): int(counts[i]) for i in kept}
    )
