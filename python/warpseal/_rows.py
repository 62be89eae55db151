"""The rows of an Arrow table, which may have columns such as `hash` as in a batch file.

The caller sets the policy. A row may fill in what the caller left open, and is invalid if it
contradicts the caller.
"""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from . import _columns, _native
from ._reader import Reader, by_argument
from .errors import InvalidInputError

CONTEXTS = ("context", "sm2_id")

# No hash has a name this long, and no digest a shorter text.
_SHORTEST_DIGEST = 24

# These arguments need no encoding, and take none that the caller gave for all columns.
_SELF_EVIDENT = ("r", "s", "v", "recovery_id", "address")


class Rows:
    """One table. Each of its columns that the caller did not name, and that counts, is a *claim*.

    `named` has the caller's columns by their arguments, and `known` the possible claims.
    """

    def __init__(
        self,
        table: pa.Table,
        scheme: str,
        named: dict[str, str],
        known: Iterable[str],
        ignore: Collection[str],
        options: Mapping[str, Any],
    ) -> None:
        for argument, name in named.items():
            if name not in table.column_names:
                # A key that was given as a string must not reach the logs.
                raise InvalidInputError(f"{argument}= names none of {table.column_names}")
        self.table, self.scheme, self.named = table, scheme, named
        self.options = {name: it for name, it in options.items() if it is not None}
        self.valid = np.ones(len(table), np.bool_)
        self.claims = [
            name
            for name in known
            if name in table.column_names
            and name not in (*named.values(), *ignore)
            and table[name].null_count < len(table)
        ]
        self.encodings = self._by_column(self.options.pop("encoding", None))

    def arguments(self, rows: NDArray[np.bool_], columns: dict[str, str]) -> dict[str, Any]:
        """These rows of these columns by their arguments, with their encodings."""
        found = {
            it: self.table[name] if rows.all() else self.table[name].filter(rows)
            for it, name in columns.items()
        }
        encodings = {it: self.encodings.get(name) for it, name in columns.items()}
        return found | {"encoding": {it: name for it, name in encodings.items() if name}}

    def blame_claims(self, error: Exception) -> None:
        if self.claims:
            error.add_note(f"The columns {self.claims} count, unless ignore= names them.")

    def groups(self) -> Iterator[tuple[NDArray[np.bool_], dict[str, Any], dict[str, str]]]:
        """The rows that share options, those options, and any column of contexts that they use."""
        groups: list[Any] = [(np.ones(len(self.table), np.bool_), self.options, {})]
        for name in self.claims:
            if name in CONTEXTS and name in self.options:
                self._compare_context(name)
            elif name in CONTEXTS:
                given = is_given(self.table[name], may_be_empty=name == "sm2_id")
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
        # A column of integers that has nulls often comes as floats.
        texts = [str(value).strip().removesuffix(".0") for value in values] + [""]
        is_allowed = [
            not text or _native.row_may_choose(self.scheme, name, text, asked, hash)
            for text in texts
        ]
        self.refuse(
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

    def refuse(self, name: str, rows: NDArray[np.bool_], why: str) -> None:
        if rows.any():
            self.valid &= ~rows
            cause = f"rows are invalid whose column {name!r} {why}; if it is unrelated, see ignore="
            warnings.warn(cause, RuntimeWarning, stacklevel=1)

    def are_keys(self, name: str, keys: _native.Column) -> NDArray[np.bool_]:
        """Whether each public key in the column is the raw one beside it."""
        encoding = {"key": self.encodings[name]} if name in self.encodings else None
        reader = Reader(encoding, is_lenient=True)
        claimed = reader.read_keys("key", self.table[name], self.scheme, is_private=False)
        _, differ, _ = _native.KeyForms(self.scheme, False).compare(claimed, keys)
        faults = reader.passed_over(len(keys))
        return (np.frombuffer(differ, np.uint8) | (0 if faults is None else faults)) == 0

    def _compare_context(self, name: str) -> None:
        """Rows become invalid whose column `name` is not what the caller gave for all."""
        distinct, codes = _distinct(self.table[name])
        reader = Reader(self.encodings.get(name), is_lenient=True)
        items = reader.read(name, distinct).to_list()
        fits = np.array([item in (b"", self.options[name]) for item in items] + [True])
        for fault in reader.faults:
            fits[:-1] &= ~fault.items
        self.refuse(name, ~fits[codes], f"is not the caller's {name}")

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
        own = [name for it, name in self.named.items() if it not in _SELF_EVIDENT]
        read = [*own, *{"message", "public_key", *CONTEXTS} & {*self.claims}]
        strings = [name for name in read if _columns.has_strings(self.table[name].type)]
        # With no strings, the engine says what it makes of the encoding.
        return (
            dict.fromkeys(strings or (own[:1] if len(own) == len(self.named) else []), encoding)
            | found
        )


def signature_columns(
    names: Collection[str], signatures: str | None, parts: Mapping[str, str | None]
) -> dict[str, str]:
    """By their arguments: those that the caller named, else signature, else r and s."""
    r, s = parts.get("r"), parts.get("s")
    if signatures is not None and (r or s):
        raise TypeError("name either signatures, or r and s")
    is_split = signatures is None and "signature" not in names and {"r", "s"} <= {*names}
    if r or s or is_split:
        return {"r": r or "r", "s": s or "s"}
    return {"signatures": signatures or "signature"}


def without_verdicts(table: pa.Table, output: str) -> pa.Table:
    """Earlier verdicts give way, and nothing else does."""
    if output not in table.column_names:
        return table
    if table[output].type not in (pa.bool_(), pa.null()):
        raise InvalidInputError(
            f"the column {output!r} holds something other than verdicts;"
            " pass output= to name another"
        )
    return table.drop_columns(output)


def check_names(ignore: Collection[str], columns: Mapping[str, object]) -> None:
    if isinstance(ignore, str):
        raise TypeError("ignore is a list of the names of columns")
    for argument, name in columns.items():
        if not isinstance(name, str | None):
            raise TypeError(f"{argument} is the name of a column")


def _distinct(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray[np.intp]]:
    """Its distinct values, and each row's place among them. That of a null is -1."""
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary, encoded.indices.cast(pa.int64()).fill_null(-1).to_numpy()


def is_given(column: pa.ChunkedArray, *, may_be_empty: bool = False) -> NDArray[np.bool_]:
    """As in CSV, what is empty is absent."""
    if may_be_empty:
        return column.is_valid().to_numpy()
    return pc.binary_length(column.cast(pa.large_binary())).fill_null(0).to_numpy() > 0


def are_equal(first: pa.Array, second: pa.Array) -> NDArray[np.bool_]:
    equal = pc.equal(first.cast(pa.large_binary()), second.cast(pa.large_binary()))
    return equal.fill_null(False).to_numpy(zero_copy_only=False)
