"""Gives names to the marginals of a model of tables, which takes longer than finding them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from beliefnet.core.types import Floats, Label
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Diagnostics, Marginal, Posterior
from beliefnet.inference.evidence import Given


class Labeller:
    """Reads arrays that have an entry for every state of every variable."""

    def __init__(self, model: GraphicalModel) -> None:
        self.names, self.states = model.variables, model.all_states
        self.starts = model.factor_graph.state_starts.tolist()

    def one(self, flat: Floats, v: int) -> Marginal:
        return Marginal(zip(self.states[v], flat[self.starts[v] : self.starts[v + 1]].tolist()))

    def some(self, flat: Floats, targets: Sequence[int]) -> dict[str, Marginal]:
        return {self.names[v]: self.one(flat, v) for v in targets}

    def every(self, flat: Floats) -> dict[str, dict[Label, float]]:
        """As plain dicts, which are quicker to fill and which the garbage collector passes over."""
        p, marginals = flat.tolist(), {}
        for name, i, first, j, second, others in self._layout:
            marginals[name] = marginal = {first: p[i], second: p[j]}
            if others:
                for k, state in others:
                    marginal[state] = p[k]
        return marginals

    @cached_property
    def _layout(self) -> list[tuple[Any, ...]]:
        """Each name; the place and label of its first state, and of its second; any other pairs."""
        layout = []
        for name, states, start in zip(self.names, self.states, self.starts):
            first, *others = enumerate(states, start)
            second = others.pop(0) if others else first
            layout.append((name, *first, *second, others))
        return layout


class TablePosterior(Posterior):
    """Holds the marginals in one array, and labels only those that are read."""

    def __init__(
        self,
        model: GraphicalModel,
        label: Labeller,
        targets: Sequence[int] | None,
        flat: Floats,
        log_evidence: float | None,
        diagnostics: Diagnostics,
        given: Given,
    ) -> None:
        self.model = model
        self.log_evidence = log_evidence
        self.log_evidence_error = diagnostics.log_evidence_error
        self.diagnostics = diagnostics
        self._label = label
        self._targets = targets
        self._flat = flat
        self._given = given

    @property
    def standard_errors(self) -> dict[str, Marginal] | None:
        errors = self.diagnostics.errors
        targets = range(len(self)) if self._targets is None else self._targets
        return None if errors is None else self._label.some(errors, targets)

    def _marginals(self) -> dict[str, Any]:
        if self._labelled is None:
            if self._targets is None:
                self._labelled = self._label.every(self._flat)
            else:
                self._labelled = self._label.some(self._flat, self._targets)
        return self._labelled

    def __getitem__(self, name: str) -> Any:
        if self._targets is None:
            return self._label.one(self._flat, self.model.index(name))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._label.names if self._targets is None else self._marginals())

    def __len__(self) -> int:
        return len(self._label.names if self._targets is None else self._targets)
