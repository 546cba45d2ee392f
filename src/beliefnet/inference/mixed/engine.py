"""One front for a case and a batch: closed forms for the rows that have one, and else sampling."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.types import Floats, Ints
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.inference.answers import Plan
from beliefnet.inference.exact.engine import DEFAULT_MEMORY, MOST_MEMORY
from beliefnet.inference.mixed import draws, moments, shared_gaps
from beliefnet.inference.mixed.cases import CaseReader
from beliefnet.inference.mixed.closed import ClosedForms
from beliefnet.inference.mixed.costs import closed_plan
from beliefnet.inference.mixed.marginals import Wanted
from beliefnet.inference.mixed.records import Draws, Effort, Evidence, Marginals, Moments, Question
from beliefnet.inference.mixed.sampler import Sampler, repeated, streams_of

Memory = float | str | None

_DEFAULT_EFFORT = Effort()
_KEPT_QUESTIONS = 64
_VALUES = ("probabilities", "means", "sds", "quantiles")
_ERRORS = {
    "probability_errors": "probabilities",
    "mean_errors": "means",
    "log_evidence_errors": "log_evidence",
}


class MixedEngine:
    """Answers questions about any Bayesian network. Safe to share between threads.

    It neither warns nor raises for a row. One that is approximate is not `exact`. One that is
    impossible, or with which no sample agreed, has a log evidence of -inf.
    """

    def __init__(self, net: BayesNet) -> None:
        self.case = CaseReader(net)
        """`case(given, likelihood)` is one row of evidence."""
        self.sampler = Sampler(net)
        self._forms = ClosedForms(net, self.sampler.model)
        self._wanted = lru_cache(_KEPT_QUESTIONS)(partial(Wanted, self._forms))
        self._constants = _constants(net)
        self._is_gaussian = (
            all(isinstance(d, Normal) for d in net.distributions) and not self._forms.has_zeros
        )

    def __reduce__(self) -> tuple[type, tuple[BayesNet]]:
        return MixedEngine, (self._forms.net,)

    def marginals(
        self,
        evidence: Evidence,
        wanted: Sequence[int],
        levels: Sequence[float] = (),
        *,
        log_evidence: bool = True,
        effort: Effort = _DEFAULT_EFFORT,
        memory: Memory = None,
    ) -> Marginals:
        """See `Question` for the arguments."""
        question = Question(tuple(wanted), tuple(levels), log_evidence)
        return self.answer(evidence, question, effort, memory)

    def log_evidence(
        self, evidence: Evidence, *, effort: Effort = _DEFAULT_EFFORT, memory: Memory = None
    ) -> Marginals:
        return self.answer(evidence, Question(()), effort, memory)

    def answer(
        self, evidence: Evidence, question: Question, effort: Effort | None, memory: Memory = None
    ) -> Marginals:
        """With no `effort`, a row that has no closed form gets a log evidence of NaN."""
        evidence = self._with_constants(evidence)
        solve = self._wanted(question.wanted).answer
        if self._is_gaussian and shared_gaps.applies(evidence, question):
            probed = solve(shared_gaps.probes(evidence), question, _budget(memory))
            if np.isfinite(probed.log_evidence).all():
                return shared_gaps.extend(probed, evidence)
        answer = solve(evidence, question, _budget(memory))
        if answer.log_evidence.min(initial=0) > -np.inf:  # and so none is NaN
            return answer
        rest = np.flatnonzero(np.isnan(answer.log_evidence))
        if len(rest) and effort is not None:
            _merge(answer, rest, self.sampler.marginals(evidence.take(rest), question, effort))
        failed = ~(answer.log_evidence > -np.inf)
        for name in _VALUES:
            getattr(answer, name)[..., failed] = np.nan
        return answer

    def plan(self, case: Evidence, wanted: Sequence[int], memory: Memory = None) -> Plan | None:
        """What the marginals of one case would cost; None if they have no closed form."""
        net, case = self._forms.net, self._with_constants(case)
        mask = np.isin(np.arange(len(net.domain)), wanted)
        return closed_plan(net, self.sampler.model, case, mask, _budget(memory))

    def draws(
        self,
        evidence: Evidence,
        copies: int | Ints = 1,
        *,
        effort: Effort = _DEFAULT_EFFORT,
        memory: Memory = None,
        first_row: int = 0,
    ) -> Draws:
        """Joint draws of every gap. Row i is seeded by `first_row + i`, whatever the chunks."""
        evidence, rows = self._with_constants(evidence), evidence.codes.shape[1]
        counts = np.broadcast_to(copies, rows).astype(np.int64)
        owners, ranks = repeated(counts)
        streams = streams_of(effort.seed, first_row + owners + (ranks << 36))
        found = draws.draw(self._forms, evidence, counts, streams, _budget(memory))
        is_open = np.isnan(found.log_evidence)
        if is_open.any():
            rest, columns = np.flatnonzero(is_open), is_open[owners]
            sampled = self.sampler.draws(
                evidence.take(rest), counts[rest], effort, first_row + rest
            )
            found.codes[:, columns], found.numbers[:, columns] = sampled.codes, sampled.numbers
            found.log_evidence[rest] = np.fmax(sampled.log_evidence, -np.inf)
            found.exact[rest] = sampled.exact
            return found._replace(converged=sampled.converged)
        return found

    def moments(
        self,
        evidence: Evidence,
        weights: Floats | None = None,
        *,
        centres: Floats | None = None,
        memory: Memory = None,
    ) -> Moments:
        """The E-step, for rows without ranges. There is one of `centres` for each number."""
        weights = np.ones(evidence.codes.shape[1]) if weights is None else np.array(weights, float)
        centres = np.zeros(len(evidence.numbers)) if centres is None else centres
        return moments.expect(self._forms, evidence, weights, centres, _budget(memory))

    def _with_constants(self, evidence: Evidence) -> Evidence:
        """A number that was set is as good as observed, and then no child of it needs sampling."""
        if not self._constants:
            return evidence
        codes, numbers = evidence.codes.copy(), evidence.numbers.copy()
        for v, k, code, number in self._constants:
            gaps = codes[v] < 0
            codes[v, gaps], numbers[k, gaps] = code, number
        return evidence._replace(codes=codes, numbers=numbers)


def _constants(net: BayesNet) -> list[tuple[int, int, int, float]]:
    """Of each numeric variable that has one value: its places, its code and its number."""
    found = []
    for k, variable in enumerate(net.numeric):
        item = net.distribution(variable.name)
        if isinstance(item, Numeric) and (value := item.only_value) is not None:
            found.append((net.index(variable.name), k, *value))
    return found


def _budget(memory: Memory) -> float:
    if memory is None:
        return DEFAULT_MEMORY
    return checks.number(min(text.parse_size(memory), MOST_MEMORY), "memory")


def _merge(answer: Marginals, rows: Ints, sampled: Marginals) -> None:
    """Put the sampler's answers for these rows among the exact ones."""
    for name in (*_VALUES, "exact"):
        getattr(answer, name)[..., rows] = getattr(sampled, name)
    answer.log_evidence[rows] = np.fmax(sampled.log_evidence, -np.inf)
    for name, estimate in _ERRORS.items():
        errors = np.zeros_like(getattr(answer, estimate))
        errors[..., rows] = getattr(sampled, name)
        setattr(answer, name, errors)
    answer.effective_samples = np.full(len(answer.exact), np.inf)
    answer.effective_samples[rows] = sampled.effective_samples
    answer.samples, answer.converged = sampled.samples, sampled.converged
    answer.mixtures = sampled.mixtures
