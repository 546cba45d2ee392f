"""Putting a network to work: what to offer, what to ask next, and why it answers as it does."""

import math
from itertools import product
from typing import Any, Self

import numpy as np

from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.labels import is_gap, is_several
from beliefnet.core.types import Floats, Frame, Label
from beliefnet.graphical.table import Table
from beliefnet.inference.evidence import Given, by_name, read_case
from beliefnet.network.advice import Explanation, Finding, Ranking, Sensitivity
from beliefnet.network.asking import Asking, Names
from beliefnet.network.fitting import Fitting

_LARGEST_FAMILY = 100_000  # entries of a compact distribution that `explain` writes out
_RULED_OUT = 1e-290  # below this, a float is too coarse for the ratio of two probabilities


class Advising(Asking, Fitting):
    """These answers are exact: past `memory` they raise `TooLarge`."""

    def recommend(
        self,
        options: Names,
        outcome: Given,
        given: Given | None = None,
        *,
        top: int | None = None,
        memory: float | str | None = None,
    ) -> Ranking:
        """Rank the states of a variable by the probability of the wanted `outcome`.

        `options` may be the item, or, with the item given, the person or the situation. Several
        variables give their combinations. Options that the evidence rules out are not listed.
        """
        outcome = by_name(outcome, "outcome")
        ranked, goals = self._targets(options), self._positions(outcome)
        unstated = not goals or any(map(is_gap, outcome.values()))
        if not ranked or unstated or set(ranked) & set(goals):
            raise BeliefnetError("name the options to rank, and an outcome on other variables")
        names = [self.variables[v] for v in (*ranked, *goals)]
        self._refuse_given(names, given)
        wanted = self.joint(names, given, memory=memory).probabilities
        possible = wanted.reshape(*wanted.shape[: len(ranked)], -1).sum(axis=-1)
        starts = self.factor_graph.state_starts
        weights = read_case(self, self.engine.unobserved(), outcome, {}).weights(starts)
        for v in reversed(goals):
            wanted = wanted @ weights[starts[v] : starts[v + 1]]
        states = [self.all_states[v] for v in ranked]
        labels = states[0] if len(states) == 1 else product(*states)
        parts = zip(labels, wanted.ravel().tolist(), possible.ravel().tolist())
        scores = {label: min(w / p, 1.0) for label, w, p in parts if p > _RULED_OUT}
        event = ", ".join(f"{name}={_spelled(value)}" for name, value in outcome.items())
        return _rank(", ".join(names[: len(ranked)]), f"P({event})", scores, top)

    def personalise(
        self,
        history: Frame,
        adapt: Names | None = None,
        *,
        strength: float = 3.0,
        decay: float = 1.0,
    ) -> Self:
        """This population model, adapted to one person's rows, given oldest first.

        Each row of each table in `adapt` (by default, of all) counts as `strength` of their own
        observations, however many people it came from. With `decay` below 1, an observation counts
        that much less than the one after it. Carry on with `update`.
        """
        from beliefnet.data.tables import read_table

        if not 0 < decay <= 1:
            raise BeliefnetError(f"decay must be above 0 and at most 1, not {decay}")
        chosen = self._positions(self.variables if adapt is None else adapt)
        fixed = [name for v, name in enumerate(self.variables) if v not in chosen]
        ages = None if decay == 1 else np.arange(len(read_table(history)))[::-1]
        weights = None if ages is None else float(decay) ** ages
        return self.update(history, strength=strength, fixed=fixed, weights=weights)

    def next_questions(
        self,
        target: str,
        given: Given | None = None,
        *,
        among: Names | None = None,
        top: int | None = None,
        memory: float | str | None = None,
    ) -> Ranking:
        """Rank the unobserved variables by the bits that each is expected to tell of `target`."""
        _, engine, case = self._prepare(given, None, None, memory)
        index, starts = self.index(target), self.factor_graph.state_starts
        candidates = self._positions(self.variables if among is None else among)
        open_ = [v for v in candidates if v != index and case.known[v] < 0]
        belief = self.query(target, given, method="junction-tree", memory=memory)[target]
        weights = np.array([[p] for p in belief.values() if p])
        conditionals = np.zeros((len(weights), starts[-1]))
        for row, code in enumerate(np.flatnonzero(list(belief.values()))):
            case.known[index] = code
            conditionals[row] = engine.ask(*case, open_)[1]
        joint = weights * conditionals
        ratios = np.divide(conditionals, joint.sum(axis=0), np.ones_like(joint), where=joint > 0)
        bits = np.add.reduceat((joint * np.log2(ratios)).sum(axis=0), starts[:-1]).tolist()
        scores = {self.variables[v]: bits[v] if bits[v] > 1e-14 else 0.0 for v in open_}
        return _rank("question", f"bits about {target}", scores, top)

    def explain(
        self,
        target: str,
        given: Given | None = None,
        *,
        state: Label | None = None,
        top: int | None = 10,
        memory: float | str | None = None,
    ) -> Explanation:
        """How far each finding moved P(target = state), and the `top` entries that it hangs on.

        `state` is by default the most probable. Entries of exactly 0 or 1 count as structure.
        """
        given, top = by_name(given), None if top is None else whole(top, "top")
        self._refuse_given([target], given)

        def belief(findings: Given) -> list[float]:
            answer = self.query(target, findings, method="junction-tree", memory=memory)
            return list(answer[target].values())

        now = belief(given)
        code = int(np.argmax(now)) if state is None else self.variable(target).code(state)
        label, findings = self.states(target)[code], []
        for name in given:
            without = belief({n: value for n, value in given.items() if n != name})[code]
            findings.append(Finding(name, without, now[code] - without))
        findings.sort(key=lambda finding: -abs(finding.change))
        entries = self._sensitivities(given, self.index(target), code, now[code], top, memory)
        return Explanation(target, label, now[code], belief({})[code], tuple(findings), entries)

    def _sensitivities(
        self, given: Given, target: int, code: int, answer: float, top: int | None, memory: Any
    ) -> tuple[Sensitivity, ...]:
        """By an entry t alone, the derivative is answer * (P(t | target, e) - P(t | e)) / t."""
        if not 0 < answer < 1:
            return ()
        engine, graph = self._engine(memory), self.factor_graph
        cases = [self.case(given), self.case(given)]
        cases[1].known[target] = code
        before, after = (engine.families(*case)[1] for case in cases)
        found: list[Sensitivity] = []
        for v, item in enumerate(self.distributions):
            parents = self.parent_variables(item.name)
            if isinstance(item, Table):
                moved = graph.table(v, after) - graph.table(v, before)
            elif math.prod(item.shape(parents)) <= _LARGEST_FAMILY:
                family = [*self.parent_indices[v], v]
                moved = engine.joint(family, *cases[1])[1] - engine.joint(family, *cases[0])[1]
            else:
                continue
            table = item.dense(parents)
            slopes = _covaried(table, answer * moved)
            for place in np.argsort(-np.abs(slopes), axis=None, kind="stable")[:top]:
                at = np.unravel_index(place, table.shape)
                if abs(slopes[at]) > 1e-12:
                    row = {parent.name: parent.states[i] for parent, i in zip(parents, at)}
                    entry = item.states[at[-1]], row, float(table[at]), float(slopes[at])
                    found.append(Sensitivity(item.name, *entry))
        return tuple(sorted(found, key=lambda entry: -abs(entry.slope))[:top])

    def _refuse_given(self, names: list[str], given: Given | None) -> None:
        for name, value in by_name(given).items():
            if name in names and not is_several(value) and not is_gap(value):
                raise BeliefnetError(f"{name!r} is both asked about and given")


def _covaried(table: Floats, moved: Floats) -> Floats:
    """Slopes when the rest of a row gives way in proportion, from entry times own derivative."""
    free = (table > 0) & (table < 1)
    if table.shape[-1] == 2:
        free[..., 0] = False  # it mirrors the other entry
    others = moved.sum(axis=-1, keepdims=True) - moved
    free &= np.abs(moved) + np.abs(others) > 1e-14
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(free, moved / table - others / (1 - table), 0)


def _rank(subject: str, measure: str, scores: dict[Any, float], top: int | None) -> Ranking:
    """Scores that agree to about twelve digits are ties, which keep their order."""
    fractions, powers = np.frexp(np.fromiter(scores.values(), float))
    order = np.argsort(-np.ldexp(fractions.round(12), powers), kind="stable")
    pairs, shown = list(scores.items()), None if top is None else whole(top, "top", 1)
    return Ranking(subject, measure, dict(pairs[i] for i in order[:shown].tolist()))


def _spelled(value: Any) -> str:
    return " or ".join(sorted(map(str, value))) if is_several(value) else str(value)
