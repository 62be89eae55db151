#!/usr/bin/env python3
"""Sets Warpseal's Transit API beside a real Vault's, on the same cores and under the same load.

Each server in turn has the first half of this process's cores, and `wrk` has the rest. Vault runs
from memory with no audit device, which is its best case. Warpseal has its store and its audit log.
It prints one JSON object for each row, and exits with 1 if a ratio is below the target.
Run it through scripts/on-loopback.
"""

import argparse
import base64
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TARGET = 5
VAULT_PORT, WARPSEAL_PORT = 18200, 18201

# It sends the file that follows `--` as each request's body.
LUA = """
function init(args)
  wrk.method, wrk.body = "POST", io.open(args[1]):read("*a")
end
"""

Body = dict[str, Any]


@dataclass(frozen=True)
class Server:
    port: int
    token: str

    def url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.port}/v1/{path}"

    def call(self, path: str, body: Body) -> Any:
        headers = {"X-Vault-Token": self.token}
        request = urllib.request.Request(self.url(path), json.dumps(body).encode(), headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=60) as reply:
            return json.loads(reply.read() or "{}").get("data")

    def first_call(self, path: str, body: Body) -> None:
        """Waits until the server takes it."""
        deadline = time.monotonic() + 90
        while True:
            try:
                self.call(path, body)
                return
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)


def pinned(cores: list[int], *command: object) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


@contextlib.contextmanager
def running(command: list[str], folder: Path) -> Iterator[None]:
    env, quiet = {"PATH": os.environ["PATH"], "HOME": str(folder)}, subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, env=env, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def vault(program: Path, cores: list[int], folder: Path) -> Iterator[Server]:
    flags = ["-dev", "-dev-root-token-id=root", "-dev-no-store-token", "-log-level=error"]
    address = f"-dev-listen-address=127.0.0.1:{VAULT_PORT}"
    with running(pinned(cores, program, "server", *flags, address), folder):
        server = Server(VAULT_PORT, "root")
        server.first_call("sys/mounts/transit", {"type": "transit"})
        yield server


@contextlib.contextmanager
def warpseal(program: Path, cores: list[int], folder: Path) -> Iterator[Server]:
    init = [str(program), "init", "data", "--master-key", "file:master.key"]
    token = subprocess.run(init, cwd=folder, capture_output=True, text=True, check=True).stdout
    flags = f"--data data --backend cpu --listen 127.0.0.1:0 --http 127.0.0.1:{WARPSEAL_PORT}"
    with running(pinned(cores, program, "serve", *flags.split()), folder):
        yield Server(WARPSEAL_PORT, token.strip())


def bodies(server: Server, items: int, size: int) -> dict[str, Body]:
    """A request for each operation, whose answer has been checked once."""
    texts = [base64.b64encode(os.urandom(size)).decode() for _ in range(items)]

    def body(member: str, values: list[str]) -> Body:
        each = [{member: value} for value in values]
        return {"batch_input": each} if items > 1 else each[0]

    def answers(operation: str, request: Body, member: str) -> list[str]:
        data = server.call(f"transit/{operation}/k", request)
        return [result[member] for result in data.get("batch_results", [data])]

    encrypt, hmac = body("plaintext", texts), body("input", texts)
    decrypt = body("ciphertext", answers("encrypt", encrypt, "ciphertext"))
    if answers("decrypt", decrypt, "plaintext") != texts:
        sys.exit("a ciphertext did not open to its plaintext")
    if len(set(answers("hmac", hmac, "hmac"))) != len(set(texts)):
        sys.exit("an HMAC is missing")
    return {"encrypt": encrypt, "decrypt": decrypt, "hmac": hmac}


def requests_a_second(load: list[str], server: Server, operation: str, file: Path) -> float:
    url, token = server.url(f"transit/{operation}/k"), f"X-Vault-Token: {server.token}"
    command = [*load, "-H", token, url, "--", str(file)]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rate = re.search(r"Requests/sec: *([\d.]+)", said)
    if rate is None or float(rate[1]) == 0 or "Non-2xx" in said or "Socket errors" in said:
        sys.exit(f"some requests failed:\n{said}")
    return float(rate[1])


def measure(
    server: Server, cores: list[int], folder: Path, options: argparse.Namespace
) -> dict[str, float]:
    """Items a second, by row."""
    server.first_call("transit/keys/k", {"type": "aes256-gcm96"})
    (folder / "post.lua").write_text(LUA)
    rates, file = {}, folder / "body.json"
    for shape, items, each in [("single", 1, 32), ("batch", options.batch, 4)]:
        flags = f"-t{len(cores)} -c{each * len(cores)} -d{options.seconds}s --timeout 60s"
        load = pinned(cores, "wrk", *flags.split(), "-s", folder / "post.lua")
        for operation, body in bodies(server, items, options.bytes).items():
            file.write_text(json.dumps(body))
            rate = requests_a_second(load, server, operation, file)
            rates[f"{operation}-{shape}"] = items * rate
    return rates


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warpseal", type=Path, default=ROOT / "target/release/warpseal")
    parser.add_argument("--vault", type=Path, default=ROOT / ".tools/vault/bin/vault")
    parser.add_argument("--seconds", type=int, default=10, help="of each row, for each server")
    parser.add_argument("--batch", type=int, default=1000, help="the items of a batch")
    parser.add_argument("--bytes", type=int, default=64, help="of each plaintext")
    options = parser.parse_args()
    for program in (options.warpseal, options.vault, "wrk", "taskset", "ip"):
        if shutil.which(program) is None:
            parser.error(f"{program} is missing")
    if subprocess.run(["ip", "route"], capture_output=True, check=True).stdout:
        parser.error("run it through scripts/on-loopback, since Vault would call outside")
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        parser.error("it needs a core for the server, and another for the load")
    served, loading = cores[: len(cores) // 2], cores[len(cores) // 2 :]

    rates = []
    for start, program in [(vault, options.vault), (warpseal, options.warpseal)]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            with start(program.resolve(), served, folder) as server:
                rates.append(measure(server, loading, folder, options))
    theirs, ours = rates
    for row in theirs:
        found = {"vault": round(theirs[row]), "warpseal": round(ours[row])}
        ratio = round(ours[row] / theirs[row], 2)
        print(json.dumps({"row": row, "cores": len(served), **found, "ratio": ratio}))
    return int(any(ours[row] < TARGET * theirs[row] for row in theirs))


if __name__ == "__main__":
    sys.exit(main())
