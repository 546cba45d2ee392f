import inspect
from typing import Annotated, Any

import typer

from beliefnet.cli.common import (
    Checkpoint,
    Data,
    Json,
    ModelOutput,
    ModelPath,
    Restarts,
    Weights,
    note,
    parse_hidden,
    print_json,
    split_pair,
)
from beliefnet.cli.reading import Reader, reads_tables
from beliefnet.core import text
from beliefnet.core.errors import BeliefnetError

_TRACE_LINES = 12


def _repeated(metavar: str, text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=f"{text} May be repeated.")


@reads_tables
def fit(
    model: ModelPath,
    data: Data,
    source: Reader,
    output: ModelOutput = None,
    method: Annotated[str | None, typer.Option(help="auto, em or gradient.")] = None,
    max_iter: Annotated[int | None, typer.Option(min=1, help="Passes from each start.")] = None,
    tol: Annotated[float | None, typer.Option(min=0, help="Stop at this relative gain.")] = None,
    restarts: Restarts = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For the random starts.")] = None,
    prior: Annotated[
        float | None, typer.Option(min=0, help="The count added to each cell.")
    ] = None,
    weights: Weights = None,
    fixed: Annotated[list[str] | None, _repeated("VAR", "Keep this distribution.")] = None,
    missing: Annotated[
        list[str] | None, _repeated("COL=VAR", "The absence of COL depends on VAR, or on itself.")
    ] = None,
    hidden: Annotated[
        list[str] | None, _repeated("NAME=N:A,B", "Add a hidden parent of A and B, with N states.")
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Add the rows to what a network has already learned.")
    ] = False,
    decay: Annotated[float | None, typer.Option(help="With --update: scale old counts.")] = None,
    strength: Annotated[
        float | None, typer.Option(help="With --update: the cases behind each row of a table.")
    ] = None,
    sequence: Annotated[
        str | None, typer.Option(metavar="COL", help="Names each sequence.")
    ] = None,
    time: Annotated[str | None, typer.Option(metavar="COL", help="Orders the steps.")] = None,
    columns: Annotated[
        list[str] | None, _repeated("COL", "A column that a model over time observes.", "--column")
    ] = None,
    checkpoint: Checkpoint = None,
    json: Json = False,
) -> None:
    """Learn the numbers of a model of any kind from DATA, keeping its structure."""
    from beliefnet import formats
    from beliefnet.optimize import checkpoints
    from beliefnet.storage import load

    loaded: Any = load(model)
    if output:
        formats.check_holds(output, loaded.kind)
    verb = "update" if update else "fit"
    if not hasattr(loaded, verb) or (hidden and not hasattr(loaded, "with_hidden")):
        what = "given a hidden variable" if hidden else "updated" if update else "fitted"
        raise BeliefnetError(
            f"{model} holds a model of kind {loaded.kind!r}, which cannot be {what}"
        )
    asked = {
        "method": method, "max_iter": max_iter, "tol": tol, "restarts": restarts, "seed": seed,
        "prior": prior, "weights": weights, "fixed": fixed, "missing": missing, "decay": decay,
        "strength": strength, "sequence": sequence, "time": time, "columns": columns,
    }  # fmt: skip
    options: dict[str, Any] = {
        key: value for key, value in asked.items() if value not in (None, [])
    }
    accepted = inspect.signature(getattr(loaded, verb)).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in sorted(options.keys() - accepted.keys()):
            how = f" {'with' if update else 'without'} --update" * hasattr(loaded, "update")
            flag = "--" + key.replace("_", "-").replace("columns", "column")
            raise BeliefnetError(f"{flag} does not apply to kind {loaded.kind!r}{how}")
    for declaration in hidden or []:
        loaded = loaded.with_hidden(*parse_hidden(declaration))
    if missing:
        options["missing"] = {}
        for name, cause in (split_pair(pair, loaded.variables) for pair in missing):
            causes = [cause] if cause in loaded.variables else cause.split(",")
            options["missing"].setdefault(name, []).extend(causes)

    with checkpoints.checkpoint(checkpoint):
        fitted = getattr(loaded, verb)(source(data), **options)
    if output:
        fitted.save(output)
    if json:
        print_json(fitted.report.to_dict())
    else:
        print(*filter(None, [_trace(fitted.report.trace), fitted.report]), sep="\n")
    note(f"saved {output}" if output else "the fitted model was not saved; name a file with -o")


def _trace(trace: tuple[float, ...]) -> str:
    """The first few steps, ever fewer of the later ones, and the last."""
    last = len(trace)
    steps = sorted({round(last ** (i / _TRACE_LINES)) for i in range(_TRACE_LINES + 1)})
    rows = [(step, f"{trace[step - 1]:,.3f}") for step in steps if last > 1]
    return text.columns([("step", "objective"), *rows]) if rows else ""
