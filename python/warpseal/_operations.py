"""The operations that an engine and a client share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from . import _columns, _keys, _native
from ._columns import ArrowArray, ArrowStream, Items, Kind, Like
from ._keys import IndexedKeys, Key, Keys, StoredKey
from .errors import InvalidInputError, ItemError, Status


class SignatureOptions(TypedDict, total=False):
    """The keyword arguments of `sign`, `verify` and `recover`."""

    prehashed: bool
    """The inputs are digests, and not messages."""
    hash: str
    """Such as "sha384", if not the scheme's usual one."""
    signature_format: Literal["fixed", "der", "recoverable"]
    """The default is r then s, each of the curve's width. "recoverable" adds the recovery id."""
    deterministic: bool
    """Equal inputs give equal signatures, by RFC 6979 for ECDSA."""
    low_s: bool
    """ECDSA gives, or accepts, only the lower of s and n - s."""
    context: bytes | Items
    """Of Ed25519ph and Ed25519ctx: one for all items, or one for each."""
    sm2_id: bytes | Items
    """The signer's SM2 user id: one for all items, or one for each."""
    salt_length: int | Literal["digest", "max"]
    """Of PSS. By default signing takes the digest's length, and verifying accepts any."""
    mgf1_hash: str
    """Of PSS, if it differs from `hash`."""


class CipherOptions(TypedDict, total=False):
    """The keyword arguments of `encrypt` and `decrypt`."""

    ciphertext_format: Literal["c1c3c2", "c1c2c3", "bare-c1c3c2", "bare-c1c2c3", "der"]
    """Of SM2. The default is "c1c3c2"."""
    hash: str
    """Of OAEP. The default is "sha256"."""
    mgf1_hash: str
    """Of OAEP, if it differs from `hash`."""
    oaep_label: bytes | Items
    """One for all items, or one for each."""


_CONTEXTS = ("context", "sm2_id", "oaep_label")


@dataclass
class Call:
    """What the native half reads, and then what only this half needs."""

    operation: str
    scheme: str
    inputs: _native.Column | None = None
    signatures: _native.Column | None = None
    peers: _native.Column | None = None
    texts: _native.Column | None = None
    contexts: _native.Column | None = None
    contexts_keyword: str | None = None
    own_keys: _native.Column | None = None
    key_indices: NDArray[np.uint32] | None = None
    prehashed: bool = False
    hash: str | None = None
    signature_format: str | None = None
    ciphertext_format: str | None = None
    deterministic: bool = False
    low_s: bool = False
    salt_length: str | None = None
    mgf1_hash: str | None = None

    keys: Sequence[Key] = ()
    kinds: list[Kind] = field(default_factory=list)
    nulls: list[NDArray[np.bool_]] = field(default_factory=list)

    def column(self, name: str, items: Any) -> _native.Column:
        """The first one sets the kind of the results."""
        read = _columns.read_one_or_each if name in _CONTEXTS else _columns.read
        column = read(name, items, may_be_null=self.operation == "verify")
        self.kinds.append(column.kind)
        if column.nulls is not None:
            self.nulls.append(column.nulls)
        return column.native

    def take_keys(self, keys: Any) -> None:
        if isinstance(keys, Sequence) and not _keys.is_key(keys) and keys and _keys.is_key(keys[0]):
            identities = [key if isinstance(key, str | StoredKey) else id(key) for key in keys]
            distinct = dict(zip(identities, keys, strict=True))
            places = {identity: place for place, identity in enumerate(distinct)}
            keys = IndexedKeys(list(distinct.values()), [places[it] for it in identities])
        if isinstance(keys, IndexedKeys):
            self.keys, self.key_indices = keys.keys, _keys.checked_indices(keys)
        elif _keys.is_key(keys):
            self.keys = [keys]
        elif isinstance(keys, bytes):
            raise TypeError("read one key with PrivateKey or PublicKey: parse, or from_bytes")
        else:
            self.own_keys = self.column("key", keys)

    def take_options(self, options: dict[str, Any], known: type) -> None:
        for name, value in options.items():
            if name not in known.__annotations__:
                raise TypeError(f"{self.operation}() has no option {name!r}")
            if value is None:
                continue
            if name not in _CONTEXTS:
                setattr(self, name, str(value) if name == "salt_length" else value)
            elif self.contexts is None:
                self.contexts, self.contexts_keyword = self.column(name, value), name
            else:
                raise InvalidInputError("no scheme takes both a context and an SM2 id")


class Operations(ABC):
    """Each call takes a list of bytes, a NumPy array or an Arrow column, and returns the like.

    `key` is one key, a list with a key for each item, `IndexedKeys`, or a column of raw keys. If
    any item fails, `errors.ItemError` is raised, which holds the results of the others.
    """

    def sign(
        self, scheme: str, key: Keys, inputs: Like, **options: Unpack[SignatureOptions]
    ) -> Like:
        """The signature of each message, or with `prehashed=True` of each digest."""
        call = Call("sign", scheme)
        call.inputs = call.column("inputs", inputs)
        call.take_keys(key)
        call.take_options(dict(options), SignatureOptions)
        return self._values(call, is_ragged=str(call.signature_format).lower() == "der")

    @overload
    def verify(
        self,
        scheme: str,
        key: Keys,
        inputs: Sequence[bytes],
        signatures: Items,
        **options: Unpack[SignatureOptions],
    ) -> list[bool]: ...
    @overload
    def verify(
        self,
        scheme: str,
        key: Keys,
        inputs: NDArray[Any],
        signatures: Items,
        **options: Unpack[SignatureOptions],
    ) -> NDArray[np.bool_]: ...
    @overload
    def verify(
        self,
        scheme: str,
        key: Keys,
        inputs: ArrowArray | ArrowStream,
        signatures: Items,
        **options: Unpack[SignatureOptions],
    ) -> Any: ...
    def verify(
        self,
        scheme: str,
        key: Keys,
        inputs: Items,
        signatures: Items,
        **options: Unpack[SignatureOptions],
    ) -> Any:
        """Whether each signature is valid. One with a malformed or null part is not."""
        statuses, kind = self._verify(scheme, key, inputs, signatures, dict(options))
        return _columns.verdicts(statuses == 0, kind)

    def diagnose(
        self,
        scheme: str,
        key: Keys,
        inputs: Items,
        signatures: Items,
        **options: Unpack[SignatureOptions],
    ) -> NDArray[np.uint8]:
        """What is wrong with each signature, as a `Status`: zero where nothing is."""
        return self._verify(scheme, key, inputs, signatures, dict(options))[0]

    def recover(
        self, scheme: str, inputs: Like, signatures: Items, **options: Unpack[SignatureOptions]
    ) -> Like:
        """The uncompressed key that made each signature, which is r, s and the recovery id.

        Nearly every signature gives some key, so compare it with the one that you expect.
        """
        call = Call("recover", scheme, signature_format="recoverable")
        call.inputs = call.column("inputs", inputs)
        call.signatures = call.column("signatures", signatures)
        call.take_options(dict(options), SignatureOptions)
        return self._values(call)

    def agree(self, scheme: str, key: Keys, peers: Like) -> Like:
        """The secret that is shared with each raw public key."""
        call = Call("agree", scheme)
        call.peers = call.column("peers", peers)
        call.take_keys(key)
        return self._values(call)

    def encrypt(
        self, scheme: str, key: Keys, plaintexts: Like, **options: Unpack[CipherOptions]
    ) -> Like:
        """The ciphertext of each plaintext, by "sm2" or "rsa-oaep"."""
        return self._cipher(Call("encrypt", scheme), key, "plaintexts", plaintexts, dict(options))

    def decrypt(
        self, scheme: str, key: Keys, ciphertexts: Like, **options: Unpack[CipherOptions]
    ) -> Like:
        """The plaintext of each ciphertext."""
        return self._cipher(Call("decrypt", scheme), key, "ciphertexts", ciphertexts, dict(options))

    @abstractmethod
    def _run(self, call: Call) -> _native.Results: ...

    def _values(self, call: Call, *, is_ragged: bool = False) -> Any:
        return _columns.values(self._run(call), call.kinds[0], is_ragged=is_ragged)

    def _cipher(self, call: Call, key: Keys, name: str, texts: Any, options: dict[str, Any]) -> Any:
        call.texts = call.column(name, texts)
        call.take_keys(key)
        call.take_options(options, CipherOptions)
        return self._values(call, is_ragged=True)

    def _verify(
        self, scheme: str, key: Keys, inputs: Items, signatures: Items, options: dict[str, Any]
    ) -> tuple[NDArray[np.uint8], Kind]:
        call = Call("verify", scheme)
        call.inputs = call.column("inputs", inputs)
        call.signatures = call.column("signatures", signatures)
        call.take_keys(key)
        call.take_options(options, SignatureOptions)
        statuses = _columns.statuses(self._run(call))
        for nulls in call.nulls:
            statuses[np.broadcast_to(nulls, statuses.shape)] = Status.INVALID_MESSAGE
        # These say nothing of a signature, so False would be a guess.
        if ((statuses == int(Status.FAILED)) | (statuses == int(Status.EXPIRED))).any():
            raise ItemError(statuses, _columns.verdicts(statuses == 0, call.kinds[0]))
        return statuses, call.kinds[0]
