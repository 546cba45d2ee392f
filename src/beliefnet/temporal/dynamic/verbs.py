"""The verbs that every dynamic network has, each by the way that suits it: tables or `mixed`."""

from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefnet.core import checks
from beliefnet.data.sequences import grid
from beliefnet.inference.evidence import Given
from beliefnet.temporal import horizon
from beliefnet.temporal.dynamic import filtering, mixed, particles, routes
from beliefnet.temporal.dynamic.filtering import Sampling, StepFilter
from beliefnet.temporal.dynamic.intervention import read_plan
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.results import Marginals
from beliefnet.temporal.dynamic.two_slice import TwoSlice

if TYPE_CHECKING:
    import polars as pl


def beliefs(net: TwoSlice, observed: StepCodes, verb: str, sampling: Sampling) -> Marginals:
    """`verb` is "predict", "filter" or "smooth"."""
    domain = net.first.domain
    if not net.tabular:
        return mixed.beliefs(net, observed, verb, sampling)
    if verb == "smooth":
        return Marginals.of(domain, observed, *routes.smooth(net.slices, observed))
    stepper = StepFilter(net.slices, *sampling)
    return filtering.filtered(domain, observed, stepper, predicting=verb == "predict")


def log_likelihood(net: TwoSlice, observed: StepCodes) -> float:
    if net.tabular:
        return routes.log_likelihood(net.slices, observed)
    return mixed.log_likelihood(net, observed)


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
    layout = horizon.ahead(observed.row_layout, steps, grid.length_of(step) if step else None)
    run = filtering.forecast if net.tabular else mixed.forecast
    return replace(run(net, observed, layout, plan, sampling), ahead=True)


def sample(net: TwoSlice, steps: int, sequences: int, seed: int | None) -> "pl.DataFrame":
    from beliefnet.data.columns.decoding import decode

    if net.tabular:
        return decode(net.first.domain, particles.sample(net.slices, steps, sequences, seed))
    return mixed.sample(net, steps, sequences, seed)


def interval_of(step: grid.Step) -> Any:
    """Between the times of a sample, in the type that they should have."""
    if isinstance(step, timedelta):
        return np.timedelta64(step)
    return step if step and step % 1 else int(step or 1)
