"""Reasoning under uncertainty: Bayesian networks, decision trees, models of time, and rules.

The public names are listed in ``__init__.pyi``. Each is imported on first use.
"""

import lazy_loader

from beliefnet.core import notebook as _notebook

__version__ = "0.2.0"


def _notebook_svg(subject: object) -> str | None:
    from beliefnet.views import notebook_svg

    return notebook_svg(subject)


_notebook.svg = _notebook_svg

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
