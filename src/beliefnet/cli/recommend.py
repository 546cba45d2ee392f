"""`beliefnet recommend`: rank items, people or situations by the chance of an outcome."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from beliefnet.cli.common import Given, Json, ModelPath, load_as, parse_given, print_json
from beliefnet.cli.reading import Reader, reads_tables


@reads_tables
def recommend(
    model: ModelPath,
    options: Annotated[
        list[str], Argument(metavar="VAR...", help="What to rank: an item, a person, a situation.")
    ],
    outcome: Annotated[
        list[str],
        Option(
            metavar="VAR=STATE",
            help="What is wanted; repeat it for several states. For a number: 1..5, high or low.",
        ),
    ],
    source: Reader,
    given: Given = None,
    history: Annotated[
        Path | None, Option(help="One person's rows, oldest first, to adapt the model to.")
    ] = None,
    decay: Annotated[
        float | None, Option(help="How much a row counts beside the next one.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many to list.")] = 10,
    json: Json = False,
) -> None:
    """Rank the states of a variable by the probability of a wanted outcome."""
    from beliefnet.network.network import Network

    net = load_as(model, Network)
    wanted, known = parse_given(outcome, net.variables), parse_given(given, net.variables)
    if history:
        net = net.personalise(source(history), list(wanted), decay=decay)
    ranking = net.recommend(options, wanted, known, top=top)
    if json:
        print_json(ranking.to_dict())
    else:
        print(ranking)
