"""A server that answers AWS KMS's API, and boto3's clients of it."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from conftest import Site

REGION = "eu-west-1"

# Without retries every error shows, and without checks in the client the server's own do.
CONFIG = Config(retries={"total_max_attempts": 1}, parameter_validation=False)


class KmsSite(Site):
    def __init__(self, folder: Path) -> None:
        self.endpoint, self.tls_endpoint = "127.0.0.1:0", "https://127.0.0.1:0"
        super().__init__(folder)
        self.issued = self.issue("--allow all")
        self.kms = self.client(self.issued)
        self.env |= {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": self.issued["access_key_id"],
            "AWS_SECRET_ACCESS_KEY": self.issued["secret_access_key"],
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self) -> None:
        command = (
            f"warpseal serve --data data --stop-with-stdin --backend cpu --listen {self.native}"
            f" --http {self.http} --aws-kms {self.endpoint} --aws-kms {self.tls_endpoint}"
            " --tls-cert tls.crt --tls-key tls.key"
        )
        self.server = self.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        said = [self.server.stdout.readline().split() for _ in range(5)]
        assert [words[0] for words in said[2:]] == ["aws-kms", "aws-kms", "ready"]
        self.native, self.http, self.endpoint, self.tls_endpoint = (it[1] for it in said[:4])

    def issue(self, flags: str) -> dict[str, Any]:
        return json.loads(self.run(f"warpseal token create --aws --json {flags}"))

    def client(self, issued: dict[str, Any], region: str = REGION, config: Config = CONFIG) -> Any:
        return boto3.client(
            "kms",
            endpoint_url=self.endpoint,
            region_name=region,
            aws_access_key_id=issued["access_key_id"],
            aws_secret_access_key=issued["secret_access_key"],
            config=config,
        )

    def client_with(self, flags: str) -> Any:
        return self.client(self.issue(flags))

    def key(self, spec: str = "SYMMETRIC_DEFAULT", usage: str = "ENCRYPT_DECRYPT") -> str:
        return self.kms.create_key(KeySpec=spec, KeyUsage=usage)["KeyMetadata"]["KeyId"]


@contextlib.contextmanager
def running(folder: Path) -> Iterator[KmsSite]:
    site = KmsSite(folder)
    try:
        yield site
    finally:
        site.stop()


def refused(name: str, said: str = "") -> Any:
    return pytest.raises(ClientError, match=rf"\({name}Exception\).*{said}")
