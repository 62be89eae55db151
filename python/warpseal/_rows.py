"""Verifies the rows of an Arrow table, which may have columns such as `hash` as in a batch file.

The caller sets the policy. A row may fill in what the caller left open, and is invalid if it
contradicts the caller.
"""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from . import _columns, _keys, _native
from ._engine import Engine
from ._keys import PublicKey
from ._reader import Reader, by_argument
from .errors import InvalidInputError, InvalidKeyError

_CONTEXTS = ("context", "sm2_id")

# Ethereum's v is 27 more.
_RECOVERY_IDS = {str(base + it): bytes([it]) for base in (0, 27) for it in range(4)}

# No hash has a name this long, and no digest a shorter text.
_SHORTEST_DIGEST = 24


@dataclass(frozen=True)
class Verifier:
    """The arguments of `warpseal.ray.verify`. Calling it adds the verdicts to a table."""

    scheme: str
    key: str | PublicKey
    inputs: str
    signatures: str
    output: str
    ignore: Collection[str]
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not _keys.is_key(self.key):
            raise TypeError("key is the name of a column, or one PublicKey")
        for name in _CONTEXTS:
            if not isinstance(self.options.get(name), bytes | bytearray | None):
                raise TypeError(f"{name} is bytes for all rows; put one for each in that column")
        if isinstance(self.ignore, str):
            raise TypeError("ignore is a list of the names of columns")
        if self.output in (*self.named_columns().values(), *_native.row_options(self.scheme)):
            raise InvalidInputError(f"the verdicts would replace {self.output!r}, which is read")

    def __call__(self, engine: Engine, table: pa.Table) -> pa.Table:
        for argument, name in self.named_columns().items():
            if name not in table.column_names:
                # A key that was given as a string must not reach the logs.
                raise InvalidInputError(f"{argument}= names none of {table.column_names}")
        if self.output in table.column_names:
            if table[self.output].type not in (pa.bool_(), pa.null()):
                raise InvalidInputError(
                    f"the column {self.output!r} holds something other than verdicts;"
                    " pass output= to name another"
                )
            table = table.drop_columns(self.output)
        return table.append_column(self.output, pa.array(_Rows(self, table).verify(engine)))

    def named_columns(self) -> dict[str, str]:
        """Those that the caller named, by their arguments."""
        named = {"inputs": self.inputs, "signatures": self.signatures}
        return named | ({"key": self.key} if isinstance(self.key, str) else {})


class _Rows:
    """One table. Each of its other columns that bears on a verdict is a *claim*."""

    def __init__(self, verifier: Verifier, table: pa.Table) -> None:
        self.verifier, self.table = verifier, table
        self.options = {name: it for name, it in verifier.options.items() if it is not None}
        self.named = verifier.named_columns()
        self.valid = np.ones(len(table), np.bool_)

        known = [*_native.row_options(verifier.scheme), "text"]
        known += ["message"] if self.options.get("prehashed") or verifier.inputs == "text" else []
        known += [] if isinstance(verifier.key, str) else ["public_key"]
        self.claims = [
            name
            for name in known
            if name in table.column_names
            and name not in (*self.named.values(), *verifier.ignore)
            and table[name].null_count < len(table)
        ]
        self.encodings = self._by_column(self.options.pop("encoding", None))

    def verify(self, engine: Engine) -> NDArray[np.bool_]:
        if "public_key" in self.claims:
            self._compare("public_key", "key", self._is_the_key)
        for rows, options, columns in self._groups():
            part = self.table if rows.all() else self.table.filter(rows)
            self.valid[rows] &= self._verify(engine, part, options, self.named | columns)
            if "recovery_id" in self.claims:
                self._check_recovery_ids(engine, rows, options)
            # What a row shows as its message must be signed too, beside a digest or other bytes.
            for name in {"message", "text"}.intersection(self.claims):
                shown = rows & self.valid & _is_given(self.table[name])
                whole = options | {"prehashed": False}
                named = self.named | columns | {"inputs": name}
                refused = np.zeros_like(shown)
                refused[shown] = ~self._verify(engine, self.table.filter(shown), whole, named)
                self._refuse(name, refused, "is not what was signed")
        return self.valid

    def _verify(
        self, engine: Engine, table: pa.Table, options: dict[str, Any], columns: dict[str, str]
    ) -> NDArray[np.bool_]:
        arguments: dict[str, Any] = {"key": self.verifier.key} | {
            it: table[name] for it, name in columns.items()
        }
        encoding = {
            it: self.encodings[name] for it, name in columns.items() if name in self.encodings
        }
        try:
            statuses = engine.diagnose(
                self.verifier.scheme, **(arguments | options), encoding=encoding
            )
        except (InvalidInputError, TypeError) as error:
            if self.claims:
                error.add_note(f"The columns {self.claims} count, unless ignore= names them.")
            raise
        return statuses == 0

    def _check_recovery_ids(
        self, engine: Engine, rows: NDArray[np.bool_], options: dict[str, Any]
    ) -> None:
        """Verifies the valid rows that have an id once more, with that id behind r and s."""
        if str(options.get("signature_format")).lower() == "der":
            raise InvalidInputError('a recovery_id cannot go with DER; pass ignore=["recovery_id"]')
        shown = rows & self.valid & self.table["recovery_id"].is_valid().to_numpy()
        part, name = self.table.filter(shown), self.verifier.signatures
        signatures = Reader(self.encodings.get(name)).read("signatures", part[name]).to_list()
        ids = [
            _RECOVERY_IDS.get(str(it).removesuffix(".0")) for it in part["recovery_id"].to_pylist()
        ]
        whole = [
            signature[:64] + its_id if its_id and signature[64:] in (b"", its_id) else b""
            for signature, its_id in zip(signatures, ids, strict=True)
        ]
        part = part.drop_columns("recovery_id").append_column(
            "recovery_id", pa.array(whole, pa.binary())
        )
        named = self.named | {"signatures": "recovery_id"}
        refused = np.zeros_like(shown)
        refused[shown] = ~self._verify(
            engine, part, options | {"signature_format": "recoverable"}, named
        )
        self._refuse("recovery_id", refused, "is not that of the signature")

    def _groups(self) -> Iterator[tuple[NDArray[np.bool_], dict[str, Any], dict[str, str]]]:
        """The rows that share options, those options, and any column of contexts that they use."""
        groups: list[Any] = [(np.ones(len(self.table), np.bool_), self.options, {})]
        for name in self.claims:
            if name in _CONTEXTS and name in self.options:
                self._compare(name, name, bytes(self.options[name]).__eq__)
            elif name in _CONTEXTS:
                given = _is_given(self.table[name], may_be_empty=name == "sm2_id")
                groups = [
                    group
                    for rows, options, _ in groups
                    for group in [
                        (rows & ~given, options, {}),
                        (rows & given, options, {name: name}),
                    ]
                ]
            elif name in ("hash", "mgf1_hash", "salt_length"):
                groups = [
                    (both, options | choice, columns)
                    for rows, options, columns in groups
                    for chosen, choice in self._choices(name, rows, options.get("hash"))
                    if (both := rows & chosen).any()
                ]
        return (group for group in groups if group[0].any() or len(self.table) == 0)

    def _choices(
        self, name: str, rows: NDArray[np.bool_], hash: str | None
    ) -> list[tuple[NDArray[np.bool_], dict[str, str]]]:
        """The rows that choose each value of an option. Any of `rows` that may not is invalid."""
        distinct, codes = _distinct(self.table[name])
        values = distinct.to_pylist()
        if name == "hash" and not (
            _columns.has_strings(distinct.type) and min(map(len, values)) < _SHORTEST_DIGEST
        ):
            raise InvalidInputError(
                'the column "hash" does not hold names such as sha256; pass ignore=["hash"] if it'
                " has nothing to do with the signatures"
            )
        asked = str(self.options[name]) if name in self.options else None
        scheme = self.verifier.scheme
        # A column of integers that has nulls often comes as floats.
        texts = [str(value).strip().removesuffix(".0") for value in values] + [""]
        is_allowed = [
            not text or _native.row_may_choose(scheme, name, text, asked, hash) for text in texts
        ]
        self._refuse(
            name, rows & ~np.array(is_allowed)[codes], "is unknown, weak, or not the caller's"
        )
        allowed = {text for text, is_so in zip(texts, is_allowed, strict=True) if is_so}
        is_open = asked is None
        return [
            (
                np.array([it == text for it in texts])[codes],
                {name: text} if text and is_open else {},
            )
            for text in allowed
        ]

    def _compare(self, name: str, argument: str, is_same: Callable[[bytes], bool]) -> None:
        """Rows become invalid whose column `name` is not what the caller gave for all."""
        distinct, codes = _distinct(self.table[name])
        reader = Reader(self.encodings.get(name), is_lenient=True)
        items = reader.read(argument, distinct).to_list()
        fits = np.array([not item or is_same(item) for item in items] + [True])
        for _, malformed in reader.faults:
            fits[:-1] &= ~malformed
        self._refuse(name, ~fits[codes], f"is not the caller's {argument}")

    def _is_the_key(self, raw: bytes) -> bool:
        key = PublicKey(_keys.native_key(self.verifier.key))
        # BIP-340 writes only a point's x.
        if raw == key.to_der() or (key.key_type == "secp256k1" and raw == key.to_bytes()[1:33]):
            return True
        try:
            return PublicKey.from_bytes(key.key_type, raw) == key
        except InvalidKeyError:
            return False

    def _refuse(self, name: str, rows: NDArray[np.bool_], why: str) -> None:
        if rows.any():
            self.valid &= ~rows
            cause = f"rows are invalid whose column {name!r} {why}; if it is unrelated, see ignore="
            warnings.warn(cause, RuntimeWarning, stacklevel=1)

    def _by_column(self, encoding: Any) -> dict[str, Any]:
        """The encodings, which the caller may have named by column, by argument or for all."""
        found = {"text": "text"} if "text" in self.claims else {}
        if isinstance(encoding, Mapping):
            columns = {name: it for name, it in encoding.items() if name in self.table.column_names}
            arguments = by_argument({it: encoding[it] for it in encoding if it not in columns})
            named = {"key": "public_key"} | self.named
            return found | {named.get(name, name): it for name, it in arguments.items()} | columns
        if encoding is None:
            return found
        read = [*self.named.values(), *{"message", "public_key", *_CONTEXTS} & {*self.claims}]
        strings = [name for name in read if _columns.has_strings(self.table[name].type)]
        # With no strings, the engine says what it makes of the encoding.
        return dict.fromkeys(strings or [self.verifier.inputs], encoding) | found


def _distinct(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray[np.intp]]:
    """Its distinct values, and each row's place among them. That of a null is -1."""
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary, encoded.indices.cast(pa.int64()).fill_null(-1).to_numpy()


def _is_given(column: pa.ChunkedArray, *, may_be_empty: bool = False) -> NDArray[np.bool_]:
    """As in CSV, what is empty is absent."""
    if may_be_empty:
        return column.is_valid().to_numpy()
    return pc.binary_length(column.cast(pa.large_binary())).fill_null(0).to_numpy() > 0
