"""Different values never share a position, in any kind of array."""

import itertools
import string

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beliefnet as bn
from beliefnet.data.columns.factorise import Few, factorise
from beliefnet.data.columns.frames import batch_of


def decoded(array):
    positions = np.zeros(len(array), np.int16)
    found = factorise(array, positions)
    return [found.values[p] for p in positions] if isinstance(found, Few) else found.to_list()


@pytest.mark.kernels
@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.text("a\0é", max_size=9), min_size=1, max_size=8),
    st.sampled_from([0, 3, 8, 20, 70]),
    st.sampled_from([30, 4000]),
)
def test_text_comes_back_from_its_positions(endings, shared, rows):
    labels = [None, *("x" * shared + ending for ending in endings)]
    values = [labels[i] for i in np.random.default_rng(0).integers(0, len(labels), rows)]
    series = pl.Series(values, dtype=pl.String)
    assert decoded(series) == values
    assert decoded(pl.concat([series[5:], series[:5]], rechunk=False)) == values[5:] + values[:5]
    assert decoded(series[3:]) == values[3:]
    hidden = pl.Series(np.arange(rows) % 3 == 0)  # the nulls keep their text underneath
    assert decoded(series.set(hidden, None)) == series.set(hidden, None).to_list()
    for kind in pa.string(), pa.large_string():
        assert decoded(pa.chunked_array([pa.array(values, kind)])[3:]) == values[3:]


def test_similar_long_labels_stay_apart():
    letters = itertools.product(string.ascii_uppercase, "GHUX", "ABKLMNOPQ")
    labels = [f"station{a}_ln{b}_st{c}" for a, b, c in letters]
    for frame in pd.DataFrame({"x": labels * 4}), pl.DataFrame({"x": labels * 4}):
        assert decoded(batch_of(frame)["x"]) == labels * 4
        assert len(bn.learn(frame).states("x")) == len(labels)


def test_polars_hashes_are_not_trusted(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda self: pl.Series(np.zeros(len(self), np.uint64)))
    for values in ["long " * 20 + "first", "long " * 20 + "second"], [1, None, 2]:
        assert decoded(pl.Series(values * 2000)) == values * 2000


@pytest.mark.kernels
def test_a_change_of_any_one_byte_is_noticed_in_text_that_spans_many_buffers():
    labels = ["x" * at + "y" + "x" * (size - at - 1) for size in range(1, 41) for at in range(size)]
    values = [*labels, None, ""] * 30
    assert decoded(pl.Series(values)) == values
