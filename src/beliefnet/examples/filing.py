"""A synthetic filing problem: which folder does a document belong in?"""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from beliefnet.relational.facts.tables import Facts
    from beliefnet.relational.program import Program

_PRIOR = """\
WeightedMean {
  If {task(t), doc(d), role(d, r, t)}
    then t.id, r.id, t.creationDate, t.lastAccessed Qinf (Mean) d.folder
  If {doc(s), doc(d), source(s, d)}
    then s.folder, s.lastAccessed Qinf (Mean) d.folder
}
"""
_ROLES = np.array(["input", "output", "reference"])


def folders_program() -> "Program":
    """The prior program of Natarajan, Wong and Tadepalli's poster. Its dates are irrelevant."""
    from beliefnet.relational.program import Program

    return Program.parse(_PRIOR)


def folders(
    documents: int = 500, folders: int = 11, tasks: int = 12, unknown: float = 0.0, seed: int = 0
) -> "Facts":
    """Synthetic tables `doc`, `task`, `role` and `source`, with a share of the folders `unknown`.

    A document plays a role in one or two tasks, and each task and role has a usual folder. Half
    the documents were made from one or two earlier ones, and tend to be filed with them.
    """
    import polars as pl

    from beliefnet.relational.facts.tables import Facts

    rng = np.random.default_rng(seed)
    everyone = np.arange(documents)

    def links(owners: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One choice for each owner, then a second, different one for some."""
        picks = rng.integers(choices, size=(2, len(owners)))
        twice = (rng.random(len(owners)) < 0.3) & (picks[0] != picks[1])
        return np.append(owners, owners[twice]), np.append(picks[0], picks[1, twice])

    def one_each(owners: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each document, the value of a random one of its links, or -1."""
        order, chosen = rng.permutation(len(owners)), np.full(documents, -1)
        chosen[owners[order]] = values[order]
        return chosen

    def dates(count: int) -> np.ndarray:
        return np.datetime64("2024-01-01") + rng.integers(730, size=count)

    players, jobs = links(everyone, np.full(documents, tasks))
    roles = rng.integers(len(_ROLES), size=len(players))
    derived = everyone[1:][rng.random(documents - 1) < 0.5]
    copies, sources = links(derived, derived)
    folder = one_each(players, rng.integers(folders, size=(tasks, len(_ROLES)))[jobs, roles])
    source = one_each(copies, sources)
    stray, follows = rng.random(documents) < 0.1, rng.random(documents) < 0.6
    folder[stray] = rng.integers(folders, size=stray.sum())
    for document in everyone[follows & (source >= 0) & ~stray].tolist():
        folder[document] = folder[source[document]]

    names = ("f" + pl.Series(folder).cast(pl.String)).scatter(
        everyone[rng.random(documents) < unknown], None
    )
    task = {"id": np.arange(tasks), "creationDate": dates(tasks), "lastAccessed": dates(tasks)}
    tables: dict[str, Any] = {
        "doc": {"id": everyone, "folder": names, "lastAccessed": dates(documents)},
        "task": task,
        "role": {"doc": players, "role": _ROLES[roles], "task": jobs},
        "source": {"source": sources, "doc": copies},
    }
    return Facts({name: pl.DataFrame(columns) for name, columns in tables.items()})
