"""A Series of pandas or Polars gives a Series, whose rows stay with theirs."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import warpseal
from warpseal import IndexedKeys, PrivateKey, Status, errors

KEY = PrivateKey.generate("ed25519")
TEXTS = ["a", "b", "é", "d"]
MESSAGES = [text.encode() for text in TEXTS]
INDEXES = [
    pd.Index([3, 0, 9, 1]),
    pd.Index(["x", "x", "y", None]),
    pd.MultiIndex.from_product([[2, 1], ["a", "b"]]),
    pd.date_range("2020-01-01", periods=4),
]


@pytest.fixture
def signatures(engine):
    """The second is wrong."""
    return engine.sign("ed25519", KEY, [b"a", b"other", *MESSAGES[2:]])


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize(
    ("items", "dtype"),
    [
        *((MESSAGES, it) for it in (object, "category", pd.ArrowDtype(pa.binary()))),
        *((TEXTS, it) for it in (object, "category", pd.ArrowDtype(pa.string()), "str")),
        *((TEXTS, it) for it in ("string[python]", "string[pyarrow]")),
    ],
)
def test_pandas_gets_its_index_back(engine, signatures, index, items, dtype):
    inputs = pd.Series([*items[:3], None], index, dtype)
    arguments = ("ed25519", KEY, inputs, pd.Series(signatures, index))
    valid, due = engine.verify(*arguments, encoding="text"), [True, False, True, False]
    pd.testing.assert_series_equal(valid, pd.Series(due, index))
    statuses = pd.Series([0, Status.INVALID_SIGNATURE, 0, Status.INVALID_MESSAGE], index, "uint8")
    pd.testing.assert_series_equal(engine.diagnose(*arguments, encoding="text"), statuses)

    made = engine.sign("ed25519", KEY, inputs, encoding="text")
    due = [*engine.sign("ed25519", KEY, MESSAGES[:3]), None]
    pd.testing.assert_series_equal(made, pd.Series(due, index, pd.ArrowDtype(pa.large_binary())))


@pytest.mark.parametrize("convert", [lambda series: series, pa.array])
def test_the_bad_row_of_a_filtered_and_sorted_frame_is_false(engine, signatures, convert):
    frame = pd.DataFrame({"message": MESSAGES, "signature": signatures}).iloc[[3, 2, 1]].copy()
    frame["ok"] = engine.verify("ed25519", KEY, convert(frame.message), frame.signature)
    assert frame.ok.to_dict() == {3: True, 2: True, 1: False}


def test_series_whose_indexes_differ_are_not_paired(engine, signatures):
    inputs, signed, other = pd.Series(MESSAGES), pd.Series(signatures), [3, 2, 1, 0]
    for key, theirs, options in [
        (KEY, signed[::-1], {}),
        (pd.Series([KEY.public_key().to_bytes()] * 4, other), signed, {}),
        (pd.Series([KEY] * 4, other), signed, {}),
        (IndexedKeys([KEY], pd.Series([0] * 4, other)), signed, {}),
        (KEY, signed, {"context": pd.Series([b"c"], [0])}),
    ]:
        with pytest.raises(errors.InvalidInputError, match="has another index"):
            engine.verify("ed25519ph", key, inputs, theirs, **options)
    with pytest.raises(errors.InvalidInputError, match="has another index"):
        engine.verify("ed25519", pd.Series([KEY] * 4, other), MESSAGES, signed)
    valid = engine.verify("ed25519", pd.Series([KEY] * 4), inputs, signed.to_numpy())
    assert valid.tolist() == [True, False, True, True]


def test_every_call_keeps_the_index(engine):
    index, scheme = pd.Index([5, 2]), "ecdsa-secp256k1"
    secrets, texts = pd.Series([b"\1" * 32, b"\2" * 32], index), pd.Series([b"a", b"bc"], index)
    keys = engine.public_keys(scheme, secrets)
    signed = engine.sign(scheme, secrets, texts, signature_format="recoverable")
    assert engine.recover(scheme, texts, signed, hash="sha256").equals(keys)
    assert warpseal.ethereum_addresses(keys).index.equals(index)
    assert engine.agree("ecdh-secp256k1", secrets, keys).index.equals(index)

    curve = engine.arithmetic("secp256k1")
    assert curve.multiply_base(curve.scalars(secrets)).read().equals(keys)
    with pytest.raises(errors.InvalidInputError, match="has another index"):
        curve.multiply(curve.scalars(secrets), curve.points(keys[::-1]))

    key = PrivateKey.generate("sm2")
    sealed = engine.encrypt("sm2", key, texts)
    assert engine.decrypt("sm2", key, sealed).to_dict() == texts.to_dict()
    sealed[5] = b"?"
    with pytest.raises(errors.ItemError) as caught:
        engine.decrypt("sm2", key, sealed)
    assert caught.value.values.to_dict() == {5: None, 2: b"bc"}


@pytest.mark.parametrize(
    ("items", "dtype"),
    [(MESSAGES, pl.Binary), (MESSAGES, pl.Object), (TEXTS, pl.String), (TEXTS, pl.Categorical)],
)
def test_polars_gets_a_series_of_polars(engine, signatures, items, dtype):
    inputs = pl.Series(items, dtype=dtype)
    made = engine.sign("ed25519", KEY, inputs, encoding="text")
    assert (made.dtype, made.to_list()) == (pl.Binary, engine.sign("ed25519", KEY, MESSAGES))
    arguments = ("ed25519", KEY, inputs, pl.Series([*signatures[:3], None]))
    valid = engine.verify(*arguments, encoding="text")
    assert (valid.dtype, valid.to_list()) == (pl.Boolean, [True, False, True, False])
    statuses = engine.diagnose(*arguments, encoding="text")
    assert statuses.to_list() == [0, Status.INVALID_SIGNATURE, 0, Status.MALFORMED_SIGNATURE]


def test_a_result_of_pandas_survives_parquet(engine, tmp_path):
    frame = pd.DataFrame({"message": [b"a", None]})
    frame["signature"] = engine.sign("ed25519", KEY, frame.message)
    frame.to_parquet(tmp_path / "rows")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "rows"), frame)


def test_series_that_are_empty_or_all_null_or_not_of_bytes(engine, signatures):
    empty, missing = pd.Series([], dtype=float), pd.Series([float("nan")] * 4)
    assert engine.sign("ed25519", KEY, empty).empty
    assert engine.sign("ed25519", KEY, pl.Series([])).is_empty()
    assert engine.verify("ed25519", KEY, missing, signatures).tolist() == [False] * 4
    for other in (pd.Series([1]), pl.Series([1]), pd.Series([b"a", "b"]), pd.DataFrame([[b"a"]])):
        with pytest.raises(TypeError, match="inputs"):
            engine.sign("ed25519", KEY, other)
