"""A server's symmetric keys, from Python and from `warpseal batch`, beside `cryptography`."""

import base64
import hmac
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pytest
from batch_command import assert_fail, batch, warpseal
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from warpseal import Client, errors

KEY, HMAC_KEY, AES = bytes(range(32)), bytes(range(1, 41)), "aes256-gcm96"


@pytest.fixture(scope="module")
def flags(build: Path, server: str, tmp_path_factory: pytest.TempPathFactory) -> str:
    """They name the server, which then has the keys "plain", at version 2, and "derived"."""
    flags, folder = f"--server {server} --token secret", tmp_path_factory.mktemp("symmetric")
    for name, secret in [("key", KEY), ("hmac", HMAC_KEY)]:
        (folder / name).write_bytes(base64.b64encode(secret))
    for words in [
        f"import plain {folder}/key --key-type {AES} --hmac-key {folder}/hmac",
        "rotate plain",
        f"import derived {folder}/key --key-type chacha20-poly1305 --derived",
    ]:
        assert warpseal(build, f"key {words} {flags}", b"").returncode == 0
    return flags


@pytest.fixture
def client(server: str, flags: str) -> Iterator[Client]:
    with Client(server, "secret") as client:
        yield client


def open_plain(sealed: bytes, data: bytes) -> bytes:
    return AESGCM(KEY).decrypt(sealed[:12], sealed[12:], data)


def open_derived(sealed: bytes, context: bytes, data: bytes) -> bytes:
    key = HKDF(hashes.SHA256(), 32, None, context).derive(KEY)
    return ChaCha20Poly1305(key).decrypt(sealed[:12], sealed[12:], data)


def test_a_client_encrypts_with_associated_data_and_contexts(client: Client) -> None:
    texts, data = [b"", b"a", b"b" * 100], [b"1", b"", b"3"]
    sealed = client.encrypt(AES, "plain", texts, associated_data=data, key_version=1)
    assert list(map(open_plain, sealed, data)) == texts
    sealed[1] = client.encrypt(AES, "plain", [b"a"])[0]
    opened, versions = client.decrypt_with_versions(AES, "plain", sealed, associated_data=data)
    assert opened == texts and list(versions) == [1, 2, 1]
    with pytest.raises(errors.ItemError) as failed:
        client.decrypt(AES, "plain", sealed, associated_data=b"3")
    assert failed.value.values == [None, None, texts[2]]

    frame = pd.DataFrame({"text": ["a", None, "c"], "user": ["x", "y", "z"]}, index=[7, 8, 9])
    options = {"context": frame.user, "associated_data": b"table", "encoding": "text"}
    column = client.encrypt("chacha20-poly1305", "derived", frame.text, **options)
    assert pd.isna(column[8]) and open_derived(column[9], b"z", b"table") == b"c"
    assert client.decrypt("chacha20-poly1305", "derived", column, **options)[7] == b"a"


def test_a_client_names_what_does_not_fit_the_key(client: Client) -> None:
    for scheme, key, context, due in [
        ("chacha20-poly1305", "derived", [b"", b"c"], [errors.Status.CONTEXT_NEEDED, 0]),
        (AES, "plain", [b"", b"c"], [0, errors.Status.CONTEXT_NOT_TAKEN]),
    ]:
        with pytest.raises(errors.ItemError, match="context") as failed:
            client.encrypt(scheme, key, [b"a", b"b"], context=context)
        assert list(map(errors.Status, failed.value.statuses)) == due
    with pytest.raises(errors.InvalidInputError, match="takes no associated_data"):
        client.encrypt("sm2", "sm2-decrypt", [b"a"], associated_data=b"d")
    with pytest.raises(errors.InvalidInputError, match="3 texts, but 2 associated_data"):
        client.encrypt(AES, "plain", [b"a"] * 3, associated_data=[b"1", b"2"])


def test_a_client_makes_and_checks_hmacs(client: Client) -> None:
    texts = [b"", b"a" * 2000]
    for name, theirs in [("sha256", "sha256"), ("sha3-512", "sha3_512")]:
        due = [hmac.digest(HMAC_KEY, text, theirs) for text in texts]
        assert client.hmac("plain", texts, hash=name, key_version=1) == due
    macs = [client.hmac("plain", [b"a"], key_version=version)[0] for version in (1, 2)]
    claims = [*macs, macs[0][:16], bytes(32), None]
    assert client.verify_hmac("plain", [b"a"] * 5, claims) == [True, True, False, False, False]
    assert client.verify_hmac("plain", [b"a"] * 2, macs, key_version=2) == [False, True]


@pytest.mark.parametrize("as_csv", [False, True])
def test_batch_encrypts_and_decrypts_rows(build: Path, flags: str, as_csv: bool) -> None:
    rows = [
        {"id": "1", "plaintext": "61", "associated_data": "0102"},
        {"id": "2", "plaintext": "62"},
    ]
    words = f"--scheme {AES} --key plain {flags}"
    status, old, notes = batch(build, f"encrypt {words} --key-version 1", rows, as_csv=as_csv)
    assert status == 0 and "plaintext" not in old[0], notes
    assert open_plain(bytes.fromhex(old[0]["ciphertext"]), b"\1\2") == b"a"
    new = batch(build, f"encrypt {words}", rows, as_csv=as_csv).rows
    unnumbered = {"ciphertext": old[1]["ciphertext"]}
    opened = batch(build, f"decrypt {words}", [old[0], new[0], unnumbered], as_csv=as_csv).rows
    found = [(row["plaintext"], int(row["key_version"])) for row in opened]
    assert found == [("61", 1), ("61", 2), ("62", 1)]

    words = f"--scheme chacha20-poly1305 --key derived --associated-data table {flags}"
    for more, row in [("--context u", rows[1]), ("", rows[1] | {"context": "75"})]:
        sealed = batch(build, f"encrypt {words} {more}", [row], as_csv=as_csv).rows
        assert open_derived(bytes.fromhex(sealed[0]["ciphertext"]), b"u", b"table") == b"b"
        opened = batch(build, f"decrypt {words} {more}", sealed, as_csv=as_csv).rows
        assert opened[0]["plaintext"] == "62"


def test_batch_fails_rows_that_contradict_the_flags_or_the_key(build: Path, flags: str) -> None:
    words, row = f"--scheme chacha20-poly1305 --key derived {flags}", {"plaintext": "61"}
    assert_fail(build, f"encrypt {words}", [(row, "needs a context")])
    cases = [(row | {"context": "76"}, "--context"), (row | {"associated_data": "00"}, "--assoc")]
    assert_fail(build, f"encrypt {words} --context u --associated-data d", cases)
    cases = [({"ciphertext": "00" * 40, "key_version": 9}, "no key"), ({"ciphertext": ""}, "ciph")]
    assert_fail(build, f"decrypt {words} --context u", cases)
    for words, cause in [
        (f"encrypt --scheme {AES}", "a server holds symmetric keys"),
        (f"encrypt --scheme {AES} --key absent {flags}", "there is no key"),
        (f"encrypt --scheme sm2 --key sm2-decrypt --associated-data d {flags}", "symmetric key"),
    ]:
        status, _, notes = batch(build, words, [row])
        assert status == 2 and cause in notes


def test_batch_makes_and_checks_hmacs(build: Path, flags: str) -> None:
    words = f"--scheme hmac --key plain {flags}"
    rows = [{"text": "a" * 2000}, {"message": "62", "hash": "sha512"}]
    made = batch(build, f"hmac {words} --key-version 1", rows).rows
    due = [hmac.digest(HMAC_KEY, b"a" * 2000, "sha256"), hmac.digest(HMAC_KEY, b"b", "sha512")]
    assert [row["hmac"] for row in made] == [mac.hex() for mac in due]
    checked = batch(build, f"verify-hmac {words}", [*made, made[0] | {"text": "b"}])
    assert checked.status == 1 and "2 valid, 1 invalid, 0 failed" in checked.notes
    assert [row["valid"] for row in checked.rows] == [True, True, False]
    cases = [
        (made[0] | {"hash": "sha1"}, "sha1"),
        ({"digest": "00" * 32, "hmac": "00"}, "no message"),
    ]
    assert_fail(build, f"verify-hmac {words}", cases)
