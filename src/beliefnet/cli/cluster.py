"""`beliefnet cluster`: find groups among the rows of a table."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from beliefnet.cli.common import (
    Checkpoint,
    Data,
    Ignore,
    Json,
    ModelOutput,
    Restarts,
    Seed,
    Weights,
    note,
    print_json,
    writable,
)
from beliefnet.cli.reading import Reader, reads_tables


@reads_tables
def cluster(
    data: Data,
    source: Reader,
    output: ModelOutput = None,
    clusters: Annotated[
        int | None, typer.Option("--clusters", "-k", min=1, help="How many; by default, by BIC.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="COL", help="A column with the class of some rows.")
    ] = None,
    memberships: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the rows with the probability of each cluster.",
            callback=writable,
        ),
    ] = None,
    ignore: Ignore = None,
    bins: Annotated[
        str | None, typer.Option(metavar="auto|N", help="Cut numbers into bins: how many.")
    ] = None,
    weights: Weights = None,
    restarts: Restarts = None,
    seed: Seed = 0,
    checkpoint: Checkpoint = None,
    json: Json = False,
) -> None:
    """Find groups among the rows of DATA, and say what sets each apart."""
    from beliefnet.data.files.writing import is_text, write_table
    from beliefnet.data.predictions import Request, predictions
    from beliefnet.network import clustering
    from beliefnet.optimize import checkpoints

    is_text(memberships)  # refuses an unknown format before the work
    with checkpoints.checkpoint(checkpoint):
        model = clustering.cluster(
            source(data),
            clusters,
            labels=labels,
            ignore=ignore or (),
            bins=int(bins) if bins and bins.isdecimal() else bins,
            weights=weights,
            restarts=restarts,
            seed=seed,
        )
    assert model.report
    if output:
        model.save(output)
    if memberships:
        request = Request([model.variables[0]], predict=True)
        write_table(predictions(model, source(data), request, is_text(memberships)), memberships)
    note(model.report)
    if json:
        described = [
            {"label": label, "size": size, "traits": list(map(asdict, model.traits[label]))}
            for label, size in model.sizes.items()
        ]
        print_json({"clusters": described, "report": model.report.to_dict()})
    else:
        print(model)
