"""Pictures of models and results. They need the `viz` extra."""

import inspect
from typing import Any

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError
from beliefnet.views import (  # noqa: F401 (painters)
    charts,
    decisions,
    diagrams,
    explanations,
    networks,
    series,
)
from beliefnet.views.picture import Picture
from beliefnet.views.scene import has_picture, paint

_MOST_IN_A_NOTEBOOK = 150  # variables; showing a value should never take long


def draw(subject: object, **options: Any) -> Picture:
    """A picture of a model or a result, to show in a notebook or to `save`.

    - `subject`: the model or the result.
    - `given`, `do`, `interval`: for a network, as in a query.
    - `bars`: False draws a network's names alone.
    - `confidence`: the result of `arc_confidence`, by which to weight a network's arcs.
    - `tables`: the variables whose tables or terms to draw, in place of the graph.
    - `top`: how many terms of each.
    - `depth`: of a tree.
    - `facts`: on which to unroll a program.
    - `variables`: of a dynamic network's result.
    """
    if has_picture(type(subject)):
        _, *allowed = inspect.signature(paint.dispatch(type(subject))).parameters
        checks.keywords(options, allowed, f"a picture of a {type(subject).__name__}")
    case = {name: value for name, value in options.items() if name in ("given", "do", "interval")}
    return Picture(subject, paint(subject, **options), case)


def notebook_svg(subject: object) -> str | None:
    """The picture that a notebook shows unasked, or None to leave it to print the text."""
    model = getattr(subject, "model", subject)
    if len(getattr(model, "variables", ())) > _MOST_IN_A_NOTEBOOK:
        return None
    try:
        return draw(subject).svg()
    except BeliefnetError:  # too large, empty, or the extra is missing
        return None
