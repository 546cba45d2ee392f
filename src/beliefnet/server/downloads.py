"""Files for the user to keep: the model, a report or a picture, and predictions."""

import json
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import Response

from beliefnet.core.errors import BeliefnetError
from beliefnet.data.files.writing import is_text, write_table
from beliefnet.data.predictions import Request, predictions
from beliefnet.data.source import Source
from beliefnet.evaluation.metrics import INTERVAL_LEVEL
from beliefnet.examples import homes
from beliefnet.formats import is_model_file
from beliefnet.network.network import Network
from beliefnet.server import changes
from beliefnet.server.cases import evidence
from beliefnet.server.jobs import noting
from beliefnet.server.session import Session
from beliefnet.server.viewer import Model, Viewer
from beliefnet.views import draw

_PICTURES = (".html", ".svg", ".png")
_MOST_NOTES = 2_000  # characters; a header has little room


def download(session: Session, body: changes.Download) -> Response:
    """The model in the format that the extension names; or its case, as a report or a picture."""
    viewer = _viewer(session)
    model = _placed(viewer)
    if body.extension not in _PICTURES:
        response = _file(f"model{body.extension}", model.save)
        if is_model_file(f"model{body.extension}"):
            session.saved = viewer
        return response
    known = evidence(body.findings)

    def write(path: Path) -> None:
        if isinstance(model, Network):
            draw(model, **known, interval=body.interval).save(path)
        else:
            draw(model.solve(known["given"], memory=viewer.memory)).save(path)

    if body.interval and viewer.service:
        viewer.service.prepare_intervals(**known)
    return _file("report.html" if body.extension == ".html" else f"picture{body.extension}", write)


def predicted(session: Session, source: Source, target: str | None, extension: str) -> Response:
    """The table's rows with their answers: for the target, or for every variable."""
    net = _viewer(session).subject
    if not isinstance(net, Network):
        raise BeliefnetError("an influence diagram makes no predictions for a table")
    interval = INTERVAL_LEVEL if target and net.variable(target).numeric else None
    request = Request([target] if target else None, predict=True, interval=interval)

    def write(path: Path) -> None:
        write_table(predictions(net, source, request, is_text(path)), path)

    return _file(f"predictions{extension}", write)


def example(session: Session) -> Response:
    """A synthetic table of sales of homes, to try the workbench on."""
    return _file("homes.csv", lambda path: write_table(homes(), path))


def _viewer(session: Session) -> Viewer:
    viewer = session.step.viewer
    if viewer is None:
        raise BeliefnetError("there is no model yet")
    return viewer


def _placed(viewer: Viewer) -> Model:
    """With each variable where its card is."""
    model, middles = viewer.subject, viewer.middles()
    document = model.to_dict()
    for variable in document["variables"]:
        variable["position"] = middles[variable["name"]]
    return type(model).from_dict(document).with_report(model.report)


def _file(name: str, write: Callable[[Path], object]) -> Response:
    """What the writer warns of, such as what the format loses, goes in the header `X-Notes`."""
    with TemporaryDirectory() as folder, noting() as notes:
        path = Path(folder, name)
        try:
            write(path)
        except BeliefnetError as error:
            raise type(error)(str(error).replace(str(path), name)) from None
        headers = {
            "Content-Disposition": f'attachment; filename="{name}"',
            "X-Notes": json.dumps(". ".join(dict.fromkeys(notes))[:_MOST_NOTES]),
        }
        return Response(path.read_bytes(), media_type="application/octet-stream", headers=headers)
