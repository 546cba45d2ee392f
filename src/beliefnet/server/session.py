"""The work of one launch of the workbench, with every step kept, to undo."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import Document
from beliefnet.data.source import Source
from beliefnet.decisions.diagram import InfluenceDiagram
from beliefnet.formats import is_model_file
from beliefnet.network.network import Network
from beliefnet.server import changes
from beliefnet.server.changes import Recipe
from beliefnet.server.edits import assumed, edited, followed
from beliefnet.server.jobs import Job
from beliefnet.server.requests import Body
from beliefnet.server.tables import Table
from beliefnet.server.viewer import Model, Viewer
from beliefnet.storage import load

MOST_STEPS = 100
MOST_TABLES = 3  # among the steps; each may be a large file

_MEMORY = 1e9  # bytes for exact inference in one request; the machine is the user's own


@dataclass(frozen=True)
class Step:
    what: str = ""
    """That led here, to complete "Undo ..."."""
    viewer: Viewer | None = None
    opened: str = ""
    """The name of the file that the model came from."""
    table: Table | None = None
    learned: Recipe | None = None
    """If the model was learned from this table, how."""
    origin: Network | None = None
    """If the model is a diagram that was made here of a network, that network."""


class Session:
    """Each change returns the new `state`."""

    def __init__(self, upload_limit: float) -> None:
        self.upload_limit = upload_limit
        self.saved: Viewer | None = None
        """The last that was opened or downloaded."""
        self._steps, self._place = [Step()], 0
        self._job: Job | None = None
        self._lock = threading.RLock()

    @property
    def step(self) -> Step:
        with self._lock:
            return self._steps[self._place]

    @property
    def unsaved(self) -> bool:
        return self.step.viewer not in (None, self.saved)

    @property
    def paths(self) -> set[Path]:
        """The files that some step still reads."""
        with self._lock:
            return {step.table.source.data for step in self._steps if step.table}

    def state(self) -> Document:
        """The model's `revision`, the table, what can be undone, and how learning is going."""
        job = self._job and self._job.status()  # first, so that a finished job's model is here
        with self._lock:
            step, later = self.step, self._steps[self._place + 1 :]
        table = step.table
        return {
            "revision": step.viewer and step.viewer.revision,
            "opened": step.opened,
            "unsaved": self.unsaved,
            "undo": step.what if self._place else None,
            "redo": later[0].what if later else None,
            "table": table and table.description | {"recipe": table.recipe.model_dump()},
            "learned": step.learned and step.learned.model_dump(),
            "job": job,
            "upload_limit": self.upload_limit,
        }

    def _take(self, what: str, **changed: Any) -> Document:
        if changed.get("table"):
            _ = changed["table"].description  # a table that breaks the reader becomes no step
        with self._lock:
            step = replace(self.step, what=what, **changed)
            self._steps = [*self._steps[: self._place + 1], step][-MOST_STEPS:]
            while len(self.paths) > MOST_TABLES:
                del self._steps[0]
            self._place = len(self._steps) - 1
        return self.state()

    def open(self, source: Source, name: str) -> Document:
        """A model, or a table. The other of the two stays."""
        self.cancel()
        if not _holds_model(source.data):
            return self._take(f"opening {name}", table=Table(name, source, Recipe()), learned=None)
        model = load(source.data)
        if not isinstance(model, Model):
            raise BeliefnetError(
                f"{name} holds a model of kind {model.kind!r}; the workbench takes Bayesian "
                "networks and influence diagrams"
            )
        self.saved = self._shown(model)
        return self._take(
            f"opening {name}", viewer=self.saved, opened=name, learned=None, origin=None
        )

    def _shown(self, model: Model, positions: Document | None = None) -> Viewer:
        viewer = Viewer(model, _MEMORY, positions)
        viewer.layout()  # what cannot be drawn is refused now, and does not become a step
        return viewer

    def prepare(self, body: changes.Prepare) -> Document:
        """Say how the table is to be read and learned from."""
        table = self._table()
        source = replace(table.source, **vars(body.reading)) if body.reading else table.source
        return self._take("a choice about learning", table=Table(table.name, source, body.recipe))

    def _table(self) -> Table:
        if self.step.table is None:
            raise BeliefnetError("there is no table yet")
        return self.step.table

    def learn(self, body: changes.Learn) -> Document:
        """Begin to learn from the table. `job` in the state says how that is going."""
        table, viewer = self._table(), self.step.viewer
        present = viewer.subject if viewer and isinstance(viewer.subject, Network) else None
        if "error" in table.description:
            raise BeliefnetError(table.description["error"])
        if body.keep != "nothing" and present is None:
            raise BeliefnetError("there is no network to keep")

        def work(job: Job) -> None:
            if present and body.keep == "model":
                net = present.fit(table.source, weights=table.options["weights"])
                net, recipe = table.signed(net), None
            else:
                learner = table.learner(present if body.keep == "other arcs" else None)
                net = learner(table.source, **table.options)
                job.stage = "Measuring on held-out rows"
                net, recipe = table.validated(net, learner), table.recipe
            shown = self._shown(
                net, viewer.middles() if viewer and body.keep != "nothing" else None
            )
            with self._lock:
                if job.running:
                    self._take("learning", viewer=shown, table=table, learned=recipe)

        self.cancel()
        self._job = Job(work, table.plainly)
        return self.state()

    def cancel(self, body: Body | None = None) -> Document:
        """Stop learning."""
        with self._lock:
            if self._job:
                self._job.cancel()
            self._job = None
        return self.state()

    def edit(self, body: changes.Edit) -> Document:
        """Add, change, move or remove a variable. The other cards stay where they are.

        The state gains a `remark`, on anything that had to be assumed.
        """
        with self._lock:
            viewer = self.step.viewer
            model, positions = (viewer.subject, viewer.middles()) if viewer else (None, {})
            origin = self.step.origin if isinstance(model, InfluenceDiagram) else model
            if body.model_fields_set != {"variable", "position"}:  # a move keeps the report
                model = edited(model, body, origin)
            position = body.position or positions.get(body.variable, (0, 0))
            positions[body.name or body.variable] = position
            shown = model and self._shown(model, positions)
            learned = self.step.learned if isinstance(model, Network) else None
            remark = assumed(origin, model, body)
            what, origin = f"the change to {body.variable}", followed(origin, body)
            state = self._take(what, viewer=shown, learned=learned, origin=origin)
            return state | {"remark": remark}

    def tidy(self, body: Body) -> Document:
        """Lay the graph out afresh."""
        viewer = self.step.viewer
        return self._take("tidying", viewer=viewer and self._shown(viewer.subject, {}))

    def clear(self, body: Body) -> Document:
        """Start again with no model and no table."""
        self.cancel()
        return self._take("starting again", viewer=None, opened="", table=None, learned=None)

    def travel(self, body: changes.Travel) -> Document:
        """Undo or redo a step."""
        with self._lock:
            self._place = min(max(self._place + body.steps, 0), len(self._steps) - 1)
        return self.state()


def _holds_model(path: Path) -> bool:
    """A .json file may also be a table, with an object on each line."""
    if files.extension(path) != ".json":
        return is_model_file(path)
    return b'"beliefnet"' in files.read_bytes(path)
