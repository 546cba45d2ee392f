"""Predictions laid out for users, as frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import MISSING, Floats
from beliefnet.core.variable import Variable
from beliefnet.data.columns.decoding import decode, probability_frame
from beliefnet.relational.prediction.predictor import GroundModel


@dataclass(frozen=True)
class ObjectPredictions:
    """Some targets of the objects that have any of them open."""

    objects: pl.DataFrame
    variables: list[Variable]
    chances: list[Floats]
    """For each target, shape (objects, states)."""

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
        return cls(targets[0].objects[cases], [target.variable for target in targets], found)

    def probabilities(self) -> pl.DataFrame:
        by_state = np.hstack(self.chances).T.copy()
        return self.objects.hstack(probability_frame(self.variables, by_state))

    def modes(self) -> pl.DataFrame:
        codes = np.array([chances.argmax(axis=1) for chances in self.chances], np.int16)
        return self.objects.hstack(decode(self.variables, codes))

    def ranks(self, top: int) -> pl.DataFrame:
        (chances,) = self.chances
        order = np.argsort(-chances, axis=1, kind="stable")[:, :top]
        cases, places = np.indices(order.shape).reshape(2, order.size)
        states = order.ravel()
        values = decode(self.variables, states[None].astype(np.int16)).to_series()
        rank = pl.Series("rank_" if values.name == "rank" else "rank", places + 1)
        name = "probability_" if values.name == "probability" else "probability"
        return self.objects[cases].hstack([rank, values, pl.Series(name, chances[cases, states])])
