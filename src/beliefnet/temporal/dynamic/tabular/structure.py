"""The arcs of a dynamic network, after Friedman, Murphy and Russell (1998).

Later steps are searched on pairs of neighbouring steps, whose variables are the observed ones, the
hidden ones, and then all of them one step back.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import ModelError
from beliefnet.core.graph import Parents
from beliefnet.core.report import Report
from beliefnet.core.types import MISSING, Codes, Label
from beliefnet.core.variable import Variable, earlier
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution, floored_log
from beliefnet.graphical.table import Table
from beliefnet.network.counting.counter import Counter
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import FitOptions, count_tables
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.forms import with_forms
from beliefnet.network.structure.scores import BIC, score_of
from beliefnet.network.structure.search import algorithm_of, search
from beliefnet.network.structure.spec import SearchSpec
from beliefnet.network.structure.structural_em import Scored, structural_em
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.options import SearchOptions
from beliefnet.temporal.dynamic.persistence import Declared, Persistence, staying, within
from beliefnet.temporal.dynamic.tabular import routes
from beliefnet.temporal.dynamic.tabular.fitting import fit
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.hmm.model import HMM

_ROUNDS = 5  # of structural EM
_JUDGING = FitOptions("em", max_iter=15, tol=1e-6, restarts=1)  # enough to compare two graphs
_BATCH_STEPS = 1 << 15  # so that threads share a table of modest size


class _WholeModelBIC(BIC):
    """For the first steps, which may be very few, with the penalty of all the steps."""

    def __init__(self, steps: int) -> None:
        self.each = super().penalty(steps)

    def penalty(self, cases: float) -> float:
        return self.each


class TransitionSearch:
    """The search for the arcs of both slices, on some sequences."""

    def __init__(
        self, observed: Sequence[Variable], steps: StepCodes, options: SearchOptions
    ) -> None:
        hidden, declared = options.hidden, options.declared
        self.method, self.prior, self.options = options.method, options.prior, options.fitting
        self.score = score_of(options.score or "bic")
        self.seed = checks.seed(self.options.seed)
        self.chooses_forms = options.is_default
        if hidden:  # which may explain what looks like a trait
            declared = Declared(declared.traits or (), declared.absorbing or {})
        self.lasting, steps = _until_the_end(observed, steps, declared)
        codes, layout = steps.codes, steps.layout
        self.bic = _WholeModelBIC(layout.steps)
        self.observed = len(observed)
        self.domain = (*observed, *map(_hidden_variable, hidden, hidden.values()))
        self.both = (*self.domain, *map(earlier, self.domain))
        unseen = np.full((len(hidden), layout.steps), MISSING, np.int16)
        self.steps = StepCodes(np.vstack([codes, unseen]), layout)
        self.batches = Chunks(batch for _, batch in self.steps.batches(_BATCH_STEPS))
        self.is_first = layout.first_steps
        rules = Constraints.of([variable.name for variable in self.both], **options.constraints)
        is_past = np.arange(len(self.both)) >= len(self.domain)
        if rules.required[is_past].any():
            raise ModelError("a required arc cannot point to the step before")
        self.first_rules = replace(rules, allowed=rules.allowed & ~is_past[:, None])
        self.rules = self._with_what_lasts(self.first_rules)

    def _with_what_lasts(self, rules: Constraints) -> Constraints:
        """A trait follows itself, and is read at its own step."""
        size = len(self.domain)
        allowed, required = rules.allowed.copy(), rules.required.copy()
        traits = np.isin(rules.names[:size], list(self.lasting.traits))
        absorbing = np.isin(rules.names[:size], list(self.lasting.absorbing))
        ends = np.isin(rules.names[:size], list(self.lasting.ends))
        allowed[:size][traits] = False
        allowed[:, size:][:, traits] = False
        columns = columns_of(self.domain[: self.observed], self.steps.codes, None)
        for v in np.flatnonzero(absorbing):
            unseen = self.lasting.unseen_on_entry(rules.names[v], columns, self.steps.layout)
            apart = np.isin(rules.names, [*unseen])
            allowed[v, apart] = allowed[apart, v] = False
        roomy = required.sum(axis=1) < rules.max_parents
        for v in np.flatnonzero(traits | (absorbing & ~ends)):
            required[v, size + v] |= rules.allowed[v, size + v] & roomy[v]
        return replace(rules, allowed=allowed | required, required=required)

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
            model, _, _ = structural_em(
                first, [self._completed], self._searched, self._judged, _ROUNDS
            )
        model, report = fit(model, self.batches, self.options, self.prior)
        if self.chooses_forms and len(self.domain) == self.observed:
            model, report = self._with_forms(model, report)
        notes = (*self.lasting.notes(self.domain), *report.notes)
        transition = [self._staying(model.later, v) for v in range(len(self.domain))]
        return TwoSlice(model.initial, transition), replace(report, notes=notes)

    def _with_forms(self, model: TwoSlice, report: Report) -> tuple[TwoSlice, Report]:
        """Shrunk tables and additive nodes afford arcs that BIC refuses, as it does nearly all
        between labels with many states."""
        size, cases = len(self.domain), Cases(self._pairs(self.steps.codes))
        roots = count_tables(cases.counter, [()] * len(self.both), None).distributions
        plain = BayesNet([*model.transition, *roots[size:]])
        spec = SearchSpec(
            cases,
            self.score,
            algorithm_of(self.method),
            self.rules,
            None,
            self.seed,
            None,
            int(cases.weight),
            named=False,
        )
        found = with_forms(
            spec, plain, {"max_iter": self.options.max_iter, "tol": self.options.tol}
        )
        if found is plain:
            return model, report
        model = TwoSlice(model.initial, found.distributions[:size])
        objective = routes.log_likelihood(model.slices, self.steps)
        method = f"{report.method}, then forms by leave-one-out loss"
        return model, replace(report, method=method, objective=objective, trace=(objective,))

    def _staying(self, later: BayesNet, v: int) -> Distribution:
        """Without the chance that smoothing gives of leaving a state that lasts."""
        traits, absorbing, _ = self.lasting
        item = later.distributions[v]
        states = range(len(item.states)) if item.name in traits else absorbing.get(item.name)
        before = self.both[len(self.domain) + v]
        if not states or not self.rules.allowed[v, len(self.domain) + v]:
            return item
        item = Table(item.name, item.variable, later.table(item.name), item.parents)
        if before.name not in item.parents:
            item = item.with_parent(before)
        table = item.numbers.copy()
        by_past = table.swapaxes(0, item.parents.index(before.name))
        for state in states:
            by_past[state] = staying(len(item.states))[state]
        return item.with_numbers(table)

    def _completed(self, model: TwoSlice) -> Codes:
        return routes.decode(model.slices, self.steps)[1].T

    def _judged(self, parents: Parents, codes: Codes) -> Scored[TwoSlice]:
        model, _ = fit(self._counted(parents, codes), self.batches, _JUDGING, self.prior)
        cost = self.bic.each * model.free_parameters
        return Scored(model, parents, routes.log_likelihood(model.slices, self.steps) - cost)

    def _pairs(self, codes: Codes) -> Dataset:
        later = np.flatnonzero(~self.is_first)
        pairs = np.vstack([codes.take(later, axis=1), codes.take(later - 1, axis=1)])
        return Dataset.of(self.both, Rows(pairs))

    def _searched(self, codes: Codes, start: Parents | None) -> Parents:
        pairs = Counter(self._pairs(codes))
        return search(pairs, self.score, self.method, self.rules, start, self.seed).parents

    def _counted(self, parents: Parents, codes: Codes) -> TwoSlice:
        """The model with these parents in later steps, and the tables that `codes` give."""
        later = count_tables(Counter(self._pairs(codes)), parents, self.prior).distributions
        transition = later[: len(self.domain)]
        return TwoSlice(self._initial(parents, transition, codes), transition)

    def _initial(
        self, parents: Parents, transition: Sequence[Distribution], codes: Codes
    ) -> Iterator[Distribution]:
        """The distributions of the first step, from a search on the first steps.

        A variable with no parent in the step before keeps its parents, and its table too unless
        the first steps clearly differ.
        """
        size = len(self.domain)
        memoryless = [max(above, default=0) < size for above in parents[:size]]
        required = self.rules.required[:size, :size].copy()
        for v in np.flatnonzero(memoryless).tolist():
            required[v, list(parents[v])] = True
        rules = replace(
            Constraints.of([variable.name for variable in self.domain]),
            allowed=self.first_rules.allowed[:size, :size],
            required=required,
            max_parents=self.rules.max_parents,
        )
        firsts = Counter(Dataset.of(self.domain, Rows(codes.compress(self.is_first, axis=1))))
        chosen = search(firsts, self.bic, "hill-climb", rules).parents
        for v, own in enumerate(count_tables(firsts, chosen, self.prior).distributions):
            if memoryless[v]:
                (counts,) = firsts.tables([(v, *chosen[v])])
                shape = [n if p in parents[v] else 1 for p, n in zip(chosen[v], counts.shape)]
                shared = transition[v].numbers.reshape(*shape, -1)
                gain = self.bic.value(counts.reshape(-1, counts.shape[-1]))
                gain -= (counts * floored_log(shared)).sum()
                if gain <= self.bic.each * (counts.size - counts[..., 0].size):
                    own = transition[v]
            yield own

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
        checks.fits_in_memory(8 * math.prod(shape) ** 2, "the transitions of the hidden variables")
        seen = self.steps.codes[: self.observed].T
        y = np.split(np.where(seen < 0, np.nan, seen), self.steps.layout.starts[1:-1])
        hmm = HMM.learn(y, math.prod(shape), "categorical", tol=1e-6, seed=self.seed)
        return np.vstack([seen.T, *np.unravel_index(hmm.decode(y).path, shape)], dtype=np.int16)


def _until_the_end(
    domain: Sequence[Variable], steps: StepCodes, declared: Declared
) -> tuple[Persistence, StepCodes]:
    """What lasts, and the steps with the gaps that this fills, less those after an end."""
    columns, layout = columns_of(domain, steps.codes, None), steps.layout
    lasting = Persistence.of(domain, columns, layout, declared)
    if not any(lasting):
        return lasting, steps
    columns = lasting.completed(columns, layout)
    kept = ~(np.roll(within(columns, lasting.ends), 1) & ~layout.first_steps)
    codes = np.array([column.codes[kept] for column in columns.values()])
    lengths = np.bincount(layout.owners[kept], minlength=len(layout))
    return lasting, StepCodes(codes, SequenceLayout.of(lengths))


def _hidden_variable(name: object, states: int | Sequence[Label]) -> Variable:
    if not isinstance(states, Sequence):
        states = range(checks.whole(states, f"the states of {name!r}", 1))
    return Variable(str(name), states)  # type: ignore[arg-type]
