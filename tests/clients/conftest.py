"""A server with a store, for the real clients. scripts/test-clients runs these."""

import os
import shutil
import subprocess
from pathlib import Path

import hvac
import pytest

BUILD = Path(os.environ["WARPSEAL_BUILD"])
MODULE = BUILD / "libwarpseal_pkcs11.so"

CERTIFICATE = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt"
    " -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false"
)


class Site:
    """A folder with a running server, in which commands run."""

    module = MODULE

    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": f"{BUILD}:{os.environ['PATH']}:/usr/sbin", "HOME": str(folder)}
        self.token = self.run("warpseal init data").strip()
        self.run(f"openssl {CERTIFICATE}")
        self.native, self.http, self.https = "127.0.0.1:0", "127.0.0.1:0", "https://127.0.0.1:0"
        self.start()
        self.write("pkcs11.toml", f"[[slot]]\nlabel = 'all'\nserver = '{self.native}'\n")
        self.env |= {
            "WARPSEAL_SERVER": self.native,
            "WARPSEAL_TOKEN": self.token,
            "WARPSEAL_PKCS11_CONF": str(folder / "pkcs11.toml"),
            "VAULT_ADDR": self.http,
            "VAULT_TOKEN": self.token,
        }
        self.vault = hvac.Client(self.http, self.token)

    def start(self):
        """Starts the server, on the ports that it had before."""
        command = (
            f"warpseal serve --data data --stop-with-stdin --backend cpu --listen {self.native}"
            f" --http {self.http} --http {self.https} --tls-cert tls.crt --tls-key tls.key"
        )
        self.server = self.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        said = [self.server.stdout.readline().split() for _ in range(4)]
        assert said[3][0] == "ready"
        self.native, self.http, self.https = (words[1] for words in said[:3])

    def stop(self):
        self.server.communicate(timeout=90)
        assert self.server.returncode == 0

    def spawn(self, command, **streams):
        return subprocess.Popen(
            command.split(), cwd=self.folder, env=self.env, text=True, **streams
        )

    def attempt(self, command, *more):
        return subprocess.run(
            [*command.split(), *more],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    def run(self, command, *more):
        done = self.attempt(command, *more)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def read(self, name):
        return (self.folder / name).read_bytes()

    def needs(self, program):
        if shutil.which(program, path=self.env["PATH"]) is None:
            assert "CI" not in os.environ, f"CI needs {program}"
            pytest.skip(f"SKIPPED: {program} is not installed")


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.stop()
