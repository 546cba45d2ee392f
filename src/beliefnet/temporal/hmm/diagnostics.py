"""What the report of a fit says of the model: its unused states, and columns that it misses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core.errors import listing
from beliefnet.core.report import Report
from beliefnet.core.types import Label
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.baum_welch import Optimum
from beliefnet.temporal.hmm.chain import Chain
from beliefnet.temporal.hmm.emissions import VonMises
from beliefnet.temporal.hmm.emissions.base import slices_of
from beliefnet.temporal.hmm.observations import evidence_of
from beliefnet.temporal.results import default_columns

_WORSE = 1.5  # times the squared error of the last value, from which forecasts are worth a note


def report_of(found: Optimum, states: Sequence[Label], steps: int) -> Report:
    """The report, naming the states that the data hardly visit or that copy a busier state."""
    parameters, report, visits = found
    twins = parameters.emission.twins()
    busiest = {twins[state]: state for state in np.argsort(visits, kind="stable")}
    own = set(busiest.values())
    unused = [state for k, state in enumerate(states) if visits[k] < 0.5 or k not in own]
    notes = report.notes
    if unused:
        notes += (f"unused states, with no steps or no emission of their own: {listing(unused)}",)
    details = report.details | {"visits": visits.tolist(), "unused_states": unused}
    return replace(report, notes=notes, details=details, rows=steps)


def noted(model: Any, *notes: str) -> Any:
    """The model, with these notes added to its report."""
    return model.with_report(replace(model.report, notes=(*model.report.notes, *notes)))


def drift(model: Any, sample: Batch) -> Iterator[str]:
    """A note on the columns that the last value foretells better than a model without inputs."""
    emission, size = model.emission, len(model.states)
    chain = Chain(np.full(size, 1 / size), model.transition)  # a window may begin in any state
    filtered = chain.filter_stages(evidence_of(sample, emission))[1]
    later = np.delete(np.arange(len(filtered)), sample.starts[:-1])
    beliefs = filtered[later - 1] @ model.transition
    names, drifting = np.array(model.columns or default_columns(emission.width)), []
    for member, places in zip(emission.members, slices_of(m.width for m in emission.members)):
        if not (member.symbolic or isinstance(member, VonMises)):
            values = sample.rows[later, places]
            changes = values - sample.rows[later - 1, places]
            errors = values - member.mixed(beliefs)
            excess = np.nansum(errors**2 - _WORSE * changes**2, axis=0)
            drifting += names[places][(excess > 0) & (np.nansum(changes**2, axis=0) > 0)].tolist()
    if drifting:
        yield (
            f"the last value foretells {listing(drifting)} better than the states do; to forecast, "
            "give lags=1 (--lags 1) or use a structural model"
        )
