"""Keys, and the ways in which items find theirs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native, _reader, _results
from ._columns import Items, Like
from ._reader import Encoding
from .errors import InvalidInputError, InvalidKeyError


class ForeignPrivateKey(Protocol):
    """A private key of the `cryptography` package."""

    def private_bytes(self, encoding: Any, format: Any, encryption_algorithm: Any) -> bytes: ...


class ForeignPublicKey(Protocol):
    """A public key of the `cryptography` package."""

    def public_bytes(self, encoding: Any, format: Any) -> bytes: ...


class PublicKey:
    """A valid public key."""

    def __init__(self, native: _native.Key) -> None:
        if not isinstance(native, _native.Key):
            raise TypeError("make a PublicKey with parse, from_bytes or from_cryptography")
        self._native = native.public_key()

    @classmethod
    def parse(cls, file: bytes | str) -> Self:
        """From the contents of a key file or certificate. Its restrictions stay with the key."""
        return cls(_native.Key.parse(_as_bytes(file), None))

    @classmethod
    def from_bytes(cls, key_type: str, raw: bytes) -> Self:
        """From a SEC 1 point, the 32 bytes of Ed25519 or X25519, or DER for RSA."""
        return cls(_native.Key.from_bytes(key_type, raw, False))

    @classmethod
    def from_cryptography(cls, key: ForeignPublicKey | ForeignPrivateKey) -> Self:
        """From a key of the `cryptography` package."""
        return cls(native_key(key))

    @property
    def key_type(self) -> str:
        """Such as "p256" or "rsa2048"."""
        return self._native.key_type()

    def to_bytes(self) -> bytes:
        """As `from_bytes` takes it. A point is uncompressed."""
        return self._native.raw()

    def to_der(self) -> bytes:
        """SubjectPublicKeyInfo."""
        return self._native.der()

    def to_pem(self) -> bytes:
        """SubjectPublicKeyInfo."""
        return self._native.pem()

    def to_jwk(self) -> str:
        """JSON, for the types that have a JWK. It keeps the key's `alg`, `use` and `key_ops`."""
        return self._native.jwk()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PublicKey) and self.to_der() == other.to_der()

    def __hash__(self) -> int:
        return hash(self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return PublicKey.parse, (self._native.public_file(),)

    def __repr__(self) -> str:
        return f"PublicKey({self.key_type}, {self.to_bytes().hex()})"


class PrivateKey:
    """A valid private key. It lies outside Python's memory, and is wiped after its last use."""

    def __init__(self, native: _native.Key) -> None:
        if not isinstance(native, _native.Key):
            raise TypeError("make a PrivateKey with generate, parse, from_bytes or the like")
        if not native.is_private():
            raise InvalidKeyError("a private key is needed, and this is public")
        self._native = native

    @classmethod
    def generate(cls, key_type: str) -> Self:
        """A new key of a type such as "p256", "ed25519" or "rsa2048"."""
        return cls(_native.Key.generate(key_type))

    @classmethod
    def parse(cls, file: bytes | str, passphrase: bytes | str | None = None) -> Self:
        """From the contents of a key file, such as PEM, PKCS#12, a JWK or a wallet's."""
        passphrase = None if passphrase is None else _as_bytes(passphrase)
        return cls(_native.Key.parse(_as_bytes(file), passphrase))

    @classmethod
    def from_bytes(cls, key_type: str, raw: bytes) -> Self:
        """From a big-endian scalar, the 32 bytes of Ed25519 or X25519, or DER for RSA."""
        return cls(_native.Key.from_bytes(key_type, raw, True))

    @classmethod
    def from_cryptography(cls, key: ForeignPrivateKey) -> Self:
        """From a key of the `cryptography` package."""
        return cls(native_key(key))

    @property
    def key_type(self) -> str:
        """Such as "p256" or "rsa2048"."""
        return self._native.key_type()

    def public_key(self) -> PublicKey:
        """Its public half."""
        return PublicKey(self._native)

    def danger_to_bytes(self) -> bytes:
        """The secret, as `from_bytes` takes it. Python cannot wipe this copy."""
        return self._native.raw()

    def danger_to_pem(self) -> bytes:
        """The secret as unencrypted PKCS#8. Python cannot wipe this copy."""
        return self._native.pem()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a private key is not pickled, since pickles end up on disks; have each process"
            " read the key's file, or pass danger_to_pem()"
        )

    def __repr__(self) -> str:
        return f"PrivateKey({self.public_key()!r})"


class KeySet:
    """Public keys of which any may have signed. Keep one for many calls of `verify`.

    With the scheme "jws", a token's `kid` picks the key. Any other scheme tries each that fits it.
    """

    def __init__(self, native: _native.KeySet, file: bytes) -> None:
        if not isinstance(native, _native.KeySet):
            raise TypeError("make a KeySet with parse")
        self._native, self._file = native, None if native.had_secret else file

    @classmethod
    def parse(cls, file: bytes | str | Mapping[str, Any]) -> Self:
        """From the contents of a JWK set, or of any file with one key. It may be a dict."""
        contents = json.dumps(dict(file)).encode() if isinstance(file, Mapping) else _as_bytes(file)
        return cls(_native.KeySet(contents), contents)

    def keys_for(self, scheme: str) -> list[PublicKey]:
        """Those that may verify by a scheme, such as "ecdsa-p256"."""
        if not self._native.are_alike:
            raise InvalidKeyError("the file is no JWK set, so any of its keys could be meant")
        return [PublicKey(key) for key in self._native.keys_for(scheme)]

    @property
    def ids(self) -> list[str | None]:
        """The `kid` of each key."""
        return self._native.ids

    def __reduce__(self) -> tuple[Any, ...]:
        if self._file is None:
            raise TypeError("the set's file has a private key, which is not pickled; leave it out")
        return KeySet.parse, (self._file,)

    def __repr__(self) -> str:
        return f"KeySet({self.ids})"


@dataclass(frozen=True)
class StoredKey:
    """One version of a key that a server holds, as `Client.key` gives it."""

    name: str
    version: int
    public_key: PublicKey


Key: TypeAlias = PrivateKey | PublicKey | ForeignPrivateKey | ForeignPublicKey | StoredKey | str


@dataclass(frozen=True)
class IndexedKeys:
    """Item `i` uses `keys[indices[i]]`."""

    keys: Sequence[Key]
    indices: ArrayLike


Keys: TypeAlias = Key | IndexedKeys | Sequence[Key] | Items


def ethereum_addresses(
    public_keys: Like, *, encoding: Encoding = None, checksum: bool = False
) -> Like:
    """The 20 bytes of the address of each uncompressed secp256k1 point, as `recover` gives it.

    With `checksum` it is a string: 0x, and hex with the capitals of EIP-55.
    """
    column, form = _reader.read("public_keys", public_keys, encoding)
    made = _native.ethereum_addresses(column, checksum)
    return (_results.strings if checksum else _results.values)(made, form, "address")


def native_set(keys: Any) -> _native.KeySet:
    if isinstance(keys, KeySet):
        return keys._native
    if isinstance(keys, str) or not is_key(keys):
        raise TypeError("jws takes one key, or a KeySet: read a JWK set with KeySet.parse")
    return _native.KeySet(native_key(keys).public_file().encode())


def is_key(key: object) -> bool:
    is_foreign = hasattr(key, "private_bytes") or hasattr(key, "public_bytes")
    return is_foreign or isinstance(key, PrivateKey | PublicKey | StoredKey | str)


def native_key(key: Any) -> _native.Key:
    if isinstance(key, StoredKey):
        key = key.public_key
    if isinstance(key, PrivateKey | PublicKey):
        return key._native
    if isinstance(key, str):
        raise TypeError("only a Client knows keys by name; read a key with PrivateKey.parse")
    if not is_key(key):
        raise TypeError(f"{type(key).__name__} is not a key")

    from cryptography.hazmat.primitives import serialization as forms

    if hasattr(key, "private_bytes"):
        der = key.private_bytes(forms.Encoding.DER, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    else:
        der = key.public_bytes(forms.Encoding.DER, forms.PublicFormat.SubjectPublicKeyInfo)
    return _native.Key.parse(der, None)


def checked_indices(keys: IndexedKeys, reader: _reader.Reader) -> Any:
    indices = reader.read_integers("key", keys.indices)
    if indices.ndim != 1 or (indices.size > 0 and indices.dtype.kind not in "iu"):
        raise TypeError("the indices of keys must be a flat sequence of integers")
    if indices.size > 0 and not 0 <= indices.min() <= indices.max() < len(keys.keys):
        raise InvalidInputError(f"an index is not that of one of the {len(keys.keys)} keys")
    return np.ascontiguousarray(indices, np.uint32)


def _as_bytes(text: bytes | str) -> bytes:
    return text.encode() if isinstance(text, str) else text
