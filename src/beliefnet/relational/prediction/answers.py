"""Predictions laid out for users: as frames, and as the explanation of one."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from beliefnet.core import text
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import MISSING, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.data.columns.decoding import decode, probability_frame, typed_numbers
from beliefnet.data.columns.frames import match_columns
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.targets import GroundTarget
from beliefnet.relational.language.syntax import NOISY_OR
from beliefnet.relational.prediction.combining import GroundBlock, NodeBeliefs, hazard
from beliefnet.relational.prediction.predictor import GroundModel

_SHOWN = 10  # instances of each statement, in a printed explanation


@dataclass(frozen=True)
class ObjectPredictions:
    """Some targets of the objects that have any of them open."""

    target: GroundTarget
    """The first of them."""
    cases: Ints
    objects: pl.DataFrame
    """What each case's answer starts with: its key, and any columns that are kept."""
    variables: list[Variable]
    chances: list[Floats]
    """For each target, shape (objects, states); for a number, its means or its two bounds."""

    @classmethod
    def of(cls, model: GroundModel, blocks: Sequence[int]) -> "ObjectPredictions":
        targets = [model.ground.targets[block] for block in blocks]
        if len({(target.types, target.relation) for target in targets}) > 1:
            names = ", ".join(target.variable.name for target in targets)
            raise BeliefnetError(
                f"the targets {names} belong to different types; ask for one at a time"
            )
        cases = np.flatnonzero(np.any([target.open for target in targets], axis=0))
        beliefs = model.beliefs()
        found = []
        for block, target in zip(blocks, targets):
            nodes = cases + target.first
            labels = model.ground.labels[nodes]
            chances = (labels[:, None] == np.arange(len(target.variable.states))).astype(np.float64)
            chances[labels == MISSING] = beliefs.of(block, nodes[labels == MISSING])
            found.append(chances)
        variables = [target.variable for target in targets]
        return cls(targets[0], cases, targets[0].objects[cases], variables, found)

    @property
    def table(self) -> str:
        return self.target.types[0]

    def keeping(self, facts: Facts, names: Sequence[str]) -> "ObjectPredictions":
        """With these attributes of the objects after their keys."""
        if names and len(self.target.types) > 1:
            raise BeliefnetError(
                f"{self.target.variable.name!r} relates several objects, so it has no one row "
                "to keep columns of"
            )
        keys = match_columns(names, self.target.objects.columns)
        columns = [
            facts.attribute(self.table, name, "to keep").gather(self.cases).alias(name)
            for name in dict.fromkeys(names)
            if name not in keys
        ]
        return replace(self, objects=self.objects.hstack(columns))

    def probabilities(self) -> pl.DataFrame:
        self._check_labels()
        by_state = np.hstack(self.chances).T.copy()
        return _beside(self.objects, probability_frame(self.variables, by_state))

    def _check_labels(self) -> None:
        if self.variables[0].numeric:
            name = self.variables[0].name
            raise BeliefnetError(f"{name!r} is a number; use predict for its mean")

    def modes(self) -> pl.DataFrame:
        if self.variables[0].numeric:
            means = typed_numbers(self.variables[0], self.chances[0])
            return _beside(self.objects, [means.alias(self.variables[0].name)])
        codes = np.array([chances.argmax(axis=1) for chances in self.chances], np.int16)
        return _beside(self.objects, decode(self.variables, codes))

    def bounds(self) -> pl.DataFrame:
        (variable,), (ends,) = self.variables, self.chances
        names = f"{variable.name}_low", f"{variable.name}_high"
        columns = [typed_numbers(variable, end).alias(name) for name, end in zip(names, ends)]
        return _beside(self.objects, columns)

    def ranks(self, top: int) -> pl.DataFrame:
        self._check_labels()
        (chances,) = self.chances
        order = np.argsort(-chances, axis=1, kind="stable")[:, :top]
        cases, places = np.indices(order.shape).reshape(2, order.size)
        states = order.ravel()
        values = decode(self.variables, states[None].astype(np.int16)).to_series()
        taken = [*self.objects.columns, values.name]
        rank = pl.Series(_free("rank", taken), places + 1)
        probability = pl.Series(_free("probability", taken), chances[cases, states])
        return _beside(self.objects[cases], [rank, values, probability])


def _free(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _beside(keys: pl.DataFrame, answers: Iterable[pl.Series]) -> pl.DataFrame:
    """The keys, then the answers. A key such as "row" gives up its name to a target."""
    named = {answer.name: answer for answer in answers}
    taken = [*keys.columns, *named]
    renamed = {name: _free(name, taken) for name in keys.columns if name in named}
    return keys.rename(renamed).hstack(list(named.values()))


@dataclass(frozen=True)
class Share:
    """One instance's part in an answer."""

    statement: int
    """The statement's position in `Program.statements`."""
    binding: dict[str, str | None]
    """The object that each variable stands for."""
    influents: dict[str, str | None]
    """Each influent's value; None where it is unknown."""
    share: float
    """From 0 to 1."""


@dataclass(frozen=True)
class TargetExplanation:
    """Why a target may have a value. The shares of the statements and the background sum to 1."""

    target: str
    """The case, such as `doc(17).folder`."""
    value: Label
    """The value that is explained."""
    probability: float
    """That of the value, given every known target."""
    statements: dict[int, float]
    """Each statement's share, by its position in `Program.statements`."""
    instances: tuple[Share, ...]
    """Largest share first."""
    background: float
    """The share of the leak; or 1 if no statement has an instance."""

    def __str__(self) -> str:
        def listed(values: dict[str, str | None]) -> str:
            return ", ".join(f"{k}={'?' if v is None else v}" for k, v in values.items())

        rows = []
        for statement, share in self.statements.items():
            rows.append([f"{share:6.1%}", f"statements[{statement}]", ""])
            own = [item for item in self.instances if item.statement == statement]
            for item in own[:_SHOWN]:
                instance = f"{item.share:6.1%}  {listed(item.binding)}"
                rows.append(["", instance, listed(item.influents)])
            if len(own) > _SHOWN:
                rows.append(["", f"and {len(own) - _SHOWN:,} more", ""])
        if self.background > 0:
            rows.append([f"{self.background:6.1%}", "background", ""])
        head = text.plain(f"P({self.target} = {self.value}) = {text.number(self.probability)}")
        return f"{head}\n{text.columns(rows)}"


def explain(model: GroundModel, node: int, value: Label | None) -> TargetExplanation:
    """Explain a value of an unknown node; by default the most probable one."""
    ground = model.ground
    index = ground.block_of(node)
    target = ground.targets[index]
    beliefs = model.beliefs()
    chances = beliefs.of(index, np.array([node]))[0]
    state = int(chances.argmax()) if value is None else target.variable.code(value)
    block = model.block(index, np.array([node - target.first]))
    parts, background = _shares(block, beliefs, state)
    first = sum(len(earlier.statements) for earlier in model.blocks[:index])
    found = []
    for statement, (instances, rows) in enumerate(zip(ground.instances[index], block.statements)):
        values = {str(ref): ground.values(instances, ref) for ref in instances.values}
        for at, share in zip(rows.kept.tolist(), parts[statement].tolist()):
            binding = {column.name[1:]: column[at] for column in instances.bindings}
            influents = {name: column[at] for name, column in values.items()}
            found.append(Share(first + statement, binding, influents, share))
    return TargetExplanation(
        ground.name(node),
        target.variable.states[state],
        float(chances[state]),
        {first + statement: float(part.sum()) for statement, part in enumerate(parts)},
        tuple(sorted(found, key=lambda item: -item.share)),
        background,
    )


def _shares(block: GroundBlock, beliefs: NodeBeliefs, state: int) -> tuple[list[Floats], float]:
    """For a block of one case: each statement's instances' shares, and the background's.

    A mean divides the state's probability among its parts. Noisy-OR divides -log P(off).
    """
    weights = block.parameters.weights
    noisy = block.block.rule == NOISY_OR
    parts = []
    for index, (statement, rows) in enumerate(zip(block.block.statements, block.statements)):
        each = rows.each(beliefs)
        within = hazard(each) if statement.rule == NOISY_OR else each[:, 1 if noisy else state]
        together = block.statement(index, beliefs)[0]
        across = hazard(together) if noisy else weights[index] * together[state]
        parts.append(np.minimum(across, 1e300) * within / within.sum())
    background = float(hazard(weights)) if noisy else float(not any(map(len, parts)))
    total = background + sum(part.sum() for part in parts)
    return [part / total for part in parts], float(background / total)
