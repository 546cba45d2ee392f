"""`beliefnet fit`: new numbers for a model of any kind."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from beliefnet.cli.common import (
    Checkpoint,
    Data,
    Json,
    ModelOutput,
    ModelPath,
    Restarts,
    Sequence,
    Time,
    Weights,
    chosen,
    flag_of,
    load_as,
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
    fixed: Annotated[
        list[str] | None,
        _repeated("VAR", "Keep this variable's numbers, or this part."),
    ] = None,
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
    sequence: Sequence = None,
    time: Time = None,
    columns: Annotated[
        list[str] | None, _repeated("COL", "A column that a model over time observes.", "--column")
    ] = None,
    checkpoint: Checkpoint = None,
    json: Json = False,
) -> None:
    """Learn the numbers of a model of any kind from DATA, keeping its structure."""
    from beliefnet import formats
    from beliefnet.optimize import checkpoints

    loaded: Any = load_as(model)
    if output:
        formats.check_holds(output, loaded.kind)
    for declaration in hidden or []:
        loaded = _verb(loaded, "with_hidden", model)(*parse_hidden(declaration))
    verb = _verb(loaded, "update" if update else "fit", model)
    options = chosen(method=method, max_iter=max_iter, tol=tol, restarts=restarts, seed=seed)
    options |= chosen(prior=prior, weights=weights, fixed=fixed, missing=missing)
    options |= chosen(decay=decay, strength=strength, sequence=sequence, time=time, columns=columns)
    _check_applies(options, verb, loaded, update)
    if missing:
        options["missing"] = _parse_missing(missing, loaded.variables)

    with checkpoints.checkpoint(checkpoint):
        fitted = verb(source(data), **options)
    if output:
        fitted.save(output)
    if json:
        print_json(fitted.report.to_dict())
    else:
        print(*filter(None, [_trace(fitted.report.trace), fitted.report]), sep="\n")
    note(f"saved {output}" if output else "the fitted model was not saved; name a file with -o")


def _verb(loaded: Any, name: str, path: Path) -> Any:
    if not hasattr(loaded, name):
        done = {"fit": "fitted", "update": "updated", "with_hidden": "given a hidden variable"}
        raise BeliefnetError(
            f"{path} holds a model of kind {loaded.kind!r}, which cannot be {done[name]}"
        )
    return getattr(loaded, name)


def _check_applies(options: dict[str, Any], verb: Any, loaded: Any, update: bool) -> None:
    """Refuse by its flag an option that Python would refuse by its keyword."""
    for key in sorted(options.keys() - inspect.signature(verb).parameters.keys()):
        how = ""
        if hasattr(loaded, "update"):
            how = " with --update" if update else " without --update"
        raise BeliefnetError(f"{flag_of(key)} does not apply to kind {loaded.kind!r}{how}")


def _parse_missing(pairs: list[str], names: tuple[str, ...]) -> dict[str, list[str]]:
    missing: dict[str, list[str]] = {}
    for pair in pairs:
        name, cause = split_pair(pair, names)
        missing.setdefault(name, []).extend([cause] if cause in names else cause.split(","))
    return missing


def _trace(trace: tuple[float, ...]) -> str:
    """The first few steps, ever fewer of the later ones, and the last."""
    last = len(trace)
    steps = sorted({round(last ** (i / _TRACE_LINES)) for i in range(_TRACE_LINES + 1)})
    rows = [(step, f"{trace[step - 1]:,.3f}") for step in steps if last > 1]
    return text.columns([("step", "objective"), *rows]) if rows else ""
