"""Answers for every row of a table."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core import checks, threads
from beliefnet.core.errors import BeliefnetError, warn
from beliefnet.core.types import MISSING, Codes, Floats, Frame, Names
from beliefnet.data import rowwise
from beliefnet.data.chunks.dataset import Rows
from beliefnet.data.columns.decoding import decode, probability_frame, typed_numbers
from beliefnet.graphical.numeric import Numeric
from beliefnet.inference.mixed.records import Effort, Evidence, Marginals
from beliefnet.network import tabular_rows
from beliefnet.network.base import QueryableNet
from beliefnet.network.queries import Memory, targets_of

_MOST_PROBABILITIES = 1 << 24  # that are held at once, to choose among states


class Budget(NamedTuple):
    """What inference may spend on a row."""

    memory: Memory
    samples: int | None
    """If the row has no closed form. None is as many as the usual accuracy takes."""
    seed: int = 0


def predict_proba(net: QueryableNet, frame: Frame, targets: Names, budget: Budget) -> Frame:
    hidden, wanted = labels_asked(net, targets)
    return answer(_probabilities, net, frame, hidden, budget, wanted)


def labels_asked(net: QueryableNet, targets: Names) -> tuple[list[int], list[int]]:
    """The variables whose columns are not evidence, and those whose probabilities are wanted."""
    wanted = shown(net) if targets is None else _targets(net, targets)
    numbers = [v for v in wanted if net.domain[v].numeric and not net.domain[v].words]
    if numbers and (targets is not None or numbers == wanted):
        raise BeliefnetError(
            f"{net.variables[numbers[0]]!r} is a number, so it has no states with probabilities; "
            "use predict for its mean, or predict_interval for its range"
        )
    wanted = [v for v in wanted if v not in numbers]
    return [] if targets is None else wanted, wanted


def predict(net: QueryableNet, frame: Frame, targets: Names, budget: Budget) -> Frame:
    wanted = shown(net) if targets is None else _targets(net, targets)
    return answer(_predictions, net, frame, [] if targets is None else wanted, budget, wanted)


def predict_interval(
    net: QueryableNet, frame: Frame, targets: Names, level: float, mean: bool, budget: Budget
) -> Frame:
    level = checks.number(level, "the level", 0, 1, strict=True)
    wanted = _targets(net, targets)
    for variable in (net.domain[v] for v in wanted):
        if not variable.numeric:
            how = "" if variable.edges is None else ", or learn without bins="
            raise BeliefnetError(
                f"{variable.name!r} is not a number, so it has no interval; use predict_proba{how}"
            )
    return answer(_intervals, net, frame, wanted, budget, wanted, level, mean)


def log_likelihood(net: QueryableNet, frame: Frame, budget: Budget) -> Floats:
    return answer(_log_evidence, net, frame, [], budget)


def impute(net: QueryableNet, frame: Frame, budget: Budget) -> Frame:
    return answer(_completed, net, frame, [], budget, fill=True)


def answer(
    function: Callable[..., Any],
    net: QueryableNet,
    frame: Frame,
    hidden: list[int],
    *arguments: Any,
    fill: bool = False,
) -> Any:
    """`function(rows, net, *arguments)` over the table, but for the `hidden` variables' columns."""
    skip = [net.variables[v] for v in hidden]
    indicators = dict(net.indicators)
    return rowwise.apply(
        frame, net.domain, function, net, *arguments, skip=skip, indicators=indicators, fill=fill
    )


def shown(net: QueryableNet) -> list[int]:
    """The variables that users know of: all but the indicators that a learner added by itself."""
    indicators = set(net.indicators.values())
    return [v for v, one in enumerate(net.domain) if not (one.learned and one.name in indicators)]


def steps_of(net: QueryableNet) -> dict[str, float]:
    """What each rounded number is a multiple of."""
    nodes = (node for node in net.distributions if isinstance(node, Numeric))
    return {node.name: node.scale.step for node in nodes if node.scale is not None}


def marginals(
    evidence: Evidence,
    net: QueryableNet,
    budget: Budget,
    wanted: list[int],
    levels: Sequence[float] = (),
    *,
    log_evidence: bool = False,
) -> Marginals:
    """As `net.mixed.marginals`, by the faster engine for a network of tables."""
    if net.tabular:
        logs, probabilities = tabular_rows.marginals(evidence.codes, net, budget.memory, wanted)
        none = np.empty((0, len(logs)))
        return Marginals(logs, probabilities, none, none, none, np.ones(len(logs), bool))
    found = net.mixed.marginals(
        evidence,
        wanted,
        levels,
        log_evidence=log_evidence,
        effort=Effort(budget.samples, budget.seed),
        memory=budget.memory,
    )
    if budget.samples is None and not found.converged:
        warn("some rows were answered by sampling that stopped short of its usual accuracy")
    return found


def _targets(net: QueryableNet, targets: Names) -> list[int]:
    wanted = targets_of(net, targets)
    if not wanted:
        raise BeliefnetError("name at least one target")
    return wanted


def _probabilities(rows: Rows, net: QueryableNet, budget: Budget, wanted: list[int]) -> Frame:
    found = marginals(Evidence.of(rows.codes, rows.numbers), net, budget, wanted)
    return probability_frame([net.domain[v] for v in wanted], found.probabilities)


def _predictions(rows: Rows, net: QueryableNet, budget: Budget, wanted: list[int]) -> Frame:
    found = marginals(Evidence.of(rows.codes, rows.numbers), net, budget, wanted)
    return _best_values(found, net, wanted)


def _best_values(found: Marginals, net: QueryableNet, wanted: list[int]) -> pl.DataFrame:
    variables = [net.domain[v] for v in wanted]
    steps = steps_of(net) if len(found.means) else {}
    days = {v.name: steps.get(v.name, 0.0) for v in variables if v.unit == "date"}
    return decode(variables, _modes(found, net, wanted), found.means, days)


def _modes(found: Marginals, net: QueryableNet, wanted: list[int]) -> Codes:
    """The most probable state of each wanted variable by itself, or MISSING if there is none."""
    ends = np.cumsum([len(net.domain[v].states) for v in wanted])
    best = np.zeros((len(wanted), len(found.log_evidence)), np.int16)
    for codes, part in zip(best, np.split(found.probabilities, ends[:-1])):
        if len(part) > 1:
            codes[:] = part.argmax(axis=0)
    best[:, ~(found.log_evidence > -np.inf)] = MISSING
    return best


def _intervals(
    rows: Rows, net: QueryableNet, budget: Budget, wanted: list[int], level: float, mean: bool
) -> Frame:
    levels = 0.5 - level / 2, 0.5 + level / 2
    found = marginals(Evidence.of(rows.codes, rows.numbers), net, budget, wanted, levels)
    steps = steps_of(net)
    columns = _best_values(found, net, wanted).to_dict() if mean else {}
    for v, bounds in zip(wanted, found.quantiles):
        variable = net.domain[v]
        step = steps.get(variable.name, 0.0) if variable.unit == "date" else 0.0
        for end, bound in zip(("low", "high"), bounds):
            columns[f"{variable.name}_{end}"] = typed_numbers(variable, bound, step)
    return pl.DataFrame(columns)


def _log_evidence(rows: Rows, net: QueryableNet, budget: Budget) -> Floats:
    evidence = Evidence.of(rows.codes, rows.numbers)
    return marginals(evidence, net, budget, [], log_evidence=True).log_evidence


def _completed(rows: Rows, net: QueryableNet, budget: Budget) -> rowwise.Completed:
    evidence = Evidence.of(rows.codes, rows.numbers)
    if net.tabular:
        every = list(range(len(net.domain)))
        codes = tabular_rows.most_probable(rows.codes, net, budget.memory, every)
        return rowwise.Completed(codes, evidence.numbers, {}, shown(net))
    codes, numbers = evidence.codes.copy(), evidence.numbers.copy()
    gaps = codes == MISSING
    gappy, wanted = np.flatnonzero(gaps.any(axis=0)), np.flatnonzero(gaps.any(axis=1)).tolist()
    numeric = [v for v in wanted if net.domain[v].numeric]
    number_rows = [net.numeric.index(net.domain[v]) for v in numeric]
    states = sum(len(net.domain[v].states) for v in wanted)
    for part in threads.slices(len(gappy), max(1, _MOST_PROBABILITIES // max(states, 1))):
        block = gappy[part]
        found = marginals(evidence.take(block), net, budget, wanted)
        cells = np.ix_(wanted, block)
        codes[cells] = np.where(gaps[cells], _modes(found, net, wanted), codes[cells])
        numbers[np.ix_(number_rows, block)] = found.means
    return rowwise.Completed(codes, numbers, steps_of(net), shown(net))
