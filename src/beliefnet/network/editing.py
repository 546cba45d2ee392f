"""Changes to a network's graph: names, removals, hidden variables, and models of missingness."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TypeVar

import numpy as np

from beliefnet.core import arrays, checks, graph
from beliefnet.core.errors import ModelError, listing
from beliefnet.core.types import Floats, Names
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Term
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution, States, variable_of
from beliefnet.graphical.normal import LOG_OF_ZERO, Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.graphical.table import Table
from beliefnet.network.directions import was_searched

N = TypeVar("N", bound=BayesNet)


def renamed(net: N, names: Mapping[str, str]) -> N:
    names = {old: variable_of(new, [0]).name for old, new in names.items()}

    def new(name: str) -> str:
        return names.get(name, name)

    nodes = [node.renamed(names) for node in net.distributions]
    indicators = {new(watched): new(flag) for watched, flag in net.indicators.items()}
    twin = type(net)(nodes, net.name).with_indicators(indicators)
    twin = twin.with_record(net.record and net.record.renamed(names))
    if net.report is None:
        return twin
    details = dict(net.report.details)
    if "target" in details:
        details["target"] = new(details["target"])
    if "directed" in details:
        details["directed"] = [list(map(new, arc)) for arc in details["directed"]]
    return twin.with_report(replace(net.report, details=details))


def without(net: N, names: Names) -> N:
    """Each is summed out, children before parents. Those above no other variable just go."""
    gone = set(net.positions(names))
    needed = graph.reachable(net.parent_indices, set(range(len(net.domain))) - gone)
    order = reversed(graph.topological_order(net.parent_indices))
    inner = [net.variables[v] for v in order if v in gone and v in needed]
    net = _dropped(net, {net.variables[v] for v in gone - needed}, {})
    for name in inner:
        net = _dropped(net, {name}, _summed_out(net, name))
    return net


def _dropped(net: N, names: set[str], changed: Mapping[str, Distribution]) -> N:
    """Without these variables, and with the `changed` nodes in place of their children."""
    if not names:
        return net
    nodes = [changed.get(node.name, node) for node in net.distributions if node.name not in names]
    indicators = {a: b for a, b in net.indicators.items() if names.isdisjoint((a, b))}
    twin = type(net)(nodes, net.name).with_indicators(indicators)
    twin = twin.with_record(None if changed else net.record)
    if net.report is None:
        return twin
    details = dict(net.report.details)
    if "directed" in details:
        details["directed"] = [arc for arc in details["directed"] if names.isdisjoint(arc)]
    if details.get("target") in names:  # its measures go too, but the graph was still made for it
        measures = ("target", "baseline", "validation")
        details = {key: value for key, value in details.items() if not key.startswith(measures)}
        details["target_removed"] = True
    return twin.with_report(replace(net.report, details=details))


def _summed_out(net: BayesNet, name: str) -> dict[str, Distribution]:
    """Its children as tables without it."""
    v, children = net.index(name), net.positions(net.children(name))
    if any(net.domain[u].numeric for c in (v, *children) for u in (c, *net.parent_indices[c])):
        raise ModelError(
            f"{name!r} can be summed out only among labels; remove {listing(net.children(name))} "
            "too, or learn again with ignore="
        )
    tables, _, _ = _reversed(net, v, children)
    return tables


def with_arcs_reversed(net: N, name: str, children: Names) -> N:
    """The same joint distribution of labels, in which these children of `name` are its parents.

    One stays a child if it descends from another that does.
    """
    v, wanted = net.index(name), set(net.positions(children))
    below = graph.children_of(net.parent_indices)
    later = graph.reachable(below, set(below[v]) - wanted)
    tables, parents, own = _reversed(net, v, set(below[v]) - later)
    node = Table(name, net.domain[v], own, [net.variables[u] for u in parents])
    return net.replace(node, *tables.values())


def _reversed(
    net: BayesNet, v: int, chosen: Collection[int]
) -> tuple[dict[str, Distribution], list[int], Floats]:
    """Reverse the arcs from `v` to the chosen children in turn (Shachter, 1986).

    The result is their tables without it, its new parents, and its table given those.
    """
    children = [c for c in graph.topological_order(net.parent_indices) if c in chosen]
    # `own` is its table given `above`, which gains each child and that child's parents.
    above, own = list(net.parent_indices[v]), net.table(net.variables[v])
    tables: dict[str, Distribution] = {}
    for c in children:
        child, family = net.domain[c], [*net.parent_indices[c], c]
        parents = list(dict.fromkeys(u for u in (*family[:-1], *above) if u != v))
        axes = [*parents, c, v]
        arrays.check_table_size(child.name, (len(net.all_states[u]) for u in axes))
        first, second = ([axes.index(u) for u in scope] for scope in ([*above, v], family))
        joint = np.einsum(own, first, net.table(child.name), second, list(range(len(axes))))
        tables[child.name] = Table(
            child.name, child, joint.sum(axis=-1), [net.variables[u] for u in parents]
        )
        above, own = axes[:-1], arrays.normalised(joint)
    return tables, above, own


def with_hidden(net: N, name: str, states: int | States, children: Names) -> N:
    labels = range(checks.whole(states, "states", 1)) if isinstance(states, Real | int) else states
    hidden = variable_of(name, labels)
    if hidden.name in net.variables:
        raise ModelError(f"the network already has a variable {name!r}")
    size = len(hidden.states)
    below = (net.distributions[v].with_parent(hidden) for v in net.positions(children))
    return net.replace(Table(hidden.name, hidden, np.full(size, 1 / size)), *below)


def with_missingness(net: N, missing: Mapping[str, Names]) -> N:
    """With an indicator of whether each of these is observed, given what that depends on."""
    if not isinstance(missing, Mapping):
        raise ModelError(
            'missing must map a variable to what its absence depends on: {"income": ["income"]}'
        )
    nodes, indicators = [], dict(net.indicators)
    for key, causes in missing.items():
        name = net.variable(key).name
        flag = indicators.setdefault(name, f"{name} observed")
        if flag in net.variables and name not in net.indicators:
            raise ModelError(f"the indicator of {name!r} cannot be added: {flag!r} exists")
        parents = checks.names(causes)
        states = net.variable(flag) if flag in net.variables else ("missing", "observed")
        nodes.append(_coin(flag, states, [net.variable(parent) for parent in parents]))
    twin = net.replace(*nodes).with_indicators(indicators)
    if net.report is None or not was_searched(net):
        return twin
    # What a search left open stays so, and the new arcs are the user's word.
    flags = {node.name for node in nodes}
    directed = [arc for arc in net.report.details.get("directed", ()) if arc[1] not in flags]
    directed += [[parent, node.name] for node in nodes for parent in node.parents]
    details = net.report.details | {"directed": directed}
    return twin.with_report(replace(net.report, details=details))


def _coin(name: str, states: States, parents: Sequence[Variable]) -> Distribution:
    """Two states at even odds: a table, or a logistic regression if any parent is a number."""
    names = [parent.name for parent in parents]
    if not any(parent.numeric for parent in parents):
        shape = [*(len(parent.states) for parent in parents), 2]
        arrays.check_table_size(name, shape)
        return Table(name, states, np.full(shape, 0.5), names)
    terms = []
    for parent in parents:
        knots = {parent.name: [0, 1]} if parent.numeric else {}
        terms.append(Term(parent.name, np.zeros((len(parent.states) + len(knots), 2)), knots))
    return Softmax(name, states, terms, names)


def constant(variable: Variable, code: int, number: float) -> Distribution:
    """The node that has no parents and gives this one value."""
    chosen = np.arange(len(variable.states)) == code
    if not variable.numeric:
        return Table(variable.name, variable, chosen)
    if not variable.words:
        return Normal(variable, number, sd=0)
    scores = Additive(np.where(chosen, 0, LOG_OF_ZERO))
    return Numeric(variable.name, variable, (), number, LOG_OF_ZERO, word_scores=scores)
