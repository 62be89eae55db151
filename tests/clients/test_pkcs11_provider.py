"""OpenSSL 3 through pkcs11-provider, set up as docs/pkcs11.md shows."""

import os
import re
from pathlib import Path

import pytest
from conftest import Site

ROOT = Path(__file__).resolve().parents[2]

# pkcs11-provider 1.0 gives up at two of these. They sort before the keys that the tests use.
STRANGE = ["ml-dsa-44", "ml-kem-512", "x25519"]


@pytest.fixture
def provided(site: Site) -> Site:
    found = next(ROOT.glob(".tools/provider/**/pkcs11.so"), None)
    if found is None:
        assert "CI" not in os.environ, "CI needs pkcs11-provider"
        pytest.skip("SKIPPED: `scripts/setup test` found no pkcs11-provider")
    blocks = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/pkcs11.md").read_text(), re.DOTALL)
    [config] = (block for block in blocks if "providers" in block)
    config = config.replace("/usr/local/lib/libwarpseal_pkcs11.so", str(site.module))
    site.write("openssl.cnf", config.replace("/etc/warpseal", str(site.folder)))
    site.write("token", f"{site.token}\n")
    site.write("file", "text")
    site.env["OPENSSL_CONF"] = str(site.folder / "openssl.cnf")
    site.env["OPENSSL_MODULES"] = str(found.parent)
    for key_type in STRANGE:
        site.run(f"warpseal key create a-{key_type} --type {key_type}")
    return site


def uri(name: str) -> str:
    return f"pkcs11:token=all;object={name};type=private"


def create(site: Site, name: str, flags: str) -> None:
    site.run(f"warpseal key create {name} {flags}")
    site.write(f"{name}.pem", site.run(f"warpseal key public {name}"))


def plainly(site: Site, command: str) -> str:
    """Runs OpenSSL without the provider."""
    return site.run(f"env -u OPENSSL_CONF openssl {command}")


def test_it_signs_files_and_certificates(provided):
    site = provided
    for name, options in [
        ("p256", "-digest sha256"),
        ("p521", "-digest sha512"),
        ("ed25519", ""),
        ("rsa2048", "-digest sha384 -pkeyopt rsa_padding_mode:pss -pkeyopt rsa_pss_saltlen:48"),
    ]:
        create(site, name, f"--type {name}")
        both = f"-rawin -in file {options}"
        site.run(f"openssl pkeyutl -sign -inkey {uri(name)} {both} -out signature")
        plainly(site, f"pkeyutl -verify -pubin -inkey {name}.pem {both} -sigfile signature")
        site.run(f"openssl req -x509 -key {uri(name)} -subj /CN={name} -out crt")
        plainly(site, "verify -check_ss_sig -CAfile crt crt")
        assert plainly(site, "x509 -in crt -noout -pubkey").encode() == site.read(f"{name}.pem")


def test_it_lists_the_keys_that_it_can_use(provided):
    for name in ["ed25519", "p256"]:
        create(provided, name, f"--type {name}")
    listed = provided.run("openssl storeutl -keys -text pkcs11:token=all;type=private")
    assert set(re.findall(r"object=([\w-]+)", listed)) == {"ed25519", "p256"}


def test_it_decrypts(provided):
    site, oaep = provided, "-pkeyopt rsa_padding_mode:oaep -pkeyopt rsa_oaep_md:sha256"
    create(site, "k", "--type rsa2048 --purpose decrypt")
    oaep += " -pkeyopt rsa_mgf1_md:sha256"
    plainly(site, f"pkeyutl -encrypt -pubin -inkey k.pem -in file -out sealed {oaep}")
    assert site.run(f"openssl pkeyutl -decrypt -inkey {uri('k')} -in sealed {oaep}") == "text"


def test_it_agrees_on_a_secret(provided):
    site = provided
    create(site, "k", "--type p256 --purpose agree")
    plainly(site, "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out peer")
    plainly(site, "pkey -in peer -pubout -out peer.pem")
    plainly(site, "pkeyutl -derive -inkey peer -peerkey k.pem -out theirs")
    site.run(f"openssl pkeyutl -derive -inkey {uri('k')} -peerkey peer.pem -out ours")
    assert site.read("ours") == site.read("theirs") and len(site.read("ours")) == 32


def test_it_generates_a_key_on_the_server(provided):
    site = provided
    site.run(
        "openssl genpkey -propquery ?provider=pkcs11 -algorithm EC -out key"
        " -pkeyopt ec_paramgen_curve:P-256 -pkeyopt pkcs11_uri:pkcs11:token=all;object=made"
    )
    assert b"PKCS#11 PROVIDER URI" in site.read("key")
    site.run("openssl dgst -sha256 -sign key -out signature file")
    site.write("public", site.run("warpseal key public made"))
    plainly(site, "dgst -sha256 -verify public -signature signature file")
