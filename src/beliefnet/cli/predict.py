"""`beliefnet predict`: answers for every row of a table."""

from pathlib import Path
from typing import Annotated

import typer

from beliefnet.cli.common import ModelPath
from beliefnet.cli.reading import Reader, TableOutput, reads_tables
from beliefnet.core.errors import BeliefnetError


@reads_tables
def predict(
    model: ModelPath,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table, a glob or a folder; a program's facts.")
    ],
    source: Reader,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A variable to predict; its own column is not evidence."),
    ] = None,
    output: TableOutput = None,
    impute: Annotated[bool, typer.Option("--impute", help="Fill the gaps of each row.")] = False,
    log_likelihood: Annotated[
        bool, typer.Option("--log-likelihood", help="Add each row's log-likelihood.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Copy only these columns of the input, such as an id."),
    ] = None,
) -> None:
    """Write the rows of DATA, in order, with a column COL=STATE for each state of each target.

    With no --target, --impute or --log-likelihood, every variable is a target.
    """
    from beliefnet.core.protocols import LinkedModel, RowModel
    from beliefnet.data.files.writing import write_table
    from beliefnet.data.predictions import Request, write_predictions
    from beliefnet.storage import load

    loaded = load(model)
    if isinstance(loaded, LinkedModel):
        if impute or log_likelihood or keep:
            raise BeliefnetError("a program takes none of --impute, --log-likelihood and --keep")
        write_table(loaded.predict_proba(source(data), target or None), output)
        return
    if not isinstance(loaded, RowModel):
        raise BeliefnetError(f"{model} holds a {loaded.kind}, which has no predict_proba for rows")
    if impute and not hasattr(loaded, "impute"):
        raise BeliefnetError(f"{model} holds a {type(loaded).__name__}, which has no impute")
    probabilities = bool(target) or not (impute or log_likelihood)
    request = Request(target or None, probabilities, impute, log_likelihood, keep or None)
    write_predictions(loaded, source(data), request, output)
