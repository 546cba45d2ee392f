"""What each way to an exact answer costs, in nanoseconds. One product takes about one.

Costs are estimated, never timed, so results repeat. The constants were fitted on one machine;
within the memory budget they choose among exact routes, so a poor fit costs time and nothing else.
"""

import math
from dataclasses import dataclass

from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.contraction import ContractionTree

# The search for an elimination order, which counts its own steps.
SEARCH_STEP = 25  # five times the true cost, so a search takes a fifth of its plan's time
STEPS_PER_TRY = 2000  # Python's share of each try
MOST_STEPS = 3e8  # about two seconds
FAR_PAST_ANY_BUDGET = 1e14  # entries; if the plain rules get no lower, noise will not help
USES_FOR_ANY_CASE = 30  # how often a plan for any evidence is taken to run
USES_AS_HINT = 10  # likewise for the whole graph's order, from which other searches start
MOST_FOR_HINT = 1e9  # entries; from here on, that search takes MOST_STEPS

# One plan for each childless target, in place of one for all of them.
LEAST_TO_SPLIT = 1e6  # below this, weighing the choice costs more than it can save
MOST_WHEN_SPLIT = 1e11  # the time allowed where the one plan is past the budget

# Past the memory budget.
MOST_TO_CONDITION = 3e10  # for an exact answer
MOST_TO_ESTIMATE = 1e10  # for samples, or for the search for the most probable states
CASES_IN_FULL = 10  # the rows of a table share the work of this many cases
LEAST_SHARE = 0.01  # but each has at least this share of one
USES_WHEN_SLICING = 0.1  # the order is searched for again after each variable that is sliced

# The most probable states, in products.
LEAST_TO_BOUND = 5e5
_BOUNDING_AN_ENTRY = 60

# Batches.
MOSTLY_DISTINCT = 0.7  # above this share of distinct rows, merging equal ones does not pay
MOST_LANES = 256
MOST_PATTERNS = 255  # with a plan of their own; numbered in a byte, they sort in linear time
ROWS_SAMPLED = 3  # planned alone, to learn what the others would cost
TURNS_PER_NANOSECOND = 8  # of the loops over lanes, which an interpreter would take one by one
_CACHE_BYTES = 1 << 20  # a core's own cache; the shared one is taken to be eight times this
_JOB = 2e6  # enough to hide the cost of handing work to a thread
_ADDING_A_COUNT = 20  # each job zeroes its own counts, and they are added up afterwards


@dataclass(frozen=True)
class Routes:
    """Where each route gives way to another."""

    any_case_products: float = 25_000
    """Up to here, one plan for all evidence beats planning for each case."""
    fused_variables: int = 150
    """Up to here, returning to Python between the stages is much of a query's cost."""
    fused_rows: int = 100
    """From here on, a batch's loop over rows is worth compiling."""
    shared_bytes: float = 1 << 26
    """The largest plan with lanes; past it, waiting for memory undoes what vectors gain."""


def planning(graph: FactorGraph) -> float:
    """To plan for one case: Python's calls, then the kernels' work on each factor."""
    return 40_000.0 + 600 * len(graph)


def worth_searching_for_any_case(products: float, most: float) -> bool:
    """Whether a first plan is dear enough to improve, and may yet come under `most`."""
    return most / 5 < products < 2 * most


def worth_bounding(graph: FactorGraph, products: float) -> bool:
    """Whether a bounded search is likely to find the most probable states before elimination."""
    return products > LEAST_TO_BOUND + _BOUNDING_AN_ENTRY * len(graph.values)


def row_alone(graph: FactorGraph, products: float) -> float:
    """For a row with its own plan: to plan, to gather what is left of the tables, and to run."""
    return planning(graph) + len(graph.values) / 2 + min(1.5 * products, 1e15)


def slice_alone(tree: ContractionTree | None, backward: bool) -> float:
    """For one slice of a plan: its products and its steps, in one pass or in two."""
    if tree is None:
        return math.inf
    return (tree.products + 30 * len(tree.steps)) * (3 if backward else 1)


def row_in_lanes(tree: ContractionTree, lanes: int) -> float:
    """For a row of a shared plan: its memory, its products and their loops, and its steps."""
    return tree.bytes / 16 + tree.products * (0.3 + 2 / lanes) + len(tree.steps)


def uses_in_lanes(lanes: int) -> float:
    """How many runs for one row a shared plan is worth, to the search for its order."""
    return min(lanes / 4, 10)


def lanes_in_cache(lanes: int, row_bytes: float) -> int:
    """Past 32, lanes pay only in a core's own cache; past one vector, only in the shared one."""
    while lanes > 8 and lanes * row_bytes > (_CACHE_BYTES if lanes > 32 else 8 * _CACHE_BYTES):
        lanes //= 2
    return lanes


def rows_worth_a_plan(graph: FactorGraph, row_cost: float) -> float:
    """How many rows must share a pattern of gaps to repay, thrice over, a plan of their own."""
    return max(16, 3 * planning(graph) / row_cost)


def rows_per_job(row_cost: float, lanes: int, counts: int) -> int:
    return lanes * int(1 + (_JOB + _ADDING_A_COUNT * counts) / (lanes * row_cost))
