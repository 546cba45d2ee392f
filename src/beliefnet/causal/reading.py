"""From a table, and the columns to adjust for or a graph, to a study."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from beliefnet.causal.identification import Door, Identification, outcome_last, read_graph
from beliefnet.causal.study import Study
from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, DataError, listing, warn
from beliefnet.core.graph import Parents, reachable
from beliefnet.core.types import Frame, Names
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.chunks.resampling import taken
from beliefnet.data.columns.frames import find_column
from beliefnet.data.counted import as_cases
from beliefnet.data.encoding import discover
from beliefnet.data.source import open_table
from beliefnet.graphical.additive import Column, columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.directions import doubt_of_directions, known_causes, was_searched
from beliefnet.network.structure.constraints import Arcs

_NO_DESIGN = (
    "say what confounds the effect: name the common causes of the treatment and the outcome "
    "(adjust=, --adjust) or give a graph; if it was randomised, use adjust=[] or --randomised"
)


def read_study(
    frame: Frame,
    treatment: str,
    outcome: str,
    adjust: Names,
    graph: BayesNet | Arcs | None,
    by: str | None,
    **reading: Any,
) -> tuple[Study, list[str]]:
    """The study, and notes for the user. The options are those of `effect`."""
    if adjust is None and graph is None:
        raise BeliefnetError(_NO_DESIGN)
    if adjust is not None and graph is not None:
        raise BeliefnetError("give the columns to adjust for or a graph, not both")
    table = open_table(frame)
    named = (treatment, outcome, *checks.names(by), *checks.names(adjust))
    treatment, outcome, *adjusted = (find_column(name, table.names) for name in named)
    if treatment == outcome or {treatment, outcome}.intersection(adjusted):
        raise BeliefnetError("the treatment, the outcome and the columns to adjust for must differ")
    if len(checks.names(by)) > 1:
        raise BeliefnetError("`by` takes one column; join several into one label first")
    groups = adjusted[: len(checks.names(by))]
    names, parents = ((), ()) if graph is None else read_graph(graph)
    ignore = set(table.names).difference([treatment, outcome], adjusted, names)
    dataset = as_cases(discover(table, target=outcome, ignore=ignore, keep_numbers=True, **reading))
    observed, notes = [variable.name for variable in dataset.variables], list(dataset.notes)
    if lost := [name for name in (treatment, *adjusted) if name not in observed]:
        reasons = "; ".join(note for note in notes if note.startswith("left out"))
        raise DataError(f"{listing(lost)} cannot be used: {reasons or 'it holds the weights'}")

    door = Door(tuple(dict.fromkeys(adjusted)))
    if graph is not None:
        if hidden := [name for name in names if name not in observed]:
            notes.append(f"taken as hidden, since the table lacks them: {listing(hidden)}")
        searched = isinstance(graph, BayesNet) and was_searched(graph)
        if searched:
            parents, note = _as_asked(cast(BayesNet, graph), treatment, outcome)
            notes.append(note)
        door = Identification(names, parents, observed, treatment, outcome, groups).door(searched)
    study = _study(dataset, treatment, outcome, door, groups)
    study.check()
    if gappy := [name for name, column in study.columns.items() if column.codes.min() < 0]:
        notes.append(f"gaps in {listing(gappy)} are taken to depend only on what is observed")
    return study, notes


def _study(dataset: Dataset, treatment: str, outcome: str, door: Door, groups: list[str]) -> Study:
    """Without the rows that have no weight, or the treatments and groups that no row has."""
    checks.fits_in_memory(20.0 * dataset.rows * len(dataset.variables), "the table of this effect")
    rows = dataset.collect()
    rows = taken(rows, np.flatnonzero(rows.cases > 0))
    variables = {variable.name: variable for variable in dataset.variables}
    columns = columns_of(dataset.variables, rows.codes, rows.numbers)
    for name in (treatment, *groups):
        codes = columns[name].codes
        used = np.unique(codes[codes >= 0])
        if len(used) and not variables[name].numeric:
            columns[name] = Column(
                np.where(codes < 0, codes, used.searchsorted(codes).astype("i2"))
            )
            states = tuple(variables[name].states[code] for code in used)
            variables[name] = replace(variables[name], states=states)
    return Study(
        {name: columns[name] for name in (treatment, outcome, *door.adjusted, *door.mediators)},
        rows.cases,
        dataset.survey,
        variables[treatment],
        variables[outcome],
        [variables[name] for name in door.adjusted],
        [variables[name] for name in door.mediators],
        variables[groups[0]] if groups else None,
    )


def _as_asked(net: BayesNet, treatment: str, outcome: str) -> tuple[Parents, str]:
    """A learned graph, in which the question outranks the search; and a note on its directions."""
    parents, doubt = net.parent_indices, doubt_of_directions(net, [treatment], [outcome])
    cause, result = net.index(treatment), net.index(outcome)
    turned: Parents = parents
    if result in reachable(parents, [cause]) - known_causes(net, [treatment]):
        turned = outcome_last(parents, cause, result)
        doubt = f"the search made {outcome!r} a cause of {treatment!r}; that direction was turned"
    check = "check that the columns adjusted for are the common causes"
    if not doubt:
        return turned, f"a search chose the graph, so {check}"
    warn(note := f"{doubt}, so {check}, or learn the graph with tiers")
    return turned, note
