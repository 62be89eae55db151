"""Lists, NumPy arrays and Arrow columns give the same results, each in its own kind."""

import contextlib
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from kinds import relation

from warpseal import PrivateKey, errors

KEY = PrivateKey.generate("ed25519")
ROWS = np.random.default_rng(1).integers(256, size=(9, 5), dtype=np.uint8)
EVEN = [row.tobytes() for row in ROWS]
UNEVEN = [b"", b"a", b"bcd", b"", b"efgh", b"i"]


def as_list(column):
    return column.to_pylist() if isinstance(column, pa.Array) else [bytes(row) for row in column]


@pytest.mark.parametrize(
    ("column", "items"),
    [
        (ROWS, EVEN),
        (np.asfortranarray(ROWS), EVEN),
        (ROWS[::-2], EVEN[::-2]),
        (ROWS.view("V5")[:, 0], EVEN),
        (ROWS[:0], []),
        (ROWS[:2, :0], [b"", b""]),
        (np.array(UNEVEN, dtype=object), UNEVEN),
        (pa.array(EVEN, pa.binary(5))[2:7], EVEN[2:7]),
        (pa.array([], pa.binary(5)), []),
        (pa.array(UNEVEN)[2:], UNEVEN[2:]),
        (pa.array([b"", b""]), [b"", b""]),
        (pa.array(UNEVEN, pa.large_binary())[1:5], UNEVEN[1:5]),
        (pa.array(UNEVEN, pa.binary_view()), UNEVEN),
        (pa.array(UNEVEN).dictionary_encode(), UNEVEN),
        (pa.chunked_array([UNEVEN[:2], [], UNEVEN[2:]], pa.binary()), UNEVEN),
        (pa.chunked_array([], pa.binary()), []),
        ((bytearray(b"a"), memoryview(b"bc")), [b"a", b"bc"]),
    ],
)
def test_each_form_signs_and_verifies_as_its_list_does(engine, column, items):
    signatures, due = engine.sign("ed25519", KEY, column), engine.sign("ed25519", KEY, items)
    valid = engine.verify("ed25519", KEY, column, signatures)
    assert as_list(signatures) == due
    if isinstance(column, np.ndarray):
        assert (signatures.shape, valid.dtype) == ((len(items), 64), bool)
    elif not isinstance(column, tuple):
        assert (signatures.type, valid.type) == (pa.binary(64), pa.bool_())
    assert np.asarray(valid).tolist() == [True] * len(items)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda it: np.array(it, object),
        pa.array,
        lambda it: pa.chunked_array([it]),
        pd.Series,
        pl.Series,
    ],
)
@pytest.mark.parametrize("messages", [[b"x"], [b"a", b"x"], [b"x", b"x"]])
def test_no_verdicts_are_true_while_an_item_is_invalid(engine, convert, messages):
    signatures = engine.sign("ed25519", KEY, [b"a"] * len(messages))
    valid = engine.verify("ed25519", KEY, convert(messages), signatures)
    for verdicts in (valid, valid[-1:], pickle.loads(pickle.dumps(valid))):
        assert not all(verdicts)
        with contextlib.suppress(ValueError, TypeError):
            assert not verdicts


def test_verdicts_for_arrow_serve_as_an_arrow_array(engine):
    table, due = pa.table({"message": [b"a", b"x", b"a"]}), [True, False, True]
    valid = engine.verify("ed25519", KEY, table["message"], engine.sign("ed25519", KEY, [b"a"] * 3))
    assert pc.all(valid).as_py() is False and not valid.all() and pc.all(valid[::2]).as_py()
    assert (valid.true_count, valid.null_count, valid[1].as_py()) == (2, 0, False)
    assert table.filter(pc.invert(valid))["message"].to_pylist() == [b"x"]
    assert table.filter(valid).num_rows == len(table["message"].filter(valid)) == 2
    for made in [
        pa.array(valid),
        pa.table({"valid": valid})["valid"],
        table.append_column("valid", valid)["valid"],
        pa.record_batch([valid], ["valid"])["valid"],
        valid,
    ]:
        assert (made.type, made.to_pylist()) == (pa.bool_(), due)
    assert [verdict.as_py() for verdict in valid] == valid.to_numpy(False).tolist() == due
    assert pd.DataFrame({"ok": valid}).ok.tolist() == pl.Series(valid).to_list() == due
    assert valid.to_pandas().tolist() == (~~valid).tolist() == due
    for derived in (valid.slice(1), valid.to_pylist()):
        with pytest.raises(ValueError, match="use all"):
            bool(derived)


def test_values_of_any_length_and_failed_ones_keep_their_place(engine):
    key = PrivateKey.generate("sm2")
    sealed = engine.encrypt("sm2", key, [b"a", b"bcd", b"ef"])
    sealed[1] = sealed[1][:-1]
    for column in (np.array(sealed, dtype=object), pa.array(sealed)):
        with pytest.raises(errors.ItemError) as caught:
            engine.decrypt("sm2", key, column)
        assert caught.value.values.tolist() == [b"a", None, b"ef"]
    assert engine.encrypt("sm2", key, pa.array([b"a"])).type == pa.large_binary()


def test_a_null_is_never_taken_for_an_empty_message(engine):
    signatures, messages = engine.sign("ed25519", KEY, [b"", b""]), pa.array([b"", None])
    assert engine.verify("ed25519", KEY, messages, signatures).to_pylist() == [True, False]
    assert engine.sign("ed25519", KEY, messages).to_pylist() == [signatures[0], None]


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (np.array([b"a", b"bcd"]), "pads strings with zeros"),
        (np.zeros((2, 4), np.int32), "not int32"),
        (np.zeros(32, np.uint8), "a row for each item"),
        (np.zeros(2, "u1,u1")[["f0"]], "a row for each item"),
        (np.ma.masked_all((2, 4), np.uint8), "masked"),
        (pa.array([1]), "not of int64"),
        (pa.array([[b"a"]]), "not of list"),
    ],
)
def test_other_types_are_refused(engine, column, cause):
    with pytest.raises(TypeError, match=cause):
        engine.sign("ed25519", KEY, column)


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        lambda rows: pa.array(map(bytes, rows)),
        lambda rows: pd.Series(map(bytes, rows)),
        lambda rows: pd.Series([None, *map(bytes, rows)], dtype="category"),
        lambda rows: pd.Series([None, *map(bytes, rows)], dtype=pd.ArrowDtype(pa.binary())),
        lambda rows: pl.Series([None, *map(bytes, rows)]),
        lambda rows: relation([None, *map(bytes, rows)]),
    ],
)
def test_arrays_cost_no_python_work_for_each_item(engine, convert):
    def lines_run(items):
        column, lines = convert(np.zeros((items, 8), np.uint8)), []

        def trace(frame, event, argument):
            lines.append(event)
            return trace

        sys.settrace(trace)
        engine.verify("ed25519", KEY, column, engine.sign("ed25519", KEY, column))
        sys.settrace(None)
        return len(lines)

    lines_run(10)
    # Work for each item would add at least 9,990. The collector and imports add a few at any time.
    assert lines_run(10_000) - lines_run(10) < 1000


def test_a_call_of_many_pieces_keeps_its_order(engine):
    # Keys that are out of range fail at once, so only every thousandth costs time.
    secrets = np.zeros((300_000, 32), np.uint8)
    secrets[::1000, 1:] = np.random.default_rng(2).integers(256, size=(300, 31))
    with pytest.raises(errors.ItemError) as caught:
        engine.public_keys("ecdsa-p256", secrets)
    assert np.array_equal(np.flatnonzero(caught.value.statuses == 0), np.arange(300) * 1000)
    due = engine.public_keys("ecdsa-p256", secrets[::1000])
    assert np.array_equal(caught.value.values[::1000], due)
