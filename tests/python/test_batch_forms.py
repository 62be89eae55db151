"""Keys and bytes in rows as other programs write them. `cryptography` gives the right values."""

import base64
from pathlib import Path
from typing import Any

import base58
import pytest
from batch_command import assert_fail, batch
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, mldsa, padding, rsa, utils
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

CURVES = {
    "p224": ec.SECP224R1(),
    "p256": ec.SECP256R1(),
    "p384": ec.SECP384R1(),
    "p521": ec.SECP521R1(),
    "secp256k1": ec.SECP256K1(),
    "brainpoolp256r1": ec.BrainpoolP256R1(),
}
SEED = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(range(32)))


def point(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def public_pem(key: Any) -> str:
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def private_pem(key: Any, encryption: Any = None) -> str:
    return key.private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, encryption or NoEncryption()
    ).decode()


def b58(data: bytes) -> str:
    return base58.b58encode(data).decode()


@pytest.mark.parametrize("name", CURVES)
def test_scalars_and_points_on_every_curve(build: Path, name: str) -> None:
    width = (CURVES[name].key_size + 7) // 8
    wide, short = (0x90 << CURVES[name].key_size - 8) + 1, (5 << 8 * width - 24) + 1
    forms = [(wide, wide.to_bytes(width + 1).hex()), (short, hex(short)), (short, f"0{short:x}")]
    keys = [ec.derive_private_key(scalar, CURVES[name]) for scalar, _ in forms]
    rows = [{"private_key": text} for _, text in forms]
    found = batch(build, f"pubkey --scheme ecdsa-{name}", rows).rows
    assert found == [{"public_key": point(key).hex()} for key in keys]
    wrong = ["01" + "11" * width, "11" * (width - 4)]
    assert_fail(
        build, f"pubkey --scheme ecdsa-{name}", [({"private_key": it}, "bytes") for it in wrong]
    )

    bare = point(keys[0])[1:].hex()
    r, s = utils.decode_dss_signature(keys[0].sign(b"a", ec.ECDSA(hashes.SHA256())))
    row = {"text": "a", "public_key": bare, "r": hex(r), "s": s.to_bytes(width + 1).hex()}
    assert batch(build, f"verify --scheme ecdsa-{name} --hash sha256", [row]).status == 0
    found = batch(build, f"agree --scheme ecdh-{name}", [rows[1] | {"peer_public_key": bare}]).rows
    assert found[0]["shared_secret"] == keys[1].exchange(ec.ECDH(), keys[0].public_key()).hex()


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize("scheme", ["ecdsa-p384", "ed25519", "rsa-pkcs1", "ml-dsa-44"])
def test_pem_in_a_cell_and_base64_in_lines(build: Path, scheme: str, as_csv: bool) -> None:
    make, how = {
        "ecdsa-p384": (
            lambda: ec.generate_private_key(ec.SECP384R1()),
            [ec.ECDSA(hashes.SHA384())],
        ),
        "ed25519": (ed25519.Ed25519PrivateKey.generate, []),
        "rsa-pkcs1": (
            lambda: rsa.generate_private_key(65537, 2048),
            [padding.PKCS1v15(), hashes.SHA256()],
        ),
        "ml-dsa-44": (mldsa.MLDSA44PrivateKey.generate, []),
    }[scheme]
    key, other, flags = make(), make(), f"--scheme {scheme} --encoding base64"
    lines, pem = base64.encodebytes(key.sign(b"a", *how)).decode(), public_pem(key)
    made = batch(build, f"sign {flags}", [{"text": "a", "private_key": private_pem(key)}]).rows
    rows = [
        {"signature": lines, "public_key": pem},
        {"signature": lines, "public_key": public_pem(other)},
        {"signature": lines.replace("\n", "\r\n"), "public_key": pem.replace("\n", "\\n")},
        {"signature": made[0]["signature"], "public_key": base64.b64encode(pem.encode()).decode()},
    ]
    found = batch(build, f"verify {flags}", [row | {"text": "a"} for row in rows], as_csv=as_csv)
    assert [(row["valid"], row.get("error")) for row in found.rows] == [
        (index != 1, None) for index in range(4)
    ]


def test_keys_that_do_not_fit_fail_and_are_not_quoted(build: Path) -> None:
    seed, public = SEED.private_bytes_raw(), SEED.public_key().public_bytes_raw()
    good = batch(
        build, "sign --scheme ed25519", [{"text": "", "private_key": (seed + public).hex()}]
    )
    assert good.rows == [{"text": "", "signature": SEED.sign(b"").hex()}]
    cases = [
        ((public + seed).hex(), "not the public key"),
        (seed[1:].hex(), "31 bytes"),
        (seed.hex()[1:], "odd number"),
        (public_pem(SEED), "other half"),
        (private_pem(ec.generate_private_key(ec.SECP256R1())), "a p256 key"),
        (private_pem(SEED, BestAvailableEncryption(b"a")), "encrypted"),
    ]
    rows = [({"text": "", "private_key": key}, cause) for key, cause in cases]
    assert_fail(build, "sign --scheme ed25519", rows)
    said = str(batch(build, "sign --scheme ed25519", [row for row, _ in rows]))
    assert not any(key[32:48] in said for key, _ in cases)


@pytest.mark.parametrize("as_csv", [False, True])
def test_solana_has_base58_and_its_messages_base64(build: Path, as_csv: bool) -> None:
    message, public = bytes(range(256)), SEED.public_key().public_bytes_raw()
    text, signature = base64.b64encode(message).decode(), b58(SEED.sign(message))
    row = {"signer": b58(public), "signature": signature, "message": text}
    verify = "verify --scheme ed25519 --column public_key=signer --encoding base58"
    assert batch(build, f"{verify} --encoding message=base64", [row], as_csv=as_csv).status == 0
    assert_fail(build, verify, [(row, "--encoding message=base64")])
    assert_fail(build, verify, [(row | {"message": "z" * 1_000_000}, "too long for base58")])

    flags = "--encoding message=base64 --encoding signature=base58 --encoding private_key=base58"
    keyed = {"message": text, "private_key": b58(SEED.private_bytes_raw() + public)}
    found = batch(build, f"sign --scheme ed25519 {flags}", [keyed], as_csv=as_csv).rows
    assert found == [{"message": text, "signature": signature}]


def test_encodings_that_cannot_be_followed_are_refused(build: Path) -> None:
    for flags, cause in [
        ("--encoding hex --encoding base64", "two encodings"),
        ("--encoding message=hex --encoding Message=base58", "two encodings for message"),
        ("--encoding text=base64", "no field that has one"),
        ("--encoding message=base32", "known: hex, base64, base58"),
    ]:
        status, _, notes = batch(build, f"verify --scheme ed25519 {flags}", [{}])
        assert status == 2 and cause in notes, notes

    key = batch(build, "pubkey --scheme sm2", [{"private_key": "07" * 32}]).rows[0]
    row = key | {"plaintext": "00" * 9000}
    assert_fail(build, "encrypt --scheme sm2 --encoding ciphertext=base58", [(row, "too long")])
