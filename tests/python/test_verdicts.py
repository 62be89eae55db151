"""Stored keys through a rotation, their defaults, and what a failure says of its cause."""

import subprocess

import numpy as np
import pytest

from warpseal import Client, PrivateKey, errors


@pytest.fixture
def client(server):
    with Client(server, "secret") as client:
        yield client


@pytest.fixture
def manage(build, server):
    def manage(words):
        command = [build / "warpseal", "key", *words.split(), "--server", server]
        subprocess.run([*command, "--token", "secret"], check=True, capture_output=True)

    return manage


def test_signatures_verify_after_a_rotation_until_their_version_is_retired(client, engine, manage):
    manage("create rotating")
    messages = [b"m"] * 3
    signatures = client.sign("ecdsa-p256", "rotating", [b"m"])
    manage("rotate rotating")
    signatures += [*client.sign("ecdsa-p256", "rotating", [b"m"]), bytes(64)]

    def fitted(**options):
        valid, versions = client.verify_with_versions(
            "ecdsa-p256", "rotating", messages, signatures, **options
        )
        assert list(valid) == list(versions > 0)
        return versions.tolist()

    assert client.verify("ecdsa-p256", "rotating", messages, signatures) == [True, True, False]
    assert fitted() == [1, 2, 0]
    assert fitted(key_version=2) == [0, 2, 0]
    assert fitted(key_version=[0, 1, 1]) == [1, 0, 0]
    latest = client.key("rotating")
    assert not any(client.verify("ecdsa-p256", latest, [b"m"], signatures[:1]))
    assert all(client.verify("ecdsa-p256", latest, [b"m"], signatures[:1], key_version=0))
    with pytest.raises(TypeError, match="not a verdict"):
        bool(client.verify_with_versions("ecdsa-p256", "rotating", messages, signatures))
    old = client.sign("ecdsa-p256", "rotating", [b"m"], key_version=1)
    assert engine.verify("ecdsa-p256", client.key("rotating", 1), [b"m"], old) == [True]

    for key, version in [("rotating", 1.5), ("rotating", -1), ("rotating", [1, 2])]:
        with pytest.raises(errors.InvalidInputError):
            client.verify("ecdsa-p256", key, messages, signatures, key_version=version)
    with pytest.raises(errors.InvalidInputError, match="key_version"):
        engine.verify("ecdsa-p256", client.key("rotating"), [b"m"], old, key_version=1)

    manage("update rotating --min-version 2")
    assert fitted() == [0, 2, 0]
    with pytest.raises(errors.AccessError, match="retired"):
        fitted(key_version=1)


def test_ciphertexts_open_after_a_rotation_in_a_call_that_is_split(client, manage):
    manage("create cards --type sm2 --purpose decrypt")
    texts = [bytes([number]) * (3 << 20) for number in range(3)]
    sealed = client.encrypt("sm2", "cards", texts[:2])
    manage("rotate cards")
    sealed += client.encrypt("sm2", "cards", texts[2:])
    opened, versions = client.decrypt_with_versions("sm2", "cards", sealed)
    assert opened == texts and versions.tolist() == [1, 1, 2]


def test_each_key_has_its_own_default_hash_and_format(client, engine, manage):
    manage("create own --hash sha512 --signature-format der")
    names, messages = ["own", "p256"], [b"a", b"b"]
    signatures = client.sign("ecdsa-p256", names, messages)
    assert client.verify("ecdsa-p256", names, messages, signatures) == [True, True]
    own, plain = map(client.key, names)
    named = {"hash": "sha512", "signature_format": "der"}
    assert engine.verify("ecdsa-p256", own, [b"a"], signatures[:1], **named) == [True]
    assert engine.verify("ecdsa-p256", plain, [b"b"], signatures[1:]) == [True]
    assert client.verify("ecdsa-p256", "own", [b"a"], signatures[:1], hash="sha256") == [False]
    assert client.sign("ecdsa-p256", "own", np.zeros((1, 9), np.uint8)).dtype == object

    manage("create schnorr --type secp256k1 --scheme bip340 --hash sha256")
    signed = client.sign("bip340", "schnorr", [b"a"])
    assert engine.verify("bip340", client.key("schnorr"), [b"a"], signed, hash="sha256") == [True]


def test_zeros_are_no_ed25519_signature(client, engine):
    messages, keys, zeros = [bytes([it]) for it in range(32)], [bytes(32)] * 32, [bytes(64)] * 32
    for side in (engine, client):
        assert not any(side.verify("ed25519", keys, messages, zeros))
        assert any(side.verify("ed25519", keys, messages, zeros, ed25519_rule="cofactorless"))


def test_recovery_needs_its_hash_and_verifying_checks_its_id(engine):
    scheme, key = "ecdsa-secp256k1", PrivateKey.generate("secp256k1")
    options = {"hash": "eip191", "signature_format": "recoverable"}
    [signed] = engine.sign(scheme, key, [b"m"], **options)
    with pytest.raises(errors.InvalidInputError, match=r"eip191.*keccak256"):
        engine.recover(scheme, [b"m"], [signed])
    assert engine.recover(scheme, [b"m"], [signed], hash="eip191") == [key.public_key().to_bytes()]
    both = [signed, signed[:64] + bytes([signed[64] ^ 1])]
    assert engine.verify(scheme, key, [b"m"] * 2, both, **options) == [True, False]


def test_a_failure_says_what_was_assumed(engine, caplog):
    key = PrivateKey.generate("brainpoolp256r1")
    signed = engine.sign("ecdsa-bp256", key, [b"m"], hash="sha384")
    for _ in range(2):
        assert engine.verify("ecdsa-bp256", key, [b"m"], signed) == [False]
    assert caplog.text.count("the hash was taken to be sha256 (hash=") == 1

    key = PrivateKey.generate("sm2")
    sealed = engine.encrypt("sm2", key, [b"m"], ciphertext_format="c1c2c3")
    with pytest.raises(errors.ItemError, match="c1c2c3.*ciphertext_format="):
        engine.decrypt("sm2", key, sealed)
