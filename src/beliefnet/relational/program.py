"""The program that users call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import polars as pl

from beliefnet.core import checks, files
from beliefnet.core.errors import BeliefnetError, ModelError, unknown
from beliefnet.core.model import Model
from beliefnet.core.types import Document, FilePath, Frame, Label, Names
from beliefnet.core.variable import Variable
from beliefnet.network.network import Network
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.relational.additive.clocks import Clocks
from beliefnet.relational.additive.model import GroundSum, SumExplanation, SumParameters
from beliefnet.relational.additive.proposal import Proposer
from beliefnet.relational.additive.routes import Routes
from beliefnet.relational.applied import AppliedSum, AppliedTables
from beliefnet.relational.facts.schema import Schema
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.fitting import Parameters, learn_blocks, learn_in_folds
from beliefnet.relational.grounding.grounder import ground
from beliefnet.relational.grounding.targets import ground_target
from beliefnet.relational.language import parsing
from beliefnet.relational.language.syntax import RuleBlock, Statement
from beliefnet.relational.learning.learner import ProgramLearner
from beliefnet.relational.learning.scores import Refinement
from beliefnet.relational.parameters import BlockParameters
from beliefnet.relational.prediction.answers import ObjectPredictions, TargetExplanation
from beliefnet.relational.prediction.predictor import GroundModel
from beliefnet.relational.validation import HeldOut, HeldOutNumbers

_FIT_OPTIONS = ("method", "max_iter", "tol")
_REFINE_OPTIONS = ("search", "score", "penalty", "choose_rules", "prune", "restarts")


@checks.public
class Program(Model):
    """Rules about what influences what among linked objects, and the tables learned for them.

    Make one with `learn`; or with `parse` or `read`, and then `fit` or `refine` it. Wherever a
    method takes `facts`, they may be a `Facts` or anything that one is made from.
    """

    kind = "program"
    blocks: tuple[RuleBlock, ...]
    """The statements, in a block for each target."""
    parameters: tuple[Parameters, ...]
    """One for each block; empty until the program is fitted."""
    bins: Mapping[str, Variable]
    """The influents of tables that were binned, by names such as "task.creationDate"."""
    pseudo_likelihood: bool
    """Whether the targets may influence each other in cycles."""
    schema: Schema | None
    """The keys and links that it was learned with, if it needed any."""

    def __init__(
        self,
        blocks: Sequence[RuleBlock],
        parameters: Sequence[Parameters] = (),
        bins: Mapping[str, Variable] | None = None,
        pseudo_likelihood: bool = False,
        schema: Schema | None = None,
    ) -> None:
        if isinstance(blocks, str):
            raise ModelError("to make a program from text, use Program.parse")
        fitting = (item.fits(block) for item, block in zip(parameters, blocks))
        if parameters and not (len(parameters) == len(blocks) and all(fitting)):
            raise ModelError("the program's tables do not fit its statements")
        self._set(blocks=tuple(blocks), parameters=tuple(parameters), bins=dict(bins or {}))
        self._set(pseudo_likelihood=bool(pseudo_likelihood), schema=schema)

    @classmethod
    def parse(cls, text: str) -> Self:
        """A program from its `text`. An error names the line and column."""
        if not isinstance(text, str):
            raise ModelError("parse takes a program's text; for a file, use Program.read")
        return cls(parsing.parse(text))

    @classmethod
    def read(cls, path: FilePath) -> Self:
        """A program from the text file at `path`."""
        return cls(parsing.parse(files.read_text(path), str(path)))

    @classmethod
    def learn(
        cls,
        facts: Any,
        target: str,
        *,
        time: Names = None,
        ignore: Names = None,
        seed: int | None = 0,
    ) -> Self:
        """Write a program for one column from the links around it, and refine it.

        - `facts`: the linked tables.
        - `target`: the column, as "table.column".
        - `time`: a column of that table. A row then learns nothing from later rows. List columns of
          other tables too, where their dates would be guessed wrongly.
        - `ignore`: columns and tables that are not known when a prediction is needed.
        - `seed`: fixes the order in which known rows see each other's targets.
        """
        facts = Facts(facts)
        routes = Routes(facts, str(target), checks.names(time), checks.names(ignore))
        block, notes = Proposer(routes).block()
        facts = facts.with_times(routes.clocks.columns)
        settings = FitOptions(seed=seed)
        return cls([block])._learn(facts, ProgramLearner(settings, Refinement(settings)), notes)

    @property
    def statements(self) -> tuple[Statement, ...]:
        """All the statements, as written. Refining tables keeps each in its place."""
        return tuple(statement for block in self.blocks for statement in block.statements)

    @property
    def targets(self) -> tuple[str, ...]:
        """The name of what each block predicts."""
        return tuple(block.target for block in self.blocks)

    @property
    def free_parameters(self) -> int:
        """How many numbers were learned."""
        return sum(item.free for item in self._fitted())

    def states(self, target: str | None = None) -> tuple[Label, ...]:
        """The values of `target`, which may be left out if there is only one."""
        return self._fitted()[self._block(target)].variable.states

    def table(self, statement: int) -> pl.DataFrame:
        """What `statements[statement]` learned: its table, or the terms that it adds."""
        first = self._fitted()[0]
        if isinstance(first, SumParameters):
            return first.table(range(len(self.statements))[statement])
        pairs = [(table, it.variable) for it in self._tables() for table in it.tables]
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
        """The program as it is written, with its tables and weights learned from `facts`.

        - `method`: "em" or "gradient".
        - `pseudo_likelihood`: allow targets to influence each other in cycles, which is otherwise
          an error. The result remembers it.
        - `max_iter`, `tol`: stop after so many passes, or at one that gains less than this.
        - `restarts`, `seed`: how many starts to try, and what draws them.
        """
        settings = FitOptions(method, max_iter, tol, restarts, seed)
        return self._learn(facts, self._learner(settings, None, pseudo_likelihood))

    def refine(
        self,
        facts: Any,
        *,
        time: Names = None,
        search: str = "hill-climb",
        score: str = "held-out",
        penalty: float | None = None,
        choose_rules: bool = False,
        prune: bool = True,
        method: str = "em",
        pseudo_likelihood: bool | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int | None = None,
        seed: int | None = 0,
    ) -> Self:
        """The program without the influents that `facts` do not support, fitted as by `fit`.

        `report.details["candidates"]` lists all that were scored. A Logistic or Additive block uses
        no option but `time` and `seed`.

        - `time`: the columns that were given to `learn`, which are kept although the rows to
          predict lie past them. It adds no test of time to the statements.
        - `search`: "hill-climb" or "exhaustive".
        - `score`: "held-out", "cbic" or "bdeu".
        - `penalty`: a larger one keeps fewer influents.
        - `choose_rules`: also try the other combining rules, Logistic among them.
        - `prune`: skip the candidates that cannot win.
        - `restarts`: how many climbs. The first is from the program, the rest from random parts.
        - `method`, `pseudo_likelihood`, `max_iter`, `tol`, `seed`: as for `fit`.
        """
        settings = FitOptions(method, max_iter, tol, 1, seed)
        refinement = Refinement(settings, search, score, penalty, choose_rules, prune, restarts)
        learner = self._learner(settings, refinement, pseudo_likelihood)
        return self._learn(self._timed(facts, checks.names(time)), learner)

    def _timed(self, facts: Any, time: Sequence[str]) -> Facts:
        facts = self._facts(facts)
        if not time:
            return facts
        target, _, _ = ground_target(self.blocks[0], facts, None)
        return facts.with_times(Clocks(facts, target.types[0], time).columns)

    def _learner(
        self, settings: FitOptions, refinement: Refinement | None, cycles: bool | None
    ) -> ProgramLearner:
        cycles = self.pseudo_likelihood if cycles is None else cycles
        return ProgramLearner(settings, refinement, cycles)

    def _learn(self, facts: Any, learner: ProgramLearner, notes: Sequence[str] = ()) -> Self:
        facts = self._facts(facts)
        blocks, parameters, bins, report = learn_blocks(self.blocks, facts, learner)
        schema = facts.used_schema
        report = replace(report, notes=(*report.notes, *(schema.notes if schema else ()), *notes))
        return type(self)(blocks, parameters, bins, learner.cycles, schema).with_report(report)

    def predict_proba(self, facts: Any, targets: Names = None, *, keep: Names = None) -> Frame:
        """The key and a "TARGET=STATE" column per state, for each object whose target is unknown.

        `targets` are by default all of them. Every known target is evidence, also those that the
        unknown one influences. The answer is exact, unless a warning says otherwise.
        `keep` lists columns of the target's table to copy after the key.
        """
        return self._answer(facts, targets, keep, ObjectPredictions.probabilities)

    def predict(self, facts: Any, targets: Names = None, *, keep: Names = None) -> Frame:
        """The key and the most probable value, or a number's mean, where a target is unknown.

        `targets` are by default all of them. `keep` is as for `predict_proba`.
        """
        return self._answer(facts, targets, keep, ObjectPredictions.modes)

    def predict_interval(self, facts: Any, targets: Names = None, level: float = 0.9) -> Frame:
        """The key, "TARGET_low" and "TARGET_high", that hold a number with probability `level`.

        `targets` may name the block's one target, as for `predict`.
        """
        self._blocks(targets)
        level = checks.number(level, "the level", 0, 1, strict=True)
        facts = Facts(facts)
        applied = self._applied(facts)
        if not (isinstance(applied, AppliedSum) and applied.parameters.variable.numeric):
            raise BeliefnetError("only the target of an Additive block has an interval")
        intervals = applied.intervals(level)
        return facts.like(intervals.table, intervals.bounds())

    def rank(
        self, facts: Any, target: str | None = None, top: int = 3, *, keep: Names = None
    ) -> Frame:
        """The `top` values of each unknown target: the key, "rank", the value and "probability".

        `target` says which, if the program has several. `keep` is as for `predict_proba`.
        """
        top = checks.whole(top, "top", 1)
        name = self.targets[self._block(target)]
        return self._answer(facts, name, keep, lambda predictions: predictions.ranks(top))

    def _answer(
        self,
        facts: Any,
        targets: Names,
        keep: Names,
        layout: Callable[[ObjectPredictions], pl.DataFrame],
    ) -> Frame:
        blocks, facts = self._blocks(targets), Facts(facts)
        predictions = self._applied(facts).predictions(blocks)
        if keep:
            predictions = predictions.keeping(self._facts(facts), checks.names(keep))
        return facts.like(predictions.table, layout(predictions))

    def explain(
        self, facts: Any, id: object, value: Label | None = None, target: str | None = None
    ) -> TargetExplanation | SumExplanation:
        """What each influent, or each statement and instance, gives to one object's target.

        A known target is explained as if it were not.

        - `id`: the object's key; for a relation or a key of several columns, a tuple.
        - `value`: the one to explain; by default the most probable.
        - `target`: which, if the program has several.
        """
        block = self._block(target)
        return self._applied(facts).explain(block, id, value)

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
    ) -> HeldOut | HeldOutNumbers:
        """Predict the known targets without their own values, for ranks and other measures.

        - `target`: which, if the program has several.
        - `folds`: hide each of so many in turn, learn the program again from the rest, and predict
          the fold. With none, the program as it stands predicts each target from its influents.
        - `size`: learn from only so many of the rest.
        - `seed`: shuffles the folds.
        - `pseudo_likelihood`, `options`: as for `fit` and `refine`. Any of the options that only
          `refine` has makes the learning a refinement.
        """
        checks.keywords(options, (*_FIT_OPTIONS, *_REFINE_OPTIONS), "Program.held_out")
        block = self._block(target)
        given = {name: value for name, value in options.items() if value is not None}
        if folds is None:
            if given or size:
                needy = ", ".join(given) or "size"
                raise BeliefnetError(f"{needy} needs folds, as nothing is learned")
            return self._applied(facts).held_out(block, seed)
        fitting = {name: given[name] for name in _FIT_OPTIONS if name in given}
        refining = {name: given[name] for name in _REFINE_OPTIONS if name in given}
        settings = FitOptions(seed=seed, **fitting)
        refinement = Refinement(settings, **refining) if refining else None
        learner = self._learner(settings, refinement, pseudo_likelihood)
        return learn_in_folds(self.blocks, block, self._facts(facts), learner, folds, size)

    def unroll(self, facts: Any) -> Network:
        """A network with a variable, such as "doc(17).folder", for every target.

        Its queries take the known targets as given, so they agree with `predict_proba`.
        """
        return AppliedTables(self._ground(facts)).network()

    def evidence(self, facts: Any) -> dict[str, Label]:
        """The known targets, by their names in the unrolled network."""
        return self._ground(facts).ground.opened().evidence()

    def _blocks(self, targets: Names) -> list[int]:
        return list(dict.fromkeys(map(self._block, checks.names(targets) or self.targets)))

    def _block(self, target: str | None) -> int:
        if target is None and len(self.blocks) > 1:
            raise BeliefnetError(f"name one of the program's targets: {', '.join(self.targets)}")
        for index, block in enumerate(self.blocks):
            in_tables = (f"{it.table}.{block.target}" for it in block.statements[0].head_types)
            if target in (None, block.target, *in_tables, *(s.target for s in block.statements)):
                return index
        raise unknown("target", target, self.targets)

    def _fitted(self) -> tuple[Parameters, ...]:
        if not self.parameters:
            raise ModelError("the program has no tables yet; fit or refine it first")
        return self.parameters

    def _tables(self) -> list[BlockParameters]:
        if self.blocks[0].adds:
            raise ModelError("a Logistic or Additive block has no tables, so it does not unroll")
        return [item for item in self._fitted() if isinstance(item, BlockParameters)]

    def _facts(self, facts: Any) -> Facts:
        return Facts(facts).with_schema(self.schema) if self.schema else Facts(facts)

    def _applied(self, facts: Any) -> AppliedSum | AppliedTables:
        first = self._fitted()[0]
        if not isinstance(first, SumParameters):
            return AppliedTables(self._ground(facts))
        return AppliedSum(GroundSum.of(self.blocks[0], self._facts(facts), first.variable), first)

    def _ground(self, facts: Any) -> GroundModel:
        tables = self._tables()
        variables = [it.variable for it in tables]
        grounded = ground(self.blocks, self._facts(facts), variables, self.bins)
        return GroundModel(grounded, self.blocks, tables, self.pseudo_likelihood)

    def to_dict(self) -> Document:
        return {
            "text": "\n".join(map(str, self.blocks)),
            "parameters": [item.to_dict() for item in self.parameters],
            "bins": [variable.to_dict() for variable in self.bins.values()],
            "pseudo_likelihood": self.pseudo_likelihood,
        } | ({"schema": self.schema.to_dict()} if self.schema else {})

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        blocks = parsing.parse(document["text"])
        kind = SumParameters if blocks[0].adds else BlockParameters
        parameters = [kind.from_dict(item) for item in document["parameters"]]
        schema = Schema.from_dict(document["schema"]) if "schema" in document else None
        bins = {item["name"]: Variable.from_dict(item) for item in document["bins"]}
        return cls(blocks, parameters, bins, document["pseudo_likelihood"], schema)

    def __str__(self) -> str:
        if not self.parameters:
            return "\n".join(map(str, self.blocks))
        return "\n".join(item.annotated(block) for item, block in zip(self.parameters, self.blocks))

    def __repr__(self) -> str:
        state = "fitted" if self.parameters else "not fitted"
        targets = ", ".join(self.targets)
        return f"<Program: {len(self.statements)} statements about {targets}, {state}>"
