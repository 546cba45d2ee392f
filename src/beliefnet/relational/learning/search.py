"""Refinement: the search over subsets of each statement's influents, and over rules."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations, product

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING
from beliefnet.relational.language import syntax
from beliefnet.relational.language.syntax import NOISY_OR, Reference, RuleBlock, Statement
from beliefnet.relational.learning.likelihood import ConditionalLikelihood
from beliefnet.relational.learning.scores import Refinement, ScoredBlock, Scorer
from beliefnet.relational.learning.terms import TrainingCases

MAX_EXHAUSTIVE = 1 << 14  # subsets of influents, times choices of rules
_TIE = 0.01  # scores this close are equal
_NO_WORSE = 2.0  # one nat, which an irrelevant influent seldom gains by chance

Move = tuple[int, Reference | None] | None


class RefinementSearch:
    """The candidates of one block, each fitted at most once.

    Pruning never changes the winner. It skips an influent that splits no row that the others
    make, such as a task's date beside its id, and a candidate whose penalty alone would lose.
    """

    def __init__(self, cases: TrainingCases, prior: RuleBlock, options: Refinement) -> None:
        self.cases, self.prior, self.options = cases, prior, options
        self.fitted: dict[RuleBlock, ScoredBlock] = {}
        self.scorer = Scorer(options, len(cases))
        barred = () if len(cases.background) == 2 else (NOISY_OR,)
        self.rules = [
            rule for rule in syntax.TABLE_RULES if options.choose_rules and rule not in barred
        ]
        self.can_copy = cache(self._can_copy)
        self.advance: Callable[..., None]

    def run(self) -> list[ScoredBlock]:
        """Every candidate that was fitted, the winner first."""
        written = ConditionalLikelihood(self.cases, self.prior)  # refuses rules that do not fit
        most = math.inf
        with progress.task(f"refining {self.prior.target}") as self.advance:
            if self.options.guarded:
                self.fitted[self.prior] = self.scorer.scored(written, math.inf)
                most = self.fitted[self.prior].deviance + _NO_WORSE
            if self.options.search == "exhaustive":
                self._best(self._everything())
            else:
                rng = np.random.default_rng(self.options.settings.seed)
                self._climb(None)
                for _ in range(1, self.options.climbs(len(self.cases))):
                    self._climb(rng)
        finished = [it for it in self.fitted.values() if it.finished]
        winner = self._best(it.block for it in finished if it.deviance <= most)
        return sorted(finished, key=lambda it: (it is not winner, it.score))

    def _best(self, blocks: Iterable[RuleBlock]) -> ScoredBlock:
        found: list[ScoredBlock] = []
        lowest = math.inf
        for block in blocks:
            if block.noisy and any(statement.copies for statement in block.statements):
                continue
            rival = lowest + _TIE if self.options.prune else math.inf
            known = self.fitted.get(block)
            if known is None or not (known.finished or known.score > rival):
                likelihood = ConditionalLikelihood(self.cases, block)
                if self.options.bound(likelihood) > rival:
                    continue
                self.fitted[block] = self.scorer.scored(likelihood, rival)
                self.advance(status=f"best score {min(lowest, self.fitted[block].score):,.1f}")
            found.append(self.fitted[block])
            lowest = min(lowest, found[-1].score)
        return min((it for it in found if it.score <= lowest + _TIE), key=self._preference)

    def _preference(self, candidate: ScoredBlock) -> tuple[object, ...]:
        """Among equals: few influents, identities, those written first, the rules as written."""
        pairs = list(zip(candidate.block.statements, self.prior.statements))
        kept = [(ref, prior) for statement, prior in pairs for ref in statement.references]
        changed = sum(a != b for a, b in zip(candidate.block.rules, self.prior.rules))
        places = [prior.references.index(ref) for ref, prior in kept]
        return len(kept), sum(ref.name != "id" for ref, _ in kept), places, changed

    def _can_copy(self, index: int, reference: Reference) -> bool:
        """Whether the influent's values are mostly states of the target."""
        named = (self.cases.copied(index, reference) != MISSING).sum()
        return bool(2 * named > self.cases.values[index][reference].count())

    def _forms(self, index: int, chosen: Collection[Reference], rule: str) -> list[Statement]:
        """The statement with these influents: as a table and, if it can be, as a copy."""
        prior = self.prior.statements[index]
        kept = tuple(ref for ref in prior.references if ref in chosen)
        if self.options.prune and len(kept) > 1:
            height = self.cases.height(index, kept)
            for ref in sorted(kept, key=lambda ref: ref.name != "id")[::-1]:
                fewer = tuple(other for other in kept if other != ref)
                if self.cases.height(index, fewer) == height:
                    kept = fewer
        table = replace(prior, references=kept, rule=rule, copies=False)
        copies = len(kept) == 1 and self.can_copy(index, kept[0])
        return [table, replace(table, copies=True)] if copies else [table]

    def _inner_rules(self, statement: Statement) -> list[str]:
        if NOISY_OR not in self.rules:
            return [statement.rule]
        return [statement.rule, syntax.MEAN if statement.rule == NOISY_OR else NOISY_OR]

    def _everything(self) -> Iterator[RuleBlock]:
        outer = self.rules or [self.prior.rule]
        statements = self.prior.statements
        sizes = (2 ** len(s.references) * len(self._inner_rules(s)) for s in statements)
        size = len(outer) * math.prod(sizes)
        if size > MAX_EXHAUSTIVE:
            raise TooLarge(
                f"{self.prior.target!r} has {size:,} candidates, past the limit of "
                f"{MAX_EXHAUSTIVE:,} for exhaustive search; use hill-climb"
            )
        options = [
            dict.fromkeys(
                form
                for count in range(len(statement.references) + 1)
                for chosen in combinations(statement.references, count)
                for rule in self._inner_rules(statement)
                for form in self._forms(index, chosen, rule)
            )
            for index, statement in enumerate(statements)
        ]
        return (RuleBlock(rule, chosen) for chosen in product(*options) for rule in outer)

    def _moves(self) -> list[Move]:
        """For each statement, each influent to add or drop, and None; first, the block's rule."""
        statements = enumerate(self.prior.statements)
        return [None, *((i, ref) for i, it in statements for ref in (*it.references[::-1], None))]

    def _neighbours(self, block: RuleBlock, move: Move) -> Iterator[RuleBlock]:
        """The block, and those with one influent more or fewer, or another form or rule."""
        yield block
        if move is None:
            yield from (replace(block, rule=rule) for rule in self.rules)
            return
        index, reference = move
        now = block.statements[index]
        before, after = block.statements[:index], block.statements[index + 1 :]
        chosen = {*now.references} ^ {reference} if reference else now.references
        for rule in [now.rule] if reference else self._inner_rules(now):
            for form in self._forms(index, chosen, rule):
                yield RuleBlock(block.rule, (*before, form, *after))

    def _climb(self, rng: np.random.Generator | None) -> None:
        """Take each move that gains, from the prior program or from a random part of it."""
        statements = []
        for index, prior in enumerate(self.prior.statements):
            chosen = [ref for ref in prior.references if rng is None or rng.random() < 0.5]
            statements.append(self._forms(index, chosen, prior.rule)[0])
        outer = self.rules[rng.integers(len(self.rules))] if rng and self.rules else self.prior.rule
        block = RuleBlock(outer, tuple(statements))
        visited = set()
        while block not in visited:
            visited.add(block)
            for move in self._moves():
                block = self._best(self._neighbours(block, move)).block
