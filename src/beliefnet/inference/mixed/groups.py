"""What one row leaves unknown, cut into groups of nodes that each have a closed form.

Unknown numbers tie the nodes that read them into a group, and any other node is a group by itself.
With its numbers integrated out, a group is a table over its scope, the unknown labels in it.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Bools, Codes, Floats, Ints
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.graphical.normal import Normal
from beliefnet.inference.exact.row_elimination import Elimination, workspace
from beliefnet.inference.mixed.blocks import COLUMNS, Block
from beliefnet.inference.mixed.nodes import NONE, NUMBER, TABLE, Nodes, fields
from beliefnet.inference.mixed.patches import root_of

GAP, RANGED, KNOWN, WORD = range(4)  # a node's status; the first two are unknown
_PRODUCTS = 1 << 17  # to sum out one row's labels; past this, a plan of the engine's pays

# A Normal is `linear`, and `rigid` if its deviation may be zero. `value` is 0 where it is unknown.
# `link` is for union-find, and `following` lists a group's nodes.
# An unknown number has a `mean`, a `prior_sd` and a `row` of loadings.
_NODE = fields(
    "linear rigid variable status needed link mark following evaluated row", "value mean prior_sd"
)
_GROUP = fields("head tail entries unknowns ranged")
# `first` and `end` are the rows in the block. A row is `stuck` if its labels are not summed out.
_PROGRESS = fields("first end closed groups scoped stuck")


class Job(NamedTuple):
    """Rows, and what is asked of them."""

    codes: Codes
    numbers: Floats
    likelihood: Floats
    """For every output of the model."""
    ranges: Floats
    """(nodes, 2): latent bounds."""
    weighted: Bools
    """The nodes whose likelihood is not all ones."""
    places: Ints
    """For each node, where its answer goes; NONE if it is not wanted."""
    log_evidence: Floats
    """For each row; NaN where there is no closed form."""
    needs_evidence: bool
    """If not, a row may leave out the groups that have no bearing on the wanted nodes."""
    may_be_impossible: bool
    """If so, it leaves them out only where they have no closed form."""
    widest: int
    """The most entries of a table that is worked out over several labels."""


class Work(NamedTuple):
    """The row in hand. Group f is factor f of the `Elimination` that goes with it."""

    nodes: Array
    groups: Array
    progress: Array
    loadings: Floats
    """An unknown number is its mean, plus its row of these times independent standard normals."""
    logs: Floats
    atoms: Ints
    """For each entry, how many observed numbers it explains with no deviation."""
    posterior: Floats


class Workspace(NamedTuple):
    """The first arguments of every kernel that goes through rows."""

    model: Nodes
    work: Work
    labels: Elimination
    rows: Block
    entries: Block

    @classmethod
    def of(cls, net: BayesNet, model: Nodes, order: Ints, room: int, unknowns: int) -> Self:
        """With room for this many entries, and for this many unknown numbers in one group."""
        count, numeric = len(model.nodes), model.nodes["kind"] == NUMBER
        nodes = np.zeros(count, _NODE)
        nodes["row"] = numeric.cumsum()  # row 0 is scratch
        nodes["variable"] = np.arange(count)
        nodes["variable"][numeric] = [net.index(v.name) for v in net.numeric]
        for node in nodes[len(net.domain) : len(net.domain) + len(net.numeric)]:
            item = net.distributions[node["variable"]]
            if isinstance(item, Normal):
                node["linear"], node["rigid"] = True, not item.sd.all()
        work = Work(
            nodes,
            np.zeros(count, _GROUP),
            np.zeros(1, _PROGRESS),
            np.empty((numeric.sum() + 1, unknowns)),
            np.empty(room),
            np.empty(room, np.int64),
            np.zeros(room + _PRODUCTS),
        )
        # Each row's plan writes its own scopes and tables over this blank graph.
        sizes, nowhere = np.where(numeric, 1, model.nodes["width"]), offsets([0] * count)
        scopes = np.zeros(len(model.parents) + count, np.int64)
        blank = FactorGraph(sizes, nowhere, scopes, nowhere, np.empty(0), directed=False)
        labels = workspace(blank, order, _PRODUCTS)._replace(values=np.empty(room + _PRODUCTS))
        return cls(model, work, labels, Block.of(model), Block.of(model))


@kernel(helper=True, inline=True)
def read_row(model: Nodes, w: Work, rows: Block, job: Job, row: int) -> bool:
    """Put in what a row observes. True if the last row's plan does not serve."""
    progress, variables = w.progress[0], len(job.codes)
    changed = progress.end == 0
    if row >= progress.end:
        _read_block(w, rows, job, row)
    for n in range(variables + len(job.numbers)):
        node = w.nodes[n]
        code = job.codes[node.variable, row]
        if n < variables:
            status = KNOWN if code >= 0 or model.nodes[n].width == 1 else GAP
        elif code != 0:
            status = WORD if code > 0 else GAP
        elif not math.isnan(job.numbers[n - variables, row]):
            status = KNOWN
        else:
            status = GAP if job.ranges[n, 0] == -np.inf and job.ranges[n, 1] == np.inf else RANGED
        changed |= status != node.status
        node.status, node.value = status, rows.values[n, row - progress.first]
    return changed


@kernel(helper=True, inline=True)
def _read_block(w: Work, rows: Block, job: Job, first: int) -> None:
    """Terms cost far less for many rows at a time. A gap reads as 0."""
    variables, count = len(job.codes), min(COLUMNS, len(job.log_evidence) - first)
    w.progress[0].first, w.progress[0].end = first, first + count
    for v in range(variables):
        for b in range(count):
            rows.values[v, b] = max(job.codes[v, first + b], 0)
    for k in range(len(job.numbers)):
        for b in range(count):
            number = job.numbers[k, first + b]
            rows.values[variables + k, b] = 0.0 if math.isnan(number) else number
    for n in range(len(w.nodes)):
        w.nodes[n].evaluated = False


@kernel(helper=True)
def plan(model: Nodes, w: Work, labels: Elimination, job: Job, everything: bool) -> bool:
    """Find the groups and their scopes. False if one has no closed form, or too large a table."""
    for entry in range(labels.value_starts[-1]):  # this may become a place for messages
        w.posterior[entry] = 0.0
    _mark_needed(model, w, job)
    if not everything:
        _join(model, w, False)
        for n in model.order:
            if job.places[n] != NONE and w.nodes[n].status < KNOWN:
                w.nodes[root_of(w.nodes, n)].mark = n
        for n in model.order:
            w.nodes[n].needed &= w.nodes[root_of(w.nodes, n)].mark != NONE
    _join(model, w, True)
    return _list_groups(model, w) and _lay_out(model, w, labels, job)


@kernel(helper=True, inline=True)
def _mark_needed(model: Nodes, w: Work, job: Job) -> None:
    """The evidence, the wanted nodes and their ancestors. The others integrate to 1."""
    for n in model.order:
        observed = w.nodes[n].status != GAP and model.nodes[n].width > 1
        w.nodes[n].needed = observed or job.weighted[n] or job.places[n] != NONE
    for n in model.order[::-1]:
        w.nodes[n].needed &= w.nodes[n].status != WORD
        if w.nodes[n].needed:
            for parent in model.parents[model.nodes[n].first_parent : model.nodes[n].end_parent]:
                w.nodes[parent].needed = True


@kernel(helper=True)
def _join(model: Nodes, w: Work, numbers_only: bool) -> None:
    """Join each needed node with its unknown parents."""
    for n in model.order:
        w.nodes[n].link, w.nodes[n].mark = n, NONE
        if not w.nodes[n].needed:
            continue
        for parent in model.parents[model.nodes[n].first_parent : model.nodes[n].end_parent]:
            ties = model.nodes[parent].kind == NUMBER or not numbers_only
            if ties and w.nodes[parent].status < KNOWN:
                w.nodes[root_of(w.nodes, n)].link = root_of(w.nodes, parent)


@kernel(helper=True, inline=True)
def _list_groups(model: Nodes, w: Work) -> bool:
    """List each group's nodes, parents first. False unless all are linear and Gaussian."""
    progress = w.progress[0]
    progress.groups = 0
    for n in model.order:
        node = w.nodes[n]
        if not node.needed:
            continue
        for parent in model.parents[model.nodes[n].first_parent : model.nodes[n].end_parent]:
            unknown = model.nodes[parent].kind == NUMBER and w.nodes[parent].status < KNOWN
            if unknown and (model.nodes[parent].points > 0 or not node.linear):
                return False
        root = w.nodes[root_of(w.nodes, n)]
        if root.mark == NONE:
            root.mark = progress.groups
            progress.groups += 1
            group = w.groups[root.mark]
            group.head, group.tail, group.unknowns, group.ranged = n, n, 0, NONE
        group = w.groups[root.mark]
        w.nodes[group.tail].following = n
        group.tail, node.following = n, NONE
        group.unknowns += model.nodes[n].kind == NUMBER and node.status < KNOWN
        if node.status == RANGED:
            if group.ranged != NONE:
                return False
            group.ranged = n
    return True


@kernel(helper=True, inline=True)
def _lay_out(model: Nodes, w: Work, labels: Elimination, job: Job) -> bool:
    """Give each group its scope and its place among the tables. Entry 0 is a spare 1."""
    progress = w.progress[0]
    for n in model.order:
        w.nodes[n].mark = NONE
    listed, used, cells = 0, 1, 1.0
    labels.values[0], progress.scoped = 1.0, 0
    for f in range(len(w.groups)):
        labels.begin[f], labels.end[f], labels.value_starts[f] = listed, listed, 0
        if f >= progress.groups:
            continue
        group = w.groups[f]
        listed = _list_scope(model, w, labels, f)
        entries = 1.0
        for i in range(listed - 1, labels.begin[f] - 1, -1):
            labels.strides[i] = min(entries, len(w.logs))
            entries *= labels.sizes[labels.members[i]]
        own = entries * max(group.unknowns, 1)
        cells += own
        limited = listed - labels.begin[f] > 1 and model.nodes[group.head].kind != TABLE
        if (limited and own > job.widest) or cells > len(w.logs):
            return False
        if group.unknowns > w.loadings.shape[1]:
            return False
        labels.end[f], labels.value_starts[f], group.entries = listed, used, entries
        used += group.entries
        progress.scoped += listed - labels.begin[f]
    labels.value_starts[-1] = used
    return True


@kernel(helper=True, inline=True)
def _list_scope(model: Nodes, w: Work, labels: Elimination, f: int) -> int:
    """Returns where it ends. A label that is itself unknown comes after its parents."""
    listed, n = labels.begin[f], w.groups[f].head
    while n != NONE:
        end = model.nodes[n].end_parent
        for i in range(model.nodes[n].first_parent, end + 1):
            member = model.parents[i] if i < end else n
            node = w.nodes[member]
            if model.nodes[member].kind != NUMBER and node.status == GAP and node.mark != f:
                labels.members[listed], node.mark = member, f
                listed += 1
        n = w.nodes[n].following
    return listed


@kernel(helper=True, inline=True)
def advance(w: Work, labels: Elimination, begin: int, end: int) -> None:
    """Step some members of a scope to their next states, the last fastest, and then round to 0."""
    for i in range(end - 1, begin - 1, -1):
        node = w.nodes[labels.members[i]]
        node.value += 1
        if node.value < labels.sizes[labels.members[i]]:
            return
        node.value = 0
