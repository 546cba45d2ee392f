"""Putting a network to work: what to offer, what to ask next, and why it answers as it does."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.errors import BeliefnetError, unknown
from beliefnet.core.labels import is_gap, is_several
from beliefnet.core.types import Document, Floats, Label, Names
from beliefnet.inference.evidence import Given, by_name, read_case
from beliefnet.network.queries import Memory, Queryable, targets_of

_LARGEST_FAMILY = 100_000  # entries of a compact distribution that `explain` writes out
_RULED_OUT = 1e-290  # below this, a float is too coarse for the ratio of two probabilities
_ROUNDING = 1e-14  # information or a posterior's change that is smaller than this is none
_LEAST_SLOPE = 1e-12  # likewise for a slope, which divides such a change by a table's entry
_TIE_DIGITS = 12  # scores that agree this far keep their order


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Mapping[Any, float]):
    """Options and their scores, the best first."""

    subject: str
    measure: str
    scores: dict[Any, float]

    @property
    def best(self) -> Any:
        """The first option, or None if there are none."""
        return next(iter(self.scores), None)

    def __getitem__(self, option: Any) -> float:
        if option not in self.scores:
            raise unknown("option", option, self.scores)
        return self.scores[option]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def to_dict(self) -> Document:
        ranking = [{"option": option, "score": score} for option, score in self.items()]
        return {"subject": self.subject, "measure": self.measure, "ranking": ranking}

    def __repr__(self) -> str:
        names = (", ".join(map(str, o)) if isinstance(o, tuple) else str(o) for o in self)
        return text.columns([[self.subject, self.measure], *zip(names, self.values())])


@dataclass(frozen=True)
class Finding:
    """What one piece of evidence did, given all the others."""

    variable: str
    without: float
    """The answer had this been left unobserved."""
    change: float
    """The answer, less `without`."""


@dataclass(frozen=True)
class Sensitivity:
    """How the answer depends on the table entry P(variable = state | parents)."""

    variable: str
    state: Label
    parents: dict[str, Label]
    probability: float
    slope: float
    """The answer's derivative by this entry, while the rest of its row keeps its proportions."""

    def __str__(self) -> str:
        given = ", ".join(f"{name}={state}" for name, state in self.parents.items())
        event = f"{self.variable}={self.state}"
        return f"P({event} | {given})" if given else f"P({event})"


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why P(target = state | evidence) is what it is. Both lists have the largest effect first."""

    target: str
    state: Label
    probability: float
    prior: float
    findings: tuple[Finding, ...]
    sensitivities: tuple[Sensitivity, ...]

    def to_dict(self) -> Document:
        return asdict(self)

    def __repr__(self) -> str:
        answer = text.plain(f"P({self.target}={self.state})")
        findings = [[f.variable, f.without, f"{f.change:+.4g}"] for f in self.findings]
        entries = [[str(s), s.probability, f"{s.slope:+.4g}"] for s in self.sensitivities]
        parts = [f"{answer} is {self.probability:.4g}; with no evidence, {self.prior:.4g}"]
        if findings:
            parts.append(text.columns([["finding", "without it", "change"], *findings]))
        if entries:
            parts.append(text.columns([["table entry", "value", "slope"], *entries]))
        return "\n\n".join(parts)


def recommend(
    net: Queryable,
    options: Names,
    outcome: Given,
    given: Given | None,
    top: int | None,
    memory: Memory,
) -> Ranking:
    """P(outcome | option, given) for every option, from one joint distribution."""
    outcome = by_name(outcome, "outcome")
    ranked, goals = targets_of(net, options), net.positions(list(outcome))
    unstated = not goals or any(map(is_gap, outcome.values()))
    if not ranked or unstated or set(ranked) & set(goals):
        raise BeliefnetError("name the options to rank, and an outcome on other variables")
    names = [net.variables[v] for v in (*ranked, *goals)]
    _refuse_given(names, given)

    joint = net.joint(names, given, memory=memory).probabilities
    possible = joint.reshape(*joint.shape[: len(ranked)], -1).sum(axis=-1)
    starts = net.factor_graph.state_starts
    wanted = read_case(net, net.engine.unobserved(), outcome, {}).weights(starts)
    for v in reversed(goals):
        joint = joint @ wanted[starts[v] : starts[v + 1]]

    states = [net.all_states[v] for v in ranked]
    labels = states[0] if len(states) == 1 else product(*states)
    parts = zip(labels, joint.ravel().tolist(), possible.ravel().tolist())
    scores = {label: min(both / p, 1.0) for label, both, p in parts if p > _RULED_OUT}
    event = ", ".join(f"{name}={_spelled(value)}" for name, value in outcome.items())
    return _rank(", ".join(names[: len(ranked)]), f"P({event})", scores, top)


def mutual_information(
    net: Queryable, target: str, given: Given | None, among: Names, top: int | None, memory: Memory
) -> Ranking:
    """Of `target` with each unobserved variable, from one pass for each state of the target."""
    engine, case = net.engine_within(memory), net.case(given)
    index, starts = net.index(target), net.factor_graph.state_starts
    candidates = net.positions(net.variables if among is None else among)
    unobserved = [v for v in candidates if v != index and case.known[v] < 0]
    belief = np.array(_belief(net, target, given, memory))
    possible = np.flatnonzero(belief)
    conditionals = np.zeros((len(possible), starts[-1]))
    for row, code in enumerate(possible):
        case.known[index] = code
        conditionals[row] = engine.ask(*case, unobserved)[1]
    joint = belief[possible, None] * conditionals
    ratios = np.divide(conditionals, joint.sum(axis=0), np.ones_like(joint), where=joint > 0)
    bits = np.add.reduceat((joint * np.log2(ratios)).sum(axis=0), starts[:-1]).tolist()
    scores = {net.variables[v]: bits[v] if bits[v] > _ROUNDING else 0.0 for v in unobserved}
    return _rank("question", f"bits about {target}", scores, top)


def explain(
    net: Queryable, target: str, given: Given, state: Label | None, top: int | None, memory: Memory
) -> Explanation:
    """Each finding left out in turn, and one-way sensitivity analysis."""
    variable = net.variable(target)
    top = None if top is None else checks.whole(top, "top")
    _refuse_given([variable.name], given)
    now = _belief(net, target, given, memory)
    code = int(np.argmax(now)) if state is None else variable.code(state)

    findings = []
    for name in given:
        others = {other: value for other, value in given.items() if other != name}
        without = _belief(net, target, others, memory)[code]
        findings.append(Finding(str(name), without, now[code] - without))
    findings.sort(key=lambda finding: -abs(finding.change))

    entries: list[Sensitivity] = []
    if 0 < now[code] < 1:
        entries += _sensitivities(net, given, net.index(target), code, now[code], top, memory)
    entries.sort(key=lambda entry: -abs(entry.slope))
    prior = _belief(net, target, {}, memory)[code]
    label = variable.states[code]
    return Explanation(variable.name, label, now[code], prior, (*findings,), (*entries[:top],))


def _belief(net: Queryable, target: str, given: Given | None, memory: Memory) -> list[float]:
    name = net.variable(target).name
    return list(net.query(name, given, method="junction-tree", memory=memory)[name].values())


def _sensitivities(
    net: Any, given: Given, target: int, code: int, answer: float, top: int | None, memory: Memory
) -> Iterator[Sensitivity]:
    """The `top` entries of each table.

    By an entry t alone, the answer's derivative is answer * (P(t | target, e) - P(t | e)) / t.
    """
    engine, graph = net.engine_within(memory), net.factor_graph
    before, after = net.case(given), net.case(given)
    after.known[target] = code
    changes = engine.families(*after)[1] - engine.families(*before)[1]
    for v, item in enumerate(net.distributions):
        parents = net.parent_variables(item.name)
        if math.prod(item.shape(parents)) > max(_LARGEST_FAMILY, item.numbers.size):
            continue
        if item.links(parents):
            family = [*net.parent_indices[v], v]
            moved = engine.joint(family, *after)[1] - engine.joint(family, *before)[1]
        else:
            moved = graph.table(v, changes)
        table = item.dense(parents)
        slopes = _covaried(table, answer * moved)
        for place in np.argsort(-np.abs(slopes), axis=None, kind="stable")[:top]:
            at = np.unravel_index(place, table.shape)
            if abs(slopes[at]) > _LEAST_SLOPE:
                row = {parent.name: parent.states[i] for parent, i in zip(parents, at)}
                state = item.states[at[-1]]
                yield Sensitivity(item.name, state, row, float(table[at]), float(slopes[at]))


def _refuse_given(names: list[str], given: Given | None) -> None:
    for name, value in by_name(given).items():
        if str(name) in names and not is_several(value) and not is_gap(value):
            raise BeliefnetError(f"{name!r} is both asked about and given")


def _covaried(table: Floats, moved: Floats) -> Floats:
    """Slopes when the rest of a row gives way in proportion, from entry times own derivative."""
    free = (table > 0) & (table < 1)
    if table.shape[-1] == 2:
        free[..., 0] = False  # it mirrors the other entry
    others = moved.sum(axis=-1, keepdims=True) - moved
    free &= np.abs(moved) + np.abs(others) > _ROUNDING
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(free, moved / table - others / (1 - table), 0)


def _rank(subject: str, measure: str, scores: dict[Any, float], top: int | None) -> Ranking:
    fractions, powers = np.frexp(np.fromiter(scores.values(), float))
    order = np.argsort(-np.ldexp(fractions.round(_TIE_DIGITS), powers), kind="stable")
    pairs = list(scores.items())
    shown = None if top is None else checks.whole(top, "top", 1)
    return Ranking(subject, measure, dict(pairs[i] for i in order[:shown].tolist()))


def _spelled(value: Any) -> str:
    return " or ".join(sorted(map(str, value))) if is_several(value) else str(value)
