"""Who may call AWS KMS's API: signatures, rights, quotas, the audit log, and access keys over time."""

import datetime
import hashlib
import http.client
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import botocore.auth
import pytest
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from kms_site import REGION, KmsSite, refused, running

BODY = b'{"NumberOfBytes": 1}'


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[KmsSite]:
    with running(tmp_path_factory.mktemp("kms")) as site:
        yield site


def signed(
    site: KmsSite,
    body: bytes = BODY,
    action: str = "GenerateRandom",
    *,
    more: dict[str, str] | None = None,
    unsigned: str = "",
    service: str = "kms",
    skew: int = 0,
) -> dict[str, str]:
    """The headers that botocore gives a request."""

    class Signer(botocore.auth.SigV4Auth):
        def headers_to_sign(self, request: AWSRequest):
            headers = super().headers_to_sign(request)
            del headers[unsigned]
            return headers

    headers = {"X-Amz-Target": f"TrentService.{action}", **(more or {})}
    request = AWSRequest("POST", site.endpoint + "/", headers, body)
    credentials = Credentials(site.issued["access_key_id"], site.issued["secret_access_key"])
    now = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=skew)
    with mock.patch("botocore.auth.get_current_datetime", return_value=now):
        Signer(credentials, service, REGION).add_auth(request)
    return dict(request.headers)


def connect(site: KmsSite) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(site.endpoint.removeprefix("http://"), timeout=60)


def send(
    connection: http.client.HTTPConnection,
    headers: dict[str, str],
    body: bytes = BODY,
    path: str = "/",
) -> str:
    """The name of the error, or `ok`."""
    connection.request("POST", path, body, headers)
    response = connection.getresponse()
    reply = json.load(response)
    assert response.status == (400 if "__type" in reply else 200)
    return reply.get("__type", "ok").removesuffix("Exception")


def test_a_signature_covers_the_host_the_target_the_time_and_the_real_body(site: KmsSite) -> None:
    good, other = signed(site), b'{"NumberOfBytes": 2}'
    words = good["Authorization"]
    hashed = {"X-Amz-Content-SHA256": hashlib.sha256(BODY).hexdigest()}
    cases = [
        ("ok", signed(site, more={"X-Note": "two   spaces"}), BODY),
        ("ok", signed(site, skew=-240), BODY),
        ("ok", signed(site, skew=240), BODY),
        ("InvalidSignature", signed(site, skew=-360), BODY),
        ("InvalidSignature", signed(site, skew=360), BODY),
        ("InvalidSignature", signed(site, service="s3"), BODY),
        ("InvalidSignature", good, other),
        ("InvalidSignature", signed(site, more=hashed), other),
        ("InvalidSignature", signed(site, more={"X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"}), BODY),
        ("InvalidSignature", good | {"X-Amz-Target": "TrentService.ListKeys"}, BODY),
        ("InvalidSignature", good | {"Host": "other"}, BODY),
        ("InvalidSignature", good | {"Authorization": words.replace(REGION, "us-east-1")}, BODY),
        ("InvalidSignature", good | {"Authorization": words[:-64] + "0" * 64}, BODY),
        ("IncompleteSignature", signed(site, unsigned="host"), BODY),
        ("IncompleteSignature", signed(site, unsigned="x-amz-target"), BODY),
        (
            "IncompleteSignature",
            good | {"Authorization": words.replace("host;", "host;host;")},
            BODY,
        ),
        ("IncompleteSignature", good | {"Authorization": words[:-2]}, BODY),
        ("IncompleteSignature", good | {"Authorization": f"Bearer {site.token}"}, BODY),
        ("IncompleteSignature", good | {"X-Amz-Date": "20261301T000000Z"}, BODY),
        ("MissingAuthenticationToken", {"X-Amz-Target": good["X-Amz-Target"]}, BODY),
        ("UnrecognizedClient", signed(site, more={"X-Amz-Security-Token": "x"}), BODY),
        ("UnrecognizedClient", good | {"Authorization": words.replace("=WSAK", "=AKIA")}, BODY),
    ]
    # On one connection, so that each also meets the signing key that the last has left there.
    connection = connect(site)
    for index, (due, headers, body) in enumerate(cases):
        assert (index, send(connection, good), send(connection, headers, body)) == (
            index,
            "ok",
            due,
        )
    assert send(connection, good, path="/?a=b") == "UnsupportedOperation"
    # The length alone is refused.
    assert send(connect(site), good | {"Content-Length": "65537"}, b"") == "Validation"

    plain = json.loads(site.run("warpseal token create --allow all --json"))
    assert "secret_access_key" not in plain and "access_key_id" not in plain
    for secret in [plain["token"], site.issued["secret_access_key"]]:
        issued = {"access_key_id": "WSAK" + plain["id"].upper(), "secret_access_key": secret}
        with refused("UnrecognizedClient"):
            site.client(issued).list_keys()
    assert (
        site.client(site.issued, "ap-east-9").create_key()["KeyMetadata"]["Arn"].split(":")[3]
        == "ap-east-9"
    )


def test_a_bad_body_gets_an_error_of_the_client(site: KmsSite) -> None:
    start = f'{{"KeyId": "{site.key()}", "Plaintext": "YQ==", '.encode()
    connection = connect(site)
    for due, body in [
        ("Serialization", b"{"),
        ("Serialization", b"[" * 5000),
        ("Serialization", b"\xff"),
        ("Validation", b""),
        ("Validation", b'{"KeyId": 5, "Plaintext": "YQ=="}'),
        ("Validation", start + b'"Plaintext": "Yg=="}'),
        ("Validation", start + b'"EncryptionContext": {"a": 1}}'),
        ("Validation", start + b'"EncryptionContext": {"a": "1", "a": "2"}}'),
        ("UnsupportedOperation", start + b'"EncryptionContxt": {"a": "1"}}'),
        (
            "ok",
            start + b'"GrantTokens": [ ], "EncryptionContext": {"a": "' + b"x" * 60_000 + b'"}}',
        ),
    ]:
        assert send(connection, signed(site, body, "Encrypt"), body) == due, body[:200]


def test_no_alias_blob_or_arn_reaches_past_a_tokens_grants(site: KmsSite) -> None:
    hidden = site.key()
    site.kms.create_alias(AliasName="alias/hidden", TargetKeyId=hidden)
    blob = site.kms.encrypt(KeyId="alias/hidden", Plaintext=b"x")["CiphertextBlob"]
    app = site.client_with("--allow all:app-*")
    own = app.create_key()["KeyMetadata"]["KeyId"]
    app.create_alias(AliasName="alias/own", TargetKeyId=own)
    assert own.startswith("app-") and app.encrypt(KeyId="alias/own", Plaintext=b"x")
    assert [it["KeyId"] for it in app.list_keys()["Keys"]] == [own]
    assert [it["AliasName"] for it in app.list_aliases(Limit=1)["Aliases"]] == ["alias/own"]
    for due, call in [
        ("NotFound", lambda: app.encrypt(KeyId="alias/hidden", Plaintext=b"x")),
        ("NotFound", lambda: app.update_alias(AliasName="alias/hidden", TargetKeyId=own)),
        ("NotFound", lambda: app.delete_alias(AliasName="alias/hidden")),
        ("AccessDenied", lambda: app.update_alias(AliasName="alias/own", TargetKeyId=hidden)),
        ("AccessDenied", lambda: app.create_alias(AliasName="alias/new", TargetKeyId=hidden)),
        ("AccessDenied", lambda: app.decrypt(CiphertextBlob=blob)),
        ("AccessDenied", lambda: app.re_encrypt(CiphertextBlob=blob, DestinationKeyId=own)),
        ("AccessDenied", lambda: app.describe_key(KeyId=hidden)),
        ("AccessDenied", lambda: app.describe_key(KeyId="absent")),
    ]:
        with refused(due):
            call()

    renewer = site.client_with(f"--allow rewrap:{hidden} --allow all:app-*")
    renewer.re_encrypt(CiphertextBlob=blob, DestinationKeyId="alias/hidden")
    for call in [
        lambda: renewer.decrypt(CiphertextBlob=blob),
        lambda: renewer.re_encrypt(CiphertextBlob=blob, DestinationKeyId=own),
        lambda: renewer.re_encrypt(
            CiphertextBlob=blob, DestinationKeyId=hidden, DestinationEncryptionContext={"a": "b"}
        ),
        lambda: renewer.update_alias(AliasName="alias/hidden", TargetKeyId=own),
        lambda: renewer.delete_alias(AliasName="alias/hidden"),
    ]:
        with refused("AccessDenied"):
            call()
    moved = site.kms.re_encrypt(
        CiphertextBlob=blob, DestinationKeyId=own, DestinationEncryptionContext={"a": "b"}
    )
    assert (
        app.decrypt(CiphertextBlob=moved["CiphertextBlob"], EncryptionContext={"a": "b"})[
            "Plaintext"
        ]
        == b"x"
    )

    site.run("warpseal tenant create other")
    other = site.client_with("--tenant other --allow all")
    other.create_alias(
        AliasName="alias/own", TargetKeyId=other.create_key()["KeyMetadata"]["KeyId"]
    )
    for key in [hidden, "alias/hidden", app.list_aliases()["Aliases"][0]["AliasArn"]]:
        with refused("NotFound"):
            other.encrypt(KeyId=key, Plaintext=b"x")
    with refused("NotFound"):
        other.decrypt(CiphertextBlob=blob)


def test_a_spent_quota_is_throttling_which_the_sdk_retries(site: KmsSite) -> None:
    site.run("warpseal tenant create slow --quota 4")
    issued = site.issue("--tenant slow --allow use")
    hasty = site.client(issued)
    patient = site.client(issued, config=Config(retries={"mode": "standard", "max_attempts": 10}))
    with refused("Throttling"):
        for _ in range(100):
            hasty.generate_random(NumberOfBytes=1)
    replies = (patient.generate_random(NumberOfBytes=1) for _ in range(100))
    assert any(reply["ResponseMetadata"]["RetryAttempts"] for reply in replies)


def test_the_log_has_the_request_and_no_file_has_the_secret(tmp_path: Path) -> None:
    with running(tmp_path) as site:
        key = site.key("ECC_NIST_P256", "SIGN_VERIFY")
        site.run(f"warpseal key update {key} --evidence")
        reply = site.kms.sign(KeyId=key, Message=b"x", SigningAlgorithm="ECDSA_SHA_256")
        site.kms.create_alias(AliasName="alias/kept", TargetKeyId=key)
        other = site.key("ECC_NIST_P256", "SIGN_VERIFY")
        for call in [
            lambda: site.kms.schedule_key_deletion(KeyId=key),
            lambda: site.kms.update_alias(AliasName="alias/kept", TargetKeyId=other),
            lambda: site.kms.delete_alias(AliasName="alias/kept"),
        ]:
            with refused("(KMSInvalidState|AccessDenied)", "keeps evidence"):
                call()
        shown = site.run("warpseal token list --json")
        site.run("warpseal backup -o backup")
    found = site.run(f"warpseal audit find {reply['ResponseMetadata']['RequestId']} --data data")
    assert key in found and site.issued["id"] in found and hashlib.sha256(b"x").hexdigest() in found
    secret = site.issued["secret_access_key"]
    assert site.issued["access_key_id"] in shown and secret not in shown
    assert not any(secret.encode() in it.read_bytes() for it in tmp_path.rglob("*") if it.is_file())


def test_an_access_key_lasts_as_long_as_its_token(tmp_path: Path) -> None:
    with running(tmp_path) as site:
        brief, revoked = site.issue("--allow use --ttl 1h"), site.issue("--allow use")
        clients = [site.client(brief), site.client(revoked)]
        site.run(f"warpseal token update {revoked['id']} --allow read")
        site.run("warpseal backup -o early")
        site.stop()
        site.run("warpseal master-key rotate --data data")
        site.start()
        assert all(client.list_keys()["Keys"] == [] for client in clients)
        site.run(f"warpseal token update {brief['id']} --ttl 1s")
        site.run(f"warpseal token revoke {revoked['id']}")
        site.run("warpseal restore early")
        time.sleep(1)
        for client in clients:
            with refused("UnrecognizedClient"):
                client.list_keys()


def test_backups_bring_access_keys_and_the_later_labels_in_any_order(tmp_path: Path) -> None:
    with running(tmp_path) as source:
        kms, first, second = source.kms, source.key(), source.key()
        for alias in ["alias/moved", "alias/dropped"]:
            kms.create_alias(AliasName=alias, TargetKeyId=first)
        source.run("warpseal backup -o early")
        kms.update_alias(AliasName="alias/moved", TargetKeyId=second)
        kms.delete_alias(AliasName="alias/dropped")
        kms.update_key_description(KeyId=second, Description="later")
        blob = kms.encrypt(KeyId="alias/moved", Plaintext=b"x")["CiphertextBlob"]
        source.run("warpseal backup -o late")
    (master_key,) = [it for it in tmp_path.rglob("*.key") if it.name != "tls.key"]
    for order in [("early", "late"), ("late", "early")]:
        (tmp_path / order[1].upper()).mkdir()
        with running(tmp_path / order[1].upper()) as site:
            kms = site.client(source.issued)
            for name in order:
                site.run(f"warpseal restore --master-key file:{master_key} ../{name}")
                described = kms.describe_key(KeyId="alias/moved")["KeyMetadata"]
            assert (described["KeyId"], described["Description"]) == (second, "later")
            assert [it["AliasName"] for it in kms.list_aliases()["Aliases"]] == ["alias/moved"]
            assert kms.decrypt(CiphertextBlob=blob)["Plaintext"] == b"x"


def test_a_replay_repeats_a_scheduled_deletion_and_a_cancelled_one(tmp_path: Path) -> None:
    with running(tmp_path) as site:
        kept, doomed = site.key(), site.key()
        site.kms.schedule_key_deletion(KeyId=kept)
        site.run("sqlite3 data/store.db", ".backup before.db")
        site.run(f"warpseal key cancel-deletion {kept}")
        site.kms.schedule_key_deletion(KeyId=doomed)
        site.stop()
        for file in (tmp_path / "data").glob("store.db*"):
            file.unlink()
        shutil.copy(tmp_path / "before.db", tmp_path / "data/store.db")
        assert "no longer to be deleted" in site.run("warpseal audit replay --data data")
        site.start()
        states = [
            site.kms.describe_key(KeyId=it)["KeyMetadata"]["KeyState"] for it in [kept, doomed]
        ]
        assert states == ["Disabled", "PendingDeletion"]
