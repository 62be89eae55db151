"""`batch` on Ethereum's transactions and signatures, which eth-account makes."""

import base64
import json
import random
from pathlib import Path

import pytest
import rlp
from batch_command import Row, assert_fail, batch, warpseal
from cryptography.hazmat.primitives import serialization as files
from cryptography.hazmat.primitives.asymmetric import ec
from eth_account import Account
from eth_account.datastructures import SignedTransaction
from eth_account.messages import encode_defunct
from eth_account.typed_transactions import TypedTransaction

RECOVER = "recover --scheme ecdsa-secp256k1"
ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
SIGNER = Account.from_key(b"\1" * 32)
STRANGER = Account.from_key(b"\2" * 32).address


def transaction(kind: int, draw: random.Random) -> SignedTransaction:
    fields: Row = {
        "nonce": draw.choice([0, 1, 127, 128, 2**40]),
        "gas": 21000,
        "value": draw.getrandbits(draw.choice([0, 7, 64, 256])),
        "data": draw.randbytes(draw.choice([0, 1, 20, 55, 56, 300, 70_000])),
        "chainId": draw.choice([1, 46, 47, 110, 137, 11155111, 2**53]),
    }
    if kind > 2 or draw.random() < 0.8:
        fields["to"] = STRANGER
    fields |= {"gasPrice": 10**9} if kind < 2 else {"maxFeePerGas": 9, "maxPriorityFeePerGas": 0}
    if kind == 0 and draw.random() < 0.3:
        del fields["chainId"]
    if kind > 0:
        access = {"address": STRANGER, "storageKeys": ["0x" + "00" * 32] * draw.randrange(3)}
        fields |= {"type": kind, "accessList": [access] * draw.randrange(3)}
    if kind == 3:
        fields |= {"maxFeePerBlobGas": 3, "blobVersionedHashes": ["0x01" + "ab" * 31]}
    if kind == 4:
        delegation = {"chainId": 0, "address": STRANGER, "nonce": 5}
        fields["authorizationList"] = [SIGNER.sign_authorization(delegation)]
    return Account.sign_transaction(fields, draw.randbytes(32))


def raw(kind: int, fields: list[object]) -> Row:
    return {"transaction": (bytes([kind] if kind else []) + rlp.encode(fields)).hex()}


@pytest.mark.parametrize("as_csv", [False, True])
def test_the_sender_of_every_type_is_found(build: Path, as_csv: bool) -> None:
    draw = random.Random(as_csv)
    signed = [transaction(index % 5, draw) for index in range(60)]
    rows = [
        {"hash": it.hash.to_0x_hex(), "transaction": it.raw_transaction.to_0x_hex()}
        for it in signed
        if not as_csv or len(it.raw_transaction) < 1000
    ]
    status, found, notes = batch(build, RECOVER, rows, as_csv=as_csv)
    assert status == 0, notes
    due = [Account.recover_transaction(row["transaction"]) for row in rows]
    assert [row["address"] for row in found] == due

    claims = [row | {"address": due[0]} for row in rows[:2]]
    assert [row["valid"] for row in batch(build, RECOVER, claims).rows] == [True, False]


def test_a_transaction_may_come_with_its_blobs(build: Path) -> None:
    signed = transaction(3, random.Random(3)).raw_transaction
    fields, blobs = rlp.decode(signed[1:]), [[bytes(1 << 17)], [bytes(48)], [bytes(48)]]
    rows = [raw(3, [fields, *blobs]), raw(3, [fields, 1, *blobs])]
    found = batch(build, RECOVER, rows).rows
    assert [row["address"] for row in found] == [Account.recover_transaction(signed)] * 2


def test_what_a_node_would_not_decode_fails(build: Path) -> None:
    draw = random.Random(4)
    old, new = (transaction(kind, draw) for kind in (0, 2))
    legacy, typed = rlp.decode(old.raw_transaction), rlp.decode(new.raw_transaction[1:])
    cases = [
        (raw(2, [*typed[:-3], 1 - new.v, new.r, ORDER - new.s]), "high s"),
        (raw(0, [*legacy[:-1], ORDER - old.s]), "high s"),
        (raw(2, [*typed[:-3], 27 + new.v, new.r, new.s]), "has a v"),
        (raw(0, [*legacy[:-3], 1, old.r, old.s]), "has a v"),
        (raw(2, typed[:-3]), "not signed"),
        (raw(0, [*legacy[:-3], 1, 0, 0]), "not signed"),
        (raw(0, [*legacy[:-2], 0, old.s]), "no key can be recovered"),
        (raw(1, typed), "canonical"),
        (raw(2, [*typed, 0]), "canonical"),
        (raw(2, [b"\0\1", *typed[1:]]), "canonical"),
        (raw(2, [*typed[:5], bytes(19), *typed[6:]]), "canonical"),
        (raw(2, [*typed[:8], [[bytes(20)]], *typed[9:]]), "canonical"),
        (raw(0x7E, typed), "type 0x7e"),
        ({"transaction": new.raw_transaction.hex() + "00"}, "to spare"),
        ({"transaction": new.hash.hex()}, "like an id"),
        ({"transaction": ""}, "cut short"),
    ]
    assert_fail(build, RECOVER, cases)


def test_a_transaction_vouches_for_nothing_else_in_its_row(build: Path) -> None:
    signed = transaction(2, random.Random(5))
    sender = Account.recover_transaction(signed.raw_transaction)
    row = {"transaction": signed.raw_transaction.hex(), "address": sender}
    digest = TypedTransaction.from_bytes(signed.raw_transaction).hash().hex()
    whole = row | {"digest": digest, "r": hex(signed.r), "s": hex(signed.s), "v": signed.v}
    labelled = [whole | {"transaction": label} for label in (signed.hash.hex(), "order 7")]
    assert batch(build, RECOVER, [whole, *labelled]).status == 0
    cases = [
        (row | {"text": "I claim"}, "--column text="),
        (whole | {"digest": "00" * 32}, "not the transaction's signing hash"),
        (whole | {"v": 1 - signed.v}, "not the transaction's"),
        (row | {"hash": "sha256"}, "keccak256"),
        (row | {"v": 1 - signed.v}, "v is not the transaction's"),
        (row | {"recovery_id": 1 - signed.v}, "recovery_id is not the transaction's"),
    ]
    text = row["transaction"]
    for damaged in (
        text[1:],
        text + "z",
        text[:100],
        base64.b64encode(signed.raw_transaction).decode(),
    ):
        cases.append((whole | {"transaction": damaged}, "--column transaction="))
    assert_fail(build, RECOVER, cases)
    assert batch(build, RECOVER, [row | {"v": signed.v}, row | {"v": "2.1"}]).status == 0
    mapped = f"{RECOVER} --column transaction=raw"
    assert_fail(build, mapped, [(whole | {"raw": "order 7"}, "transaction is not")])
    twice = json.dumps(labelled[1])[:-1] + ',"transaction":"8"}'
    assert b"there twice" in warpseal(build, f"batch {RECOVER}", twice.encode()).stdout
    above = warpseal(build, f"batch {RECOVER}", f"0x{text[:60]}\ntransaction\n{text}\n".encode())
    assert above.returncode == 2 and b"a row stands above" in above.stderr
    assert_fail(build, f"{RECOVER} --hash eip191", [(row, "--hash is eip191")])


@pytest.mark.parametrize("as_csv", [False, True])
def test_r_s_and_v_are_read_as_nodes_give_them(build: Path, as_csv: bool) -> None:
    rows = []
    for index in range(60):
        digest = bytes([index]) * 32
        signed = SIGNER.unsafe_sign_hash(digest)
        v = signed.v - 27 + [0, 27, 37, 309, 22310257][index % 5]
        parts = {"r": hex(signed.r), "s": f"{signed.s:x}", "v": hex(v) if index % 2 else v}
        rows.append({"digest": digest.hex(), "address": SIGNER.address} | parts)
    assert any(len(row["r"]) % 2 for row in rows)
    assert batch(build, RECOVER, rows, as_csv=as_csv).status == 0
    assert batch(build, f"{RECOVER} --encoding base64 --encoding digest=hex", rows).status == 0

    key = {"public_key": SIGNER._key_obj.public_key.to_hex()}
    rows = [rows[0] | key, rows[0] | key | {"v": 1 - rows[0]["v"]}, rows[0] | key | {"v": None}]
    found = batch(build, "verify --scheme ecdsa-secp256k1", rows, as_csv=as_csv).rows
    assert [row["valid"] for row in found] == [True, False, True]


def test_parts_that_are_in_doubt_fail_and_other_columns_of_their_names_pass(build: Path) -> None:
    signed = SIGNER.unsafe_sign_hash(bytes(32))
    plain = {"digest": "00" * 32, "address": SIGNER.address}
    row = plain | {"r": hex(signed.r), "s": hex(signed.s), "v": signed.v}
    whole = plain | {"signature": signed.signature.hex()}
    cases = [
        (row | {"r": signed.r}, "JSON number"),
        (row | {"r": str(signed.r)}, "not decimal"),
        (row | {"s": None}, "there is no s"),
        (row | {"v": None}, "there is no v"),
        (row | {"v": "1b"}, "after 0x"),
        (row | {"v": 29}, "v is 29"),
        (row | {"recovery_id": 28 - signed.v}, "--column v="),
        (row | whole | {"s": hex(signed.s + 1)}, "differ from signature"),
        (row | {"hash": "0x" + "ab" * 32}, "--column hash="),
    ]
    assert_fail(build, RECOVER, cases)
    others = [row | whole, whole | {"r": "1", "s": "2", "v": "2.1"}, cases[-1][0]]
    assert batch(build, f"{RECOVER} --column hash=", others).status == 0

    other = 55 - signed.v
    assert batch(build, RECOVER, [whole | {"v": 0}, whole | {"v": 1}]).status == 0
    verify, key = "verify --scheme ecdsa-secp256k1", SIGNER._key_obj.public_key.to_hex()
    for words in (RECOVER, verify):
        keyed = whole | {"public_key": key}
        assert batch(build, f"{words} --column v=y", [keyed | {"y": signed.v}]).status == 0
        cases = [(keyed | {"y": other}, "differ"), (keyed | {"y": "?"}, "whole number")]
        assert_fail(build, f"{words} --column v=y", cases)
        cases = [(keyed | {"a": "1", "b": "2"}, "differ"), (keyed | {"a": "?", "b": "2"}, "r is")]
        assert_fail(build, f"{words} --column r=a --column s=b", cases)

    export = [{"hash": "ab" * 32, "signing_hash": "00" * 32, "r": "1", "s": "2", "v": 0}]
    status, _, notes = batch(build, RECOVER, export, as_csv=True)
    assert status == 2 and "--column digest=" in notes and "--column hash=" in notes


def test_compact_signatures_are_read_and_written_only_on_request(
    build: Path, tmp_path: Path
) -> None:
    rows = []
    for text in map(str, range(8)):
        signed = SIGNER.sign_message(encode_defunct(text=text))
        compact = f"{signed.r:064x}{signed.s | (signed.v - 27) << 255:064x}"
        rows.append({"text": text, "signature": compact, "address": SIGNER.address})
    assert {row["signature"][64] >= "8" for row in rows} == {False, True}
    flags = "--scheme ecdsa-secp256k1 --hash eip191 --signature-format eip2098"
    assert batch(build, f"recover {flags}", rows).status == 0
    assert_fail(build, f"{RECOVER} --hash eip191", [(row, "eip2098") for row in rows])

    for row in rows:
        r, s = row["signature"][:64], row["signature"][64:]
        v, parts = 27 + (s >= "8"), {"r": r, "s": s}
        forms = [
            row | parts,
            row | parts | {"signature": None},
            row | parts | {"signature": None, "v": v},
        ]
        assert batch(build, f"recover {flags}", forms).status == 0
        assert_fail(build, f"recover {flags}", [(forms[2] | {"v": 55 - v}, "differ")])
        unflagged = batch(build, f"{RECOVER} --hash eip191", [row | {"v": v}]).rows[0]
        assert unflagged["valid"] if v == 27 else "eip2098" in unflagged["error"]

    keyed = [{"text": row["text"], "private_key": SIGNER.key.hex()} for row in rows]
    made = batch(build, f"sign {flags} --deterministic", keyed).rows
    assert [row["signature"] for row in made] == [row["signature"] for row in rows]
    key = {"public_key": SIGNER._key_obj.public_key.to_hex()}
    assert batch(build, f"verify {flags}", [row | key for row in made]).status == 0

    # `sign` and `verify` leave the conversion to the engine.
    private = ec.derive_private_key(int.from_bytes(SIGNER.key), ec.SECP256K1())
    form = files.Encoding.PEM, files.PrivateFormat.PKCS8, files.NoEncryption()
    (tmp_path / "key").write_bytes(private.private_bytes(*form))
    flags += f" --key {tmp_path}/key"
    for row in rows:
        text, due = row["text"].encode(), bytes.fromhex(row["signature"])
        assert warpseal(build, f"sign {flags} --deterministic -", text).stdout == due
        for flip, status in [(0, 0), (0x80, 1)]:
            (tmp_path / "sig").write_bytes(due[:32] + bytes([due[32] ^ flip]) + due[33:])
            done = warpseal(build, f"verify {flags} --signature {tmp_path}/sig -", text)
            assert done.returncode == status, done


@pytest.mark.parametrize("as_csv", [False, True])
def test_a_claim_that_is_named_must_be_there(build: Path, as_csv: bool) -> None:
    row = {"digest": "00" * 32, "signature": SIGNER.unsafe_sign_hash(bytes(32)).signature.hex()}
    for field in ("address", "public_key"):
        words = f"{RECOVER} --column {field}=signer"
        status, _, notes = batch(build, words, [row | {"from": STRANGER}], as_csv=as_csv)
        assert status == (2 if as_csv else 1) and f"correct --column {field}=" in notes, notes
        status, found, _ = batch(build, words, [row | {field: "taken"}], as_csv=as_csv)
        assert status == 0 and found[0][field] == "taken" and "signer" in found[0]
