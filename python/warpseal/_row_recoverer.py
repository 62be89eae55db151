"""Recovers who signed each row of an Arrow table."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import _columns, _row_transactions, _rows
from ._engine import Engine
from ._keys import ethereum_addresses
from ._reader import Reader
from ._results import values
from ._rows import Rows
from .errors import InvalidInputError, ItemError, Status

_POINT = pa.binary(65)


@dataclass(frozen=True)
class Recoverer:
    """The arguments of `warpseal.ray.recover`. Calling it adds the signers to a table."""

    scheme: str
    transaction: str | None
    inputs: str | None
    signatures: str | None
    parts: Mapping[str, str | None]
    """The columns r, s and v."""
    public_key: str
    address: str
    output: str
    ignore: Collection[str]
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        _rows.check_names(self.ignore, {"transaction": self.transaction, **self.parts})
        if self.transaction and self._names_a_signature():
            raise TypeError("a transaction has its own input and signature; name it alone")
        if len({self.public_key, self.address, self.output}) < 3:
            raise InvalidInputError("public_key, address and output must name three columns")

    def __call__(self, engine: Engine, table: pa.Table) -> pa.Table:
        claimed = {"key": self.public_key, "address": self.address}
        claimed = {it: name for it, name in claimed.items() if name in table.column_names}
        for keyword, name in [("public_key", self.public_key), ("address", self.address)]:
            # Only where the usual name is taken does another say where the result goes.
            if name != keyword and not {name, keyword} & {*table.column_names}:
                raise InvalidInputError(
                    f"{keyword}= names none of {table.column_names}, so nothing would be checked"
                )
        signed = self._named_columns({*table.column_names}.difference(self.ignore))
        has_bytes = "inputs" in signed and not self.options.get("prehashed")
        known = ["hash", "text", *([] if has_bytes and self.inputs != "text" else ["message"])]
        # Beside a transaction, a column hash is its id.
        known = [*known[1:], *_row_transactions.CLAIMS] if "transaction" in signed else known
        rows = Rows(table, self.scheme, signed | claimed, known, self.ignore, self.options)
        if "transaction" in signed:
            _row_transactions.refuse_contradictions(rows, signed["transaction"])
        keys = self._keys(engine, rows, signed)

        if "key" not in claimed:
            table = table.append_column(self.public_key, keys)
        if "address" not in claimed:
            table = table.append_column(self.address, ethereum_addresses(keys, checksum=True))
        if not claimed:
            # Verdicts that came with the rows must not pass for those of this call.
            is_stale = self.output in table.column_names and table[self.output].type == pa.bool_()
            return table.drop_columns(self.output) if is_stale else table
        valid = rows.valid
        if "key" in claimed:
            valid &= rows.are_keys(self.public_key, _columns.load("key", keys).native)
        if "address" in claimed:
            valid &= _are_addresses(rows, self.address, ethereum_addresses(keys))
        table = _rows.without_verdicts(table, self.output)
        return table.append_column(self.output, pa.array(valid))

    def _names_a_signature(self) -> bool:
        return any((self.inputs, self.signatures, *self.parts.values()))

    def _named_columns(self, names: Collection[str]) -> dict[str, str]:
        """Those that say what was signed and how, by their arguments, in a table that has these."""
        if self.transaction or ("transaction" in names and not self._names_a_signature()):
            return {"transaction": self.transaction or "transaction"}
        named = {"inputs": self.inputs or "message"}
        named |= _rows.signature_columns(names, self.signatures, self.parts)
        if (v := self.parts.get("v")) or ("r" in named and "v" in names):
            return named | {"v": v or "v"}
        return named | ({"recovery_id": "recovery_id"} if "recovery_id" in names else {})

    def _keys(self, engine: Engine, rows: Rows, signed: dict[str, str]) -> pa.Array:
        """Null where a row gives none, which also makes it invalid."""
        parts, places = [pa.nulls(1, _POINT)], np.zeros(len(rows.table), np.intp)
        for group, options, _ in rows.groups():
            if "hash" in rows.claims and not (options.get("hash") or options.get("prehashed")):
                rows.refuse("hash", group, "is empty, and no hash= stands in")
                continue
            keys = self._recover(engine, rows, group, signed, options)
            places[group] = sum(map(len, parts)) + np.arange(len(keys))
            parts.append(keys)
            # Otherwise anyone's public signature would confirm that they signed what a row shows.
            for name in {"message", "text"}.intersection(rows.claims):
                shown = group & _rows.is_given(rows.table[name])
                refused = shown.copy()
                if "inputs" in signed and shown.any():
                    whole = signed | {"inputs": name}, options | {"prehashed": False}
                    again = self._recover(engine, rows, shown, *whole)
                    refused[shown] = ~_rows.are_equal(again, keys.filter(shown[group]))
                rows.refuse(name, refused, "is not what was signed")
        keys = pa.concat_arrays(parts).take(places * rows.valid)
        rows.valid &= keys.is_valid().to_numpy(zero_copy_only=False)
        return keys

    def _recover(
        self,
        engine: Engine,
        rows: Rows,
        chosen: NDArray[np.bool_],
        columns: dict[str, str],
        options: dict[str, Any],
    ) -> pa.Array:
        try:
            keys = engine.recover(self.scheme, **(rows.arguments(chosen, columns) | options))
        except ItemError as error:
            # These say nothing of a row, so a null would be a guess.
            if np.isin(error.statuses, (Status.FAILED, Status.EXPIRED)).any():
                raise
            warnings.warn(f"some rows give no key: {error}", RuntimeWarning, stacklevel=1)
            keys = error.values
        except (InvalidInputError, TypeError) as error:
            rows.blame_claims(error)
            raise
        return keys.cast(_POINT)


def _are_addresses(rows: Rows, name: str, addresses: pa.Array) -> NDArray[np.bool_]:
    encoding = {"address": rows.encodings[name]} if name in rows.encodings else None
    reader = Reader(encoding, is_lenient=True)
    claimed = reader.read("address", rows.table[name]).to_results()
    return _rows.are_equal(values(claimed, reader.form), addresses)
