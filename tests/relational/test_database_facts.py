"""SQLite files, and keys and links that are given or inferred."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.core.errors import DataError


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def links(facts):
    return sorted(map(str, facts.schema.links))


def test_declared_keys_and_composite_links(tmp_path):
    script = """
        CREATE TABLE Room (floor INT, door INT, size REAL, PRIMARY KEY (door, floor));
        CREATE TABLE guest (n INTEGER PRIMARY KEY, f, d, host REFERENCES guest, x REFERENCES gone,
                            FOREIGN KEY (d, f) REFERENCES ROOM);
        CREATE VIEW large AS SELECT * FROM Room WHERE size > 15;
        INSERT INTO Room VALUES (1, 2, 10), (2, 1, 20.5);
        INSERT INTO guest VALUES (7, 2, 1, NULL, 0), (8, 1, 2, 7, 0), (9, 1, 1, 8, 0);
    """
    facts = bn.Facts(database(tmp_path / "no extension", script))
    assert list(facts) == ["Room", "guest"]
    assert facts.schema.keys == {"Room": ("door", "floor"), "guest": ("n",)}
    assert links(facts) == ["guest.d,f -> Room.door,floor", "guest.host -> guest.n"]
    rows = {link.parent: facts.parent_rows(link).tolist() for link in facts.schema.links}
    assert rows == {"Room": [1, 0, -1], "guest": [-1, 0, 1]}
    assert facts["Room"]["size"].to_list() == [10, 20.5]


def test_odd_names_stay_names_in_sql_and_in_the_program(tmp_path):
    rows = ", ".join(f"({n}, {n % 50}, {'NULL' if n < 5 else n % 50 % 2})" for n in range(200))
    groups = ", ".join(f"({n}, '{'ab'[n % 2]}')" for n in range(50))
    script = f"""
        CREATE TABLE "group""; DROP TABLE [order] --" ("the key" INTEGER PRIMARY KEY, "^a`.b$");
        CREATE TABLE [order] ("select" INTEGER PRIMARY KEY,
            "if" REFERENCES "group""; DROP TABLE [order] --", "it's #1");
        INSERT INTO "group""; DROP TABLE [order] --" VALUES {groups};
        INSERT INTO [order] VALUES {rows};
    """
    path = database(tmp_path / "a?b#c%20.sqlite", script)
    program = bn.Program.learn(path, "order.it's #1")
    assert program.predict(path).rows() == [(n, n % 2) for n in range(5)]
    assert bn.Program.parse(str(program)).blocks == program.blocks


def test_a_database_is_only_read(tmp_path, monkeypatch):
    path = database(tmp_path / "a.db", "CREATE TABLE t (x); INSERT INTO t VALUES (1), (2);")
    before, connect, refusals = path.read_bytes(), sqlite3.connect, []

    def trying_to_write(*arguments, **options):
        connection = connect(*arguments, **options)
        with pytest.raises(sqlite3.OperationalError, match="readonly") as refusal:
            connection.execute("DELETE FROM t")
        refusals.append(refusal)
        return connection

    monkeypatch.setattr(sqlite3, "connect", trying_to_write)
    assert bn.Facts(path)["t"]["x"].to_list() == [1, 2]
    assert refusals
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_damaged_database(tmp_path):
    (tmp_path / "a.db").write_bytes(b"SQLite format 3\0" + bytes(200))
    with pytest.raises(DataError, match="cannot read"):
        bn.Facts(tmp_path / "a.db")


def test_cells_of_several_types(tmp_path):
    script = """CREATE TABLE t (k PRIMARY KEY, mixed, day TEXT, gap);
        INSERT INTO t VALUES (x'00ff', 1, '2024-01-02', NULL), (x'01', 'two', NULL, NULL);"""
    facts = bn.Facts(database(tmp_path / "a.db", script))
    assert facts["t"].select("k", "mixed").rows() == [("00ff", "1"), ("01", "two")]
    assert facts.dates("t") == ["day"]


@pytest.fixture
def tables():
    rng = np.random.default_rng(0)
    return {
        "customers": pl.DataFrame({"customer_id": range(30), "code": [f"c{n}" for n in range(30)]}),
        "orders": pl.DataFrame(
            {
                "order_id": range(200),
                "customer_id": rng.integers(30, size=200),
                "payer": rng.integers(30, size=200),
                "quantity": rng.integers(1, 9, size=200),
            }
        ),
    }


def test_links_are_inferred_only_where_names_and_values_prove_them(tables):
    facts = bn.Facts(tables)
    assert links(facts) == ["orders.customer_id -> customers.customer_id"]
    assert "inferred the link orders.customer_id" in str(facts)
    strangers = tables["orders"].with_columns(pl.col("customer_id") + 1000)
    assert links(bn.Facts(tables | {"orders": strangers})) == []


def test_a_key_under_any_name_and_a_table_that_cannot_be_read(tables):
    twice = pl.DataFrame({"id": [1, 1], "x": [2, 3]})
    schema = bn.Facts({"sales list": tables["orders"], "twice": twice}).schema
    assert schema.keys == {"sales list": ("order_id",)}
    assert "no links in twice, since the table 'twice' has different rows" in schema.notes[0]


def test_keys_and_links_that_are_given(tables):
    facts = bn.Facts(tables, keys={"orders": "order_id"}, links={"orders.payer": "customers"})
    assert "orders.payer -> customers.customer_id" in links(facts)
    for options, message in [
        ({"keys": {"order": "order_id"}}, "did you mean 'orders'"),
        ({"links": {"orders.payor": "customers"}}, "did you mean 'payer'"),
        ({"links": {"orders.payer,quantity": "customers"}}, "needs a key of 2 columns"),
        ({"links": ["orders.payer"]}, "are mappings"),
    ]:
        with pytest.raises(bn.BeliefnetError, match=message):
            links(bn.Facts(tables, **options))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_a_foreign_key_is_never_a_quantity(tables, dtype):
    orders = tables["orders"].with_columns(pl.col("payer").cast(dtype), y=pl.col("payer") % 2)
    if dtype == pl.String:
        orders = orders.with_columns(pl.col("payer").replace("0", "guest"))
    facts = bn.Facts(tables | {"orders": orders}, links={"orders.payer": "customers"})
    program = bn.Program.parse("If orders(o) then o.payer Qinf o.y").fit(facts)
    assert program.table(0).height == 30
    assert program.held_out(facts).mean_reciprocal_rank == 1
    summed = bn.Program.parse("Logistic { If orders(o) then o.payer Qinf o.y }").fit(facts)
    assert summed.parameters[0].influents[0].kind == "label"


def patients():
    """Visits that carry their patient's id, as study data often has them."""
    rng = np.random.default_rng(0)
    risk = rng.normal(size=300)
    visits = {"ID": np.arange(900) // 3, "pulse": risk.repeat(3) + rng.normal(size=900) / 4}
    people = pl.DataFrame({"id": range(300), "ill": [None] * 30 + list(map(bool, risk[30:] > 0))})
    return {"people": people, "visits": pl.DataFrame(visits)}, risk[:30] > 0


def test_an_id_that_rows_share_names_the_table_that_lists_it():
    tables, ill = patients()
    assert links(bn.Facts(tables)) == ["visits.ID -> people.id"]
    program = bn.Program.learn(tables, "people.ill")
    assert "v.people = p" in str(program)
    first_visits = tables | {"visits": tables["visits"].gather_every(3)}
    one_patient = tables | {"visits": tables["visits"][:3]}
    for facts in (tables, first_visits):
        assert (program.predict(facts)["ill"].to_numpy() == ill).mean() > 0.85
    assert program.predict_proba(one_patient)[0].equals(program.predict_proba(tables)[0])


def test_a_shared_id_needs_a_link_if_two_tables_list_it_or_few_rows_share_it():
    tables, _ = patients()
    wards = tables | {"wards": pl.DataFrame({"id": range(500), "beds": 3})}
    slip = tables | {"visits": tables["visits"][[0, *range(1, 900, 3)]]}
    for doubtful in (wards, slip):
        with pytest.raises(bn.DataError, match=r"different rows with the id 0.*visits\.ID"):
            bn.Facts(doubtful)["visits"]
        given = bn.Facts(doubtful, links={"visits.id": "people"})
        assert links(given) == ["visits.ID -> people.id"]


def test_a_row_of_dashes_under_the_header_is_no_object(tmp_path):
    (tmp_path / "people.csv").write_text("id,city,age\n,,-\n1,Lyon,70\n2,Porto,57\n")
    assert bn.Facts(tmp_path)["people"].rows() == [(1, "Lyon", 70), (2, "Porto", 57)]


def test_a_link_to_a_table_that_cannot_be_read_names_the_fault(tmp_path):
    (tmp_path / "people.csv").write_text("")
    (tmp_path / "visits.csv").write_text("who,pulse\n1,70\n")
    with pytest.raises(DataError, match=r"people\.csv is empty"):
        links(bn.Facts(tmp_path, links={"visits.who": "people"}))


def test_a_key_in_full_width_is_linked_and_one_that_leads_nowhere_is_noted(tmp_path):
    (tmp_path / "customers.csv").write_text("id,age\n11,30\n12,40\n")
    orders = "order_id,customer_id\n1,11\n2,\uff11\uff12\n3,99\n4,\n5,12\n"
    (tmp_path / "orders.csv").write_text(orders, encoding="utf-8")
    note = bn.Facts(tmp_path).schema.notes[-1]
    assert note.endswith("leads nowhere in 1 row, as for '99'")


def test_a_link_to_a_column_that_is_not_there_is_refused():
    tables = {"a": pl.DataFrame({"x": [1, 2]}), "b": pl.DataFrame({"y": [1, 2]})}
    with pytest.raises(bn.BeliefnetError, match="'z'"):
        links(bn.Facts(tables, links={"a.x": "b.z"}))
