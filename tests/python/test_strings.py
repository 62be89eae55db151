"""The caller says what the strings of a column are."""

import base64
import hashlib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import warpseal
from warpseal import PrivateKey, Status, errors

KEY = PrivateKey.generate("ed25519")
COLUMNS = [
    list,
    lambda items: np.array(items, object),
    pa.array,
    lambda items: pa.array(items, pa.string_view()),
    lambda items: pa.chunked_array([items], pa.large_string()),
    lambda items: pa.array(items).dictionary_encode(),
    pd.Series,
    lambda items: pd.Series(items, dtype=object),
    pl.Series,
]


def as_list(column):
    return [bytes(it) for it in (column.to_pylist() if isinstance(column, pa.Array) else column)]


def in_hex(items):
    return [item.hex() for item in items]


@pytest.mark.parametrize("convert", COLUMNS)
def test_strings_are_signed_only_as_what_they_are_said_to_be(engine, convert):
    with pytest.raises(TypeError, match="inputs has strings.*encoding="):
        engine.sign("ed25519", KEY, convert(["cafe"]))
    for encoding, strings, due in [
        ("text", ["cafe", " é", ""], [b"cafe", " é".encode(), b""]),
        ("hex", ["cafe", " 0xCAFE\n", ""], [b"\xca\xfe", b"\xca\xfe", b""]),
        ("base64", ["+/8=", "-_8", "YQ==", ""], [b"\xfb\xff", b"\xfb\xff", b"a", b""]),
    ]:
        made = engine.sign("ed25519", KEY, convert(strings), encoding=encoding)
        assert as_list(made) == engine.sign("ed25519", KEY, due)


@pytest.mark.parametrize("convert", COLUMNS)
def test_each_argument_may_have_its_own_encoding(engine, convert):
    [made] = engine.sign("ed25519ctx", KEY, [b"a"], context=b"c")
    raw = {"inputs": b"a", "signatures": made, "key": KEY.public_key().to_bytes(), "context": b"c"}
    for name, value in raw.items():
        columns = {it: [item] for it, item in raw.items()} | {name: convert([value.hex()])}
        with pytest.raises(TypeError, match=f"{name} has strings"):
            engine.verify("ed25519ctx", **columns)
        assert all(engine.verify("ed25519ctx", **columns, encoding="hex"))

    key, signatures = convert([raw["key"].hex()]), convert([base64.b64encode(made).decode()])
    encoding = {"inputs": "text", "public_key": "hex", "signatures": "base64"}
    valid = engine.verify(
        "ed25519ctx", key, convert(["a"]), signatures, context=b"c", encoding=encoding
    )
    assert all(valid)


def test_the_other_calls_take_strings_too(engine):
    secrets, scheme = [b"\1" * 32], "ecdsa-secp256k1"
    keys = engine.public_keys(scheme, secrets)
    assert engine.public_keys(scheme, in_hex(secrets), encoding="hex") == keys
    addresses = warpseal.ethereum_addresses(in_hex(keys), encoding="hex")
    assert addresses == warpseal.ethereum_addresses(keys)
    shared = engine.agree("ecdh-secp256k1", in_hex(secrets), in_hex(keys), encoding="hex")
    assert shared == engine.agree("ecdh-secp256k1", secrets, keys)
    curve = engine.arithmetic("secp256k1")
    assert curve.multiply_base(curve.scalars(in_hex(secrets), encoding="hex")).read() == keys
    with pytest.raises(TypeError, match="messages has strings"):
        engine.arithmetic("p256").hash_to_curve(b"tag", pa.array(["cafe"]))

    key = PrivateKey.generate("sm2")
    sealed = engine.encrypt("sm2", key, ["cafe"], encoding="text")
    assert engine.decrypt("sm2", key, in_hex(sealed), encoding="hex") == [b"cafe"]


def test_a_malformed_string_is_never_taken_for_an_empty_one(engine):
    [made] = in_hex(engine.sign("ed25519", KEY, [b""]))
    keys = [KEY.public_key().to_bytes().hex()] * 4 + ["?"]
    inputs, signatures = ["", "abc", "zz", "", ""], [made, made, made, made + "?", made]
    statuses = engine.diagnose("ed25519", keys, inputs, signatures, encoding="hex")
    assert list(statuses) == [
        Status.OK,
        Status.INVALID_MESSAGE,
        Status.INVALID_MESSAGE,
        Status.MALFORMED_SIGNATURE,
        Status.INVALID_PUBLIC_KEY,
    ]
    with pytest.warns(RuntimeWarning, match="no item of inputs is hex") as caught:
        assert engine.verify("ed25519", KEY, ["words"], [made], encoding="hex") == [False]
    assert caught[0].filename == __file__
    with pytest.raises(errors.InvalidInputError, match=r"inputs\[1\] is not hex"):
        engine.sign("ed25519", KEY, inputs, encoding="hex")
    with pytest.raises(errors.InvalidInputError, match=r"inputs\[0\] is not base64"):
        engine.sign("ed25519", KEY, ["a b"], encoding="base64")


def test_an_encoding_that_cannot_hold_is_refused(engine):
    key, digest = PrivateKey.generate("p256"), hashlib.sha256().hexdigest()
    for cause, inputs, signatures, options in [
        ("signatures cannot be text", ["a"], ["00"], {"encoding": "text"}),
        ("inputs cannot be text", [digest], [b""], {"encoding": "text", "prehashed": True}),
        ("every column has bytes", [b"cafe"], [b""], {"encoding": "hex"}),
        ("inputs has bytes", [b"cafe"], ["00"], {"encoding": {"inputs": "hex"}}),
        ("unknown encoding 'utf-8'", ["a"], [b""], {"encoding": "utf-8"}),
        ("names 'input'", ["a"], [b""], {"encoding": {"input": "hex"}}),
        ("two encodings", ["a"], [b""], {"encoding": {"inputs": "hex", "message": "text"}}),
    ]:
        with pytest.raises(errors.InvalidInputError, match=cause):
            engine.verify("ecdsa-p256", key, inputs, signatures, **options)
    with pytest.raises(TypeError, match=r"inputs\[1\] is bytes, among strings"):
        engine.sign("ecdsa-p256", key, ["00", b"00"], encoding="hex")
