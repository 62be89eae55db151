"""Rotation beside a real verifier, and an auditor's questions."""

import base64
import hashlib
import json
import subprocess
import time

import jwt


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def issue(site, number):
    """A JWT under the version that signs now, and the id of the request that signed it."""
    transit = site.vault.secrets.transit
    version = transit.read_key("web")["data"]["latest_version"]
    parts = {"alg": "ES256", "kid": f"web:{version}"}, {"sub": str(number)}
    signed = ".".join(encoded(json.dumps(part).encode()) for part in parts)
    text = base64.b64encode(signed.encode()).decode()
    reply = transit.sign_data("web", text, key_version=version, marshaling_algorithm="jws")
    return f"{signed}.{reply['data']['signature'].rsplit(':', 1)[1]}", reply["request_id"]


def test_a_verifier_that_caches_never_meets_an_unknown_key(site):
    site.run("warpseal key create web --open-jwks --publish-ahead 2s")
    keys = jwt.PyJWKClient(f"{site.http}/v1/transit/jwks/default/web", lifespan=1)
    keys.get_jwk_set()
    assert "signs from" in site.run("warpseal key rotate web")
    used, deadline = [], time.monotonic() + 60
    while "web:2" not in used and time.monotonic() < deadline:
        token, _ = issue(site, len(used))
        used.append(jwt.get_unverified_header(token)["kid"])
        # Looking a key up in the set never fetches it again before its time.
        jwt.decode(token, keys.get_jwk_set()[used[-1]], algorithms=["ES256"])
    assert used[-1] == "web:2"


def test_an_auditor_with_the_public_key_learns_who_had_something_signed(site):
    site.run("warpseal key create web --evidence")
    made = json.loads(site.run("warpseal token create --allow use:web --label shop --json"))
    site.vault.token = made["token"]
    token, request = issue(site, 1)
    site.write("token.jwt", f"{token}\n")
    site.write("signed", token.rsplit(".", 1)[0])
    site.write("contract", "pay 5")
    site.run(f"warpseal sign --server {site.native} --key web contract -o contract.sig")
    site.run("warpseal audit key --public --data data -o audit.pub")
    site.stop()

    logs = "--key-file audit.pub data/audit"
    assert site.run(f"warpseal audit verify {logs}").endswith("\nvalid\n")
    digest = hashlib.sha256(site.read("signed")).hexdigest()
    for question in ["--signature token.jwt", "--file signed", f"--digest {digest.upper()}"]:
        [line] = site.run(f"warpseal audit who {question} {logs}").splitlines()
        assert 'label "shop"' in line and "default/web version 1" in line and request in line
    for question in ["--signature contract.sig", "--file contract"]:
        found = json.loads(site.run(f"warpseal audit who {question} --json --data data"))
        assert found["digests"] == [hashlib.sha256(b"pay 5").hexdigest()]
    found = site.run(f"warpseal audit find {request} {logs}").splitlines()
    assert sorted(json.loads(line)["event"] for line in found) == ["signed", "use"]
    assert site.attempt(f"warpseal audit who --file audit.pub {logs}").returncode == 1
    assert site.attempt("warpseal audit replay --data data", *logs.split()).returncode == 2
    site.start()


def test_standard_output_gets_the_records_of_the_files(site):
    site.env |= {"WARPSEAL_AUDIT_COPY_TO": "stdout", "WARPSEAL_SERVER_NODE": "loud"}
    command = "warpseal serve --data data --stop-with-stdin --backend cpu --listen 127.0.0.1:0"
    said, _ = site.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE).communicate()
    records = [line for line in said.splitlines() if line.startswith("{")]
    [file] = (site.folder / "data/audit").glob("loud.*.jsonl")
    assert records == file.read_text().splitlines() and "node.stop" in records[-1]
    assert site.run("warpseal key create quiet --data data --json").count("\n") == 1
