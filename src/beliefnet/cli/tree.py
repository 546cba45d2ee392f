"""`beliefnet tree`: learn a decision tree and print it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from beliefnet.cli.common import (
    Data,
    Ignore,
    Json,
    Plot,
    Weights,
    model_output,
    note,
    print_json,
    save_plot,
)
from beliefnet.cli.reading import Reader, reads_tables


@reads_tables
def tree(
    data: Data,
    source: Reader,
    target: Annotated[
        str | None, Option(metavar="COL", help="The column to predict; by default the last.")
    ] = None,
    output: Annotated[
        Path | None, model_output("decision-tree", "Also save the tree, as .json.")
    ] = None,
    ignore: Ignore = None,
    numeric: Annotated[
        list[str] | None, Option(metavar="COL", help="Use a column that looks like an identifier.")
    ] = None,
    weights: Weights = None,
    criterion: Annotated[str, Option(help="gain or gain-ratio.")] = "gain",
    splits: Annotated[
        str, Option(help="grouped, or multiway for a branch for every state.")
    ] = "grouped",
    prune: Annotated[bool, Option(help="Keep only the tests that beat chance.")] = True,
    max_depth: Annotated[int | None, Option(min=0, help="The most tests on a path.")] = None,
    min_leaf: Annotated[float, Option(help="The fewest rows that a branch may get.")] = 1,
    rules: Annotated[bool, Option("--rules", help="Print a rule for each leaf.")] = False,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Learn a decision tree that predicts one column, and print it."""
    from beliefnet.data.source import open_table
    from beliefnet.trees.tree import DecisionTree

    opened = open_table(source(data))
    if target is None:
        target = opened.names[-1]
        note(f"predicting the last column, {target!r}; --target names another")
    model = DecisionTree.learn(
        opened,
        target,
        criterion=criterion,
        splits=splits,
        prune=prune,
        max_depth=max_depth,
        min_leaf=min_leaf,
        ignore=ignore or (),
        numeric=numeric or (),
        weights=weights,
    )
    for remark in model.report.notes if model.report else ():
        note(remark)
    if output:
        model.save(output)
        note(f"wrote {output}")
    save_plot(model, plot)
    if json:
        nodes = [asdict(node) for node in (model.rules() if rules else model.nodes())]
        head = {"target": model.target, "leaves": model.leaves, "depth": model.depth}
        print_json(head | {"rules" if rules else "nodes": nodes})
    else:
        print("\n".join(map(str, model.rules())) if rules else model)
