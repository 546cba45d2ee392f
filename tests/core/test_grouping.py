"""Numbering distinct rows and keys, against `np.unique` and a dict."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefnet.core.grouping import distinct, group_keys, group_rows

pytestmark = pytest.mark.kernels
seeds = st.integers(0, 10**6)


@given(seeds, st.integers(1, 90), st.sampled_from([1, 3, 30_000]))
def test_grouping_rows(seed, columns, highest):
    rng = np.random.default_rng(seed)
    codes = rng.integers(-1, highest + 1, (columns, 12), np.int16)[:, rng.integers(0, 12, 60)]
    weights = rng.random(60)
    merged, sums, inverse = distinct(codes, weights)
    assert (merged[:, inverse] == codes).all()
    assert merged.shape[1] == np.unique(codes, axis=1).shape[1]
    assert sums == pytest.approx([weights[inverse == i].sum() for i in range(len(sums))])
    firsts, groups = group_rows(codes, by_gaps=True)
    assert ((codes < 0)[:, firsts[groups]] == (codes < 0)).all()
    assert len(firsts) == np.unique(codes < 0, axis=1).shape[1]


@given(st.lists(st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1)))
def test_keys_are_numbered_in_order_of_appearance(keys):
    firsts, groups = group_keys(np.array(keys, np.int64))
    different = list(dict.fromkeys(keys))
    assert firsts.tolist() == [keys.index(key) for key in different]
    assert groups.tolist() == [different.index(key) for key in keys]


@pytest.mark.parametrize("by_gaps", [False, True])
def test_tables_without_rows_or_columns(by_gaps):
    assert group_rows(np.empty((0, 3), np.int16), by_gaps)[1].tolist() == [0, 0, 0]
    assert group_rows(np.empty((3, 0), np.int16), by_gaps)[0].tolist() == []
