"""Adapting a population's network to one person, or to everyone at once."""

import math
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import DataError, ModelError
from beliefnet.core.report import Report
from beliefnet.core.types import Array, Floats, Frame, Ints, Names
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks, Rows
from beliefnet.data.columns.frames import find_column
from beliefnet.data.encoding import encode, extend
from beliefnet.data.source import column_names, open_table
from beliefnet.data.tables import read_table
from beliefnet.data.weights import as_counts
from beliefnet.graphical.additive import Additive, Columns, Term, columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY
from beliefnet.graphical.softmax import Softmax
from beliefnet.graphical.table import Table
from beliefnet.network.parameters import completions, offsets, priors
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.recording import origin_of, recorded
from beliefnet.network.parameters.revision import with_observed_ranges
from beliefnet.network.parameters.update import update_network, with_new_states
from beliefnet.regression.node import learn_node

N = TypeVar("N", bound=BayesNet)

_STRENGTH = 3.0  # the cases that the population counts for, where the data cannot choose
_LARGEST_TERM = 1 << 22  # entries, for people's own ways with one parent
_TRACE = 1e-4  # stands for a probability of zero, so that a person can overturn it
# Where people differ, the population's curves partly reflect who meets which values, such as who
# shops where prices are low. So any share of them may hold within one person.
_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_CLEAR_GAIN = 3.0  # in log-likelihood, odds of 20 to 1
_CORRELATION = 0.5  # of rows in one situation: a taste for it is as likely as a general leaning
_COPIES = 16  # of a row whose gaps are drawn


class History(NamedTuple):
    """The rows that bear on one node."""

    parents: list[Variable]
    """The node's own."""
    columns: Columns
    weights: Floats
    who: list[Variable]
    """The variable that says whose row each is; none if they are one person's."""
    drifts: bool
    """Whether the rows are to choose how fast a leaning fades."""

    def grouped(self, labels: list[Variable]) -> tuple[offsets.Groups, Ints]:
        """By person and by these labels; and the place of each group among all combinations."""
        places = np.zeros(len(self.weights), np.int64)
        for label in (*self.who, *labels):
            places = places * len(label.states) + self.columns[label.name].codes
        seen, members = np.unique(places, return_inverse=True)
        return offsets.Groups(members, self.weights, len(seen)), seen

    def added(self, part: Additive, labels: list[Variable], seen: Ints, values: Floats) -> Additive:
        """With these values for the groups that were `seen`."""
        axes = [*self.who, *labels]
        shape = [*(len(axis.states) for axis in axes), len(part.bias)]
        checks.fits_in_memory(8 * math.prod(shape), "everyone's own offsets")
        full = np.zeros(shape)
        full.reshape(-1, len(part.bias))[seen] = values
        if not axes:
            return Additive(part.bias + full, part.terms)
        return part.plus(Additive(0 * part.bias, (Term([axis.name for axis in axes], full),)))


def personalise(
    net: N,
    history: Frame,
    adapt: Names,
    by: str | None,
    strength: float | None,
    decay: float | None,
) -> N:
    """See `Network.personalise`."""
    drifts, record, origin = decay is None and by is None, net.record, origin_of(net)
    if decay not in (None, 1):
        decay = checks.number(decay, "decay", 0, 1, strict=True)
    chosen = [net.variables[v] for v in net.positions(net.variables if adapt is None else adapt)]
    person, weights = _people(net, history, by, decay or 1.0)
    if person is not None:
        net = net.replace(person)
    if strength is not None:
        if person is not None:
            free = filter(priors.is_free, map(net.distribution, chosen))
            net = net.replace(*(node.with_parent(person.variable) for node in free))
        net = net.with_report(Report("personalise", details=origin))  # for the update to pass on
        return update_network(net, history, 1.0, strength, _all_but(net, chosen), weights)

    # Compact tables keep their form, which has no place for an offset.
    compact = [n for n in chosen if not isinstance(net.distribution(n), Table | Softmax | Numeric)]
    if compact and person is None:
        net = update_network(net, history, 1.0, _STRENGTH, _all_but(net, compact), weights)
        chosen = [name for name in chosen if name not in compact]
    net = with_new_states(net, history, _all_but(net, chosen), _STRENGTH)
    table = as_counts(open_table(history))
    dataset = encode(table, net.domain, weights=weights, indicators=net.indicators)
    chunks = dataset.chunks
    if chunks.total(completions.uncertain, net.parent_indices).any():
        chunks = chunks.map(completions.drawn, net, 1 / _COPIES, 0)
    who = [] if person is None else [person.variable]
    cases = Cases(dataset)
    learned, _ = priors.to_learn(net, _all_but(net, chosen), cases.hidden)
    nodes = [_adapted(net, v, chunks, who, drifts) for v in learned]
    report = Report("personalise", rows=dataset.rows, notes=dataset.notes, details=origin)
    adapted = with_observed_ranges(net.replace(*nodes), net, learned, dataset.chunks)
    if person is not None:
        adapted = recorded(adapted, cases, record)
    # For one person the record stays `edited`: two tables lie behind the terms, in unknown shares.
    return adapted.with_report(report)


def _all_but(net: BayesNet, names: list[str]) -> list[str]:
    return [name for name in net.variables if name not in names]


def _people(
    net: BayesNet, history: Frame, by: str | None, decay: float
) -> tuple[Table | None, Floats | None]:
    """A node for who the person is, and weights that fade within each person's rows."""
    if by is None:
        if decay == 1:
            return None, None
        return None, decay ** np.arange(len(read_table(history)), dtype=np.float64)[::-1]
    name = find_column(by, column_names(history))
    if name in net.variables:
        raise ModelError(f"{name!r} is already a variable of the network; use update for its rows")
    # A variable needs one state to start from. Extending it keeps ids that are numbers as labels.
    (found,) = extend(history, [Variable(name, ("\0",), learned=True)])
    if len(found.states) == 1:
        raise DataError(f"column {name!r} names nobody")
    person = replace(found, states=found.states[1:])
    (codes,) = encode(history, [person]).collect().codes
    order = np.argsort(codes, kind="stable")
    later = np.empty(len(codes))
    later[order] = np.searchsorted(codes[order], codes[order], "right") - np.arange(len(codes)) - 1
    node = Table.from_counts(name, person, np.bincount(codes[codes >= 0]))
    return node, None if decay == 1 else decay**later


def _adapted(
    net: BayesNet, v: int, chunks: Chunks[Rows], who: list[Variable], drifts: bool
) -> Distribution:
    node = net.distributions[v]
    parents = net.parent_variables(node.name)
    family = [*who, *parents, node.variable]
    rows = completions.family(chunks, net, [net.index(member.name) for member in family])
    if not len(rows):
        return node
    history = History(
        parents, columns_of(family, rows.codes, rows.numbers), rows.cases, who, drifts
    )
    node = _number(node, history) if isinstance(node, Numeric) else _label(node, history)
    if not isinstance(node, Softmax | Numeric) or not parents:
        return node
    # Any other difference, such as in the response to a number, must show clearly in new rows.
    found = learn_node(
        node.variable, family[:-1], history.columns, rows.cases, base=node, pairs=bool(who)
    )
    gain = (found.baseline - found.loss) * rows.cases.sum()
    return found.distribution if gain > _CLEAR_GAIN else node


def _label(node: Distribution, history: History) -> Distribution:
    """With each person's leaning towards the states, and then their own ways with each label."""
    parents, codes = history.parents, history.columns[node.name].codes
    scores = _leaning(_scores_of(node, parents), codes, history)
    if not history.who and not isinstance(node, Softmax):
        counts = np.zeros(node.shape(parents))
        cells = tuple(history.columns[name].codes for name in (*node.parents, node.name))
        np.add.at(counts, cells, history.weights)
        table = np.exp(arrays.log_softmax(scores.table(parents)))
        counts += offsets.dirichlet_strength(table, counts) * table
        return Table.from_counts(node.name, node.variable, counts, node.parents)

    labels = [parent for parent in parents if not parent.numeric]
    present = scores(history.columns)
    for label in labels:
        if math.prod(len(v.states) for v in (*history.who, label, node.variable)) <= _LARGEST_TERM:
            groups, seen = history.grouped([label])
            further = offsets.further_scores(present, codes, groups, 1 / len(labels))
            if further is not None:
                scores = history.added(scores, [label], seen, further)
                present += further[groups.members]
    names = [parent.name for parent in (*history.who, *parents)]
    cases = history.weights.sum() + _STRENGTH
    return Softmax(node.name, node.variable, scores.terms, names, scores.bias, cases=cases)


def _scores_of(node: Distribution, parents: list[Variable]) -> Additive:
    if isinstance(node, Softmax):
        return node.scores
    logs = np.log(np.maximum(node.dense(parents), _TRACE))
    if not parents:
        return Additive(logs)
    return Additive(np.zeros(len(node.states)), (Term(node.parents, logs),))


def _leaning(scores: Additive, codes: Array, history: History) -> Additive:
    people, seen = history.grouped([])
    present = scores(history.columns)
    if history.drifts:
        recency = offsets.recency(present, codes, people.weights)
        people = people._replace(weights=people.weights * recency)
    has_curves = any(parent.numeric for parent in history.parents)
    if history.parents and not has_curves:
        # Rows of one situation tell less of a general leaning than as many of different ones.
        situations, _ = history.grouped(history.parents)
        repeats = np.bincount(situations.members, situations.weights)[situations.members]
        design_effects = 1 + _CORRELATION * np.maximum(repeats - 1, 0)
        people = people._replace(weights=people.weights / design_effects)
    shares = _SHARES if has_curves else (1.0,)
    share, shifts = offsets.personal_scores(present, codes, people, shares)
    return history.added(scores.affine(0, share), [], seen, shifts)


def _number(node: Numeric, history: History) -> Numeric:
    """With each person's own level, and the spread that is left around those levels."""
    codes, numbers = history.columns[node.name]
    people, seen = history.grouped([])
    people = people._replace(weights=people.weights * (codes == 0))
    if not people.weights.any():
        return node
    node = node.covering(history.columns)
    means, sds = node.latent(history.columns)
    # The latent point of a value is taken to be the middle of its interval, or the likeliest part
    # of an atom that is far longer than a deviation.
    low, high = (node.scale or IDENTITY).interval(np.nan_to_num(np.asarray(numbers)))
    inset = np.minimum((high - low) / 2, sds)
    errors = np.clip(means, low + inset, high - inset) - means
    shifts, factor = offsets.number_offsets(errors, sds, people)
    names = [parent.name for parent in (*history.who, *history.parents)]
    cases = people.weights.sum() + _STRENGTH
    if isinstance(node, Normal):
        levels = history.added(Additive(np.zeros(1)), [], seen, shifts[:, None]).table(history.who)
        intercept = np.add.outer(levels[..., 0], node.intercept)
        own = (factor * node.sd, *node.slopes.values())
        sd, *slopes = (array[None] if history.who else array for array in own)
        return Normal(node.variable, intercept, sd, dict(zip(node.slopes, slopes)), names, cases)
    mean = history.added(node.mean, [], seen, shifts[:, None])
    return node.changed(parents=names, mean=mean, cases=cases).widened(np.log(factor))
