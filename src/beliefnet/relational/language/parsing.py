"""Program text to blocks of statements. Every error names its line and column."""

import json
import re
from dataclasses import replace
from functools import cache
from typing import Any, NoReturn

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from beliefnet.core.errors import FormatError, unknown
from beliefnet.core.text import plain
from beliefnet.relational.language import syntax
from beliefnet.relational.language.syntax import (
    Atom,
    Comparison,
    Constant,
    Reference,
    RuleBlock,
    Statement,
    Term,
)

_GRAMMAR = r"""
start: (block | statement)+
block: rule "{" statement+ "}"
statement: "if"i condition "then"i influents "qinf"i ["(" rule ")"] (reference | atom) ";"?
rule: NAME ("-"? NAME)?
condition: "{" _tests "}" | _tests
_tests: _test ("," _test)*
_test: atom | negation | comparison
negation: "not"i atom
comparison: (_term | reference) OPERATOR (_term | reference)
atom: NAME "(" _term ("," _term)* ")"
_term: NAME | TEXT | NUMBER
influents: (_influent ("," _influent)*)? | "copy"i "(" reference ")" -> copy
_influent: reference | aggregate
aggregate: NAME "(" (NAME | reference) ")"
reference: NAME ("." NAME)+

OPERATOR: /[!<>=]?=|[<>]/
NAME: /[^\W\d]\w*|`([^`\x00-\x1f]|``)+`/
TEXT: /"([^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-fA-F]{4})*"|'[^'\n]*'/
NUMBER: /-?\d+(\.\d+)?/
%ignore /\s+/
%ignore /#[^\n]*/
"""
_KINDS = {
    "NAME": "a name",
    "TEXT": "a constant",
    "NUMBER": "a constant",
    "OPERATOR": "a comparison",
    "$END": "the end",
}
_RULES = {rule.lower(): rule for rule in syntax.RULES}

Node = Any  # a Lark tree, whose children the grammar fixes


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


def parse(text: str, origin: str = "the program") -> tuple[RuleBlock, ...]:
    """The blocks of a program. `origin` names the text in messages."""
    return _ProgramReader(text.removeprefix("\ufeff"), origin).program()


class _ProgramReader:
    def __init__(self, text: str, origin: str) -> None:
        self.text = re.sub(r"\r\n?", "\n", text)
        self.origin = origin

    def fail(self, at: Node, problem: object) -> NoReturn:
        place: Any = at.meta if isinstance(at, Tree) else at
        line, column = place.line, place.column
        start = max(0, column - 80)
        shown = plain(self.text.split("\n")[line - 1].replace("\t", " ")[start : start + 120])
        pointer = f"\n  {shown}\n  {' ' * (column - 1 - start)}^" if shown else ""
        where = f"{self.origin}, line {line}, column {column}"
        raise FormatError(f"{where}: {problem}{pointer}") from None

    def tree(self) -> Node:
        try:
            return _parser().parse(self.text)
        except UnexpectedToken as error:
            wanted = {
                _KINDS.get(name) or repr(_parser().get_terminal(name).pattern.value)
                for name in error.accepts or error.expected
            }
            found = "the end" if error.token.type == "$END" else repr(error.token.value)
            self.fail(error, f"expected {' or '.join(sorted(wanted))}, but found {found}")
        except UnexpectedInput as error:
            self.fail(error, f"unexpected {self.text[error.pos_in_stream or 0]!r}")

    def program(self) -> tuple[RuleBlock, ...]:
        blocks: dict[str, RuleBlock] = {}
        for node in self.tree().children:
            rule, *members = node.children if node.data == "block" else (None, node)
            block = RuleBlock(self.rule(rule), tuple(map(self.statement, members)))
            for member, statement in zip(members, block.statements):
                if RuleBlock(block.rule, (statement,)).target != block.target:
                    self.fail(member, f"this block is about {block.target!r}; start a new one")
                if statement.copies and (block.noisy or block.adds):
                    rule = block.rule if block.adds else syntax.NOISY_OR
                    self.fail(member, f"Copy cannot be used in a block with {rule}")
                if statement.rule in syntax.SUMS and not block.adds:
                    self.fail(member, f"put this statement in a block {statement.rule} {{ ... }}")
                if statement.rule == syntax.NOISY_OR and block.adds:
                    self.fail(member, f"in this block, instances combine by Mean or {block.rule}")
            if block.target in blocks:
                advice = "put its statements together, as in WeightedMean { ... }"
                self.fail(node, f"{block.target!r} already has a block; {advice}")
            blocks[block.target] = block
            if len(blocks) > 1 and any(other.adds for other in blocks.values()):
                self.fail(node, "a Logistic or Additive block needs a program to itself")
        return tuple(blocks.values())

    def rule(self, node: Node) -> str:
        name = syntax.MEAN if node is None else "".join(node.children)
        key = name.lower().replace("_", "")
        if key not in _RULES:
            self.fail(node, unknown("combining rule", name, syntax.RULES))
        return _RULES[key]

    def statement(self, node: Node) -> Statement:
        condition, influents, rule, head = node.children
        statement = Statement(
            tuple(map(_part, condition.children)),
            tuple(map(_part, influents.children)),
            self.rule(rule),
            _part(head),
            influents.data == "copy",
            node.meta.line,
        )
        bound = {variable for atom in statement.atoms for variable in atom.variables}
        for user in (*condition.children, *influents.children, head):
            for variable in _part(user).variables:
                if variable not in bound:
                    self.fail(user, f"the variable {variable!r} is not bound by the condition")
        for index, reference in enumerate(statement.references):
            if reference in (statement.head, *statement.references[:index]):
                self.fail(influents.children[index], f"{reference} is already in this statement")
            if reference.aggregate not in ("", *syntax.AGGREGATES):
                problem = unknown("aggregate", reference.aggregate, syntax.AGGREGATES)
                self.fail(influents.children[index], problem)
        target = statement.head
        if isinstance(target, Atom) and target.terms != target.variables:
            self.fail(head, "the arguments of a target must be different variables")
        if isinstance(target, Reference) and target.name == "id":
            self.fail(head, "an identity cannot be a target")
        if isinstance(target, Reference) and target.via:
            self.fail(head, "a target is an attribute of a variable, with no link between them")
        return statement


def _part(node: Node) -> Any:
    match node.data, node.children:
        case "atom", [table, *terms]:
            return Atom(_name(table), tuple(map(_term, terms)))
        case "negation", [atom]:
            return Atom(_part(atom).table, _part(atom).terms, negated=True)
        case "comparison", [left, operator, right]:
            left, right = (_part(it) if isinstance(it, Tree) else _term(it) for it in (left, right))
            return Comparison(left, operator.replace("==", "="), right)
        case "aggregate", [function, of]:
            reference = _part(of) if isinstance(of, Tree) else Reference(_name(of), "id")
            return replace(reference, aggregate=function.lower())
    variable, *via, name = map(_name, node.children)
    return Reference(variable, name, tuple(via))


def _name(token: Token) -> str:
    return token[1:-1].replace("``", "`") if token[0] == "`" else str(token)


def _term(token: Token) -> Term:
    if token.type == "NAME":
        return _name(token)
    return Constant(json.loads(token) if token[0] == '"' else token.strip("'"))
