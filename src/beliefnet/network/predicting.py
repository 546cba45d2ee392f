"""Questions about every row of a table, and drawing new rows."""

from typing import Any

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, TooLarge, warn
from beliefnet.core.types import Codes, Floats, Frame
from beliefnet.graphical.bayes import BayesNet
from beliefnet.inference.answers import Diagnostics
from beliefnet.inference.evidence import Case
from beliefnet.network.asking import Asking, Names


class Predicting(Asking, BayesNet):
    """Each row has its own gaps, and a variable with no column is unobserved in all of them.

    A row of probability zero comes back null, and such rows are counted in one warning. pandas in
    gives pandas out; anything else gives Polars.
    """

    def predict_proba(
        self, frame: Frame, targets: Names | None = None, *, memory: float | str | None = None
    ) -> Frame:
        """A column "VAR=STATE" for each state of each target, or of every variable.

        A named target's own column is not used as evidence.
        """
        return self._apply(frame, targets, memory, _probabilities)

    def predict(self, frame: Frame, targets: Names, *, memory: float | str | None = None) -> Frame:
        """A column for each target, with its most probable state given the other columns."""
        return self._apply(frame, targets, memory, _modes)

    def impute(self, frame: Frame, *, memory: float | str | None = None) -> Frame:
        """The table with each row's gaps filled by their most probable states, taken together.

        Variables that have no column are filled in too, as new columns. If too many parents of a
        noisy-OR or noisy-MAX node are gaps, the states are probable ones, and a warning says so.
        """
        return self._apply(frame, None, memory, _completions, fill=True)

    def log_likelihood(self, frame: Frame, *, memory: float | str | None = None) -> Floats:
        """The natural log of the probability of what each row observes; -inf if that is zero."""
        return self._apply(frame, None, memory, _log_evidence)

    def sample(self, rows: int, seed: int | None = 0) -> Frame:
        """A Polars table of independent draws. A binned variable is given as its bin."""
        from beliefnet.data.columns.decoding import decode
        from beliefnet.inference.approximate.sampling import Sampler

        chunks = Sampler(self.factor_graph).chunks(whole(rows, "rows"), seed)
        return decode(self.domain, np.concatenate([c[: len(self.domain)] for c in chunks], axis=1))

    def _apply(
        self, frame: Frame, targets: Names | None, memory: Any, function: Any, fill: bool = False
    ) -> Any:
        from beliefnet.data.rowwise import apply

        wanted = self._targets(self.variables if targets is None else targets)
        if not wanted:
            raise BeliefnetError("name at least one target")
        skip = [] if targets is None else [self.variables[v] for v in wanted]
        return apply(
            frame, self.domain, function, self, memory, wanted,
            skip=skip, indicators=dict(self.indicators), fill=fill,
        )  # fmt: skip


def _marginals(
    codes: Codes, net: Predicting, memory: Any, wanted: list[int]
) -> tuple[Floats, Floats]:
    try:
        return net._engine(memory).marginals(codes, wanted)
    except TooLarge:
        return _propagate_rows(codes, net, wanted)


def _propagate_rows(codes: Codes, net: Predicting, wanted: list[int]) -> tuple[Floats, Floats]:
    """As `Engine.marginals`, by belief propagation."""
    from beliefnet.core.grouping import distinct
    from beliefnet.inference.approximate.belief_propagation import propagate_beliefs

    starts = net.factor_graph.state_starts
    states = [state for v in wanted for state in range(starts[v], starts[v + 1])]
    codes, repeats, inverse = distinct(codes)

    def answer(row: Codes) -> tuple[float, Floats, Diagnostics]:
        known = net.engine.unobserved()
        known[: len(row)] = row
        return propagate_beliefs(net, net.engine, Case(known, None))

    logs, probabilities = np.empty(len(repeats)), np.empty((len(states), len(repeats)))
    approximate = unsettled = 0
    with progress.task("rows, by belief propagation", len(logs)) as advance:
        for i, (log, flat, how) in enumerate(threads.in_order(answer, codes.T)):
            logs[i], probabilities[:, i] = log, flat[states] if log > -np.inf else np.nan
            approximate += repeats[i] * (not how.exact)
            unsettled += repeats[i] * (not how.converged)
            advance()
    if approximate:
        warn(
            f"exact inference is past the memory budget, so {approximate:,.0f} of {len(inverse):,} "
            f"rows are approximate; {unsettled:,.0f} of them did not converge"
        )
    return logs[inverse], probabilities[:, inverse]


def _probabilities(codes: Codes, net: Predicting, memory: Any, wanted: list[int]) -> Frame:
    from beliefnet.data.columns.decoding import probability_frame

    probabilities = _marginals(codes, net, memory, wanted)[1]
    return probability_frame([net.domain[v] for v in wanted], probabilities)


def _modes(codes: Codes, net: Predicting, memory: Any, wanted: list[int]) -> Frame:
    from beliefnet.data.columns.decoding import decode

    logs, probabilities = _marginals(codes, net, memory, wanted)
    parts = np.split(probabilities, net.factor_graph.sizes[wanted].cumsum()[:-1])
    modes = np.where(logs > -np.inf, [part.argmax(axis=0) for part in parts], -1)
    return decode([net.domain[v] for v in wanted], modes.astype(np.int16))


def _completions(codes: Codes, net: Predicting, memory: Any, wanted: list[int]) -> Codes:
    engine, everything = net._engine(memory), range(len(net.factor_graph))
    over = [*wanted, *net._settled(wanted)]
    try:
        return engine.best(codes, over)[1][: len(codes)]
    except TooLarge as error:
        if len(over) == len(everything):
            raise
        # Summing over which causes of a noisy node acted ties its unobserved parents together.
        filled = engine.best(codes, everything)[1][: len(codes)]
        warn(f"{error}, so the gaps are filled approximately")
        return filled


def _log_evidence(codes: Codes, net: Predicting, memory: Any, wanted: list[int]) -> Floats:
    return _marginals(codes, net, memory, [])[0]
