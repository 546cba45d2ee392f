"""`beliefnet sample`: rows or steps drawn from a model."""

from typing import Annotated, Any

import typer

from beliefnet.cli.common import Given, ModelPath, Seed, load_as, parse_given
from beliefnet.cli.reading import TableOutput
from beliefnet.core.errors import BeliefnetError


def sample(
    model: ModelPath,
    rows: Annotated[
        int, typer.Option("--rows", "-n", min=0, help="Rows to draw, or steps of a sequence.")
    ] = 1000,
    given: Given = None,
    output: TableOutput = None,
    seed: Seed = 0,
) -> None:
    """Draw a table of rows from a network, or one sequence from a model of time."""
    from beliefnet.core.protocols import Generative, RowModel
    from beliefnet.data.files.writing import write_table

    loaded: Any = load_as(model)
    if not isinstance(loaded, Generative):
        raise BeliefnetError(f"{model} holds a {loaded.kind}, from which no table can be drawn")
    options = {}
    if given:
        if not isinstance(loaded, RowModel):
            raise BeliefnetError("--given is for a network, not for a model of time")
        options["given"] = parse_given(given, tuple(variable.name for variable in loaded.domain))
    write_table(loaded.sample_tables(rows, seed=seed, **options), output)
