"""Programs that speak AWS KMS's API: the AWS Encryption SDK, cosign, sops, and the guide's."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import aws_encryption_sdk
import pytest
from conftest import BUILD
from kms_site import KmsSite, running

GUIDE = Path(__file__).parents[2] / "docs/aws-kms.md"


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[KmsSite]:
    with running(tmp_path_factory.mktemp("kms")) as site:
        yield site


def test_the_encryption_sdk_under_two_keys(site: KmsSite, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in filter(lambda name: name.startswith("AWS_"), site.env):
        monkeypatch.setenv(name, site.env[name])
    arns = [site.kms.create_key()["KeyMetadata"]["Arn"] for _ in range(2)]
    sdk, strict = (
        aws_encryption_sdk.EncryptionSDKClient(),
        aws_encryption_sdk.StrictAwsKmsMasterKeyProvider,
    )
    sealed, _ = sdk.encrypt(
        source=b"sesame", key_provider=strict(key_ids=arns), encryption_context={"a": "b"}
    )
    site.kms.rotate_key_on_demand(KeyId=arns[0])
    discovery = aws_encryption_sdk.DiscoveryAwsKmsMasterKeyProvider()
    for provider in [strict(key_ids=arns[:1]), strict(key_ids=arns[1:]), discovery]:
        assert sdk.decrypt(source=sealed, key_provider=provider)[0] == b"sesame"
    site.kms.disable_key(KeyId=arns[0])
    assert sdk.decrypt(source=sealed, key_provider=strict(key_ids=arns))[0] == b"sesame"
    with pytest.raises(aws_encryption_sdk.exceptions.DecryptKeyError):
        sdk.decrypt(source=sealed, key_provider=strict(key_ids=arns[:1]))


def test_cosign_generates_a_key_signs_and_verifies_over_tls(
    site: KmsSite, monkeypatch: pytest.MonkeyPatch
) -> None:
    site.needs("cosign")
    monkeypatch.setitem(site.env, "AWS_CA_BUNDLE", "tls.crt")
    monkeypatch.setitem(site.env, "AWS_ENDPOINT_URL", site.tls_endpoint)
    site.write("blob", "text")
    key = "awskms:///alias/release"
    site.run(f"cosign generate-key-pair --kms {key}")
    site.run(
        f"cosign sign-blob --key {key} --yes --use-signing-config=false --tlog-upload=false --bundle bundle blob"
    )
    for each in [key, "cosign.pub"]:
        verify = f"cosign verify-blob --key {each} --insecure-ignore-tlog --bundle bundle"
        site.run(verify, "blob")
        assert site.attempt(verify, "tls.crt").returncode != 0


def test_sops_encrypts_and_decrypts_under_an_alias_and_a_context(
    site: KmsSite, monkeypatch: pytest.MonkeyPatch
) -> None:
    site.needs("sops")
    monkeypatch.setitem(site.env, "SOPS_DISABLE_VERSION_CHECK", "1")
    key = site.key()
    site.kms.create_alias(AliasName="alias/sops", TargetKeyId=key)
    arn = site.kms.list_aliases(KeyId=key)["Aliases"][0]["AliasArn"]
    site.write("plain.yaml", "password: sesame\n")
    sealed = site.run(f"sops encrypt --kms {arn} --encryption-context stage:test plain.yaml")
    assert "sesame" not in sealed
    site.write("sealed.yaml", sealed)
    assert site.run("sops decrypt sealed.yaml") == "password: sesame\n"
    site.write("sealed.yaml", sealed.replace("stage: test", "stage: live"))
    assert site.attempt("sops decrypt sealed.yaml").returncode != 0


def test_the_guide_runs_as_it_is_written(tmp_path: Path) -> None:
    prepare, serve, *uses = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), flags=re.DOTALL)
    env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    env |= {"PYTHONPATH": os.environ["PYTHONPATH"], "AWS_EC2_METADATA_DISABLED": "true"}
    how = {"cwd": tmp_path, "env": env, "text": True, "stdout": subprocess.PIPE}
    subprocess.run(["bash", "-ec", prepare], check=True, timeout=120, **how)
    with subprocess.Popen(
        [*serve.split(), "--stop-with-stdin"], stdin=subprocess.PIPE, **how
    ) as server:
        assert any(line.startswith("ready") for line in server.stdout)
        done = subprocess.run(["bash", "-ec", "".join(uses)], check=True, timeout=120, **how)
    assert done.stdout == "True\n"
