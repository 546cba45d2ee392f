"""`beliefnet missing`: where a table's gaps are, and what they go with."""

from typing import Annotated

import typer

from beliefnet.cli.common import Data, Ignore, Json, note, print_json
from beliefnet.cli.reading import Reader, reads_tables


@reads_tables
def missing(
    data: Data,
    source: Reader,
    ignore: Ignore = None,
    level: Annotated[float, typer.Option(help="The chance of any false finding.")] = 0.05,
    json: Json = False,
) -> None:
    """Show the patterns of gaps in DATA, and test what each column's absence depends on."""
    from beliefnet.network import missingness

    found = missingness.missing(source(data), ignore=ignore or (), level=level)
    for line in found.notes:
        note(line)
    if json:
        print_json(found.to_dict())
    else:
        print(found)
