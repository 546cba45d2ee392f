"""Predictions laid out for users: as frames, and as the explanation of one."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import MISSING, Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.data.columns.decoding import decode, probability_frame
from beliefnet.relational.prediction import Predictor
from beliefnet.relational.results import Explanation, Share, shares

Layout = Callable[[pl.DataFrame, list[Variable], list[Floats]], pl.DataFrame]
"""From the objects, the targets, and each target's (objects, states) probabilities to a frame."""


def gather(
    predictor: Predictor, blocks: Sequence[int]
) -> tuple[pl.DataFrame, list[Variable], list[Floats]]:
    """What a `Layout` takes, for the objects that have any of these targets open."""
    ground = predictor.ground
    targets = [ground.targets[block] for block in blocks]
    if len({(target.types, target.relation) for target in targets}) > 1:
        names = ", ".join(target.variable.name for target in targets)
        raise BeliefnetError(
            f"the targets {names} belong to different types; ask for one at a time"
        )
    cases = np.flatnonzero(np.any([target.open for target in targets], axis=0))
    beliefs, found = predictor.beliefs(), []
    for block, target in zip(blocks, targets):
        labels = ground.labels[cases + target.first]
        chances = (labels[:, None] == np.arange(len(target.variable.states))).astype(np.float64)
        hidden = labels == MISSING
        chances[hidden] = beliefs.flat[beliefs.places(block, cases[hidden] + target.first)]
        found.append(chances)
    return targets[0].objects[cases], [target.variable for target in targets], found


def probabilities(
    objects: pl.DataFrame, variables: list[Variable], found: list[Floats]
) -> pl.DataFrame:
    return objects.hstack(probability_frame(variables, np.hstack(found).T.copy()))


def modes(objects: pl.DataFrame, variables: list[Variable], found: list[Floats]) -> pl.DataFrame:
    codes = np.array([chances.argmax(axis=1) for chances in found], np.int16)
    return objects.hstack(decode(variables, codes))


def ranks(
    objects: pl.DataFrame, variables: list[Variable], found: list[Floats], top: int
) -> pl.DataFrame:
    order = np.argsort(-found[0], axis=1, kind="stable")[:, :top]
    cases, places = np.indices(order.shape).reshape(2, order.size)
    values = decode(variables, order.reshape(1, order.size).astype(np.int16)).to_series()
    own = [pl.Series("rank", places + 1), pl.Series("probability", found[0][cases, order.ravel()])]
    own = [it.alias(f"{it.name}_") if it.name == values.name else it for it in own]
    return objects[cases].hstack([own[0], values, own[1]])


def explanation(predictor: Predictor, node: int, value: Label | None) -> Explanation:
    ground = predictor.ground
    block = ground.block_of(node)
    target, beliefs = ground.targets[block], predictor.beliefs()
    chances = beliefs.flat[beliefs.places(block, np.array([node]))][0]
    state = int(chances.argmax()) if value is None else target.variable.code(value)
    mixture = predictor.mixture(block, np.array([node - target.first]))
    parts, background = shares(mixture, beliefs, state)
    first = sum(len(earlier.statements) for earlier in predictor.blocks[:block])
    found = []
    for index, (instances, choices) in enumerate(zip(ground.instances[block], mixture.choices)):
        values = {str(ref): ground.values(instances, ref) for ref in instances.values}
        for at, share in zip(choices.kept.tolist(), parts[index].tolist()):
            binding = {column.name[1:]: column[at] for column in instances.bindings}
            found.append(
                Share(first + index, binding, {k: v[at] for k, v in values.items()}, share)
            )
    return Explanation(
        ground.name(node),
        target.variable.states[state],
        float(chances[state]),
        {first + index: float(part.sum()) for index, part in enumerate(parts)},
        tuple(sorted(found, key=lambda item: -item.share)),
        background,
    )
