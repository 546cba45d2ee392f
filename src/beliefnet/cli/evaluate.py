"""`beliefnet evaluate`: how well a saved model, or a learner, predicts."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from beliefnet.cli.common import (
    Json,
    Plot,
    Seed,
    Sequence,
    Time,
    Weights,
    chosen,
    load_as,
    print_json,
    save_plot,
)
from beliefnet.cli.reading import Reader, reads_tables
from beliefnet.core.errors import BeliefnetError, unknown


@reads_tables
def evaluate(
    paths: Annotated[
        list[Path],
        Argument(metavar="[MODEL] DATA", help="A model file, and a table or a program's facts."),
    ],
    source: Reader,
    target: Annotated[
        str | None, Option(metavar="COL", help="The column to predict; by default the model's own.")
    ] = None,
    learner: Annotated[
        str | None, Option(help="With no MODEL: network (the default) or tree.")
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, help="Cross-validate; 5 by default. A MODEL is fitted again.")
    ] = None,
    hold_out: Annotated[
        float | None, Option(metavar="SHARE", help="Learn once, and measure on this share.")
    ] = None,
    curve: Annotated[bool, Option("--curve", help="Give a learning curve.")] = False,
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows that agree in this stay in one fold.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COL", help="Keep a column from the learner.")
    ] = None,
    search: Annotated[
        str | None, Option(help="The search for a network's graph, or to refine a program.")
    ] = None,
    weights: Weights = None,
    sequence: Sequence = None,
    time: Time = None,
    seed: Seed = 0,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Measure a saved MODEL on DATA or, given DATA alone, cross-validate a learner on it.

    With a target: accuracy, log loss, AUC, calibration, mean reciprocal rank and the confusion
    matrix; for a number, RMSE and the coverage of 90% intervals. With none: the log-likelihood.
    """
    from beliefnet.evaluation import measure, validate
    from beliefnet.formats import is_model_file

    if len(paths) > 2 or (len(paths) == 1 and is_model_file(paths[0])):
        raise BeliefnetError("give a MODEL and its DATA, or DATA alone")
    if hold_out is not None and (folds or curve):
        raise BeliefnetError("--hold-out learns once, so it takes neither --folds nor --curve")
    if len(paths) == 2 and (learner or ignore):
        raise BeliefnetError("--learner and --ignore are for DATA alone, with no MODEL")
    subject: Any = load_as(paths[0]) if len(paths) == 2 else _learner(learner or "network", target)
    data = source(paths[-1])
    options = chosen(ignore=ignore, search=search, weights=weights, sequence=sequence, time=time)
    result: Any
    if len(paths) == 2 and not (folds or curve or hold_out is not None):
        if group or search:
            raise BeliefnetError("--group and --search are for learning: add --folds")
        result = measure.evaluate(subject, data, target, **options)
    elif hold_out is not None:
        result = validate.hold_out(
            subject, data, target, share=hold_out, group=group, seed=seed, **options
        )
    else:
        run: Any = validate.learning_curve if curve else validate.cross_validate
        result = run(subject, data, target, folds=folds or 5, group=group, seed=seed, **options)
    if json:
        print_json(result.to_dict())
    else:
        print(result)
    save_plot(result, plot)


def _learner(name: str, target: str | None) -> Any:
    if name == "network":
        from beliefnet.network.structure.learning import learn

        return learn
    if name != "tree":
        raise unknown("learner", name, ("network", "tree"))
    if target is None:
        raise BeliefnetError("a tree predicts one column: name it with --target")
    from beliefnet.trees.tree import DecisionTree

    return DecisionTree.learn
