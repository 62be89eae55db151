"""Against a server."""

import base64
import multiprocessing
import socket

import numpy as np
import pandas as pd
import pytest

from warpseal import Client, IndexedKeys, PrivateKey, StoredKey, errors


@pytest.fixture
def client(server):
    with Client(server, "secret") as client:
        yield client


@pytest.mark.parametrize(
    ("scheme", "name"),
    [("ecdsa-p256", "p256"), ("ed25519", "ed25519"), ("sm2", "sm2"), ("rsa-pss", "rsa2048")],
)
def test_a_server_signs_and_both_sides_verify(client, engine, scheme, name):
    key, signatures = client.key(name), client.sign(scheme, name, [b"a", b"b"])
    assert key.version == 1
    for side, its_key in [(engine, key), (client, key), (client, key.public_key)]:
        assert side.verify(scheme, its_key, [b"a", b"c"], signatures) == [True, False]


def test_a_server_agrees_decrypts_and_recovers(client, engine):
    own, theirs = PrivateKey.generate("x25519"), client.key("x25519-agree").public_key.to_bytes()
    shared = client.agree("x25519", "x25519-agree", [own.public_key().to_bytes()])
    assert shared == engine.agree("x25519", own, [theirs])
    sealed = client.encrypt("sm2", client.key("sm2-decrypt").public_key, [b"text"])
    assert client.decrypt("sm2", "sm2-decrypt", sealed) == [b"text"]
    signed = client.sign("ecdsa-secp256k1", "secp256k1", [b"m"], signature_format="recoverable")
    due = client.key("secp256k1").public_key.to_bytes()
    assert client.recover("ecdsa-secp256k1", [b"m"], signed, hash="sha256") == [due]


def test_calls_past_the_limits_of_a_frame_are_split(client, engine):
    long = [bytes([number]) * (3 << 20) for number in range(7)]
    signatures = client.sign("ed25519", IndexedKeys(["ed25519"], [0] * 7), long)
    assert all(engine.verify("ed25519", client.key("ed25519"), long, signatures))

    digests, signatures = np.ones((70_000, 32), np.uint8), np.zeros((70_000, 64), np.uint8)
    signatures[-1:] = client.sign("ecdsa-p256", "p256", digests[-1:], prehashed=True)
    valid = client.verify(
        "ecdsa-p256", ("p256 " * 70_000).split(), digests, signatures, prehashed=True
    )
    assert np.flatnonzero(valid).tolist() == [69_999]


def test_refusals_have_their_own_exceptions(server, client):
    with pytest.raises(errors.AccessError) as caught:
        Client(server, "wrong")
    assert caught.value.code == "unauthenticated"
    with pytest.raises(errors.UnknownKeyError):
        client.sign("ecdsa-p256", "missing", [b""])
    with pytest.raises(errors.UnknownKeyError):
        client.key("p256", version=2)
    key = PrivateKey.generate("p256")
    for private in (key, [key.danger_to_bytes()]):
        with pytest.raises(errors.InvalidInputError, match="not sent to a server"):
            client.sign("ecdsa-p256", private, [b""])
    with pytest.raises(errors.InvalidInputError, match="a key name is"):
        client.sign("ecdsa-p256", key.danger_to_pem().decode(), [b""])
    with pytest.raises(errors.InvalidInputError, match="cannot use a p256 key"):
        client.verify("ecdsa-secp256k1", key.public_key(), [b""], [b""])
    with socket.socket() as closed, pytest.raises(ConnectionError):
        closed.bind(("127.0.0.1", 0))
        Client(f"127.0.0.1:{closed.getsockname()[1]}", "secret")


SECRET = bytes.fromhex("fbefbe" * 10 + "6162")


@pytest.mark.parametrize(
    "text",
    [
        SECRET.hex(),
        SECRET[:28].hex().upper(),
        "0x" + SECRET.hex(),
        "ed25519-priv-0x" + SECRET.hex(),
        SECRET.hex("-"),
        str(int.from_bytes(SECRET)),
        base64.urlsafe_b64encode(SECRET).decode().rstrip("="),
        base64.urlsafe_b64encode(bytes(range(228, 256))).decode().rstrip("="),
        "key-" * 10 + "abc",
        base64.urlsafe_b64encode(bytes(32)).decode().rstrip("="),
        "5Kb8kLf9zgWQnogidDA76MzPL6TsZZY36hWXMssSzNyd",
    ],
)
def test_a_string_that_could_be_a_private_key_is_sent_only_when_it_is_called_a_name(client, text):
    for key in (text, ["p256", text], IndexedKeys([text], [0, 0])):
        with pytest.raises(errors.InvalidInputError, match=r"client\.key\(name\)") as caught:
            client.sign("ecdsa-p256", key, [b"a", b"b"])
        assert text not in str(caught.value)
    # Only the server can say so.
    with pytest.raises(errors.UnknownKeyError):
        client.key(text)
    with pytest.raises(errors.UnknownKeyError):
        client.sign("ecdsa-p256", StoredKey(text, 1, client.key("p256").public_key), [b"a"])


@pytest.mark.parametrize(
    "name",
    [
        "payments-production-eu-west-1-signing-key-of-the-second-quarter",
        "123e4567-e89b-12d3-a456-426614174000",
        "0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf",
        "PaymentsSigningKey",
    ],
)
def test_usual_names_are_sent(client, name):
    with pytest.raises(errors.UnknownKeyError):
        client.sign("ecdsa-p256", name, [b"a"])


def test_strings_are_names_unless_they_are_said_to_be_keys(client):
    texts, public = pd.Series(["a", "b"], [7, 3]), client.key("p256").public_key.to_bytes().hex()
    signatures = client.sign("ecdsa-p256", ["p256", "p256"], texts, encoding="text")
    encoding = {"inputs": "text", "key": "hex"}
    valid = client.verify("ecdsa-p256", [public, "04"], texts, signatures, encoding=encoding)
    assert valid.to_dict() == {7: True, 3: False}
    with pytest.raises(errors.InvalidInputError, match="not sent to a server"):
        client.sign("ecdsa-p256", [SECRET.hex()] * 2, texts, encoding=encoding)


def test_a_forked_child_connects_anew(client):
    child = multiprocessing.get_context("fork").Process(target=client.key, args=["p256"])
    child.start()
    child.join(60)
    assert child.exitcode == 0 and client.key("p256").version == 1
