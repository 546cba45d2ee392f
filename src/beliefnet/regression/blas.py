"""Holding BLAS to one thread."""

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[Any]:
    """The matrices are too small to gain from more, and the count would change results."""
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """It finds those that are loaded now, and SciPy brings one of its own."""
    return ThreadpoolController()
