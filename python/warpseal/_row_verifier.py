"""Verifies the rows of an Arrow table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from . import _columns, _keys, _native, _rows
from ._engine import Engine
from ._keys import KeySet, PublicKey
from ._rows import Rows
from .errors import InvalidInputError

# Beside a whole signature, shorter cells in columns r and s are about something else.
_SHORTEST_PART = 16


@dataclass(frozen=True)
class Verifier:
    """The arguments of `warpseal.ray.verify`. Calling it adds the verdicts to a table."""

    scheme: str
    key: str | PublicKey | KeySet
    inputs: str | None
    signatures: str | None
    parts: Mapping[str, str | None]
    """The columns r, s and v."""
    output: str
    ignore: Collection[str]
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        _rows.check_names(self.ignore, self.parts)
        if self._has_tokens():
            _keys.native_set(self.key)
            if self.signatures or any(self.parts.values()):
                raise TypeError("a token has its own signature; name only its column, as inputs")
        elif not (_keys.is_key(self.key) or isinstance(self.key, KeySet)):
            raise TypeError("key is the name of a column, one PublicKey, or a KeySet")
        for name in _rows.CONTEXTS:
            if not isinstance(self.options.get(name), bytes | bytearray | None):
                raise TypeError(f"{name} is bytes for all rows; put one for each in that column")
        claims = [] if self._has_tokens() else _native.row_options(self.scheme)
        if self.output in (*self._named_columns(()).values(), *claims):
            raise InvalidInputError(f"the verdicts would replace {self.output!r}, which is read")

    def __call__(self, engine: Engine, table: pa.Table) -> pa.Table:
        named = self._named_columns({*table.column_names}.difference(self.ignore))
        table = _rows.without_verdicts(table, self.output)
        known = [] if self._has_tokens() else self._possible_claims(named)
        rows = Rows(table, self.scheme, named, known, self.ignore, self.options)
        return table.append_column(self.output, pa.array(self._judge(engine, rows)))

    def _has_tokens(self) -> bool:
        return self.scheme.lower() == "jws"

    def _named_columns(self, names: Collection[str]) -> dict[str, str]:
        """Those that are verified, by their arguments, in a table that has these."""
        if self._has_tokens():
            return {"inputs": self.inputs or "token"}
        named = {"inputs": self.inputs or "message"}
        named |= _rows.signature_columns(names, self.signatures, self.parts)
        named |= {"v": v} if (v := self.parts.get("v")) else {}
        return named | ({"key": self.key} if isinstance(self.key, str) else {})

    def _possible_claims(self, named: dict[str, str]) -> list[str]:
        known = [*_native.row_options(self.scheme), "text"]
        known += ["message"] if self.options.get("prehashed") or self.inputs == "text" else []
        known += [] if isinstance(self.key, str) else ["public_key"]
        # Beside a whole signature, a column v may be about anything.
        has_v = "r" in named and "v" not in named and "recovery_id" in known
        return known + (["v"] if has_v else []) + (["r", "s"] if "signatures" in named else [])

    def _judge(self, engine: Engine, rows: Rows) -> NDArray[np.bool_]:
        if "public_key" in rows.claims:
            if isinstance(self.key, KeySet):
                raise InvalidInputError(
                    'a KeySet cannot check the keys that rows claim; pass ignore=["public_key"]'
                )
            raw = [_keys.native_key(self.key).public_key().raw()] * len(rows.table)
            is_other = ~rows.are_keys("public_key", _columns.load("key", raw).native)
            is_other &= _rows.is_given(rows.table["public_key"])
            rows.refuse("public_key", is_other, "is not the caller's key")
        for group, options, contexts in rows.groups():
            named = rows.named | contexts
            rows.valid[group] &= self._verify(engine, rows, group, named, options)
            # What else a row shows must be right too, so it is verified again with that.
            for name, shown, columns, changed, why in self._variants(rows, named):
                shown &= group & rows.valid
                refused = np.zeros_like(shown)
                refused[shown] = ~self._verify(engine, rows, shown, columns, options | changed)
                rows.refuse(name, refused, why)
        return rows.valid

    def _variants(self, rows: Rows, named: dict[str, str]) -> list[Any]:
        """For each claim: its name, the rows that make it, how to verify it, and what is wrong."""
        found: list[Any] = []
        for name in rows.claims:
            column = rows.table[name]
            if name in ("message", "text"):
                whole = named | {"inputs": name}, {"prehashed": False}
                found.append((name, _rows.is_given(column), *whole, "is not what was signed"))
            elif name in ("recovery_id", "v"):
                with_id = {it: named[it] for it in named if it != "v"} | {name: name}
                shown = _rows.is_given(column.cast(pa.string()))
                found.append((name, shown, with_id, {}, "is not that of the signature"))
            elif name == "r" and "s" in rows.claims:
                shown = _is_wide(column) & _is_wide(rows.table["s"])
                split = {it: named[it] for it in named if it != "signatures"} | {"r": "r", "s": "s"}
                if shown.any():
                    found.append(
                        (name, shown, split, {"signature_format": None}, "is not the signature's")
                    )
        return found

    def _verify(
        self,
        engine: Engine,
        rows: Rows,
        chosen: NDArray[np.bool_],
        columns: dict[str, str],
        options: dict[str, Any],
    ) -> NDArray[np.bool_]:
        arguments: dict[str, Any] = {"key": self.key} | rows.arguments(chosen, columns) | options
        try:
            return engine.diagnose(self.scheme, **arguments) == 0
        except (InvalidInputError, TypeError) as error:
            rows.blame_claims(error)
            raise


def _is_wide(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    if _columns.has_strings(column.type):
        pattern = f"^\\s*(0[xX])?[0-9a-fA-F]{{{2 * _SHORTEST_PART},}}\\s*$"
        is_hex = pc.match_substring_regex(column.cast(pa.large_string()), pattern)
        return is_hex.fill_null(False).to_numpy()
    if "binary" not in str(column.type).partition("<")[0]:
        return np.zeros(len(column), np.bool_)
    return (
        pc.binary_length(column.cast(pa.large_binary())).fill_null(0).to_numpy() >= _SHORTEST_PART
    )
