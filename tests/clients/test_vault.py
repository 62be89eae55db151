"""Warpseal beside a real Vault: the same keys give the same bytes, and a team can move."""

import base64
import json
import os
import subprocess
import time
from collections.abc import Iterator
from typing import Any

import hvac
import pytest
import requests
from conftest import Site
from cryptography.hazmat.primitives import hashes, keywrap, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from hvac.exceptions import InvalidRequest

CIPHERS = ["aes128-gcm96", "aes256-gcm96", "chacha20-poly1305"]
HASHES = ["sha1", *(f"sha{kind}-{bits}" for kind in (2, 3) for bits in (224, 256, 384, 512))]
MODES: dict[str, dict[str, bool]] = {
    "plain": {},
    "derived": {"derived": True},
    "convergent": {"derived": True, "convergent_encryption": True},
}


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def call(client: hvac.Client, path: str, **body: Any) -> Any:
    reply = client.write_data(f"transit/{path}", data=body)
    return reply["data"] if isinstance(reply, dict) else None


def each(client: hvac.Client, path: str, items: list[Any], member: str) -> list[Any]:
    return [result[member] for result in call(client, path, batch_input=items)["batch_results"]]


class Vault:
    """A Vault in memory. The tests' network has only loopback, so its port is free."""

    def __init__(self, site: Site, tls: bool = False) -> None:
        site.needs("vault")
        self.site, self.address = site, f"http{'s' * tls}://127.0.0.1:18200"
        self.flags = f"--from {self.address} --vault-token-file vault.token"
        site.write("vault.token", "root\r\n")
        self.server = site.spawn(
            "vault server -dev -dev-root-token-id=root -dev-no-store-token"
            f" -dev-listen-address=127.0.0.1:18200{' -dev-tls -dev-tls-cert-dir=.' * tls}",
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        verify = str(site.folder / "vault-ca.pem") if tls else True
        self.client = hvac.Client(self.address, "root", verify=verify)

    def wait(self) -> None:
        deadline = time.monotonic() + 90
        while True:
            try:
                self.client.sys.enable_secrets_engine("transit")
                return
            except (OSError, requests.RequestException, hvac.exceptions.VaultError):
                assert time.monotonic() < deadline and self.server.poll() is None
                time.sleep(0.1)

    def stop(self) -> None:
        self.server.kill()
        self.server.wait()

    def migrate(self, more: str = "", status: int = 0) -> dict[str, Any]:
        done = self.site.attempt(f"warpseal migrate --json {self.flags} {more}")
        assert done.returncode == status, done.stdout + done.stderr
        return {report["name"]: report for report in map(json.loads, done.stdout.splitlines())}


@pytest.fixture
def vault(site: Site, request: pytest.FixtureRequest) -> Iterator[Vault]:
    vault = Vault(site, tls=getattr(request, "param", False))
    try:
        vault.wait()
        yield vault
    finally:
        vault.stop()


def items_for(mode: str) -> list[dict[str, str]]:
    items = [{"plaintext": b64(bytes(range(256)) * (n // 256) + b"x" * n)} for n in (0, 1, 17, 999)]
    for index, item in enumerate(items):
        if mode != "plain":
            item["context"] = b64(b"context" * (1 + 100 * index))
        if mode != "convergent" and index % 2:
            item["associated_data"] = b64(b"row %d" % index)
    return items


def bound(item: dict[str, str], ciphertext: str) -> dict[str, str]:
    return {name: it for name, it in item.items() if name != "plaintext"} | {
        "ciphertext": ciphertext
    }


def test_ciphertexts_and_hmacs_are_vaults_in_both_directions(site: Site, vault: Vault) -> None:
    theirs, ours = vault.client, site.vault
    names = {f"{cipher}-{mode}": (cipher, mode) for cipher in CIPHERS for mode in MODES}
    for name, (cipher, mode) in names.items():
        call(theirs, f"keys/{name}", type=cipher, exportable=True, **MODES[mode])
        call(theirs, f"keys/{name}/rotate")
    call(theirs, "keys/hmac", type="hmac", key_size=200, exportable=True)
    vault.migrate("--exportable --never-used-associated-data")

    for name, (_, mode) in names.items():
        items = items_for(mode)
        plaintexts = [item["plaintext"] for item in items]
        versioned = [item | {"key_version": 1 + n % 2} for n, item in enumerate(items)]
        made = []
        for one, other in [(theirs, ours), (ours, theirs)]:
            sealed = each(one, f"encrypt/{name}", versioned, "ciphertext")
            back = list(map(bound, items, sealed))
            assert each(other, f"decrypt/{name}", back, "plaintext") == plaintexts
            assert call(other, f"decrypt/{name}", **back[3])["plaintext"] == plaintexts[3]
            # Vault's rewrap takes no associated data.
            newer = call(other, f"rewrap/{name}", **back[2])["ciphertext"]
            assert newer.startswith("vault:v2:")
            opened = call(one, f"decrypt/{name}", **bound(items[2], newer))
            assert opened["plaintext"] == plaintexts[2]
            context = {name: it for name, it in items[0].items() if name == "context"}
            key = call(one, f"datakey/plaintext/{name}", bits=512, **context)
            opened = call(other, f"decrypt/{name}", ciphertext=key["ciphertext"], **context)
            assert opened["plaintext"] == key["plaintext"] and len(key["plaintext"]) == 88
            made.append(sealed)
        assert (made[0] == made[1]) == (mode == "convergent")
        for kind in ("encryption-key", "hmac-key"):
            path = f"transit/export/{kind}/{name}"
            assert ours.read(path)["data"] == theirs.read(path)["data"]
        shown = [client.read(f"transit/keys/{name}")["data"] for client in (theirs, ours)]
        differing = {member for member, value in shown[0].items() if shown[1].get(member) != value}
        assert differing <= {"keys", "imported_key", "convergent_encryption_version"}

    inputs = [{"input": b64(text)} for text in (b"", b"abc", b"x" * 1000)]
    for algorithm in HASHES:
        for name in ("hmac", "aes256-gcm96-derived"):
            macs = each(theirs, f"hmac/{name}/{algorithm}", inputs, "hmac")
            assert each(ours, f"hmac/{name}/{algorithm}", inputs, "hmac") == macs
            claims = [item | {"hmac": macs[1]} for item in inputs]
            assert each(ours, f"verify/{name}/{algorithm}", claims, "valid") == [False, True, False]
        # Vault has SHA-1 only for HMACs.
        for form in ("hex", "base64") if algorithm != "sha1" else ():
            body = {"input": b64(b"abc"), "algorithm": algorithm, "format": form}
            assert call(ours, "hash", **body) == call(theirs, "hash", **body)
    for path in ("random", "random/7", "random/all/7", "random/platform"):
        for body in ({}, {"format": "hex", "bytes": 5}):
            made = [call(client, path, **body)["random_bytes"] for client in (theirs, ours, ours)]
            assert len(made[0]) == len(made[1]) and made[1] != made[2]

    # Vault allows this, and Warpseal only decrypts it.
    item = {"plaintext": b64(b"a"), "context": b64(b"c"), "associated_data": b64(b"d")}
    sealed = call(theirs, "encrypt/aes256-gcm96-convergent", **item)["ciphertext"]
    opened = call(ours, "decrypt/aes256-gcm96-convergent", **bound(item, sealed))
    assert opened["plaintext"] == item["plaintext"]


@pytest.mark.parametrize("vault", [True], indirect=True)
def test_programs_carry_on_once_vault_is_stopped(site: Site, vault: Vault) -> None:
    site.needs("sops")
    transit, text = vault.client.secrets.transit, b64(b"text")
    signers = ["ecdsa-p256", "ecdsa-p384", "ecdsa-p521", "ed25519", "rsa-2048"]
    signatures, macs, sealed = [], [], []
    for name in [*signers, *CIPHERS]:
        call(vault.client, f"keys/{name}", type=name, exportable=True)
        for _ in range(2):
            macs.append((name, transit.generate_hmac(name, text)["data"]["hmac"]))
            if name in signers:
                signatures.append((name, transit.sign_data(name, text)["data"]["signature"]))
            if name in [*CIPHERS, "rsa-2048"]:
                sealed.append((name, transit.encrypt_data(name, text)["data"]["ciphertext"]))
            transit.rotate_key(name)
    site.env |= {
        "VAULT_TOKEN": "root",
        "VAULT_CACERT": "vault-ca.pem",
        "SOPS_DISABLE_VERSION_CHECK": "1",
    }
    site.write("plain.yaml", "password: sesame\n")
    key = f"{vault.address}/v1/transit/keys/aes256-gcm96"
    document = site.run(f"sops encrypt --hc-vault-transit {key} plain.yaml")

    untrusting = site.attempt(f"warpseal migrate {vault.flags} --vault-ca tls.crt")
    assert untrusting.returncode == 2 and "cannot reach Vault" in untrusting.stderr
    assert all(report["copied"] == [1, 2, 3] for report in vault.migrate().values())
    assert all(it["kept"] == [1, 2, 3] for it in vault.migrate("--plaintext-export").values())
    vault.stop()

    site.env["VAULT_TOKEN"], transit = site.token, site.vault.secrets.transit
    for name, signature in signatures:
        assert transit.verify_signed_data(name, text, signature=signature)["data"]["valid"]
    for name, mac in macs:
        assert transit.verify_signed_data(name, text, hmac=mac)["data"]["valid"]
    for name, ciphertext in sealed:
        assert transit.decrypt_data(name, ciphertext)["data"]["plaintext"] == text
    name, ciphertext = sealed[-1]
    newer = site.run(f"vault write -field=ciphertext transit/rewrap/{name} ciphertext={ciphertext}")
    assert (
        site.run(f"vault write -field=plaintext transit/decrypt/{name} ciphertext={newer}") == text
    )
    site.write("sealed.yaml", document.replace(vault.address, site.http))
    assert site.run("sops decrypt sealed.yaml") == "password: sesame\n"
    with pytest.raises(InvalidRequest, match="exportable"):
        transit.export_key(name, "encryption-key")


def test_migrate_keeps_numbers_goes_on_and_lists_what_it_leaves(site: Site, vault: Vault) -> None:
    theirs, ours = vault.client, site.vault
    for name in ("trimmed", "retired", "taken"):
        call(theirs, f"keys/{name}", exportable=True)
        for _ in range(3):
            call(theirs, f"keys/{name}/rotate")
    limits = {"min_decryption_version": 3, "min_encryption_version": 4}
    call(theirs, "keys/trimmed/config", auto_rotate_period="720h")
    call(theirs, "keys/trimmed/config", deletion_allowed=True, **limits)
    call(theirs, "keys/trimmed/trim", min_available_version=3)
    call(theirs, "keys/retired/config", **limits)
    call(theirs, "keys/locked")
    call(theirs, "keys/edwards", type="ed25519", derived=True, exportable=True)
    call(ours, "keys/taken")

    planned = vault.migrate("--dry-run", status=1)
    assert ours.secrets.transit.list_keys()["data"]["keys"] == ["taken"]
    reports = vault.migrate(status=1)
    assert reports == planned and reports["trimmed"]["copied"] == [3, 4]
    for name, cause in [
        ("locked", "will not export"),
        ("edwards", "cannot be derived"),
        ("retired", "retired versions 1 to 2"),
        ("taken", "another key"),
    ]:
        assert cause in reports[name]["error"] and not reports[name]["copied"]
    key = ours.read("transit/keys/trimmed")["data"]
    assert key | limits == key and key["deletion_allowed"] and list(key["keys"]) == ["3", "4"]
    assert key["auto_rotate_period"] == 720 * 3600

    call(theirs, "keys/trimmed/rotate")
    sealed = call(theirs, "encrypt/trimmed", plaintext=b64(b"late"))["ciphertext"]
    again = vault.migrate("--without-retired trimmed retired")
    assert (again["trimmed"]["kept"], again["trimmed"]["copied"]) == ([3, 4], [5])
    assert again["retired"]["copied"] == [3, 4]
    assert call(ours, "decrypt/trimmed", ciphertext=sealed)["plaintext"] == b64(b"late")

    for client in (theirs, ours):
        call(client, "keys/trimmed/rotate")
    assert "version 6" in vault.migrate("trimmed", status=1)["trimmed"]["error"]


def wrap(pem: str, key: bytes) -> str:
    wrapping_key = serialization.load_pem_public_key(pem.encode())
    secret, sha256 = os.urandom(32), hashes.SHA256()
    first = wrapping_key.encrypt(secret, padding.OAEP(padding.MGF1(sha256), sha256, None))
    return b64(first + keywrap.aes_key_wrap_with_padding(secret, key))


def exported(vault: Vault, kind: str, name: str, version: int, file: str) -> None:
    keys = vault.client.read(f"transit/export/{kind}/{name}")["data"]["keys"]
    vault.site.write(file, keys[str(version)])


def test_migrate_confirms_no_copy_that_does_less_than_vaults_key(site: Site, vault: Vault) -> None:
    theirs = vault.client
    for name in ("short", "by-hand", "retired"):
        call(theirs, f"keys/{name}", exportable=True)
        for _ in range(2):
            call(theirs, f"keys/{name}/rotate")
    call(theirs, "keys/rsa", type="rsa-2048", exportable=True)
    call(theirs, "keys/short/config", min_decryption_version=3)
    vault.migrate("--without-retired short retired")
    assert "retired versions 1 to 2" in vault.migrate("short", status=1)["short"]["error"]
    assert "not exportable" in vault.migrate("retired --exportable", status=1)["retired"]["error"]
    call(theirs, "keys/short/config", min_decryption_version=1)
    site.run("warpseal key update retired --min-version 2")
    for name, kind, version, flags in [
        ("by-hand", "encryption-key", 3, "--key-type aes256-gcm96"),
        ("rsa", "signing-key", 1, ""),
    ]:
        exported(vault, kind, name, version, "key")
        exported(vault, "hmac-key", name, version, "hmac")
        site.run(f"warpseal key import {name} key --version {version} --hmac-key hmac {flags}")

    for flags in ("--dry-run", "--without-retired"):
        reports = vault.migrate(flags, status=1)
        for name, cause in [
            ("short", "lacks versions 1 to 2"),
            ("by-hand", "lacks versions 1 to 2"),
            ("retired", "has retired version 1"),
            ("rsa", "may only sign"),
        ]:
            assert cause in reports[name]["error"]


def test_migrate_checks_first_and_finishes_a_copy_that_stopped(site: Site, vault: Vault) -> None:
    theirs, ours = vault.client, site.vault
    for name, latest in [("k", 3), ("many", 1025)]:
        call(theirs, f"keys/{name}", exportable=True)
        for _ in range(latest - 1):
            call(theirs, f"keys/{name}/rotate")
    call(theirs, "keys/k/config", min_encryption_version=2)
    rights = "import,rotate,update,read,verify --allow decrypt:many"
    site.write("token", site.run(f"warpseal token create --tenant default --allow {rights}"))
    for flags in ("--dry-run", ""):
        reports = vault.migrate(f"--token-file token --plaintext-export {flags}", status=1)
        assert "rights on it: decrypt" in reports["k"]["error"]
        assert "1025 versions" in reports["many"]["error"]
        assert reports["k"]["copied"] == reports["many"]["copied"] == []
    assert site.run("warpseal key list") == ""

    # The server refuses a version that repeats another, which Vault takes. So this copy stops.
    wrapping_key = theirs.read("transit/wrapping_key")["data"]["public_key"]
    for path, secret in [("import", b"a"), ("import_version", b"a"), ("import_version", b"b")]:
        more = {"exportable": True} if path == "import" else {}
        call(theirs, f"keys/twice/{path}", ciphertext=wrap(wrapping_key, secret * 32), **more)
    report = vault.migrate("twice", status=1)["twice"]
    assert report["copied"] == [1] and "version 2" in report["error"]
    for path, body in [("encrypt", {"plaintext": ""}), ("hmac", {"input": ""})]:
        with pytest.raises(InvalidRequest, match="only verifies and decrypts"):
            call(ours, f"{path}/twice", **body)

    # A convergent key that was imported by hand is in the state of a copy that stopped.
    call(theirs, "keys/c", exportable=True, **MODES["convergent"])
    call(theirs, "keys/c/rotate")
    exported(vault, "encryption-key", "c", 1, "key")
    exported(vault, "hmac-key", "c", 1, "hmac")
    site.run("warpseal key import c key --key-type aes256-gcm96 --convergent --hmac-key hmac")
    reports = vault.migrate("c k --never-used-associated-data")
    assert (reports["c"]["kept"], reports["c"]["copied"]) == ([1], [2])
    assert call(ours, "encrypt/c", plaintext="", context="YQ==")["key_version"] == 2
    assert call(ours, "encrypt/k", plaintext="")["key_version"] == 3
    assert ours.read("transit/keys/k")["data"]["min_encryption_version"] == 2


def test_migrate_needs_no_plaintext_export_but_that_of_hmac_keys(site: Site, vault: Vault) -> None:
    theirs = vault.client
    call(theirs, "keys/k", exportable=True)
    call(theirs, "keys/h", type="hmac", key_size=40, exportable=True)
    call(theirs, "keys/locked")
    sealed = call(theirs, "encrypt/k", plaintext=b64(b"text"))["ciphertext"]

    def allow(*rules: tuple[str, list[str]]) -> None:
        policy = {"path": {f"transit/{path}": {"capabilities": may} for path, may in rules}}
        theirs.sys.create_or_update_policy("move", policy)

    site.write("vault.token", theirs.auth.token.create(policies=["move"])["auth"]["client_token"])
    rules = [("keys/*", ["read", "list"]), ("byok-export/*", ["read"])]
    rules += [(f"{path}/*", ["update"]) for path in ("verify", "decrypt", "encrypt")]
    allow(*rules)
    refused = site.attempt(f"warpseal migrate {vault.flags}")
    assert refused.returncode == 2 and "--plaintext-export" in refused.stderr

    allow(*rules, ("keys/warpseal-migrate-*", ["update", "delete"]))
    reports = vault.migrate(status=1)
    assert "--without-hmac-keys" in reports["k"]["error"] and reports["h"]["copied"] == [1]
    assert "will not export" in reports["locked"]["error"]
    assert vault.migrate("k --without-hmac-keys")["k"]["notes"] == ["without its HMAC keys"]
    assert call(site.vault, "decrypt/k", ciphertext=sealed)["plaintext"] == b64(b"text")
    assert call(site.vault, "hmac/h", input="")["hmac"] == call(theirs, "hmac/h", input="")["hmac"]
    assert theirs.secrets.transit.list_keys()["data"]["keys"] == ["h", "k", "locked"]


def test_an_imported_convergent_key_repeats_no_nonce_of_vaults(site: Site, vault: Vault) -> None:
    theirs, ours = vault.client, site.vault
    call(theirs, "keys/k", exportable=True, **MODES["convergent"])
    item = {"plaintext": b64(b"text"), "context": b64(b"c")}
    data = {"associated_data": b64(b"row")}
    old = call(theirs, "encrypt/k", **item, **data)["ciphertext"]
    assert "new version 2" in vault.migrate()["k"]["notes"][0]
    assert vault.migrate()["k"] | {"kept": []} == {
        "name": "k",
        "copied": [],
        "kept": [],
        "notes": [],
        "error": None,
    }

    new = call(ours, "encrypt/k", **item)["ciphertext"]
    assert new.startswith("vault:v2:") and new[9:25] != old[9:25]
    with pytest.raises(InvalidRequest, match="only verifies and decrypts"):
        call(ours, "encrypt/k", key_version=1, **item)
    assert call(ours, "decrypt/k", **bound(item | data, old))["plaintext"] == item["plaintext"]
    rewrapped = ours.write_data("transit/rewrap/k", data=bound(item | data, old))
    assert rewrapped["data"]["ciphertext"] == new and "without it" in rewrapped["warnings"][0]

    exported(vault, "encryption-key", "k", 1, "key")
    site.run("warpseal key import by-hand key --key-type aes256-gcm96 --convergent")
    with pytest.raises(InvalidRequest, match="could repeat a nonce"):
        call(ours, "encrypt/by-hand", **item)
    site.run("warpseal key update by-hand --min-signing-version 1")
    with pytest.raises(InvalidRequest, match="rotate the key first"):
        call(ours, "rewrap/by-hand", **bound(item | data, old))
    other = item | {"plaintext": b64(b"other")}
    assert call(ours, "encrypt/by-hand", **other) == call(theirs, "encrypt/k", **other)


def test_a_refused_encrypt_creates_no_key(site: Site) -> None:
    text = b64(b"text")
    plain, derived = {"plaintext": text}, {"plaintext": text, "context": text}
    bodies: list[dict[str, Any]] = [
        {"context": text, "batch_input": [plain]},
        {"batch_input": [plain, derived]},
        {"batch_input": [plain, 1]},
        {"batch_input": [plain | {"key_version": 2}]},
        {"batch_input": [plain | {"contxt": text}]},
        {"batch_input": [plain], "associated_data": text},
        derived | {"convergent_encryption": True, "associated_data": text},
        derived | {"convergent_encrypton": True},
        plain | {"nonce": b64(b"x" * 12)},
        plain | {"padding_scheme": "oaep"},
    ]
    for body in bodies:
        with pytest.raises(InvalidRequest, match="none was created"):
            call(site.vault, "encrypt/k", **body)
    assert site.run("warpseal key list") == ""
    site.vault.secrets.transit.encrypt_data("k", "", batch_input=[derived | {"reference": "a"}])
    assert "derived" in site.run("warpseal key show k")


def test_no_secret_is_imported_into_a_key_twice(site: Site) -> None:
    for name in "abcd":
        site.write(name, b64(name.encode() * 32))
    site.write("padded", b64(b"a" * 32 + bytes(8)))
    for hmac_key in ("a", "padded"):
        done = site.attempt(
            f"warpseal key import k a --key-type aes256-gcm96 --hmac-key {hmac_key}"
        )
        assert done.returncode == 2 and "the key itself" in done.stderr
    site.run("warpseal key import k a --key-type aes256-gcm96 --hmac-key b")
    for flags in ("b", "c --hmac-key a", "c --hmac-key b"):
        assert "already" in site.attempt(f"warpseal key rotate k --import {flags}").stderr

    site.run("warpseal keygen p256 -o p.pem")
    site.run("warpseal key import p p.pem")
    for name, file in [("k", "a"), ("p", "p.pem")]:
        site.run(f"warpseal key rotate {name}")
        site.run(f"warpseal key update {name} --min-version 2")
        site.run(f"warpseal key trim {name} --below 2")
        assert "was trimmed" in site.attempt(f"warpseal key rotate {name} --import {file}").stderr
    site.run("warpseal key rotate k --import c --hmac-key d")


def test_a_key_is_imported_wrapped_or_from_a_file(site: Site, vault: Vault) -> None:
    transit, pem = site.vault.secrets.transit, site.vault.read("transit/wrapping_key")
    call(vault.client, "keys/k", type="aes128-gcm96", exportable=True)
    call(vault.client, "keys/k/rotate")
    sealed = call(vault.client, "encrypt/k", plaintext=b64(b"text"))["ciphertext"]
    keys, hmac_keys = (
        vault.client.read(f"transit/export/{kind}/k")["data"]["keys"]
        for kind in ("encryption-key", "hmac-key")
    )

    def wrapped(version: str) -> str:
        return wrap(pem["data"]["public_key"], base64.b64decode(keys[version]))

    with pytest.raises(InvalidRequest, match="32 bytes, not 16"):
        call(site.vault, "keys/k/import", ciphertext=wrapped("1"), type="aes256-gcm96")
    call(site.vault, "keys/k/import", ciphertext=wrapped("1"), type="aes128-gcm96")
    call(site.vault, "keys/k/import_version", ciphertext=wrapped("2"))
    assert transit.decrypt_data("k", sealed)["data"]["plaintext"] == b64(b"text")

    site.write("hex.key", base64.b64decode(hmac_keys["2"]).hex())
    assert "looks like hex" in site.attempt("warpseal key import h hex.key --key-type hmac").stderr
    (site.folder / "aes.key").write_text(keys["2"] + "\r\n", encoding="utf-16")
    site.write("hmac.key", hmac_keys["2"] + "\n")
    site.run(
        "warpseal key import f aes.key --key-type aes128-gcm96 --version 2", "--hmac-key=hmac.key"
    )
    assert transit.decrypt_data("f", sealed)["data"]["plaintext"] == b64(b"text")
    due = call(vault.client, "hmac/k", input="")["hmac"]
    assert call(site.vault, "hmac/f", input="")["hmac"] == due
    assert "already" in site.attempt("warpseal key rotate f --import aes.key").stderr
    assert "version 2: imported" in site.run("warpseal key show f")


@pytest.mark.parametrize("vault", [True], indirect=True)
def test_vault_wraps_the_master_key(site: Site, vault: Vault) -> None:
    call(vault.client, "keys/unseal")
    policy = 'path "transit/+/unseal" { capabilities = ["update"] }'
    vault.client.sys.create_or_update_policy("unseal", policy)
    token = vault.client.auth.token.create(policies=["unseal"])["auth"]["client_token"]
    site.write("unseal.token", token)
    source = f"transit:{vault.address}/v1/transit/keys/unseal?token-source=unseal.token"
    source += "&wrapped-key=wrapped"

    def refusal(command: str) -> str:
        done = site.attempt(f"warpseal {command}")
        assert done.returncode == 2 and token not in done.stderr
        return str(done.stderr)

    assert "certificate" in refusal(f"init other --master-key {source}")
    site.run(f"warpseal init other --master-key {source}&ca-file=vault-ca.pem")
    site.run("warpseal key create kept --data other")

    call(vault.client, "keys/unseal/rotate")
    site.run("warpseal master-key rotate --data other")
    call(vault.client, "keys/unseal/config", min_decryption_version=2)
    site.run("warpseal master-key export current -o plain --data other")
    wrapped = json.loads(site.read("wrapped").splitlines()[0])["wrapped_master_key"]
    opened = call(vault.client, "decrypt/unseal", ciphertext=wrapped)["plaintext"]
    assert opened == b64(site.read("plain")[:64])

    vault.client.auth.token.revoke(token)
    assert "403" in refusal("key list --data other")
    site.write("unseal.token", "root")
    site.run("warpseal master-key rotate --data other --to file:own.key")
    vault.stop()
    assert "cannot reach the server" in refusal("key list --data other")
    site.env["WARPSEAL_STORE_MASTER_KEY"] = "file:../own.key"
    assert site.run("warpseal key list --data other").split() == ["kept"]
