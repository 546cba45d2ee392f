"""`beliefnet effect`: what setting one column would do to another."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from beliefnet.cli.common import (
    Data,
    Json,
    Seed,
    Texts,
    Weights,
    load_as,
    parse_arcs,
    parse_list,
    print_json,
)
from beliefnet.cli.reading import Reader, reads_tables


@reads_tables
def effect(
    data: Data,
    treatment: Annotated[str, Argument(help="The column that would be set.")],
    outcome: Annotated[str, Argument(help="The column that may change.")],
    source: Reader,
    adjust: Annotated[
        Texts, Option(metavar="A,B,...", help="Their common causes. May be repeated.")
    ] = None,
    randomised: Annotated[bool, Option("--randomised", help="There are none.")] = False,
    graph: Annotated[
        Path | None, Option(metavar="MODEL", help="Find what to adjust for in this network.")
    ] = None,
    arc: Annotated[
        Texts, Option(metavar="A,B", help="An arc of that graph. A name with no column is hidden.")
    ] = None,
    on: Annotated[str, Option(metavar="WHOM", help="all, or treated.")] = "all",
    by: Annotated[str | None, Option(metavar="COL", help="Also for each group of this.")] = None,
    baseline: Annotated[str | None, Option(help="The value to compare with.")] = None,
    treated: Annotated[str | None, Option(help="The one value to compare with it.")] = None,
    state: Annotated[str | None, Option(help="The outcome's label of interest.")] = None,
    level: Annotated[float, Option(help="Of the interval.")] = 0.95,
    weights: Weights = None,
    numeric: Annotated[
        Texts, Option(metavar="COL", help="A number, though it looks like labels.")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Estimate the effect of TREATMENT on OUTCOME, with an interval."""
    from beliefnet.causal import estimation
    from beliefnet.graphical.bayes import BayesNet

    net = load_as(graph, BayesNet) if graph else None
    arcs = [*(net.arcs if net else ()), *((a, b) for a, b in parse_arcs(arc, "--arc"))]
    causes = [name for names in adjust or () for name in parse_list(names)]
    if not json:  # these are printed with the result
        warnings.filterwarnings("ignore", "poor overlap|the data did not settle|the search made")
    found = estimation.effect(
        source(data),
        treatment,
        outcome,
        causes if adjust or randomised else None,
        graph=arcs if arc else net,
        on=on,
        by=by,
        baseline=baseline,
        treated=treated,
        state=state,
        level=level,
        weights=weights,
        numeric=numeric,
        seed=seed,
    )
    if json:
        print_json(found.to_dict())
    else:
        print(found)
