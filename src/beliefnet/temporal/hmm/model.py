"""The hidden Markov model that users call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, DataError, listing, unknown
from beliefnet.core.types import Label, Names
from beliefnet.core.variable import Variable
from beliefnet.optimize.selection import highest, penalty
from beliefnet.temporal.hmm.baum_welch import Parameters, with_unused
from beliefnet.temporal.hmm.inference import HiddenChain
from beliefnet.temporal.hmm.observations import Reading, symbols_of
from beliefnet.temporal.hmm.starts import EMISSIONS
from beliefnet.temporal.hmm.training import Survey, Trainer, smoothing_for

M = TypeVar("M", bound=HiddenChain)

MOST_CHOSEN = 20  # states


class HMM(HiddenChain):
    """A hidden Markov model: P(first state), transition[from, to], and what each state emits.

    `states` are labels, by default 0, 1, 2, ... `columns`, `sequence` and `time` say how the
    model reads a frame unless a call says otherwise.

    Observations `y` are an array or list of shape (steps,) or (steps, columns) with NaN or None
    for gaps, a list of such arrays, or a frame. Every method that takes them also takes `columns`,
    `sequence` and `time`, and `labels`: the states at the steps where they are known.
    """

    @classmethod
    def learn(
        cls,
        y: Any,
        states: int | Sequence[Label] | None = None,
        emission: str = "auto",
        *,
        covariance: str = "diagonal",
        components: int = 2,
        labels: Any = None,
        columns: Names = None,
        sequence: str | None = None,
        time: str | None = None,
        smoothing: float | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int | None = None,
        seed: int = 0,
    ) -> Self:
        """Learn by Baum-Welch from several starts.

        `states` is their number or their names; by default, those in `labels`, or else as many
        as BIC favours. `emission` is "categorical", "poisson", "gaussian" or "mixture" (of
        `components` Gaussians); "auto" takes text as categorical and numbers as Gaussian.
        `covariance` is "diagonal" or "full". `smoothing` is a count added to every probability.
        """
        for what, value, known in (
            ("emission", emission, ("auto", *EMISSIONS)),
            ("covariance", covariance, ("diagonal", "full")),
        ):
            if value not in known:
                raise unknown(what, value, known)
        components = whole(components, "components", 1) if emission == "mixture" else 1
        symbolic = None if emission == "auto" else emission == "categorical"
        data = Survey(y, Reading(symbolic, None, columns, sequence, time, labels))
        kind = emission if emission != "auto" else "categorical" if data.symbols else "gaussian"
        symbols = [Variable("y", (*found,) or (0,), learned=True) for found in data.symbols]
        names = _names(states, data.labels, labels is not None)
        trainer = Trainer(
            data.batches(kind, symbols, names and Variable("labels", names)), data.steps, kind,
            smoothing_for(smoothing, labels is not None), max_iter, tol, seed,
        )  # fmt: skip

        def attempt(size: int) -> Any:
            if restarts is not None:
                starts = whole(restarts, "restarts", 1)
            elif components == 1 and (data.supervised or size == 1):
                starts = 1
            else:  # the large candidates take most of a search's time
                starts = 4 if names is None and size > 8 else 10
            found, report, visits = trainer.learn(
                size, symbols, covariance == "full", components, starts
            )
            if labels is None:  # in order of their means, so that a state's number says something
                order = np.lexsort(found.emission.expected().T[::-1] * (-1 if symbols else 1))
                found, visits = found.reordered(order), visits[order]
            model = cls(
                found.start, found.transition, found.emission, names,
                columns=data.columns, sequence=sequence, time=time,
            )  # fmt: skip
            report = with_unused(report, model.emission, visits, model.states)
            return model.with_report(replace(report, rows=data.steps))

        if names is not None:
            return attempt(len(names))
        return _chosen(attempt, data.steps, data.sequences)

    def fit(
        self,
        y: Any,
        *,
        labels: Any = None,
        columns: Names = None,
        sequence: str | None = None,
        time: str | None = None,
        smoothing: float | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int = 1,
        seed: int = 0,
    ) -> Self:
        """Baum-Welch from this model, whose zeros stay zeros. More `restarts` add fresh starts."""
        reading = self._reading(y, columns=columns, sequence=sequence, time=time, labels=labels)
        data, kind = Survey(y, reading), self.emission.kind
        trainer = Trainer(
            data.batches(kind, symbols_of(self.emission), self._state), data.steps, kind,
            smoothing_for(smoothing, labels is not None), max_iter, tol, seed,
        )  # fmt: skip
        given = Parameters(self.start, self.transition, self.emission)
        found, report, visits = trainer.refit(given, whole(restarts, "restarts", 1))
        model = type(self)(
            found.start, found.transition, found.emission, self.states,
            columns=data.columns or self.columns, sequence=sequence or self.sequence,
            time=time or self.time,
        )  # fmt: skip
        report = with_unused(report, model.emission, visits, self.states)
        return model.with_report(replace(report, rows=data.steps))


def _chosen(attempt: Callable[[int], M], steps: int, sequences: int) -> M:
    """The model whose number of states BIC favours. Only first steps bear on the start."""
    passes = []

    def scored(size: int) -> tuple[M, float, int, float]:
        model = attempt(size)
        assert model.report is not None
        passes.append(model.report.iterations)
        fit, free = model.report.objective, model.free_parameters
        cost = penalty("bic", steps) * (free - size + 1) + penalty("bic", sequences) * (size - 1)
        return model, fit, free, fit - cost

    chosen = highest(range(1, min(MOST_CHOSEN, steps) + 1), scored, "bic", patience=2)
    report = chosen.model.report
    assert report is not None
    notes = (f"the search ends at {MOST_CHOSEN} states; ask for more by number",)
    return chosen.model.with_report(
        replace(
            report,
            iterations=sum(passes),
            details=report.details | {"selection": chosen.to_dict()},
            notes=report.notes + (notes if chosen.best == MOST_CHOSEN else ()),
        )
    )


def _names(states: Any, found: list[Label], labelled: bool) -> tuple[Label, ...] | None:
    """The labels of the states, unless their number is still to be chosen."""
    if states is None:
        if labelled and not found:
            raise DataError("no step has a label, so say how many states there are")
        return (*found,) or None
    if np.ndim(states):
        return tuple(states)
    size = whole(states, "states", 1)
    if all(isinstance(label, int) and 0 <= label < size for label in found) and not any(
        isinstance(label, bool) for label in found
    ):
        return tuple(range(size))
    if len(found) > size:
        raise BeliefnetError(
            f"states={size}, but the labels name {len(found):,} states: {listing(found)}; "
            "a step whose state is not known has None or NaN"
        )
    return (*found, *(f"unlabelled {number + 1}" for number in range(size - len(found))))
