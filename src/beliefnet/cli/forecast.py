"""`beliefnet forecast`."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beliefnet.cli import common
from beliefnet.cli.reading import Reader, TableOutput, reads_tables
from beliefnet.core.errors import BeliefnetError, DataError

if TYPE_CHECKING:
    import polars as pl


@reads_tables
def forecast(
    model: common.ModelPath,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table of the steps so far.")],
    source: Reader,
    steps: Annotated[int, typer.Option(metavar="N", min=1, help="How many steps ahead.")] = 1,
    output: TableOutput = None,
    interval: Annotated[float, typer.Option(metavar="LEVEL", help="Of each range.")] = 0.95,
    future: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The regressors and covariates of those steps."),
    ] = None,
    do: Annotated[
        list[str] | None,
        typer.Option(metavar="VAR=VALUE", help="Set it in every step, or repeat it for each."),
    ] = None,
    sequence: common.Sequence = None,
    time: common.Time = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For a forecast by particles.")] = None,
    plot: common.Plot = None,
) -> None:
    """Forecast the steps after each sequence of DATA, with a model of time.

    The table has the sequence, the steps ahead and the time. A number gets its mean and COL_low and
    COL_high; a label gets COL=STATE for each state.
    """
    from beliefnet.core import checks
    from beliefnet.core.protocols import SequenceModel
    from beliefnet.data.files.writing import is_text, write_table

    is_text(output)  # refuses an unknown format before the work
    checks.number(interval, "--interval", 0, 1, strict=True)
    loaded: Any = common.load_as(model)
    kind = loaded.kind
    if not isinstance(loaded, SequenceModel):
        raise BeliefnetError(
            f"{model} holds a {kind}, which is no model of time; learn one with --time"
        )
    verb: Any = loaded.forecast
    plan = common.parse_given(do, getattr(loaded, "variables", ())) or None
    options = common.chosen(future=future and source(future), do=plan, seed=seed)
    for name in sorted(options.keys() - inspect.signature(verb).parameters.keys()):
        raise BeliefnetError(f"--{name} does not apply to kind {kind!r}")
    found = verb(source(data), steps, **options, **common.chosen(sequence=sequence, time=time))
    if not found.layout.steps:
        raise DataError(f"{data} has no rows, so there is nothing to forecast from")
    common.save_plot(found, plot)
    write_table(_with_days(found.to_frame(interval)), output)


def _with_days(table: "pl.DataFrame") -> "pl.DataFrame":
    """A file's dates are read as midnights, and are written as dates again."""
    import polars as pl

    for place, column in enumerate(table):
        if column.dtype == pl.Datetime("us") and (column == column.dt.truncate("1d")).all():
            table.replace_column(place, column.dt.date())
    return table
