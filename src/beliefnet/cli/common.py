"""Arguments and output that several commands share."""

import csv
import json
import sys
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError, require

M = TypeVar("M")

OUTPUTS = "outputs"  # in a context's `meta`: each output file, by the name of its parameter
REVISED = "revised"  # likewise, the name of the parameter that saves a model

_FLAGS = {
    "required": "require",
    "forbidden": "forbid",
    "tiers": "tier",
    "columns": "column",
    "regressors": "regressor",
    "covariates": "covariate",
    "seasons": "season",
}


def writable(
    context: typer.Context, parameter: typer.CallbackParam, path: Path | None
) -> Path | None:
    """The callback of every output file, so that a long job fails before the work and not after."""
    if path is not None:
        files.check_writable(path)
        context.meta.setdefault(OUTPUTS, {})[parameter.name] = Path(path)
    return path


def model_output(kind: str, text: str, *flags: str) -> Any:
    """An option that names a file for a model of this kind, by default `--output`."""

    def check(context: typer.Context, parameter: typer.CallbackParam, path: Path | None) -> Any:
        if path is not None:
            from beliefnet.formats import check_holds

            check_holds(path, kind)
            context.meta[REVISED] = parameter.name
        return writable(context, parameter, path)

    return typer.Option(*(flags or ("--output", "-o")), metavar="FILE", help=text, callback=check)


Texts = list[str] | None
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
ModelOutput = Annotated[Path | None, model_output("network", "Where to save the model.")]
Data = Annotated[Path, typer.Argument(help="A table, a glob or a folder.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COL", help="A column to leave out.")]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="Copy only these columns of the input, such as an id."),
]
Weights = Annotated[str | None, typer.Option(metavar="COL", help="A column of row weights.")]
Sequence = Annotated[
    str | None, typer.Option(metavar="COL", help="For a model of time: each row's sequence.")
]
Time = Annotated[
    str | None, typer.Option(metavar="COL", help="For a model of time: what orders the rows.")
]
Restarts = Annotated[int | None, typer.Option(min=0, help="The number of starting points.")]
Checkpoint = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Save progress here, and resume from it if it exists.",
        callback=writable,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Given = Annotated[
    list[str] | None,
    typer.Option(
        metavar="VAR=VALUE",
        help="Evidence: a state, a number, or a range such as 170..180. "
        "Repeat a variable to allow several states.",
    ),
]


def _picture_path(context: typer.Context, parameter: typer.CallbackParam, path: Path | None) -> Any:
    """Refuse an unknown format, or a missing extra, before the work."""
    if path is not None:
        from beliefnet.views.picture import check_path

        check_path(path)
        require("matplotlib", "viz")
    return writable(context, parameter, path)


Plot = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=_picture_path, help="Draw it: .svg, .png or .html."),
]


def save_plot(result: object, path: Path | None) -> None:
    """Carry out a `Plot` option."""
    if path is not None:
        from beliefnet.views import draw

        draw(result).save(path)


def load_as(path: Path, *kinds: type[M]) -> M:
    """Load a model that must be of one of these kinds; by default, any but an influence diagram."""
    from beliefnet.storage import load

    model = load(path)
    if model.kind == "influence-diagram" and not isinstance(model, kinds):
        raise BeliefnetError(
            f"{path} holds an influence diagram, which this cannot use. `beliefnet decide` solves "
            "it, and with --network FILE saves the network in which the best policies are followed"
        )
    if kinds and not isinstance(model, kinds):
        raise BeliefnetError(f"{path} holds a model of kind {model.kind!r}, which this cannot use")
    return model


def split_pair(text: str, names: tuple[str, ...]) -> tuple[str, str]:
    """Split NAME=VALUE, where both sides may hold an equals sign: `class=<=50K`."""
    cuts = [i for i, character in enumerate(text) if character == "="]
    if not cuts:
        raise BeliefnetError(f"expected NAME=VALUE, not {text!r}")
    cut = max((i for i in cuts if text[:i] in names), default=cuts[0])
    return text[:cut], text[cut + 1 :]


def parse_list(text: str) -> list[str]:
    """Names with commas between them. One that holds a comma stands in double quotes."""
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])


def parse_arcs(texts: Texts, flag: str) -> list[list[str]]:
    for text in texts or []:
        if len(parse_list(text)) != 2:
            raise BeliefnetError(f"expected {flag} PARENT,CHILD, not {text!r}")
    return list(map(parse_list, texts or []))


def parse_given(pairs: list[str] | None, names: tuple[str, ...]) -> dict[str, Any]:
    """`--given` as the `given=` of a query. A repeated variable becomes a list of states."""
    states: dict[str, list[str]] = {}
    for pair in pairs or []:
        name, state = split_pair(pair, names)
        states.setdefault(name, []).append(state)
    return {name: allowed[0] if len(allowed) == 1 else allowed for name, allowed in states.items()}


def parse_hidden(declaration: str) -> tuple[str, int, list[str]]:
    """`--hidden` as a name, a number of states, and children."""
    name, rest = split_pair(declaration, ())
    states, _, children = rest.partition(":")
    if not (states.isdecimal() and len(states) < 6 and children):
        raise BeliefnetError(f"expected --hidden NAME=STATES:CHILD,CHILD, not {declaration!r}")
    return name, int(states), parse_list(children)


def chosen(**options: Any) -> dict[str, Any]:
    """The options that the user gave, so that the others keep their defaults in Python."""
    return {name: value for name, value in options.items() if value not in (None, [])}


def specified(options: dict[str, Any]) -> dict[str, Any]:
    """Those of the options of `learn` that ask for something."""
    unset: tuple[Any, ...] = None, "auto", (), [], {}
    return {name: value for name, value in options.items() if value not in unset}


def flag_of(option: str) -> str:
    """How the command line spells an option of Python."""
    return "--" + _FLAGS.get(option, option).replace("_", "-")


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def note(message: object) -> None:
    """Tell the user something on standard error, apart from the result."""
    print(message, file=sys.stderr)
