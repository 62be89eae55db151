"""Programs that load the PKCS#11 module."""

import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from conftest import Site
from cryptography import x509

OPENSSL = """openssl_conf = main
[main]
engines = engines
[engines]
pkcs11 = pkcs11
[pkcs11]
MODULE_PATH = {module}
init = 1
[req]
distinguished_name = name
[name]
[ca]
default_ca = authority
[authority]
database = index
default_md = sha256
default_crl_days = 1
"""

# Each of these is too much for one client or another, and sorts before the keys that the tests use.
STRANGE = ["ed25519", "ml-dsa-44", "ml-kem-512", "secp256k1", "x25519"]

NGINX = """daemon off;
user root;
worker_processes 2;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
  access_log off;
  {temporary}
  ssl_protocols TLSv1.3;
  ssl_session_tickets off;
  {servers}
}}
"""

SERVER = """server {{
    listen 127.0.0.1:{port} ssl reuseport;
    ssl_certificate {name}.crt;
    ssl_certificate_key "engine:pkcs11:{uri}";
    return 200 $pid;
  }}
"""


def tool(site, arguments):
    return site.run(f"pkcs11-tool --module {site.module} --login --pin {site.token} {arguments}")


def uri(site, name):
    return f"pkcs11:token=all;object={name};type=private;pin-value={site.token}"


@pytest.fixture
def crowded(site: Site) -> Site:
    for key_type in STRANGE:
        site.run(f"warpseal key create a-{key_type} --type {key_type}")
    return site


@pytest.fixture
def certified(crowded):
    """With an EC and an RSA key, and the certificates that `openssl req` made with them."""
    site = crowded
    site.write("openssl.cnf", OPENSSL.format(module=site.module))
    site.env["OPENSSL_CONF"] = str(site.folder / "openssl.cnf")
    for name in ["p256", "rsa2048"]:
        site.run(f"warpseal key create {name} --type {name}")
        site.run(
            f"openssl req -x509 -engine pkcs11 -keyform engine -key {uri(site, name)}"
            f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -out {name}.crt"
        )
        site.write(f"{name}.pem", site.run(f"warpseal key public {name}"))
    return site


def test_pkcs11_tool_generates_lists_and_signs(site):
    site.write("file", "text")
    for number, key_type, mechanism, check in [
        ("01", "EC:prime256v1", "ECDSA-SHA256 -f openssl", "-digest sha256"),
        ("02", "EC:edwards25519", "EDDSA", ""),
        ("03", "rsa:2048", "SHA384-RSA-PKCS", "-digest sha384"),
        ("04", "rsa:2048", "SHA256-RSA-PKCS-PSS", "-digest sha256 -pkeyopt rsa_padding_mode:pss"),
    ]:
        tool(site, f"--keypairgen --key-type {key_type} --id {number} --label key-{number}")
        tool(site, f"--sign --id {number} -m {mechanism} -i file -o signature")
        site.write("public", site.run(f"warpseal key public key-{number}"))
        site.run(
            f"openssl pkeyutl -verify -pubin -inkey public -rawin -in file -sigfile signature {check}"
        )
    listed = tool(site, "--list-objects")
    assert listed.count("Private Key Object") == listed.count("Public Key Object") == 4
    assert "RSA-PKCS-OAEP" in tool(site, "--list-mechanisms")

    wrong = site.attempt(f"pkcs11-tool --module {site.module} --login --pin wrong --list-objects")
    assert "CKR_PIN_INCORRECT" in wrong.stderr
    site.write("pkcs11.toml", site.read("pkcs11.toml").decode() + "key_types = ['p256']")
    assert tool(site, "--list-objects").count("Private Key Object") == 1
    site.write("pkcs11.toml", "[[slot]]\nlable = 'a'")
    assert "unknown field `lable`" in site.attempt(f"pkcs11-tool --module {site.module} -L").stderr


def test_openssl_makes_certificates_and_java_signs_with_them(certified):
    site = certified
    site.write("java.cfg", f"name = Warpseal\nlibrary = {site.module}\n")
    site.write("file", "text")
    for name, algorithm in [("p256", "SHA256withECDSA"), ("rsa2048", "SHA256withRSA")]:
        site.run(f"openssl verify -check_ss_sig -CAfile {name}.crt {name}.crt")
        tool(site, f"--write-object {name}.crt --type cert")
        assert site.run(f"warpseal key certificate {name}").encode() == site.read(f"{name}.crt")
        site.run(
            "java",
            Path(__file__).with_name("Sign.java"),
            "java.cfg",
            name,
            algorithm,
            "file",
            "out",
        )
        site.run(f"openssl dgst -sha256 -verify {name}.pem -signature out file")


def test_the_engine_reads_a_pin_from_a_file_and_uses_secp256k1(certified: Site) -> None:
    site, key = certified, "pkcs11:object=a-secp256k1;pin-source=file:pin"
    site.write("file", "text")
    for pin in [site.token, f"{site.token}\n", f"{site.token}\r\n"]:
        site.write("pin", pin)
        site.run(f"openssl dgst -engine pkcs11 -keyform engine -sign {key} -out signature file")
    site.run(f"openssl dgst -engine pkcs11 -keyform engine -verify {key} -signature signature file")
    site.write("public", site.run("warpseal key public a-secp256k1"))
    site.run("openssl dgst -verify public -signature signature file")


def test_an_old_authority_signs_its_lists_after_a_rotation(certified: Site) -> None:
    site = certified
    site.write("index", "")
    site.run("warpseal key rotate p256")
    command = "openssl ca -gencrl -engine pkcs11 -keyform engine -cert p256.crt -out list -keyfile"
    assert "mismatch" in site.attempt(command, uri(site, "p256")).stderr
    site.run(command, uri(site, "p256@1"))
    assert "verify OK" in site.attempt("openssl crl -in list -CAfile p256.crt -noout").stderr
    assert "@" not in tool(site, "--list-objects")
    site.run("warpseal key update p256 --min-version 2")
    assert "not found" in site.attempt(command, uri(site, "p256@1")).stderr


def test_ssh_agent_takes_the_keys_that_it_can_use(certified: Site) -> None:
    site = certified
    site.run(
        "openssl req -x509 -engine pkcs11 -keyform engine -subj /CN=k -out k.crt -key",
        uri(site, "a-secp256k1"),
    )
    site.run("warpseal key certificate a-secp256k1 k.crt")
    site.write("ask", '#!/bin/sh\necho "$WARPSEAL_TOKEN"\n')
    (site.folder / "ask").chmod(0o700)
    site.env |= {"SSH_ASKPASS": "./ask", "SSH_ASKPASS_REQUIRE": "force", "SSH_AUTH_SOCK": "agent"}
    module = site.module.resolve()
    agent = site.spawn(f"ssh-agent -D -a agent -P {module}", stdout=subprocess.PIPE)
    try:
        assert agent.stdout.readline()
        site.run(f"ssh-add -s {module}")
        listed = {line.split()[-1]: line for line in site.run("ssh-add -L").splitlines()}
        # OpenSSH has Ed25519 through PKCS#11 only in its latest versions.
        assert listed.keys() - {"a-ed25519"} == {"p256", "rsa2048"}
        for name in ["p256", "rsa2048"]:
            site.write(f"{name}.pub", listed[name])
            site.run(f"ssh-keygen -Y sign -n test -f {name}.pub {name}.pem")
    finally:
        agent.terminate()
        agent.communicate(timeout=30)


def test_p11tool_makes_lists_and_deletes_an_ed25519_key(crowded: Site) -> None:
    site = crowded
    site.env["GNUTLS_PIN"] = site.token
    command = f"p11tool --provider {site.module} --login --batch"
    site.run(f"{command} --generate-privkey ed25519 --label new --outfile public pkcs11:token=all")
    assert site.run("warpseal key public new").encode() in site.read("public")
    site.run(f"{command} --test-sign --hash SHA512 pkcs11:token=all;object=new")
    listed = site.run(f"{command} --list-privkeys pkcs11:token=all")
    assert "Label: new" in listed and "a-secp256k1" in listed and "a-ml-" not in listed
    site.run("warpseal key update new --deletable")
    site.run(f"{command} --delete pkcs11:token=all;object=new")
    assert "new" not in site.run("warpseal key list").split()


def keytool(site: Site, arguments: str, more: str = "") -> subprocess.CompletedProcess[str]:
    site.write("java.cfg", f"name = Warpseal\nlibrary = {site.module}\n{more}")
    return site.attempt(
        "keytool -J-XX:TieredStopAtLevel=1 -storetype PKCS11 -addprovider SunPKCS11"
        f" -providerarg java.cfg -storepass:env WARPSEAL_TOKEN -noprompt {arguments}"
    )


def succeeds(done: subprocess.CompletedProcess[str]) -> str:
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def subjects(site: Site, name: str) -> list[str]:
    """Of the key's chain."""
    chain = x509.load_pem_x509_certificates(site.run(f"warpseal key certificate {name}").encode())
    return [certificate.subject.rfc4514_string() for certificate in chain]


ON_THE_SERVER = "-genkeypair -providername SunPKCS11-Warpseal -keyalg EC -groupname secp256r1"


def test_keytool_makes_a_key_on_the_server_and_certifies_it(site: Site) -> None:
    succeeds(keytool(site, f"{ON_THE_SERVER} -alias web -dname CN=first"))
    [name] = site.run("warpseal key list").split()
    assert subjects(site, name) == ["CN=first"]
    succeeds(keytool(site, "-selfcert -alias web -dname CN=second"))
    assert subjects(site, name) == ["CN=second"]

    succeeds(keytool(site, "-certreq -alias web -file request"))
    site.run("openssl req -x509 -key tls.key -subj /CN=root -out root.crt")
    issued = site.run("openssl x509 -req -in request -CA root.crt -CAkey tls.key")
    site.write("reply", issued + site.read("root.crt").decode())
    succeeds(keytool(site, "-importcert -alias web -file reply"))
    assert subjects(site, name) == ["CN=second", "CN=root"]
    tool(site, "--read-object --type pubkey --label web -o public")


def test_keytool_names_a_stored_key_and_leaves_no_key_when_it_fails(site: Site) -> None:
    stored = "attributes(generate, *, *) = {\nCKA_TOKEN = true\n}\n"
    succeeds(keytool(site, f"{ON_THE_SERVER} -alias web -dname CN=web", stored))
    site.run("warpseal key create taken --type p256")
    before = site.run("warpseal key list")
    assert "has this id" in keytool(site, f"{ON_THE_SERVER} -alias taken -dname CN=a").stderr
    site.env["WARPSEAL_TOKEN"] = site.run("warpseal token create --allow use,create").strip()
    assert "update and delete" in keytool(site, f"{ON_THE_SERVER} -alias b -dname CN=b").stderr
    assert site.run("warpseal key list") == before


def test_keytool_imports_the_keys_that_it_makes_itself(site: Site) -> None:
    for name, kind in [("ec", "EC -keysize 384"), ("rsa", "RSA -keysize 2048")]:
        succeeds(keytool(site, f"-genkeypair -keyalg {kind} -alias {name} -dname CN={name}"))
        assert subjects(site, name) == [f"CN={name}"]
    site.run("warpseal key update ec --deletable")
    succeeds(keytool(site, "-delete -alias ec"))
    assert site.run("warpseal key list").split() == ["rsa"]


def test_crypto11_makes_and_deletes_a_key_and_its_certificate(site: Site) -> None:
    site.needs("go")
    cache = site.module.with_name("go-cache")
    site.env |= {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": str(cache)}
    site.env |= {"GOTOOLCHAIN": "local", "CGO_CFLAGS": "-O0"}
    site.run("go build -o program", "-gcflags=all=-N -l", Path(__file__).with_name("crypto11.go"))
    program = f"./program {site.module}"
    assert site.run(program, "make").startswith("0001-01-01")
    assert subjects(site, "go") == ["CN=go"]
    site.run(program, "delete-certificate")
    assert "CERTIFICATE" not in site.attempt("warpseal key certificate go").stdout
    assert "guarded" in site.attempt(program, "delete").stderr
    site.run("warpseal key update go --deletable")
    site.run(program, "delete")
    assert not site.run("warpseal key list")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def handshake(site, name, port):
    """Returns the worker that answered."""
    context = ssl.create_default_context(cafile=site.folder / f"{name}.crt")
    plain = socket.create_connection(("127.0.0.1", port), 30)
    with context.wrap_socket(plain, server_hostname="127.0.0.1") as stream:
        assert stream.version() == "TLSv1.3"
        stream.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return int(stream.makefile().read().split()[-1])


def two_workers(site, ports, old=frozenset()):
    """Shakes hands until two workers that are not `old` have used each key."""
    seen, end = {name: set() for name in ports}, time.monotonic() + 60
    while any(len(workers) < 2 for workers in seen.values()):
        assert time.monotonic() < end, seen
        for name, port in ports.items():
            seen[name] |= {handshake(site, name, port)} - old
    return frozenset().union(*seen.values())


def test_nginx_shakes_hands_across_a_reload_and_a_restart_of_the_server(certified):
    site, ports = certified, {"p256": free_port(), "rsa2048": free_port()}
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    servers = [
        SERVER.format(port=port, name=name, uri=uri(site, name)) for name, port in ports.items()
    ]
    temporary = " ".join(f"{kind}_temp_path temporary;" for kind in kinds)
    site.write("nginx.conf", NGINX.format(temporary=temporary, servers="".join(servers)))
    command = f"nginx -e stderr -p {site.folder} -c nginx.conf"
    nginx = site.spawn(command)
    try:
        end = time.monotonic() + 60
        while not (site.folder / "nginx.pid").exists():
            assert nginx.poll() is None and time.monotonic() < end
            time.sleep(0.05)
        first = two_workers(site, ports)
        site.run(command, "-s", "reload")
        second = two_workers(site, ports, first)
        site.stop()
        site.start()
        assert two_workers(site, ports, first) == second
    finally:
        nginx.terminate()
        nginx.wait(30)


def test_keytool_renames_no_key_away_and_takes_no_name_of_a_disabled_one(site: Site) -> None:
    succeeds(keytool(site, "-genkeypair -keyalg EC -alias named -dname CN=named"))
    site.run("warpseal key update named --deletable")
    assert "cannot be renamed" in keytool(site, "-changealias -alias named -destalias b").stderr
    assert subjects(site, "named") == ["CN=named"]

    succeeds(keytool(site, f"{ON_THE_SERVER} -alias web -dname CN=web"))
    [made] = set(site.run("warpseal key list").split()) - {"named"}
    site.run(f"warpseal key update {made} --deletable")
    succeeds(keytool(site, "-changealias -alias web -destalias shop"))
    assert subjects(site, made) == ["CN=web"]

    site.run("warpseal key create shop")
    site.run("warpseal key disable shop")
    assert "shop" not in keytool(site, "-list").stdout
    assert "has this id" in keytool(site, f"{ON_THE_SERVER} -alias shop -dname CN=a").stderr


def test_keys_that_share_an_issuer_each_have_its_certificate(site: Site) -> None:
    site.run("openssl req -x509 -key tls.key -subj /CN=root -out root.crt")
    site.write("ids", "authorityKeyIdentifier=keyid\n")
    for name in ("a", "b"):
        succeeds(keytool(site, f"-genkeypair -keyalg EC -alias {name} -dname CN={name}"))
        succeeds(keytool(site, f"-certreq -alias {name} -file request"))
        issued = site.run("openssl x509 -req -in request -CA root.crt -CAkey tls.key -extfile ids")
        site.write("reply", issued + site.read("root.crt").decode())
        succeeds(keytool(site, f"-importcert -alias {name} -file reply"))
        assert subjects(site, name) == [f"CN={name}", "CN=root"]

    site.run("openssl req -x509 -key tls.key -subj /CN=root -days 99 -out renewed.crt")
    tool(site, "--write-object renewed.crt --type cert")
    with pytest.raises(AssertionError, match="none of their chains"):
        tool(site, "--write-object root.crt --type cert")
    assert site.run("warpseal key certificate a").endswith(site.read("renewed.crt").decode())
    assert subjects(site, "a") == ["CN=a", "CN=root"]

    # An authority of the same name with another key issued nothing here.
    site.write("leaf.crt", issued)
    site.run("warpseal key certificate b leaf.crt")
    site.run("openssl req -x509 -newkey ed25519 -nodes -keyout twin.key -subj /CN=root -out twin")
    with pytest.raises(AssertionError, match="none of their chains"):
        tool(site, "--write-object twin --type cert")
    assert subjects(site, "b") == ["CN=b"]
