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
    states: Annotated[
        str | None, typer.Option(metavar="N|auto", help="Cut by an HMM with so many states.")
    ] = None,
    emission: Annotated[
        str, typer.Option(help="Cut by an HMM of this family, such as gaussian or poisson.")
    ] = "auto",
    covariance: Annotated[str | None, typer.Option(help="An HMM's: diagonal or full.")] = None,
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
    """Split a series where its level, trend, spread or rate changes.

    The result is a table with a row for each stretch; those that are alike share a state. The time
    column is found from the data unless given. A table of dates alone is a log of events.
    """
    from beliefnet.data.files.writing import is_text, write_table
    from beliefnet.temporal.segmenting import segment as segmenting

    for path in (output, steps):
        is_text(path)  # refuses an unknown format before the work
    reading = common.chosen(columns=columns, sequence=sequence, time=time)
    options = common.chosen(covariance=covariance, restarts=restarts, seed=seed)
    count = int(states) if states and states.isdecimal() else states
    result = segmenting.segment(source(data), count, emission, **reading, **options)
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
