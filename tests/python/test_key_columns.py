"""Columns of keys and strings as other programs write them."""

import base64
import pickle
import random

import base58
import pyarrow as pa
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as files
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from kinds import KINDS, as_list

import warpseal
import warpseal.ray
from warpseal import PrivateKey, Status, errors

SPKI, PKCS8 = files.PublicFormat.SubjectPublicKeyInfo, files.PrivateFormat.PKCS8
PEM_AND_DER = files.Encoding.PEM, files.Encoding.DER


@pytest.mark.parametrize("convert", KINDS)
def test_an_export_of_solana(engine, convert):
    draw = random.Random(1)
    keys = [ed25519.Ed25519PrivateKey.from_private_bytes(draw.randbytes(32)) for _ in range(3)]
    messages = [draw.randbytes(200) for _ in keys]
    signers = [base58.b58encode(it.public_key().public_bytes_raw()).decode() for it in keys]
    signed = [
        base58.b58encode(key.sign(it)).decode() for key, it in zip(keys, messages, strict=True)
    ]
    texts = convert([base64.encodebytes(it).decode() for it in messages])
    encoding = {"public_key": "base58", "signature": "base58", "message": "base64"}
    claimed = convert([signed[0], signed[0], "0OIl"])
    valid = engine.verify("ed25519", convert(signers), texts, claimed, encoding=encoding)
    assert as_list(valid) == [True, False, False]

    pairs = [it.private_bytes_raw() + it.public_key().public_bytes_raw() for it in keys]
    secrets = convert([base58.b58encode(it).decode() for it in pairs])
    made = engine.sign("ed25519", secrets, texts, encoding={"key": "base58", "inputs": "base64"})
    assert as_list(warpseal.encode(made, "base58")) == signed


@pytest.mark.parametrize("convert", KINDS)
@pytest.mark.parametrize(
    ("encoding", "write"),
    [
        ("hex", lambda it: it.hex().encode()),
        ("base64", base64.b64encode),
        ("base58", base58.b58encode),
    ],
)
def test_columns_go_to_strings_and_back(convert, encoding, write):
    items = [b"\0\0a", b"", None, bytes(range(256))]
    strings = warpseal.encode(convert(items), encoding)
    assert as_list(strings) == [None if it is None else write(it).decode() for it in items]
    assert as_list(warpseal.decode(strings, encoding)) == items


def test_a_long_column_keeps_its_order_and_names_its_first_fault():
    items = [number.to_bytes(number % 5 + 2) for number in range(20_000)]
    strings = [it.hex() for it in items]
    assert warpseal.decode(strings, "hex") == items
    strings[9000] = strings[19_000] = "?"
    with pytest.raises(errors.InvalidInputError, match=r"items\[9000\] is not hex"):
        warpseal.decode(strings, "hex")
    for call, item in [(warpseal.encode, bytes(1 << 20)), (warpseal.decode, "2" * (1 << 20))]:
        with pytest.raises(errors.InvalidInputError, match="too long for base58"):
            call([item], "base58")


@pytest.mark.parametrize(
    ("name", "curve"),
    [("p256", ec.SECP256R1()), ("p521", ec.SECP521R1()), ("secp256k1", ec.SECP256K1())],
)
def test_each_form_of_a_key_on_a_curve(engine, name, curve):
    width, scheme = (curve.key_size + 7) // 8, f"ecdsa-{name}"
    scalar = 0x0123 << 8 * (width - 3)
    key = ec.derive_private_key(scalar, curve)
    public = key.public_key()
    point = public.public_bytes(files.Encoding.X962, files.PublicFormat.UncompressedPoint)
    pem, der = (key.private_bytes(it, PKCS8, files.NoEncryption()) for it in PEM_AND_DER)
    secrets = [*(scalar.to_bytes(width + more) for more in (-1, 0, 1)), pem, der]
    assert engine.public_keys(scheme, secrets) == [point] * 5
    assert engine.public_keys(scheme, [hex(scalar), pem.decode()], encoding="hex") == [point] * 2

    points = [point, point[1:], *(public.public_bytes(it, SPKI) for it in PEM_AND_DER)]
    signed = [key.sign(b"a", ec.ECDSA(hashes.SHA256()))] * 4
    options = {"hash": "sha256", "signature_format": "der"}
    for keys in (points, points[1:2] * 4, [points[2].decode().replace("\n", "\r\n")] * 4):
        assert engine.verify(scheme, keys, [b"a"] * 4, signed, **options) == [True] * 4
    assert engine.agree(f"ecdh-{name}", key, points) == [key.exchange(ec.ECDH(), public)] * 4


def test_pem_of_rsa_in_a_column(engine):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.public_key().public_bytes(files.Encoding.PEM, SPKI).decode()
    signed = [key.sign(b"a", padding.PKCS1v15(), hashes.SHA256())] * 3
    valid = engine.verify("rsa-pkcs1", [pem, pem, None], ["a", "b", "a"], signed, encoding="text")
    assert valid == [True, False, False]


def test_a_key_of_no_known_form_fails_alone_and_is_not_quoted(engine):
    seed, other = b"\7" * 32, PrivateKey.generate("p256").danger_to_pem()
    [public] = engine.public_keys("ed25519", [seed])
    for bad, cause in [(seed * 2, "last 32 are not the public key"), (other, "is a p256 key")]:
        with pytest.raises(errors.ItemError, match=rf"private_keys\[1\] .*{cause}") as caught:
            engine.public_keys("ed25519", [seed + public, bad])
        assert list(caught.value.statuses) == [Status.OK, Status.INVALID_PRIVATE_KEY]
        assert caught.value.values == [public, None] and "0707" not in str(caught.value)


def test_a_table_may_claim_the_callers_key_in_any_form(engine, monkeypatch):
    monkeypatch.setattr(warpseal.ray, "map_batches", lambda table, step, **_: step(engine, table))
    # NumPy would cut off a zero at the end.
    keys = (PrivateKey.from_bytes("p256", it.to_bytes(32)) for it in range(1, 9999))
    key, other = next(it for it in keys if it.public_key().to_bytes()[-1] == 0), next(keys)
    public = key.public_key()
    claims = [public.to_pem(), public.to_der(), public.to_bytes()[1:], other.public_key().to_pem()]
    signed = engine.sign("ecdsa-p256", key, [b"a"] * 4)
    table = pa.table({"message": [b"a"] * 4, "signature": signed, "public_key": claims})
    with pytest.warns(RuntimeWarning, match="is not the caller's key"):
        found = warpseal.ray.verify(table, "ecdsa-p256", key=public)
    assert found["valid"].to_pylist() == [True, True, True, False]


@pytest.mark.parametrize(
    "key_type", ["p224", "eckcdsa-p256", "sm2", "ed25519", "x25519", "rsa2048", "ml-kem-512"]
)
def test_a_public_key_reaches_a_worker_as_it_is(key_type):
    public = PrivateKey.generate(key_type).public_key()
    copy = pickle.loads(pickle.dumps(public))
    assert (copy.key_type, copy.to_bytes()) == (key_type, public.to_bytes())
