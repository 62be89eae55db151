"""A relation of DuckDB gives a relation, and a call serves as a function in SQL."""

import duckdb
import pytest
from kinds import as_list

from warpseal import PrivateKey, errors, psi

KEY = PrivateKey.generate("ed25519")


@pytest.fixture
def connection(engine):
    """With a table whose third signature is wrong, and whose last message is null."""
    signatures = engine.sign("ed25519", KEY, [b"a", b"b", b"other", b""])
    with duckdb.connect() as connection:
        connection.sql("CREATE TABLE log (id INTEGER, message BLOB, signature BLOB)")
        rows = zip(range(4), [b"a", b"b", b"c", None], signatures, strict=True)
        connection.executemany("INSERT INTO log VALUES (?, ?, ?)", list(rows))
        yield connection


def test_results_join_the_rows_that_they_came_from(engine, connection):
    rows = connection.table("log").filter("id > 0").order("id DESC")
    valid = engine.verify("ed25519", KEY, rows["message"], rows["signature"])
    made = engine.sign("ed25519", KEY, rows["message"])
    assert (valid.columns, made.columns) == (["valid"], ["signature"])
    joined = "SELECT id, valid, made.signature = rows.signature FROM rows"
    joined += " POSITIONAL JOIN valid POSITIONAL JOIN made"
    assert connection.sql(joined).fetchall() == [
        (3, False, None),
        (2, False, False),
        (1, True, True),
    ]
    assert connection.sql("SHOW TABLES").fetchall() == [("log",)]


def test_no_verdicts_are_true_while_an_item_is_invalid(engine, connection):
    for last, due in [(1, True), (2, False), (3, False)]:
        rows = connection.sql(f"FROM log WHERE id <= {last}")
        valid = engine.verify("ed25519", KEY, rows.message, rows.signature)
        assert (all(valid), valid.all()) == (due, due)
        with pytest.raises(ValueError, match="use all"):
            bool(valid)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT a.message, b.signature FROM log a JOIN log b USING (id)",
        "SELECT DISTINCT message, signature FROM log",
        "FROM log USING SAMPLE 4",
        "SET preserve_insertion_order = false; FROM log",
    ],
)
def test_columns_whose_order_may_change_are_refused_with_advice_that_works(
    engine, connection, query
):
    rows = connection.sql(query)
    with pytest.raises(errors.InvalidInputError, match=r"rows\.materialize\(\)"):
        engine.verify("ed25519", KEY, rows.message, rows.signature)
    rows = rows.materialize()
    valid = engine.verify("ed25519", KEY, rows.message, rows.signature)
    due = [message in (b"a", b"b") for message in as_list(rows.message)]
    assert as_list(valid) == due and len(due) == 4


@pytest.mark.parametrize(
    "query",
    [
        "SELECT a.message, b.signature FROM log a JOIN log b USING (id) ORDER BY id",
        "FROM log WHERE id IN (0, 1, 2, 3, 50, 70, 90, 110)",
        "FROM log LIMIT 2 OFFSET 0",
    ],
)
def test_columns_whose_order_is_fixed_are_taken(engine, connection, query):
    rows = connection.sql(query)
    valid = engine.verify("ed25519", KEY, rows.message, rows.signature)
    assert as_list(valid) == [True, True, False, False][: len(rows)]


def test_a_set_needs_no_order(engine, connection):
    party = psi.Party(engine)
    request, secret = party.request(connection.sql("SELECT DISTINCT message FROM log"))
    found = party.finish(secret, party.respond([b"b", b"z"], request))
    assert found.items.fetchall() == [(b"b",)]


def test_a_relation_must_have_one_column_of_bytes_or_strings(engine, connection):
    with pytest.raises(TypeError, match="inputs has 3 columns"):
        engine.sign("ed25519", KEY, connection.table("log"))
    with pytest.raises(TypeError, match="not of int32"):
        engine.sign("ed25519", KEY, connection.table("log").id)


def test_calls_serve_as_functions_in_sql(engine, connection):
    def verify(messages, signatures):
        return engine.verify("ed25519", KEY, messages, signatures)

    def sign(messages):
        return engine.sign("ed25519", KEY, messages)

    settings = {"type": "arrow", "null_handling": "special"}
    connection.create_function("verify", verify, ["BLOB", "BLOB"], "BOOLEAN", **settings)
    connection.create_function("signed", sign, ["BLOB"], "BLOB", **settings)
    query = "SELECT verify(message, signature), signed(message) = signature FROM log"
    assert connection.sql(query).fetchall() == [(True, True)] * 2 + [(False, False), (False, None)]
