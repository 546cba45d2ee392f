"""The answer to each question of the API, as a JSON value, within limits on its cost."""

import math
import threading
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.errors import BeliefnetError, TooLarge
from beliefnet.core.text import count
from beliefnet.core.types import MISSING, Document
from beliefnet.core.variable import Variable
from beliefnet.data.encoding import Encoder
from beliefnet.data.source import open_table
from beliefnet.inference.evidence import Given
from beliefnet.inference.mixed.records import Evidence, Marginals
from beliefnet.network.advice.information import DRAWS
from beliefnet.network.network import Network
from beliefnet.server import requests
from beliefnet.views.histograms import histogram

MOST_PRODUCTS = 3e9  # multiplications of exact inference, a few seconds
MOST_DRAWS = 2e7  # samples times variables
MOST_NUMBERS = 1e6  # in one answer
MOST_CELLS = 1e5  # cases times variables, where each case may have to be sampled
MOST_SECONDS = 10.0  # for a batch

_INTERVAL_QUERIES = 300  # about what an interval costs
_PIECE_SECONDS = 0.2  # pieces of a batch double while they take less; it can stop between them
_SAMPLES = 10_000  # by default, if a method of sampling is named


class Service:
    """Past `memory`, a query is approximate and says so, and any other request is refused."""

    def __init__(self, net: Network, memory: float) -> None:
        self.net, self.memory = net, memory
        self._preparing = threading.Lock()
        self.small = False
        if net.tabular:
            plan = net.plan(memory=memory)
            self.small = max(plan.products, plan.entries) < 20_000 and len(net.domain) < 200
        # Compile before the first client waits.
        net.query([] if net.tabular else None, memory=memory)

    def is_quick(self, body: requests.Query) -> bool:
        """Whether the answer takes less time than handing it to a thread would."""
        return self.small and body.method == "auto" and not (body.do or body.interval)

    def query(self, body: requests.Query) -> Document:
        """The marginals given the evidence, as `beliefnet query --json` prints them."""
        net = self.net
        options: Document = vars(body) | {"targets": body.targets or None}
        drawn = options.pop("histograms")
        if body.method in ("likelihood-weighting", "gibbs"):
            options["samples"] = body.samples or _SAMPLES
        elif net.tabular:
            options["samples"] = None
        size = len(net.factor_graph if net.tabular else net.domain)
        limit((options["samples"] or 0) * size, MOST_DRAWS, "samples times variables")
        if body.interval:
            self.prepare_intervals(body.given, body.do)
        answer = net.query(**options, memory=self.memory)
        if not drawn:
            return answer.to_dict()
        nodes = [net.distribution(v.name) for v in net.numeric if v.name in answer]
        bars = {node.name: histogram(node, answer[node.name])._asdict() for node in nodes}
        return answer.to_dict() | {"histograms": bars}

    def predict(self, body: requests.Predict) -> Document:
        """For each row, "VAR=STATE" probabilities, and a number's mean "VAR" with its interval
        from "VAR_low" to "VAR_high". Null for a row of probability zero."""
        net = self.net
        wanted = [net.index(name) for name in dict.fromkeys(body.targets or net.variables)]
        states = sum(len(net.all_states[v]) for v in wanted)
        limit(states * len(body.rows), MOST_NUMBERS, "probabilities in this answer")
        evidence, remarks = self._encode(body.rows, body.targets or ())
        deadline = time.monotonic() + MOST_SECONDS
        size = 500 if self.small else 8
        rows: list[Document | None] = []
        sampled = 0
        with progress.task("predicting", len(body.rows)) as advance:
            while len(rows) < len(body.rows):
                began = time.monotonic()
                if began > deadline:
                    raise TooLarge(f"only {len(rows):,} rows fit in {MOST_SECONDS:g} s; send fewer")
                places = np.arange(len(rows), min(len(rows) + size, len(body.rows)))
                found = self._marginals(evidence.take(places), wanted, body.interval)
                rows += _records([net.domain[v] for v in wanted], found)
                sampled += int((~found.exact).sum())
                if time.monotonic() - began < _PIECE_SECONDS:
                    size *= 2
                advance(len(places))
        if sampled:
            remarks["approximate"] = sampled
        return {"rows": rows, "impossible": rows.count(None)} | remarks

    def _marginals(self, rows: Evidence, wanted: list[int], interval: float) -> Marginals:
        if self.net.tabular:
            logs, probabilities = self.net.engine_within(self.memory).marginals(rows.codes, wanted)
            none = np.empty((0, len(logs)))
            return Marginals(logs, probabilities, none, none, none, np.ones(len(logs), bool))
        levels = (0.5 - interval / 2, 0.5 + interval / 2)
        return self.net.mixed.marginals(
            rows, wanted, levels, log_evidence=False, memory=self.memory
        )

    def _encode(self, rows: list[Document], skip: Iterable[str]) -> tuple[Evidence, Document]:
        """Rows as a frame of them is read, and the keys and values of theirs that were not used."""
        if not any(rows):
            codes = np.full((len(self.net.domain), len(rows)), MISSING, np.int16)
            return Evidence(codes, np.full((len(self.net.numeric), len(rows)), np.nan)), {}
        table = open_table(rows)
        encoder = Encoder(table, self.net.domain, skip, dict(self.net.indicators))
        batch = table.batch()

        def fails(last: int) -> bool:
            with suppress(BeliefnetError):
                encoder({name: column[: last + 1] for name, column in batch.items()})
                return False
            return True

        try:
            encoded = encoder(batch)
        except BeliefnetError as error:
            first = bisect_left(range(len(rows)), True, key=fails)
            raise BeliefnetError(f"row {first}: {error}") from None
        ignored = [name for name in table.names if name not in encoder.found.values()]
        remarks = {"ignored": ignored, "unseen": encoded.remarks.unseen}
        remarks = {name: remark for name, remark in remarks.items() if remark}
        return Evidence.of(encoded.codes, encoded.numbers), remarks

    def recommend(self, body: requests.Recommend) -> Document:
        """States ranked by the probability of a wanted outcome, or by the mean of a number."""
        names = checks.names(body.options)
        sizes = (len(self.net.states(name)) for name in {*names, *checks.names(body.outcome)})
        limit(math.prod(sizes), MOST_NUMBERS, "combinations")
        queries = 1 if self.net.tabular else math.prod(len(self.net.states(n)) for n in set(names))
        if body.interval:
            self.prepare_intervals(body.given, queries=queries)
        elif not self.net.tabular:
            self._afford(queries, body.given)
        return self.net.recommend(**vars(body), memory=self.memory).to_dict()

    def questions(self, body: requests.Questions) -> Document:
        """Unobserved variables ranked by their expected information about a target, in bits."""
        if self.net.tabular:
            self._afford(len(self.net.states(body.target)), body.given, body.do)
        else:
            limit(DRAWS * len(self.net.domain), MOST_DRAWS, "samples times variables")
        return (
            self._cut(body)
            .next_questions(
                body.target, body.given, among=body.among, top=body.top, memory=self.memory
            )
            .to_dict()
        )

    def explain(self, body: requests.Explain) -> Document:
        """How far each finding moved an answer; its contributions, or the entries it hangs on."""
        self._afford(len(body.given or ()) + 4, body.given, body.do)
        return (
            self._cut(body)
            .explain(body.target, body.given, state=body.state, top=body.top, memory=self.memory)
            .to_dict()
        )

    def _cut(self, body: requests.WithInterventions) -> Network:
        return self.net.intervene(body.do) if body.do else self.net

    def prepare_intervals(
        self, given: Given | None, do: Given | None = None, queries: int = 1
    ) -> None:
        """The posterior of the numbers can take long. One request finds it, and others wait."""
        self.net.check_has_intervals()
        self._afford(queries * _INTERVAL_QUERIES, given, do)
        with progress.task("waiting") as advance:
            while not self._preparing.acquire(timeout=_PIECE_SECONDS):
                advance()
        try:
            Context().run(lambda: self.net.versions)  # unwatched: it goes on if this client leaves
        finally:
            self._preparing.release()

    def _afford(self, queries: int, given: Given | None, do: Given | None = None) -> None:
        """Refuse work that takes too many queries like this one."""
        if not self.net.tabular:
            limit(queries * len(self.net.domain), MOST_CELLS, "cases times variables")
            return
        products = self.net.plan(given=given, do=do, memory=self.memory).products
        each = products + self.net.engine.planner.cost
        limit(queries * each, MOST_PRODUCTS, "multiplications")


def _records(variables: list[Variable], found: Marginals) -> list[Document | None]:
    """Each row's answers, under the names of a frame's columns."""
    columns: Document = {}
    probabilities, numbers = iter(found.probabilities), zip(found.means, found.quantiles)
    for variable in variables:
        name = variable.name
        states = {f"{name}={state}": next(probabilities) for state in variable.states}
        if variable.words or not variable.numeric:
            columns |= states
        if variable.numeric:
            mean, (low, high) = next(numbers)
            columns |= {name: mean, f"{name}_low": low, f"{name}_high": high}
    values = np.array(list(columns.values())).T.tolist()
    possible = found.log_evidence > -math.inf
    return [dict(zip(columns, row)) if kept else None for row, kept in zip(values, possible)]


@contextmanager
def within_time(what: str) -> Iterator[None]:
    """Refuse the work at its first step of progress after `MOST_SECONDS`."""
    deadline, outer = time.monotonic() + MOST_SECONDS, progress.watcher.get()

    def watch(description: str, done: float, total: float | None) -> None:
        if time.monotonic() > deadline:
            raise TooLarge(f"{what} takes more than {MOST_SECONDS:g} s")
        if outer:
            outer(description, done, total)

    before = progress.watcher.set(watch)
    try:
        yield
    finally:
        progress.watcher.reset(before)


def limit(amount: float, most: float, what: str) -> None:
    if amount > most:
        raise TooLarge(f"{count(amount)} {what} are past this server's limit of {count(most)}")
