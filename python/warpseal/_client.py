"""The client of a server."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self, Unpack

import numpy as np

from . import _keys, _native, _results
from ._call import Call
from ._columns import Items, Like
from ._keys import Keys, PublicKey, StoredKey
from ._operations import CipherOptions, HmacOptions, Operations, VerifyOptions
from .errors import InvalidInputError, ItemError, Status


@dataclass(frozen=True)
class Settings:
    address: str
    token: str = field(repr=False)
    trusted: bytes | None
    identity: tuple[bytes, bytes] | None = field(repr=False)
    timeout: float
    retry_for: float
    allow_plaintext: bool


class VersionedVerdicts(NamedTuple):
    valid: Any
    versions: Any

    def __bool__(self) -> bool:
        raise TypeError("a pair is not a verdict; unpack it as valid, versions")


class Client(Operations):
    """Computes on a server, which holds the private keys. A key is its name there.

    `address` is HOST:PORT, tls://HOST:PORT or unix:PATH, and `token` defaults to WARPSEAL_TOKEN.
    `ca`, `client_cert` and `client_key` are PEM files. A call waits `timeout` seconds for a silent
    server, and tries again for `retry_for` seconds while it is busy or away.

    Where a call names no `key_version`, `verify` and `decrypt` try each version that the key still
    allows, and the others use the latest. A key's default hash and signature format hold unless the
    call names its own.

    Calls of any size are split to fit the server. Any number of threads may make them, and a forked
    child connects anew.
    """

    _knows_names = True

    def __init__(
        self,
        address: str,
        token: str | None = None,
        *,
        ca: str | os.PathLike[str] | None = None,
        client_cert: str | os.PathLike[str] | None = None,
        client_key: str | os.PathLike[str] | None = None,
        timeout: float = 60,
        retry_for: float = 10,
        danger_allow_plaintext: bool = False,
    ) -> None:
        identity = None
        if client_cert is not None:
            certificate = _read("client_cert", client_cert)
            identity = certificate, _read("client_key", client_key or client_cert)
        elif client_key is not None:
            raise InvalidInputError("client_key needs client_cert")
        self._settings = Settings(
            address=address,
            token=os.environ.get("WARPSEAL_TOKEN", "").strip() if token is None else token,
            trusted=None if ca is None else _read("ca", ca),
            identity=identity,
            timeout=timeout,
            retry_for=retry_for,
            allow_plaintext=danger_allow_plaintext,
        )
        self._connected: tuple[int, _native.Client] | None = None
        self._here()

    def key(self, name: str, version: int | None = None) -> StoredKey:
        """A version of a key, by default the latest. Calls that are given it keep to that one,
        unless their `key_version` names another, or with 0 none.

        It takes any name, even one that the other calls refuse since it could be a private key.
        """
        found, public_key = self._here().key(name, version or 0)
        return StoredKey(name, found, PublicKey(public_key))

    def verify_with_versions(
        self,
        scheme: str,
        key: Keys,
        inputs: Items,
        signatures: Items | None = None,
        **options: Unpack[VerifyOptions],
    ) -> VersionedVerdicts:
        """What `verify` gives, and the version of the key that fitted each item, or 0."""
        statuses, call = self._verify(scheme, key, inputs, signatures, options)
        valid, form = statuses == 0, call.reader.form
        versions = form.series(call.fitted * valid, "key_version")
        return VersionedVerdicts(_results.verdicts(valid, form), versions)

    def decrypt_with_versions(
        self, scheme: str, key: Keys, ciphertexts: Like, **options: Unpack[CipherOptions]
    ) -> tuple[Like, Any]:
        """What `decrypt` gives, and the version of the key that opened each item."""
        call = self._cipher("decrypt", scheme, key, "ciphertexts", ciphertexts, options)
        return self._values(call), call.reader.form.series(call.fitted, "key_version")

    def hmac(self, key: Keys, inputs: Like, **options: Unpack[HmacOptions]) -> Like:
        """The HMAC of each message, under the HMAC key that any private or symmetric key has."""
        call = Call.begin("hmac", "hmac", options)
        call.inputs = call.column("inputs", inputs)
        call.take_keys(key, self._knows_names)
        call.take_options(options, HmacOptions)
        return self._values(call)

    def verify_hmac(
        self, key: Keys, inputs: Items, hmacs: Items, **options: Unpack[HmacOptions]
    ) -> Any:
        """Whether each HMAC is right, as verdicts like those of `verify`."""
        call = Call.begin("verify-hmac", "hmac", options)
        call.inputs = call.column("inputs", inputs)
        call.signatures = call.column("hmacs", hmacs)
        call.take_keys(key, self._knows_names)
        call.take_options(options, HmacOptions)
        statuses = _results.statuses(self._execute(call))
        verdicts = _results.verdicts(statuses == 0, call.reader.form)
        # These say nothing of an HMAC, so False would be a guess.
        if np.isin(statuses, (int(Status.FAILED), int(Status.EXPIRED))).any():
            raise ItemError(statuses, verdicts)
        return verdicts

    def close(self) -> None:
        """Closes its connections. A later call opens new ones."""
        self._connected = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a client holds a token, and is not pickled; make one in each process")

    def _run(self, call: Call) -> _native.Results:
        names = [
            (key, 0) if isinstance(key, str) else (key.name, key.version)
            for key in call.keys
            if isinstance(key, str | StoredKey)
        ]
        public_keys = []
        if len(names) < len(call.keys):
            names, public_keys = [], _public_keys(call)
        if any(isinstance(key, str) and _could_be_private_key(key) for key in call.keys):
            raise InvalidInputError(
                "the key's name could be a private key, so it is not sent to a server; if it is a"
                ' name, pass client.key(name), and for a list of public keys encoding={"key": ...}'
            )
        if call.key_version is not None:
            names = _with_versions(call, names)
        results, fitted, has_der = self._here().run(call, names, public_keys)
        call.fitted, call.is_ragged = np.frombuffer(fitted, np.uint32), call.is_ragged or has_der
        if call.skipped is not None:
            computed, call.fitted = call.fitted, np.zeros(len(call.skipped), np.uint32)
            if len(computed) > 0:
                call.fitted[call.skipped == 0] = computed
        return results

    def _here(self) -> _native.Client:
        connected = self._connected
        if connected is None or connected[0] != os.getpid():
            connected = self._connected = (os.getpid(), _native.Client(self._settings))
        return connected[1]


def _could_be_private_key(name: str) -> bool:
    """Text that no name could be is left to the rule for names."""
    return re.fullmatch(r"[\w.-]*", name, re.ASCII) is not None and _native.could_be_key(name)


def _read(setting: str, path: str | os.PathLike[str]) -> bytes:
    """A file's bytes. Its error does not quote a key that was given in place of a path."""
    if "PRIVATE KEY" in os.fspath(path):
        raise InvalidInputError(f"{setting} is the path of a file, not what the file holds")
    return Path(path).read_bytes()


def _with_versions(call: Call, names: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """The keys at the versions that the call names. Its indices are changed to fit."""
    versions = np.asarray(call.key_version)
    is_integer = versions.dtype.kind in "iu" or versions.size == 0
    if versions.ndim > 1 or not is_integer or ((versions < 0) | (versions >= 1 << 32)).any():
        raise InvalidInputError("key_version is a whole number from 0, or one for each item")
    if not names:
        raise InvalidInputError("key_version is for a server's keys, and the call names none")
    if versions.ndim == 0:
        wanted = [(place, int(versions)) for place in range(len(names))]
    else:
        places = (
            np.zeros(len(versions), np.uint32) if call.key_indices is None else call.key_indices
        )
        if len(places) != len(versions):
            raise InvalidInputError(f"there are {len(places)} keys, but {len(versions)} versions")
        pairs = places.astype(np.uint64) << np.uint64(32) | versions.astype(np.uint64)
        distinct, indices = np.unique(pairs, return_inverse=True)
        wanted = [divmod(int(pair), 1 << 32) for pair in distinct]
        call.key_indices = indices.astype(np.uint32)
    return [(names[place][0], version) for place, version in wanted]


def _public_keys(call: Call) -> list[_native.Key]:
    """The caller's own keys, which are sent along."""
    if call.operation not in ("verify", "encrypt", "encapsulate"):
        raise InvalidInputError("private keys are not sent to a server; name one that it holds")
    if any(isinstance(key, str) for key in call.keys):
        raise InvalidInputError("names and keys cannot be mixed; look names up with Client.key")
    return [_keys.native_key(key).public_key() for key in call.keys]
