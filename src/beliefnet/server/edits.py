"""Changes by hand to a model's variables, states, arcs and tables."""

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.errors import ModelError, listing
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.decisions.diagram import InfluenceDiagram
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.influence import Decision, Node, Utility
from beliefnet.graphical.table import Table
from beliefnet.network import directions, editing
from beliefnet.network.advice import adjustment
from beliefnet.network.network import Network
from beliefnet.server.changes import Edit
from beliefnet.server.service import MOST_NUMBERS, limit
from beliefnet.server.viewer import Model, nodes_of, table_of


def edited(model: Model | None, edit: Edit, origin: Network | None) -> Model | None:
    """None is the model with no variables. `origin` is the model as it last was a network."""
    if isinstance(model, Network) and (edit.decide or edit.add in ("decision", "utility")):
        _check_narrow(model)
    if edit.add:
        return _assembled(model, [*(nodes_of(model) if model else ()), _new_node(edit)])
    if model is None:
        raise ModelError("there is no model yet")
    name = model.variable(edit.variable).name
    if edit.decide and origin and name in origin.variables and not origin.numeric:
        model = _chosen_last(model, name, origin)
    draft = _Draft(model)
    if edit.states is not None:
        draft.set_states(name, edit.states)
    if edit.parents is not None:
        draft.set_parents(name, edit.parents)
    if edit.rows is not None:
        draft.set_rows(name, edit.rows)
    if edit.decide:
        draft.make_decision(name)
    if edit.remove:
        draft.remove(name)
    changed = _assembled(model, list(draft.nodes.values()))
    return _renamed(changed, {name: edit.name}) if changed and edit.name else changed


def _check_narrow(net: Network) -> None:
    """A diagram needs each node's full table. One that has numbers is refused by the diagram."""
    for node in () if net.numeric else net.distributions:
        if not node.is_tabular(net.parent_variables(node.name)):
            raise ModelError(
                f"{node.name!r} has {len(node.parents)} parents, too many for the full table that "
                "a decision or a utility needs. To rank options with their costs, stop editing, "
                "click the outcome's name and press Choose. For a diagram, leave out some columns "
                "under Data and learn again"
            )


def _chosen_last(model: Model, name: str, origin: Network) -> Model:
    """What `recommend` would adjust for comes before the choice, whichever way its arc was learned.

    As the choice's child, a common cause would pass for one of its effects.
    """
    nodes = {node.name: node for node in nodes_of(model)}
    if not isinstance(nodes[name], Distribution):
        return model
    adjusted = set(_adjusted(origin, name)).intersection(origin.children(name))
    chance = Network((model if isinstance(model, Network) else model.chance).distributions)
    earlier = [child for child in chance.children(name) if child in adjusted]
    if not earlier:
        return model
    turned = editing.with_arcs_reversed(chance, name, earlier)
    nodes |= {own: turned.distribution(own) for own in (name, *chance.children(name))}
    return _assembled(model, list(nodes.values())) or model


def _adjusted(net: Network, name: str) -> tuple[str, ...]:
    """Which open arcs lead to the choice depends on the outcome, so that must be known."""
    target = net.report.details.get("target") if net.report else None
    if target not in (None, name):
        return adjustment.setting(net, [name], [target], {}, "intervention", None).adjusted
    if doubt := directions.doubt_of_directions(net, [name], net.variables):
        raise ModelError(
            f"{doubt}, so a plan could take a cause of {name!r} for its effect. Under Data, make "
            "the outcome that you want the column to predict, and learn again"
        )
    return ()


def assumed(origin: Network | None, after: Model | None, edit: Edit) -> str:
    """What a decision that was made of a learned variable rests on, if the data did not show it."""
    if not (edit.decide and after and origin and edit.variable in origin.variables):
        return ""
    name = edit.name or edit.variable
    effects = [node.name for node in nodes_of(after) if name in node.parents]
    if directions.was_searched(origin) and not effects:
        return f"the search kept no effect of {name!r}, so its options tie until you add an arc"
    doubt = directions.doubt_of_directions(origin, [edit.variable], origin.variables)
    return doubt and f"{doubt}. The plan takes {name!r} to be a cause of {listing(effects)}"


def followed(origin: Network | None, edit: Edit) -> Network | None:
    """The origin, under the name that an edit gives one of its variables."""
    if origin and edit.name and edit.variable in origin.variables:
        return (
            origin if edit.name in origin.variables else origin.rename({edit.variable: edit.name})
        )
    return origin


def _renamed(model: Model, names: dict[str, str]) -> Model | None:
    if isinstance(model, Network):
        return model.rename(names)
    nodes: list[Node] = []
    for node in model.nodes:
        name, parents = names.get(node.name, node.name), [names.get(p, p) for p in node.parents]
        if isinstance(node, Decision):
            nodes.append(Decision(name, node.variable.states, parents))
        elif isinstance(node, Utility):
            nodes.append(Utility(name, node.values, parents))
        else:
            nodes.append(node.renamed(names))
    return _assembled(model, nodes)


def _new_node(edit: Edit) -> Node:
    if edit.add == "utility":
        return Utility(edit.variable, 0.0)
    if edit.add == "decision":
        return Decision(edit.variable, ["no", "yes"])
    return Table(edit.variable, ["no", "yes"], [0.5, 0.5])


def _assembled(old: Model | None, nodes: list[Node]) -> Model | None:
    """A network, until it has a decision or a utility."""
    if not nodes:
        return None
    name = old.name if old else ""
    chance = [node for node in nodes if isinstance(node, Distribution)]
    if len(chance) < len(nodes):
        return InfluenceDiagram(nodes, name, isinstance(old, InfluenceDiagram) and old.forgetting)
    names = {node.name for node in nodes}
    pairs = old.indicators.items() if isinstance(old, Network) else ()
    return Network(chance, name).with_indicators(dict(p for p in pairs if names.issuperset(p)))


class _Draft:
    """A node that is changed becomes a full table. Its children follow its states."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.nodes = {node.name: node for node in nodes_of(model)}

    def set_states(self, name: str, states: list[tuple[str, int | None]]) -> None:
        """A new state has no probability yet, and under it the children are as under the first."""
        node = self.nodes[name]
        old = node.variable
        places = [0 if place is None else place for _, place in states]
        if isinstance(node, Utility) or not set(places) <= set(range(len(old.states))):
            raise ModelError(f"{name!r} has no such states")
        variable = Variable(name, tuple(label for label, _ in states), title=old.title)
        for child in self._children(name):
            if not isinstance(child, Decision):
                table = self._table(child).take(places, axis=child.parents.index(name))
                self._put(child, child.parents, table)
        if isinstance(node, Decision):
            self.nodes[name] = Decision(name, variable, node.parents)
            return
        table = self._table(node)[..., places] * [place is not None for _, place in states]
        self.nodes[name] = Table(name, variable, arrays.normalised(table), node.parents)

    def set_parents(self, name: str, wanted: list[str]) -> None:
        """A new parent makes no difference yet. A table is averaged over one that goes."""
        node = self.nodes[name]
        if isinstance(node, Decision):
            self.nodes[name] = Decision(name, node.variable, wanted)
            return
        table, parents = self._table(node), list(node.parents)
        for gone in set(parents).difference(wanted):
            table = np.average(table, parents.index(gone), self._prior(gone))
            parents.remove(gone)
        for new in (parent for parent in wanted if parent not in node.parents):
            size = len(self._label(self.model.variable(new), name).states)
            limit(table.size * size, MOST_NUMBERS, "entries in this table")
            table = table[..., None, :].repeat(size, axis=-2)
            parents.append(new)
        self._put(node, tuple(parents), table)

    def set_rows(self, name: str, rows: dict[int, list[float]]) -> None:
        node = self.nodes[name]
        if isinstance(node, Decision):
            raise ModelError(f"{name!r} is a decision, which has no table")
        table = self._table(node).copy()
        flat = table.reshape(-1, table.shape[-1])
        for place, row in rows.items():
            if place not in range(len(flat)) or len(row) != flat.shape[1]:
                raise ModelError(f"{name!r} has {len(flat):,} rows of {flat.shape[1]:,} numbers")
            flat[place] = row
        self._put(node, node.parents, table)

    def make_decision(self, name: str) -> None:
        node = self.nodes[name]
        if isinstance(node, Utility):
            raise ModelError(f"{name!r} is a utility, which has no options to choose from")
        self.nodes[name] = Decision(name, node.variable, node.parents)

    def remove(self, name: str) -> None:
        for child in self._children(name):
            self.set_parents(child.name, [parent for parent in child.parents if parent != name])
        del self.nodes[name]

    def _children(self, name: str) -> list[Node]:
        return [node for node in self.nodes.values() if name in node.parents]

    def _prior(self, name: str) -> list[float] | None:
        """In a diagram it may depend on what is decided, so all states count alike."""
        if not isinstance(self.model, Network):
            return None
        return list(self.model.query(name)[name].values())

    def _label(self, variable: Variable, edited: str) -> Variable:
        if variable.numeric:
            raise ModelError(
                f"{edited!r} cannot be changed by hand, since {variable.name!r} is a number. Learn "
                "the model from a table, with the arcs that you require or forbid"
            )
        return variable

    def _table(self, node: Distribution | Utility) -> Floats:
        self._label(node.variable, node.name)
        return table_of(
            node, [self._label(self.nodes[p].variable, node.name) for p in node.parents]
        )

    def _put(self, node: Node, parents: tuple[str, ...], table: Floats) -> None:
        if isinstance(node, Utility):
            self.nodes[node.name] = Utility(node.variable, table[..., 0], parents)
        else:
            self.nodes[node.name] = Table(node.name, node.variable, table, parents)
