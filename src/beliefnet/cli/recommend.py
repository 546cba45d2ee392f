"""`beliefnet recommend`: rank items, people or situations by the chance of an outcome."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from beliefnet.cli.common import Given, Json, ModelPath, load_as, parse_given, print_json
from beliefnet.cli.reading import Reader, reads_tables
from beliefnet.core.errors import BeliefnetError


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
            help="What is wanted; repeat it for several states. For a number: 1..5, high or low. "
            "With a --utility for each state, just VAR.",
        ),
    ],
    source: Reader,
    given: Given = None,
    by: Annotated[
        str, Option(help="intervention for what you can set, conditioning for people, or auto.")
    ] = "auto",
    utility: Annotated[
        list[str] | None,
        Option(metavar="[STATE=]WORTH", help="What the outcome is worth, or each of its states."),
    ] = None,
    cost: Annotated[
        list[str] | None, Option(metavar="OPTION=COST", help="What an option costs; repeat it.")
    ] = None,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add each score's interval, such as 0.95.")
    ] = None,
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

    if decay is not None and not history:
        raise BeliefnetError("--decay fades the rows of --history, so give that too")
    net = load_as(model, Network)
    named = len(outcome) == 1 and outcome[0] in net.variables
    wanted: Any = outcome[0] if named else parse_given(outcome, net.variables)
    known, worths = parse_given(given, net.variables), _amounts(utility or [])
    costs = {
        key if len(options) == 1 else tuple(key.split(",")): amount
        for key, amount in _amounts(cost or []).items()
    }
    if history:
        net = net.personalise(source(history), outcome if named else list(wanted), decay=decay)
    utilities = worths[""] if list(worths) == [""] else worths or None
    if not json:  # it is printed with the ranking
        warnings.filterwarnings("ignore", "the search kept no effect")
    ranking = net.recommend(
        options, wanted, known, by=by, utilities=utilities, costs=costs, interval=interval, top=top
    )
    if json:
        print_json(ranking.to_dict())
    else:
        print(ranking)


def _amounts(pairs: list[str]) -> dict[str, float]:
    """By what stands before the last "=", which may be nothing."""
    amounts = {}
    for pair in pairs:
        label, _, amount = pair.rpartition("=")
        try:
            amounts[label] = float(amount)
        except ValueError:
            raise BeliefnetError(f"expected LABEL=NUMBER, not {pair!r}") from None
    return amounts
