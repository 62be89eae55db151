"""ML-DSA and ML-KEM, beside `cryptography`."""

import numpy as np
import pytest
from cryptography.hazmat.primitives import serialization

import warpseal
from warpseal import PrivateKey, Status


def theirs(key):
    return serialization.load_pem_private_key(key.danger_to_pem(), None)


@pytest.mark.parametrize("scheme", ["ml-dsa-44", "ml-dsa-65", "ml-dsa-87"])
def test_signatures_pass_in_both_directions(engine, scheme):
    key = PrivateKey.generate(scheme)
    (signature,) = engine.sign(scheme, key, [b"text"], context=b"c")
    theirs(key).public_key().verify(signature, b"text", b"c")
    signatures = [theirs(key).sign(b"text", b"c")] * 3
    contexts = [b"c", b"", b"c" * 256]
    statuses = engine.diagnose(scheme, key, [b"text"] * 3, signatures, context=contexts)
    assert list(statuses) == [Status.OK, Status.INVALID_SIGNATURE, Status.CONTEXT_TOO_LONG]

    (signature,) = engine.sign(scheme, key, [bytes(64)], prehashed=True)
    theirs(key).public_key().verify_mu(signature, bytes(64))


@pytest.mark.parametrize("scheme", ["ml-kem-768", "ml-kem-1024"])
def test_secrets_agree_in_both_directions(engine, scheme):
    key = PrivateKey.generate(scheme)
    ciphertexts, secrets = engine.encapsulate(scheme, key.public_key(), 3)
    assert [theirs(key).decapsulate(it) for it in ciphertexts] == secrets
    assert len(set(secrets)) == 3
    secret, ciphertext = theirs(key).public_key().encapsulate()
    assert engine.decapsulate(scheme, key, [ciphertext]) == [secret]


def test_a_column_of_keys_gives_columns_of_its_kind(engine):
    seeds = np.arange(128, dtype=np.uint8).reshape(2, 64)
    ciphertexts, secrets = engine.encapsulate("ml-kem-512", engine.public_keys("ml-kem-512", seeds))
    assert (ciphertexts.shape, secrets.shape) == ((2, 768), (2, 32))
    assert (engine.decapsulate("ml-kem-512", seeds, ciphertexts) == secrets).all()


def test_a_server_decapsulates_what_its_public_key_encapsulated(server):
    with warpseal.Client(server, token="secret") as client:
        for key in ["ml-kem-768", client.key("ml-kem-768").public_key]:
            ciphertexts, secrets = client.encapsulate("ml-kem-768", key, 2)
            assert client.decapsulate("ml-kem-768", "ml-kem-768", ciphertexts) == secrets
