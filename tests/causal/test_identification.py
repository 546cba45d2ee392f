"""Doors against every subset of the variables, and their formulas against the true intervention."""

from itertools import chain, combinations

import numpy as np
import pytest

import beliefnet as bn
from beliefnet.causal.identification import Identification

SIZE = 7
NAMES = list("abcdefg")


def subsets(items):
    return map(set, chain.from_iterable(combinations(items, k) for k in range(len(items) + 1)))


def below(arcs, v):
    return {v}.union(*(below(arcs, b) for a, b in arcs if a == v))


def paths(arcs, path, end):
    if path[-1] == end:
        yield path
        return
    for v in range(SIZE):
        if v not in path and ((path[-1], v) in arcs or (v, path[-1]) in arcs):
            yield from paths(arcs, [*path, v], end)


def separated(arcs, start, end, given):
    def is_open(a, v, b):
        collider = (a, v) in arcs and (b, v) in arcs
        return bool(below(arcs, v) & given) if collider else v not in given

    return not any(all(map(is_open, p, p[1:], p[2:])) for p in paths(arcs, [start], end))


def without(arcs, causes):
    return {(a, b) for a, b in arcs if a not in causes}


def is_back_door(arcs, t, y, adjusted):
    return not adjusted & below(arcs, t) and separated(without(arcs, {t}), t, y, adjusted)


def is_front_door(arcs, t, y, mediators):
    return (
        y not in below(without(arcs, mediators), t)
        and all(separated(without(arcs, {t}), t, m, set()) for m in mediators)
        and all(separated(without(arcs, mediators), m, y, {t}) for m in mediators)
    )


def product(tables):
    return np.prod(np.broadcast_arrays(*tables), axis=0)


def margin(joint, kept):
    return joint.sum(axis=tuple(set(range(SIZE)) - kept), keepdims=True)


def by_formula(joint, t, y, adjusted, mediators):
    """P(y | do(t)), with an axis of length 1 for every other variable."""

    def given(variables, conditions):
        return margin(joint, variables | conditions) / margin(joint, conditions)

    outcome = given({y}, {t} | adjusted | mediators)
    if mediators:
        mean = (outcome * given({t}, adjusted)).sum(axis=t, keepdims=True)
        outcome = mean * given(mediators, {t} | adjusted)
    return margin(outcome * margin(joint, adjusted), {t, y})


def test_a_door_is_found_whenever_there_is_one_and_gives_the_true_effect():
    rng, kinds = np.random.default_rng(0), []
    for _ in range(500):
        arcs = {pair for pair in combinations(range(SIZE), 2) if rng.random() < 0.45}
        t, y = int(rng.integers(1, 4)), int(rng.integers(5, SIZE))
        others = [v for v in range(1, SIZE) if v not in (t, y) and rng.random() < 0.8]
        parents = [[a for a, b in arcs if b == v] for v in range(SIZE)]
        observed = [NAMES[v] for v in (t, y, *others)]
        back = any(is_back_door(arcs, t, y, own) for own in subsets(others))
        try:
            door = Identification(NAMES, parents, observed, NAMES[t], NAMES[y]).door(
                rng.random() < 0.5
            )
        except bn.ModelError as error:
            front = y in below(arcs, t) and any(
                is_front_door(arcs, t, y, m) for m in subsets(others)
            )
            assert not back and not front
            assert "the hidden '" in str(error)
            kinds.append("none")
            continue
        adjusted, mediators = ({NAMES.index(name) for name in names} for names in door)
        assert adjusted | mediators <= set(others)
        assert back == (not mediators)
        kinds.append("back" if back else "front")

        shapes = [[2 if u in (v, *parents[v]) else 1 for u in range(SIZE)] for v in range(SIZE)]
        tables = [rng.random(shape) + 0.1 for shape in shapes]
        tables = [table / table.sum(axis=v, keepdims=True) for v, table in enumerate(tables)]
        truth = margin(product([*tables[:t], np.ones(shapes[t]), *tables[t + 1 :]]), {t, y})
        assert by_formula(product(tables), t, y, adjusted, mediators) == pytest.approx(truth)
    assert min(map(kinds.count, ("none", "back", "front"))) >= 10


def test_instruments_colliders_and_mediators_are_left_alone():
    arcs = ["zt", "zy", "it", "tm", "my", "ut", "uc", "vc", "vy"]
    names = sorted(set("".join(arcs)))
    parents = [[names.index(a) for a, b in arcs if b == name] for name in names]
    question = Identification(names, parents, "ztyimc", "t", "y")
    assert question.door() == (("z",), ())
    assert question.door(cautious=True) == (("i", "z"), ())
    with pytest.raises(bn.ModelError, match="'t' is a cause of 'y'"):
        Identification(names, parents, names, "y", "t")
    with pytest.raises(bn.ModelError, match="cannot form groups"):
        Identification(names, parents, names, "t", "y", ["m"])
