"""Finding variables that depend on each other only all together, as J = A xor B does.

No single arc gains anything there, so no search by steps would meet such a family. Here each
variable is cut into a fair coin, and every set of three or four coins is tested for its parity, 64
rows to a word. What passes is only a proposal: the score decides.
"""

import math
from itertools import combinations

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.jit import kernel
from beliefnet.core.simd import popcount
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.chunks.resampling import subsample
from beliefnet.network.counting.kernels import Words

_FEW = 6  # variables; among so few, scoring every set is quicker than testing it first
_MOST_ROWS = 4096  # enough to show a parity that holds in 55% of the rows
_LEAST_WORDS = 4  # where the work allows fewer for each set, sets of that size are not tested
# Words for the sets of one size: a small part of what the search takes, whatever the width.
_LEAST_WORK, _WORK_PER_PAIR = 2e7, 300
_CUTS = 4  # ways to cut more than two states in half, since one way may hide an interaction
_FALSE_ALARMS = 0.01  # a bound on the sets that chance lets through in one test of them all
_DEPENDENT = 4.0  # standard errors, past which two coins show a main effect


def interacting_sets(dataset: Dataset, seed: int) -> list[tuple[int, ...]]:
    """Sets of three or four variables that may interact, though no two of them show it."""
    sizes = np.array([len(variable.states) for variable in dataset.variables])
    if len(sizes) <= _FEW:
        return [*combinations(range(len(sizes)), 3), *combinations(range(len(sizes)), 4)]
    if not _words_for(len(sizes), 3):
        return []
    random = np.random.default_rng(seed)
    codes = _sample(dataset, random)
    if not codes.size:
        return []
    # Each variable's gap is a state of its own, before the others.
    cells = codes + (offsets(sizes + 1)[:-1, None] + 1)
    counts = np.bincount(cells.ravel(), minlength=(sizes + 1).sum())
    uniforms = random.random(codes.shape, np.float32)
    found: set[tuple[int, ...]] = set()
    for cut in range(_CUTS if sizes.max() > 2 else 1):
        order = random.random(len(counts)) if cut else np.arange(len(counts))
        coins = uniforms < _chances_of_heads(counts, sizes, order)[cells]
        words = np.packbits(coins, axis=1).view(np.uint64)
        for members in (3,) if cut else (3, 4):
            found.update(_uneven_sets(words, members))
    return sorted(found)


def _sample(dataset: Dataset, random: np.random.Generator) -> Codes:
    """Rows drawn by their weights and shuffled, as many as fill whole words."""
    rows = subsample(dataset, _MOST_ROWS / max(dataset.rows, 1)).collect()
    ends = np.arange(1, len(rows) + 1) if rows.weights is None else rows.weights.cumsum()
    total = ends[-1] if len(ends) else 0
    count = int(min(total, _MOST_ROWS)) // 64 * 64
    places = (random.permutation(count) + 0.5) * (total / max(count, 1))
    return rows.codes.take(np.searchsorted(ends, places), axis=1)


def _chances_of_heads(counts: Ints, sizes: Ints, order: Floats | Ints) -> Floats:
    """For each state: 1 in the first half of its variable's cases, and 0 in the second.

    The state that straddles the middle is shared out, so that every coin is fair.
    """
    gaps = offsets(sizes + 1)[:-1]
    owners = np.arange(len(sizes)).repeat(sizes + 1)
    seen = counts.copy()
    seen[gaps] = 0
    ranked = np.lexsort((order, owners))
    before = np.empty(len(seen))
    before[ranked] = seen[ranked].cumsum() - seen[ranked]
    totals = np.add.reduceat(seen, gaps)
    middles = totals.cumsum() - totals / 2
    chances = np.clip((middles[owners] - before) / np.maximum(seen, 1), 0, 1)
    chances[gaps] = 0.5
    return chances


def _words_for(variables: int, members: int) -> int:
    """How many words of each coin the test of all sets of this size can afford; or 0."""
    words = int(max(_LEAST_WORK, _WORK_PER_PAIR * variables**2) / math.comb(variables, members))
    return words if words >= _LEAST_WORDS else 0


def _uneven_sets(words: Words, members: int) -> list[tuple[int, ...]]:
    used = np.ascontiguousarray(words[:, : _words_for(len(words), members)])
    if not used.size:
        return []
    # The count of odd rows, less that of even ones, has a standard error of the root of the rows.
    error = math.sqrt(64 * used.shape[1])
    least = error * math.sqrt(2 * math.log(math.comb(len(words), members) / _FALSE_ALARMS))
    found = np.empty((len(words), members), np.int64)
    dependent = np.empty((len(words), len(words)), np.bool_)
    count = _test_parities(used, _DEPENDENT * error, least, dependent, np.empty_like(used), found)
    return list(map(tuple, found[:count].tolist()))


@kernel
def _test_parities(
    coins: Words, main: float, least: float, dependent: Bools, parity: Words, found: Ints
) -> int:
    """Fill `found` with the sets whose imbalance is above `least`, and return how many they are.

    `dependent` and `parity` are scratch space. A set with two dependent pairs is skipped.
    """
    size, count = len(coins), 0
    for a in range(size):
        for b in range(a + 1, size):
            dependent[a, b] = _imbalance(coins, a, coins, b) > main
    for a in range(size):
        for b in range(a + 1, size):
            for w in range(coins.shape[1]):
                parity[0, w] = coins[a, w] ^ coins[b, w]
            for c in range(b + 1, size):
                pairs = int(dependent[a, b]) + int(dependent[a, c]) + int(dependent[b, c])
                if pairs > 1:
                    continue
                if found.shape[1] == 3:
                    if _imbalance(parity, 0, coins, c) > least and count < len(found):
                        found[count, 0], found[count, 1], found[count, 2] = a, b, c
                        count += 1
                    continue
                for w in range(coins.shape[1]):
                    parity[1, w] = parity[0, w] ^ coins[c, w]
                for d in range(c + 1, size):
                    more = int(dependent[a, d]) + int(dependent[b, d]) + int(dependent[c, d])
                    if pairs + more > 1 or count == len(found):
                        continue
                    if _imbalance(parity, 1, coins, d) > least:
                        found[count, 0], found[count, 1] = a, b
                        found[count, 2], found[count, 3] = c, d
                        count += 1
    return count


@kernel(inline=True, helper=True)
def _imbalance(first: Words, i: int, second: Words, j: int) -> int:
    """How many more rows of these two coins agree than differ, or the other way round."""
    differ = 0
    for w in range(first.shape[1]):
        differ += popcount(first[i, w] ^ second[j, w])
    return abs(64 * first.shape[1] - 2 * differ)
