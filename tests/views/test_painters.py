import importlib
import pkgutil

import beliefnet
from beliefnet.core.model import Drawable
from beliefnet.views.scene import has_picture


def kinds_of(base):
    """The package's classes that descend from `base` and have no descendants themselves."""
    children = [kind for kind in base.__subclasses__() if kind.__module__.startswith("beliefnet")]
    return {leaf for child in children for leaf in kinds_of(child)} or {base}


def test_every_drawable_has_a_picture():
    for module in pkgutil.walk_packages(beliefnet.__path__, "beliefnet."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    kinds = kinds_of(Drawable)
    assert len(kinds) > 15
    assert [kind for kind in kinds if not has_picture(kind)] == []
