"""Max-sum diffusion (Kovalevsky and Koval; the star updates of MPLP).

It moves weight among the factors of each variable until they agree on its max-marginal. Their
product is unchanged, and the sum of their maxima falls, which tightens mini-buckets built on them.
"""

import math
from typing import Any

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
    """`peaks` is scratch: a row for each factor of the variable in hand, then their sum."""
    n = len(graph.sizes)
    for sweep in range(sweeps):
        for visit in range(n):
            v = visit if sweep % 2 else n - 1 - visit
            size, first = u(graph.sizes[v]), graph.touch_starts[v]
            count = graph.touch_starts[v + 1] - first
            for s in range(size):
                peaks[u(count), s] = 0.0
            for k in range(u(count)):
                for s in range(size):
                    peaks[k, s] = -math.inf
                entry, end, stride = _layout(graph, graph.touches[u(first) + k], v)
                while entry < end:
                    for s in range(size):
                        for at in range(entry, entry + stride):
                            peaks[k, s] = max(peaks[k, s], logs[at])
                        entry += stride
                for s in range(size):
                    peaks[u(count), s] += peaks[k, s]
            for k in range(u(count)):
                entry, end, stride = _layout(graph, graph.touches[u(first) + k], v)
                while entry < end:
                    for s in range(size):
                        mean = peaks[u(count), s] / count
                        shift = mean - peaks[k, s] if mean > -math.inf else mean
                        for at in range(entry, entry + stride):
                            logs[at] += shift
                        entry += stride


@kernel(helper=True, inline=True)
def _layout(graph: Topology, f: int, v: int) -> tuple[Any, Any, Any]:
    """Where factor f starts and ends, and the stride of v in it, all unsigned."""
    i, stride = graph.scope_starts[u(f + 1)] - 1, 1
    while graph.scopes[u(i)] != v:
        stride *= graph.sizes[u(graph.scopes[u(i)])]
        i -= 1
    return u(graph.value_starts[u(f)]), u(graph.value_starts[u(f + 1)]), u(stride)
