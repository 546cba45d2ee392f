"""`beliefnet personalise`: adapt a population's network to one person, or to everyone."""

from typing import Annotated

from typer import Option

from beliefnet.cli.common import Data, ModelOutput, ModelPath, load_as, note
from beliefnet.cli.reading import Reader, reads_tables


@reads_tables
def personalise(
    model: ModelPath,
    data: Data,
    source: Reader,
    output: ModelOutput = None,
    adapt: Annotated[
        list[str] | None, Option(metavar="VAR", help="What may change; by default, everything.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COL", help="Whose each row is, to adapt to everyone at once.")
    ] = None,
    strength: Annotated[
        float | None, Option(help="The cases that the population counts for; else from the data.")
    ] = None,
    decay: Annotated[
        float | None, Option(help="How much a row counts beside the person's next.")
    ] = None,
) -> None:
    """Adapt a network to the person whose rows, oldest first, are DATA."""
    from beliefnet import formats
    from beliefnet.network.network import Network

    net = load_as(model, Network)
    if output:
        formats.check_holds(output, net.kind)
    adapted = net.personalise(source(data), adapt, by=by, strength=strength, decay=decay)
    if output:
        adapted.save(output)
    print(adapted.report)
    note(f"saved {output}" if output else "the adapted model was not saved; name a file with -o")
