"""`beliefnet learn`: from a table to a network."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beliefnet.cli.common import (
    Checkpoint,
    Data,
    Ignore,
    Json,
    ModelOutput,
    Plot,
    Seed,
    Texts,
    Weights,
    load_as,
    note,
    parse_arcs,
    parse_hidden,
    parse_list,
    print_json,
    save_plot,
    split_pair,
)
from beliefnet.cli.learn_time import learn_over_time, takes_time
from beliefnet.cli.programs import Key, Link, is_linked, learn_program
from beliefnet.cli.reading import Reader, reads_tables
from beliefnet.core.errors import BeliefnetError

if TYPE_CHECKING:
    from beliefnet.network.network import Network
    from beliefnet.network.structure.comparison import ArcConfidence

_SCORES = "bic, mdl, aic, loglik, k2 or bdeu."
ScoreName = Annotated[str, typer.Option(metavar="NAME", help=_SCORES)]
_SEARCHES = "auto, hill-climb, tabu, k2, exact, chow-liu, naive-bayes, tan or pc."
KeepResamples = Annotated[
    bool,
    typer.Option(
        "--keep-resamples",
        help="Save the networks of --bootstrap too, so that intervals include the graph.",
        rich_help_panel="Search",
    ),
]


def _search(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Search")


def _known(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Knowledge")


def _model(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Variables and tables")


@reads_tables
@takes_time
def learn(
    data: Data,
    source: Reader,
    over_time: dict[str, Any],
    output: ModelOutput = None,
    target: Annotated[
        str | None, typer.Option(metavar="COL", help="Learn to predict this.")
    ] = None,
    ignore: Ignore = None,
    weights: Weights = None,
    score: Annotated[str | None, typer.Option(metavar="NAME", help=_SCORES)] = None,
    ess: Annotated[float | None, typer.Option(help="The equivalent sample size of bdeu.")] = None,
    search: Annotated[str, _search("NAME", _SEARCHES)] = "auto",
    tabu: Annotated[int | None, _search("N", "Steps past a peak, in hill climbing.")] = None,
    restarts: Annotated[int | None, _search("N", "Further tries, for a better graph.")] = None,
    alpha: Annotated[float | None, _search("P", "The level of pc's tests.")] = None,
    bootstrap: Annotated[int | None, _search("N", "Rate the arcs on N resamples.")] = None,
    keep_resamples: KeepResamples = False,
    require: Annotated[Texts, _known("A,B", "An arc from A to B. May be repeated.")] = None,
    forbid: Annotated[Texts, _known("A,B", "No arc from A to B. May be repeated.")] = None,
    tier: Annotated[Texts, _known("A,B,...", "Repeat it; no arc leads to an earlier tier.")] = None,
    order: Annotated[str, _known("A,B,...", "Parents come before their children here.")] = "",
    candidates: Annotated[Texts, _known("C=A,B,...", "The only parents that C may have.")] = None,
    max_parents: Annotated[int | None, _known("N", "The limit for each variable.")] = None,
    interventions: Annotated[str | None, _known("COL", "Names what was set in each row.")] = None,
    start: Annotated[Path | None, _known("MODEL", "Start from this network's graph.")] = None,
    bins: Annotated[
        Texts, _model("auto|N|COL=N|COL=X,Y", "Cut numbers into bins: how many, or where.")
    ] = None,
    numeric: Annotated[Texts, _model("COL", "A number, though it looks like labels.")] = None,
    states: Annotated[Texts, _model("COL=A,B,...", "A column's labels, in order.")] = None,
    prior: Annotated[float | None, _model("N", "The count added to each cell.")] = None,
    tables: Annotated[str, _model("KIND", "auto, full, or tree for thin data.")] = "auto",
    hidden: Annotated[Texts, _model("NAME=N:A,B", "A hidden parent with N states.")] = None,
    missing: Annotated[Texts, _model("COL=VAR", "The absence of COL depends on VAR.")] = None,
    max_iter: Annotated[int, _model("N", "The limit on passes of EM.")] = 500,
    key: Key = None,
    link: Link = None,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Learn a Bayesian network from DATA: its variables, its graph and its numbers.

    With --sequence, --time or --kind, the rows are steps and the model is one of time. For a
    SQLite file or a folder of linked tables, --target TABLE.COL learns a program.
    """
    from beliefnet.data.source import open_table
    from beliefnet.graphical.bayes import BayesNet
    from beliefnet.optimize import checkpoints

    opened = None if key or link or is_linked(data, target) else open_table(source(data))
    names = tuple(opened.names) if opened is not None else ()
    options: dict[str, Any] = {
        "target": target,
        "ignore": ignore or (),
        "weights": weights,
        "states": _lists(states, names),
        "bins": _bins(bins or [], names),
        "numeric": numeric or (),
        "interventions": interventions,
        "score": score,
        "ess": ess,
        "search": search,
        "seed": seed,
        "tabu": tabu,
        "restarts": restarts,
        "alpha": alpha,
        "max_parents": max_parents,
        "required": parse_arcs(require, "--require"),
        "forbidden": parse_arcs(forbid, "--forbid"),
        "tiers": list(map(parse_list, tier or [])),
        "order": parse_list(order),
        "candidates": _lists(candidates, names),
        "start": start and load_as(start, BayesNet),
    }
    causes = {name: (size, children) for name, size, children in map(parse_hidden, hidden or [])}
    fitting: dict[str, Any] = {"prior": prior, "max_iter": max_iter, "tables": tables}
    fitting |= {"hidden": causes, "missing": _lists(missing, names)}
    # Other kinds of model get every option, so that they can refuse those that they do not take.
    every = options | fitting | {"bootstrap": bootstrap, "keep_resamples": keep_resamples or None}
    if opened is None:
        every |= over_time | {"key": key, "link": link, "checkpoint": checkpoint}
        save_plot(learn_program(source(data), every, output, json), plot)
        return
    with checkpoints.checkpoint(checkpoint):
        if over_time:
            save_plot(learn_over_time(source(data), over_time, every, output, json), plot)
            return
        net, rated = _network(opened, bootstrap, keep_resamples, options, fitting)
    assert net.report
    named = replace(net.report, details=net.report.details | {"data": data.name})  # for titles
    if output:
        net.with_report(named).save(output)
    note(net.report)
    save_plot(rated or net.with_report(named), plot)
    if json:
        found = {"variables": net.variables, "arcs": net.arcs, "report": net.report.to_dict()}
        print_json(found | ({"confidence": rated.to_dict()} if rated else {}))
    else:
        print(*filter(None, [net, rated]), sep="\n\n")
    note(f"saved {output}" if output else "the network was not saved; name a file with -o")


def _network(
    table: Any, resamples: int | None, keep: bool, options: dict[str, Any], fitting: dict[str, Any]
) -> tuple["Network", "ArcConfidence | None"]:
    """The network and, with resamples, the ratings of its arcs."""
    from beliefnet.network.bootstrap import bootstrap
    from beliefnet.network.directions import open_graph
    from beliefnet.network.structure.comparison import ArcConfidence, EquivalenceClass
    from beliefnet.network.structure.learning import arc_confidence, learn

    if resamples is None:
        if keep:
            raise BeliefnetError("--keep-resamples needs --bootstrap N")
        return learn(table, **options, **fitting), None
    if not keep:
        return learn(table, **options, **fitting), arc_confidence(table, resamples, **options)
    net = bootstrap(table, resamples, **options, **fitting)
    graphs = [EquivalenceClass.of(other.variables, open_graph(other)) for other in net.resamples]
    return net, ArcConfidence.among(net.variables, graphs)


def _lists(pairs: Texts, names: tuple[str, ...]) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {}
    for name, rest in (split_pair(pair, names) for pair in pairs or []):
        lists.setdefault(name, []).extend(parse_list(rest))
    return lists


def _bins(texts: list[str], names: tuple[str, ...]) -> Any:
    """A lone whole number is how many bins; anything else, or with a comma after it, is edges."""
    if texts == ["auto"]:
        return "auto"
    if len(texts) == 1 and texts[0].isdecimal():
        return int(texts[0])
    bins: dict[str, Any] = {}
    for name, parts in _lists(texts, names).items():
        is_count = len(parts) == 1 and parts[0].isdecimal()
        bins[name] = int(parts[0]) if is_count else list(filter(None, parts))
    return bins or None
