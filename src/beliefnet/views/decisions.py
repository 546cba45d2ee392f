"""An influence diagram, and a plan with what following it would bring."""

from beliefnet.decisions.diagram import InfluenceDiagram
from beliefnet.decisions.plan import Plan, amount
from beliefnet.graphical.influence import Decision, Diagram, Utility
from beliefnet.views.cards import TITLE, Arc, Card, card_graph
from beliefnet.views.scene import Point, Scene, paint
from beliefnet.views.style import AMBER, BLUE, GREEN, INK, MUTED, RED

_POINT = 12  # pixels by which a hexagon's ends stand out


class _Square(Card):
    """A decision."""

    def paint(self, scene: Scene, x: float, y: float) -> None:
        frame = len(scene.boxes)
        super().paint(scene, x, y)
        scene.boxes[frame] = scene.boxes[frame]._replace(radius=0)


class _Hexagon(Card):
    """A utility."""

    @property
    def size(self) -> Point:
        width, height = super().size
        return width + 2 * _POINT, height

    def paint(self, scene: Scene, x: float, y: float) -> None:
        width, height = self.size
        left, right, middle = x + _POINT, x + width - _POINT, y + height / 2
        upper = [(x, middle), (left, y), (right, y), (x + width, middle)]
        scene.line([*upper, (right, y + height), (left, y + height), (x, middle)], self.accent)
        scene.text((x + width / 2, y + TITLE / 2), self.title, INK, 12.5, "middle")
        scene.text((x + width / 2, y + height - TITLE / 2), self.note, MUTED, 11, "middle")


@paint.register(InfluenceDiagram)
def diagram(model: InfluenceDiagram) -> Scene:
    return _graph(model, None)


@paint.register(Plan)
def plan(found: Plan) -> Scene:
    scene = _graph(found.diagram, found)
    scene.caption(f"expected utility {amount(found.expected_utility)}")
    if not found.exact:
        scene.caption("the best policies found, not proved best", RED)
    return scene


def _graph(model: Diagram, found: Plan | None) -> Scene:
    cards: list[Card] = []
    arcs = []
    for child, node in enumerate(model.nodes):
        bars = found.marginals.get(node.name, {}) if found else {}
        seen = found is not None and node.name in found.given
        if isinstance(node, Utility):
            note = amount(found.utilities[node.name]) if found else ""
            cards.append(_Hexagon(node.name, note=note, accent=RED))
        elif isinstance(node, Decision):
            cards.append(_Square(node.name, bars, accent=AMBER if seen else GREEN, marked=True))
        else:
            cards.append(Card(node.name, bars, accent=AMBER if seen else BLUE, marked=seen))
        informs = isinstance(node, Decision)
        arcs += [Arc(parent, child, dashed=informs) for parent in model.parent_indices[child]]
    scene = card_graph(cards, arcs, positions=[variable.position for variable in model.domain])
    scene.caption("square: a decision; hexagon: a utility; dashed: known when deciding", MUTED)
    return scene
