"""Observations foretold: each step from those before it, and the steps after the last."""

from typing import Any

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.errors import warn
from beliefnet.core.types import Array, Document, Floats, Frame, Ints
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Column
from beliefnet.temporal import horizon
from beliefnet.temporal.hmm.coding import Coding
from beliefnet.temporal.hmm.emissions import Emission, Regression
from beliefnet.temporal.hmm.emissions.base import slices_of
from beliefnet.temporal.hmm.emissions.independent import side_by_side
from beliefnet.temporal.hmm.inputs import input_columns, regressor_table
from beliefnet.temporal.hmm.log_chain import LogChain
from beliefnet.temporal.hmm.observations import Encoded, read_inputs
from beliefnet.temporal.hmm.parameters import HMMParameters


def predict(parameters: HMMParameters, encoded: Encoded) -> Document:
    """The fields of a `Prediction` that depend on the observations."""
    layout, chain = encoded.layout, parameters.chain(encoded.design)
    logs, filtered = chain.filter_stages(encoded.evidence(parameters.emission))
    predicted = chain.stages.carried(np.roll(filtered, 1, axis=0), chain.transition)
    predicted[layout.starts[:-1][layout.lengths > 0]] = chain.stages.start(chain.start)
    encoded.rule_out(parameters, logs, predicted)
    moments = {
        index: layout.restore(_known_moments(member, rows))
        for index, member, rows in _regressions(parameters.emission, encoded.rows)
    }
    beliefs = layout.restore(chain.stages.merged(predicted))
    return {"log_likelihoods": logs, "probabilities": beliefs, "moments": moments}


def forecast(parameters: HMMParameters, past: Encoded, steps: int, future: Any) -> Document:
    """The same for a forecast, which filters on through steps that have no observations."""
    emission, sequences = parameters.emission, len(past.layout)
    size = 16 * sequences * steps * (emission.size + emission.expected().shape[1] + emission.span)
    checks.fits_in_memory(size, text.counted(steps, "step"))
    encoded = past.extended(steps, _inputs_ahead(future, past.coding, past.layout, steps))
    starts, chain = encoded.layout.starts, parameters.chain(encoded.design)
    logs, filtered = chain.filter_stages(encoded.evidence(emission))
    encoded.rule_out(parameters, logs, filtered)
    ahead, moments = (starts[1:, None] + np.arange(-steps, 0)).ravel(), {}
    for index, member, rows in _regressions(emission, encoded.rows):
        if member.lags and len(ahead):
            moments[index] = _moments_ahead(member, rows, chain, filtered, starts, steps)
        else:
            moments[index] = _known_moments(member, rows[ahead])
    if any(np.isnan(own).any() for own in moments.values()):
        warn("some steps have no forecast: a regressor or a lag is not known, or they overflow")
    beliefs = chain.stages.merged(filtered[ahead])
    return {"log_likelihoods": logs, "probabilities": beliefs, "moments": moments}


def simulate(
    parameters: HMMParameters, coding: Coding, steps: int, given: Any, rng: np.random.Generator
) -> tuple[Ints, Array]:
    """A path, and the observations along it."""
    inputs = _inputs_ahead(given, coding, SequenceLayout.of([0]), steps, "inputs")
    path, drawn = parameters.chain(coding.design(inputs)).walk(rng.random(steps)), []
    for member in parameters.emission.members:
        if isinstance(member, Regression):
            drawn.append(member.draw(path, rng, regressor_table(member.regressors, inputs, steps)))
        else:
            drawn.append(member.draw(path, rng))
    return path, side_by_side(drawn)


def _inputs_ahead(
    future: Frame | None, coding: Coding, past: SequenceLayout, steps: int, option: str = "future"
) -> dict[str, Column]:
    """The inputs of `steps` steps for each sequence, laid end to end."""
    names = list(coding.inputs)
    rows = horizon.future_rows(future, names, past, steps, coding.domain, option)
    return {} if rows is None else input_columns(coding.inputs.values(), read_inputs(rows, names))


def _regressions(emission: Emission, rows: Any) -> list[tuple[int, Regression, Floats]]:
    """The members that have inputs, with their positions and their own rows."""
    members = enumerate(zip(emission.members, slices_of(m.span for m in emission.members)))
    return [(i, m, rows[:, places]) for i, (m, places) in members if isinstance(m, Regression)]


def _known_moments(member: Regression, rows: Floats) -> Floats:
    """The mean and variance in each state, given the inputs: shape (rows, 2, states, columns)."""
    means = member.means_at(rows).T
    return np.stack(np.broadcast_arrays(means, member.parts()[1]), axis=1)


@np.errstate(over="ignore", invalid="ignore")  # an explosive model's moments become NaN
def _moments_ahead(
    member: Regression, rows: Floats, chain: LogChain, filtered: Floats, starts: Ints, steps: int
) -> Floats:
    """As `_known_moments`, for the last `steps` rows of each sequence, whose lags are not known.

    With z = (1, the lags), the mean of z z' in each stage follows a linear recursion, so the
    moments are exact. It sets out from the last step whose lags were all observed.
    """
    firsts, stages = starts[1:] - steps, chain.stages
    table = rows.reshape(len(rows), member.width, -1)
    complete = ~np.isnan(table[:, :, -member.lags :]).any(axis=2)
    latest = np.maximum.accumulate(np.where(complete, np.arange(len(rows))[:, None], -1))[firsts]
    back = np.where(latest >= starts[:-1, None], firsts[:, None] - latest, 0).max()
    levels = table[latest, np.arange(member.width), -1]  # z is taken about these, for precision
    order = 1 + member.lags
    products = np.full((len(firsts), stages.count, member.width, order, order), np.nan)
    moments = np.empty((len(firsts), steps, 2, member.size, member.width))
    for step in range(-back, steps):
        at = np.maximum(firsts + step, starts[:-1])
        moves = chain.transition if chain.transition.ndim == 2 else chain.transition[:, :, at]
        carried, beliefs = stages.carried(products, moves), filtered[at][:, :, None, None, None]
        z = np.insert(table[at, :, -member.lags :] - levels[:, :, None], 0, 1, axis=2)[:, None]
        known = z[..., :, None] * z[..., None, :]
        given = np.where(np.isnan(known).any((3, 4), keepdims=True), _conditional(carried), known)
        shift, noise = _shift(member, table[at], levels)
        given = shift[:, stages.owners] @ given @ shift[:, stages.owners].mT
        given[..., 1, 1] += noise[:, stages.owners]
        products = np.where(beliefs > 0, beliefs * given, 0)
        by_state = _conditional(stages.merged(products))
        means, squares = by_state[..., 0, 1], by_state[..., 1, 1]
        moments[:, max(step, 0), 0] = means + levels[:, None]
        moments[:, max(step, 0), 1] = np.maximum(squares - means**2, member.parts()[1])
    return moments.reshape(-1, *moments.shape[2:])


def _conditional(products: Floats) -> Floats:
    """Moments given a stage, from those that are weighted by its probability."""
    return products / np.maximum(products[..., :1, :1], 1e-300)


def _shift(member: Regression, table: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """The matrices[sequence, state, column] that take z to the next step, and the noise in it."""
    lags, (_, variances, slopes) = member.lags, member.parts()
    observed = (table[:, :, 0] - levels)[:, None]
    unseen = np.isnan(observed)
    table[:, :, -lags:] = levels[:, :, None]
    means = member.means_at(table.reshape(len(table), -1)).T - levels[:, None]
    shift = np.zeros((*means.shape, 1 + lags, 1 + lags))
    shift[..., 0, 0] = 1
    shift[..., 1, 0] = np.where(unseen, means, observed)
    shift[..., 1, 1:] = unseen[..., None] * slopes[:, :, -lags:]
    shift[..., 2:, 1:-1] = np.eye(lags - 1)
    return shift, unseen * variances
