"""One call, from the caller's arguments to what the native half reads."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _columns, _keys, _native
from ._keys import IndexedKeys, Key, KeySet, StoredKey
from ._reader import Reader
from ._results import Form, Kind
from .errors import InvalidInputError

_CONTEXTS = ("context", "sm2_id", "oaep_label")
_PARTS = ("r", "s", "v", "recovery_id")
_WITH_PUBLIC_KEYS = ("verify", "encrypt", "encapsulate")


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
    associated_data: _native.Column | None = None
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
            is_lenient=operation in ("verify", "verify-hmac", "recover"),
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
        elif isinstance(keys, KeySet):
            raise TypeError("a KeySet only verifies")
        elif _keys.is_key(keys):
            self.keys = [keys]
        else:
            is_private = self.operation not in _WITH_PUBLIC_KEYS
            self.own_keys = self.reader.read_keys("key", keys, self.scheme, is_private)

    def take_options(self, options: Mapping[str, Any], known: type) -> None:
        for name, value in options.items():
            if name not in known.__annotations__:
                raise TypeError(f"{self.operation}() has no option {name!r}")
            if value is None or name == "encoding" or name in _PARTS:
                continue
            if name == "key_version":
                self.key_version = self.reader.read_integers(name, value)
            elif name == "associated_data":
                self.associated_data = self.reader.read_one_or_each(name, value)
            elif name not in _CONTEXTS:
                setattr(self, name, str(value) if name == "salt_length" else value)
            elif self.contexts is None:
                self.contexts, self.contexts_keyword = self.column(name, value), name
            else:
                raise InvalidInputError("no scheme takes both a context and an SM2 id")

    def take_signatures(self, signatures: Any, options: Mapping[str, Any]) -> None:
        """Whole, or in parts. Call it after `take_options`, which sets the format."""
        reader, recovers = self.reader, self.operation == "recover"
        r, s, v, recovery_id = (options.get(name) for name in _PARTS)
        layout = self.signature_format and self.signature_format.lower()
        if (r is None) != (s is None) or (r is None) == (signatures is None):
            raise TypeError(f"{self.operation}() takes either signatures, or r= and s=")
        if v is not None and recovery_id is not None:
            raise TypeError("v and recovery_id say the same; pass one of them")
        if signatures is not None:
            whole = self.column("signatures", signatures)
        elif layout == "der":
            raise InvalidInputError("r and s are integers, and not in the der format")
        else:
            parts = self.column("r", r), self.column("s", s)
            joined = _native.join_signatures(self.scheme, *parts, reader.passed_over(len(parts[0])))
            whole = reader.accept("signatures", joined)
            self.signature_format = layout or "fixed"

        ids = None
        if v is not None or recovery_id is not None:
            ids = self._recovery_ids(*(("recovery_id", recovery_id) if v is None else ("v", v)))
        if ids is not None or layout == "recoverable" or (recovers and layout != "eip2098"):
            are_v = v is not None and signatures is not None
            converted = _native.recoverable(
                whole, layout, ids, reader.passed_over(len(whole)), recovers, are_v
            )
            whole = whole if converted is None else reader.accept("signatures", converted)
            self.signature_format = "recoverable"
        self.signatures = whole

    def take_transactions(self, transactions: Any) -> None:
        """Call it after `take_options`, which they must not contradict."""
        if self.hash is not None and _native.hash_name(self.hash) != "keccak256":
            raise InvalidInputError("a transaction's hash is keccak256; leave hash= out")
        raw = self.column("transaction", transactions)
        hashes, self.signatures = _native.read_transactions(raw, self.reader.passed_over(len(raw)))
        self.inputs = self.reader.accept("transaction", hashes)
        self.hash, self.prehashed, self.signature_format = "keccak256", True, "recoverable"

    def skip_faults(self) -> None:
        """Items that are null or malformed are not computed, nor sent to a server."""
        columns = (self.inputs, self.peers, self.texts, self.own_keys, self.key_indices)
        self.skipped = self.reader.skipped(next(len(it) for it in columns if it is not None))

    def assumptions(self) -> str:
        """The defaults that could be why an item failed, each with its keyword."""
        is_stored = any(isinstance(key, str | StoredKey) for key in self.keys)
        yields = ("hash", "signature_format") if is_stored and self.operation == "verify" else ()
        return "; ".join(
            f"{what}{', unless the key has a default' * (keyword in yields)}"
            f" ({keyword}= names another)"
            for what, keyword in _native.assumed(self)
        )

    def _recovery_ids(self, name: str, numbers: Any) -> _native.Column:
        column = _columns.load(name, numbers, integers=True)
        if column.has_values() and not column.has_strings:
            raise TypeError(f"{name} must be integers, or strings such as 27 or 0x1b, not bytes")
        self.reader.line_up(name, column.form)
        nulls = self.reader.passed_over(len(column.native))
        return self.reader.accept(name, _native.recovery_ids(column.native, nulls, name == "v"))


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
