"""The Python package as its users call it. scripts/test-python runs these."""

import os
import subprocess
from pathlib import Path

import pytest

import warpseal


@pytest.fixture(scope="session")
def engine():
    return warpseal.Engine()


@pytest.fixture(scope="session")
def build():
    return Path(os.environ["WARPSEAL_BUILD"])


@pytest.fixture(scope="session")
def server(build):
    """The address of a server whose token is "secret", with a key named after each type."""
    flags = "--dev --dev-token secret --listen 127.0.0.1:0 --stop-with-stdin --backend cpu"
    command = [build / "warpseal", "serve", *flags.split()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        address = it.stdout.readline().split()[1]
        next(line for line in it.stdout if line.startswith("ready"))
        yield address
        it.communicate(timeout=90)
