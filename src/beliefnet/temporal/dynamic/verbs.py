"""The verbs that every dynamic network has, each by the way that suits it: `tabular` or `mixed`."""

from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.data.sequences import grid
from beliefnet.data.sequences.frames import Key
from beliefnet.inference.evidence import Given
from beliefnet.network.network import Network
from beliefnet.temporal import horizon
from beliefnet.temporal.dynamic.intervention import read_plan
from beliefnet.temporal.dynamic.mixed import verbs as mixed
from beliefnet.temporal.dynamic.mixed.online import MixedFilter
from beliefnet.temporal.dynamic.mixed.runs import LAG
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.options import Sampling
from beliefnet.temporal.dynamic.results import Marginals, Trajectory
from beliefnet.temporal.dynamic.tabular import filtering, particles, routes
from beliefnet.temporal.dynamic.tabular.filtering import DynamicFilter, StepFilter
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.results import rule_out, with_keys

if TYPE_CHECKING:
    import polars as pl

_BYTES_PER_DISTRIBUTION = 1000  # of Python's objects, in an unrolled network


def filtered(net: TwoSlice, observed: StepCodes, sampling: Sampling) -> Marginals:
    if not net.tabular:
        return mixed.beliefs(net, observed, sampling)
    return filtering.filtered(net.first.domain, observed, StepFilter(net.slices, sampling))


def predict(net: TwoSlice, observed: StepCodes, sampling: Sampling) -> Marginals:
    if not net.tabular:
        return mixed.predict(net, observed, sampling)
    stepper = StepFilter(net.slices, sampling)
    return filtering.filtered(net.first.domain, observed, stepper, predicting=True)


def smooth(net: TwoSlice, observed: StepCodes, sampling: Sampling) -> Marginals:
    if not net.tabular:
        return mixed.beliefs(net, observed, sampling, LAG)
    return Marginals.of(net.first.domain, observed, *routes.smooth(net.slices, observed))


def decode(net: TwoSlice, observed: StepCodes) -> Trajectory:
    if not net.tabular:
        return mixed.decode(net, observed)
    logs, codes = routes.decode(net.slices, observed)
    rule_out(observed.layout, logs, codes)
    return Trajectory.of(net.first.domain, observed, logs, codes)


def log_likelihood(net: TwoSlice, observed: StepCodes) -> float:
    if not net.tabular:
        return float(mixed.log_likelihoods(net, observed).sum())
    return routes.log_likelihood(net.slices, observed)


def online(net: TwoSlice, sampling: Sampling) -> DynamicFilter | MixedFilter:
    if not net.tabular:
        return MixedFilter(net, sampling)
    return DynamicFilter(net.first.domain, StepFilter(net.slices, sampling))


def forecast(
    net: TwoSlice,
    observed: StepCodes,
    steps: int,
    step: grid.Step,
    do: Given | None,
    sampling: Sampling,
) -> Marginals:
    total = steps * len(observed.layout)
    width = sum(len(variable.states) + 1 for variable in net.first.domain)
    checks.fits_in_memory(16 * total * width, f"a forecast of {total:,} steps")
    plan = read_plan(net.first, do, steps)
    layout = horizon.ahead(observed.row_layout, steps, _interval(observed, step))
    run = filtering.forecast if net.tabular else mixed.forecast
    return replace(run(net, observed, layout, plan, sampling), ahead=True)


def _interval(observed: StepCodes, step: grid.Step) -> float | None:
    """Between the times of a forecast; None leaves it to the intervals between the rows."""
    if step is None and observed.places is not None:  # some of those span several steps
        step = grid.find_step(observed.row_layout)
    return grid.length_of(step) if step else None


def unroll(net: TwoSlice, steps: int) -> Network:
    if net.history:
        raise BeliefnetError("this model's steps depend on their times, so it cannot unroll")
    size = steps * len(net.initial) * _BYTES_PER_DISTRIBUTION
    checks.fits_in_memory(size, f"a network of {steps:,} steps")
    return Network(item for step in range(steps) for item in net.at_step(step))


def sample(
    net: TwoSlice,
    steps: int,
    sequences: int | None,
    seed: int | None,
    sequence: str | None,
    time: Key,
    step: grid.Step,
    zone: str | None,
) -> "pl.DataFrame":
    from beliefnet.data.columns.decoding import decode as as_table

    steps = checks.whole(steps, "steps")
    many = 1
    if sequences is not None:
        many = checks.whole(sequences, "sequences", 1)
        sequence = sequence or "sequence"
    if sequence in net.first.variables:
        raise DataError(f"{sequence!r} is a variable; give the model another `sequence` column")
    if net.tabular:
        table = as_table(net.first.domain, particles.sample(net.slices, steps, many, seed))
    else:
        table = mixed.sample(net, steps, many, seed)
    if net.history and not time:
        time = net.history.time
    return with_keys(table, sequence, time, many, _typed(step), zone)


def _typed(step: grid.Step) -> Any:
    """Between the times of a sample, in the type that they should have."""
    if isinstance(step, timedelta):
        return np.timedelta64(step)
    return step if step and step % 1 else int(step or 1)
