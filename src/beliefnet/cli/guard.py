"""No command's output replaces one of its inputs, or another of its outputs."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import typer

from beliefnet.cli.common import OUTPUTS, REVISED
from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError

_MODELS = ("model", "start", "program")  # the parameters that name a model to build on


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Every path that the callback `writable` has not marked as an output is an input."""

    @wraps(command)
    def checked(context: typer.Context, **arguments: Any) -> None:
        outputs: dict[str, Path] = context.meta.get(OUTPUTS, {})
        _check_distinct([path.resolve() for path in outputs.values() if not files.is_stream(path)])
        for name, output in outputs.items():
            skipped = set(outputs)
            if name == context.meta.get(REVISED):  # a model may replace the one that it came from
                skipped.update(_MODELS)
            inputs = [value for key, value in arguments.items() if key not in skipped]
            files.check_not_input(output, _paths(inputs))
        command(**arguments)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    context = inspect.Parameter("context", kind, annotation=typer.Context)
    own = inspect.signature(command).parameters.values()
    checked.__signature__ = inspect.Signature([context, *own])  # type: ignore[attr-defined]
    return checked


def _check_distinct(places: list[Path]) -> None:
    for place in places:
        if places.count(place) > 1:
            raise BeliefnetError(f"cannot write two different things to {place}")


def _paths(values: list[Any]) -> list[Path]:
    listed = [item for value in values if isinstance(value, list) for item in value]
    return [value for value in values + listed if isinstance(value, Path)]
