"""Vault's clients against the Transit front."""

import base64
import json
import os

import hvac
import jwt
import pytest
from cryptography.hazmat.primitives import hashes, keywrap, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from hvac.exceptions import Forbidden, InvalidPath, InvalidRequest


def b64(data):
    return base64.b64encode(data).decode()


def bare(prefixed):
    return base64.b64decode(prefixed.split(":")[2])


def public_key(transit, name, version="1"):
    pem = transit.read_key(name)["data"]["keys"][version]["public_key"]
    return serialization.load_pem_public_key(pem.encode())


def test_hvac_runs_a_keys_whole_life(site):
    client = hvac.Client(site.https, site.token, verify=str(site.folder / "tls.crt"))
    assert client.is_authenticated() and not client.sys.is_sealed()
    assert not hvac.Client(site.http, "wrong").is_authenticated()
    assert "transit/" in client.sys.list_mounted_secrets_engines()["data"]
    transit, text = client.secrets.transit, b64(b"text")

    transit.create_key("k", key_type="ecdsa-p256", exportable=True)
    assert transit.list_keys()["data"]["keys"] == ["k"]
    old = transit.sign_data("k", text)["data"]["signature"]
    public_key(transit, "k").verify(bare(old), b"text", ec.ECDSA(hashes.SHA256()))
    transit.rotate_key("k")
    transit.rotate_key("k")
    new = transit.sign_data("k", text, hash_algorithm="sha2-512")["data"]["signature"]
    assert new.startswith("vault:v3:")
    assert transit.verify_signed_data("k", text, signature=old)["data"]["valid"]
    assert not transit.verify_signed_data("k", text, signature=new)["data"]["valid"]

    transit.update_key_configuration("k", min_decryption_version=2, min_encryption_version=3)
    with pytest.raises(InvalidRequest, match="retired"):
        transit.verify_signed_data("k", text, signature=old)
    with pytest.raises(InvalidRequest, match="only verifies"):
        transit.sign_data("k", text, key_version=2)
    transit.trim_key("k", 2)
    assert transit.read_key("k")["data"]["min_available_version"] == 2
    exported = transit.export_key("k", "signing-key")["data"]["keys"]
    assert list(exported) == ["2", "3"] and "EC PRIVATE KEY" in exported["3"]
    key = serialization.load_pem_private_key(exported["3"].encode(), None)
    key.public_key().verify(bare(new), b"text", ec.ECDSA(hashes.SHA512()))

    with pytest.raises(InvalidRequest, match="guarded"):
        transit.delete_key("k")
    transit.update_key_configuration("k", deletion_allowed=True)
    transit.delete_key("k")
    with pytest.raises(InvalidPath):
        transit.read_key("k")
    client.auth.token.revoke_self()
    with pytest.raises(Forbidden):
        transit.list_keys()

    site.stop()
    log = "".join(path.read_text() for path in (site.folder / "data/audit").glob("*.jsonl"))
    assert all(f'"{word}"' in log for word in ["key.export", "key.delete", "sign", "refusal"])
    site.start()


def test_an_rsa_key_signs_and_decrypts_as_vault_does(site):
    transit = site.vault.secrets.transit
    transit.create_key("k", key_type="rsa-2048", exportable=True)
    key, sha256 = public_key(transit, "k"), hashes.SHA256()
    for options, due in [
        ({}, padding.PSS(padding.MGF1(sha256), 222)),
        ({"salt_length": "hash"}, padding.PSS(padding.MGF1(sha256), 32)),
        ({"salt_length": "7"}, padding.PSS(padding.MGF1(sha256), 7)),
        ({"signature_algorithm": "pkcs1v15"}, padding.PKCS1v15()),
    ]:
        batch = [{"input": b64(b"text")}]
        signed = transit.sign_data("k", batch_input=batch, **options)["data"]["batch_results"]
        key.verify(bare(signed[0]["signature"]), b"text", due, sha256)

    oaep = padding.OAEP(padding.MGF1(sha256), sha256, None)
    opened = transit.decrypt_data("k", "vault:v1:" + b64(key.encrypt(b"text", oaep)))
    assert opened["data"]["plaintext"] == b64(b"text")
    pem = transit.export_key("k", "encryption-key", "latest")["data"]["keys"]["1"]
    sealed = transit.encrypt_data("k", b64(b"text"))["data"]["ciphertext"]
    private = serialization.load_pem_private_key(pem.encode(), None)
    assert "RSA PRIVATE KEY" in pem and private.decrypt(bare(sealed), oaep) == b"text"


def wrapped(wrapping_key, key, algorithm):
    secret, encodings = os.urandom(32), serialization
    der = key.private_bytes(
        encodings.Encoding.DER, encodings.PrivateFormat.PKCS8, encodings.NoEncryption()
    )
    first = wrapping_key.encrypt(secret, padding.OAEP(padding.MGF1(algorithm), algorithm, None))
    return b64(first + keywrap.aes_key_wrap_with_padding(secret, der))


def test_a_wrapped_key_is_imported_by_its_tenant_alone_also_after_a_restart(site):
    pem = site.vault.read("transit/wrapping_key")["data"]["public_key"]
    wrapping_key, transit = (
        serialization.load_pem_public_key(pem.encode()),
        site.vault.secrets.transit,
    )
    site.stop()
    site.start()

    first, second = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    blob = wrapped(wrapping_key, first, hashes.SHA256())
    with pytest.raises(InvalidRequest, match="not ed25519"):
        site.vault.write("transit/keys/k/import", ciphertext=blob, type="ed25519")
    site.vault.write("transit/keys/k/import", ciphertext=blob, type="rsa-2048")
    newer = wrapped(wrapping_key, second, hashes.SHA1())
    site.vault.write("transit/keys/k/import_version", ciphertext=newer, hash_function="SHA1")
    assert [public_key(transit, "k", v) for v in "12"] == [first.public_key(), second.public_key()]

    key = ed25519.Ed25519PrivateKey.generate()
    edwards = wrapped(wrapping_key, key, hashes.SHA256())
    site.vault.write("transit/keys/e/import", ciphertext=edwards, exportable=True)
    assert bare(transit.sign_data("e", b64(b"text"))["data"]["signature"]) == key.sign(b"text")
    both = key.private_bytes_raw() + key.public_key().public_bytes_raw()
    assert transit.export_key("e", "signing-key")["data"]["keys"]["1"] == b64(both)

    with pytest.raises(InvalidRequest, match="imported before"):
        site.vault.write("transit/keys/n/import", ciphertext=blob, exportable=True)
    site.run("warpseal tenant create other")
    other = hvac.Client(
        site.http, site.run("warpseal token create --tenant other --allow all").strip()
    )
    with pytest.raises(InvalidRequest, match="not for this wrapping key"):
        other.write("transit/keys/k/import", ciphertext=blob)


@pytest.mark.parametrize(
    ("algorithm", "key_type"),
    [("ES256", "ecdsa-p256"), ("EdDSA", "ed25519"), ("PS256", "rsa-2048")],
)
def test_pyjwt_accepts_tokens_with_keys_from_the_jwks(site, algorithm, key_type):
    transit = site.vault.secrets.transit
    transit.create_key("k", key_type=key_type)
    transit.rotate_key("k")
    parts = [{"alg": algorithm, "kid": "k:2"}, {"sub": "a"}]
    signed = b".".join(jwt.utils.base64url_encode(json.dumps(part).encode()) for part in parts)
    reply = transit.sign_data("k", b64(signed), marshaling_algorithm="jws")
    token = signed.decode() + "." + reply["data"]["signature"].removeprefix("vault:v2:")

    reader = site.run("warpseal token create --allow read").strip()
    keys = jwt.PyJWKClient(f"{site.http}/v1/transit/jwks", headers={"X-Vault-Token": reader})
    assert jwt.decode(token, keys.get_signing_key_from_jwt(token).key, [algorithm]) == {"sub": "a"}
    with pytest.raises(jwt.InvalidSignatureError):
        jwt.decode(token, keys.get_signing_key("k:1").key, [algorithm])


def test_cosign_generates_a_key_signs_and_verifies(site):
    site.needs("cosign")
    site.write("blob", "text")
    site.run("cosign generate-key-pair --kms hashivault://k")
    site.run(
        "cosign sign-blob --key hashivault://k --yes --use-signing-config=false"
        " --tlog-upload=false --bundle bundle blob"
    )
    for key in ["hashivault://k", "cosign.pub"]:
        verify = f"cosign verify-blob --key {key} --insecure-ignore-tlog --bundle bundle"
        site.run(verify, "blob")
        assert site.attempt(verify, "tls.crt").returncode != 0


def test_sops_encrypts_and_decrypts_under_its_own_mount(site):
    site.needs("sops")
    site.stop()
    site.env |= {
        "WARPSEAL_SERVER_TRANSIT_MOUNTS": "transit,sops",
        "SOPS_DISABLE_VERSION_CHECK": "1",
    }
    site.start()
    site.vault.secrets.transit.create_key("k", key_type="rsa-2048")
    site.write("plain.yaml", "password: sesame\n")
    sealed = site.run(f"sops encrypt --hc-vault-transit {site.http}/v1/sops/keys/k plain.yaml")
    assert "sesame" not in sealed and "vault:v1:" in sealed
    site.write("sealed.yaml", sealed)
    assert site.run("sops decrypt sealed.yaml") == "password: sesame\n"
