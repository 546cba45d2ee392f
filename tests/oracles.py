"""Random networks, and the slow, obvious way to answer questions about them."""

import numpy as np

import beliefnet as bn

LABELS = (["a", "b", "c", "d"], [7, 0, 3, -1], [False, True, "maybe", "never"])


def random_network(seed, size=6, most_parents=3, most_states=3, zeros=0.2, least_states=1):
    """Has zeros, disconnected parts, one-state variables and labels of every type."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(least_states, most_states + 1, size)
    tables = []
    for v in range(size):
        parents = rng.permutation(v)[: rng.integers(0, most_parents + 1)]
        weights = rng.gamma(1.0, size=(*sizes[parents], sizes[v])) + 1e-3
        weights *= (rng.random(weights.shape) >= zeros) | (weights == weights.max(-1)[..., None])
        rows = weights / weights.sum(-1, keepdims=True)
        states = LABELS[rng.integers(len(LABELS))][: sizes[v]]
        tables.append(bn.Table(f"v{v}", states, rows, [f"v{p}" for p in parents]))
    return bn.Network([tables[v] for v in rng.permutation(size)])


def full_joint(net):
    """The whole joint distribution, with an axis for each of `net.variables`."""
    operands = []
    for index, name in enumerate(net.variables):
        operands += [net.table(name), [*map(net.index, net.parents(name)), index]]
    return np.einsum(*operands, list(range(len(net.variables))))


def grid(side, states):
    """Each variable "i_j" depends on its neighbours above and to the left."""
    rng, tables = np.random.default_rng(0), []
    for i, j in np.ndindex(side, side):
        parents = [f"{a}_{b}" for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]
        rows = rng.dirichlet(np.ones(states), [states] * len(parents))
        tables.append(bn.Table(f"{i}_{j}", list(range(states)), rows, parents))
    return bn.Network(tables)
