"""Hugin's continuous nodes: `normal(mean, variance)` for each combination of discrete parents.

The mean is linear in the continuous parents, as in `normal(1.5 - 2 * Height, 0.25)`.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.errors import FormatError, unknown
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.formats.builder import Family
from beliefnet.graphical.normal import Normal

_NUMBER = r"(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+"
_NAME = r"[^\W\d]\w*+"
_NORMAL = re.compile(r"normal\s*+\(([^(),]*+),([^(),]*+)\)")
_SUMMAND = re.compile(rf"([-+\s]*+)(?:({_NUMBER})(?:\s*+\*\s*+({_NAME}))?+|({_NAME}))\s*+")


def read(data: str, family: Family, names: Sequence[str], shared: str) -> Normal:
    """`names` are the parents as the file spells them, and `shared` is from `shared_axes`."""
    child = family.child.name
    labels = [parent for parent in family.parents if not parent.numeric]
    numbers = {name: p.name for name, p in zip(names, family.parents) if p.numeric}
    shape = Family(family.child, labels).shape()[:-1]
    stray = _NORMAL.sub(" ", data).replace("(", " ").replace(")", " ").split()
    if stray:
        raise FormatError(f"expected normal(mean, variance) for {child!r}, found {stray[0][:40]!r}")
    found = _NORMAL.findall(data)
    if len(found) != math.prod(shape):
        raise FormatError(
            f"expected {math.prod(shape):,} normal distributions for {child!r}, one for each "
            f"combination of its discrete parents; found {len(found):,}"
        )
    arrays.check_table_size(child, (len(found), len(numbers) + 2))
    means = np.array([_coefficients(mean, list(numbers), child) for mean, _ in found])
    variances = np.array([_coefficients(variance, [], child)[0] for _, variance in found])
    deviations = np.sqrt(arrays.numbers(variances, f"the variance of {child!r}"))
    columns = [column.reshape(shape) for column in (deviations, *means.T)]
    if len(shared.split()) == len(columns):
        columns = list(map(_shared, columns, shared.split()))
    sd, intercept, *slopes = columns
    by_parent = dict(zip(numbers.values(), slopes))
    return Normal(family.child, intercept, sd, by_parent, [label.name for label in labels])


def _coefficients(text: str, parents: list[str], child: str) -> list[float]:
    """The constant of a linear expression, and then its slope by each parent."""
    found = dict.fromkeys(["", *parents], 0.0)
    position = 0
    while position == 0 or position < len(text):
        match = _SUMMAND.match(text, position)
        if not match or (position > 0 and not match[1]):
            raise FormatError(
                f"expected a number or a linear sum for {child!r}, found {text.strip()[:40]!r}"
            )
        signs, number, name = match[1], match[2] or "1", match[3] or match[4] or ""
        if name not in found:
            if not parents:
                raise FormatError(f"expected a number for {child!r}, found {name[:40]!r}")
            raise unknown("continuous parent", name, parents, f"of {child!r}")
        found[name] += (-1) ** signs.count("-") * float(number)
        position = match.end()
    return list(found.values())


def _shared(array: Floats, marks: str) -> Floats:
    """With a length of 1 on each marked axis, unless the numbers along it now differ."""
    for axis, mark in enumerate(marks[: array.ndim]):
        first = array.take([0], axis)
        if mark == "1" and (array == first).all():
            array = first
    return array


def shared_axes(node: Normal) -> str:
    """For each array, a 1 for each label whose states share one number, which `fit` keeps so."""
    own = (node.sd, node.intercept, *node.slopes.values())
    return " ".join("".join("1" if size == 1 else "0" for size in array.shape) for array in own)


def entries(node: Normal, labels: Sequence[Variable], names: Sequence[str]) -> list[str]:
    """A text for each combination of `labels`. `names` spell the parents that are numbers."""
    shape = [len(label.states) for label in labels]
    own = (np.square(node.sd), node.intercept, *node.slopes.values())
    arrays.check_table_size(node.name, (*shape, len(own)))
    rows = np.column_stack([np.broadcast_to(array, shape).ravel() for array in own])
    texts = []
    for variance, intercept, *slopes in rows.tolist():
        summands = [
            f" {'-' if slope < 0 else '+'} {abs(slope)!r} * {name}"
            for slope, name in zip(slopes, names)
        ]
        texts.append(f"normal ({intercept!r}{''.join(summands)}, {variance!r})")
    return texts
