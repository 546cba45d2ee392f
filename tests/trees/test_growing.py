"""The compiled tree against the textbook, node by node."""

import math
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beliefnet as bn
from beliefnet.trees import growing
from beliefnet.trees.growing import TreeColumn, grow_tree
from beliefnet.trees.pruning import pruned
from beliefnet.trees.splitting import GrowthOptions


def midway(low, high):
    return (low + high) / 2


def random_columns(seed, rows, classes, gaps):
    rng = np.random.default_rng(seed)
    columns = []
    for size, ordered in [(2, False), (3, False), (5, False), (4, True), (90, True), (2000, True)]:
        codes = rng.integers(size, size=rows)
        codes = np.where(rng.random(rows) < gaps, -1, codes)
        columns.append(TreeColumn(codes, size, midway if ordered else None))
    signal = (columns[2].codes + (columns[4].codes > 40)) % classes
    labels = np.where(rng.random(rows) < 0.3, rng.integers(-1, classes, rows), signal)
    return columns, TreeColumn(labels, classes), rng.integers(0, 4, rows).astype(float)


def fit(target, weights):
    counts = np.bincount(target.codes.clip(0), weights, target.size)
    return sum(count * math.log(count / counts.sum()) for count in counts if count > 0)


def gain(column, branch, target, weights):
    """None unless two branches have a row's weight."""
    known = weights * (column.codes >= 0)
    parts = [known * (branch == b) for b in set(branch)]
    if sum(part.sum() >= 1 - 1e-9 for part in parts) < 2:
        return None
    return sum(fit(target, part) for part in parts) - fit(target, known)


def every_gain(column, target, weights, multiway):
    present = np.unique(column.codes[(weights > 0) & (column.codes >= 0)])
    if column.between:
        tests = [column.codes > level for level in present[:-1]]
    elif multiway:
        tests = [column.codes]
    else:
        picks = product([False, True], repeat=len(present))
        tests = [
            np.isin(column.codes, present[list(pick)])
            for pick in picks
            if any(pick[1:]) and not pick[0]
        ]
    gains = [gain(column, test, target, weights) for test in tests]
    return [value for value in gains if value is not None], len(tests)


def descend(tree, columns, target, weights):
    """Each node, with the weight of every row there and the branch of every row."""
    stack = [(0, weights * (target.codes >= 0))]
    while stack:
        node, here = stack.pop()
        if not tree.branches[node]:
            yield node, here, None
            continue
        codes, _, ordered, *_ = columns[tree.column[node]]
        if ordered:
            branch = codes >= tree.threshold[node]
        else:
            branch = tree.routes[tree.start[node] + codes.clip(0)]
        yield node, here, branch
        for b in range(tree.branches[node]):
            share = here[(codes >= 0) & (branch == b)].sum() / here[codes >= 0].sum()
            stack.append((tree.first[node] + b, here * np.where(codes < 0, share, branch == b)))


@pytest.mark.kernels
@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from([0, 0.2]), st.booleans())
def test_every_node_has_the_best_test_and_the_right_rows(seed, classes, gaps, multiway):
    columns, target, weights = random_columns(seed, 50, classes, gaps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(growing, "_BATCH_CELLS", 200)
        options = GrowthOptions(multiway=multiway, min_fraction=0.0)
        tree, _ = grow_tree(columns, target, weights, options)
    nats = tree.gain * tree.rows * math.log(2)
    for node, here, branch in descend(tree, columns, target, weights):
        counts = np.bincount(target.codes.clip(0), here, classes)
        assert tree.counts[node] == pytest.approx(counts)
        if branch is None:
            continue
        assert nats[node] == pytest.approx(
            gain(columns[tree.column[node]], branch, target, here), abs=1e-9
        )
        worths = {}
        for index, column in enumerate(columns):
            gains, tests = every_gain(column, target, here, multiway)
            # Grouping states is exact for two classes, when no branch is too light.
            exact = column.between or multiway or (classes == 2 and len(gains) == tests)
            if gains and exact:
                worths[index] = max(gains) - max(math.log(tests) - 3, 0)
        assert nats[node] >= max(worths.values(), default=0) - 1e-6
        if tree.column[node] in worths and tree.branches[node] == 2:
            assert worths[tree.column[node]] >= max(worths.values()) - 1e-6


@pytest.mark.kernels
@settings(max_examples=10)
@given(st.integers(0, 999))
def test_pruning_finds_the_best_subtree(seed):
    columns, target, weights = random_columns(seed, 300, 3, 0.1)

    def best(tree, node, twin, may_prune):
        """`twin` is the same node in the grown tree."""
        counts = tree.counts[node][tree.counts[node] > 0]
        leaf = (counts * np.log(counts / counts.sum())).sum()
        if not tree.branches[node]:
            return leaf
        children = range(tree.first[node], tree.first[node] + tree.branches[node])
        cost = choices[twin] + (len(children) - 1) * (len(counts) - 1) / 2
        split = (
            sum(best(tree, c, grown.first[twin] + b, may_prune) for b, c in enumerate(children))
            - cost
        )
        return max(leaf, split) if may_prune else split

    grown, choices = grow_tree(columns, target, weights, GrowthOptions())
    assert best(pruned(grown, choices, 0.5), 0, 0, False) == pytest.approx(best(grown, 0, 0, True))


@pytest.mark.kernels
@settings(max_examples=8)
@given(st.integers(0, 999), st.booleans())
def test_prediction_mixes_the_branches_below_a_gap(seed, numbers_only):
    columns, target, _ = random_columns(seed, 300, 3, 0.15)
    table = {
        f"c{i}": [
            None if c < 0 else c + 0.5 if ordered or numbers_only else f"s{c}"
            for c in codes.tolist()
        ]
        for i, (codes, _, ordered, *_) in enumerate(columns)
    }
    frame = pl.DataFrame(table | {"y": target.codes.clip(0)})
    tree = bn.DecisionTree.learn(frame, "y", prune=False, max_depth=6)
    nodes = {name: np.array(values) for name, values in tree.to_dict()["nodes"].items()}
    counts, first = nodes["counts"], 1 + nodes["branches"].cumsum() - nodes["branches"]
    questions, columns = np.divmod(nodes["column"], 6)
    routes, features = iter(nodes["routes"]), [tree.domain[c] for c in columns]
    route = []
    for question, feature in zip(questions, features):
        labels = feature.states if question == 0 and feature.edges is None else ()
        route.append({key: next(routes) for key in ((False, True) if question == 2 else labels)})

    def slow(node, row):
        if nodes["column"][node] < 0:
            return (counts[node] + (counts[0] + 1) / (counts[0].sum() + 3)) / (
                counts[node].sum() + 1
            )
        value = row[features[node].name]
        if questions[node] == 2:
            return slow(first[node] + route[node][value is None], row)
        if value is not None:
            branch = route[node][value] if route[node] else value >= nodes["threshold"][node]
            return slow(first[node] + branch, row)
        children = range(first[node], first[node] + nodes["branches"][node])
        return sum(counts[c].sum() * slow(c, row) for c in children) / counts[node].sum()

    expected = [slow(0, row) for row in frame.iter_rows(named=True)]
    np.testing.assert_allclose(tree.predict_proba(frame).to_numpy(), expected)


def test_mostly_empty_rows_keep_their_weight():
    columns, target, weights = random_columns(0, 3000, 2, 0.7)
    tree, _ = grow_tree(columns, target, weights, GrowthOptions())
    total = np.bincount(target.codes[target.codes >= 0], weights[target.codes >= 0])
    assert tree.counts[tree.branches == 0].sum(axis=0) == pytest.approx(total)


def test_threads_and_batches_do_not_change_the_tree(monkeypatch):
    columns, target, weights = random_columns(1, 5000, 3, 0.1)
    one, _ = grow_tree(columns, target, weights, GrowthOptions())
    monkeypatch.setattr(growing, "_BATCH_CELLS", 4000)
    monkeypatch.setenv("BELIEFNET_THREADS", "3")
    other, _ = grow_tree(columns, target, weights, GrowthOptions())
    for field in ("column", "branches", "routes", "counts", "gain"):
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field))
