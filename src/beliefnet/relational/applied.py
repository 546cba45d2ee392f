"""A fitted program applied to some facts. Blocks of tables and of sums answer the same calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats, Ints, Label
from beliefnet.network.network import Network
from beliefnet.relational.additive.model import GroundSum, SumExplanation, SumParameters
from beliefnet.relational.grounding.ground import GroundProgram
from beliefnet.relational.prediction.answers import ObjectPredictions, TargetExplanation, explain
from beliefnet.relational.prediction.predictor import GroundModel
from beliefnet.relational.validation import HeldOut, HeldOutNumbers, cross_validate

_HIDDEN_FOLDS = 10  # in which known targets are hidden, to be predicted from the others


@dataclass(frozen=True)
class AppliedTables:
    model: GroundModel

    def _on(self, ground: GroundProgram) -> GroundModel:
        return replace(self.model, ground=ground)

    def predictions(self, blocks: Sequence[int]) -> ObjectPredictions:
        return ObjectPredictions.of(self._on(self.model.ground.opened()), blocks)

    def explain(self, block: int, id: object, value: Label | None) -> TargetExplanation:
        ground = self.model.ground.opened()
        node = ground.targets[block].find(id)
        return explain(self._on(ground.hiding(np.array([node]))), node, value)

    def held_out(self, block: int, seed: int | None) -> HeldOut:
        """Each known target from its influents. One that is unknown counts as a gap."""
        ground = self.model.ground
        target = ground.targets[block]
        cases = np.flatnonzero(ground.known(block) | ~target.open)
        if not len(cases):
            raise DataError(
                f"no value of {target.variable.name!r} is known, so none can be checked"
            )
        chances = self.model.block(block, cases, expand=False).probabilities(None)
        truth = ground.labels[cases + target.first]
        return HeldOut(target.variable, chances, truth, np.zeros_like(cases))

    def network(self) -> Network:
        ground = self.model.ground
        ground.check_cycles(False)
        network = self._on(ground.hiding(np.arange(len(ground.labels)))).network()
        return network.knowing(ground.opened().evidence())


@dataclass(frozen=True)
class AppliedSum:
    """Such a block is alone in its program, so it is block 0."""

    ground: GroundSum
    parameters: SumParameters

    def predictions(self, blocks: Sequence[int]) -> ObjectPredictions:
        cases = np.flatnonzero(self.ground.target.open)
        return self._of(cases, self.parameters.answers(self.ground.hiding(cases), cases))

    def intervals(self, level: float) -> ObjectPredictions:
        cases = np.flatnonzero(self.ground.target.open)
        return self._of(cases, self.parameters.bounds(self.ground.hiding(cases), cases, level))

    def _of(self, cases: Ints, answers: Floats) -> ObjectPredictions:
        target = self.ground.target
        objects = target.objects[cases]
        return ObjectPredictions(target, cases, objects, [target.variable], [answers])

    def explain(self, block: int, id: object, value: Label | None) -> SumExplanation:
        target = self.ground.target
        return self.parameters.explain(self.ground.hiding(target.open), target.find(id), value)

    def held_out(self, block: int, seed: int | None) -> HeldOut | HeldOutNumbers:
        """Each known target from its influents, among which are most of the other known targets."""
        ground, variable = self.ground, self.parameters.variable
        count = int(ground.known.sum())
        if count < 2:
            raise DataError(f"too few values of {variable.name!r} are known to check")

        def predict(hidden: Ints, asked: Ints) -> Floats:
            return self.parameters.checked(ground.hiding(hidden), asked)

        folds = min(_HIDDEN_FOLDS, count)
        held = cross_validate(variable, ground.column, predict, folds, None, seed)
        return replace(held, fold=np.zeros_like(held.fold))
