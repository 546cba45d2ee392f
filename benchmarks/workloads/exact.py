"""Exact inference.

All marginals, with a random fifth of the variables observed, new for each case; times are per
case. `query` takes a dict of labels and every marginal is read out by label, on both sides.
`predict_proba` takes a pandas frame of labels and returns a frame. pyAgrum runs the fastest of its
engines, on one thread or two. compiled-knowledge runs, through its quickest public calls, on the
networks that it compiles within a minute. The notes also give its bare circuit, reached through a
private attribute. The slow peers are timed on the first few cases. The answers agree to 1e-6.
"""

import contextlib
import time
from itertools import product

import numpy as np
import pandas as pd

from benchmarks import networks
from benchmarks.harness import Speed, measure

# name: rows in a batch, cases for pyAgrum, whether to compile a circuit, the two targets
NETWORKS = {
    "alarm": (100_000, 100, True, 3, 10),
    "hepar2": (50_000, 50, True, 3, 10),
    "insurance": (10_000, 50, True, 2, 5),
    "pathfinder": (2_000, 20, True, 2, 5),
    "andes": (500, 10, True, 5, 5),
    "pigs": (500, 10, True, 5, 5),
    "munin2": (200, 8, False, 5, 5),
    "diabetes": (200, 8, False, 5, 5),
    "barley": (200, 20, False, 5, 5),
    "munin1": (200, 8, False, 5, 5),
    "link": (200, 2, False, 5, 5),
}


def agrum_engines(net):
    """Each kind of engine that may be the fastest, with a number of threads."""
    import pyagrum as gum

    if net.plan().entries >= 2e7:  # Shafer-Shenoy allocates the whole tree
        return [(gum.LazyPropagation, 2)]
    return list(product([gum.LazyPropagation, gum.ShaferShenoyInference], (1, 2)))


def agrum_solvers(net):
    peer = networks.to_agrum(net)
    for kind, threads in agrum_engines(net):
        engine = kind(peer)
        engine.setNumberOfThreads(threads)

        def solve(case, engine=engine):
            engine.setEvidence(case)
            engine.makeInference()
            return np.concatenate([engine.posterior(name).toarray() for name in net.variables])

        yield solve


def circuit_solvers(net):
    from ck.pgm import PGM
    from ck.pgm_circuit.marginals_program import MarginalsProgram
    from ck.pgm_compiler import DEFAULT_PGM_COMPILER, NamedPGMCompiler

    pgm = PGM()
    rvs = {name: pgm.new_rv(name, net.states(name)) for name in net.variables}
    for name in net.variables:
        factor = pgm.new_factor(*(rvs[member] for member in (name, *net.parents(name))))
        factor.set_dense().set_flat(*np.moveaxis(net.table(name), -1, 0).ravel())
    program = MarginalsProgram(DEFAULT_PGM_COMPILER(pgm))
    if not np.isclose(program.wmc(), 1):  # its default circuit for alarm sums to 0
        program = MarginalsProgram(NamedPGMCompiler.FE_MIN_FILL(pgm))
    buffer = program._program_buffer
    slots = {name: [program.slot_map[indicator] for indicator in rv] for name, rv in rvs.items()}
    excluded = {
        (name, state): [other for other in slots[name] if other != slot]
        for name in rvs
        for state, slot in zip(net.states(name), slots[name])
    }
    by_label = {(name, state): rv(state) for name, rv in rvs.items() for state in rv.states}
    indicators = sum(map(len, slots.values()))

    def solve_bare(case):
        buffer.vars[:indicators] = 1
        buffer.vars[[slot for finding in case.items() for slot in excluded[finding]]] = 0
        results = buffer.compute()
        return results[:-1] / results[-1]

    def solve(case):
        total = program.wmc(*map(by_label.__getitem__, case.items()))
        return program.results[:-1] / total

    return solve, solve_bare


def time_queries(net, solve, cases):
    def labelled(flat):
        numbers = iter(flat.tolist())
        return {name: dict(zip(s, numbers)) for name, s in zip(net.variables, net.all_states)}

    return measure(lambda: [labelled(solve(case)) for case in cases], len(cases), 0.3)


def time_frame(solve, frame):
    return measure(lambda: pd.DataFrame(map(solve, networks.cases(frame))), len(frame), 0.3)


def flat(answers):
    return np.array([[p for m in dict(one).values() for p in m.values()] for one in answers])


def compare(name, rows, few, compiles, query_target, batch_target):
    net = networks.load(name)
    frame = networks.observed_rows(net, rows)
    cases = networks.cases(frame[:200])
    ours = measure(lambda: [net.query(given=case).items() for case in cases], len(cases))
    batch = measure(lambda: net.predict_proba(frame), rows)

    tried = [(time_queries(net, solve, cases[:few]), solve) for solve in agrum_solvers(net)]
    timing, solve = min(tried, key=lambda pair: pair[0].seconds)
    timing.peak_mb = tried[0][0].peak_mb  # later engines reuse what the first one freed
    peers, note = {"pyAgrum": timing}, ""
    batch_peers = {"pyAgrum": timing if timing.seconds > 0.02 else time_frame(solve, frame[:few])}
    with contextlib.suppress(ImportError):
        if compiles:
            start = time.perf_counter()
            solve, solve_bare = circuit_solvers(net)
            note = f"the circuit compiles in {time.perf_counter() - start:.2g} s"
            peers["compiled-knowledge"] = time_queries(net, solve, cases[: 4 * few])
            bare = time_queries(net, solve_bare, cases[: 4 * few]).seconds
            note += f"; {bare / ours.seconds:.1f}x the bare circuit"
            unread = [
                measure(lambda f=f: list(map(f, cases[: 4 * few])), budget=0.2).seconds
                for f in (lambda case: net.query(given=case), solve)
            ]
            note += f"; {unread[1] / unread[0]:.1f}x if neither side reads out labels"
            batch_peers["compiled-knowledge"] = time_frame(solve, frame[: 10 * few])

    for peer in peers.values():
        theirs = flat(peer.result)
        shared = min(len(theirs), len(cases))
        assert np.allclose(flat(ours.result[:shared]), theirs[:shared], rtol=0, atol=1e-6)
        assert np.allclose(batch.result[: len(theirs)], theirs, rtol=0, atol=1e-6)
    ours.peak_mb = measure_fresh(name, cases[:few])
    yield Speed(f"`query`, {name}", ours, peers, query_target, note)
    yield Speed(f"`predict_proba`, {name}, {rows:,} rows", batch, batch_peers, batch_target)


def measure_fresh(name, cases):
    """The peak of a network that has planned nothing yet, on the cases that pyAgrum got."""
    net = networks.load(name)
    return measure(lambda: [net.query(given=c).items() for c in cases], budget=0).peak_mb


def run(only):
    warm = networks.load("insurance")  # so that no row pays for imports or for loading kernels
    warm.predict_proba(networks.observed_rows(warm, 100))
    warm.query(given={"Age": "Adult"})
    warm = networks.load("pathfinder")
    warm.predict_proba(networks.observed_rows(warm, 200))
    for name, settings in NETWORKS.items():
        if only in name:
            yield from compare(name, *settings)
