"""Whether options are set or observed, and what is held fixed when they are set."""

import math
from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from beliefnet.core import arrays, graph
from beliefnet.core.labels import is_gap, is_several
from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Column, columns_of
from beliefnet.graphical.table import Table
from beliefnet.inference.evidence import Given
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network import directions
from beliefnet.network.advice.advisable import Advisable
from beliefnet.network.advice.mixed import SCREENING, Scores
from beliefnet.network.queries import Memory

_FEWEST_CONTEXTS, _MOST_CONTEXTS = 256, 4096  # to average over
_MOST_ROWS = 1 << 18  # contexts times options
_ROUGH = Effort(samples=32)  # for each context, in one of many versions
_ATTRIBUTE_DRAWS = 16_384
_ATTRIBUTE = 0.7  # the share of a variable's variance, which leaves too little overlap to adjust

# For each network, whether one variable is an attribute of another. Finding out takes many draws.
_attributes: WeakKeyDictionary[Advisable, dict[tuple[str, str], bool]] = WeakKeyDictionary()


class Setting(NamedTuple):
    """How the options are set. With no `causes`, they are only observed."""

    causes: tuple[str, ...] = ()
    adjusted: tuple[str, ...] = ()
    """What is taken to come before them."""
    roots: tuple[Table, ...] = ()
    """If that is just their parents, so that cutting those arcs will do: the causes, cut."""
    notes: tuple[str, ...] = ()
    moot: str = ""
    """If the search left them no effect, which does not show that they have none: what to do."""

    @property
    def is_averaged(self) -> bool:
        """Whether an option's answer is an average over the `adjusted` variables."""
        return bool(self.adjusted) and not self.roots


def setting(
    net: Advisable, options: list[str], goals: list[str], given: Given, by: str, memory: Memory
) -> Setting:
    """With `by="auto"`, set the options that can cause the outcome and may be confounded."""
    known = [net.variable(name).name for name, value in given.items() if not is_gap(value)]
    fixed = {name for name in known if not is_several(given.get(name))}
    if by == "auto":
        causes = [name for name in options if _is_choice(net, name, goals, known)]
    else:
        causes = options if by == "intervention" else []
    if not causes:
        how = Setting()
    elif directions.unsettled(net, causes, goals):
        how = _by_averaging(net, causes, goals, {*options, *fixed})
        if by == "auto" and not how.adjusted:
            how = Setting()
    else:
        adjusted = _in_order(net, _parents(net, causes) - {*options, *fixed})
        how = Setting(tuple(causes), adjusted, _roots(net, causes, given, memory))
    if not directions.was_searched(net):
        return how
    held = net.positions(sorted(fixed.union(how.adjusted) - {*options, *goals}))
    linked = graph.d_connected(net.parent_indices, net.positions(options), held)
    if linked.isdisjoint(net.positions(goals)):
        return how._replace(moot=_no_effect_kept(options[0], goals[0], how))
    return how


def _parents(net: Advisable, names: Iterable[str]) -> set[str]:
    return {parent for name in names for parent in net.parents(name)}


def _roots(net: Advisable, causes: list[str], given: Given, memory: Memory) -> tuple[Table, ...]:
    """With no arcs into them. A state that the evidence rules out stays so."""
    marginals = net.query(causes, given, memory=memory).items()
    return tuple(Table(name, net.variable(name), list(p.values())) for name, p in marginals)


def _by_averaging(net: Advisable, causes: list[str], goals: list[str], fixed: set[str]) -> Setting:
    """A choice comes before its outcome, and is taken to come after all else that it goes with."""
    neighbours = {other for _, other in directions.unsettled(net, causes, goals)} - {*goals}
    below = neighbours.intersection(child for name in causes for child in net.children(name))
    earlier = neighbours | _parents(net, [*causes, *below])
    adjusted = _without_attributes(net, causes, _in_order(net, earlier - fixed - {*goals}))
    doubt = directions.doubt_of_directions(net, causes, goals)
    note = f"{doubt}; what is adjusted for is taken to come before the choice"
    return Setting(tuple(causes), adjusted, notes=(note,) if adjusted else ())


def _no_effect_kept(option: str, goal: str, how: Setting) -> str:
    advice = (
        f"the search kept no effect of {option!r} on {goal!r}, so every option gets the same "
        f"outcome here. A small effect may still be real: learn again with "
        f"required=[{(option, goal)!r}] (--require), or estimate it with `effect`"
    )
    if how.adjusted:
        advice += ". To rank people or situations, ask by conditioning"
    return advice


def _is_choice(net: Advisable, name: str, goals: list[str], known: list[str]) -> bool:
    if directions.unsettled(net, [name], goals):
        return True
    if not net.parents(name):
        return False
    v, ends = net.index(name), net.positions(goals)
    below = graph.reachable(graph.children_of(net.parent_indices), [v])
    if below.isdisjoint(ends):
        # A search drops a weak arc, so its graph rules out only a cause that follows the outcome.
        follows = not graph.reachable(net.parent_indices, [v]).isdisjoint(ends)
        if follows or not directions.was_searched(net):
            return False
    # What has already had its consequences is a person or a situation.
    return below.isdisjoint(net.positions([other for other in known if other != name]))


def _in_order(net: Advisable, names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=net.index))


def _without_attributes(
    net: Advisable, causes: list[str], names: tuple[str, ...]
) -> tuple[str, ...]:
    """An item's genre or price comes with the item, and cannot be held fixed."""
    known = _attributes.setdefault(net, {})
    pairs = list(product(names, causes))
    if not known.keys() >= {*pairs}:
        drawn = net.mixed.draws(net.mixed.case({}), _ATTRIBUTE_DRAWS)
        columns = columns_of(net.domain, drawn.codes, drawn.numbers)
        known.update({(a, b): _explained(columns[a], columns[b]) >= _ATTRIBUTE for a, b in pairs})
    return tuple(name for name in names if not any(known[name, cause] for cause in causes))


def _explained(column: Column, label: Column) -> float:
    """The correlation ratio of a number, or Goodman and Kruskal's tau of a label."""
    sizes = np.bincount(label.codes).clip(1)
    if column.numbers is not None:
        centred = np.nan_to_num(column.numbers - np.nanmean(column.numbers))
        between = np.square(np.bincount(label.codes, centred)) @ (1 / sizes)
        return float(between / (centred @ centred or 1))
    (groups, _), counts = np.unique([label.codes, column.codes], axis=1, return_counts=True)
    rows = len(label.codes)
    within = (np.square(counts) / sizes[groups]).sum() / rows
    alone = np.square(np.bincount(column.codes) / rows).sum()
    return float((within - alone) / (1 - alone or 1))


def standardised(
    net: Advisable,
    ask: Callable[..., Scores],
    offers: Evidence,
    names: tuple[str, ...],
    given: Given,
    effort: Effort | None = None,
) -> Scores:
    """Each offer's score, averaged over what the evidence says of the named variables.

    `effort` is for one of many versions. If contexts have to be drawn, all versions then use the
    same few random numbers.
    """
    places, count = net.positions(names), offers.codes.shape[1]
    size = int(np.clip(_MOST_ROWS // count, _FEWEST_CONTEXTS, _MOST_CONTEXTS))
    arrays.check_table_size("the options", (size, count, len(net.domain)))
    shape = [len(net.all_states[v]) for v in places]
    exact = math.prod(shape) <= size and not any(net.domain[v].numeric for v in places)
    if exact:
        contexts, weights = _combinations(net, places, given)
        effort = effort or Effort()
    else:
        drawn = net.mixed.draws(net.mixed.case(given), _FEWEST_CONTEXTS if effort else size)
        contexts, weights = Evidence(drawn.codes, drawn.numbers), np.ones(drawn.codes.shape[1])
        effort = _ROUGH if effort else SCREENING  # the rows' errors average out
    rows = offers.take(np.arange(count).repeat(len(weights)))
    rows.codes[places] = np.tile(contexts.codes[places], count)
    numeric = [k for k, variable in enumerate(net.numeric) if variable.name in names]
    rows.numbers[numeric] = np.tile(contexts.numbers[numeric], count)

    values, errors = ask(rows, effort=effort)
    values = values.reshape(count, -1)
    shares = weights * ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        shares /= shares.sum(axis=1, keepdims=True)
    scores = (shares * np.nan_to_num(values)).sum(axis=1)
    if exact and errors is None:
        return Scores(scores, None)
    spread = errors.reshape(count, -1) if exact and errors is not None else values - scores[:, None]
    return Scores(scores, np.linalg.norm(shares * np.nan_to_num(spread), axis=1))


def _combinations(net: Advisable, places: list[int], given: Given) -> tuple[Evidence, Floats]:
    """Each combination of these variables' states, and its probability."""
    joint = net.joint([net.variables[v] for v in places], given).probabilities
    rows = net.mixed.case(given).take(np.zeros(joint.size, np.int64))
    rows.codes[places] = np.indices(joint.shape).reshape(len(places), -1)
    return rows, joint.ravel()
