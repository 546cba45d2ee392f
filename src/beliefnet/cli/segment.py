"""`beliefnet segment`."""

from pathlib import Path
from typing import Annotated

import typer

from beliefnet.cli import common
from beliefnet.cli.reading import Reader, TableOutput, reads_tables


@reads_tables
def segment(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table with a row for each step.")],
    source: Reader,
    output: TableOutput = None,
    states: Annotated[int | None, typer.Option(min=1, help="How many; by default, by BIC.")] = None,
    emission: Annotated[
        str, typer.Option(help="auto, gaussian, poisson, categorical or mixture.")
    ] = "auto",
    covariance: Annotated[str, typer.Option(help="diagonal or full.")] = "diagonal",
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="COL", help="A column of the series. Repeat it."),
    ] = None,
    time: Annotated[str | None, typer.Option(metavar="COL", help="What orders the steps.")] = None,
    sequence: Annotated[
        str | None, typer.Option(metavar="COL", help="What tells several series apart.")
    ] = None,
    steps: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write each row's state and the probability of each.",
            callback=common.writable,
        ),
    ] = None,
    model: Annotated[Path | None, common.model_output("hmm", "Save the HMM.", "--model")] = None,
    restarts: common.Restarts = None,
    seed: common.Seed = 0,
    plot: common.Plot = None,
    json: common.Json = False,
) -> None:
    """Split a series into labelled stretches with a hidden Markov model.

    The result is a table with a row for each stretch. The time column, the kind of emission and
    the number of states are found from the data unless given.
    """
    from beliefnet.data.files.writing import is_text, write_table
    from beliefnet.temporal.hmm import segmenting

    for path in (output, steps):
        is_text(path)  # refuses an unknown format before the work
    reading = common.chosen(columns=columns, sequence=sequence, time=time)
    options = common.chosen(covariance=covariance, restarts=restarts, seed=seed)
    result = segmenting.segment(source(data), states, emission, **reading, **options)
    common.note(result)
    if model is not None:
        result.model.save(model)
    if steps is not None:
        write_table(result.to_frame(), steps)
    common.save_plot(result, plot)
    if output is not None or not json:
        write_table(result.segments, output)
    if json:
        common.print_json(result.to_dict())
