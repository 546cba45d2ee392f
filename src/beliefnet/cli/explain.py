"""`beliefnet explain`: why an answer is what it is, and what to find out next."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from beliefnet.cli.common import (
    Given,
    Json,
    ModelPath,
    Plot,
    load_as,
    parse_given,
    print_json,
    save_plot,
)
from beliefnet.cli.programs import explain_linked
from beliefnet.cli.reading import Reader, reads_tables
from beliefnet.core.errors import BeliefnetError


@reads_tables
def explain(
    model: ModelPath,
    target: Annotated[
        str, Argument(metavar="VAR", help="The variable to explain; for a program, its DATA.")
    ],
    source: Reader,
    key: Annotated[
        list[str] | None, Argument(metavar="[KEY]...", help="For a program: the key of one row.")
    ] = None,
    given: Given = None,
    state: Annotated[
        str | None,
        Option(help="Its state, or a range LOW..HIGH; by default the most probable, or the mean."),
    ] = None,
    top: Annotated[int, Option(min=1, help="How many table entries and questions to list.")] = 5,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Show what moved an answer, what it is sensitive to, and the best next questions.

    For a program, `explain MODEL DATA KEY` shows what each influent gave to one row's answer.
    """
    from beliefnet.network.network import Network

    net: Any = load_as(model)
    if net.kind == "program":
        if given or plot:
            raise BeliefnetError("a program takes neither --given nor --plot")
        explain_linked(net, source(Path(target)), key or [], state, json)
        return
    if not isinstance(net, Network):
        raise BeliefnetError(f"{model} holds a model of kind {net.kind!r}, which this cannot use")
    if key:
        raise BeliefnetError(f"a network explains one variable; for evidence, use --given {key[0]}")
    known = parse_given(given, net.variables)
    explanation = net.explain(target, known, state=state, top=top)
    questions = net.next_questions(target, known, top=top)
    save_plot(explanation, plot)
    if json:
        print_json(explanation.to_dict() | {"questions": questions.to_dict()["ranking"]})
    else:
        print(f"{explanation}\n\n{questions}" if questions else explanation)
