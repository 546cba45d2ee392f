"""The first look at data to learn from, in memory or on a cluster: what each column holds."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.types import Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.column import merged_states, states_of
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.chain import BATCH
from beliefnet.temporal.hmm.coding import Block, Coding
from beliefnet.temporal.hmm.covariates import Covariates, checked_lag
from beliefnet.temporal.hmm.emissions import Bernoulli, Gaussian, GaussianMixture, Regression
from beliefnet.temporal.hmm.emissions.base import Emission, emission_class
from beliefnet.temporal.hmm.families import Profile, likely_families
from beliefnet.temporal.hmm.inputs import check_count, listed, regressor_names, variables_of
from beliefnet.temporal.hmm.observations import Encoded, Observed, Reading

Family = str | type[Emission]
Place = int | str
"""The position of an observed column, or the name of an input."""

_NOTHING = "there is nothing to learn from: no step has an observation"


class Request(NamedTuple):
    """The options of `HMM.learn` that say what kind of model it is."""

    emission: Family | Mapping[Any, Family] | Sequence[Family]
    covariates: Any
    regressors: Any
    lags: int
    full: bool
    min_duration: int
    covariate_lag: int | None

    @property
    def inputs(self) -> list[str]:
        named = variables_of(listed(self.covariates)) + variables_of(self.regressors)
        return list(dict.fromkeys(variable.name for variable in named))

    @property
    def numeric(self) -> bool | None:
        """Whether every column must hold numbers; None leaves it to their types."""
        if not isinstance(self.emission, str | type):
            return False
        return None if self.emission == "auto" else not emission_class(self.emission).symbolic


class _Summary(NamedTuple):
    steps: int
    sequences: int
    width: int
    columns: tuple[str, ...] | None
    labels: list[Label]


class TrainingData:
    def __init__(self, y: Any, reading: Reading) -> None:
        tables = frames.on_cluster(y, reading.sequence)
        self._whole = reading(y) if tables is None else None
        if tables is None:
            self._pieces: Chunks[Any] = Chunks([self._whole])
        else:
            # What to read is settled once, so that all the workers agree.
            first = next(filter(None, tables.each(_read_and_summarise, reading)), None)
            if first is not None:
                reading = replace(reading, columns=first.columns)
            self._pieces = tables.map(reading)
        found = [part for part in self._pieces.each(_summarise) if part.steps]
        if not found:
            raise DataError(_NOTHING)
        self.steps = sum(part.steps for part in found)
        self.sequences = sum(part.sequences for part in found)
        self.width, self.columns = found[0].width, found[0].columns
        self.labelled = reading.labels is not None
        self.labels = merged_states(part.labels for part in found)

    def batches(self, coding: Coding, states: Variable | None) -> Chunks[Batch]:
        if self._whole is None:
            batches = self._pieces.map(_one_batch, coding, states)
        else:
            encoded, layout = Encoded.of(self._whole, coding, states), self._whole.layout
            keys, parts = _keys(layout), []
            for steps, starts in layout.batches(BATCH):
                parts.append(encoded.batch(steps, starts, keys[: len(starts) - 1]))
                keys = keys[len(starts) - 1 :]
            batches = Chunks(parts)
        if not any(batches.each(_has_an_observation)):
            raise DataError(_NOTHING)
        return batches

    def coding(self, request: Request, states: int | None) -> Coding:
        regressors = tuple(map(self._input, listed(request.regressors)))
        check_count(len(regressor_names(regressors)) + request.lags, "regressors and lags")
        regressed = bool(regressor_names(regressors) or request.lags)
        families = self._families(request, states, regressed)
        blocks = []
        for family, run in groupby(range(self.width), families.__getitem__):
            places = list(run)
            symbols = [self._symbols(place, family) for place in places if family.symbolic]
            if regressed and family in (Gaussian, Regression):
                blocks.append(Block(Regression, len(places), (), regressors, request.lags))
            else:
                blocks.append(Block(family, len(places), symbols))
        _check_blocks([block.family for block in blocks], regressed, request.full)
        lag = checked_lag(request.covariate_lag or 0)
        covariates = self._covariates(request.covariates)._replace(lag=lag)
        return Coding(blocks, covariates, lenient="auto" in self._asked(request.emission))

    def _families(self, request: Request, states: int | None, regressed: bool) -> list[Any]:
        asked = self._asked(request.emission)
        profiles = {place: self._profile(place) for place, own in enumerate(asked) if own == "auto"}
        for place, profile in list(profiles.items()):
            if not profile.text and (request.full or (regressed and not profile.is_flag)):
                asked[place] = Gaussian  # which alone has covariances and regressors
                del profiles[place]
        for place, family in zip(profiles, likely_families(list(profiles.values()), states)):
            asked[place] = family
        return list(map(emission_class, asked))

    def _asked(self, emission: Any) -> list[Family]:
        """What the user asked for each column."""
        if isinstance(emission, Mapping):
            from beliefnet.data.columns.frames import find_column

            names = self.columns or list(map(str, range(self.width)))
            given = {find_column(name, names): family for name, family in emission.items()}
            return [given.get(name, "auto") for name in names]
        if isinstance(emission, str) or not isinstance(emission, Sequence):
            return [emission] * self.width
        if len(emission) != self.width:
            raise DataError(f"emission= lists {len(emission)} families for {self.width} columns")
        return list(emission)

    def _profile(self, place: Place) -> Profile:
        return reduce(Profile.plus, self._pieces.each(_of_column, Profile.of, place))

    def _states(self, place: Place) -> tuple[Label, ...]:
        return tuple(merged_states(self._pieces.each(_of_column, states_of, place)))

    def _symbols(self, place: int, family: type[Emission]) -> Variable:
        found = self._states(place) or (0,)
        if issubclass(family, Bernoulli) and set(found) < {0, 1}:
            found = (False, True) if type(found[0]) is bool else (0, 1)
        return Variable(self.columns[place] if self.columns else "y", found, learned=True)

    def _input(self, given: Any) -> Variable:
        if isinstance(given, Variable):
            return given
        name = str(given)
        profile = self._profile(name)
        if not profile.text and profile.low > profile.high:
            raise DataError(f"{name!r} has no values, so it cannot be a covariate or a regressor")
        text = profile.text
        return Variable(name, self._states(name), learned=True) if text else Variable.number(name)

    def _covariates(self, given: Any) -> Covariates:
        """A number's term is a line, unless a mapping gives its knots."""
        variables = [self._input(item) for item in listed(given)]
        knots = {}
        for item, variable in zip(listed(given), variables):
            own = given[item] if isinstance(given, Mapping) else None
            if variable.numeric and own is None:
                _, low, high, *_ = self._profile(variable.name)
                own = [low, high if high > low else low + abs(low) + 1]
            knots[variable.name] = own
        return Covariates.blank(variables, knots)


def _check_blocks(families: list[type[Emission]], regressed: bool, full: bool) -> None:
    if regressed != (Regression in families):
        raise BeliefnetError("regressors= and lags= move a Gaussian's mean, and need such a column")
    if full and regressed:
        raise BeliefnetError("with regressors or lags, the covariance must be 'diagonal'")
    if full and families.count(Gaussian) > 1:
        raise BeliefnetError("for a full covariance, put the Gaussian columns together in columns=")
    if len(families) > 1 and any(issubclass(family, GaussianMixture) for family in families):
        raise BeliefnetError("a mixture must be the family of all the columns, or of none")


def _summarise(observed: Observed) -> _Summary:
    labels = [] if observed.labels is None else states_of(observed.labels, "labels")
    layout = observed.layout
    return _Summary(layout.steps, len(layout), len(observed.values), observed.columns, labels)


def _read_and_summarise(table: Any, reading: Reading) -> _Summary | None:
    return _summarise(reading(table)) if len(table) else None


def _of_column(observed: Observed, function: Any, place: Place) -> Any:
    if isinstance(place, str):
        return function(observed.inputs[place], place)
    return function(observed.values[place], observed.columns[place] if observed.columns else "y")


def _one_batch(observed: Observed, coding: Coding, states: Variable | None) -> Batch:
    layout = observed.layout
    return Encoded.of(observed, coding, states).batch(slice(None), layout.starts, _keys(layout))


def _has_an_observation(batch: Batch) -> bool:
    first_steps = batch.index[:100]  # which nearly always settle it
    return any(not np.isnan(batch.rows[steps]).all() for steps in (first_steps, batch.index))


def _keys(layout: SequenceLayout) -> Ints:
    if layout.names is None:
        return np.arange(len(layout))
    return np.array([zlib.crc32(str(name).encode()) for name in layout.names], np.int64)
