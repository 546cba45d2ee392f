"""Noisy-MAX and noisy-OR: causes that act independently (Henrion 1989; Díez 1993)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Bools, Document, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import States
from beliefnet.graphical.fold import Fold


class NoisyMax(Fold):
    """Each parent brings about some level of the child on its own, and the highest one wins.

    `states` run from absent to most severe. `effects[i][s]` is the distribution of the level that
    parent i causes in its state s, and `leak` that of the level from all other causes. `counts`
    are as in `Table`, with a row for the leak, then one for each state of each parent. With
    `descending`, the states, and so the columns of all these, run from most severe to absent.
    """

    kind = "noisy-max"
    counted = True
    descending: bool
    _first_rows: Ints
    """Where each parent's rows begin in `numbers`."""

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        effects: Sequence[ArrayLike],
        parents: Sequence[str],
        leak: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        descending: bool = False,
    ) -> None:
        super().__init__(name, states, None, parents)
        self._set(descending=bool(descending))
        levels = len(self.states)
        if len(effects) != len(self.parents):
            raise ModelError(f"{name!r} has {len(self.parents)} parents but {len(effects)} effects")
        if leak is None:
            leak = np.arange(levels) == self._absent
        rows = [arrays.distributions(leak, f"the leak of {name!r}")[None]]
        if rows[0].shape != (1, levels):
            raise ModelError(f"the leak of {name!r} needs {levels} probabilities")
        for parent, effect in zip(self.parents, effects):
            what = f"the effect of {parent!r} on {name!r}"
            rows.append(arrays.distributions(effect, what))
            if rows[-1].shape[1:] != (levels,):
                raise ModelError(f"{what} needs {levels} probabilities for each of its states")
        first_rows = arrays.offsets([len(part) for part in rows])[1:-1]
        self._set(numbers=arrays.frozen(np.vstack(rows)), _first_rows=first_rows)
        self._set_counts(counts)

    @property
    def _absent(self) -> int:
        """The level of a child that nothing has caused."""
        return len(self.states) - 1 if self.descending else 0

    @property
    def background(self) -> Floats:
        return self.numbers[0]

    @property
    def effects(self) -> tuple[Floats, ...]:
        return tuple(np.split(self.numbers, self._first_rows)[1:])

    def check(self, parents: Sequence[Variable]) -> None:
        for parent, effect in zip(parents, self.effects):
            if len(effect) != len(parent.states):
                raise ModelError(
                    f"the effect of {parent.name!r} on {self.name!r} has shape {effect.shape}, "
                    f"not {(len(parent.states), len(self.states))}: give one for each of its states"
                )

    def start(self) -> Floats:
        return self.background

    def steps(self, parents: Sequence[Variable]) -> list[Floats]:
        levels = len(self.states)
        widest = max((len(parent.states) for parent in parents), default=1)
        arrays.check_table_size(self.name, (levels, levels, widest))
        rises = np.triu(np.ones((levels, levels)), 1)[:, None, :]
        stays = np.eye(levels)[:, None, :]
        up = slice(None, None, -1 if self.descending else 1)
        rising = (effect[:, up] for effect in self.effects)
        return [(rises * effect + stays * effect.cumsum(axis=1))[up, :, up] for effect in rising]

    @property
    def idle(self) -> Bools:
        """The row of each parent's first state that has no effect."""
        idle = np.zeros(self.numbers.shape, bool)
        for first, effect in zip(self._first_rows, self.effects):
            idle[first + np.flatnonzero(effect[:, self._absent] == 1)[:1]] = True
        return idle

    def wiring(self, parents: Sequence[Variable]) -> tuple[Ints, Ints]:
        levels = len(self.states)
        more_severe = np.minimum if self.descending else np.maximum
        entries, numbers = [np.arange(levels)], [np.arange(levels)]
        start = levels
        for first, effect in zip(self._first_rows, self.effects):
            before, state, level = np.indices((levels, *effect.shape)).reshape(3, -1)
            after = more_severe(before, level)
            entries.append(start + (before * len(effect) + state) * levels + after)
            numbers.append((first + state) * levels + level)
            start += len(before)
        return np.concatenate(entries), np.concatenate(numbers)

    def describe(self, parents: Sequence[Variable]) -> str:
        head = [f"{self.kind}: cause", *(f"{self.name}={state}" for state in self.states)]
        causes = ["leak", *(f"{p.name}={state}" for p in parents for state in p.states)]
        return text.columns([head, *([c, *row] for c, row in zip(causes, self.numbers.tolist()))])

    def parameters(self) -> Document:
        effects = [effect.tolist() for effect in self.effects]
        order = {"descending": True} if self.descending else {}
        return {"effects": effects, "leak": self.background.tolist(), **order}


class NoisyOr(NoisyMax):
    """Each active parent turns the child on with its own probability; `leak` covers all else.

    `states` are (off, on). A strength is a probability for each state of that parent, or a single
    one for a parent whose two states are also (off, on).
    """

    kind = "noisy-or"

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        strengths: Sequence[ArrayLike],
        parents: Sequence[str],
        leak: float = 0.0,
        counts: ArrayLike | None = None,
    ) -> None:
        def rows(on: ArrayLike) -> Floats:
            on = arrays.numbers(on, f"a strength or the leak of {name!r}")
            if (on > 1).any():
                raise ModelError(f"a strength or the leak of {name!r} is above 1")
            return np.stack([1 - on, on], axis=-1)

        if len(states.states if isinstance(states, Variable) else states) != 2:
            raise ModelError(f"noisy-OR {name!r} needs two states, off then on; or use NoisyMax")
        effects = [rows(s if np.ndim(s) else np.array([0, s])) for s in strengths]
        super().__init__(name, states, effects, parents, rows(leak), counts)

    @property
    def strengths(self) -> tuple[Floats, ...]:
        """For each parent and each of its states, the probability that it turns the child on."""
        return tuple(effect[:, 1] for effect in self.effects)

    @property
    def leak(self) -> float:
        return float(self.background[1])

    def with_numbers(self, numbers: Floats, counts: ArrayLike | None = None) -> Self:
        on = np.reshape(numbers, (-1, 2))[:, 1]  # only this is saved, so the rest follows from it
        return super().with_numbers(np.column_stack([1 - on, on]), counts)

    def parameters(self) -> Document:
        return {"strengths": [strength.tolist() for strength in self.strengths], "leak": self.leak}
