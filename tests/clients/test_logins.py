"""Logins by each method, with hvac, the vault command and Vault Agent."""

import base64
import hmac
import json
import shutil
import ssl
import subprocess
import threading
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from sqlite3 import connect
from typing import Any

import hvac
import jwt
import pytest
import requests
from conftest import Site
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hvac.exceptions import Forbidden, InvalidPath, InvalidRequest

ISSUER = "https://issuer.example"
RULES = f"--issuer {ISSUER} --audience warpseal --allow sign:pay"
DENIED = (400, {"errors": ["permission denied: the login is not valid"]})
RSA = rsa.generate_private_key(65537, 2048)
P256 = ec.generate_private_key(ec.SECP256R1())


def pem(key: Any) -> str:
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def jwk(key: Any, algorithm: str, kid: str) -> dict[str, Any]:
    members = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
    return members | {"kid": kid, "alg": algorithm}


def signed(key: Any = RSA, algorithm: str = "RS256", kid: str = "one", **changes: Any) -> str:
    claims = {"iss": ISSUER, "aud": "warpseal", "sub": "app", "exp": time.time() + 600} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.PyJWS().encode(json.dumps(claims).encode(), key, algorithm, {"kid": kid})


def log_in(site: Site, mount: str = "jwt", **body: Any) -> tuple[int, Any]:
    reply = requests.post(f"{site.http}/v1/auth/{mount}/login", json=body, timeout=60)
    return reply.status_code, {k: v for k, v in reply.json().items() if k != "request_id"}


def guest(site: Site) -> hvac.Client:
    return hvac.Client(site.http, token="")


def sign(client: hvac.Client, key: str = "pay") -> None:
    assert client.secrets.transit.sign_data(key, "aGk=")["data"]["signature"].startswith("vault:")


def app_role(site: Site, name: str, flags: str = "") -> dict[str, str]:
    site.run(f"warpseal role set {name} --approle --allow sign:pay {flags}")
    return {
        "role_id": site.vault.auth.approle.read_role_id(name)["data"]["role_id"],
        "secret_id": site.run(f"warpseal secret-id create {name}").strip(),
    }


def wait_until(condition: Callable[[], Any]) -> None:
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def records(site: Site, event: str) -> list[Any]:
    text = "".join(log.read_text() for log in (site.folder / "data/audit").glob("*.jsonl"))
    lines = [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]
    return [record for record in lines if record["event"] == event]


@pytest.fixture(autouse=True)
def key(site: Site) -> None:
    site.run("warpseal key create pay")


def test_an_approle_logs_in_renews_and_is_revoked(site: Site) -> None:
    ours = app_role(site, "app", "--ttl 10m --max-ttl 1h")
    client = guest(site)
    auth = client.auth.approle.login(**ours)["auth"]
    assert auth["renewable"] and auth["policies"] == ["sign:pay"]
    sign(client)
    assert client.auth.token.lookup_self()["data"]["renewable"]
    leases = [client.auth.token.renew_self(it)["auth"]["lease_duration"] for it in (99, "9h", None)]
    assert [auth["lease_duration"], *leases] == pytest.approx([600, 99, 3600, 600], abs=60)
    with pytest.raises(InvalidRequest, match="not renewable"):
        site.vault.auth.token.renew_self()
    with pytest.raises(Forbidden):
        client.auth.approle.generate_secret_id("app")

    # A changed rule ends renewals, and leaves the token.
    site.run("warpseal role set app --approle --allow sign:pay --ttl 10m --max-ttl 2h")
    assert client.auth.token.renew_self("1h")["auth"]["lease_duration"] <= 600

    approle, theirs = site.vault.auth.approle, app_role(site, "other")
    brief = approle.generate_secret_id("other")["data"]
    assert brief["secret_id_ttl"] == 90 * 86400
    expired = site.run("warpseal secret-id create app --ttl 1s").strip()
    time.sleep(1)
    for wrong in (theirs["secret_id"], expired, "wrong", client.token):
        assert log_in(site, "approle", role_id=ours["role_id"], secret_id=wrong) == DENIED
    assert log_in(site, "approle", role_id="wrong", secret_id=ours["secret_id"]) == DENIED
    assert log_in(site, "approle", role_id=ours["role_id"])[0] == 400
    assert log_in(site, "approle", jwt=signed(), role="app") == DENIED
    assert log_in(site, "approle", role_id="x" * 40_000)[0] == 413
    assert log_in(site, "team", **{name: f"\ufeff{it}\r\n" for name, it in ours.items()})[0] == 200
    assert not hvac.Client(site.http, ours["secret_id"]).is_authenticated()
    with pytest.raises(InvalidRequest, match="cidr_list"):
        approle.generate_secret_id("app", cidr_list=["127.0.0.0/8"])

    for accessor in approle.list_secret_id_accessors("other")["data"]["keys"]:
        with pytest.raises(InvalidPath):
            approle.destroy_secret_id_accessor("app", accessor)
    approle.destroy_secret_id_accessor("app", records(site, "login")[0]["subject"])
    assert not client.is_authenticated() and log_in(site, "approle", **ours) == DENIED
    logs = "".join(log.read_text() for log in (site.folder / "data/audit").glob("*.jsonl"))
    assert "wst_" not in logs


def test_a_login_reaches_only_its_tenant(site: Site) -> None:
    site.run("warpseal tenant create shop")
    ours = app_role(site, "till", "--tenant shop --allow read --secret-id-uses 2")
    with pytest.raises(InvalidPath):
        hvac.Client(site.http, "", namespace="default").auth.approle.login(**ours)
    client = hvac.Client(site.http, "", namespace="shop")
    client.auth.approle.login(**ours)
    with pytest.raises(InvalidPath):
        client.secrets.transit.read_key("pay")
    assert "never change" in site.attempt("warpseal role set till --approle --allow use").stderr
    assert "role's 2" in site.attempt("warpseal secret-id create till --uses 3").stderr
    site.run("warpseal tenant disable shop")
    assert log_in(site, "approle", **ours) == DENIED
    site.run("warpseal tenant enable shop")
    assert [log_in(site, "approle", **ours)[0] for _ in range(2)] == [200, 400]


def test_no_restore_or_rollback_revives_a_login_or_a_use(site: Site) -> None:
    ours = app_role(site, "app")
    once = ours | {"secret_id": site.run("warpseal secret-id create app --uses 1").strip()}
    client, data = guest(site), site.folder / "data"
    client.auth.approle.login(**ours)
    token = client.token
    site.run("warpseal backup -o backup")
    with closing(connect(data / "store.db")) as store, closing(connect(data / "copy")) as copy:
        store.backup(copy)
    assert log_in(site, "approle", **once)[0] == 200
    client.auth.token.revoke_self()

    def check() -> None:
        site.start()
        assert not hvac.Client(site.http, token).is_authenticated()
        assert [log_in(site, "approle", **it)[0] for it in (once, ours)] == [400, 200]

    site.stop()
    for file in data.glob("store.db*"):
        file.unlink()
    (data / "copy").rename(data / "store.db")
    site.run("warpseal audit replay --data data")
    check()

    site.stop()
    shutil.move(data, site.folder / "lost")
    master = tomllib.loads(site.read("lost/warpseal.toml").decode())["store"]["master_key"]
    site.run("warpseal init data")
    site.run(f"warpseal restore backup --master-key {master} --data data")
    check()


def test_a_jwt_needs_its_signature_times_issuer_audience_and_claims(site: Site) -> None:
    edwards = ed25519.Ed25519PrivateKey.generate()
    site.write("keys.pem", pem(P256) + pem(RSA) + pem(edwards))
    site.run(f"warpseal role set ci {RULES} --keys keys.pem --subject app --subject repo:org/*")
    site.run(f"warpseal role set team {RULES} --keys keys.pem --claim /a/b=x --claim ok=true")
    client, now = guest(site), time.time()
    client.auth.jwt.jwt_login("ci", signed())
    sign(client)

    def by_hand(algorithm: str) -> str:
        def encode(data: bytes) -> str:
            return base64.urlsafe_b64encode(data).decode().rstrip("=")

        text = f"{encode(json.dumps({'alg': algorithm}).encode())}.{signed().split('.')[1]}"
        mac = hmac.digest(pem(RSA).encode(), text.encode(), "sha256")
        return f"{text}.{encode(mac) if algorithm == 'HS256' else ''}"

    for good in [
        signed(P256, "ES256"),
        signed(RSA, "PS512"),
        signed(edwards, "EdDSA") + "\n",
        signed(aud=["other", "warpseal"], sub="repo:org/a"),
        signed(exp=now - 5, nbf=now + 50, iat=now + 50),
    ]:
        assert log_in(site, role="ci", jwt=good)[0] == 200
    header, _, signature = signed(sub="other").split(".")
    for bad in [
        *map(by_hand, ["none", "None", "HS256"]),
        f"{header}.{signed().split('.')[1]}.{signature}",
        signed(ec.generate_private_key(ec.SECP256R1()), "ES256"),
        *(signed(exp=it) for it in (None, now - 61, "never")),
        *(signed(**{name: now + 600}) for name in ("nbf", "iat")),
        *(signed(iss=it) for it in (None, ISSUER + "/", [ISSUER])),
        *(signed(aud=it) for it in (None, [], "other", "warpseal2")),
        *(signed(sub=it) for it in (None, "app2", "repo:org2/a", {"app": 1})),
        "a.b",
    ]:
        assert log_in(site, role="ci", jwt=bad) == DENIED, bad
    assert log_in(site, role="absent", jwt=signed()) == DENIED
    assert log_in(site, role="team", jwt=signed(a={"b": ["y", "x"]}, ok=True))[0] == 200
    assert log_in(site, role="team", jwt=signed(a={"b": "x"}, ok=False)) == DENIED
    wait_until(lambda: "ci: the JWT has expired" in str(records(site, "refusal")))

    site.write("chain.pem", 2 * site.read("tls.crt").decode())
    keys = f"--issuer {ISSUER} --allow use --keys keys.pem"
    for flags, cause in [
        (f"{keys} --subject app", "needs an audience"),
        (f"{keys} --audience a", "needs a subject or a claim"),
        (f"{keys} --audience a --subject * --claim aud=a", "needs a subject or a claim"),
        (f"{keys} --audience a --service-account */app", "only at its end"),
        (f"{keys} --audience a --subject app --leeway 1h", "leeway"),
        (f"{RULES} --subject app", "either keys"),
        (f"{RULES} --subject app --keys tls.key", "private key"),
        (f"{RULES} --subject app --keys chain.pem", "an authority's"),
        ("--approle --allow use --subject app", "cannot be used with"),
        ("--certificate-name app.* --allow use", "only a URI"),
        ("--approle --allow use --ttl 2h --max-ttl 1h", "max_ttl"),
    ]:
        assert cause in site.attempt(f"warpseal role set bad {flags}").stderr, flags


class Issuer(HTTPServer):
    """Serves a JWK set over TLS, and counts how often."""

    def __init__(self, site: Site) -> None:
        self.keys, self.fetches = [jwk(RSA, "RS256", "one")], 0
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                issuer.fetches += 1
                body = json.dumps({"keys": issuer.keys}).encode()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(site.folder / "tls.crt", site.folder / "tls.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/openid/v1/jwks"


@pytest.fixture
def issuer(site: Site) -> Iterator[Issuer]:
    with Issuer(site) as issuer:
        threading.Thread(target=issuer.serve_forever).start()
        yield issuer
        issuer.shutdown()


def test_a_service_account_logs_in_under_a_jwks_that_rotates(site: Site, issuer: Issuer) -> None:
    rules = f"{RULES} --service-account shop/* --jwks-url {issuer.url}"
    site.run(f"warpseal role set pod {rules} --jwks-ca tls.crt")
    site.run(f"warpseal role set untrusted {rules}")
    plain = rules.replace("https://127.0.0.1", "http://0.0.0.0")
    assert "must be https" in site.attempt(f"warpseal role set plain {plain}").stderr
    client, sub = guest(site), "system:serviceaccount:shop:till"
    client.auth.kubernetes.login("pod", signed(sub=sub))
    sign(client)
    with pytest.raises(Forbidden):
        client.auth.kubernetes.login("pod", signed(sub="system:serviceaccount:shop2:till"))
    assert log_in(site, role="untrusted", jwt=signed(sub=sub))[0] == 503
    assert log_in(site, role="pod", jwt=signed(RSA, "PS256", sub=sub)) == DENIED
    assert issuer.fetches == 1

    issuer.keys, start = [jwk(P256, "ES256", "two")], time.monotonic()
    wait_until(
        lambda: log_in(site, role="pod", jwt=signed(P256, "ES256", "two", sub=sub))[0] == 200
    )
    for _ in range(20):
        assert log_in(site, role="pod", jwt=signed(sub=sub)) == DENIED
    assert issuer.fetches <= 2 + (time.monotonic() - start) / 3


def certify(site: Site) -> None:
    """Has the server trust an authority, which issues app.crt for a day."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    site.run(f"{new} -keyout ca.key -out ca.crt -subj /CN=ca")
    site.run(
        f"{new} -keyout app.key -out app.crt -subj /CN=app -CA ca.crt -CAkey ca.key -days 1"
        " -addext basicConstraints=CA:false -addext subjectAltName=URI:spiffe://example.org/shop/a"
    )
    site.stop()
    site.env["WARPSEAL_TLS_CLIENT_CA"] = str(site.folder / "ca.crt")
    site.start()


def test_a_certificate_logs_in_for_no_longer_than_it_lasts(site: Site) -> None:
    certify(site)
    role = (
        "warpseal role set {} --allow sign:pay --ttl 9d --certificate-name spiffe://example.org/{}"
    )
    site.run(role.format("shop", "shop/*"))
    site.run(role.format("other", "sho/*"))
    paths = [str(site.folder / name) for name in ("app.crt", "app.key", "tls.crt")]
    client = hvac.Client(site.https, "", cert=(paths[0], paths[1]), verify=paths[2])
    assert client.auth.cert.login()["auth"]["lease_duration"] == pytest.approx(86400, abs=300)
    sign(client)
    with pytest.raises(InvalidRequest, match="not valid"):
        client.auth.cert.login("other")
    site.run(role.format("exact", "shop/a"))
    with pytest.raises(InvalidRequest, match="several roles"):
        client.auth.cert.login()
    assert client.auth.cert.login("exact")["auth"]["metadata"]["role"] == "exact"
    assert log_in(site, "cert", name="exact")[0] == 400


def test_the_vault_command_and_agent_log_in_by_each_method(site: Site) -> None:
    site.needs("vault")
    certify(site)
    short = "--ttl 6s --max-ttl 10m"
    site.write("keys.json", json.dumps({"keys": [jwk(RSA, "RS256", "one")]}))
    site.run(f"warpseal role set approle --approle --allow sign:pay {short}")
    site.run(f"warpseal role set jwt {RULES} --keys keys.json --subject app {short}")
    site.run(f"warpseal role set kubernetes {RULES} --keys keys.json --service-account a/b {short}")
    names = "--certificate-name spiffe://example.org/shop/a"
    site.run(f"warpseal role set cert --allow sign:pay {names} {short}")
    site.write("role", site.run("vault read -field=role_id auth/approle/role/approle/role-id"))
    site.write(
        "secret", site.run("vault write -f -field=secret_id auth/approle/role/approle/secret-id")
    )
    site.write("jwt", signed())
    site.write("account", signed(sub="system:serviceaccount:a:b"))

    del site.env["VAULT_TOKEN"]
    site.env |= {"VAULT_ADDR": site.https, "VAULT_CACERT": "tls.crt"}
    for login in [
        "write -field=token auth/approle/login role_id=@role secret_id=@secret",
        "write -field=token auth/jwt/login role=jwt jwt=@jwt",
        "write -field=token auth/kubernetes/login role=kubernetes jwt=@account",
        "login -token-only -method=cert -client-cert=app.crt -client-key=app.key",
    ]:
        client = hvac.Client(site.http, site.run(f"vault {login}").strip())
        client.auth.token.renew_self("5m")
        sign(client)
    site.env["VAULT_TOKEN"] = client.token
    assert "token_renewable" in site.run("vault token renew")
    del site.env["VAULT_TOKEN"]

    methods = {
        "approle": {"role_id_file_path": "role", "secret_id_file_path": "secret"},
        "jwt": {"role": "jwt", "path": "jwt"},
        "kubernetes": {"role": "kubernetes", "token_path": "account"},
        "cert": {"client_cert": "app.crt", "client_key": "app.key", "ca_cert": "tls.crt"},
    }
    agents = []
    try:
        for name, config in methods.items():
            sink = {"type": "file", "config": {"path": f"{name}.sink"}}
            auto_auth = {"method": [{"type": name, "config": config}], "sinks": [{"sink": sink}]}
            site.write(f"{name}.json", json.dumps({"auto_auth": auto_auth}))
            agents.append(site.spawn(f"vault agent -config={name}.json", stdout=subprocess.DEVNULL))
        for name in methods:
            wait_until((site.folder / f"{name}.sink").exists)

            def is_renewed(name: str = name) -> bool:
                client = hvac.Client(site.http, site.read(f"{name}.sink").decode())
                own = client.is_authenticated() and client.auth.token.lookup_self()["data"]
                return bool(own) and time.time() > own["creation_time"] + 7

            wait_until(is_renewed)
            sign(hvac.Client(site.http, site.read(f"{name}.sink").decode()))
    finally:
        for agent in agents:
            agent.kill()
            agent.wait()


def test_spring_vault_logs_in_renews_and_uses_transit(site: Site) -> None:
    site.needs("mvn")
    site.write("keys.json", json.dumps({"keys": [jwk(RSA, "RS256", "one")]}))
    site.run(f"warpseal role set jwt {RULES} --keys keys.json --subject app")
    site.run(f"warpseal role set kubernetes {RULES} --keys keys.json --service-account a/b")
    site.write("jwt", signed())
    site.write("account", signed(sub="system:serviceaccount:a:b"))
    ids = app_role(site, "app", "--allow all")
    here = Path(__file__).parent
    jars = f"{here.parents[1]}/.tools/spring/*"
    token = site.run("java -cp", jars, here / "Spring.java", site.http, *ids.values())
    assert token and not hvac.Client(site.http, token).is_authenticated()
