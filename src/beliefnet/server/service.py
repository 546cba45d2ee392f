"""The answer to each request, as a JSON value, within limits on its cost."""

import json
import math
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice, product

import numpy as np
import orjson

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, TooLarge
from beliefnet.core.text import count
from beliefnet.core.types import MISSING, Codes, Document
from beliefnet.data.encoding import Encoder
from beliefnet.data.source import open_table
from beliefnet.network.network import Network
from beliefnet.server import requests
from beliefnet.views.cards import BAR, TITLE
from beliefnet.views.layout import lay_out
from beliefnet.views.networks import arcs_of
from beliefnet.views.scene import width_of

MOST_PRODUCTS = 3e9  # multiplications of exact inference, a few seconds
MOST_DRAWS = 2e7  # samples times variables
MOST_NUMBERS = 1e6  # in one answer
MOST_SECONDS = 10.0  # for a batch
MOST_TABLE_ROWS = 500

_PIECE_SECONDS = 0.2  # pieces of a batch double while they take less; it can stop between them
_ROW, _VISIBLE_ROWS = 20, 8  # as in the page's style sheet


class Service:
    """Past `memory`, a query is approximate and says so, and any other request is refused."""

    def __init__(self, net: Network, memory: float) -> None:
        self.net, self.memory = net, memory
        plan = net.plan(memory=memory)
        self.small = plan.products < 20_000 and plan.entries < 20_000 and len(net.domain) < 200
        net.query([], memory=memory)  # compile before the first client waits

    def is_quick(self, body: requests.Body) -> bool:
        """Whether the answer takes less time than handing it to a thread would."""
        plain = isinstance(body, requests.Query) and body.method == "auto" and not body.do
        return self.small and plain

    def model(self) -> Document:
        """The variables with their states and parents."""
        variables = [
            item.variable.to_dict() | {"parents": item.parents, "kind": item.kind}
            for item in self.net.distributions
        ]
        return {"name": self.net.name, "variables": variables, "arcs": self.net.arcs}

    def layout(self) -> Document:
        """Where the workbench draws each variable and arc."""
        return self._layout

    @cached_property
    def _layout(self) -> Document:
        domain = self.net.domain
        sizes = [
            (
                max(width_of(v.name, 13) + 24, max(map(width_of, v.states)) + BAR + 88),
                TITLE + 8 + _ROW * min(len(v.states), _VISIBLE_ROWS),
            )
            for v in domain
        ]
        arcs = [(arc.tail, arc.head) for arc in arcs_of(self.net)]
        found = lay_out(sizes, arcs, positions=[v.position for v in domain])
        nodes = [
            # `keys` spells the states as the keys of an answer do, which JavaScript would not.
            {"box": [*corner, *size], "keys": list(orjson.loads(to_json(v.codes)))}
            for v, corner, size in zip(domain, found.corners, sizes)
        ]
        lines = [
            {"ends": ends, "path": a.path(), "head": a.head()}
            for ends, a in zip(arcs, found.arrows)
        ]
        return {"width": found.width, "height": found.height, "nodes": nodes, "arcs": lines}

    def table(self, variable: str) -> Document:
        """The first rows of a variable's conditional table."""
        item, parents = self.net.distribution(variable), self.net.parent_variables(variable)
        entries = math.prod(item.shape(parents))
        if entries > item.numbers.size:  # a compact form, which would have to be written out
            _limit(entries, MOST_NUMBERS, "entries in this table")
        rows = self.net.table(variable).reshape(-1, len(item.states))
        shown = min(MOST_TABLE_ROWS, int(MOST_NUMBERS // rows.shape[1]))
        labels = islice(product(*(parent.states for parent in parents)), shown)
        listed = [{"given": g, "probabilities": p} for g, p in zip(labels, rows[:shown].tolist())]
        return {"parents": item.parents, "states": item.states, "rows": listed, "total": len(rows)}

    def query(self, body: requests.Query) -> Document:
        """The marginals given the evidence, as `beliefnet query --json` prints them."""
        if body.method in ("likelihood-weighting", "gibbs"):
            _limit(body.samples * len(self.net.factor_graph), MOST_DRAWS, "samples times variables")
        options: Document = vars(body) | {"targets": body.targets or None}
        return self.net.query(**options, memory=self.memory).to_dict()

    def predict(self, body: requests.Predict) -> Iterator[Document | None]:
        """For each row, "VAR=STATE" probabilities; null for a row of probability zero."""
        net = self.net
        wanted = [net.index(name) for name in dict.fromkeys(body.targets or net.variables)]
        names = [f"{net.variables[v]}={state}" for v in wanted for state in net.all_states[v]]
        _limit(len(names) * len(body.rows), MOST_NUMBERS, "probabilities in this answer")
        codes, remarks = self._encode(body.rows, body.targets or ())
        engine = net.engine_within(self.memory)
        deadline = time.monotonic() + MOST_SECONDS
        size = 500 if self.small else 8
        rows: list[Document | None] = []
        while len(rows) < len(body.rows):
            began = time.monotonic()
            if began > deadline:
                raise TooLarge(f"only {len(rows):,} rows fit in {MOST_SECONDS:g} s; send fewer")
            logs, found = engine.marginals(codes[:, len(rows) : len(rows) + size], wanted)
            for log, probabilities in zip(logs, found.T.tolist()):
                rows.append(dict(zip(names, probabilities)) if log > -math.inf else None)
            if time.monotonic() - began < _PIECE_SECONDS:
                size *= 2
            if len(rows) < len(body.rows):
                yield None  # the caller may stop here
        yield {"rows": rows, "impossible": rows.count(None)} | remarks

    def _encode(self, rows: list[Document], skip: Iterable[str]) -> tuple[Codes, Document]:
        """Rows as a frame of them is read, and the keys and values of theirs that were not used."""
        if not any(rows):
            return np.full((len(self.net.domain), len(rows)), MISSING, np.int16), {}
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
        return encoded.codes, {name: remark for name, remark in remarks.items() if remark}

    def recommend(self, body: requests.Recommend) -> Document:
        """States ranked by the probability of a wanted outcome."""
        names = checks.names(body.options)
        sizes = (len(self.net.states(name)) for name in {*names, *body.outcome})
        _limit(math.prod(sizes), MOST_NUMBERS, "combinations")
        return self.net.recommend(
            names, body.outcome, body.given, top=body.top, memory=self.memory
        ).to_dict()

    def questions(self, body: requests.Questions) -> Document:
        """Unobserved variables ranked by their expected information about a target, in bits."""
        self._afford(body, len(self.net.states(body.target)))
        return self.net.next_questions(
            body.target, body.given, among=body.among, top=body.top, memory=self.memory
        ).to_dict()

    def explain(self, body: requests.Explain) -> Document:
        """How far each finding moved an answer, and the table entries it is most sensitive to."""
        self._afford(body, len(body.given or ()) + 4)
        return self.net.explain(
            body.target, body.given, state=body.state, top=body.top, memory=self.memory
        ).to_dict()

    def _afford(self, body: requests.WithEvidence, queries: int) -> None:
        products = self.net.plan(given=body.given, memory=self.memory).products
        each = products + self.net.engine.planner.cost
        _limit(queries * each, MOST_PRODUCTS, "multiplications")


def to_json(document: object) -> bytes:
    """Labels that are not text, as keys, are spelled as JSON spells them."""
    try:
        return orjson.dumps(document, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:  # a label that is a whole number of more than 64 bits
        return json.dumps(document).encode()


def _limit(amount: float, most: float, what: str) -> None:
    if amount > most:
        raise TooLarge(f"{count(amount)} {what} are past this server's limit of {count(most)}")
