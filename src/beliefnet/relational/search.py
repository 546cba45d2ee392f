"""Refinement: the search over subsets of each statement's influents, and over rules."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, product

import numpy as np

from beliefnet.core import progress
from beliefnet.core.checks import whole
from beliefnet.core.errors import TooLarge, unknown
from beliefnet.core.types import MISSING
from beliefnet.relational.fitting import Likelihood, Settings
from beliefnet.relational.scores import Candidate, Scorer
from beliefnet.relational.syntax import MEAN, NOISY_OR, RULES, Block, Reference, Statement
from beliefnet.relational.terms import Cases

SEARCHES = ("hill-climb", "exhaustive")
MAX_EXHAUSTIVE = 1 << 14  # subsets of influents, times choices of rules
_TIE = 0.01  # scores this close are equal


@dataclass(frozen=True)
class Refinement:
    """The options of `Program.refine`."""

    settings: Settings
    search: str = "hill-climb"
    score: str = "held-out"
    penalty: float | None = None
    choose_rules: bool = False
    prune: bool = True
    restarts: int = 3

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer.of(self.score, self.penalty, self.settings)

    def __post_init__(self) -> None:
        if self.search not in SEARCHES:
            raise unknown("search", self.search, SEARCHES)
        whole(self.restarts, "restarts", 1)


class Search:
    """The candidates of one block, each fitted at most once.

    Pruning never changes the winner. It skips an influent that splits no row that the others
    make, such as a task's date beside its id, and a candidate whose penalty alone would lose.
    """

    def __init__(self, cases: Cases, prior: Block, options: Refinement) -> None:
        self.cases, self.prior, self.options = cases, prior, options
        self.scorer, self.prune = options.scorer, options.prune
        self.fitted: dict[Block, Candidate] = {}
        barred = () if len(cases.background) == 2 else (NOISY_OR,)
        self.rules = [rule for rule in RULES if options.choose_rules and rule not in barred]
        self.can_copy = cache(self._can_copy)
        self.advance: Callable[..., None]

    def run(self) -> list[Candidate]:
        """Every candidate that was fitted, the winner first."""
        Likelihood(self.cases, self.prior)  # refuses rules that do not fit the target
        with progress.task(f"refining {self.prior.target}") as self.advance:
            if self.options.search == "exhaustive":
                self._best(self._everything())
            else:
                rng = np.random.default_rng(self.scorer.settings.seed)
                for start in range(self.options.restarts):
                    self._climb(rng if start else None)
        winner = self._best(self.fitted)
        return sorted(self.fitted.values(), key=lambda it: (it is not winner, it.score))

    def _best(self, blocks: Iterable[Block]) -> Candidate:
        found: list[Candidate] = []
        lowest = math.inf
        for block in blocks:
            if block.noisy and any(statement.copies for statement in block.statements):
                continue
            if block not in self.fitted:
                likelihood = Likelihood(self.cases, block)
                if self.prune and self.scorer.bound(likelihood) > lowest + _TIE:
                    continue
                self.fitted[block] = self.scorer(likelihood)
                self.advance(status=f"best score {min(lowest, self.fitted[block].score):,.1f}")
            found.append(self.fitted[block])
            lowest = min(lowest, found[-1].score)
        return min((it for it in found if it.score <= lowest + _TIE), key=self._preference)

    def _preference(self, candidate: Candidate) -> tuple[object, ...]:
        """Among equals: few influents, identities, those written first, the rules as written."""
        pairs = list(zip(candidate.block.statements, self.prior.statements))
        kept = [(ref, prior) for statement, prior in pairs for ref in statement.references]
        changed = sum(a != b for a, b in zip(candidate.block.rules, self.prior.rules))
        places = [prior.references.index(ref) for ref, prior in kept]
        return len(kept), sum(ref.name != "id" for ref, _ in kept), places, changed

    def _can_copy(self, index: int, reference: Reference) -> bool:
        """Whether the influent's values are mostly states of the target."""
        named = (self.cases.echoes(index, reference) != MISSING).sum()
        return bool(2 * named > self.cases.values[index][reference].count())

    def _forms(self, index: int, chosen: Iterable[Reference], rule: str) -> list[Statement]:
        """The statement with these influents: as a table and, if it can be, as a copy."""
        prior, chosen = self.prior.statements[index], set(chosen)
        kept = tuple(ref for ref in prior.references if ref in chosen)
        if self.prune and len(kept) > 1:
            height = len(self.cases.rows(index, kept)[1])
            for ref in sorted(kept, key=lambda ref: ref.name != "id")[::-1]:
                fewer = tuple(other for other in kept if other != ref)
                if len(self.cases.rows(index, fewer)[1]) == height:
                    kept = fewer
        table = replace(prior, references=kept, rule=rule, copies=False)
        copies = len(kept) == 1 and self.can_copy(index, kept[0])
        return [table, replace(table, copies=True)] if copies else [table]

    def _inner_rules(self, statement: Statement) -> list[str]:
        if NOISY_OR not in self.rules:
            return [statement.rule]
        return [statement.rule, MEAN if statement.rule == NOISY_OR else NOISY_OR]

    def _everything(self) -> Iterator[Block]:
        outer, statements = self.rules or [self.prior.rule], self.prior.statements
        sizes = (2 ** len(s.references) * len(self._inner_rules(s)) for s in statements)
        if (size := len(outer) * math.prod(sizes)) > MAX_EXHAUSTIVE:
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
        return (Block(rule, chosen) for chosen in product(*options) for rule in outer)

    def _neighbours(self, block: Block) -> Iterator[Block]:
        """The block, and those with one influent more or fewer, or another form or rule."""
        yield block
        yield from (replace(block, rule=rule) for rule in self.rules)
        for index, (now, prior) in enumerate(zip(block.statements, self.prior.statements)):
            moves = [({*now.references} ^ {ref}, now.rule) for ref in prior.references]
            moves += [({*now.references}, rule) for rule in self._inner_rules(now)]
            before, after = block.statements[:index], block.statements[index + 1 :]
            for chosen, rule in moves:
                for form in self._forms(index, chosen, rule):
                    yield Block(block.rule, (*before, form, *after))

    def _climb(self, rng: np.random.Generator | None) -> None:
        """Steepest descent from the prior program or, given `rng`, from a random part of it."""
        statements = []
        for index, prior in enumerate(self.prior.statements):
            chosen = [ref for ref in prior.references if rng is None or rng.random() < 0.5]
            statements.append(self._forms(index, chosen, prior.rule)[0])
        outer = self.rules[rng.integers(len(self.rules))] if rng and self.rules else self.prior.rule
        block, visited = Block(outer, tuple(statements)), set()
        while block not in visited:
            visited.add(block)
            block = self._best(self._neighbours(block)).block
