import pytest

from beliefnet.temporal.dynamic.tabular import routes


@pytest.fixture(params=["as an HMM", "unrolled", "slice by slice"])
def each_route(request, monkeypatch):
    """Small networks go as an HMM by themselves; this sends them by each of the other routes."""
    route = {"unrolled": routes.Unrolled, "slice by slice": routes.SliceBySlice}.get(request.param)
    if route:
        monkeypatch.setattr(routes, "routes_for", lambda batch, _: [route(batch)])
