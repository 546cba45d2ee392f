"""`beliefnet query`: every question about one case."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from beliefnet.cli.common import (
    Given,
    Json,
    ModelPath,
    Seed,
    load_as,
    parse_given,
    print_json,
    split_pair,
)
from beliefnet.core import jit, text
from beliefnet.core.errors import BeliefnetError

_METHODS = (
    "auto, junction-tree, variable-elimination, enumeration, belief-propagation, "
    "likelihood-weighting, importance-sampling or gibbs."
)


def _question(name: str, words: str) -> Any:
    return Option(name, help=words, rich_help_panel="Other questions")


def _how(name: str, words: str) -> Any:
    return Option(name, help=words, rich_help_panel="Method")


def query(
    model: ModelPath,
    variables: Annotated[
        list[str] | None, Argument(metavar="[VAR]...", help="What to ask about; by default, all.")
    ] = None,
    given: Given = None,
    likelihood: Annotated[
        list[str] | None, Option(metavar="VAR=W,W,...", help="A weight for each state, in order.")
    ] = None,
    do: Annotated[list[str] | None, Option(metavar="VAR=VALUE", help="An intervention.")] = None,
    evidence: Annotated[Path | None, Option(help="Evidence in a UAI .evid file.")] = None,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add how unsure the learned numbers leave it, such as 0.95."),
    ] = None,
    joint: Annotated[bool, _question("--joint", "The joint distribution of the VARs.")] = False,
    most_probable: Annotated[
        bool, _question("--most-probable", "The most probable states, taken together.")
    ] = False,
    blanket: Annotated[bool, _question("--blanket", "The Markov blanket of each VAR.")] = False,
    separated_from: Annotated[
        list[str] | None,
        _question("--separated-from", "Does what is given d-separate the VARs from this one?"),
    ] = None,
    plan: Annotated[bool, _question("--plan", "What exact inference would cost.")] = False,
    method: Annotated[str, _how("--method", _METHODS)] = "auto",
    working: Annotated[bool, _how("--working", "Enumeration's sums, or Pearl's messages.")] = False,
    memory: Annotated[str, _how("--memory", "The budget for exact methods.")] = "2GB",
    samples: Annotated[
        int | None, _how("--samples", "How many, where an answer is sampled.")
    ] = None,
    max_iter: Annotated[int, _how("--max-iter", "Sweeps of belief propagation.")] = 200,
    tol: Annotated[float, _how("--tol", "The change in a message that ends it.")] = 1e-6,
    damping: Annotated[
        float | None, _how("--damping", "The share of its old value that a message keeps.")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Ask how likely each state is, and where each number lies, given what you know."""
    from beliefnet.inference.methods import BY_ELIMINATION
    from beliefnet.network.markov import MarkovNetwork
    from beliefnet.network.network import Network

    jit.expect_one_question()
    others = [joint, most_probable, blanket, plan, bool(separated_from)].count(True)
    if others > 1:
        raise BeliefnetError("ask one of the other questions at a time")
    if others and (working or interval is not None):
        flag = "--working" if working else "--interval"
        raise BeliefnetError(f"{flag} is for marginals, and not for the other questions")
    if not variables and (joint or blanket or separated_from):
        raise BeliefnetError("this question needs at least one VAR")
    if blanket or separated_from:
        _ask_the_graph(load_as(model, Network), variables or [], separated_from, given or [], json)
        return

    net: Any = load_as(model, Network, MarkovNetwork)
    findings = parse_given(given, net.variables)
    if evidence:
        from beliefnet.formats.uai import read_evidence

        findings = read_evidence(evidence) | findings
    weights = (split_pair(pair, net.variables) for pair in likelihood or [])
    case = {
        "given": findings,
        "likelihood": {name: numbers.split(",") for name, numbers in weights},
        "do": parse_given(do, net.variables),
        "memory": memory,
    }
    if most_probable:
        answer = net.most_probable(over=variables, method=method, **case)
    elif joint or plan:
        if method not in BY_ELIMINATION:
            raise BeliefnetError(f"--joint and --plan use elimination, not --method {method}")
        answer = (net.joint if joint else net.plan)(variables, **case)
    else:
        if working and method == "auto":
            method = "enumeration"
        options = {"samples": samples, "seed": seed, "max_iter": max_iter, "damping": damping}
        answer = net.query(variables, method=method, interval=interval, tol=tol, **options, **case)
    shown = _working(answer) if working else {}
    if json:
        print_json(answer.to_dict() | shown)
    else:
        print(*map(_spell_out, shown.values()), answer, sep="\n\n")


def _working(posterior: Any) -> dict[str, Any]:
    if posterior.method == "belief-propagation":
        return {"messages": posterior.messages.to_dict()}
    return {"working": posterior.working}


def _spell_out(working: Any) -> str:
    if isinstance(working, str):
        return working
    return text.columns(
        [kind, arc, "  ".join(f"{state}: {text.number(p, 6)}" for state, p in message.items())]
        for kind, messages in working.items()
        for arc, message in messages.items()
    )


def _ask_the_graph(
    net: Any, variables: list[str], others: list[str] | None, given: list[str], json: bool
) -> None:
    if others:  # only the names matter, so --given may leave out the states
        known = [
            g if g in net.variables or "=" not in g else split_pair(g, net.variables)[0]
            for g in given
        ]
        separated = net.d_separated(variables, others, known)
        document, words = {"d_separated": separated}, "d-separated" if separated else "d-connected"
    else:
        blankets = {name: net.markov_blanket(name) for name in variables}
        document = {"markov_blanket": blankets}
        words = text.columns([name, ", ".join(members)] for name, members in blankets.items())
    if json:
        print_json(document)
    else:
        print(words)
