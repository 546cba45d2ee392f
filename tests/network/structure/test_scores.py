import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structure_oracles import dataset_of, sampled, slow_counts, slow_score

import beliefnet as bn
from beliefnet.network.counting import counter
from beliefnet.network.counting.counter import NONE, Counter, FamilyBatch, padded
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import SCORES, score_of

seeds = st.integers(0, 10**6)


@pytest.mark.kernels
@settings(max_examples=60)
@given(seeds, st.sampled_from([0, 1, 63, 64, 65, 1500, 20_000]), st.sampled_from([1e-9, 1e9]))
def test_counts_agree_with_a_plain_tally(seed, rows, word_work):
    """`word_work` forces bitsets, wherever they exist, or direct counting."""
    rng = np.random.default_rng(seed)
    sizes = [1, 2, 3, 5, 2, 40]
    codes = np.array([rng.integers(-rng.integers(2), size, rows) for size in sizes])
    weights = [None, np.full(rows, 0.2), rng.choice([0, 0.5, 3], rows), rng.random(rows)][seed % 4]
    cuts = np.sort(rng.integers(0, rows + 1, rng.integers(3)))
    families = [rng.permutation(6)[: rng.integers(1, 4)].tolist() for _ in range(4)]
    pairs = [(i, v) for i, f in enumerate(families) for v in (NONE, *range(6)) if v not in f]
    batch = FamilyBatch(padded(families), *np.array(pairs).T.copy())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counter, "_CELLS_PER_PASS", 500)
        subject = Counter(dataset_of(codes, sizes, weights, cuts), word_work)
        found = np.concatenate([counts for _, _, counts in subject.count(batch)])
    wanted = [
        slow_counts(codes, sizes, families[i][0], [v] * (v >= 0) + families[i][:0:-1], weights)
        for i, v in pairs
    ]
    np.testing.assert_allclose(found, np.concatenate([t.ravel() for t in wanted]), atol=1e-7)
    assert subject.gappy[:-1].tolist() == (codes < 0).any(axis=1).tolist()


@pytest.mark.kernels
@settings(max_examples=40)
@given(seeds, st.sampled_from(list(SCORES)))
def test_scores_agree_with_their_formulas(seed, name):
    codes, sizes = sampled(seed, 5, 300)
    weights = np.random.default_rng(seed).random(300) * 200 if seed % 2 else None
    families = [(0,), (1, 0), (2, 4, 1), (3, 0, 1, 2, 4)]
    scorer = Scorer(Counter(dataset_of(codes, sizes, weights)), score_of(name, 2.5))
    wanted = [slow_score(slow_counts(codes, sizes, c, p, weights), name, 2.5) for c, *p in families]
    assert scorer.families(padded(families)) == pytest.approx(wanted, rel=1e-8, abs=1e-6)


@pytest.mark.parametrize("name", ["bic", "bdeu"])
def test_equivalent_graphs_tie_exactly_whatever_the_chunks(name):
    codes, sizes = sampled(5, 3, 2000)
    weights = np.random.default_rng(0).random(2000)
    totals = {
        Scorer(Counter(dataset_of(codes, sizes, weights, cuts)), score_of(name)).total(graph)
        for graph in ([(), (0,), (0, 1)], [(2, 1), (2,), ()])
        for cuts in ([], [7, 7, 1200])
    }
    assert len(totals) == 1


def test_log_likelihood_and_bic_agree_with_pyagrum(fork, table):
    import pyagrum

    learner = pyagrum.BNLearner(table.to_pandas().astype(str))
    learner.useNoPrior()
    families = [([name], list(fork.parents(name))) for name in fork.variables]
    bits = sum(learner.logLikelihood(c, p) if p else learner.logLikelihood(c) for c, p in families)
    assert bn.score(fork, table, "loglik") == pytest.approx(bits * np.log(2))
    assert bn.score(fork, table) == pytest.approx(bits * np.log(2) - 10 * np.log(4000) / 2)


def test_weights_count_as_repeated_rows(fork, table):
    merged = table.group_by(table.columns).len("n")
    for name in SCORES:
        assert bn.score(fork, merged, name, weights="n") == bn.score(fork, table, name)


def test_a_score_with_gaps_estimates_that_of_the_whole_table(fork, table):
    frame = table.to_pandas()
    gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    with pytest.warns(bn.BeliefnetWarning, match="estimate"):
        assert bn.score(fork, gappy) == pytest.approx(bn.score(fork, table), rel=0.03)


def test_mistakes_are_named(fork, table):
    with pytest.raises(bn.UnknownName, match="did you mean 'bdeu'"):
        bn.score(fork, table, "bde")
    with pytest.raises(bn.BeliefnetError, match="ess must be a number above 0"):
        bn.score(fork, table, "bdeu", ess=0)
    with pytest.raises(bn.DataError, match="no observation of 'E'"):
        bn.score(fork, table.drop("E"))
