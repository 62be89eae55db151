"""One table of cases through every front. `cryptography` makes and judges the signatures."""

import base64
import json
import os
import subprocess
import urllib.error
import urllib.request
from typing import NamedTuple

import pyarrow as pa
import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

import warpseal
import warpseal.ray

MESSAGE = b"one way in"
KEYS = {
    "p256": ec.generate_private_key(ec.SECP256R1()),
    "p521": ec.generate_private_key(ec.SECP521R1()),
    "rsa2048": rsa.generate_private_key(65537, 2048),
}
HASHES = {
    "sha1": hashes.SHA1(),
    "sha256": hashes.SHA256(),
    "sha384": hashes.SHA384(),
    "sha512": hashes.SHA512(),
    "sha3-224": hashes.SHA3_224(),
    "sha3-256": hashes.SHA3_256(),
    "sha3-384": hashes.SHA3_384(),
    "sha3-512": hashes.SHA3_512(),
}


class Case(NamedTuple):
    scheme: str
    signed_with: str
    accepted: bool
    caller: str | None = None
    stored: str | None = None
    data: str | None = None

    @property
    def key_type(self):
        return "rsa2048" if self.scheme.startswith("rsa") else self.scheme.removeprefix("ecdsa-")

    @property
    def name(self):
        return f"{self.key_type}-{self.stored}"

    @property
    def method(self):
        hash_ = HASHES[self.signed_with]
        if self.scheme == "rsa-pss":
            return padding.PSS(padding.MGF1(hash_), padding.PSS.AUTO), hash_
        return (padding.PKCS1v15(), hash_) if self.scheme == "rsa-pkcs1" else (ec.ECDSA(hash_),)

    def signature(self):
        method, hash_ = self.method, HASHES[self.signed_with]
        if self.scheme == "rsa-pss":
            method = padding.PSS(padding.MGF1(hash_), hash_.digest_size), hash_
        return KEYS[self.key_type].sign(MESSAGE, *method)

    @property
    def layout(self):
        return "der" if self.scheme.startswith("ecdsa") else "fixed"


CASES = [
    Case("ecdsa-p256", "sha256", True),
    Case("ecdsa-p256", "sha384", False),
    Case("ecdsa-p256", "sha384", True, caller="sha384"),
    Case("ecdsa-p256", "sha256", False, caller="sha384"),
    Case("ecdsa-p256", "sha1", False),
    Case("ecdsa-p256", "sha1", True, caller="sha1"),
    Case("ecdsa-p256", "sha512", True, stored="sha512"),
    Case("ecdsa-p256", "sha256", False, stored="sha512"),
    Case("ecdsa-p256", "sha256", True, caller="sha256", stored="sha512"),
    Case("ecdsa-p256", "sha384", True, data="sha384"),
    Case("ecdsa-p256", "sha384", True, stored="sha512", data="sha384"),
    Case("ecdsa-p256", "sha384", False, caller="sha256", data="sha384"),
    Case("ecdsa-p256", "sha256", False, caller="sha256", data="sha384"),
    Case("ecdsa-p256", "sha1", False, data="sha1"),
    Case("ecdsa-p256", "sha1", True, caller="sha1", data="sha1"),
    Case("ecdsa-p256", "sha3-256", False),
    Case("ecdsa-p256", "sha3-512", True, caller="sha3-512"),
    Case("ecdsa-p521", "sha512", True, caller="sha512"),
    Case("ecdsa-p521", "sha3-224", True, caller="sha3-224"),
    Case("ecdsa-p521", "sha3-512", True, stored="sha3-512"),
    Case("ecdsa-p521", "sha3-512", False, caller="sha512"),
    Case("rsa-pkcs1", "sha256", True),
    Case("rsa-pkcs1", "sha1", False, data="sha1"),
    Case("rsa-pkcs1", "sha3-256", False, caller="sha256"),
    *(Case("rsa-pkcs1", name, True, caller=name) for name in HASHES),
    *(Case("rsa-pss", name, True, caller=name) for name in HASHES),
    Case("rsa-pss", "sha512", True, stored="sha512"),
]


class Fronts:
    """Each front has a method that signs and one that verifies. A refusal is None, or False."""

    def __init__(self, folder, run, engine, addresses):
        self.folder, self.run, self.engine = folder, run, engine
        self.native, self.http, self.token = addresses
        self.client = warpseal.Client(self.native, self.token)

    def flags(self, case, is_remote):
        key = [case.name, "--server", self.native] if is_remote else [f"{case.key_type}.pem"]
        named = ["--hash", case.caller] if case.caller else []
        return ["--scheme", case.scheme, "--signature-format", case.layout, "--key", *key, *named]

    def command(self, case, signature=None, *, is_remote=False):
        flags = [*self.flags(case, is_remote), "message"]
        if signature is None:
            return self.run("sign", *flags).stdout or None
        (self.folder / "signature").write_bytes(signature)
        return self.run("verify", "--signature", "signature", *flags).returncode == 0

    def batch(self, case, signature=None, *, is_remote=False):
        row = {"message": MESSAGE.hex(), "hash": case.data, "signature": (signature or b"").hex()}
        operation = "sign" if signature is None else "verify"
        done = self.run("batch", operation, *self.flags(case, is_remote), row=json.dumps(row))
        if signature is None and done.returncode == 0:
            return bytes.fromhex(json.loads(done.stdout)["signature"])
        return None if signature is None else done.returncode == 0

    def python(self, case, signature=None, *, is_remote=False):
        side, key = (self.client, case.name) if is_remote else (self.engine, self.key(case))
        options = {"signature_format": case.layout} | ({"hash": case.caller} if case.caller else {})
        if signature is not None:
            return side.verify(case.scheme, key, [MESSAGE], [signature], **options)[0]
        try:
            return side.sign(case.scheme, key, [MESSAGE], **options)[0]
        except warpseal.errors.UnsupportedError:
            return None

    def rows(self, case, signature):
        table = pa.table(
            {"message": [MESSAGE], "signature": [signature], "hash": [case.data or ""]}
        )
        options = {"signature_format": case.layout} | ({"hash": case.caller} if case.caller else {})
        checked = warpseal.ray.verify(
            table, case.scheme, key=self.key(case).public_key(), **options
        )
        return checked["valid"][0].as_py()

    def transit(self, case, signature=None):
        body = {"input": base64.b64encode(MESSAGE).decode(), "signature_algorithm": case.scheme}
        body |= {"hash_algorithm": case.caller} if case.caller else {}
        if signature is not None:
            body["signature"] = f"vault:v1:{base64.b64encode(signature).decode()}"
        url = f"{self.http}/v1/transit/{'sign' if signature is None else 'verify'}/{case.name}"
        request = urllib.request.Request(url, json.dumps(body).encode())
        request.add_header("X-Vault-Token", self.token)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as reply:
                data = json.load(reply)["data"]
        except urllib.error.HTTPError as refusal:
            assert refusal.code == 400
            return None
        return data["valid"] if signature else base64.b64decode(data["signature"].split(":")[2])

    def key(self, case):
        return warpseal.PrivateKey.parse((self.folder / f"{case.key_type}.pem").read_bytes())

    def answers(self, case, signature=None):
        """Of each front that has all the sources which the case names."""
        found = {"batch on a server": self.batch(case, signature, is_remote=True)}
        if not case.stored:
            found["batch"] = self.batch(case, signature)
            found |= {"rows": self.rows(case, signature)} if signature else {}
        if not case.data:
            found["command on a server"] = self.command(case, signature, is_remote=True)
            found["native"] = self.python(case, signature, is_remote=True)
            found["transit"] = self.transit(case, signature)
        if not case.data and not case.stored:
            found["command"] = self.command(case, signature)
            found["python"] = self.python(case, signature)
        return found


@pytest.fixture(scope="module")
def fronts(tmp_path_factory, build, engine):
    folder = tmp_path_factory.mktemp("fronts")
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}

    def run(*words, row=""):
        command = [build / "warpseal", *words]
        return subprocess.run(
            command, cwd=folder, env=env, input=row.encode(), capture_output=True, check=False
        )

    (folder / "message").write_bytes(MESSAGE)
    pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    for name, key in KEYS.items():
        (folder / f"{name}.pem").write_bytes(
            key.private_bytes(*pkcs8, serialization.NoEncryption())
        )
    env["WARPSEAL_TOKEN"] = token = run("init", "data").stdout.decode().strip()
    for name, key_type, stored in {(it.name, it.key_type, it.stored) for it in CASES}:
        options = ["--hash", stored] if stored else []
        done = run("key", "import", name, f"{key_type}.pem", "--data", "data", *options)
        assert done.returncode == 0, done.stderr

    flags = "--data data --listen 127.0.0.1:0 --http 127.0.0.1:0 --stop-with-stdin --backend cpu"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [build / "warpseal", "serve", *flags.split()]
    with subprocess.Popen(command, cwd=folder, env=env, **pipes) as server:
        native, http, _ = (server.stdout.readline().split()[1] for _ in range(3))
        fronts = Fronts(folder, run, engine, (native, http, token))
        with fronts.client, pytest.MonkeyPatch.context() as patch:
            patch.setattr(warpseal.ray, "map_batches", lambda rows, step, **_: step(engine, rows))
            yield fronts
        server.communicate(timeout=90)


@pytest.mark.filterwarnings("ignore:rows are invalid")
@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_front_gives_the_same_verdict(fronts, case):
    answers = fronts.answers(case, case.signature())
    assert answers == dict.fromkeys(answers, case.accepted)


@pytest.mark.parametrize("case", [it for it in CASES if it.accepted], ids=str)
def test_every_front_signs_the_same_bytes_and_none_with_sha1(fronts, case):
    for front, signature in fronts.answers(case).items():
        assert (signature is None) == (case.signed_with == "sha1"), front
        if signature is not None:
            KEYS[case.key_type].public_key().verify(signature, MESSAGE, *case.method)


@pytest.mark.parametrize("length", [20, 64, 65, 66, 67])
def test_p521_takes_the_leftmost_521_bits_of_a_digest(engine, length):
    key, digest = warpseal.PrivateKey.generate("p521"), b"\xf1" * length
    signed = engine.sign("ecdsa-p521", key, [digest], prehashed=True, hash="none")[0]
    r, s = int.from_bytes(signed[:66]), int.from_bytes(signed[66:])

    class Given(hashes.HashAlgorithm):
        name, digest_size, block_size = "sha512", length, None

    public = ec.EllipticCurvePublicKey.from_encoded_point(
        ec.SECP521R1(), key.public_key().to_bytes()
    )
    public.verify(utils.encode_dss_signature(r, s), digest, ec.ECDSA(utils.Prehashed(Given())))
