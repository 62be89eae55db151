"""What `warpseal.ray.verify` makes of a table's columns. Ray itself is too slow to start for each."""

import hashlib

import pyarrow as pa
import pytest

import warpseal.ray
from warpseal import PrivateKey, errors

pytestmark = pytest.mark.filterwarnings("ignore:rows are invalid")

KEY = PrivateKey.generate("p256")


@pytest.fixture
def verify(engine, monkeypatch):
    """Gives the table that a worker would."""
    monkeypatch.setattr(warpseal.ray, "map_batches", lambda table, step, **_: step(engine, table))

    def run(columns, scheme="ecdsa-p256", key=KEY, **options):
        key = key if isinstance(key, str) else key.public_key()
        return warpseal.ray.verify(pa.table(columns), scheme, key=key, **options).to_pydict()

    return run


def test_a_row_may_name_its_hash_unless_the_caller_named_another(engine, verify):
    signed = [engine.sign("ecdsa-p256", KEY, [b"a"], hash=it)[0] for it in ("sha256", "sha384")]
    rows = {
        "message": [b"a"] * 6,
        "signature": [signed[0], signed[1], signed[0], signed[0], signed[0], signed[0]],
        "hash": ["sha256", "SHA-384", "sha384", "md5", None, ""],
    }
    assert verify(rows)["valid"] == [True, True, False, False, True, True]
    with pytest.warns(RuntimeWarning, match="column 'hash'.*ignore="):
        assert verify(rows, hash="sha256")["valid"] == [True, False, False, False, True, True]
    assert verify(rows, ignore=["hash"])["valid"] == [True, False, True, True, True, True]
    for other in ([1] * 6, [hashlib.sha256().hexdigest()] * 6):
        with pytest.raises(errors.InvalidInputError, match=r'ignore=\["hash"\]'):
            verify(rows | {"hash": other})


@pytest.mark.parametrize(("hash_", "size"), [("none", 32), ("sha1", 20)])
def test_only_the_caller_may_choose_a_weak_hash(engine, verify, hash_, size):
    digest = b"d" * size
    signed = engine.sign("ecdsa-p256", KEY, [digest], prehashed=True, hash="none")
    rows = {"digest": [digest], "signature": signed, "hash": [hash_]}
    assert verify(rows, inputs="digest", prehashed=True)["valid"] == [False]
    assert verify(rows, inputs="digest", prehashed=True, hash=hash_)["valid"] == [True]


def test_a_message_beside_what_is_verified_must_be_signed_too(engine, verify):
    rows = {
        "digest": [hashlib.sha256(b"a").digest()] * 4,
        "message": [b"a", b"b", None, b"a"],
        "text": ["a", "a", None, "b"],
        "signature": engine.sign("ecdsa-p256", KEY, [b"a"] * 4),
    }
    assert verify(rows, inputs="digest", prehashed=True)["valid"] == [True, False, True, False]
    assert verify(rows)["valid"] == [True, False, False, False]
    assert verify(rows, ignore=["text"])["valid"] == [True, False, False, True]


def test_a_public_key_beside_the_callers_must_be_that_key(engine, verify):
    raw, other = KEY.public_key().to_bytes(), PrivateKey.generate("p256").public_key().to_bytes()
    compressed = bytes([2 + raw[-1] % 2]) + raw[1:33]
    keys = [raw.hex(), compressed.hex(), None, other.hex(), "?", "00"]
    signed = engine.sign("ecdsa-p256", KEY, [b"a"] * 6)
    rows = {"message": [b"a"] * 6, "signature": signed, "public_key": keys}
    assert verify(rows, encoding="hex")["valid"] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("scheme", "key_type", "name"), [("sm2", "sm2", "sm2_id"), ("ed25519ph", "ed25519", "context")]
)
def test_a_row_may_have_its_own_context(engine, verify, scheme, key_type, name):
    key = PrivateKey.generate(key_type)
    [usual], [own] = (
        engine.sign(scheme, key, [b"a"]),
        engine.sign(scheme, key, [b"a"], **{name: b"c"}),
    )
    rows = {
        "message": [b"a"] * 5,
        "signature": [usual, own, usual, own, own],
        name: [None, b"c", b"c", b"d", None],
    }
    assert verify(rows, scheme, key)["valid"] == [True, True, False, False, False]
    assert verify(rows, scheme, key, **{name: b"c"})["valid"] == [False, True, False, False, True]
    with pytest.raises(TypeError, match="bytes for all rows"):
        verify(rows, scheme, key, **{name: [b"c"] * 5})


def test_a_row_may_have_its_own_padding(engine, verify):
    key = PrivateKey.generate("rsa2048")
    signed = engine.sign("rsa-pss", key, [b"a"] * 4, mgf1_hash="sha384", salt_length=0)
    rows = {
        "message": [b"a"] * 4,
        "signature": signed,
        "mgf1_hash": pa.array(["sha384", "sha384", None, "sha384"]).dictionary_encode(),
        "salt_length": [0.0, 20.0, 0.0, None],
    }
    assert verify(rows, "rsa-pss", key)["valid"] == [True, False, False, True]
    assert verify(rows, "rsa-pss", key, salt_length=0)["valid"] == [True, False, False, True]
    assert verify(rows, "rsa-pss", key, mgf1_hash="sha256")["valid"] == [False] * 4


def test_a_salt_as_long_as_the_digest_follows_the_hash_in_force(engine, verify):
    key = PrivateKey.generate("rsa2048")
    signed = engine.sign("rsa-pss", key, [b"a"] * 2, hash="sha512")
    rows = {"message": [b"a"] * 2, "signature": signed, "salt_length": [32, 64]}
    by_caller = verify(rows, "rsa-pss", key, hash="sha512", salt_length="digest")
    by_rows = verify(rows | {"hash": ["sha512"] * 2}, "rsa-pss", key, salt_length="digest")
    assert by_caller["valid"] == by_rows["valid"] == [False, True]


def test_strings_need_an_encoding_by_column_or_by_argument(engine, verify):
    [made] = engine.sign("ecdsa-p256", KEY, [b"cafe"])
    rows = {
        "body": ["cafe"],
        "signature": [made.hex()],
        "from": [KEY.public_key().to_bytes().hex()],
    }
    names = {"key": "from", "inputs": "body"}
    with pytest.raises(TypeError, match="encoding="):
        verify(rows, **names)
    assert verify(rows, **names, encoding="hex")["valid"] == [False]
    for encoding in [
        {"body": "text", "signature": "hex", "from": "hex"},
        {"inputs": "text", "signatures": "hex", "key": "hex"},
    ]:
        assert verify(rows, **names, encoding=encoding)["valid"] == [True]


def test_only_earlier_verdicts_are_replaced(verify):
    rows = {"message": [b"a"], "signature": [b"?"]}
    assert verify(rows | {"valid": [True]}) == rows | {"valid": [False]}
    dated = rows | {"valid": ["until May"]}
    with pytest.raises(errors.InvalidInputError, match="output="):
        verify(dated)
    assert verify(dated, output="ok") == dated | {"ok": [False]}
    with pytest.raises(errors.InvalidInputError, match="would replace 'message'"):
        verify(rows, output="message")
    with pytest.raises(errors.InvalidInputError, match="key= names none of"):
        verify(rows, key="public_key")
    assert verify(pa.table(rows).slice(0, 0))["valid"] == []


def test_a_wrong_recovery_id_is_invalid(engine, verify):
    scheme, key = "ecdsa-secp256k1", PrivateKey.generate("secp256k1")
    [signed] = engine.sign(scheme, key, [b"a"], signature_format="recoverable")
    ids = [signed[64], signed[64] + 27, None, signed[64] ^ 1, 99]
    rows = {"message": [b"a"] * 5, "signature": [signed[:64].hex()] * 5, "recovery_id": ids}
    assert verify(rows, scheme, key, encoding="hex")["valid"] == [True, True, True, False, False]
