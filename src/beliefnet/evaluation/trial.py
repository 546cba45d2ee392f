"""A learner, tried on the splits of some data."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.model import Model
from beliefnet.core.protocols import LinkedModel, SequenceModel
from beliefnet.core.types import Frame
from beliefnet.data.columns.frames import match_columns
from beliefnet.data.columns.remarks import Remarks, collecting
from beliefnet.data.sequences.frames import Key, is_frame, key_columns
from beliefnet.data.source import column_names
from beliefnet.data.tables import read_table
from beliefnet.data.weights import Weights
from beliefnet.evaluation import splits
from beliefnet.evaluation.measure import SEQUENCE_OPTIONS, measure, of_program
from beliefnet.evaluation.splits import Divider, Division, Part, Take
from beliefnet.evaluation.tally import Tally


@dataclass
class CurvePoint:
    """The folds' results for one size of training data; None stands for all of it."""

    size: int | None
    held_out: list[Tally] = field(default_factory=list)
    training: list[Tally] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Trial:
    """A learner, and the data that it is tried on."""

    learner: Any
    data: Frame
    target: str | None
    group: str | None
    seed: int
    given: dict[str, Any]
    """Options for the learner."""

    def __post_init__(self) -> None:
        if callable(self.data) or isinstance(self.data, Model):
            raise BeliefnetError("the learner comes first, and then the data")

    @cached_property
    def options(self) -> dict[str, Any]:
        """Those given, and those that a `partial` holds."""
        return getattr(self.learner, "keywords", {}) | self.given

    @cached_property
    def owner(self) -> Any:
        """The model, or class of models, that the learner belongs to; or the learner itself."""
        function = self.learner.func if isinstance(self.learner, partial) else self.learner
        return getattr(function, "__self__", function)

    @property
    def divides_itself(self) -> bool:
        return isinstance(self.owner, LinkedModel)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        function: Any = self.learner
        if inspect.isclass(function) and issubclass(function, Model):
            function = getattr(function, "learn", None)
        elif not callable(function):
            function = getattr(function, "fit", None)
        if function is None:
            raise BeliefnetError(
                "a learner is a function from data to a model, such as bn.learn or "
                f"bn.DecisionTree.learn, or a model that has `fit`; not {self.learner!r}"
            )
        signature = inspect.signature(function)
        options = dict(self.given)
        if self.target is not None and "target" in signature.parameters:
            options["target"] = self.target
        try:
            signature.bind(self.data, **options)
        except TypeError as error:
            raise BeliefnetError(f"cannot call the learner: {error}") from None
        return partial(function, **options)

    @cached_property
    def weights(self) -> Weights:
        """Those of the rows. A function's own option of that name may mean something else."""
        given = self.options.get("weights")
        if given is None or not callable(self.learner):
            return given
        if not is_frame(self.data):
            return None
        if isinstance(given, str) or not hasattr(given, "__len__"):
            return given if match_columns([str(given)], column_names(self.data)) else None
        return given if len(given) == self.rows else None

    @cached_property
    def rows(self) -> int:
        return len(read_table(self.data, column_names(self.data)[:1]))

    def learn(self, data: Any, weights: Weights) -> Any:
        if weights is None:
            return self._function(data)
        return self._function(data, weights=weights)

    def measure(self, model: Any, data: Any, weights: Weights) -> Tally:
        names = SEQUENCE_OPTIONS if isinstance(model, SequenceModel) else ()
        reading = {name: self.options[name] for name in names if name in self.options}
        return measure(model, data, self.target, weights, reading)

    def program_folds(self, folds: int, **more: Any) -> list[Tally]:
        if callable(self.learner) or self.group is not None:
            raise BeliefnetError(
                "pass the program itself as the learner, with no group; search= refines it in "
                "each fold"
            )
        options = self.given | more | {"folds": folds, "seed": self.seed}
        return of_program(self.learner.held_out(self.data, self.target, **options))

    def run(
        self,
        divide: Callable[[Divider], list[Division]],
        sizes: Callable[[int], list[int]] | None = None,
        owner: Any = None,
    ) -> list[CurvePoint]:
        """Learn and measure for every split and size. `owner` is a model that it has learned."""
        owner = self.owner if owner is None else owner
        in_time = isinstance(owner, SequenceModel) or not is_frame(self.data)
        if in_time:
            sequence, time = self._keys(owner)
            divider, take = splits.divide_sequences(self.data, sequence or self.group, time)
        else:
            divider, take = splits.divide_table(self.data, self.target, self.group, self.weights)
        divisions = divide(divider)
        most = min(split.training.size for split in divisions)
        points = [CurvePoint(size) for size in sizes(most)] if sizes else [CurvePoint(None)]
        jobs = [(split, point) for split in divisions for point in points]
        with progress.task("Validating", len(jobs)) as advance, collecting() as remarks:
            for split, point in jobs:
                training = take(split.training.cut_to(point.size, self.seed))
                model = self.learn(training.data, training.weights)
                if isinstance(model, SequenceModel) and not in_time:
                    break
                point.held_out.append(self._test(model, take, split))
                if sizes:
                    point.training.append(self.measure(model, training.data, training.cases))
                advance()
        if isinstance(model, SequenceModel) and not in_time:  # its rows cannot be shuffled
            return self.run(divide, sizes, model)
        sum(remarks, Remarks()).tell()  # one warning for what the folds' models have not seen
        return points

    def _keys(self, owner: Any) -> tuple[str | None, Key]:
        """The sequence and time columns: those given, or those that a model remembers."""
        given: list[Any] = [self.options.get(name) for name in ("sequence", "time")]
        own = [getattr(owner, name, None) for name in ("sequence", "time")]
        return key_columns(self.data, [False if np.ndim(key) else key for key in given], own)

    def _test(self, model: Any, take: Take, split: Division) -> Tally:
        if split.past is None:
            testing = take(split.testing)
            return self.measure(model, testing.data, testing.cases)
        both = Part(np.append(split.past.rows, split.testing.rows))
        whole = self.measure(model, take(both).data, None).log_likelihood
        past = self.measure(model, take(split.past).data, None).log_likelihood
        later = whole - past if np.isfinite(past) else past
        return Tally(None, split.testing.size, later)
