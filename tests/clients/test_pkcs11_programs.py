"""Programs that load the PKCS#11 module."""

import socket
import ssl
import time
from pathlib import Path

import pytest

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
"""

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
def certified(site):
    """With an EC and an RSA key, and the certificates that `openssl req` made with them."""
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
