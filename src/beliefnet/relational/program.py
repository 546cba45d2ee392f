"""The program that users call."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, ModelError, unknown
from beliefnet.core.model import Model
from beliefnet.core.types import Document, FilePath, Frame, Label
from beliefnet.core.variable import Variable
from beliefnet.network.network import Network
from beliefnet.relational import answers, describing, parsing, prolog, validation
from beliefnet.relational.facts import Facts
from beliefnet.relational.fitting import Settings
from beliefnet.relational.grounding import Ground, ground
from beliefnet.relational.learning import Learner
from beliefnet.relational.prediction import Predictor
from beliefnet.relational.results import Explanation, HeldOut
from beliefnet.relational.search import Refinement
from beliefnet.relational.syntax import NOISY_OR, Block, Statement
from beliefnet.relational.tables import Parameters

Names = str | Sequence[str] | None


class Program(Model):
    """Rules about what influences what among linked objects, and the tables learned for them.

    Make one with `parse` or `read`, then `fit` or `refine` it. Wherever a method takes `facts`,
    they may be a `Facts` or anything that one is made from.
    """

    kind = "program"
    blocks: tuple[Block, ...]
    parameters: tuple[Parameters, ...]
    """One for each block; empty until the program is fitted."""
    bins: Mapping[str, Variable]
    pseudo_likelihood: bool

    def __init__(
        self,
        blocks: Sequence[Block],
        parameters: Sequence[Parameters] = (),
        bins: Mapping[str, Variable] | None = None,
        pseudo_likelihood: bool = False,
    ) -> None:
        if isinstance(blocks, str):
            raise ModelError("to make a program from text, use Program.parse")
        if parameters and not (
            len(parameters) == len(blocks) and all(map(_fits, blocks, parameters))
        ):
            raise ModelError("the program's tables do not fit its statements")
        self._set(blocks=tuple(blocks), parameters=tuple(parameters), bins=dict(bins or {}))
        self._set(pseudo_likelihood=bool(pseudo_likelihood))

    @classmethod
    def parse(cls, text: str) -> Self:
        """A program from its text. An error names the line and column."""
        if not isinstance(text, str):
            raise ModelError("parse takes a program's text; for a file, use Program.read")
        return cls(parsing.parse(text))

    @classmethod
    def read(cls, path: FilePath) -> Self:
        """A program from a text file."""
        return cls(parsing.parse(prolog.read_text(Path(path)), str(path)))

    @property
    def statements(self) -> tuple[Statement, ...]:
        """All the statements, as written. Refinement keeps each in its place."""
        return tuple(statement for block in self.blocks for statement in block.statements)

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(block.target for block in self.blocks)

    @property
    def free_parameters(self) -> int:
        return sum(item.free for item in self._fitted())

    def states(self, target: str | None = None) -> tuple[Label, ...]:
        """The values of a target."""
        return self._fitted()[self._block(target)].variable.states

    def table(self, statement: int) -> pl.DataFrame:
        """What `statements[statement]` learned: a row for each combination of influents seen."""
        pairs = [(it.variable, table) for it in self._fitted() for table in it.tables]
        return describing.frame(self.statements[statement], *pairs[statement])

    def fit(
        self,
        facts: Any,
        *,
        method: str = "em",
        pseudo_likelihood: bool | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int = 1,
        seed: int = 0,
    ) -> Self:
        """Learn the tables and weights of the program as it is written, by "em" or "gradient".

        Targets that influence each other in a cycle are an error unless `pseudo_likelihood` is
        set; the fitted program remembers it, and then predicts collectively.
        """
        settings = Settings(method, max_iter, tol, restarts, seed)
        return self._learn(facts, settings, None, pseudo_likelihood)

    def refine(
        self,
        facts: Any,
        *,
        search: str = "hill-climb",
        score: str = "held-out",
        penalty: float | None = None,
        choose_rules: bool = False,
        prune: bool = True,
        method: str = "em",
        pseudo_likelihood: bool | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int = 3,
        seed: int = 0,
    ) -> Self:
        """Drop the influents that the facts do not support, and fit what is left.

        `search` is "hill-climb", from the program and `restarts - 1` random parts of it, or
        "exhaustive". `score` is "held-out", "cbic" or "bdeu"; a larger `penalty` keeps less.
        `choose_rules` also tries the other combining rules, and `prune=False` fits even the
        candidates that cannot win. `report.details["candidates"]` lists all that were fitted.
        """
        settings = Settings(method, max_iter, tol, 1, seed)
        refinement = Refinement(settings, search, score, penalty, choose_rules, prune, restarts)
        return self._learn(facts, settings, refinement, pseudo_likelihood)

    def _learn(
        self, facts: Any, settings: Settings, refinement: Refinement | None, cycles: bool | None
    ) -> Self:
        cycles = self.pseudo_likelihood if cycles is None else cycles
        grounded = ground(self.blocks, Facts(facts))
        learner = Learner(settings, refinement, cycles)
        blocks, parameters, report = learner.learn(grounded, self.blocks)
        return type(self)(blocks, parameters, grounded.bins, cycles).with_report(report)

    def predict_proba(self, facts: Any, targets: Names = None) -> Frame:
        """The "id" and a "TARGET=STATE" column per state, for each object whose target is unknown.

        Every known target is evidence, also those that the unknown one influences. The answer is
        exact, unless a warning says otherwise.
        """
        return self._answer(facts, targets, answers.probabilities)

    def predict(self, facts: Any, targets: Names = None) -> Frame:
        """The "id" and the most probable value, for each object whose target is unknown."""
        return self._answer(facts, targets, answers.modes)

    def rank(self, facts: Any, target: str | None = None, top: int = 3) -> Frame:
        """The `top` values of each unknown target: "id", "rank", the value and "probability"."""
        whole(top, "top", 1)
        name = self.targets[self._block(target)]
        return self._answer(facts, name, partial(answers.ranks, top=top))

    def _answer(self, facts: Any, targets: Names, layout: answers.Layout) -> Frame:
        names = [targets] if isinstance(targets, str) else targets or self.targets
        blocks, facts = [*dict.fromkeys(map(self._block, names))], Facts(facts)
        predictor = self._predictor(self._ground(facts).opened())
        result = layout(*answers.gather(predictor, blocks))
        return facts.like(predictor.ground.targets[blocks[0]].types[0], result)

    def explain(
        self, facts: Any, id: object, value: Label | None = None, target: str | None = None
    ) -> Explanation:
        """Each statement's and instance's share in a value of one object's target.

        The value is the most probable one unless it is given. A known target is explained as if
        it were not. For a relation, `id` is a tuple.
        """
        block, grounded = self._block(target), self._ground(facts).opened()
        node = grounded.targets[block].find(id)
        return answers.explanation(self._predictor(grounded.hiding(np.array([node]))), node, value)

    def held_out(
        self,
        facts: Any,
        target: str | None = None,
        *,
        folds: int | None = None,
        size: int | None = None,
        seed: int = 0,
        pseudo_likelihood: bool | None = None,
        **options: Any,
    ) -> HeldOut:
        """Predict the known targets without their own values, for ranks and other measures.

        With no `folds`, this program's tables predict each from its influents. With `folds`,
        each fold in turn is hidden, the program learned again from the rest, and the fold
        predicted. Giving `search`, `score`, `penalty`, `choose_rules` or `restarts` makes that
        learning a refinement. `size` hides all but that many of the rest too.
        `method`, `max_iter` and `tol` are as in `fit`.
        """
        block = self._block(target)
        refine = {name: value for name, value in options.items() if value is not None}
        if folds is None:
            if refine or size:
                raise BeliefnetError(
                    f"{', '.join(refine) or 'size'} needs folds, as nothing is learned"
                )
            return validation.from_influents(self._predictor(self._ground(facts)), block)
        fitting = {key: refine.pop(key) for key in ("method", "max_iter", "tol") if key in refine}
        settings = Settings(seed=seed, **fitting)
        refinement = Refinement(settings, **refine) if refine else None
        cycles = self.pseudo_likelihood if pseudo_likelihood is None else pseudo_likelihood
        grounded, learner = ground(self.blocks, Facts(facts)), Learner(settings, refinement, cycles)
        return validation.cross_validate(grounded, self.blocks, block, learner, folds, size)

    def unroll(self, facts: Any) -> Network:
        """A network with a variable, such as "doc(17).folder", for every target.

        Its queries take the known targets as given, so they agree with `predict_proba`.
        """
        grounded = self._ground(facts)
        grounded.check_cycles(False)
        network = self._predictor(grounded.hiding(np.arange(len(grounded.labels)))).network()
        return network.knowing(grounded.opened().evidence())

    def evidence(self, facts: Any) -> dict[str, Label]:
        """The known targets, by their names in the unrolled network."""
        return self._ground(facts).opened().evidence()

    def _block(self, target: str | None) -> int:
        if target is None and len(self.blocks) > 1:
            raise BeliefnetError(f"name one of the program's targets: {', '.join(self.targets)}")
        for index, block in enumerate(self.blocks):
            if target in (None, block.target, *(s.target for s in block.statements)):
                return index
        raise unknown("target", target, self.targets)

    def _fitted(self) -> tuple[Parameters, ...]:
        if not self.parameters:
            raise ModelError("the program has no tables yet; fit or refine it first")
        return self.parameters

    def _ground(self, facts: Any) -> Ground:
        return ground(self.blocks, Facts(facts), [it.variable for it in self._fitted()], self.bins)

    def _predictor(self, grounded: Ground) -> Predictor:
        return Predictor(grounded, self.blocks, self.parameters, self.pseudo_likelihood)

    def to_dict(self) -> Document:
        return {
            "text": "\n".join(map(str, self.blocks)),
            "parameters": [item.to_dict() for item in self.parameters],
            "bins": [variable.to_dict() for variable in self.bins.values()],
            "pseudo_likelihood": self.pseudo_likelihood,
        }

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        parameters = [Parameters.from_dict(item) for item in document["parameters"]]
        bins = {item["name"]: Variable.from_dict(item) for item in document["bins"]}
        return cls(parsing.parse(document["text"]), parameters, bins, document["pseudo_likelihood"])

    def __str__(self) -> str:
        if not self.parameters:
            return "\n".join(map(str, self.blocks))
        return "\n".join(map(describing.annotated, self.blocks, self.parameters))

    def __repr__(self) -> str:
        state = "fitted" if self.parameters else "not fitted"
        return (
            f"<Program: {len(self.statements)} statements about {', '.join(self.targets)}, {state}>"
        )


def _fits(block: Block, parameters: Parameters) -> bool:
    states, count = len(parameters.variable.states), len(block.statements)
    return (
        [table.keys.width for table in parameters.tables]
        == [len(s.references) for s in block.statements]
        and parameters.weights.shape == (2 if block.rule == NOISY_OR else count,)
        and parameters.background.shape == (states,)
        and (states == 2 or not block.noisy)
    )
