"""From a table, and the columns to adjust for or a graph, to a study."""

from collections.abc import Collection, Sequence
from typing import Any

from beliefnet.causal.identification import Door, Identification, read_graph
from beliefnet.causal.study import Study
from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, DataError, listing, warn
from beliefnet.core.types import Frame, Names
from beliefnet.data.columns.frames import find_column
from beliefnet.data.counted import as_cases
from beliefnet.data.encoding import discover
from beliefnet.data.source import open_table
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.directions import doubt_of_directions, was_searched
from beliefnet.network.structure.constraints import Arcs

_UNADJUSTED = "nothing is adjusted for, so this is an effect only if the treatment was randomised"


def read_study(
    frame: Frame,
    treatment: str,
    outcome: str,
    adjust: Names,
    graph: BayesNet | Arcs | None,
    by: str | None,
    weights: Any,
    numeric: Names,
) -> tuple[Study, list[str]]:
    """The study, and notes for the user. The options are those of `effect`."""
    if adjust is not None and graph is not None:
        raise BeliefnetError("give the columns to adjust for or a graph, not both")
    table = open_table(frame)
    named = (treatment, outcome, *checks.names(by), *checks.names(adjust))
    treatment, outcome, *adjusted = (find_column(name, table.names) for name in named)
    if treatment == outcome or {treatment, outcome}.intersection(adjusted):
        raise BeliefnetError("the treatment, the outcome and the columns to adjust for must differ")
    groups = adjusted[: len(checks.names(by))]
    causes = None if graph is None else read_graph(graph)
    wanted = {treatment, outcome, *adjusted, *(causes[0] if causes else ())}
    ignore = [name for name in table.names if name not in wanted]
    options = {"ignore": ignore, "weights": weights, "numeric": checks.names(numeric)}
    dataset = as_cases(discover(table, target=outcome, keep_numbers=True, **options))
    variables, notes = {v.name: v for v in dataset.variables}, list(dataset.notes)
    if lost := [name for name in (treatment, *adjusted) if name not in variables]:
        reasons = "; ".join(note for note in notes if note.startswith("left out"))
        raise DataError(f"{listing(lost)} cannot be used: {reasons or 'it holds the weights'}")

    door = Door(tuple(dict.fromkeys(adjusted)))
    if causes:
        searched = isinstance(graph, BayesNet) and was_searched(graph)
        door = Identification(*causes, variables, treatment, outcome, groups).door(searched)
        notes += _notes_on_graph(graph, causes[0], variables, treatment, outcome)
    elif adjust is None and by is None:
        notes.append(_UNADJUSTED)
        warn(f"{_UNADJUSTED}; name its common causes with the outcome, or give a graph")

    checks.fits_in_memory(20.0 * dataset.rows * len(variables), "the columns of this effect")
    rows = dataset.collect()
    counted = rows.cases > 0
    columns = columns_of(dataset.variables, rows.codes, rows.numbers)
    used = (treatment, outcome, *door.adjusted, *door.mediators)
    study = Study(
        {name: columns[name].at(counted) for name in used},
        rows.cases[counted],
        dataset.survey,
        variables[treatment],
        variables[outcome],
        [variables[name] for name in door.adjusted],
        [variables[name] for name in door.mediators],
        variables[groups[0]] if groups else None,
    )
    study.check()
    return study, notes + _notes_on_gaps(study)


def _notes_on_graph(
    graph: object, names: Sequence[str], observed: Collection[str], treatment: str, outcome: str
) -> list[str]:
    notes = []
    if hidden := [name for name in names if name not in observed]:
        notes.append(f"taken as hidden, since the table lacks them: {listing(hidden)}")
    if isinstance(graph, BayesNet) and (
        doubt := doubt_of_directions(graph, [treatment], [outcome])
    ):
        notes.append(f"{doubt}, on which the columns to adjust for depend")
        warn(notes[-1])
    return notes


def _notes_on_gaps(study: Study) -> list[str]:
    gappy = [name for name, column in study.columns.items() if column.codes.min() < 0]
    if not gappy:
        return []
    return [f"the gaps in {listing(gappy)} are taken to depend only on what their rows observe"]
