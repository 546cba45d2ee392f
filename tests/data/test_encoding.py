import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beliefnet as bn
from beliefnet.data.columns import binning
from beliefnet.data.encoding import decode, discover, encode, extend

RANDOM = np.random.default_rng(0)


def kinds(values):
    """One column of text, numbers or Booleans, with None for a gap, in every kind of frame."""
    series = pl.Series("x", values)
    arrow = pa.table({"x": values})
    yield series.to_frame()
    yield series.to_frame().lazy()
    yield arrow
    yield pa.concat_tables([pa.table({"x": values[:1] * 3 + values}).slice(3), arrow[:0]])
    yield pa.table({"x": values[:1] * 3 + values}).slice(3)
    yield pa.table({"x": arrow["x"].dictionary_encode()})
    yield pd.DataFrame({"x": values})
    yield pd.DataFrame({"x": values}, dtype=object)
    yield pd.DataFrame({"x": values}, dtype=object).astype("category")
    yield pd.DataFrame({"x": values}, dtype=object).convert_dtypes()
    yield arrow.to_pandas(types_mapper=pd.ArrowDtype)
    if series.dtype == pl.String:
        yield series.cast(pl.Categorical).to_frame()
        yield series.cast(pl.Enum(series.drop_nulls().unique().sort(descending=True))).to_frame()
        yield pd.DataFrame({"x": values}, dtype="string[python]")


WORDS = st.text("abé中", min_size=1, max_size=20)
STATES = st.one_of(
    *(st.lists(s, min_size=1, max_size=6, unique=True) for s in (WORDS, st.integers(-9, 2**40))),
    st.just([True, False]),
)


@pytest.mark.kernels
@settings(max_examples=40)
@given(STATES, st.sampled_from([1, 5, 100]), st.integers(0, 99))
def test_every_kind_of_frame_gives_the_codes_of_a_dictionary(states, rows, seed):
    codes = [0, *np.random.default_rng(seed).integers(-1, len(states), rows).tolist()]
    values = [[*states, None][code] for code in codes]
    for frame in kinds(values):
        assert encode(frame, [bn.Variable("x", states)]).collect().codes.tolist() == [codes]
        found = discover(frame)
        labels = decode(found.variables, found.collect().codes)["x"].to_list()
        assert [(v, type(v)) for v in labels] == [(v, type(v)) for v in values]


@pytest.mark.kernels
def test_columns_with_thousands_of_labels():
    states = [f"label number {i}" for i in range(3000)]
    codes = RANDOM.integers(-1, len(states), 9000).tolist()
    for frame in kinds([[*states, None][code] for code in codes]):
        assert encode(frame, [bn.Variable("x", states)]).collect().codes.tolist() == [codes]


def test_pandas_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd, beliefnet as bn
from beliefnet.data.tables import like
from beliefnet.data.encoding import discover
frame = pd.DataFrame({0: ["a", None] * 20, 1: pd.Categorical(["x", "y"] * 20), 2: [1, None] * 20,
                      3: pd.date_range("2024-01-01", periods=40, tz="CET")})
assert [v.name for v in discover(frame).variables] == ["0", "1", "2", "3"]
assert like(frame, bn.read_table(frame)).isna().sum().tolist() == [20, 0, 20, 0]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def states_of(values, **options):
    return discover({"x": values}, **options).variables[0].states


def test_declared_order_is_kept_and_otherwise_it_is_natural():
    order, seen = ["small", "medium", "large"], ["large", "small"]
    for frame in (
        pl.DataFrame({"x": pl.Series(seen, dtype=pl.Enum(order))}),
        pd.DataFrame({"x": pd.Categorical(seen, order)}),
        pa.table(pd.DataFrame({"x": pd.Categorical(seen, order)})),
    ):
        assert discover(frame).variables[0].states == tuple(order)
    assert states_of(seen, states={"x": order}) == tuple(order)
    assert states_of(["s10", "s2", "B", "a"]) == ("a", "B", "s2", "s10")


def test_labels_keep_their_type_and_only_markers_are_gaps():
    assert states_of(["2", "1"]) == ("1", "2")
    assert [type(state) for state in states_of([1.0, np.nan, 0.0])] == [int, int]
    assert states_of(["None", "none", "no", "?", " #N/A ", ""]) == ("no", "None", "none")


def test_a_state_named_like_a_gap_is_that_state():
    variable = bn.Variable("x", ["NA", "EU"])
    assert encode({"x": ["NA", "?", "EU"]}, [variable]).collect().codes.tolist() == [[0, -1, 1]]


def test_values_match_states_of_another_type():
    variables = [bn.Variable("n", ["0", "1"]), bn.Variable("b", ["TRUE", "FALSE"])]
    frame = pd.DataFrame({"N ": [1.0, np.nan, 0.0], "b": [False, True, None]})
    assert encode(frame, variables).collect().codes.tolist() == [[1, -1, 0], [1, 0, -1]]


def test_an_unseen_label_is_a_gap_if_states_were_learned_and_else_an_error():
    learned = discover({"colour": ["red", "blue"]}).variables
    frame = {"colour": ["red", "green", "green", "RED"]}
    with pytest.warns(
        bn.BeliefnetWarning, match="'colour': 'green' in 2 rows.*--fold-case"
    ) as told:
        assert encode(frame, learned).collect().codes.tolist() == [[1, -1, -1, -1]]
    assert len(told) == 1
    with pytest.raises(bn.UnknownName, match=r"'green'.*'colour'"):
        encode(frame, [bn.Variable("colour", ["red", "blue"])])
    extended = extend(bn.Source(frame, fold_case=True), learned)
    assert extended[0].states == ("blue", "red", "green")


def test_a_table_about_something_else_is_refused():
    with pytest.raises(bn.DataError, match="none of the model's variables"):
        encode({"y": [1]}, [bn.Variable("x", [1])])


def test_indicators_record_the_gaps():
    variables = [bn.Variable("x", ["a"]), bn.Variable("seen", ["missing", "observed"])]
    frame, indicators = {"x": ["a", None]}, {"x": "seen"}
    assert encode(frame, variables, indicators=indicators).collect().codes[1].tolist() == [1, 0]
    hidden = encode(frame, variables, skip=["x"], indicators=indicators)
    assert (hidden.collect().codes == -1).all()


def test_identifiers_and_free_text_are_left_out():
    frame = {
        "serial": list(range(100, 400)),
        "key": [f"k{i}" for i in range(300)],
        "comment": [f"it was rather like {i % 250}" for i in range(300)],
        "nothing": [None] * 300,
        "userid": [1000 + i % 60 for i in range(300)],
        "paid": [1000 + i % 60 for i in range(300)],
    }
    dataset = discover(frame)
    user, paid = dataset.variables
    assert (len(user.states), user.edges, paid.edges is None) == (60, None, False)
    assert [note.split("'")[1] for note in dataset.notes] == [*list(frame)[:4], "paid"]


def test_bins_hold_equal_shares_and_a_spike_gets_its_own():
    values = np.concatenate([np.zeros(9000), RANDOM.lognormal(8, 1, 1000)])
    dataset = discover({"gain": values}, bins=5)
    assert np.bincount(dataset.collect().codes[0]).tolist() == [9000, 250, 250, 250, 250]
    (variable,) = dataset.variables
    assert [variable.find(v) for v in values[::97]] == dataset.collect().codes[0, ::97].tolist()


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=30), st.integers(2, 8))
def test_quantiles_never_give_too_many_or_empty_bins(counts, bins):
    cuts = binning.quantile_cuts(np.array(counts, float), bins)
    assert min(len(counts), 2) <= len(cuts) + 1 <= bins
    assert (np.diff([0, *cuts, len(counts)]) > 0).all()


def test_a_target_puts_the_edges_where_it_changes():
    x = RANDOM.integers(0, 1000, 4000)
    y = ((x >= 130) & (x < 700)) ^ (RANDOM.random(4000) < 0.01)
    assert discover({"x": x, "y": y}, target="y").variables[0].edges == (130, 700)


def test_given_edges_and_dates():
    assert states_of([1, 20, 70], bins={"x": [18, 65]}) == ("<18", "[18,65)", ">=65")
    with pytest.raises(bn.DataError, match="cannot be binned"):
        states_of(["a", "b"], bins={"x": 2})
    days = [date(2024, 1, 1) + timedelta(i) for i in range(100)]
    dataset = discover({"x": days}, bins=2)
    assert dataset.variables[0].states == ("<2024-02-20", ">=2024-02-20")
    later = {"x": ["19/02/2024", "20/02/2024", "<2024-02-20", None]}
    assert encode(later, dataset.variables).collect().codes.tolist() == [[0, 1, 0, -1]]


def test_a_word_among_numbers_is_a_state_and_a_garbled_number_an_error():
    numbers = [f"{i / 7:.2f}" for i in range(50)]
    dataset = discover({"x": [*numbers, "n/a"]})
    assert "'n/a'" in dataset.notes[0]
    assert dataset.variables[0].states[dataset.collect().codes[0, -1]] == "n/a"
    with pytest.raises(bn.DataError, match="apart from 'about 3'"):
        discover({"x": [*numbers, "about 3"]})


def test_weights_count_as_repeated_rows():
    x, weights = RANDOM.normal(size=200), RANDOM.integers(1, 9, 200)
    repeated = discover({"x": x.repeat(weights)}).variables
    assert discover({"x": x}, weights=weights).variables == repeated
    counted = discover({"x": ["a", "b", "c"]}, weights=[2, 0, 1]).variables
    assert counted == discover({"x": ["a", "a", "c"]}).variables
    by_name = discover({"x": x, "w": weights}, weights="w")
    assert (by_name.variables, by_name.collect().weights.tolist()) == (repeated, weights.tolist())
    for wrong, message in [(-weights, "zero or more"), (weights[1:], "199 weights for 200 rows")]:
        with pytest.raises(bn.DataError, match=message):
            discover({"x": x}, weights=wrong)


def test_names_that_polars_reads_as_patterns():
    frame = pl.DataFrame({"*": ["a", "b"] * 20, "^x.*$": np.arange(40) / 7, "x": [1, 2] * 20})
    for source in (frame, frame.lazy()):
        dataset = discover(source)
        assert decode(dataset.variables, dataset.collect().codes).columns == frame.columns
        assert bn.read_table(source).rows() == frame.rows()
