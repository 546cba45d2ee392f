"""A prior program for one column, written by walking the links around its table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse, permutations, product
from string import ascii_lowercase
from typing import NamedTuple

from beliefnet.data.columns.cell_types import FEW_NUMBERS
from beliefnet.relational.additive.clocks import Route
from beliefnet.relational.additive.routes import Routes
from beliefnet.relational.facts.schema import Link
from beliefnet.relational.language.syntax import (
    ADDITIVE,
    LOGISTIC,
    MEAN,
    Atom,
    Comparison,
    Reference,
    RuleBlock,
    Statement,
)

_FARTHEST = 3  # links between the target's row and the rows that are read
_MOST_INFLUENTS = 200  # the nearest are kept

Tests = tuple[Atom | Comparison, ...]


class Proposal(NamedTuple):
    """A statement, but for the target and its type."""

    distance: int
    """In links, from the target's row."""
    tests: Tests
    influents: Sequence[Reference]


class Proposer:
    """A row reads the ends of its routes, and sums up the rows whose routes end there too."""

    def __init__(self, routes: Routes) -> None:
        self.routes, self.clocks, self.facts = routes, routes.clocks, routes.facts
        self.table, self.target = routes.table, routes.target
        self.me = _variable(self.table, taken="")
        self.head = Reference(self.me, self.target)

    def block(self) -> tuple[RuleBlock, list[str]]:
        """The program, and notes on how it was written."""
        found = [*self._own(), *self._alike(), *self._linked(), *self._nearby(), *self._paired()]
        merged: dict[Tests, list[Reference]] = {tests: [] for tests in [(), *self._listed()]}
        offered = sum(len(proposal.influents) for proposal in found)
        for proposal in _nearest(found):
            if proposal.influents:
                merged.setdefault(proposal.tests, []).extend(proposal.influents)
        statements = []
        for line, (tests, influents) in enumerate(merged.items(), 2):
            condition = (Atom(self.table, (self.me,)), *tests)
            distinct = tuple(dict.fromkeys(influents))
            statements.append(Statement(condition, distinct, MEAN, self.head, line=line))
        notes = self.clocks.notes()
        if offered > _MOST_INFLUENTS:
            notes.append(f"proposed only the nearest {_MOST_INFLUENTS} of {offered:,} influents")
        varied = self.routes.distinct(self.table, self.target) > FEW_NUMBERS + 1  # one is the gap
        rule = ADDITIVE if varied and self.routes.is_quantity(self.table, self.target) else LOGISTIC
        return RuleBlock(rule, tuple(statements)), notes

    def _to(self, variable: str, route: Route, name: str, aggregate: str = "") -> Reference:
        return Reference(variable, name, self.clocks.steps(route), aggregate)

    def _row(self, variable: str, *route: Link) -> Reference | str:
        """The row at the end of a route."""
        if not route:
            return variable
        return self._to(variable, route[:-1], self.clocks.steps(route)[-1])

    def _own(self) -> Iterator[Proposal]:
        """The row's own columns, and those of the rows that it names."""
        for route in self.routes.within(self.table, _FARTHEST):
            influents = []
            for table, name in self.routes.columns(self.table, route):
                reference = self._to(self.me, route, name)
                if reference != self.head and not self.routes.has_many_labels(table, name):
                    influents.append(reference)
            yield Proposal(len(route), tuple(self.clocks.not_later(self.me, route)), influents)

    def _listed(self) -> Iterator[Tests]:
        """That the row is in a table of one column, which can say nothing else."""
        key = self.facts.schema.keys.get(self.table)
        for table in filter(self.routes.is_list, self.routes.tables):
            if any(link[2:] == (self.table, key) for link in self.routes.links(table)):
                yield (Atom(table, (self.me,)),)

    def _alike(self) -> Iterator[Proposal]:
        """The targets of the rows that share a label, where labels are too many for offsets."""
        other = _variable(self.table, taken=self.me)
        earlier = self.clocks.earlier(other, self.table, self.me)
        for route in self.routes.within(self.table, _FARTHEST - 1):
            if self.clocks.leads_later(route):
                continue
            for table, name in self.routes.columns(self.table, route):
                if self.routes.is_target(table, name):
                    continue
                if not self.routes.has_many_labels(table, name):
                    continue
                same = Comparison(self._to(other, route, name), "=", self._to(self.me, route, name))
                influents = [Reference(other, self.target, aggregate="mean")]
                if self.facts.is_key(table, name):
                    influents += self._summaries(other, self.table, bool(earlier))
                tests: Tests = (Atom(self.table, (other,)), same, *earlier)
                yield Proposal(len(route) + 1, tests, influents)

    def _linked(self) -> Iterator[Proposal]:
        """The rows of any table that name this row, or a row that it names."""
        for table in filterfalse(self.routes.is_list, self.routes.tables):
            other = _variable(table, taken=self.me)
            all_theirs = self.routes.within(table, _FARTHEST - 1)
            all_ours = self.routes.within(self.table, _FARTHEST - 1)
            for theirs, ours in product(all_theirs, all_ours):
                if not self._meet(theirs, ours):
                    continue
                same = Comparison(self._row(other, *theirs), "=", self._row(self.me, *ours))
                back = () if ours else theirs
                earlier = self.clocks.earlier(other, table, self.me, back)
                found = self._summaries(other, table, bool(earlier), back)
                influents = [it for it in found if it.via or it.name not in theirs[0].columns]
                tests: Tests = (Atom(table, (other,)), same, *earlier)
                yield Proposal(len(theirs) + len(ours), tests, influents)

    def _meet(self, theirs: Route, ours: Route) -> bool:
        """Whether another row's route and the target's end at one row, which is worth a rule."""
        end = ours[-1].parent if ours else self.table
        distance = len(theirs) + len(ours)
        if not theirs or theirs[-1].parent != end or distance > _FARTHEST:
            return False
        if theirs[-1:] == ours[-1:] and (distance > 2 or len(ours[0].columns) == 1):
            return False  # they meet one link sooner, or share a label
        if ours and all(self.clocks.is_among(it[0].table, it[0].columns) for it in (ours, theirs)):
            return False  # they meet only at the same time, so neither is earlier
        if any(map(self.routes.names_few, ours)):
            return False  # so few groups have an offset each
        return not (self.clocks.leads_later(ours) or self.clocks.leads_later(theirs))

    def _nearby(self) -> Iterator[Proposal]:
        """The rows that differ only in the last column of a key: a day's other hours."""
        for link in self.routes.links(self.table):
            if len(link.columns) == 1 or self.clocks.is_among(self.table, link.columns[:-1]):
                continue
            other = _variable(link.parent, taken=self.me)
            pairs = zip(link.parent_columns[:-1], link.columns)
            same = [Comparison(Reference(other, a), "=", Reference(self.me, b)) for a, b in pairs]
            earlier = self.clocks.earlier(other, link.parent, self.me)
            found = self._summaries(other, link.parent, bool(earlier))
            influents = [it for it in found if it.name not in link.parent_columns]
            yield Proposal(2, (Atom(link.parent, (other,)), *same, *earlier), influents)

    def _paired(self) -> Iterator[Proposal]:
        """Tables of pairs, such as citations: one link leads `back` to the target, one `away`."""
        for table in self.routes.tables:
            for back, away in permutations(self.routes.links(table), 2):
                if back.parent == self.table and not self.clocks.leads_later((away,)):
                    yield from self._through(table, back, away)

    def _through(self, table: str, back: Link, away: Link) -> Iterator[Proposal]:
        """The targets of a row's partners, and of the rows that have a partner in common."""
        mine = _variable(table, taken=self.me)
        other = _variable(table, taken=self.me + mine)
        paired: Tests = (
            Atom(table, (mine,)),
            Comparison(self._row(mine, back), "=", self.me),
            *self.clocks.earlier(mine, table, self.me, (back,)),
        )
        if away.parent == self.table:
            earlier = self.clocks.earlier(mine, self.table, self.me, before=(away,))
            yield Proposal(1, (*paired, *earlier), [self._to(mine, (away,), self.target, "mean")])
        if not self.clocks.has_own(table):  # or the pair and its row would each need a test
            same = Comparison(self._row(other, away), "=", self._row(mine, away))
            earlier = self.clocks.earlier(other, self.table, self.me, before=(back,))
            tests: Tests = (*paired, Atom(table, (other,)), same, *earlier)
            yield Proposal(2, tests, [self._to(other, (back,), self.target, "mean")])

    def _summaries(self, other: str, table: str, timed: bool, back: Route = ()) -> list[Reference]:
        """Aggregates of a table's rows; more if they name the target's row, by the route `back`."""
        found = [Reference(other, "id", aggregate="count")]
        if timed and (then := self.clocks.of(other, table)):
            found.append(replace(then, aggregate="since"))
        for route in self.routes.within(table, 1 if back else 0):
            if (route and route == back[:1]) or self.clocks.leads_later(route):
                continue
            for end, name in self.routes.columns(table, route):
                if route and self.routes.is_target(end, name):
                    continue  # `_paired` has it
                for function in self._functions(end, name, timed, near=bool(back)):
                    found.append(self._to(other, route, name, function))
        return found

    def _functions(self, table: str, name: str, timed: bool, near: bool) -> list[str]:
        usual = ["mean", "latest"] if timed else ["mean"]
        if self.routes.is_target(table, name):
            return usual
        if name in self.facts.dates(table) or self.routes.has_many_labels(table, name):
            return []
        if self.routes.is_quantity(table, name):
            return [*usual, "sum", "max"] if near else usual
        return usual if near else []


def _nearest(proposals: Sequence[Proposal]) -> list[Proposal]:
    """By distance, with as many influents as there is room for.

    Those at one distance take turns, so that a wide table does not crowd out a narrow one.
    """
    proposals = sorted(proposals, key=lambda it: it.distance)
    turns = sorted(
        (proposal.distance, place, index)
        for index, proposal in enumerate(proposals)
        for place in range(len(proposal.influents))
    )
    taken = Counter(index for _, _, index in turns[:_MOST_INFLUENTS])
    return [it._replace(influents=it.influents[: taken[i]]) for i, it in enumerate(proposals)]


def _variable(table: str, taken: str) -> str:
    """The first letter of a table's name that is free."""
    letters = (it for it in table.lower() + ascii_lowercase if it in ascii_lowercase)
    return next(letter for letter in letters if letter not in taken)
