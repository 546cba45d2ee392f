"""`beliefnet anomalies`: the rows of a table that are out of place, and why."""

from pathlib import Path
from typing import Annotated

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
) -> None:
    """Write the rows of DATA with a score, the column that fits worst, and its expected value.

    A higher score is stranger. With no MODEL, a network is learned from DATA itself.
    """
    from beliefnet.data.files.writing import is_text, write_table
    from beliefnet.data.predictions import Request, predictions, strangest
    from beliefnet.formats import is_model_file
    from beliefnet.network.network import Network
    from beliefnet.network.structure.learning import learn

    if len(paths) > 2 or (len(paths) == 1 and is_model_file(paths[0])):
        raise BeliefnetError("give a MODEL and its DATA, or DATA alone")
    if len(paths) == 2 and ignore:
        raise BeliefnetError("--ignore is for DATA alone, with no MODEL")
    as_text, data = is_text(output), source(paths[-1])
    if len(paths) == 2:
        net = load_as(paths[0], Network)
    else:
        net = learn(data, ignore=ignore or ())
        note(net.report)
    pieces = predictions(net, data, Request(keep=keep or None, anomalies=True), as_text)
    write_table(pieces if top is None else strangest(pieces, top), output)
