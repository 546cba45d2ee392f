"""The nodes of a slice with numbers, on many rows or particles at once, by the mixed engine."""

from collections.abc import Collection, Mapping

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.jit import expect_steps, kernel
from beliefnet.core.types import MISSING, Array, Bools, Floats
from beliefnet.data.chunks.dataset import Rows
from beliefnet.graphical.additive import Column, Columns, columns_of
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.inference.mixed.blocks import COLUMNS, Block, complete, evaluate, exponentiate
from beliefnet.inference.mixed.nodes import SOFTMAX, Nodes
from beliefnet.network.base import QueryableNet

_STEPS_PER_VALUE = 50  # of the interpreter, to read a parent or to work out a state


def at(columns: Columns, rows: Array | slice) -> dict[str, Column]:
    return {name: column.at(rows) for name, column in columns.items()}


def as_rows(columns: Collection[Column]) -> Rows:
    codes = np.array([column.codes for column in columns], np.int16)
    numbers = [column.numbers for column in columns if column.numbers is not None]
    return Rows(codes, numbers=np.array(numbers) if numbers else None)


def expect_draws(net: QueryableNet, rows: int) -> None:
    """Say how many rows are to be `drawn` in all, so that a large job is compiled at once."""
    expect_steps(complete, _STEPS_PER_VALUE * rows * len(net.domain))


def drawn(net: QueryableNet, given: Columns, streams: Array) -> dict[str, Column]:
    """`given`, with its gaps and the other variables drawn given their parents. Each row has a
    stream of random numbers."""
    model = net.mixed.sampler.model
    values, slots = _values(net, given, given.keys(), len(streams))
    complete(model, Block.of(model), values, streams)
    found = dict(given)
    for name, (codes, numbers) in slots.items():
        if name not in given or (given[name].codes == MISSING).any():
            numbers = None if numbers is None else np.where(codes == 0, numbers, np.nan)
            found[name] = Column(codes.astype(np.int16), numbers)
    return found


def chances(net: QueryableNet, name: str, columns: Columns) -> Floats:
    """Of a variable's states in rows that have its parents. Shape (states, rows)."""
    item, rows = net.distribution(name), len(columns[name].codes)
    if not isinstance(item, Softmax | Numeric):
        table = net.table(name)[tuple(columns[parent].codes for parent in item.parents)]
        return np.broadcast_to(table, (rows, len(item.states))).T
    model, out = net.mixed.sampler.model, np.empty((len(item.states), rows))
    values, _ = _values(net, columns, item.parents, rows)
    expect_steps(_chances, _STEPS_PER_VALUE * out.size * len(item.parents))
    _chances(model, Block.of(model), values, net.index(name), out)
    return out


def log_likelihoods(
    net: QueryableNet, columns: Columns, seen: Mapping[str, Bools], particles: bool = False
) -> Floats:
    """For each row, of the variables that are `seen` in it, given their parents.

    Among `particles` no number is drawn as a stray. So no child of numbers is one, or every
    reading after a jump would pass for one.
    """
    total = np.zeros(len(next(iter(columns.values())).codes))
    for name, rows in seen.items():
        if not rows.any():
            continue
        item = net.distribution(name)
        family = at({member: columns[member] for member in (name, *item.parents)}, rows)
        if isinstance(item, Numeric):
            if particles and any(parent.numeric for parent in net.parent_variables(name)):
                item = item.without_strays()
            total[rows] += item.log_likelihood(family)
        else:
            codes = family[name].codes
            total[rows] += arrays.log(chances(net, name, family)[codes, np.arange(len(codes))])
    return total


def _values(
    net: QueryableNet, columns: Columns, names: Collection[str], rows: int
) -> tuple[Floats, Columns]:
    """These columns as the engine's array of shape (nodes, rows), with a view for each variable."""
    size = len(net.domain)
    values = np.full((len(net.mixed.sampler.model.nodes), rows), np.nan)
    slots = columns_of(net.domain, values[:size], values[size:])
    for name in slots.keys() & names:
        (codes, numbers), slot = columns[name], slots[name]
        np.copyto(slot.codes, codes, where=codes != MISSING)
        if slot.numbers is not None:
            slot.numbers[:] = np.where(codes > 0, 0.0, np.asarray(numbers))
    return values, slots


@kernel
def _chances(model: Nodes, block: Block, values: Floats, n: int, out: Floats) -> None:
    node = model.nodes[n]
    outputs = block.outputs[node.first_output : node.first_output + node.width]
    for start in range(0, values.shape[1], COLUMNS):
        count = min(COLUMNS, values.shape[1] - start)
        for parent in model.parents[node.first_parent : node.end_parent]:
            for b in range(count):
                block.values[parent, b] = values[parent, start + b]
        evaluate(model, block, n, count)
        if node.kind == SOFTMAX:
            exponentiate(outputs, block.scratch, count)
        for state in range(node.width):
            for b in range(count):
                out[state, start + b] = outputs[state, b]
