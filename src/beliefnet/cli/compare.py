"""`beliefnet compare`: two graphs side by side, or the equivalence class of one."""

from pathlib import Path
from typing import Annotated

import typer

from beliefnet.cli.common import Json, ModelPath, Plot, Weights, load_as, print_json, save_plot
from beliefnet.cli.learn import ScoreName
from beliefnet.cli.reading import Reader, reads_tables
from beliefnet.core import text


@reads_tables
def compare(
    first: ModelPath,
    source: Reader,
    second: Annotated[
        Path | None, typer.Argument(metavar="[OTHER]", help="A network to compare it with.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Also score the graphs on this table.")] = None,
    score: ScoreName = "bic",
    ess: Annotated[float, typer.Option(help="The equivalent sample size of bdeu.")] = 1.0,
    weights: Weights = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """List how the graphs of two networks differ; for one, the arcs that data cannot direct."""
    from beliefnet.graphical.bayes import BayesNet
    from beliefnet.network.structure import comparison

    paths = [first, second] if second else [first]
    nets = [load_as(path, BayesNet) for path in paths]
    result = comparison.compare(*nets) if second else comparison.equivalence_class(*nets)
    scores = []
    if data:
        from beliefnet.network.structure import learning

        scores = [learning.score(n, source(data), score, ess=ess, weights=weights) for n in nets]
    save_plot(result, plot)
    if json:
        print_json(result.to_dict() | ({"scores": scores} if data else {}))
    else:
        rows = [(f"{score} of {path}", f"{value:,.3f}") for path, value in zip(paths, scores)]
        print(*filter(None, [result, text.columns(rows)]), sep="\n")
