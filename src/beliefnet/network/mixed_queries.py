"""Questions about one case, for a network that has numbers or a node too wide for a table."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.errors import BeliefnetError, ImpossibleEvidence, TooLarge, listing, warn
from beliefnet.graphical.bayes import BayesNet
from beliefnet.inference.answers import Joint, MostProbable
from beliefnet.inference.evidence import Given, Likelihoods, by_name, impossible
from beliefnet.inference.mixed.engine import Memory, MixedEngine
from beliefnet.inference.mixed.posterior import MixedPosterior
from beliefnet.inference.mixed.records import Effort, Evidence, Marginals, Question

_EXACT = ("junction-tree", "variable-elimination")
_SAMPLED = ("importance-sampling", "likelihood-weighting")
_METHODS = ("auto", *_EXACT, *_SAMPLED)
_MOST_CASES = 1 << 12  # that a joint distribution may ask about; each may have to be sampled

_question = partial(Question, one_case=True)


class MixedCase(NamedTuple):
    """A case, as it was given and as the engine reads it, in the network that `do` has cut."""

    net: BayesNet
    engine: MixedEngine
    evidence: Evidence
    findings: tuple[Given | None, Likelihoods | None, Given | None]
    """`given`, `likelihood` and `do`."""
    memory: Memory

    def query(
        self,
        targets: Sequence[int],
        method: str,
        samples: int | None,
        seed: int | None,
        log_evidence: bool = True,
    ) -> MixedPosterior:
        """Without `log_evidence`, what has no bearing on the targets may be left out of it."""
        if method not in _METHODS:
            raise BeliefnetError(
                f"a network with numbers takes the methods {listing(_METHODS)}, not {method!r}"
            )
        count = None if samples is None else checks.whole(samples, "samples", 1)
        effort, wanted = Effort(count, checks.seed(seed)), tuple(targets)
        found = None if method in _SAMPLED else self._in_closed_form(wanted, effort, log_evidence)
        whole = _question(wanted, log_evidence=found is None, mixtures=True)
        if found is None:
            question = _question(wanted, log_evidence=log_evidence)
            found = self._ask(self.evidence, question, method, effort)
        again = partial(self._ask, self.evidence, whole, method, effort)
        given, _, do = self.findings
        return MixedPosterior(self.net, wanted, found, by_name(given) | by_name(do), again)

    def _in_closed_form(
        self, wanted: tuple[int, ...], effort: Effort, log_evidence: bool
    ) -> Marginals | None:
        """Exact marginals, even if the probability of some other evidence has to be sampled."""
        if log_evidence and (found := self._exact(_question(wanted))):
            return found
        found = self._exact(_question(wanted, log_evidence=False))
        if found and log_evidence:
            rest = self._ask(self.evidence, _question(()), "auto", effort)
            found.log_evidence = rest.log_evidence
            found.log_evidence_errors = rest.log_evidence_errors
        return found

    def _exact(self, question: Question) -> Marginals | None:
        found = self.engine.answer(self.evidence, question, None, self.memory)
        return found if found.log_evidence.item() > -math.inf else None

    def joint(self, targets: Sequence[int], method: str = "auto") -> Joint:
        """By the chain rule: each label, given every possible combination of those before it."""
        domain = tuple(self.net.domain[v] for v in targets)
        if numbers := [variable.name for variable in domain if variable.numeric]:
            raise BeliefnetError(
                f"this question is about labels, not numbers such as {listing(numbers)}; use "
                "query for each number, or sample(given=...) for several together"
            )
        shape = [len(variable.states) for variable in domain]
        if math.prod(shape[:-1]) > _MOST_CASES:
            raise TooLarge(
                f"these labels have {text.count(math.prod(shape))} combinations, too many to go "
                "through in a network with numbers or wide additive nodes; name fewer"
            )
        rows, found = self.evidence, self._ask(self.evidence, _question(()), method, Effort())
        log_evidence, exact = found.log_evidence.item(), bool(found.exact.all())
        places, weights = np.zeros(1, np.int64), np.ones(1)
        for v, size in zip(targets, shape):
            found = self._ask(rows, _question((v,), log_evidence=False), method, Effort())
            states, kept = np.nonzero(found.probabilities > 0)
            places = places[kept] * size + states
            weights = weights[kept] * found.probabilities[states, kept]
            exact &= bool(found.exact.all())
            rows = rows.take(kept)
            rows.codes[v] = states
        probabilities = np.bincount(places, weights / weights.sum(), math.prod(shape))
        return Joint(domain, probabilities.reshape(shape), log_evidence, exact)

    def most_probable(self, over: Sequence[int] | None, method: str) -> MostProbable:
        """The numbers are integrated out."""
        if over is None:
            unobserved = np.flatnonzero(self.evidence.codes[:, 0] < 0).tolist()
            over = [v for v in unobserved if not self.net.domain[v].numeric]
        joint = self.joint(over, method)
        states = max(joint, key=joint.__getitem__)
        log_probability = joint.log_evidence + math.log(joint[states])
        assignment = dict(zip(joint.variables, states))
        log_evidence = partial(float, joint.log_evidence)
        return MostProbable(assignment, log_probability, joint.exact, log_evidence, _SAMPLED[0])

    def _ask(self, rows: Evidence, question: Question, method: str, effort: Effort) -> Marginals:
        if method in _SAMPLED:
            found = self.engine.sampler.marginals(rows, question, effort)
        else:
            allowed = effort if method == "auto" else None
            found = self.engine.answer(rows, question, allowed, self.memory)
        if method in _EXACT and np.isnan(found.log_evidence).any():
            raise TooLarge(
                'this question has no closed form within the budget; method="auto" samples'
            )
        if not np.fmax.reduce(found.log_evidence) > -math.inf:
            error = impossible(*self.findings)
            if found.exact.all():
                raise error
            raise ImpossibleEvidence(f"{error}; or it is so unlikely that no sample agreed with it")
        if not found.converged and effort.samples is None and not question.mixtures:
            warn("sampling fell short of its tolerance; see the standard errors, or set samples=")
        return found
