"""Vault's clients against the Transit front."""

import base64
import json
import os

import hvac
import jwt
import pytest
from conftest import Site
from cryptography import x509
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


def test_hvac_is_told_what_was_not_done(site: Site) -> None:
    transit, text = site.vault.secrets.transit, b64(b"text")
    transit.create_key("k", key_type="rsa-2048", auto_rotate_period="0h")
    transit.rotate_key("k")
    with pytest.raises(InvalidRequest, match="does not bind a context"):
        transit.encrypt_data("k", text, context=b64(b"merchant"))
    with pytest.raises(InvalidRequest, match="min_decrypton_version"):
        site.vault.write("transit/keys/k/config", min_decrypton_version=2)
    assert "nonce" in transit.encrypt_data("k", text, nonce=text)["warnings"][0]

    items = [{"plaintext": text, "key_version": version} for version in (1, 2)]
    sealed = transit.encrypt_data("k", batch_input=items)["data"]["batch_results"]
    assert [item["ciphertext"][:9] for item in sealed] == ["vault:v1:", "vault:v2:"]
    with pytest.raises(InvalidRequest) as refusal:
        transit.decrypt_data("k", batch_input=[*sealed, {"ciphertext": "vault:v1:AAAA"}])
    opened = refusal.value.json["data"]["batch_results"]
    assert [item.get("plaintext") for item in opened] == [text, text, None]

    signature = transit.sign_data("k", text, hash_algorithm="sha2-512")["data"]["signature"]
    wrong = transit.verify_signed_data("k", text, signature=signature)
    assert not wrong["data"]["valid"] and "hash_algorithm" in wrong["warnings"][0]
    right = transit.verify_signed_data("k", text, signature=signature, hash_algorithm="sha2-512")
    assert right["data"]["valid"] and right["warnings"] is None and right["request_id"]


def test_hvac_reaches_only_the_namespace_of_its_token(site: Site) -> None:
    site.run("warpseal tenant create shop")
    token = site.run("warpseal token create --tenant shop --allow all").strip()
    shop = hvac.Client(site.http, token, namespace="shop")
    shop.secrets.transit.create_key("k", key_type="ed25519")
    assert shop.lookup_token()["data"]["id"] == token
    with pytest.raises(InvalidPath, match="no such namespace"):
        stray = hvac.Client(site.http, site.token, namespace="shop")
        stray.secrets.transit.create_key("k", key_type="ed25519")


@pytest.mark.parametrize("key_type", ["ecdsa-p384", "ecdsa-p521", "ed25519", "rsa-2048"])
def test_cryptography_reads_an_export_as_der(site: Site, key_type: str) -> None:
    site.vault.secrets.transit.create_key("k", key_type=key_type, exportable=True)
    private, public = (
        base64.b64decode(
            site.vault.read(f"transit/export/{kind}/k?format=der")["data"]["keys"]["1"]
        )
        for kind in ("signing-key", "public-key")
    )
    key = serialization.load_der_private_key(private, None)
    assert key.public_key() == serialization.load_der_public_key(public)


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
    with pytest.raises(InvalidRequest, match="exportible"):
        site.vault.write("transit/keys/k/import", ciphertext=blob, exportible=True)
    with pytest.raises(InvalidRequest, match="not the public half"):
        site.vault.write("transit/keys/k/import", ciphertext=blob, public_key=pem)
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
    ("algorithm", "settings"),
    [
        ("ES256", {"type": "ecdsa-p256"}),
        ("ES256", {"type": "ecdsa-p256", "hash_algorithm": "sha2-512"}),
        ("ES384", {"type": "ecdsa-p384"}),
        ("ES512", {"type": "ecdsa-p521"}),
        ("ES256K", {"type": "ecdsa-secp256k1"}),
        ("EdDSA", {"type": "ed25519"}),
        ("PS256", {"type": "rsa-2048"}),
        ("PS384", {"type": "rsa-2048", "hash_algorithm": "sha2-384"}),
        ("RS256", {"type": "rsa-2048", "signature_algorithm": "pkcs1v15"}),
    ],
)
def test_pyjwt_accepts_tokens_with_keys_from_the_jwks(
    site: Site, algorithm: str, settings: dict[str, str]
) -> None:
    transit = site.vault.secrets.transit
    site.vault.write_data("transit/keys/k", data=settings)
    transit.rotate_key("k")
    parts = [{"alg": algorithm, "kid": "k:2"}, {"sub": "a"}]
    signed = b".".join(jwt.utils.base64url_encode(json.dumps(part).encode()) for part in parts)
    reply = transit.sign_data("k", b64(signed), marshaling_algorithm="jws")
    token = signed.decode() + "." + reply["data"]["signature"].removeprefix("vault:v2:")

    reader = site.run("warpseal token create --allow read").strip()
    keys = jwt.PyJWKClient(f"{site.http}/v1/transit/jwks", headers={"X-Vault-Token": reader})
    # With the whole JWK, PyJWT takes the algorithm from its `alg`.
    assert jwt.decode(token, keys.get_signing_key_from_jwt(token), [algorithm]) == {"sub": "a"}
    with pytest.raises(jwt.InvalidSignatureError):
        jwt.decode(token, keys.get_signing_key("k:1").key, [algorithm])


def test_the_vault_command_finds_a_nested_mount_and_its_own_rights(site: Site) -> None:
    site.needs("vault")
    site.stop()
    for mounts in ("team,team/transit", "sys/transit", "team//transit"):
        site.env["WARPSEAL_SERVER_TRANSIT_MOUNTS"] = mounts
        refused = site.attempt("warpseal serve --data data --backend cpu --listen 127.0.0.1:0")
        assert refused.returncode == 2 and "mount" in refused.stderr
    site.env["WARPSEAL_SERVER_TRANSIT_MOUNTS"] = "transit,team/transit"
    site.start()
    site.run("vault write team/transit/keys/k type=ed25519")
    assert site.vault.secrets.transit.list_keys("team/transit")["data"]["keys"] == ["k"]
    assert hvac.Client(site.http).sys.is_initialized()
    assert site.run("vault read -field=type sys/mounts/team/transit") == "transit"
    found = site.run("vault read -field=path sys/internal/ui/mounts/team/transit/keys/k")
    assert found == "team/transit/"
    visible = site.vault.read("sys/internal/ui/mounts")["data"]["secret"]
    assert sorted(visible) == ["team/transit/", "transit/"]
    assert "no such mount" in site.attempt("vault read sys/mounts/team").stderr
    assert site.vault.read("team/keys/k") is None
    assert site.run("vault read -field=disable_upsert transit/config/keys") == "false"
    refused = site.attempt("vault write transit/config/keys disable_upsert=true")
    assert "lacks the right create" in refused.stderr

    assert site.run("vault token capabilities transit/keys/k") == "create, delete, read, update\n"
    token = site.run("warpseal token create --tenant default --allow sign,read:k").strip()
    due = {
        "team/transit/sign/k": ["update"],
        "transit/sign/other": ["deny"],
        "transit/keys/k": ["read"],
        "transit/keys": ["list"],
        "transit/export/public-key/k": ["read"],
        "transit/export/signing-key/k": ["deny"],
        "secret/a b": ["deny"],
    }
    assert hvac.Client(site.http, token).sys.get_capabilities(list(due))["data"] == due


def test_a_soft_deleted_key_is_unusable_until_it_is_restored(site: Site) -> None:
    transit = site.vault.secrets.transit
    sealed = transit.encrypt_data("k", b64(b"text"))["data"]["ciphertext"]
    site.vault.delete("transit/keys/k/soft-delete")
    assert transit.read_key("k")["data"]["soft_deleted"]
    with pytest.raises(InvalidRequest, match="disabled"):
        transit.decrypt_data("k", sealed)
    assert not site.vault.write_data("transit/keys/k/soft-delete-restore")["data"]["soft_deleted"]
    assert transit.decrypt_data("k", sealed)["data"]["plaintext"] == b64(b"text")


def test_a_csr_has_the_templates_names_and_the_stored_key(site: Site) -> None:
    site.run("openssl req -new -key tls.key -subj /CN=a/O=b -addext subjectAltName=DNS:c -out csr")
    template, transit = x509.load_pem_x509_csr(site.read("csr")), site.vault.secrets.transit

    def request(name: str, **body: object) -> x509.CertificateSigningRequest:
        made = site.vault.write_data(f"transit/keys/{name}/csr", data=body)["data"]["csr"]
        return x509.load_pem_x509_csr(made.encode())

    for name in ("ecdsa-p256", "ecdsa-p384", "ecdsa-p521", "ed25519", "rsa-2048"):
        transit.create_key(name, key_type=name)
        made = request(name, csr=site.read("csr").decode().replace("\n", "\r\n"))
        assert made.is_signature_valid and made.subject == template.subject
        assert list(made.extensions) == list(template.extensions)
    transit.rotate_key("ecdsa-p256")
    for version in ("1", "2"):
        made = request("ecdsa-p256", version=version)
        assert made.is_signature_valid and len(made.subject) == 0
        assert made.public_key() == public_key(transit, "ecdsa-p256", version)
    with pytest.raises(InvalidRequest, match="not a PEM CERTIFICATE REQUEST"):
        request("ed25519", csr=site.read("tls.crt").decode())


def test_sm2_ciphertexts_are_read_and_written_in_each_layout(site: Site) -> None:
    def call(path: str, **body: object) -> dict[str, str]:
        return dict(site.vault.write_data(f"transit/{path}", data=body)["data"])

    site.run("openssl genpkey -algorithm SM2 -out sm2.pem")
    site.run("warpseal key import k sm2.pem --purpose decrypt")
    site.write("plain", "text")
    site.run("openssl pkeyutl -encrypt -inkey sm2.pem -in plain -out der")
    usual = bare(call("encrypt/k", plaintext=b64(b"text"))["ciphertext"])
    hash_last = usual[:65] + usual[97:] + usual[65:97]
    for sealed, layout in [
        (site.read("der"), None),
        (usual[1:], None),
        (hash_last, "c1c2c3"),
        (hash_last[1:], "c1c2c3"),
    ]:
        opened = call("decrypt/k", ciphertext=f"vault:v1:{b64(sealed)}", ciphertext_format=layout)
        assert opened["plaintext"] == b64(b"text")
    made = call("encrypt/k", plaintext=b64(b"text"), ciphertext_format="der")["ciphertext"]
    made = call("rewrap/k", ciphertext=made, ciphertext_format="der")["ciphertext"]
    (site.folder / "der").write_bytes(bare(made))
    assert site.run("openssl pkeyutl -decrypt -inkey sm2.pem -in der") == "text"
    with pytest.raises(InvalidRequest, match="has no ciphertext_format"):
        call("encrypt/aes", plaintext="", ciphertext_format="der")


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
