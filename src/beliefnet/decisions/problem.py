"""A diagram and its evidence as numbered nodes and plain tables, which is all that solvers see."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from beliefnet.core import graph
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import MISSING, Floats, Ints
from beliefnet.decisions.expectation import Expectation, Potential, expect
from beliefnet.graphical.influence import Diagram, Utility
from beliefnet.inference.evidence import Given, Likelihoods, read_case


@dataclass
class Problem:
    """Nodes have the numbers of the diagram's factor graph. Weighted findings come after those."""

    sizes: list[int]
    parents: list[tuple[int, ...]]
    tables: dict[int, Potential]
    """Of each chance node, and of each finding."""
    utilities: list[Potential]
    sees: dict[int, tuple[int, ...]]
    """For each open decision, in order, all that is known when it is made."""
    memory: float = 0.0
    findings: set[int] = field(default_factory=set)
    """Childless nodes, each with a table of the likelihood of its parents' states."""
    fixed: dict[int, int] = field(default_factory=dict)
    """The state of each decision that was given."""

    def ask(
        self, keep: Sequence[int], utilities: Sequence[Potential], policies: dict[int, Potential]
    ) -> Expectation:
        """Given the findings, when decisions follow these policies and the others are random."""
        parents = list(self.parents)
        for decision in self.sees:
            parents[decision] = policies[decision].scope[:-1] if decision in policies else ()
        asked = [*keep, *self.findings, *variables_of(utilities)]
        tables = self.tables | policies
        needed = [tables[v] for v in sorted(graph.reachable(parents, asked)) if v in tables]
        return expect(self.sizes, needed, utilities, keep, self.memory)

    def policy_table(self, decision: int, parents: Sequence[int], choices: Ints) -> Potential:
        """A decision as a chance node that is sure to make these choices."""
        options = np.arange(self.sizes[decision])
        return Potential((*parents, decision), (choices[..., None] == options).astype(float))


def variables_of(potentials: Iterable[Potential]) -> set[int]:
    return {v for potential in potentials for v in potential.scope}


def lower(diagram: Diagram) -> Problem:
    """With no evidence, and with each decision seeing just its parents."""
    flat = diagram.factor_graph
    parents = [*diagram.parent_indices, *[()] * (len(flat) - len(diagram.nodes))]
    problem = Problem(flat.sizes.tolist(), parents, {}, [], {})
    for decision in diagram.positions([node.name for node in diagram.decisions]):
        problem.sees[decision] = parents[decision]
    for v in range(len(flat)):
        node = diagram.nodes[v] if v < len(diagram.nodes) else None
        if isinstance(node, Utility):
            problem.utilities.append(Potential(parents[v], node.values))
        elif v not in problem.sees:  # a chance node, or a link in the chain of a compact one
            problem.tables[v] = Potential(tuple(flat.scope(v).tolist()), flat.table(v))
            parents[v] = problem.tables[v].scope[:-1]
    return problem


def pose(
    plain: Problem,
    diagram: Diagram,
    given: Given,
    likelihood: Likelihoods,
    forgetting: bool,
    memory: float,
) -> Problem:
    """A problem that a solver may change. `plain` is the diagram, lowered."""
    sees = dict(plain.sees)
    if not forgetting:
        recalled: tuple[int, ...] = ()
        for decision, parents in plain.sees.items():
            sees[decision] = tuple(dict.fromkeys(recalled + parents))
            recalled = (*sees[decision], decision)
    sizes, tables = list(plain.sizes), dict(plain.tables)
    problem = Problem(sizes, list(plain.parents), tables, plain.utilities, sees, memory)
    if given or likelihood:
        _enter_evidence(problem, diagram, *_read_evidence(diagram, given, likelihood))
    return problem


def _read_evidence(
    diagram: Diagram, given: Given, likelihood: Likelihoods
) -> tuple[dict[int, int], dict[int, Floats]]:
    """The state of each variable that is known, and the weights of each that has some."""
    starts = diagram.factor_graph.state_starts
    case = read_case(diagram, np.full(len(starts) - 1, MISSING, np.int16), given, likelihood)
    known, weights = {}, {}
    for v in diagram.positions([*given, *likelihood]):
        node = diagram.nodes[v]
        if node.kind == "utility":
            raise BeliefnetError(f"{node.name!r} is a utility, so it takes no evidence")
        if case.known[v] != MISSING:
            known[v] = int(case.known[v])
        own = np.ones(1) if case.likelihood is None else case.likelihood[starts[v] : starts[v + 1]]
        if (own != 1).any():
            if node.kind == "decision":
                raise BeliefnetError(f"{node.name!r} is a decision; give it one state, or none")
            weights[v] = own / (own.max() or 1.0)
    return known, weights


def _enter_evidence(
    problem: Problem, diagram: Diagram, known: dict[int, int], weights: dict[int, Floats]
) -> None:
    """A known variable is cut out of every table, and its own table becomes a finding."""
    problem.fixed = {v: state for v, state in known.items() if v in problem.sees}
    for v in problem.fixed:
        del problem.sees[v]
        problem.parents[v] = ()
    _refuse_findings_below_decisions(problem, diagram, {*known, *weights})
    problem.findings = set(known) - set(problem.fixed)
    for v, own in weights.items():
        finding = len(problem.parents)
        problem.sizes.append(1)
        problem.parents.append((v,))
        problem.tables[finding] = Potential((v,), own)
        problem.findings.add(finding)

    def unknown(scope: Sequence[int]) -> tuple[int, ...]:
        return tuple(v for v in scope if v not in known)

    def cut(potential: Potential) -> Potential:
        index = tuple(known.get(v, slice(None)) for v in potential.scope)
        return Potential(unknown(potential.scope), np.asarray(potential.table[index]))

    problem.parents = [unknown(above) for above in problem.parents]
    problem.sees = {decision: unknown(seen) for decision, seen in problem.sees.items()}
    problem.tables = {v: cut(potential) for v, potential in problem.tables.items()}
    problem.utilities = [cut(utility) for utility in problem.utilities]


def _refuse_findings_below_decisions(
    problem: Problem, diagram: Diagram, observed: Collection[int]
) -> None:
    """The best policy would otherwise be one that makes the finding mean good news."""
    if graph.reachable(problem.parents, observed).isdisjoint(problem.sees):
        return
    for v in sorted(observed):
        for decision in sorted(graph.reachable(problem.parents, [v]).intersection(problem.sees)):
            name, cause = diagram.variables[v], diagram.variables[decision]
            raise BeliefnetError(
                f"{name!r} depends on the decision {cause!r}, so it cannot be known before that is "
                f"made; give {cause!r} too"
            )
