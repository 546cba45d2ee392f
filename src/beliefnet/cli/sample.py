from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beliefnet.cli.common import ModelPath, Seed
from beliefnet.cli.reading import TableOutput
from beliefnet.core import progress
from beliefnet.core.errors import BeliefnetError

if TYPE_CHECKING:
    import polars as pl


def sample(
    model: ModelPath,
    rows: Annotated[
        int, typer.Option("--rows", "-n", min=0, help="Rows to draw, or steps of a sequence.")
    ] = 1000,
    output: TableOutput = None,
    seed: Seed = 0,
) -> None:
    """Draw a table of rows from a network, or one sequence from a model of time."""
    from beliefnet.data.files.writing import write_table
    from beliefnet.storage import load

    loaded: Any = load(model)
    if loaded.kind == "network":
        write_table(_rows(loaded, rows, seed), output)
    elif hasattr(loaded, "sample") and loaded.kind != "program":
        drawn = loaded.sample(rows, seed=seed)
        write_table(_sequence(loaded, *drawn) if isinstance(drawn, tuple) else drawn, output)
    else:
        raise BeliefnetError(f"{model} holds a {loaded.kind}, from which no table can be drawn")


def _rows(net: Any, rows: int, seed: int) -> Iterator["pl.DataFrame"]:
    """The rows of `net.sample`, a piece at a time."""
    from beliefnet.data.columns.decoding import decode
    from beliefnet.inference.approximate.sampling import Sampler

    with progress.task("drawing rows", rows) as advance:
        for codes in Sampler(net.factor_graph).chunks(rows, seed):
            yield decode(net.domain, codes)
            advance(codes.shape[1])


def _sequence(model: Any, states: Any, observations: Any) -> "pl.DataFrame":
    """The observations under the model's names for them, then the hidden states."""
    import numpy as np
    import polars as pl

    from beliefnet.data.columns.frames import series_of

    seen = np.atleast_2d(np.asarray(observations).T)
    names = model.columns or (["y"] if len(seen) == 1 else [f"y{i}" for i in range(len(seen))])
    columns = dict(zip(names, seen))
    hidden = {"state": states} if states.ndim == 1 else dict(zip(model.states, states.T))
    for name, values in hidden.items():
        columns[f"hidden {name}" if name in columns else name] = values
    return pl.DataFrame({name: series_of(values) for name, values in columns.items()})
