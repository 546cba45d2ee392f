"""An additive model as rows of text."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Term

_MOST_PLACES = {1: 40, 2: 6}  # on an axis, by the number of axes; more would not be read


def terms_as_rows(model: Additive, parents: Sequence[Variable]) -> Iterator[list[object]]:
    """Rows of a term's name, a place in it, and the outputs there."""
    by_name = {parent.name: parent for parent in parents}
    yield ["always", "", *model.bias.tolist()]
    for term in model.terms:
        axes = [_places(term, by_name[name]) for name in term.parents]
        name = term.name
        for place in product(*axes):
            at, labels = zip(*place)
            yield [name, ", ".join(labels), *term.values[at].tolist()]
            name = ""
        hidden = term.values[..., 0].size - np.prod([len(axis) for axis in axes])
        if hidden:
            yield ["", f"and {hidden:,} more", *[""] * len(model.bias)]


def _places(term: Term, parent: Variable) -> list[tuple[int, str]]:
    """Evenly spread knots, or the states of the largest effect, with their labels."""
    most = _MOST_PLACES[min(len(term.parents), 2)]
    if parent.numeric:
        labels = [*map(parent.show, term.knots[parent.name].tolist()), *parent.words]
        shown = np.unique(np.linspace(0, len(labels) - 1, most).round().astype(int))
    else:
        labels = list(map(str, parent.states))
        values = np.moveaxis(term.values, term.parents.index(parent.name), 0)
        sizes = np.abs(values).reshape(len(labels), -1).max(axis=1)
        shown = np.sort(np.argsort(-sizes, kind="stable")[:most])
    return [(i, labels[i]) for i in shown.tolist()]
