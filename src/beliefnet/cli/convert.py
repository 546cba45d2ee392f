"""`beliefnet convert`."""

from pathlib import Path
from typing import Annotated

import typer

from beliefnet.cli.common import note, writable


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A model file.")],
    target: Annotated[
        Path, typer.Argument(metavar="OUT", help="The file to write.", callback=writable)
    ],
    encoding: Annotated[
        str | None, typer.Option(help="That of IN, such as cp1250, if not Unicode or cp1252.")
    ] = None,
) -> None:
    """Save a model in another format.

    The extensions name the formats, and .gz may follow. Both read and written: .json, .bif,
    .xmlbif (or .bifxml, .xml), .net, .xdsl, .uai. Only read: .dne, .dsc. Only written: .dot.
    An influence diagram fits .json, .xmlbif, .net, .xdsl and .dot.
    """
    from beliefnet.storage import load

    load(source, encoding).save(target)
    note(f"wrote {target}")
