"""The generic function with which each module of pictures registers its painters."""

from functools import singledispatch
from typing import Any

from beliefnet.core.errors import BeliefnetError
from beliefnet.views.scene import Scene
from beliefnet.views.style import Figure


@singledispatch
def paint(subject: object, **options: Any) -> Scene | Figure:
    """A graph as a scene, or a chart as a figure, according to the subject's class."""
    raise BeliefnetError(f"there is no picture of a {type(subject).__name__}")


def has_picture(kind: type) -> bool:
    return paint.dispatch(kind) is not paint.dispatch(object)
