"""`beliefnet show`: a model in words, or as a picture."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from beliefnet.cli.common import Given, Json, ModelPath, load_as, note, parse_given, print_json
from beliefnet.core.errors import BeliefnetError


def show(
    model: ModelPath,
    variables: Annotated[
        list[str] | None, Argument(metavar="[VAR]...", help="Show the tables or terms of these.")
    ] = None,
    tables: Annotated[bool, Option("--tables", help="Show every table of a network.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Draw it, as .svg, .png or an .html report.")
    ] = None,
    given: Given = None,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add intervals to a picture, such as 0.95.")
    ] = None,
    json: Json = False,
) -> None:
    """Describe a model of any kind, or draw it."""
    from beliefnet.graphical.influence import Diagram
    from beliefnet.network.network import Network
    from beliefnet.storage import load

    if interval is not None:
        loaded: Any = load_as(model, Network)
    else:
        loaded = load_as(model, Network, Diagram) if variables or tables or given else load(model)
    if isinstance(loaded, Diagram) and (given or (output and (variables or tables))):
        raise BeliefnetError(
            "an influence diagram's tables are shown as text; for a picture with evidence, use "
            "`beliefnet decide --plot`"
        )
    if output:
        from beliefnet.views import draw

        options: dict[str, Any] = {}
        if isinstance(loaded, Network):
            options["given"] = parse_given(given, loaded.variables) or None
            options["interval"] = interval
            options["tables"] = loaded.variables if tables else variables or ()
        draw(loaded, **options).save(output)
        note(f"wrote {output}")
    elif given or interval is not None:
        flag = "--given marks evidence" if given else "--interval marks intervals"
        raise BeliefnetError(f"{flag} in a picture (-o FILE); for text, use `query`")
    elif json:
        print_json({"kind": loaded.kind} | loaded.to_dict())
    else:
        parts = [] if variables else [str(loaded), str(loaded.report or "")]
        if variables or tables:
            parts += map(loaded.describe, loaded.variables if tables else variables or [])
        print("\n\n".join(filter(None, parts)))
