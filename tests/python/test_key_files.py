"""A key file's restrictions hold in Python too."""

import base64
import itertools
import json
import pickle
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from batch_command import batch, warpseal
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import pkcs12
from jwt.algorithms import RSAAlgorithm

from warpseal import Client, Engine, PrivateKey, PublicKey, errors

THEIRS = rsa.generate_private_key(65537, 2048)


def private_jwk(alg: str) -> str:
    return json.dumps(RSAAlgorithm.to_jwk(THEIRS, as_dict=True) | {"alg": alg, "key_ops": None})


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_jwks_algorithm_holds_wherever_its_key_goes(
    engine: Engine, server: str, is_remote: bool
) -> None:
    front = Client(server, "secret") if is_remote else engine
    encryption = serialization.BestAvailableEncryption(b"sesame")
    file = pkcs12.serialize_key_and_certificates(b"name", THEIRS, None, None, encryption)
    jwk = json.loads(PrivateKey.parse(file, "sesame").public_key().to_jwk())
    key = PublicKey.parse(json.dumps(jwk | {"alg": "PS384"}))
    masks = padding.MGF1(hashes.SHA384())
    signatures = [THEIRS.sign(b"m", padding.PSS(masks, salt), hashes.SHA384()) for salt in (48, 20)]

    for own in (key, [key] * 2, pickle.loads(pickle.dumps(key)), PublicKey.parse(key.to_jwk())):
        assert front.verify("rsa-pss", own, [b"m"] * 2, signatures) == [True, False]
        with pytest.raises(errors.InvalidInputError, match="hash sha384"):
            front.verify("rsa-pss", own, [b"m"] * 2, signatures, hash="sha256")
        with pytest.raises(errors.InvalidInputError, match="restricted to rsa-pss"):
            front.verify("rsa-pkcs1", own, [b"m"] * 2, signatures)
    with pytest.raises(errors.InvalidInputError, match="may not encrypt"):
        front.encrypt("rsa-oaep", key, [b"m"])


def test_a_jwk_supplies_the_hash_of_oaep(engine: Engine, server: str, build: Path) -> None:
    key, remote = PrivateKey.parse(private_jwk("RSA-OAEP-384")), f"--server {server} --token secret"
    imported = warpseal(build, f"key import oaep - {remote}", private_jwk("RSA-OAEP-384").encode())
    assert imported.returncode == 0, imported
    client, oaep = (
        Client(server, "secret"),
        padding.OAEP(padding.MGF1(hashes.SHA384()), hashes.SHA384(), None),
    )
    for front, own in [(engine, key), (client, key.public_key()), (client, "oaep")]:
        assert THEIRS.decrypt(front.encrypt("rsa-oaep", own, [b"m"])[0], oaep) == b"m"
    sealed = THEIRS.public_key().encrypt(b"m", oaep)
    for front, own in [(engine, key), (client, "oaep")]:
        assert front.decrypt("rsa-oaep", own, [sealed]) == [b"m"]
    ran = batch(
        build, f"decrypt --scheme rsa-oaep --key oaep {remote}", [{"ciphertext": sealed.hex()}]
    )
    assert ran.rows[0]["plaintext"] == b"m".hex(), ran


def test_a_jwk_supplies_the_salt_of_transit(build: Path) -> None:
    flags = "--dev --dev-token secret --listen 127.0.0.1:0 --http 127.0.0.1:0 --stop-with-stdin"
    command = [str(build / "warpseal"), "serve", "--backend", "cpu", *flags.split()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        said = dict(itertools.takewhile(lambda line: line[0] != "ready", map(str.split, it.stdout)))
        words = f"key import k - --server {said['listening']} --token secret"
        assert warpseal(build, words, private_jwk("PS256").encode()).returncode == 0
        url, body = f"{said['transit']}/v1/transit/sign/k", b'{"input":"bQ=="}'
        with urlopen(Request(url, body, {"X-Vault-Token": "secret"}), timeout=60) as reply:
            signature = base64.b64decode(json.load(reply)["data"]["signature"].split(":")[2])
    THEIRS.public_key().verify(
        signature, b"m", padding.PSS(padding.MGF1(hashes.SHA256()), 32), hashes.SHA256()
    )
