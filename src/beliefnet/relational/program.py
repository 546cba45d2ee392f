"""The program that users call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from beliefnet.core import checks, files
from beliefnet.core.errors import BeliefnetError, ModelError, unknown
from beliefnet.core.model import Model
from beliefnet.core.types import Document, FilePath, Frame, Label, Names
from beliefnet.core.variable import Variable
from beliefnet.network.network import Network
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.ground import GroundProgram
from beliefnet.relational.grounding.grounder import ground
from beliefnet.relational.language import parsing
from beliefnet.relational.language.syntax import RuleBlock, Statement
from beliefnet.relational.learning.learner import ProgramLearner
from beliefnet.relational.learning.scores import Refinement
from beliefnet.relational.learning.validation import HeldOut, cross_validate, from_influents
from beliefnet.relational.parameters import BlockParameters
from beliefnet.relational.prediction.answers import ObjectPredictions, TargetExplanation, explain
from beliefnet.relational.prediction.predictor import GroundModel

_FIT_OPTIONS = ("method", "max_iter", "tol")
_REFINE_OPTIONS = ("search", "score", "penalty", "choose_rules", "prune", "restarts")


@checks.public
class Program(Model):
    """Rules about what influences what among linked objects, and the tables learned for them.

    Make one with `parse` or `read`, then `fit` or `refine` it. Wherever a method takes `facts`,
    they may be a `Facts` or anything that one is made from.
    """

    kind = "program"
    blocks: tuple[RuleBlock, ...]
    parameters: tuple[BlockParameters, ...]
    """One for each block; empty until the program is fitted."""
    bins: Mapping[str, Variable]
    pseudo_likelihood: bool

    def __init__(
        self,
        blocks: Sequence[RuleBlock],
        parameters: Sequence[BlockParameters] = (),
        bins: Mapping[str, Variable] | None = None,
        pseudo_likelihood: bool = False,
    ) -> None:
        if isinstance(blocks, str):
            raise ModelError("to make a program from text, use Program.parse")
        fitting = map(BlockParameters.fits, parameters, blocks)
        if parameters and not (len(parameters) == len(blocks) and all(fitting)):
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
        return cls(parsing.parse(files.read_text(path), str(path)))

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
        pairs = [(table, it.variable) for it in self._fitted() for table in it.tables]
        table, variable = pairs[statement]
        return table.to_frame(self.statements[statement].influents, variable)

    def fit(
        self,
        facts: Any,
        *,
        method: str = "em",
        pseudo_likelihood: bool | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int = 1,
        seed: int | None = 0,
    ) -> Self:
        """Learn the tables and weights of the program as it is written, by "em" or "gradient".

        Targets that influence each other in a cycle are an error unless `pseudo_likelihood` is
        set; the fitted program remembers it, and then predicts collectively.
        """
        settings = FitOptions(method, max_iter, tol, restarts, seed)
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
        seed: int | None = 0,
    ) -> Self:
        """Drop the influents that the facts do not support, and fit what is left.

        `search` is "hill-climb", from the program and `restarts - 1` random parts of it, or
        "exhaustive". `score` is "held-out", "cbic" or "bdeu"; a larger `penalty` keeps less.
        `choose_rules` also tries the other combining rules, and `prune=False` fits even the
        candidates that cannot win. `report.details["candidates"]` lists all that were fitted.
        """
        settings = FitOptions(method, max_iter, tol, 1, seed)
        refinement = Refinement(settings, search, score, penalty, choose_rules, prune, restarts)
        return self._learn(facts, settings, refinement, pseudo_likelihood)

    def _learn(
        self, facts: Any, settings: FitOptions, refinement: Refinement | None, cycles: bool | None
    ) -> Self:
        cycles = self.pseudo_likelihood if cycles is None else cycles
        learner = ProgramLearner(settings, refinement, cycles)
        model, report = learner.learn(ground(self.blocks, Facts(facts)), self.blocks)
        fitted = type(self)(model.blocks, model.parameters, model.ground.bins, cycles)
        return fitted.with_report(report)

    def predict_proba(self, facts: Any, targets: Names = None) -> Frame:
        """The "id" and a "TARGET=STATE" column per state, for each object whose target is unknown.

        Every known target is evidence, also those that the unknown one influences. The answer is
        exact, unless a warning says otherwise.
        """
        return self._answer(Facts(facts), targets, ObjectPredictions.probabilities)

    def predict(self, facts: Any, targets: Names = None) -> Frame:
        """The "id" and the most probable value, for each object whose target is unknown."""
        return self._answer(Facts(facts), targets, ObjectPredictions.modes)

    def rank(self, facts: Any, target: str | None = None, top: int = 3) -> Frame:
        """The `top` values of each unknown target: "id", "rank", the value and "probability"."""
        top = checks.whole(top, "top", 1)
        name = self.targets[self._block(target)]
        return self._answer(Facts(facts), name, lambda predictions: predictions.ranks(top))

    def _answer(
        self, facts: Facts, targets: Names, layout: Callable[[ObjectPredictions], pl.DataFrame]
    ) -> Frame:
        blocks = list(dict.fromkeys(map(self._block, checks.names(targets) or self.targets)))
        grounded = self._ground(facts).opened()
        result = layout(ObjectPredictions.of(self._model(grounded), blocks))
        return facts.like(grounded.targets[blocks[0]].types[0], result)

    def explain(
        self, facts: Any, id: object, value: Label | None = None, target: str | None = None
    ) -> TargetExplanation:
        """Each statement's and instance's share in a value of one object's target.

        The value is the most probable one unless it is given. A known target is explained as if
        it were not. For a relation, `id` is a tuple.
        """
        block = self._block(target)
        grounded = self._ground(facts).opened()
        node = grounded.targets[block].find(id)
        return explain(self._model(grounded.hiding(np.array([node]))), node, value)

    def held_out(
        self,
        facts: Any,
        target: str | None = None,
        *,
        folds: int | None = None,
        size: int | None = None,
        seed: int | None = 0,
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
        checks.keywords(options, (*_FIT_OPTIONS, *_REFINE_OPTIONS), "Program.held_out")
        block = self._block(target)
        given = {name: value for name, value in options.items() if value is not None}
        if folds is None:
            if given or size:
                needy = ", ".join(given) or "size"
                raise BeliefnetError(f"{needy} needs folds, as nothing is learned")
            return from_influents(self._model(self._ground(facts)), block)
        fitting = {name: given[name] for name in _FIT_OPTIONS if name in given}
        refining = {name: given[name] for name in _REFINE_OPTIONS if name in given}
        settings = FitOptions(seed=seed, **fitting)
        refinement = Refinement(settings, **refining) if refining else None
        cycles = self.pseudo_likelihood if pseudo_likelihood is None else pseudo_likelihood
        learner = ProgramLearner(settings, refinement, cycles)
        grounded = ground(self.blocks, Facts(facts))
        return cross_validate(grounded, self.blocks, block, learner, folds, size)

    def unroll(self, facts: Any) -> Network:
        """A network with a variable, such as "doc(17).folder", for every target.

        Its queries take the known targets as given, so they agree with `predict_proba`.
        """
        grounded = self._ground(facts)
        grounded.check_cycles(False)
        network = self._model(grounded.hiding(np.arange(len(grounded.labels)))).network()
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

    def _fitted(self) -> tuple[BlockParameters, ...]:
        if not self.parameters:
            raise ModelError("the program has no tables yet; fit or refine it first")
        return self.parameters

    def _ground(self, facts: Any) -> GroundProgram:
        return ground(self.blocks, Facts(facts), [it.variable for it in self._fitted()], self.bins)

    def _model(self, grounded: GroundProgram) -> GroundModel:
        return GroundModel(grounded, self.blocks, self.parameters, self.pseudo_likelihood)

    def to_dict(self) -> Document:
        return {
            "text": "\n".join(map(str, self.blocks)),
            "parameters": [item.to_dict() for item in self.parameters],
            "bins": [variable.to_dict() for variable in self.bins.values()],
            "pseudo_likelihood": self.pseudo_likelihood,
        }

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        parameters = [BlockParameters.from_dict(item) for item in document["parameters"]]
        bins = {item["name"]: Variable.from_dict(item) for item in document["bins"]}
        return cls(parsing.parse(document["text"]), parameters, bins, document["pseudo_likelihood"])

    def __str__(self) -> str:
        if not self.parameters:
            return "\n".join(map(str, self.blocks))
        return "\n".join(map(BlockParameters.annotated, self.parameters, self.blocks))

    def __repr__(self) -> str:
        state = "fitted" if self.parameters else "not fitted"
        targets = ", ".join(self.targets)
        return f"<Program: {len(self.statements)} statements about {targets}, {state}>"
