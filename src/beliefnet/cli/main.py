"""Finds the command, runs it, and turns a user's mistake into one clear message."""

import importlib
import sys
import warnings
from contextlib import suppress
from typing import Annotated, Any

import typer

import beliefnet
from beliefnet.cli.guard import guarded
from beliefnet.core import files, progress
from beliefnet.core.errors import BeliefnetError, BeliefnetWarning

# Each is the function of that name in the module of that name. Only the one in use is imported.
COMMANDS = (
    "demo",
    "learn",
    "fit",
    "query",
    "predict",
    "forecast",
    "anomalies",
    "evaluate",
    "show",
    "sample",
    "convert",
    "missing",
    "cluster",
    "tree",
    "compare",
    "segment",
    "track",
    "refine",
    "effect",
    "recommend",
    "decide",
    "personalise",
    "explain",
    "serve",
    "workbench",
    "compile",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"beliefnet {beliefnet.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Reasoning under uncertainty. Start with `beliefnet demo`."""


def _note(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"note: {message}", file=sys.stderr)


def run(arguments: list[str]) -> int:
    """Run a command line and return its exit status."""
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
    )
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        module = importlib.import_module(f".{name}", __package__)
        app.command()(guarded(getattr(module, name)))
    try:
        with warnings.catch_warnings(), files.writing("standard output"):
            warnings.simplefilter("default", BeliefnetWarning)  # whatever PYTHONWARNINGS says
            warnings.showwarning = _note
            try:
                app(arguments, prog_name="beliefnet")
            finally:
                sys.stdout.flush()
    except BeliefnetError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        return 1
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def main() -> None:
    progress.talkative = True
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    with suppress(OSError):  # reported by now; Python would try again on exit, with a traceback
        sys.stdout.close()
    sys.exit(status)
