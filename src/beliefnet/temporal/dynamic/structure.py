"""The arcs of a dynamic network, after Friedman, Murphy and Russell (1998).

Later steps are searched on pairs of neighbouring steps, whose variables are the observed ones, the
hidden ones, and then all of them one step back.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError, ModelError
from beliefnet.core.graph import Parents
from beliefnet.core.report import Report
from beliefnet.core.types import MISSING, Codes, Frame, Label
from beliefnet.core.variable import Variable, earlier
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.data.encoding import discover
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.network.counting.counter import Counter
from beliefnet.network.parameters.fit import FitOptions, count_tables
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.constraints import OPTIONS, Constraints, parents_of
from beliefnet.network.structure.scores import Score, score_of
from beliefnet.network.structure.search import search
from beliefnet.network.structure.structural_em import Scored, structural_em
from beliefnet.optimize.selection import penalty
from beliefnet.temporal.dynamic import routes
from beliefnet.temporal.dynamic.fitting import fit
from beliefnet.temporal.dynamic.observations import SequenceBatch, StepCodes
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.hmm.model import HMM

_ROUNDS = 5  # of structural EM
_JUDGING = FitOptions("em", max_iter=15, tol=1e-6, restarts=1)  # enough to compare two graphs
_BATCH_STEPS = 1 << 15  # so that threads share a table of modest size


def read_steps(
    y: Frame, sequence: str | None, time: str | None, ignore: Sequence[str], **typing: Any
) -> tuple[Dataset, SequenceLayout]:
    """The variables of a table, and its steps. `typing` is for `discover`."""
    if not frames.is_frame(y):
        raise DataError("a dynamic network is learned from a frame, or a list of frames")
    table, layout = frames.arrange(y, sequence, time)
    keys = [key for key in (sequence, time) if key is not None]
    return discover(table, ignore=[*ignore, *keys], **typing), layout


class TransitionSearch:
    """The search for the arcs of both slices, on some sequences."""

    def __init__(
        self,
        data: Dataset,
        layout: SequenceLayout,
        hidden: Mapping[str, int | Sequence[Label]],
        constraints: Mapping[str, Any],
        score: str | Score,
        method: str,
        prior: Prior,
        options: FitOptions,
    ) -> None:
        checks.keywords(constraints, OPTIONS, "DynamicNetwork.learn")
        self.score, self.method, self.prior, self.options = score_of(score), method, prior, options
        self.seed = checks.seed(options.seed)
        self.notes = data.notes
        self.observed = len(data.variables)
        self.domain = (*data.variables, *map(_hidden_variable, hidden, hidden.values()))
        self.both = (*self.domain, *map(earlier, self.domain))
        unseen = np.full((len(hidden), layout.steps), MISSING, np.int16)
        self.steps = StepCodes(np.vstack([data.collect().codes, unseen]), layout)
        self.batches = Chunks(batch for _, batch in self.steps.batches(_BATCH_STEPS))
        self.is_first = SequenceBatch(self.steps.codes, layout.starts).first_steps()
        if self.is_first.all():
            raise DataError("learning how things change needs a sequence of at least two steps")
        rules = Constraints.of([variable.name for variable in self.both], **constraints)
        is_past = np.arange(len(self.both)) >= len(self.domain)
        if rules.required[is_past].any():
            raise ModelError("a required arc cannot point to the step before")
        self.rules = replace(rules, allowed=rules.allowed & ~is_past[:, None])

    def run(self) -> tuple[TwoSlice, Report]:
        """With hidden values, graphs are found on the most probable completion, and kept only if
        they raise the BIC of what was observed.
        """
        if len(self.domain) > self.observed:
            codes = self._with_hidden_states()
            parents = self._hidden_causes()
        else:
            codes = self.steps.codes
            parents = self._searched(codes, None)
        if (self.steps.codes >= 0).all():
            model = self._counted(parents, codes)
        else:
            first = self._judged(parents, codes)
            model = structural_em(first, [self._completed], self._searched, self._judged, _ROUNDS)[
                0
            ]
        model, report = fit(model, self.batches, self.options, self.prior)
        return model, replace(report, notes=(*self.notes, *report.notes))

    def _completed(self, model: TwoSlice) -> Codes:
        return routes.decode(model.slices, self.steps)[1].T

    def _judged(self, parents: Parents, codes: Codes) -> Scored[TwoSlice]:
        model, _ = fit(self._counted(parents, codes), self.batches, _JUDGING, self.prior)
        cost = penalty("bic", len(self.is_first)) * model.free_parameters
        return Scored(model, parents, routes.log_likelihood(model.slices, self.steps) - cost)

    def _pairs(self, codes: Codes) -> Counter:
        later = np.flatnonzero(~self.is_first)
        pairs = np.vstack([codes.take(later, axis=1), codes.take(later - 1, axis=1)])
        return Counter(Dataset.of(self.both, Rows(pairs)))

    def _searched(self, codes: Codes, start: Parents | None) -> Parents:
        pairs = self._pairs(codes)
        return search(pairs, self.score, self.method, self.rules, start, self.seed).parents

    def _counted(self, parents: Parents, codes: Codes) -> TwoSlice:
        """The model with these parents in later steps, and the tables that `codes` give.

        A variable with no parent in the step before keeps its table at the first step. The others
        start with those of their parents that the first steps give enough evidence for.
        """
        size = len(self.domain)
        later = count_tables(self._pairs(codes), parents, self.prior).distributions[:size]
        own = np.array([max(above, default=0) >= size for above in parents[:size]])
        arcs = np.zeros((size, size), np.bool_)
        for child, above in enumerate(parents[:size]):
            arcs[child, [parent for parent in above if parent < size]] = True
        firsts = Counter(Dataset.of(self.domain, Rows(codes.compress(self.is_first, axis=1))))
        rules = replace(Constraints.of([v.name for v in self.domain]), allowed=arcs & own[:, None])
        chosen = search(firsts, self.score, "hill-climb", rules).parents
        first = count_tables(firsts, chosen, self.prior).distributions
        return TwoSlice([a if apart else b for a, b, apart in zip(first, later, own)], later)

    def _hidden_causes(self) -> Parents:
        """Each hidden variable follows its own past and bears on all that is observed."""
        size, rules = len(self.domain), self.rules
        arcs = rules.required.copy()
        for cause in range(self.observed, size):
            arcs[cause, size + cause] |= rules.allowed[cause, size + cause]
            if not rules.required[cause].any():  # or there might be a cycle
                roomy = arcs.sum(axis=1) < rules.max_parents
                arcs[: self.observed, cause] |= (roomy & rules.allowed[:, cause])[: self.observed]
        return parents_of(arcs)

    def _with_hidden_states(self) -> Codes:
        """A first completion: the path of an HMM whose states are those of all hidden variables."""
        shape = [len(variable.states) for variable in self.domain[self.observed :]]
        seen = self.steps.codes[: self.observed].T
        y = np.split(np.where(seen < 0, np.nan, seen), self.steps.layout.starts[1:-1])
        hmm = HMM.learn(y, math.prod(shape), "categorical", tol=1e-6, seed=self.seed)
        return np.vstack([seen.T, *np.unravel_index(hmm.decode(y).path, shape)], dtype=np.int16)


def _hidden_variable(name: object, states: int | Sequence[Label]) -> Variable:
    if not isinstance(states, Sequence):
        states = range(checks.whole(states, f"the states of {name!r}", 1))
    return Variable(str(name), states)  # type: ignore[arg-type]
