"""The operations that an engine and a client share."""

import functools
import itertools
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _columns, _keys, _native, _results
from ._columns import ArrowArray, ArrowStream, Items, Like
from ._keys import IndexedKeys, Key, Keys, StoredKey
from ._reader import Encoding, Reader
from ._results import Form, Kind
from .errors import InvalidInputError, ItemError, Status


class SignatureOptions(TypedDict, total=False):
    """The keyword arguments of `sign`, `verify` and `recover`."""

    encoding: Encoding
    """What strings are: "hex", "base64" or "text", or a dict that has one for each argument."""
    prehashed: bool
    """The inputs are digests, or for ML-DSA mu, and not messages."""
    hash: str
    """Such as "sha384", if not a stored key's default or else the scheme's usual one."""
    signature_format: Literal["fixed", "der", "recoverable"]
    """The default is r then s, each of the curve's width. "recoverable" adds the recovery id."""
    deterministic: bool
    """Equal inputs give equal signatures, by RFC 6979 for ECDSA."""
    low_s: bool
    """ECDSA gives, or accepts, only the lower of s and n - s."""
    context: bytes | Items
    """Of ML-DSA, Ed25519ph and Ed25519ctx: one for all items, or one for each."""
    sm2_id: bytes | Items
    """The signer's SM2 user id: one for all items, or one for each."""
    salt_length: int | Literal["digest", "max"]
    """Of PSS. By default signing takes the digest's length, and verifying accepts any."""
    mgf1_hash: str
    """Of PSS, if it differs from `hash`."""
    ed25519_rule: Literal["strict", "cofactorless"]
    """The second also accepts a key or an R of small order, under which anyone can sign."""
    key_version: ArrayLike
    """Of a server's key: one for all items, or one for each. 0 names none."""


class CipherOptions(TypedDict, total=False):
    """The keyword arguments of `encrypt` and `decrypt`."""

    encoding: Encoding
    """What strings are: "hex", "base64" or "text", or a dict that has one for each argument."""
    ciphertext_format: Literal["c1c3c2", "c1c2c3", "bare-c1c3c2", "bare-c1c2c3", "der"]
    """Of SM2. The default is "c1c3c2"."""
    hash: str
    """Of OAEP. The default is "sha256"."""
    mgf1_hash: str
    """Of OAEP, if it differs from `hash`."""
    oaep_label: bytes | Items
    """One for all items, or one for each."""
    key_version: ArrayLike
    """Of a server's key: one for all items, or one for each. 0 names none."""


_CONTEXTS = ("context", "sm2_id", "oaep_label")

# Of an item that is null or cannot be decoded, by its argument. Elsewhere the message is at fault.
_FAULTS = {
    "signatures": Status.MALFORMED_SIGNATURE,
    "key": Status.INVALID_PUBLIC_KEY,
    "key_version": Status.INVALID_PUBLIC_KEY,
}

# The fields of `warpseal batch` that operations write, which name the columns of relations.
_WRITTEN = {
    "sign": "signature",
    "recover": "public_key",
    "pubkey": "public_key",
    "agree": "shared_secret",
    "encrypt": "ciphertext",
    "decrypt": "plaintext",
    "decapsulate": "shared_secret",
}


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
    skipped: NDArray[np.uint8] | None = None
    """The status of each item that is not computed, and 0 for the others."""
    prehashed: bool = False
    hash: str | None = None
    signature_format: str | None = None
    ciphertext_format: str | None = None
    deterministic: bool = False
    low_s: bool = False
    salt_length: str | None = None
    mgf1_hash: str | None = None
    ed25519_rule: str | None = None

    keys: Sequence[Key] = ()
    key_version: Any = None
    is_ragged: bool = False
    fitted: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(0, np.uint32))
    """From a server: the version that verified or decrypted each item, or 0."""
    reader: Reader = field(default_factory=Reader)

    @classmethod
    def begin(cls, operation: str, scheme: str, options: Mapping[str, Any]) -> Self:
        """Takes the options that say how columns are read. `take_options` takes the rest."""
        reader = Reader(
            options.get("encoding"),
            is_lenient=operation == "verify",
            prehashed=options.get("prehashed", False),
        )
        return cls(operation, scheme, reader=reader)

    def column(self, name: str, items: Any) -> _native.Column:
        """The first one sets the kind of the results."""
        read = self.reader.read_one_or_each if name in _CONTEXTS else self.reader.read
        return read(name, items)

    def take_keys(self, keys: Any, knows_names: bool) -> None:
        if _columns.is_series(keys) and _is_key_object(_first(keys)):
            self.reader.line_up("key", Form(Kind.PANDAS, keys.index))
            keys = keys.tolist()
        has_names = knows_names and "key" not in self.reader.named
        is_key = _keys.is_key if has_names else _is_key_object
        if isinstance(keys, Sequence) and not isinstance(keys, str) and is_key(_first(keys)):
            keys = _indexed(keys)
        if isinstance(keys, IndexedKeys):
            self.keys, self.key_indices = keys.keys, _keys.checked_indices(keys, self.reader)
        elif isinstance(keys, bytes) or (isinstance(keys, str) and "key" in self.reader.named):
            raise TypeError("read one key with PrivateKey or PublicKey: parse, or from_bytes")
        elif _keys.is_key(keys):
            self.keys = [keys]
        else:
            self.own_keys = self.column("key", keys)

    def take_options(self, options: Mapping[str, Any], known: type) -> None:
        for name, value in options.items():
            if name not in known.__annotations__:
                raise TypeError(f"{self.operation}() has no option {name!r}")
            if value is None or name == "encoding":
                continue
            if name == "key_version":
                self.key_version = self.reader.read_integers(name, value)
            elif name not in _CONTEXTS:
                setattr(self, name, str(value) if name == "salt_length" else value)
            elif self.contexts is None:
                self.contexts, self.contexts_keyword = self.column(name, value), name
            else:
                raise InvalidInputError("no scheme takes both a context and an SM2 id")

    def skip_faults(self) -> None:
        """Items that are null or malformed are not computed, nor sent to a server."""
        if not self.reader.faults:
            return
        columns = (self.inputs, self.peers, self.texts, self.own_keys, self.key_indices)
        length = next(len(column) for column in columns if column is not None)
        self.skipped = np.zeros(length, np.uint8)
        for name, faulty in self.reader.faults:
            # The native half refuses a column of another length, and names it.
            if len(faulty) in (1, length):
                status = _FAULTS.get(name, Status.INVALID_MESSAGE)
                self.skipped[np.broadcast_to(faulty, length)] = status

    def assumptions(self) -> str:
        """The defaults that could be why an item failed, each with its keyword."""
        is_stored = any(isinstance(key, str | StoredKey) for key in self.keys)
        yields = ("hash", "signature_format") if is_stored and self.operation == "verify" else ()
        return "; ".join(
            f"{what}{', unless the key has a default' * (keyword in yields)}"
            f" ({keyword}= names another)"
            for what, keyword in _native.assumed(self)
        )


@functools.cache
def _log_once(scheme: str, assumptions: str) -> None:
    """Invalid signatures are an everyday event, and must not flood a log."""
    logging.getLogger("warpseal").warning("a signature of %s is invalid: %s", scheme, assumptions)


def _is_key_object(key: object) -> bool:
    return _keys.is_key(key) and not isinstance(key, str)


def _first(items: Any) -> object:
    """The first item of a sequence or a Series that is not null."""
    if _columns.is_series(items):
        items = items.iloc[[items.notna().argmax()]] if len(items) > 0 else ()
    return next(itertools.filterfalse(_columns.is_null, items), None)


def _indexed(keys: Sequence[Any]) -> IndexedKeys:
    identities = [key if isinstance(key, str | StoredKey) else id(key) for key in keys]
    distinct = dict(zip(identities, keys, strict=True))
    present = {identity: key for identity, key in distinct.items() if not _columns.is_null(key)}
    places = {identity: place for place, identity in enumerate(present)}
    indices: Any = [places.get(it) for it in identities]
    return IndexedKeys(list(present.values()), indices)


class Operations(ABC):
    """Each call takes a list, a NumPy array, an Arrow column, a Series or a relation of DuckDB, and
    returns the like. A null gives a null, or as a verdict False.

    `key` is one key, a list with a key for each item, `IndexedKeys`, or a column of raw keys. If
    any item fails, `errors.ItemError` is raised, which holds the results of the others. A column of
    strings needs `encoding`.
    """

    # Whether a list of strings as `key` is one of names, rather than of encoded keys.
    _knows_names = False

    def sign(
        self, scheme: str, key: Keys, inputs: Like, **options: Unpack[SignatureOptions]
    ) -> Like:
        """The signature of each message, or with `prehashed=True` of each digest."""
        call = Call.begin("sign", scheme, options)
        call.inputs = call.column("inputs", inputs)
        call.take_keys(key, self._knows_names)
        call.take_options(options, SignatureOptions)
        call.is_ragged = str(call.signature_format).lower() == "der"
        return self._values(call)

    @overload
    def verify(
        self,
        scheme: str,
        key: Keys,
        inputs: Sequence[bytes] | Sequence[str],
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
        statuses, call = self._verify(scheme, key, inputs, signatures, options)
        return _results.verdicts(statuses == 0, call.reader.form)

    def diagnose(
        self,
        scheme: str,
        key: Keys,
        inputs: Items,
        signatures: Items,
        **options: Unpack[SignatureOptions],
    ) -> Any:
        """What is wrong with each signature, as a `Status`: zero where nothing is.

        The result is a NumPy array, or for a Series or a relation the like.
        """
        statuses, call = self._verify(scheme, key, inputs, signatures, options)
        return call.reader.form.series(statuses, "status")

    def recover(
        self, scheme: str, inputs: Like, signatures: Items, **options: Unpack[SignatureOptions]
    ) -> Like:
        """The uncompressed key that made each signature, which is r, s and the recovery id.

        Nearly every signature gives some key, so compare it with the one that you expect. Messages
        need `hash`, such as "eip191" for Ethereum's personal_sign, or "keccak256".
        """
        call = Call.begin("recover", scheme, options)
        call.signature_format = "recoverable"
        call.inputs = call.column("inputs", inputs)
        call.signatures = call.column("signatures", signatures)
        call.take_options(options, SignatureOptions)
        return self._values(call)

    def agree(
        self,
        scheme: str,
        key: Keys,
        peers: Like,
        *,
        encoding: Encoding = None,
        key_version: ArrayLike | None = None,
    ) -> Like:
        """The secret that is shared with each raw public key."""
        call = Call("agree", scheme, reader=Reader(encoding))
        call.peers = call.column("peers", peers)
        call.take_keys(key, self._knows_names)
        call.take_options({"key_version": key_version}, CipherOptions)
        return self._values(call)

    def encrypt(
        self, scheme: str, key: Keys, plaintexts: Like, **options: Unpack[CipherOptions]
    ) -> Like:
        """The ciphertext of each plaintext, by "sm2" or "rsa-oaep"."""
        return self._values(self._cipher("encrypt", scheme, key, "plaintexts", plaintexts, options))

    def decrypt(
        self, scheme: str, key: Keys, ciphertexts: Like, **options: Unpack[CipherOptions]
    ) -> Like:
        """The plaintext of each ciphertext."""
        call = self._cipher("decrypt", scheme, key, "ciphertexts", ciphertexts, options)
        return self._values(call)

    def encapsulate(
        self,
        scheme: str,
        key: Keys,
        count: int | None = None,
        *,
        encoding: Encoding = None,
        key_version: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """New secrets by ML-KEM, as a column of ciphertexts and one of the secrets.

        There is one for each key of a list or a column, or `count` of them under one key.
        """
        call = Call("encapsulate", scheme, reader=Reader(encoding))
        call.take_keys(key, self._knows_names)
        if call.own_keys is None and call.key_indices is None:
            call.key_indices = np.zeros(1 if count is None else count, np.uint32)
        elif count is not None:
            raise InvalidInputError("count goes with one key; a column of keys has its own length")
        call.take_options({"key_version": key_version}, CipherOptions)
        results, form = self._execute(call), call.reader.form
        ciphertexts, secrets = results.split_encapsulations()
        both = (
            _results.values_or_nulls(ciphertexts, form, "ciphertext"),
            _results.values_or_nulls(secrets, form, "shared_secret"),
        )
        if _results.any_failed(statuses := _results.statuses(results, form)):
            raise ItemError(statuses, both)
        return both

    def decapsulate(
        self,
        scheme: str,
        key: Keys,
        ciphertexts: Like,
        *,
        encoding: Encoding = None,
        key_version: ArrayLike | None = None,
    ) -> Like:
        """The secret of each ciphertext. A damaged one gives an unrelated secret, and no error."""
        call = Call("decapsulate", scheme, reader=Reader(encoding))
        call.texts = call.column("ciphertexts", ciphertexts)
        call.take_keys(key, self._knows_names)
        call.take_options({"key_version": key_version}, CipherOptions)
        return self._values(call)

    @abstractmethod
    def _run(self, call: Call) -> _native.Results: ...

    def _execute(self, call: Call) -> _native.Results:
        call.reader.finish()
        call.skip_faults()
        results = self._run(call)
        return results if call.skipped is None else results.spread(call.skipped)

    def _values(self, call: Call) -> Any:
        results, form, name = self._execute(call), call.reader.form, _WRITTEN[call.operation]
        values = _results.values_or_nulls(results, form, name, is_ragged=call.is_ragged)
        if _results.any_failed(statuses := _results.statuses(results, form)):
            raise ItemError(statuses, values, call.assumptions())
        return values

    def _cipher(
        self,
        operation: str,
        scheme: str,
        key: Keys,
        name: str,
        texts: Any,
        options: Mapping[str, Any],
    ) -> Call:
        call = Call.begin(operation, scheme, options)
        call.texts = call.column(name, texts)
        call.take_keys(key, self._knows_names)
        call.take_options(options, CipherOptions)
        call.is_ragged = True
        return call

    def _verify(
        self, scheme: str, key: Keys, inputs: Items, signatures: Items, options: Mapping[str, Any]
    ) -> tuple[NDArray[np.uint8], Call]:
        call = Call.begin("verify", scheme, options)
        call.inputs = call.column("inputs", inputs)
        call.signatures = call.column("signatures", signatures)
        call.take_keys(key, self._knows_names)
        call.take_options(options, SignatureOptions)
        statuses, form = _results.statuses(self._execute(call)), call.reader.form
        # These say nothing of a signature, so False would be a guess.
        if ((statuses == int(Status.FAILED)) | (statuses == int(Status.EXPIRED))).any():
            raise ItemError(statuses, _results.verdicts(statuses == 0, form))
        could_fit = (Status.INVALID_SIGNATURE, Status.MALFORMED_SIGNATURE)
        is_any_wrong = statuses.any() and any((statuses == int(it)).any() for it in could_fit)
        if is_any_wrong and (assumptions := call.assumptions()):
            _log_once(scheme, assumptions)
        return statuses, call
