"""Max-sum diffusion (Kovalevsky and Koval; the star updates of MPLP).

It moves weight among the factors of each variable until they agree on its max-marginal. Their
product is unchanged, and the sum of their maxima falls, which tightens mini-buckets built on them.
"""

import math

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats
from beliefnet.graphical.factor_graph import FactorGraph, Topology


def diffuse(graph: FactorGraph, logs: Floats, sweeps: int) -> None:
    """Shift `logs`, the logarithms of the graph's values, in place."""
    topology = graph.topology
    degree = np.diff(topology.touch_starts).max(initial=0)
    _diffuse(topology, logs, sweeps, np.empty((degree + 1, graph.sizes.max(initial=0))))


@kernel
def _diffuse(graph: Topology, logs: Floats, sweeps: int, peaks: Floats) -> None:
    """`peaks` is scratch: a row for each factor of the variable in hand, then their mean."""
    n = len(graph.sizes)
    for visit in range(sweeps * n):
        v = visit % n if visit // n % 2 else n - 1 - visit % n
        size, first = graph.sizes[v], graph.touch_starts[v]
        count = graph.touch_starts[v + 1] - first
        for s in range(size):
            peaks[count, s] = 0.0
        for k in range(count):
            start, end, stride = _layout(graph, graph.touches[first + k], v)
            for s in range(size):
                peak = -math.inf
                for block in range(start + s * stride, end, size * stride):
                    for entry in range(block, block + stride):
                        peak = max(peak, logs[u(entry)])
                peaks[k, s] = peak
                peaks[count, s] += peak / count
        for k in range(count):
            start, end, stride = _layout(graph, graph.touches[first + k], v)
            for s in range(size):
                mean = peaks[count, s]
                shift = mean - peaks[k, s] if mean > -math.inf else mean
                for block in range(start + s * stride, end, size * stride):
                    for entry in range(block, block + stride):
                        logs[u(entry)] += shift


@kernel(helper=True, inline=True)
def _layout(graph: Topology, f: int, v: int) -> tuple[int, int, int]:
    """Where factor f starts and ends, and the stride of v in it."""
    i, stride = graph.scope_starts[f + 1] - 1, 1
    while graph.scopes[i] != v:
        stride *= graph.sizes[graph.scopes[i]]
        i -= 1
    return graph.value_starts[f], graph.value_starts[f + 1], stride
