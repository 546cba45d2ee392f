"""The part of `beliefnet learn` that learns a model of time."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from beliefnet.cli import common
from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError


def _option(kind: Any, flags: str, metavar: str | None, text: str) -> Any:
    option = typer.Option(
        flags, metavar=metavar, help=text, show_default=False, rich_help_panel="Models of time"
    )
    return Annotated[kind | None, option]


_OPTIONS = {
    "sequence": _option(str, "--sequence", "COL", "Whose row it is: a person, a shop, a sensor."),
    "time": _option(str, "--time", "COL", "What orders the rows."),
    "kind": _option(str, "--kind", "KIND", "dynamic (a network; the default), hmm or structural."),
    "step": _option(str, "--step", "SPAN", "dynamic: put times on a grid, such as 365 or 1h."),
    "events": _option(bool, "--events/--no-events", None, "dynamic: whether it is an event log."),
    "columns": _option(list[str], "--column", "COL", "hmm, structural: what is observed."),
    "regressors": _option(list[str], "--regressor", "COL", "hmm, structural: it moves the mean."),
    "emission": _option(list[str], "--emission", "[COL=]NAME", "hmm: a family, such as poisson."),
    "covariates": _option(list[str], "--covariate", "COL", "hmm: it moves the transitions."),
    "lags": _option(int, "--lags", "N", "hmm: earlier values that move the mean."),
    "min_duration": _option(int, "--min-duration", "N", "hmm: the fewest steps in a state."),
    "trend": _option(bool, "--trend", None, "structural: the level has a slope."),
    "seasons": _option(list[float], "--season", "N", "structural: a period, in steps."),
}
# What each kind takes, beside the sequence, the time, the seed and the limit on passes.
_TAKES = {
    "dynamic": {"step", "events", "hidden", "ignore", "states", "bins", "numeric", "score", "prior"}
    | {"search", "required", "forbidden", "tiers", "candidates", "max_parents"},
    "hmm": {"states", "columns", "regressors", "emission", "covariates", "lags", "min_duration"}
    | {"restarts"},
    "structural": {"columns", "regressors", "trend", "seasons", "restarts"},
}


def takes_time(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above. Its parameter `over_time` gets those that were given."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        given = common.chosen(**{name: arguments.pop(name) for name in _OPTIONS})
        if given.get("kind") == "hmm" and arguments["states"]:  # of the HMM, and of no column
            text = ",".join(arguments["states"])
            given["states"] = int(text) if text.isdecimal() else text.split(",")
            arguments["states"] = None
        command(**arguments, over_time=given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "over_time"]
    added = [inspect.Parameter(n, keyword, default=None, annotation=a) for n, a in _OPTIONS.items()]
    with_options.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    return with_options


def learn_over_time(
    table: Any, given: dict[str, Any], network: dict[str, Any], output: Path | None, json: bool
) -> Any:
    """Learn, save and print the model. `network` has the command's other options."""
    from beliefnet.formats import check_holds

    options = common.specified(network) | given
    kind = checks.one_of(options.pop("kind", "dynamic"), "kind", _TAKES)
    for name in sorted(options.keys() - _TAKES[kind] - {"sequence", "time", "seed", "max_iter"}):
        others = " or ".join(f"--kind {other}" for other in _TAKES if name in _TAKES[other])
        fault = f"needs {others}" if others else "does not apply to a model of time"
        raise BeliefnetError(f"{common.flag_of(name)} {fault}")
    if output:
        check_holds(output, "model of time")
    model = {"dynamic": _dynamic, "hmm": _hmm, "structural": _structural}[kind](table, options)
    if output:
        model.save(output)
    common.note(model.report)
    if json:
        common.print_json({"kind": model.kind, **model.to_dict(), "report": model.report.to_dict()})
    else:
        print(model)
    common.note(f"saved {output}" if output else "the model was not saved; name a file with -o")
    return model


def _dynamic(table: Any, options: dict[str, Any]) -> Any:
    from beliefnet.temporal.dynamic.model import DynamicNetwork

    if hidden := options.get("hidden"):
        arcs = [[name, child] for name, (_, children) in hidden.items() for child in children]
        options["required"] = options.get("required", []) + arcs
        options["hidden"] = {name: size for name, (size, _) in hidden.items()}
    return DynamicNetwork.learn(table, **options)


def _hmm(table: Any, options: dict[str, Any]) -> Any:
    from beliefnet.temporal.hmm.model import HMM

    families = options.get("emission", ["auto"])
    if len(families) == 1 and "=" not in families[0]:
        options["emission"] = families[0]
    else:
        options["emission"] = dict(common.split_pair(pair, ()) for pair in families)
    return HMM.learn(table, **options)


def _structural(table: Any, options: dict[str, Any]) -> Any:
    from beliefnet.temporal.kalman.model import LinearGaussian

    parts = {
        name: options.pop(name) for name in options.keys() & {"trend", "seasons", "regressors"}
    }
    return LinearGaussian.structural(**parts).fit(table, **options)
