"""Noisy-MAX and noisy-OR: causes that act independently (Henrion 1989; Díez 1993)."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Bools, Document, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import States, variable_of
from beliefnet.graphical.fold import Fold, looks_descending

Causes = Sequence[Any] | Mapping[str, Any]
"""Something for each parent, in order or by name. Each has an entry for every state of the parent,
or maps some of its labels to entries; its other states then have no effect."""


class NoisyMax(Fold):
    """Each parent brings about some level of the child on its own, and the highest one wins.

    - `name`: of the variable.
    - `states`: its levels, from absent to most severe.
    - `effects`: one for each parent, in order or by name. `effects[i][s]` is the distribution of
      the level that parent i causes in its state s. If an effect maps labels to distributions, the
      parent's other states have no effect.
    - `parents`: their names.
    - `leak`: the distribution of the level from all other causes. None is no leak.
    - `counts`: as in `Table`, with a row for the leak, then one for each state of each parent.
    - `descending`: the states, and so the columns of all these, run from most severe to absent.
    """

    kind = "noisy-max"
    counted = True
    descending: bool
    _first_rows: Ints
    """Where each parent's rows begin in `numbers`."""
    _labels: dict[int, tuple[Label, ...]]
    """The labels of the rows of any parents that are not yet `resolved`."""

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        effects: Causes,
        parents: Sequence[str],
        leak: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        descending: bool | None = None,
    ) -> None:
        super().__init__(name, states, None, parents)
        if descending is None and looks_descending(self.variable):
            raise ModelError(
                f"the states of {name!r} must run from off or absent up, and {self.states} seem "
                "not to; pass descending=True if they run down, or False if they are meant so"
            )
        self._set(descending=bool(descending))
        levels = len(self.states)
        effects = _in_order(effects, self.parents, name)
        labels = {i: tuple(item) for i, item in enumerate(effects) if isinstance(item, dict)}
        if leak is None:
            leak = np.arange(levels) == self._absent
        rows = [arrays.distributions(leak, f"the leak of {name!r}")[None]]
        if rows[0].shape != (1, levels):
            raise ModelError(f"the leak of {name!r} needs {levels} probabilities")
        for parent, effect in zip(self.parents, effects):
            what = f"the effect of {parent!r} on {name!r}"
            listed = list(effect.values()) if isinstance(effect, dict) else effect
            rows.append(arrays.distributions(listed, what))
            if rows[-1].shape[1:] != (levels,):
                raise ModelError(f"{what} needs {levels} probabilities for each of its states")
        first_rows = arrays.offsets([len(part) for part in rows])[1:-1]
        self._set(numbers=arrays.frozen(np.vstack(rows)), _first_rows=first_rows, _labels=labels)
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
        """For each parent and each of its states, the distribution of the level that it causes."""
        return tuple(np.split(self.numbers, self._first_rows)[1:])

    def resolved(self, parents: Sequence[Variable]) -> Self:
        if not self._labels:
            return self
        sources = [np.zeros(1, np.int64)]  # rows of `numbers`; -1 is an added one, of no effect
        for i, (first, effect) in enumerate(zip(self._first_rows, self.effects)):
            rows = first + np.arange(len(effect))
            if i in self._labels:
                by_code = dict(zip(map(parents[i].code, self._labels[i]), rows))
                rows = np.array([by_code.get(code, -1) for code in range(len(parents[i].states))])
            sources.append(rows)
        first_rows = arrays.offsets([len(rows) for rows in sources])[1:-1]
        order = np.concatenate(sources)
        none = np.arange(len(self.states)) == self._absent
        numbers = np.vstack([self.numbers, none])[order]
        counts = (
            None if self.counts is None else np.vstack([self.counts, np.zeros(len(none))])[order]
        )
        placed = self._copy(numbers=numbers, _first_rows=first_rows, _labels={})
        return placed.with_numbers(numbers, counts)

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

    def _saved(self, key: str, parts: Sequence[Floats], leak: Any) -> Document:
        lists = [part.tolist() for part in parts]
        for i, labels in self._labels.items():
            lists[i] = dict(zip(labels, lists[i]))
        return {key: lists, "leak": leak, **({"descending": True} if self.descending else {})}

    def parameters(self) -> Document:
        return self._saved("effects", self.effects, self.background.tolist())


class NoisyOr(NoisyMax):
    """Each active parent turns the child on with its own probability; `leak` covers all else.

    - `name`: of the variable.
    - `states`: (off, on).
    - `strengths`: one for each parent, in order or by name. A strength maps the parent's active
      states to probabilities, as `{"yes": 0.8}`; or lists one for each of its states; or is a
      single one, for a parent whose two states are (off, on).
    - `parents`: their names.
    - `leak`: the probability that it is on with no active parent.
    - `counts`: as for `NoisyMax`.
    - `descending`: the states are (on, off).
    """

    kind = "noisy-or"
    _single: dict[int, float]
    """The strengths that were given as one number."""

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        strengths: Causes,
        parents: Sequence[str],
        leak: float = 0.0,
        counts: ArrayLike | None = None,
        descending: bool | None = None,
    ) -> None:
        def rows(on: ArrayLike) -> Floats:
            on = arrays.numbers(on, f"a strength or the leak of {name!r}")
            if (on > 1).any():
                raise ModelError(f"a strength or the leak of {name!r} is above 1")
            return np.stack([on, 1 - on] if descending else [1 - on, on], axis=-1)

        variable = variable_of(name, states)
        if len(variable.states) != 2:
            raise ModelError(f"noisy-OR {name!r} needs two states, off then on; or use NoisyMax")
        effects: list[Any] = []
        single = {}
        for i, strength in enumerate(_in_order(strengths, checks.names(parents), name)):
            if isinstance(strength, dict):
                effects.append({label: rows(on) for label, on in strength.items()})
            elif np.ndim(strength):
                effects.append(rows(strength))
            else:
                effects.append(rows([0, strength]))
                single[i] = strength
        super().__init__(name, variable, effects, parents, rows(leak), counts, descending)
        self._set(_single=single)

    @property
    def strengths(self) -> tuple[Floats, ...]:
        """For each parent and each of its states, the probability that it turns the child on."""
        return tuple(effect[:, 1 - self._absent] for effect in self.effects)

    @property
    def leak(self) -> float:
        """The probability that the child is on with no active parent."""
        return float(self.background[1 - self._absent])

    def check(self, parents: Sequence[Variable]) -> None:
        super().check(parents)
        for i, strength in self._single.items():
            if looks_descending(parents[i]):
                first, second = parents[i].states
                raise ModelError(
                    f"one strength makes {second!r} the state in which {parents[i].name!r} causes "
                    f"{self.name!r}; say which is meant by label, as {{{first!r}: {strength}}}"
                )

    def with_numbers(self, numbers: Floats, counts: ArrayLike | None = None) -> Self:
        rows = np.array(numbers).reshape(-1, 2)
        rows[:, self._absent] = 1 - rows[:, 1 - self._absent]  # as it will be after a save
        return super().with_numbers(rows, counts)

    def parameters(self) -> Document:
        return self._saved("strengths", self.strengths, self.leak)


def _in_order(causes: Any, parents: Sequence[str], name: str) -> list[Any]:
    """`Causes` as a list."""
    if not hasattr(causes, "__len__"):
        raise ModelError(f"{name!r} needs a list with an effect for each parent, not {causes!r}")
    if len(causes) != len(parents):
        raise ModelError(f"{name!r} has {len(parents)} parents but {len(causes)} effects")
    if _is_labelled(causes):
        named = {checks.one_of(str(key), "parent", parents): item for key, item in causes.items()}
        causes = [named[parent] for parent in parents]
    return [dict(cause) if _is_labelled(cause) else cause for cause in causes]


def _is_labelled(items: Any) -> bool:
    """A mapping, or a pandas Series that has text for its index."""
    if isinstance(items, Mapping):
        return True
    return hasattr(items, "items") and all(isinstance(key, str) for key, _ in items.items())
