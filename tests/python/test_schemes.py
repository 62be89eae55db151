"""Every scheme, beside `cryptography` where that has it."""

import doctest
import hashlib
import pickle

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, x25519

import warpseal
from warpseal import IndexedKeys, PrivateKey, PublicKey, Status, errors

MESSAGES = [b"", b"one", b"x" * 3000, b"four", b"five"]
CURVES = {
    "p224": (ec.SECP224R1(), hashes.SHA224()),
    "p256": (ec.SECP256R1(), hashes.SHA256()),
    "p384": (ec.SECP384R1(), hashes.SHA384()),
    "p521": (ec.SECP521R1(), hashes.SHA512()),
    "secp256k1": (ec.SECP256K1(), hashes.SHA256()),
    "brainpoolp256r1": (ec.BrainpoolP256R1(), hashes.SHA256()),
}


@pytest.fixture(scope="module")
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.mark.parametrize(
    "module", [warpseal, warpseal.arithmetic, warpseal.psi, warpseal.sm2_exchange]
)
def test_the_examples_in_the_docstrings_hold(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("name", CURVES)
def test_ecdsa_and_ecdh_agree_with_cryptography(engine, name):
    curve, hash_ = CURVES[name]
    key, peer = ec.generate_private_key(curve), ec.generate_private_key(curve)
    scheme, algorithm = f"ecdsa-{name}", ec.ECDSA(hash_)
    ours = engine.sign(scheme, key, MESSAGES, signature_format="der")
    for message, signature in zip(MESSAGES, ours, strict=True):
        key.public_key().verify(signature, message, algorithm)

    theirs = [key.sign(message, algorithm) for message in MESSAGES]
    theirs[3] = theirs[4]
    valid = engine.verify(scheme, key.public_key(), MESSAGES, theirs, signature_format="der")
    assert valid == [True, True, True, False, True]

    point = PublicKey.from_cryptography(peer).to_bytes()
    assert engine.agree(f"ecdh-{name}", key, [point]) == [
        key.exchange(ec.ECDH(), peer.public_key())
    ]


def test_curve25519_agrees_with_cryptography(engine):
    key = ed25519.Ed25519PrivateKey.generate()
    assert engine.sign("ed25519", key, MESSAGES) == [key.sign(message) for message in MESSAGES]
    assert engine.public_keys("ed25519", [key.private_bytes_raw()]) == [
        key.public_key().public_bytes_raw()
    ]
    key, peer = x25519.X25519PrivateKey.generate(), x25519.X25519PrivateKey.generate().public_key()
    assert engine.agree("x25519", key, [peer.public_bytes_raw()]) == [key.exchange(peer)]


def test_rsa_agrees_with_cryptography(engine, rsa_key):
    key, sha256, sha384 = PrivateKey.from_cryptography(rsa_key), hashes.SHA256(), hashes.SHA384()
    assert engine.sign("rsa-pkcs1", key, [b"m"]) == [rsa_key.sign(b"m", padding.PKCS1v15(), sha256)]
    [made] = engine.sign("rsa-pss", key, [b"m"], hash="sha384", mgf1_hash="sha256", salt_length=7)
    rsa_key.public_key().verify(made, b"m", padding.PSS(padding.MGF1(sha256), 7), sha384)

    oaep, options = padding.OAEP(padding.MGF1(sha256), sha384, b"label"), {"oaep_label": b"label"}
    options |= {"hash": "sha384", "mgf1_hash": "sha256"}
    assert rsa_key.decrypt(engine.encrypt("rsa-oaep", key, [b"m"], **options)[0], oaep) == b"m"
    sealed = rsa_key.public_key().encrypt(b"m", oaep)
    assert engine.decrypt("rsa-oaep", key, [sealed], **options) == [b"m"]
    with pytest.raises(errors.UnsupportedError, match="Bleichenbacher"):
        engine.decrypt("rsa-pkcs1", key, [sealed])


@pytest.mark.parametrize(
    ("scheme", "key_type", "option"),
    [
        ("sm2", "sm2", "sm2_id"),
        ("eckcdsa-p224", "eckcdsa-p224", None),
        ("eckcdsa-p256", "eckcdsa-p256", None),
        ("bip340", "secp256k1", None),
        ("ed25519ph", "ed25519", "context"),
        ("ed25519ctx", "ed25519", "context"),
    ],
)
def test_the_other_signatures_cover_their_message_and_context(engine, scheme, key_type, option):
    key = PrivateKey.generate(key_type)
    signed = engine.sign(scheme, key, MESSAGES, **({option: b"a"} if option else {}))
    each = {option: [b"a", b"b", b"a", b"a", b"a"]} if option else {}
    valid = engine.verify(scheme, key.public_key(), [*MESSAGES[:4], b"5"], signed, **each)
    assert valid == [True, option is None, True, True, False]


def test_sm2_encrypts_and_secp256k1_recovers(engine):
    key = PrivateKey.generate("sm2")
    sealed = engine.encrypt("sm2", key.public_key(), MESSAGES[1:], ciphertext_format="der")
    assert sealed[0][0] == 0x30
    assert engine.decrypt("sm2", key, sealed, ciphertext_format="der") == MESSAGES[1:]

    key = PrivateKey.from_bytes("secp256k1", (1).to_bytes(32))
    signed = engine.sign("ecdsa-secp256k1", key, MESSAGES, signature_format="recoverable")
    addresses = warpseal.ethereum_addresses(
        engine.recover("ecdsa-secp256k1", MESSAGES, signed, hash="sha256")
    )
    assert {address.hex() for address in addresses} == {"7e5f4552091a69125d5dfcb7b8c2659029395bdf"}


def test_every_way_to_name_keys_signs_alike(engine):
    a, b = PrivateKey.generate("p256"), PrivateKey.generate("p256")
    keys, digests = [a, b, b, a, b], [hashlib.sha256(message).digest() for message in MESSAGES]
    due = [
        engine.sign("ecdsa-p256", key, [digest], prehashed=True, deterministic=True)[0]
        for key, digest in zip(keys, digests, strict=True)
    ]
    for way in (keys, IndexedKeys([a, b], [0, 1, 1, 0, 1]), [k.danger_to_bytes() for k in keys]):
        assert engine.sign("ECDSA-P-256", way, MESSAGES, deterministic=True) == due


def test_keys_are_read_and_written_and_a_private_one_does_not_leak(rsa_key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    locked = rsa_key.private_bytes(*form, serialization.BestAvailableEncryption(b"word"))
    for passphrase in (None, "wrong"):
        with pytest.raises(errors.PassphraseError):
            PrivateKey.parse(locked, passphrase)
    key = PrivateKey.parse(locked, "word")
    public = key.public_key()
    assert key.key_type == "rsa2048" and PublicKey.parse(key.danger_to_pem()) == public
    assert serialization.load_pem_public_key(public.to_pem()) == rsa_key.public_key()
    assert {PublicKey.parse(public.to_jwk()), pickle.loads(pickle.dumps(public))} == {public}

    key = PrivateKey.generate("p256")
    assert key.danger_to_bytes().hex() not in repr(key)
    with pytest.raises(TypeError, match="not pickled"):
        pickle.dumps(key)
    with pytest.raises(errors.InvalidKeyError, match="this is public"):
        PrivateKey.parse(public.to_der())


def test_a_failed_item_raises_and_the_others_are_kept(engine):
    key, peer = PrivateKey.generate("p256"), PrivateKey.generate("p256").public_key().to_bytes()
    with pytest.raises(errors.ItemError, match="1 of 2 failed; item 1: the public key") as caught:
        engine.agree("ecdh-p256", key, [peer, peer[:-1]])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.values == [*engine.agree("ecdh-p256", key, [peer]), None]
    assert list(error.statuses) == [Status.OK, Status.INVALID_PUBLIC_KEY]
    assert list(engine.diagnose("ecdsa-p256", key, [b""], [b"?"])) == [Status.MALFORMED_SIGNATURE]
    with pytest.raises(ValueError, match="use all"):
        bool(engine.verify("ecdsa-p256", key, [b""], [b"?"]))


def test_wrong_calls_name_their_cause(engine):
    key, invalid = PrivateKey.generate("p256"), errors.InvalidInputError
    for error, cause, arguments, options in [
        (invalid, "unknown scheme", ("ecdsa", key, [b""]), {}),
        (invalid, "cannot use a p256 key", ("ed25519", key, []), {}),
        (invalid, "this one is public", ("ecdsa-p256", key.public_key(), [b""]), {}),
        (invalid, "1 inputs, but 2 keys", ("ecdsa-p256", [key, key], [b""]), {}),
        (invalid, "one of the 1 keys", ("ecdsa-p256", IndexedKeys([key], [-1]), [b""]), {}),
        (TypeError, r"inputs\[1\] is str, not bytes; encode", ("ecdsa-p256", key, [b"", ""]), {}),
        (TypeError, "must be a list of bytes", ("ecdsa-p256", key, b"message"), {}),
        (TypeError, "only a Client", ("ecdsa-p256", "name", [b""]), {}),
        (TypeError, "no option 'digest'", ("ecdsa-p256", key, [b""]), {"digest": True}),
        (invalid, "sm2 takes no context", ("sm2", key, [b""]), {"context": b"x"}),
        (invalid, "takes messages", ("ed25519", key, [b""]), {"prehashed": True}),
        (errors.UnsupportedError, "sha1", ("ecdsa-p256", key, [b""]), {"hash": "sha1"}),
    ]:
        with pytest.raises(error, match=cause):
            engine.sign(*arguments, **options)
