"""The usual BIF file, read in bulk: plain variables, and a row for each combination of parents.

Anything else, a fault included, makes these functions give None. The reader in `bif.py` then goes
statement by statement, and can name the line.
"""

import math
import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import MAX_STATES, Floats
from beliefnet.core.variable import Variable
from beliefnet.formats.builder import MAX_PARENTS, Parsed
from beliefnet.formats.scanning import numbers
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.table import Table

_NETWORK = re.compile(r"\s*+network\s++(\w++)\s*+\{\s*+\}")
_VARIABLE = re.compile(
    r"\s*+variable\s++(\w++)\s*+\{\s*+type\s++discrete\s*+\[\s*+(\d{1,5})\s*+\]\s*+"
    r'\{([^{}"]*+)\}\s*+;\s*+\}'
)
_FAMILY = re.compile(r"\s*+probability\s*+\(\s*+(\w++)\s*+(?:\|([\w\s,]*+))?\)\s*+\{")
_PRIOR = re.compile(r"\s*+table\s([^;()]*+);\s*+")


def read(text: str) -> Parsed | None:
    """`text` has no comments."""
    header = _NETWORK.match(text)
    if not header:
        return None
    variables, position = _variables(text, header.end())
    families, rows, widths = {}, [], []
    *blocks, rest = text[position:].split("}")
    for block in blocks:
        head = _FAMILY.match(block)
        if not head or head[1] in families or head[1] not in variables:
            return None
        parents = tuple(head[2].replace(",", " ").split()) if head[2] else ()
        if len(variables.keys() & parents) < len(parents) or len(parents) > MAX_PARENTS:
            return None
        spellings = [variables[parent].states for parent in parents]
        own = ordered_rows(block[head.end() :], spellings)
        if own is None:
            return None
        width = len(variables[head[1]].states)
        families[head[1]] = parents, (*map(len, spellings), width), len(own) * width
        rows += own
        widths += [width] * len(own)
    if rest.strip() or not variables or len(families) < len(variables):
        return None
    values = _probabilities(rows, widths)
    if values is None or len(values) > arrays.MAX_TABLE_ENTRIES:
        return None
    tables, start = {}, 0
    for name, (parents, shape, size) in families.items():
        table = values[start : start + size].reshape(shape)
        tables[name] = Table.unchecked(variables[name], table, parents)
        start += size
    return Parsed(BayesNet.kind, ([tables[name] for name in variables], header[1]))


def _variables(text: str, position: int) -> tuple[dict[str, Variable], int]:
    """Those that are declared plainly from this position on, and where they end."""
    variables: dict[str, Variable] = {}
    while declared := _VARIABLE.match(text, position):
        name, count, listed = declared.groups()
        states = tuple(listed.replace(",", " ").split())
        if name in variables or not 0 < int(count) == len(states) == len(set(states)) <= MAX_STATES:
            break
        variables[name] = Variable.unchecked(name, states)
        position = declared.end()
    return variables, position


def ordered_rows(block: str, spellings: Sequence[Sequence[Any]]) -> list[str] | None:
    """The text of each row's numbers, with the last parent varying fastest.

    `spellings` has what the rows call the states of each parent.
    """
    if not spellings:
        prior = _PRIOR.fullmatch(block)
        return [prior[1]] if prior else None
    *parts, rest = block.replace(")", ";").split(";")
    if len(parts) != 2 * math.prod(map(len, spellings)) or rest.strip():
        return None
    first, *others = spellings
    wanted = map(", ".join, product(["(" + state for state in first], *others))
    labels = map(str.strip, parts[::2])
    if "( " in parts[0] or (others and ", " not in parts[0]):  # as pgmpy and others space them
        labels = map(_respaced, labels)
    rows = dict(zip(labels, parts[1::2]))
    try:
        return list(map(rows.pop, wanted))
    except KeyError:
        return None


def _respaced(label: str) -> str:
    return ", ".join(label.replace(",", " ").split()).replace("(, ", "(")


def marked_numbers(rows: list[str]) -> Floats:
    """The numbers of these rows end to end, with a NaN after each row to show its length."""
    return numbers(" nan ".join(rows) + " nan")


def _probabilities(rows: list[str], widths: Sequence[int]) -> Floats | None:
    """The numbers of these rows end to end, if each has its width and is a distribution."""
    try:
        marked = marked_numbers(rows)
    except ValueError:
        return None
    lengths = np.array(widths)
    marks, starts = np.isnan(marked), lengths.cumsum() - lengths
    if not np.array_equal(np.flatnonzero(marks), (lengths + 1).cumsum() - 1):
        return None
    values = marked[~marks]
    sums = np.add.reduceat(values, starts)
    errors = np.abs(sums - 1)
    if not (values.min() >= 0 and errors.max() <= arrays.SUM_TOLERANCE):
        return None
    values /= np.where(errors > 1e-13, sums, 1.0).repeat(lengths)  # as `arrays.distributions` does
    values.flags.writeable = False
    return values
