"""`beliefnet predict`: answers for every row of a table."""

from pathlib import Path
from typing import Annotated, Any

import typer

from beliefnet.cli.common import Keep, ModelPath, Seed, Sequence, Time, chosen, load_as
from beliefnet.cli.programs import predict_linked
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
    interval: Annotated[
        float | None,
        typer.Option(metavar="LEVEL", help="Add a number's range, or probabilities' intervals."),
    ] = None,
    impute: Annotated[bool, typer.Option("--impute", help="Fill the gaps of each row.")] = False,
    draws: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="With --impute: N copies, with gaps drawn at random."
        ),
    ] = None,
    log_likelihood: Annotated[
        bool, typer.Option("--log-likelihood", help="Add each row's log-likelihood.")
    ] = False,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="For a program: each row's N most probable values."),
    ] = None,
    keep: Keep = None,
    sequence: Sequence = None,
    time: Time = None,
    seed: Seed = 0,
) -> None:
    """Write the rows of DATA, in order, with a column COL=STATE for each state of each target.

    A number gets COL_predicted, and with --interval COL_low and COL_high. With no --target,
    --impute or --log-likelihood, every variable is a target. A model of time predicts each column
    from the earlier steps, and its hidden states from all of them.
    """
    from beliefnet.cli.predict_time import predict_steps
    from beliefnet.core.protocols import LinkedModel, RowModel, SequenceModel
    from beliefnet.data.files.writing import is_text, write_table
    from beliefnet.data.predictions import Request, imputations, predictions

    if draws and (target or log_likelihood or not impute):
        raise BeliefnetError(
            "--draws goes with --impute, and not with --target or --log-likelihood"
        )
    loaded: Any = load_as(model)
    if top and not isinstance(loaded, LinkedModel):
        raise BeliefnetError(f"--top is for a program, and {model} holds a {loaded.kind}")
    keys = chosen(sequence=sequence, time=time)
    if isinstance(loaded, SequenceModel):
        request = Request(target, True, impute, log_likelihood, keep, interval)
        write_table(predict_steps(loaded, source(data), request, keys, is_text(output)), output)
        return
    if keys:
        raise BeliefnetError(f"--sequence and --time do not apply to a {loaded.kind}")
    if isinstance(loaded, LinkedModel):
        if impute or log_likelihood:
            raise BeliefnetError("a program takes neither --impute nor --log-likelihood")
        answers = predict_linked(loaded, source(data), target or None, interval, top, keep)
        write_table(answers, output)
        return
    if interval is not None and not target:
        raise BeliefnetError("--interval needs something to predict: name it with --target")
    if interval is not None and not hasattr(loaded, "predict_interval"):
        raise BeliefnetError(f"{model} holds a {loaded.kind}, which predicts no intervals")
    if not isinstance(loaded, RowModel):
        raise BeliefnetError(f"{model} holds a {loaded.kind}, which has no predict_proba for rows")
    if impute and not hasattr(loaded, "impute"):
        raise BeliefnetError(f"{model} holds a {type(loaded).__name__}, which has no impute")
    as_text = is_text(output)
    if draws:
        write_table(imputations(loaded, source(data), draws, seed, keep), output)
        return
    predicts = bool(target) or not (impute or log_likelihood)
    request = Request(target or None, predicts, impute, log_likelihood, keep or None, interval)
    write_table(predictions(loaded, source(data), request, as_text), output)
