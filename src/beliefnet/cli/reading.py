"""The options that say how to read a table, shared by every command that reads one."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from beliefnet.cli.common import writable

if TYPE_CHECKING:
    from beliefnet.data.source import Source

Reader: TypeAlias = "Callable[[Path], Source]"
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        help="A .csv, .tsv, .jsonl, .parquet or .xlsx file; by default CSV on standard output.",
        callback=writable,
    ),
]


def _option(
    kind: Any, flags: str, text: str, metavar: str | None = None, hidden: bool = False
) -> Any:
    option = typer.Option(
        flags,
        help=text,
        metavar=metavar,
        show_default=False,
        rich_help_panel="Reading tables",
        hidden=hidden,
    )
    return Annotated[kind | None, option]


_OPTIONS = {
    "header": _option(bool, "--header/--no-header", "Whether the first row names the columns."),
    "gap": _option(
        list[str], "--gap", "More text that means 'not observed', as ? and NA do.", "TEXT"
    ),
    "not_gap": _option(
        list[str], "--not-gap", "Text such as NA that is a label after all.", "TEXT"
    ),
    "separator": _option(str, "--separator", "The character between cells, or 'tab'.", "CHAR"),
    "decimal": _option(str, "--decimal", "The decimal mark: '.' or ','.", "CHAR"),
    "day_first": _option(bool, "--day-first/--month-first", "How to read 03/04/2024."),
    "fold_case": _option(bool, "--fold-case/--keep-case", "Whether 'Yes' and 'yes' are one label."),
    "weighting": _option(
        str, "--weighting", "counts or survey; by default the weights' values tell.", "KIND"
    ),
    "encoding": _option(str, "--encoding", "The encoding of text, such as cp1250.", "NAME"),
    "sheet": _option(str, "--sheet", "The sheet of a workbook.", "NAME"),
    "memory": _option(str, "--memory", "The memory budget for data; 1GB by default.", "SIZE"),
    "scheduler": _option(str, "--scheduler", "Work on this Dask cluster.", "ADDRESS"),
}
# A command without --weights does not offer --weighting, but a script may pass it to every command.
_WITHOUT_WEIGHTS = _OPTIONS | {"weighting": _option(str, "--weighting", "", hidden=True)}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options. Its parameter `source` gets a `Reader` that has them."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        options = {name: arguments.pop(f"reading_{name}") for name in _OPTIONS}

        added, removed = options.pop("gap") or [], options.pop("not_gap") or []

        def source(path: Path) -> "Source":
            from beliefnet.data.source import Source

            gaps = [gap for gap in (*Source.gaps, *added) if gap not in removed]
            return Source(path, gaps=gaps, **options)

        command(**arguments, source=source)

    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "source"]
    offered = _OPTIONS if any(p.name == "weights" for p in own) else _WITHOUT_WEIGHTS
    added = [
        inspect.Parameter(f"reading_{name}", keyword, default=None, annotation=annotation)
        for name, annotation in offered.items()
    ]
    parameters = [parameter.replace(kind=keyword) for parameter in own] + added
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options
