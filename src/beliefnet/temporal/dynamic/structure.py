"""The arcs of a dynamic network, searched for on pairs of neighbouring steps."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from beliefnet.core import progress
from beliefnet.core.checks import whole
from beliefnet.core.errors import DataError, ModelError, TooLarge
from beliefnet.core.graph import Parents
from beliefnet.core.types import MISSING, Bools, Codes, Label
from beliefnet.core.variable import Variable, earlier
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.network.counting.counter import Counter
from beliefnet.network.parameters.fit import count_tables
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scores import score_of
from beliefnet.network.structure.search import search
from beliefnet.optimize.selection import penalty
from beliefnet.temporal.dynamic.fitting import Piece, fit, route
from beliefnet.temporal.dynamic.slices import Slices, beginnings, one_step_back
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.hmm.model import HMM

M = TypeVar("M", bound=TwoSlice)

_ROUNDS = 5
_PASSES = 15  # of EM, to judge a graph


def hidden_variables(hidden: Mapping[str, int | Sequence[Label]]) -> list[Variable]:
    return [
        Variable(
            name,
            (*states,)
            if isinstance(states, Sequence)
            else (*range(whole(states, f"the states of {name!r}", 1)),),
        )
        for name, states in hidden.items()
    ]


class Learner:
    """The variables are the observed ones, the hidden ones, and then all of them one step back."""

    def __init__(
        self, observed: Sequence[Variable], hidden: Sequence[Variable], codes: Codes,
        layout: SequenceLayout, score: str, method: str, seed: int, **constraints: Any,
    ) -> None:  # fmt: skip
        self.domain, self.observed = (*observed, *hidden), len(observed)
        self.starts, self.first = layout.starts, beginnings(layout.starts)
        if self.first.all():
            raise DataError("learning how things change needs a sequence of at least two steps")
        self.codes = np.vstack([codes, np.full((len(hidden), layout.steps), MISSING, np.int16)])
        self.batches = layout.batches(1 << 15)
        self.score, self.method, self.seed = score_of(score), method, seed
        self.both = (*self.domain, *map(earlier, self.domain))
        size = len(self.domain)
        rules = Constraints.of([variable.name for variable in self.both], **constraints)
        if rules.required[size:].any():
            raise ModelError("a required arc cannot point to the step before")
        self.rules = replace(rules, allowed=rules.allowed & (np.arange(2 * size) < size)[:, None])

    def learn(self, make: Callable[..., M], prior: Any, **options: Any) -> M:
        """With hidden values, graphs are found on the most probable completion, and kept only if
        they raise the BIC of what was observed.
        """
        pieces = Chunks(
            Piece(np.ascontiguousarray(self.codes[:, steps]), starts)
            for steps, starts in self.batches
        )
        if len(self.domain) > self.observed:
            codes = self._with_hidden_states()
            model = self._counted(make, self._hidden_causes(), codes, prior)
        else:
            model = self._counted(make, self._searched(self.codes, None), self.codes, prior)
        if (self.codes >= 0).all():
            return fit(model, pieces, prior=prior, **options)

        def judged(model: M) -> tuple[M, float]:
            model = fit(model, pieces, prior=prior, max_iter=_PASSES, tol=1e-6, restarts=1)
            slices = Slices.of(model)
            fitness = sum(
                pieces.each(lambda piece: route(piece, slices).log_likelihoods(slices).sum())
            )
            return model, fitness - penalty("bic", len(self.first)) * model.free_parameters

        model, best = judged(model)
        with progress.task("Searching for arcs") as advance, suppress(TooLarge):
            for _ in range(_ROUNDS):
                codes = np.hstack(list(pieces.each(_completed, Slices.of(model))))
                parents = self._searched(codes, self._parents(model))
                if parents == self._parents(model):
                    break
                other, reached = judged(self._counted(make, parents, codes, prior))
                if reached <= best:
                    break
                model, best = other, reached
                advance(status=f"BIC {best:,.1f}")
        return fit(model, pieces, prior=prior, restarts=1, seed=self.seed, **options)

    def _parents(self, model: TwoSlice) -> Parents:
        places = {variable.name: v for v, variable in enumerate(self.both)}
        found = [tuple(sorted(places[name] for name in item.parents)) for item in model.transition]
        return (*found, *[()] * len(found))

    def _pairs(self, codes: Codes) -> Dataset:
        pairs = np.vstack([codes, one_step_back(codes, self.starts)]).compress(~self.first, axis=1)
        return Dataset.of(self.both, Rows(pairs))

    def _searched(self, codes: Codes, start: Parents | None) -> Parents:
        return search(
            Counter(self._pairs(codes)), self.score, self.method, self.rules, start, self.seed
        ).parents

    def _counted(self, make: Callable[..., M], parents: Parents, codes: Codes, prior: Any) -> M:
        """The model with these parents in later steps, and the tables that `codes` give.

        A variable with no parent in the step before keeps its table at the first step. The others
        start with those of their parents that the first steps give enough evidence for.
        """
        size, pairs = len(self.domain), self._pairs(codes)
        later = count_tables(Counter(pairs), parents, prior).distributions[:size]
        own = np.array([max(above, default=0) >= size for above in parents[:size]])
        arcs = np.zeros((size, size), np.bool_)
        for child, above in enumerate(parents[:size]):
            arcs[child, [parent for parent in above if parent < size]] = True
        firsts = Dataset.of(self.domain, Rows(codes.compress(self.first, axis=1)))
        rules = replace(Constraints.of([v.name for v in self.domain]), allowed=arcs & own[:, None])
        chosen = search(Counter(firsts), self.score, "hill-climb", rules).parents
        first = count_tables(Counter(firsts), chosen, prior).distributions
        return make([a if apart else b for a, b, apart in zip(first, later, own)], later)

    def _hidden_causes(self) -> Parents:
        """Each hidden variable follows its own past and bears on all that is observed."""
        size, rules = len(self.domain), self.rules
        arcs: Bools = rules.required.copy()
        for cause in range(self.observed, size):
            for child, parent in (cause, size + cause), *((v, cause) for v in range(self.observed)):
                roomy = arcs[child].sum() < rules.max_parents and not rules.required[parent].any()
                arcs[child, parent] |= rules.allowed[child, parent] and (roomy or parent >= size)
        return parents_of(arcs)

    def _with_hidden_states(self) -> Codes:
        """A first completion: the path of an HMM whose states are those of all hidden variables."""
        shape = [len(variable.states) for variable in self.domain[self.observed :]]
        seen = self.codes[: self.observed].T
        y = np.split(np.where(seen < 0, np.nan, seen), self.starts[1:-1])
        path = (
            HMM.learn(y, int(np.prod(shape)), "categorical", tol=1e-6, seed=self.seed)
            .decode(y)
            .path
        )
        return np.vstack([seen.T, *np.unravel_index(path, shape)], dtype=np.int16)


def _completed(piece: Piece, slices: Slices) -> Codes:
    codes = np.empty(piece.codes.shape[::-1], np.int16)
    route(piece, slices).decode(slices, codes)
    return codes.T
