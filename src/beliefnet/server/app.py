"""The routes that read a model. No request names a file."""

from collections.abc import Callable, Iterable

from fastapi import FastAPI, Request, Response

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.text import parse_size
from beliefnet.server import cases, requests
from beliefnet.server.routing import ModelChanged, Routes
from beliefnet.server.service import Service
from beliefnet.server.viewer import Model, Viewer

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@checks.public
def create_app(
    net: Model, hosts: Iterable[str] = LOOPBACK, memory: float | str = "250MB"
) -> FastAPI:
    """An ASGI application with the viewer and the API.

    - `net`: a network or an influence diagram.
    - `hosts`: it answers only requests that are addressed to these names.
    - `memory`: the budget for exact inference in one request.
    """
    viewer = Viewer(net, parse_size(memory))
    routes = Routes(hosts)
    add_reading(routes, lambda: viewer)
    routes.serve_page("viewer.html")
    return routes.app


def check_revision(request: Request, viewer: Viewer | None) -> None:
    """A page says which model it shows, so that it never gets the figures of another."""
    revision = request.headers.get("If-Match")
    if revision is not None and (viewer is None or revision != viewer.revision):
        raise ModelChanged("the model has changed; get /api/model again")


def add_reading(routes: Routes, current: Callable[[], Viewer | None]) -> None:
    def viewer(request: Request) -> Viewer:
        found = current()
        check_revision(request, found)
        if found is None:
            raise BeliefnetError("there is no model yet")
        return found

    def service(request: Request) -> Service:
        found = viewer(request).service
        if found is None:
            raise BeliefnetError("this is an influence diagram, which /api/case solves")
        return found

    routes.post(service, Service.query, requests.Query, Service.is_quick)
    routes.post(service, Service.predict, requests.Predict)
    routes.post(service, Service.recommend, requests.Recommend)
    routes.post(service, Service.questions, requests.Questions)
    routes.post(service, Service.explain, requests.Explain)
    routes.post(viewer, cases.case, requests.Case)
    routes.post(viewer, cases.information, requests.Situation)
    routes.post(service, cases.curve, requests.Curve)
    routes.get(viewer, Viewer.model)
    routes.get(viewer, Viewer.layout)

    @routes.app.get("/api/table", description=Viewer.table.__doc__)
    async def table(request: Request, variable: str) -> Response:
        return await routes.in_a_thread(request, Viewer.table, viewer(request), variable)
