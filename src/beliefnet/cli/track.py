"""`beliefnet track`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from beliefnet.cli.common import Json, Plot, note, print_json, save_plot
from beliefnet.cli.reading import Reader, TableOutput, reads_tables


def _column(text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="COL", help=text, show_default=False)


@reads_tables
def track(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A GPX file, or a table of fixes.")],
    source: Reader,
    output: TableOutput = None,
    time: Annotated[str | None, _column("The times: dates or numbers.")] = None,
    latitude: Annotated[str | None, _column("The latitude, in degrees.")] = None,
    longitude: Annotated[str | None, _column("The longitude, in degrees.")] = None,
    columns: Annotated[
        list[str] | None, _column("An axis, such as x, in place of those. Repeat it.", "--column")
    ] = None,
    sequence: Annotated[str | None, _column("What tells animals or vehicles apart.")] = None,
    error: Annotated[str | None, _column("Each fix's standard error, up to a factor.")] = None,
    outliers: Annotated[
        bool | None, typer.Option(help="Whether a lone detour is a bad fix.")
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Smooth noisy timestamped positions, and give velocities, step lengths and turning angles.

    Columns are found by name and type unless given. The noise is estimated from the data, and
    a row with a time but no position gets a prediction.
    """
    from beliefnet.data.files.writing import is_text, write_table
    from beliefnet.tracking import tracks

    is_text(output)  # refuses an unknown format before the work
    result = tracks.track(
        source(data),
        time=time,
        columns=columns or None,
        latitude=latitude,
        longitude=longitude,
        sequence=sequence,
        error=error,
        outliers=outliers,
    )
    note(result)
    save_plot(result, plot)
    if output is not None or not json:
        write_table(result.frame, output)
    if json:
        print_json(result.to_dict())
