"""Noisy-MAX and noisy-OR: causes that act independently."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Bools, Document, Floats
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
    effects: tuple[Floats, ...]
    background: Floats
    descending: bool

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
        super().__init__(name, states, parents)
        levels = len(self.states)
        if len(effects) != len(self.parents):
            raise ModelError(f"{name!r} has {len(self.parents)} parents but {len(effects)} effects")
        tables = tuple(
            arrays.distributions(effect, f"the effect of {parent!r} on {name!r}")
            for parent, effect in zip(self.parents, effects)
        )
        leak = np.arange(levels) == (levels - 1) * bool(descending) if leak is None else leak
        background = arrays.distributions(leak, f"the leak of {name!r}")
        if background.shape != (levels,):
            raise ModelError(f"the leak of {name!r} needs {levels} probabilities")
        self._set(effects=tables, background=background, descending=bool(descending))
        self._set_counts(counts, (1 + sum(map(len, tables)), levels))

    def check(self, parents: Sequence[Variable]) -> None:
        for parent, effect in zip(parents, self.effects):
            if effect.shape != (len(parent.states), len(self.states)):
                raise ModelError(
                    f"the effect of {parent.name!r} on {self.name!r} has shape {effect.shape}, "
                    f"not {(len(parent.states), len(self.states))}: give one for each of its states"
                )

    def start(self) -> Floats:
        return self.background

    def steps(self, parents: Sequence[Variable]) -> list[Floats]:
        levels = len(self.states)
        arrays.check_table_size(self.name, (levels, levels, max(map(len, self.effects), default=1)))
        rises = np.triu(np.ones((levels, levels)), 1)[:, None, :]
        stays = np.eye(levels)[:, None, :]
        up = slice(None, None, -1 if self.descending else 1)
        rising = (effect[:, up] for effect in self.effects)
        return [(rises * effect + stays * effect.cumsum(axis=1))[up, :, up] for effect in rising]

    def free_parameters(self, parents: Sequence[Variable]) -> int:
        return int((~self.idle).sum()) * (len(self.states) - 1)

    @property
    def idle(self) -> Bools:
        """For each row of `counts`: is it a parent's first state with no effect, and so fixed?"""
        none = [effect[:, -self.descending] == 1 for effect in self.effects]
        return np.concatenate([[False], *(rows & (rows.cumsum() == 1) for rows in none)])

    def parameters(self) -> Document:
        effects = [effect.tolist() for effect in self.effects]
        extras = self._saved_counts() | ({"descending": True} if self.descending else {})
        return {"effects": effects, "leak": self.background.tolist(), **extras}


class NoisyOr(NoisyMax):
    """Each active parent turns the child on with its own probability; `leak` covers all else.

    `states` are (off, on). A strength is a probability for each state of that parent, or a single
    one for a parent whose two states are also (off, on).
    """

    kind = "noisy-or"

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

    def parameters(self) -> Document:
        strengths = [strength.tolist() for strength in self.strengths]
        return {"strengths": strengths, "leak": self.leak, **self._saved_counts()}
