"""Diagrams for the tests, and the textbook's way to solve them: try every strategy."""

import math
from itertools import product

import numpy as np

import beliefnet as bn


def wildcatter():
    """Raiffa's oil wildcatter."""
    seismic = [[0.1, 0.3, 0.6], [0.3, 0.4, 0.3], [0.5, 0.4, 0.1]]
    untested = np.full((3, 3), 1 / 3)
    return bn.InfluenceDiagram(
        [
            bn.Table("Oil", ["dry", "wet", "soaking"], [0.5, 0.3, 0.2]),
            bn.Decision("Test", ["no", "yes"]),
            bn.Table("Result", ["closed", "open", "diffuse"], [untested, seismic], ["Test", "Oil"]),
            bn.Decision("Drill", ["no", "yes"], ["Result"]),
            bn.Utility("Fee", [0, -10], ["Test"]),
            bn.Utility("Profit", [[0, 0, 0], [-70, 50, 200]], ["Drill", "Oil"]),
        ]
    )


def pigs(months):
    """Lauritzen and Nilsson's pig, which is tested and may be treated each month but the last."""
    health = ["well", "ill"]
    course = [[[0.8, 0.2], [0.9, 0.1]], [[0.1, 0.9], [0.5, 0.5]]]
    nodes = [bn.Table("h1", health, [0.9, 0.1])]
    for i in range(1, months):
        nodes += [
            bn.Table(f"t{i}", ["clear", "positive"], [[0.9, 0.1], [0.2, 0.8]], [f"h{i}"]),
            bn.Decision(f"d{i}", ["leave", "treat"], [f"t{i}"]),
            bn.Utility(f"cost{i}", [0, -100], [f"d{i}"]),
            bn.Table(f"h{i + 1}", health, course, [f"h{i}", f"d{i}"]),
        ]
    return bn.InfluenceDiagram([*nodes, bn.Utility("price", [1000, 300], [f"h{months}"])])


def random_diagram(seed):
    """Four chance nodes with some zeros, two or three decisions, and up to three utilities."""
    rng, sizes, nodes = np.random.default_rng(seed), {}, []

    def some(least, most):
        count = min(len(sizes), rng.integers(least, most + 1))
        names = rng.choice(list(sizes), count, replace=False).tolist()
        return names, [sizes[name] for name in names]

    for i, kind in enumerate(rng.permutation(list("cccc" + "d" * rng.integers(2, 4)))):
        name, size = f"{kind}{i}", 3 if rng.random() < 0.15 else 2
        parents, shape = some(0, 1) if kind == "d" else some(0, 3)
        if kind == "d":
            nodes.append(bn.Decision(name, range(size), parents))
        else:
            weights = rng.random([*shape, size]) * (rng.random([*shape, size]) > 0.15)
            weights[~weights.any(axis=-1)] = 1
            table = weights / weights.sum(axis=-1, keepdims=True)
            nodes.append(bn.Table(name, range(size), table, parents))
        sizes[name] = size
    for i in range(rng.integers(1, 4)):
        parents, shape = some(1, 4)
        nodes.append(bn.Utility(f"u{i}", rng.integers(-9, 10, shape), parents))
    return bn.InfluenceDiagram([nodes[i] for i in rng.permutation(len(nodes))])


class Worlds:
    """Every joint state of the chance nodes and decisions, with its weight and its utility."""

    def __init__(self, diagram, given=(), likelihood=()):
        self.diagram, given = diagram, dict(given)
        names = [node.name for node in diagram.nodes if node.kind != "utility"]
        grid = np.array(list(product(*(range(len(diagram.states(n))) for n in names))))
        self.codes = dict(zip(names, grid.T))
        self.weight, self.utility = np.ones(len(grid)), np.zeros(len(grid))
        for node in diagram.nodes:
            if node.kind == "utility":
                self.utility += node.values[self.of(node.parents)]
            elif node.kind != "decision":
                self.weight *= diagram.table(node.name)[self.of([*node.parents, node.name])]
        for name, state in given.items():
            self.weight *= self.codes[name] == diagram.states(name).index(state)
        for name, weights in dict(likelihood).items():
            self.weight *= np.array(weights)[self.codes[name]]
        self.open = [node.name for node in diagram.decisions if node.name not in given]

    def of(self, names):
        return tuple(self.codes[name] for name in names)

    def following(self, plan, but=None):
        """The weights when the plan's policies are followed."""
        weight = self.weight.copy()
        for name, policy in plan.policy.items():
            if name != but:
                taken = np.array(policy.states, object)[self.codes[name]]
                weight *= policy.choices[self.of(policy.parents)] == taken
        return weight

    def mean(self, weight):
        return weight @ self.utility / weight.sum()

    def best(self, forgetting, most=3000):
        """The greatest expected utility; None if there are too many strategies to try."""
        rows, recalled = {}, []
        for node in self.diagram.decisions:
            seen = list(dict.fromkeys([*recalled, *node.parents]))
            recalled = [] if forgetting else [*seen, node.name]
            columns = np.array([np.zeros(len(self.weight)), *self.of(seen)])
            rows[node.name] = np.unique(columns, axis=1, return_inverse=True)[1].ravel()
        *first, last = self.open
        options = {name: len(self.diagram.states(name)) for name in self.open}
        if math.prod(options[name] ** int(rows[name].max() + 1) for name in first) > most:
            return None
        policies = [product(range(options[n]), repeat=rows[n].max() + 1) for n in first]
        values = []
        for strategy in product(*policies):
            weight = self.weight.copy()
            for name, policy in zip(first, strategy):
                weight *= np.array(policy)[rows[name]] == self.codes[name]
            # With all the others fixed, each row of the last policy can be chosen by itself.
            earned = np.zeros((rows[last].max() + 1, options[last]))
            np.add.at(earned, (rows[last], self.codes[last]), weight * self.utility)
            values.append(earned.max(axis=1).sum() * options[last] / weight.sum())
        return max(values)
