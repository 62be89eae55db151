"""Ethereum's transactions and signatures in Python and on Ray's tables. eth-account makes them."""

import random
import sys

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
import rlp
from eth_account import Account
from eth_account.messages import defunct_hash_message, encode_defunct
from eth_account.typed_transactions import TypedTransaction
from kinds import KINDS, as_list
from test_batch_ethereum import ORDER, SIGNER, STRANGER, transaction

import warpseal
import warpseal.ray
from warpseal import Client, PrivateKey, Status, errors

pytestmark = pytest.mark.filterwarnings("ignore:(rows are invalid|some rows give no key)")

SCHEME = "ecdsa-secp256k1"
KEY = PrivateKey.from_bytes("secp256k1", SIGNER.key).public_key()
DRAW = random.Random(20)
SIGNED = [transaction(index % 5, DRAW) for index in range(20)]
RAW = [bytes(it.raw_transaction) for it in SIGNED]
SENDERS = [Account.recover_transaction(it) for it in RAW]

# Among these are both recovery ids, and an r whose hex has an odd number of digits.
TEXTS = [f"claim {number}" for number in range(40)]
DIGESTS = [bytes(defunct_hash_message(text=text)) for text in TEXTS]
PERSONAL = [SIGNER.sign_message(encode_defunct(text=text)) for text in TEXTS]
R, S, V = ([getattr(it, name) for it in PERSONAL] for name in "rsv")
WHOLE = [bytes(it.signature) for it in PERSONAL]


def senders(keys):
    return as_list(warpseal.ethereum_addresses(keys, checksum=True))


def in_hex(numbers):
    return [hex(number) for number in numbers]


@pytest.fixture
def on_table(engine, monkeypatch):
    """Gives the table that a worker of Ray would."""
    monkeypatch.setattr(warpseal.ray, "map_batches", lambda table, step, **_: step(engine, table))
    return lambda call, rows, **options: call(pa.table(rows), SCHEME, **options).to_pydict()


@pytest.mark.parametrize("convert", KINDS)
def test_the_sender_of_every_type_of_transaction(engine, convert):
    for raw in (RAW, ["0x" + it.hex() for it in RAW]):
        keys = engine.recover(SCHEME, transaction=convert([None, *raw]))
        assert senders(keys) == [None, *SENDERS]


def test_a_bad_transaction_fails_alone(engine):
    legacy = rlp.decode(RAW[0])
    high = rlp.encode([*legacy[:-1], ORDER - SIGNED[0].s])
    for bad, cause in [
        (high.hex(), "has a high s"),
        (SIGNED[0].hash.hex(), "has 32 bytes, like an id"),
        (RAW[1][:-1].hex(), "is cut short"),
        ("zz", "is not hex"),
    ]:
        with pytest.raises(errors.ItemError, match=rf"1 of 3 .*transaction\[2\] {cause}") as caught:
            engine.recover(SCHEME, transaction=[None, RAW[0].hex(), bad])
        assert senders(caught.value.values) == [None, SENDERS[0], None]
        assert caught.value.statuses[2] == Status.MALFORMED_SIGNATURE
    with pytest.raises(errors.InvalidInputError, match="hash is keccak256"):
        engine.recover(SCHEME, transaction=RAW, hash="sha256")
    with pytest.raises(TypeError, match="pass it alone"):
        engine.recover(SCHEME, DIGESTS, transaction=RAW)


def test_a_server_recovers_from_transactions(server):
    with Client(server, "secret") as client:
        assert senders(client.recover(SCHEME, transaction=[*RAW, None])) == [*SENDERS, None]


@pytest.mark.parametrize("convert", KINDS)
@pytest.mark.parametrize(
    "v",
    [V, [it - 27 for it in V], [it + 8 + 2 * 137 for it in V], in_hex(V), [str(it) for it in V]],
)
def test_r_s_and_v_as_nodes_give_them(engine, convert, v):
    assert {*V} == {27, 28} and any(len(it) % 2 for it in in_hex(R))
    parts = {"r": convert(in_hex(R)), "s": convert(in_hex(S)), "v": convert([None, *v[1:]])}
    keys = engine.recover(SCHEME, convert(DIGESTS), prehashed=True, **parts)
    assert senders(keys) == [None, *[SIGNER.address] * 39]
    valid = engine.verify(SCHEME, KEY, convert(TEXTS), hash="eip191", encoding="text", **parts)
    assert as_list(valid) == [False, *[True] * 39]


def test_the_other_forms_of_a_signature(engine):
    compact = [it.r.to_bytes(32) + (it.s | it.v - 27 << 255).to_bytes(32) for it in PERSONAL]
    for form in [
        {"r": R, "s": S, "v": V},
        {"r": pd.Series(R), "s": pd.Series(S), "recovery_id": pd.Series(V, dtype=float) - 27},
        {"r": [it[:32].lstrip(b"\0") for it in WHOLE], "s": [it[32:64] for it in WHOLE], "v": V},
        {"signatures": WHOLE},
        {"signatures": WHOLE, "v": pa.array(V).cast(pa.decimal128(38))},
        {"signatures": [it[:64] for it in WHOLE], "v": V},
        {"signatures": [it[:64] + bytes([it[64] + 10]) for it in WHOLE]},
        {"signatures": compact, "signature_format": "eip2098"},
        {"signatures": compact, "signature_format": "eip2098", "v": V},
    ]:
        assert {*senders(engine.recover(SCHEME, DIGESTS, prehashed=True, **form))} == {
            SIGNER.address
        }
    options = {"prehashed": True, "deterministic": True, "signature_format": "eip2098"}
    assert engine.sign(SCHEME, [SIGNER.key] * 40, DIGESTS, **options) == compact
    assert all(engine.verify(SCHEME, KEY, DIGESTS, r=R, s=S, prehashed=True))
    options = {"prehashed": True, "signature_format": "recoverable"}
    assert all(engine.verify(SCHEME, KEY, DIGESTS, WHOLE, **options))


@pytest.mark.filterwarnings("ignore:no item of")
def test_no_recovery_id_is_guessed(engine):
    arguments, other = (SCHEME, DIGESTS[:1]), [55 - V[0]]
    for form, cause in [
        ({"signatures": [WHOLE[0][:64]]}, 'signature_format="eip2098"'),
        ({"r": R[:1], "s": S[:1]}, "pass v="),
        ({"signatures": WHOLE[:1], "v": other}, "has another recovery id"),
        ({"r": R[:1], "s": S[:1], "v": ["1b"]}, "hex needs its 0x"),
        ({"r": R[:1], "s": S[:1], "v": [29]}, r"v\[0\] is not 0, 1, 27"),
        ({"r": R[:1], "s": S[:1], "v": [-27]}, r"v\[0\] is not"),
        ({"r": R[:1], "s": S[:1], "v": [27.5]}, r"v\[0\] is not"),
        ({"r": [str(R[0])], "s": S[:1], "v": V[:1]}, "hex, not decimal"),
        ({"r": [float(R[0])], "s": S[:1], "v": V[:1]}, r"r\[0\] is not hex"),
    ]:
        with pytest.raises(errors.ItemError, match=cause):
            engine.recover(*arguments, prehashed=True, **form)
    odd = V.index(28)
    compact = [R[odd].to_bytes(32) + (S[odd] | 1 << 255).to_bytes(32)]
    with pytest.raises(errors.ItemError, match='signature_format="eip2098" or "fixed"'):
        engine.recover(SCHEME, [DIGESTS[odd]], compact, v=[28], prehashed=True)
    parts = {"r": [R[odd]], "s": [compact[0][32:]], "v": [28], "signature_format": "eip2098"}
    assert senders(engine.recover(SCHEME, [DIGESTS[odd]], prehashed=True, **parts)) == [
        SIGNER.address
    ]
    valid = engine.verify(SCHEME, KEY, DIGESTS[:1], r=R[:1], s=S[:1], v=other, prehashed=True)
    assert valid == [False]
    for form in [{"r": R}, {"signatures": WHOLE, "r": R, "s": S}, {"r": R, "s": S, "v": WHOLE}, {}]:
        with pytest.raises(TypeError):
            engine.recover(SCHEME, DIGESTS, prehashed=True, **form)
    with pytest.raises(errors.InvalidInputError, match="40 r, but 1 s"):
        engine.recover(SCHEME, DIGESTS, r=R, s=S[:1], v=V, prehashed=True)


@pytest.mark.parametrize(
    "read", [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv, lambda it: duckdb.read_csv(str(it))]
)
def test_an_export_as_each_library_reads_it(engine, tmp_path, read):
    columns = {"digest": ["0x" + it.hex() for it in DIGESTS], "r": in_hex(R), "s": in_hex(S)}
    pd.DataFrame(columns | {"v": [None, *in_hex(V[1:])]}).to_csv(tmp_path / "export.csv")
    rows = read(tmp_path / "export.csv")
    parts = {name: rows[name] for name in "rsv"}
    keys = engine.recover(SCHEME, rows["digest"], prehashed=True, encoding="hex", **parts)
    assert senders(keys) == [None, *[SIGNER.address] * 39]


@pytest.mark.parametrize("convert", KINDS[1:])
def test_no_form_costs_python_work_for_each_item(engine, convert):
    def lines_run(times):
        columns = [RAW[1].hex()], DIGESTS[:1], in_hex(R[:1]), in_hex(S[:1]), V[:1]
        raw, digests, r, s, v = (convert([None] + it * times) for it in columns)
        lines = []

        def trace(frame, event, argument):
            lines.append(event)
            return trace

        sys.settrace(trace)
        warpseal.ethereum_addresses(engine.recover(SCHEME, transaction=raw), checksum=True)
        engine.recover(SCHEME, digests, r=r, s=s, v=v, prehashed=True)
        sys.settrace(None)
        return len(lines)

    lines_run(10)
    assert lines_run(300) - lines_run(10) < 100


def test_ray_adds_the_senders_of_transactions(on_table):
    rows = {"hash": [it.hash.hex() for it in SIGNED[:4]], "transaction": [*RAW[:2], b"?", None]}
    with pytest.warns(RuntimeWarning, match=r"some rows give no key.*transaction\[2\]"):
        found = on_table(warpseal.ray.recover, rows | {"valid": [True] * 4})
    assert found["address"] == senders(found["public_key"]) == [*SENDERS[:2], None, None]
    assert "valid" not in found
    assert on_table(warpseal.ray.recover, pa.table(rows).slice(0, 0))["address"] == []


def test_ray_judges_a_claim_and_leaves_it_as_it_is(on_table):
    claims = [SENDERS[0].lower(), STRANGER, None, "?", "0x" + "00" * 20]
    rows = {"raw": [it.hex() for it in RAW[:4]] + ["00"], "from": claims}
    found = on_table(warpseal.ray.recover, rows, transaction="raw", address="from")
    assert (found["from"], found["valid"]) == (claims, [True, False, False, False, False])

    point = KEY.to_bytes()
    keys = [point, point[1:], bytes([2 + point[-1] % 2]) + point[1:33], point[:-1] + b"?", None]
    rows = {"message": TEXTS[:5], "signature": WHOLE[:5], "public_key": keys}
    found = on_table(warpseal.ray.recover, rows, hash="eip191", encoding={"message": "text"})
    assert found["valid"] == [True, True, True, False, False]


def test_ray_confirms_no_text_that_was_not_signed(on_table):
    rows = {"transaction": RAW[:2], "address": SENDERS[:2], "text": ["I owe you", None]}
    assert on_table(warpseal.ray.recover, rows)["valid"] == [False, True]
    rows = {"digest": DIGESTS[:2], "signature": WHOLE[:2], "text": [TEXTS[0], "I owe you"]}
    found = on_table(warpseal.ray.recover, rows, inputs="digest", prehashed=True, hash="eip191")
    assert found["address"] == [SIGNER.address, None]


def test_ray_lets_no_column_contradict_a_transaction(on_table):
    signed, other = SIGNED[2], SIGNED[7]
    rows = {"transaction": [RAW[2]] * 3 + [None], "address": [SENDERS[2]] * 4}
    pair = signed.r.to_bytes(32) + signed.s.to_bytes(32)
    digest = TypedTransaction.from_bytes(signed.raw_transaction).hash()
    for shown in [
        {"v": [signed.v + 27, 1 - signed.v]},
        {"recovery_id": [signed.v, 1 - signed.v]},
        {"r": in_hex([signed.r, other.r]), "s": in_hex([signed.s] * 2)},
        {"signature": [pair.hex(), (pair + bytes([28 - signed.v])).hex()]},
        {"digest": [digest, bytes(32)]},
    ]:
        columns = {name: [*it, None, it[0]] for name, it in shown.items()}
        assert on_table(warpseal.ray.recover, rows | columns)["valid"] == [True, False, True, False]
    with pytest.raises(errors.InvalidInputError, match="address= names none"):
        on_table(warpseal.ray.recover, {"transaction": RAW, "from": SENDERS}, address="form")


def test_ray_reads_r_s_v_and_hash(on_table):
    v = [V[0], 55 - V[1], V[2], V[3]]
    rows = {"message": TEXTS[:4], "r": in_hex(R[:4]), "s": in_hex(S[:4]), "v": in_hex(v)}
    rows |= {"hash": ["eip191", "eip191", None, "none"], "address": [SIGNER.address] * 4}
    due = [True, False, False, False]
    assert on_table(warpseal.ray.recover, rows, encoding="text")["valid"] == due
    assert on_table(warpseal.ray.verify, rows, key=KEY, encoding="text")["valid"] == due

    rows["hash"] = [it.hash.hex() for it in SIGNED[:4]]
    options = {"encoding": "text", "hash": "eip191"}
    with pytest.raises(errors.InvalidInputError, match=r'ignore=\["hash"\]'):
        on_table(warpseal.ray.recover, rows, **options)
    found = on_table(warpseal.ray.recover, rows, ignore=["hash"], **options)
    assert found["valid"] == [True, False, True, True]


def test_beside_a_signature_r_and_s_must_be_its_own_or_something_else(on_table):
    rows = {
        "message": [it.encode() for it in TEXTS[:3]],
        "signature": [it[:64] for it in WHOLE[:3]],
    }
    rows |= {"r": [hex(R[0]), hex(R[0]), "red"], "s": [hex(S[0]), hex(S[0]), "7"], "v": [5] * 3}
    found = on_table(warpseal.ray.verify, rows, key=KEY, hash="eip191")
    assert found["valid"] == [True, False, True]
