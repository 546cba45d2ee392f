"""`beliefnet anomalies`: the rows of a table that are out of place, and why."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from beliefnet.cli.common import Ignore, Keep, load_as, note
from beliefnet.cli.reading import Reader, TableOutput, reads_tables
from beliefnet.core.errors import BeliefnetError


@reads_tables
def anomalies(
    paths: Annotated[
        list[Path], Argument(metavar="[MODEL] DATA", help="A network's file, and a table.")
    ],
    source: Reader,
    output: TableOutput = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Only the N strangest rows, strangest first.")
    ] = None,
    keep: Keep = None,
    ignore: Ignore = None,
    period: Annotated[
        str | None,
        Option(metavar="DURATION", help="For an event log: the span to score; by default 1d."),
    ] = None,
) -> None:
    """Write the rows of DATA with a score, the column that fits worst, and its expected value.

    A higher score is stranger. With no MODEL, a network is learned from DATA itself.
    With the model of an event log, each sequence's periods are scored instead.
    """
    from beliefnet.data.files.writing import is_text, write_table
    from beliefnet.data.predictions import Request, predictions, strangest
    from beliefnet.formats import is_model_file
    from beliefnet.network.network import Network
    from beliefnet.network.structure.learning import learn
    from beliefnet.temporal.dynamic.model import DynamicNetwork

    if len(paths) > 2 or (len(paths) == 1 and is_model_file(paths[0])):
        raise BeliefnetError("give a MODEL and its DATA, or DATA alone")
    if len(paths) == 2 and ignore:
        raise BeliefnetError("--ignore is for DATA alone, with no MODEL")
    as_text, data = is_text(output), source(paths[-1])
    net: Any = load_as(paths[0], Network, DynamicNetwork) if len(paths) == 2 else None
    if isinstance(net, DynamicNetwork):
        if keep:
            raise BeliefnetError("--keep is for a table's rows, and a log is scored by period")
        periods = net.anomalies(data, period or "1d")
        if top:
            periods = periods.sort("score", descending=True, nulls_last=True).head(top)
        write_table(periods, output)
        return
    if period:
        raise BeliefnetError("--period is for the model of an event log")
    if net is None:
        net = learn(data, ignore=ignore or ())
        note(net.report)
    pieces = predictions(net, data, Request(keep=keep or None, anomalies=True), as_text)
    write_table(pieces if top is None else strangest(pieces, top), output)
