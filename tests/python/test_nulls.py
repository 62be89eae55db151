"""A null gives a null, or as a verdict False, and the other items are computed."""

import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from kinds import KINDS, as_list

import warpseal
from warpseal import Client, IndexedKeys, PrivateKey, Status, errors, psi, sm2_exchange

KEY = PrivateKey.generate("ed25519")
SECRETS = [b"\1" * 32, b"\2" * 32, b"\3" * 32]


def with_null(items, place=1):
    return [None if index == place else item for index, item in enumerate(items)]


@pytest.mark.parametrize("convert", KINDS)
@pytest.mark.parametrize("name", ["key", "inputs", "context"])
@pytest.mark.parametrize("place", [0, 2])
def test_a_null_in_any_argument_gives_a_null_or_false(engine, convert, name, place):
    whole = {"key": SECRETS, "inputs": [b"", b"b", b""], "context": [b"", b"c", b""]}
    due = engine.sign("ed25519ph", **whole)

    def holed(columns):
        return {it: convert(with_null(columns[it], place if it == name else -1)) for it in columns}

    made = engine.sign("ed25519ph", **holed(whole))
    assert as_list(made) == with_null(due, place)
    public = holed(whole | {"key": engine.public_keys("ed25519", SECRETS)})
    for signatures in (convert(due), made):
        valid = engine.verify("ed25519ph", **public, signatures=signatures)
        assert as_list(valid) == [index != place for index in range(3)]


@pytest.mark.parametrize("convert", KINDS)
def test_every_call_passes_a_null_on(engine, convert):
    scheme, secrets = "ecdsa-secp256k1", convert(with_null(SECRETS))
    due = engine.public_keys(scheme, SECRETS)
    keys = engine.public_keys(scheme, secrets)
    assert as_list(keys) == with_null(due)
    assert as_list(warpseal.ethereum_addresses(keys)) == with_null(warpseal.ethereum_addresses(due))
    shared = engine.agree("ecdh-secp256k1", SECRETS, keys)
    assert as_list(shared) == with_null(engine.agree("ecdh-secp256k1", SECRETS, due))
    signed = engine.sign(scheme, SECRETS, secrets, signature_format="recoverable")
    assert as_list(engine.recover(scheme, SECRETS, signed, hash="sha256")) == with_null(due)

    key = PrivateKey.generate("sm2")
    assert as_list(engine.decrypt("sm2", key, engine.encrypt("sm2", key, secrets))) == with_null(
        SECRETS
    )
    seeds = [secret * 2 for secret in SECRETS]
    public = convert(with_null(engine.public_keys("ml-kem-512", seeds)))
    ciphertexts, made = engine.encapsulate("ml-kem-512", public)
    assert [it is None for it in as_list(made)] == [False, True, False]
    assert as_list(engine.decapsulate("ml-kem-512", seeds, ciphertexts)) == as_list(made)


@pytest.mark.parametrize("convert", KINDS)
def test_a_column_may_have_only_nulls(engine, convert):
    nulls = convert([None, None])
    assert as_list(engine.sign("ed25519", KEY, nulls, encoding="hex")) == [None, None]
    assert as_list(engine.verify("ed25519", KEY, nulls, nulls)) == [False, False]
    assert as_list(engine.sign("rsa-pss", nulls, convert([b"a", b"b"]))) == [None, None]


@pytest.mark.parametrize(
    "column",
    [
        ["61", float("nan"), "62"],
        ["61", pd.NA, "62"],
        np.ma.array(["61", "zz", "62"], object, mask=[0, 1, 0]),
        np.array(["61", None, "62"], np.dtypes.StringDType(na_object=None)),
        duckdb.sql("SELECT unnest(['61', NULL, '62']) AS it").fetchnumpy()["it"],
        pa.array(["zz", "61", None, "62"])[1:],
        pa.DictionaryArray.from_arrays([0, 1, 2], ["61", None, "62"]),
        pa.Array.from_buffers(
            pa.string(), 3, [pa.py_buffer(b"\5"), *pa.array(["61", "zz", "62"]).buffers()[1:]]
        ),
        pl.Series(["61", None, "62"], dtype=pl.Object),
    ],
)
def test_each_way_of_writing_a_null(engine, column):
    due = with_null(engine.sign("ed25519", KEY, [b"a", b"", b"b"]))
    assert as_list(engine.sign("ed25519", KEY, column, encoding="hex")) == due


def test_a_failure_beside_a_null_still_raises(engine):
    with pytest.raises(errors.ItemError, match="1 of 3 failed; item 2") as caught:
        engine.public_keys("ed25519", [None, SECRETS[0], b"short"])
    assert list(caught.value.statuses) == [Status.NULL, Status.OK, Status.INVALID_PRIVATE_KEY]
    assert caught.value.values == [None, *engine.public_keys("ed25519", SECRETS[:1]), None]
    with pytest.raises(errors.InvalidInputError, match="3 inputs, but 2 keys"):
        engine.sign("ed25519", [None, SECRETS[0]], [b"a", None, b"c"])
    with pytest.raises(errors.InvalidInputError, match="2 inputs, but 1 keys"):
        engine.sign("ed25519", [None], [b"a", b"c"])


def test_a_null_among_keys_or_their_indices(engine):
    other = PrivateKey.generate("ed25519")
    due = [None, *engine.sign("ed25519", [KEY, other], [b"a"] * 2)]
    indices = [pd.Series([None, 0, 1], dtype="Int64"), *(it([None, 0, 1]) for it in KINDS)]
    for keys in [
        [None, KEY, other],
        pd.Series([None, KEY, other]),
        *(IndexedKeys([KEY, other], it) for it in indices),
    ]:
        assert engine.sign("ed25519", keys, [b"a"] * 3) == due


def test_a_server_gets_no_nulls(server, engine):
    with Client(server, "secret") as client:
        made = client.sign("ed25519", ["ed25519", None, "ed25519"], [None, b"b", b"c"])
        assert made == [None, None, *client.sign("ed25519", "ed25519", [b"c"])]
        assert client.sign("ed25519", "ed25519", [None]) == [None]
        assert client.verify("ed25519", "ed25519", [None], [None]) == [False]
        arguments = [b"c", None, b"c"], made[2:] * 3
        found = client.verify_with_versions(
            "ed25519", "ed25519", *arguments, key_version=[None, 1, 1]
        )
        assert (found.valid, list(found.versions)) == ([False, False, True], [0, 0, 1])
        public = client.key("ed25519").public_key
        assert client.verify("ed25519", [None, public, public], *arguments) == [False, False, True]


def test_a_null_stays_one_through_arithmetic(engine):
    curve = engine.arithmetic("p256")
    due = curve.hash_to_curve(b"tag", SECRETS)
    points, one = curve.hash_to_curve(b"tag", pa.array(with_null(SECRETS))), SECRETS[:1]
    products = curve.multiply(curve.scalars(one), points).read()
    assert products.to_pylist() == with_null(curve.multiply(curve.scalars(one), due).read())
    assert products.buffers()[1].to_pybytes()[65:130] == bytes(65)
    assert curve.multiply(curve.scalars([None]), due).read() == [None] * 3
    both = curve.multiply(curve.scalars(with_null(SECRETS, 0)), points).read()
    assert [it is None for it in both] == [True, True, False]


def test_a_null_is_in_no_intersection(engine):
    party = psi.Party(engine)
    request, secret = party.request(pd.Series([None, b"a", b"", b"b"], list("wxyz")))
    found = party.finish(secret, party.respond([b"b", None], request))
    assert (found.items.to_dict(), found.responder_size) == ({"z": b"b"}, 1)


def test_an_exchange_with_a_null_gives_no_key(engine):
    a, b = PrivateKey.generate("sm2"), PrivateKey.generate("sm2")
    initiator = sm2_exchange.Party(engine, a, b"").initiate(2)
    peers = sm2_exchange.Peers([None, b""], a.public_key())
    responder = sm2_exchange.Party(engine, b, b"B").respond(peers, initiator.points, 16)
    peers = sm2_exchange.Peers(b"B", b.public_key())
    agreed = initiator.finish(peers, responder.points, responder.confirmations, 16)
    assert list(agreed.statuses) == list(responder.statuses) == [Status.NULL, Status.OK]
    assert responder.finish(agreed.confirmations) == agreed.keys and agreed.keys[0] is None


def test_pandas_does_without_pyarrow(engine, monkeypatch):
    messages = pd.Series([b"a", None])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert engine.sign("ed25519", KEY, messages).tolist() == engine.sign(
        "ed25519", KEY, [b"a", None]
    )
