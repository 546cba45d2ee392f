"""A case as the page shows it: every belief, and which findings had to be refused, and why."""

import time
from bisect import bisect_left
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import BeliefnetError, ImpossibleEvidence, TooLarge
from beliefnet.core.types import Document
from beliefnet.core.variable import Variable
from beliefnet.decisions.diagram import InfluenceDiagram
from beliefnet.inference.answers import Posterior
from beliefnet.network.advice.shapes import POINTS
from beliefnet.network.directions import doubt_of_directions
from beliefnet.network.network import Network
from beliefnet.server import requests
from beliefnet.server.requests import Finding
from beliefnet.server.service import MOST_SECONDS, Service, within_time
from beliefnet.server.viewer import Viewer, keys_of
from beliefnet.views.histograms import histogram, rough
from beliefnet.views.quality import approximation

_CURVE_POINTS = 13  # quantiles of a number
_CURVE_STATES = 16  # the likeliest of a label
_SITUATIONS = 50  # the likeliest of a policy


def evidence(findings: list[Finding]) -> Document:
    """The `given` and `do` of a query. A variable's last finding counts."""
    parts: Document = {"given": {}, "do": {}}
    for finding in _latest(findings):
        values = finding.values if len(finding.values) > 1 else finding.values[0]
        parts["do" if finding.forced else "given"][finding.variable] = values
    return parts


def _latest(findings: list[Finding]) -> list[Finding]:
    last = {finding.variable: finding for finding in findings}
    return [finding for finding in findings if last[finding.variable] is finding]


def case(viewer: Viewer, body: requests.Case) -> Document:
    """The `beliefs` of all variables, in order; for a diagram, under its best `plan`. A finding
    that is wrong, or impossible after the earlier ones, is left out and listed under `refused`."""
    findings, refused = list(body.findings), []
    deadline = time.monotonic() + MOST_SECONDS
    fault = partial(_fault, viewer, deadline)
    with progress.task("sorting out findings") as advance:
        while True:
            try:
                answer = _answer(viewer, findings, body.interval)
                break
            except BeliefnetError:
                if not findings or not fault(findings):
                    raise
            first = _first_fault(fault, [], findings)
            refused.append(_refusal(fault, findings[:first], findings[first]))
            del findings[first]
            advance()
    kept = [finding.model_dump() for finding in _latest(findings)]
    return answer | {"findings": kept, "refused": refused}


Fault = Callable[[list[Finding]], BeliefnetError | None]


def _fault(viewer: Viewer, deadline: float, findings: list[Finding]) -> BeliefnetError | None:
    if time.monotonic() > deadline:
        raise TooLarge(f"the findings could not be sorted out within {MOST_SECONDS:g} s")
    try:
        if isinstance(viewer.subject, Network):
            viewer.subject.query([], **evidence(findings), memory=viewer.memory)
        else:
            _answer(viewer, findings, None)
    except TooLarge:
        raise
    except BeliefnetError as error:
        return error
    return None


def _first_fault(fault: Fault, held: list[Finding], findings: list[Finding]) -> int:
    """The place of the finding at which `held` and the earlier ones stop being acceptable."""
    places = range(len(findings) - 1)  # if no earlier one, then the last
    return bisect_left(places, True, key=lambda i: bool(fault([*held, *findings[: i + 1]])))


def _refusal(fault: Fault, earlier: list[Finding], finding: Finding) -> Document:
    """A `reason`; or, if it is impossible, the fewest earlier findings that it `conflicts` with."""
    error = fault([*earlier, finding])
    if not isinstance(error, ImpossibleEvidence):
        return {"finding": finding.model_dump(), "reason": str(error)}
    suspects, needed = _latest([*earlier, finding])[:-1], [finding]
    while suspects and not fault(needed):
        last = _first_fault(fault, needed, suspects)
        needed.append(suspects[last])
        del suspects[last:]
    conflicts = [other.model_dump() for other in reversed(needed[1:])]
    return {"finding": finding.model_dump(), "conflicts": conflicts}


def _answer(viewer: Viewer, findings: list[Finding], interval: float | None) -> Document:
    model, known = viewer.subject, evidence(findings)
    if not isinstance(model, Network):
        return _solved(model, _given(findings), viewer.memory)
    if interval and viewer.service:
        viewer.service.prepare_intervals(**known)
    answer = model.query(**known, interval=interval, memory=viewer.memory)
    beliefs = [_belief(model, variable, answer) for variable in model.domain]
    how = {key: getattr(answer, key) for key in ("exact", "converged", "method", "log_evidence")}
    doubt = _doubt(model, known["do"], model.variables)
    return {"beliefs": beliefs, "warning": approximation(answer), "doubt": doubt} | how


def _doubt(net: Network, forced: Collection[str], asked: Collection[str]) -> str:
    """What an intervention's answer rests on, if the data did not show it."""
    doubt = doubt_of_directions(net, forced, asked) if forced else ""
    return doubt and f"{doubt}, on which these figures depend"


def _given(findings: list[Finding]) -> Document:
    """For a diagram."""
    known = evidence(findings)
    if known["do"]:
        raise BeliefnetError("a diagram takes no interventions; make that variable a decision")
    return known["given"]


def _solved(diagram: InfluenceDiagram, given: Document, memory: float) -> Document:
    """A diagram that has no utility yet has no plan, and its decisions are random."""
    if not diagram.utilities:
        answer = Network(diagram.chance.distributions).query(given=given, memory=memory)
        beliefs: list[Document] = [{"p": list(answer[name].values())} for name in diagram.variables]
        how: Document = {"exact": answer.exact, "converged": answer.converged}
        return {"beliefs": beliefs, "plan": None, "warning": approximation(answer)} | how
    plan = diagram.solve(given, memory=memory)
    beliefs = [
        {"utility": plan.utilities[name]}
        if name in plan.utilities
        else {"p": list(plan.marginals[name].values())}
        for name in diagram.variables
    ]
    warning = "" if plan.exact else "Approximate: a better plan than this one may exist."
    how = {"exact": plan.exact, "converged": True, "warning": warning}
    return {"beliefs": beliefs, "plan": plan.to_dict(_SITUATIONS)} | how


def information(viewer: Viewer, body: requests.Situation) -> Document:
    """An influence diagram's chance nodes, ranked by what it would be worth to observe each."""
    diagram = viewer.subject
    if isinstance(diagram, Network):
        raise BeliefnetError("this is a network, whose questions /api/questions ranks")
    with within_time("valuing the information"):
        ranking = diagram.value_of_information(given=_given(body.findings), memory=viewer.memory)
    return ranking.to_dict()


def _belief(net: Network, variable: Variable, answer: Posterior) -> Document:
    """`p` and any `intervals` are in the order of the variable's keys.

    A number has no quantiles here, since those of every variable cost far more than the query.
    """
    marginal = answer[variable.name]
    chances = marginal.words if variable.numeric else marginal
    belief: Document = {"p": list(chances.values())}
    if variable.numeric:
        drawn = histogram(net.distribution(variable.name), marginal)
        belief |= {"mean": marginal.mean, "sd": marginal.sd, "histogram": drawn._asdict()}
    if answer.intervals is not None:
        intervals = answer.intervals[variable.name]
        belief["intervals"] = [intervals[state] for state in chances]
        if variable.numeric:
            belief["mean_interval"] = intervals["mean"]
    return belief


def curve(service: Service, body: requests.Curve) -> Document:
    """The probability of a state of the target, or its mean and middle 90%, at each of some values
    of another variable. Values that the findings rule out are left out."""
    net, points, exact = service.net, [], True
    target = net.variable(body.target)
    if body.along == body.target or (body.state is None and not target.numeric):
        raise BeliefnetError("name a state of the target, and another variable to go along")
    grid = _grid(service, net.variable(body.along))
    with within_time("this curve"), progress.task("following a curve", len(grid)) as advance:
        for point in grid:
            tried = Finding(variable=body.along, values=[point["value"]], forced=body.forced)
            with suppress(ImpossibleEvidence):
                known = evidence([*body.findings, tried])
                answer = net.query(target.name, **known, memory=service.memory)
                points.append(point | _height(target, answer[target.name], body.state))
                exact &= answer.exact
            advance()
    doubt = _doubt(net, [body.along] if body.forced else [], [target.name])
    return {"points": points, "exact": exact, "doubt": doubt}


def _grid(service: Service, variable: Variable) -> list[Document]:
    """Each `value` as evidence; for a number, also its place `x`."""
    if not variable.numeric:
        keys = keys_of(variable)
        prior = service.net.query(variable.name, memory=service.memory)[variable.name]
        likeliest = np.argsort(-np.array(list(prior.values())), kind="stable")[:_CURVE_STATES]
        return [{"value": keys[state]} for state in sorted(likeliest)]
    quantiles = np.asarray(service.net.prior_grids[variable.name].points.numbers)[:POINTS]
    picked = quantiles[np.linspace(1, POINTS - 2, _CURVE_POINTS).round().astype(int)]
    texts = (rough(x, variable.unit, np.ptp(picked)).replace(",", "") for x in picked)
    return [{"value": text, "x": variable.measure(text)} for text in dict.fromkeys(texts)]


def _height(target: Variable, marginal: Any, state: str | None) -> Document:
    if state is not None:
        chances = marginal.words if target.numeric else marginal
        return {"y": chances.get(target.states[target.code(state)])}
    low, high = marginal.quantile(np.array([0.05, 0.95])).tolist()
    return {"y": marginal.mean, "low": low, "high": high}
