"""`beliefnet explain`: why an answer is what it is, and what to find out next."""

from typing import Annotated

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


def explain(
    model: ModelPath,
    target: Annotated[str, Argument(metavar="VAR", help="The variable whose answer to explain.")],
    given: Given = None,
    state: Annotated[
        str | None,
        Option(help="Its state, or a range LOW..HIGH; by default the most probable, or the mean."),
    ] = None,
    top: Annotated[int, Option(min=1, help="How many table entries and questions to list.")] = 5,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Show what moved an answer, what it is sensitive to, and the best next questions."""
    from beliefnet.network.network import Network

    net = load_as(model, Network)
    known = parse_given(given, net.variables)
    explanation = net.explain(target, known, state=state, top=top)
    questions = net.next_questions(target, known, top=top)
    save_plot(explanation, plot)
    if json:
        print_json(explanation.to_dict() | {"questions": questions.to_dict()["ranking"]})
    else:
        print(f"{explanation}\n\n{questions}" if questions else explanation)
