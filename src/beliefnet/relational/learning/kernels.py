"""The E-step: one pass over the ground instances of a block.

A pass writes each case's log probability, and adds up expected counts. Cases that are not
`counted` are scored, but add nothing. Under a mean of statements, `exposure[i]` gains 1 / W for
each case where statement i is active, W being the sum of the active weights.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints


class BlockTerms(NamedTuple):
    """The instances of a block as *terms*, each of which reads a cell of the parameters `theta`."""

    starts: Ints
    """The terms of statement i for a case are starts[i, case] : starts[i, case + 1]."""
    cells: Ints
    shares: Floats
    top: int
    """`theta[top:]` holds the statements' weights, or (1 - leak, leak)."""
    background: Floats
    """For each case, the probability of its state when no statement has an instance."""
    noisy: Bools
    """Whether the rule is noisy-OR: for each statement, then for the block."""
    on: Bools
    """For each case, whether it has the second state."""


@kernel
def pass_of_means(
    terms: BlockTerms, theta: Floats, counted: Bools, logs: Floats, counts: Floats, exposure: Floats
) -> None:
    """Means at both levels: Q(y) is the sum of share * theta[cell], whatever the states."""
    starts, cells, shares, top, background, _, _ = terms
    for case in range(len(logs)):
        total, active = 0.0, 0.0
        for i in range(len(starts)):
            if starts[i, case] < starts[i, case + 1]:
                q = 0.0
                for term in range(starts[i, case], starts[i, case + 1]):
                    q += shares[term] * theta[cells[term]]
                total += theta[top + i] * q
                active += theta[top + i]
        logs[case] = math.log(total / active if active > 0 else background[case])
        if not counted[case]:
            continue
        for i in range(len(starts)):
            if starts[i, case] < starts[i, case + 1]:
                scale, consulted = theta[top + i] / total, 0.0
                for term in range(starts[i, case], starts[i, case + 1]):
                    count = scale * shares[term] * theta[cells[term]]
                    counts[cells[term]] += count
                    consulted += count
                counts[top + i] += consulted
                exposure[i] += 1 / active


@kernel
def pass_of_noisy_or(
    terms: BlockTerms, theta: Floats, counted: Bools, logs: Floats, counts: Floats, exposure: Floats
) -> None:
    """Noisy-OR at either level, or at both.

    A term points at a row's off cell, which its on cell follows. Under noisy-OR its share is the
    number of instances that it stands for. Logarithms keep thousands of instances from underflow.
    """
    starts, cells, shares, top, background, noisy, on = terms
    statements = len(starts)
    log_theta = np.log(theta)
    log_off, q_on = np.empty(statements), np.empty(statements)
    for case in range(len(logs)):
        # Each statement's Q, from its instances.
        active = 0.0
        highest = -math.inf
        all_off = log_theta[top]
        for i in range(statements):
            log_off[i], q_on[i] = 0.0, 0.0
            if starts[i, case] == starts[i, case + 1]:
                continue
            if noisy[i]:
                for term in range(starts[i, case], starts[i, case + 1]):
                    log_off[i] += shares[term] * log_theta[cells[term]]
                q_on[i] = -math.expm1(log_off[i])
            else:
                for term in range(starts[i, case], starts[i, case + 1]):
                    q_on[i] += shares[term] * theta[cells[term] + 1]
                log_off[i] = math.log1p(-q_on[i])
            all_off += log_off[i]
            if not noisy[statements]:
                active += theta[top + i]
                highest = log_off[i] if log_off[i] > highest else highest

        # The probability of the case, from the statements.
        total = 0.0
        if noisy[statements]:
            total = -math.expm1(all_off)
            logs[case] = math.log(total) if on[case] else all_off
        elif active > 0:
            for i in range(statements):
                if starts[i, case] < starts[i, case + 1]:
                    q = q_on[i] if on[case] else math.exp(log_off[i] - highest)
                    total += theta[top + i] * q
            logs[case] = math.log(total / active) + (0.0 if on[case] else highest)
        else:
            logs[case] = math.log(background[case])
        if not counted[case]:
            continue

        # The posterior of each hidden choice, back down to the instances.
        if noisy[statements]:
            leaked = theta[top + 1] / total if on[case] else 0.0
            counts[top] += 1 - leaked
            counts[top + 1] += leaked
        for i in range(statements):
            if starts[i, case] == starts[i, case + 1]:
                continue
            # The posteriors that the statement gave on, and off.
            gave_on, gave_off = 0.0, 0.0
            if noisy[statements]:
                gave_on = q_on[i] / total if on[case] else 0.0
                gave_off = 1 - gave_on
            else:
                if on[case]:
                    gave_on = theta[top + i] * q_on[i] / total
                else:
                    gave_off = theta[top + i] * math.exp(log_off[i] - highest) / total
                counts[top + i] += gave_on + gave_off
                exposure[i] += 1 / active
            for term in range(starts[i, case], starts[i, case + 1]):
                cell = cells[term]
                fired = gave_on * theta[cell + 1] / q_on[i]
                if noisy[i]:
                    silent = gave_on + gave_off - fired
                else:
                    silent = gave_off * theta[cell] / (1 - q_on[i])
                counts[cell] += shares[term] * silent
                counts[cell + 1] += shares[term] * fired
