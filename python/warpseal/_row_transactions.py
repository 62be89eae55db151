"""What a row of an Arrow table shows beside its raw transaction must be the transaction's."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from . import _columns, _native
from ._reader import Converted, Reader
from ._results import Form, Kind, values
from ._rows import Rows, are_equal, is_given

CLAIMS = ("digest", "signature", "r", "s", "v", "recovery_id")


def refuse_contradictions(rows: Rows, transaction: str) -> None:
    if not {*CLAIMS} & {*rows.claims}:
        return
    hashes, whole = _native.read_transactions(_read(rows, "transaction", transaction), None)
    is_read, signatures = _succeeded(hashes), _array(whole)
    pairs, ids = pc.binary_slice(signatures, 0, 64), pc.binary_slice(signatures, 64, 65)

    def compare(name: str, shown: NDArray[np.bool_], own: _native.Column, due: pa.Array) -> None:
        differs = is_read & shown & ~are_equal(_array(own), due)
        rows.refuse(name, differs, "is not the transaction's")

    if "digest" in rows.claims:
        digests = _read(rows, "inputs", "digest")
        compare("digest", is_given(rows.table["digest"]), digests, _array(hashes[0]))
    if "signature" in rows.claims:
        given, layout = _read(rows, "signatures", "signature"), rows.options.get("signature_format")
        with_ids = _columns.load("v", ids).native
        converted = _native.recoverable(given, layout, with_ids, None, True, False)
        own = given if converted is None else converted[0]
        compare("signature", is_given(rows.table["signature"]), own, signatures)
    if {"r", "s"} <= {*rows.claims}:
        parts = _read(rows, "r", "r"), _read(rows, "s", "s")
        shown = pc.and_(rows.table["r"].is_valid(), rows.table["s"].is_valid()).to_numpy()
        compare("r", shown, _native.join_signatures(rows.scheme, *parts, None)[0], pairs)
    for name in {"v", "recovery_id"} & {*rows.claims}:
        numbers = _columns.load(name, rows.table[name], integers=True).native
        found = _native.recovery_ids(numbers, None, name == "v")
        # A column v that holds no recovery ids is about something else.
        shown = _succeeded(found) if name == "v" else rows.table[name].is_valid().to_numpy()
        compare(name, shown, found[0], ids)


def _read(rows: Rows, argument: str, name: str) -> _native.Column:
    """Strings are hex, unless the caller named another encoding."""
    column = rows.table[name]
    has_strings = _columns.has_strings(column.type)
    encoding = {argument: rows.encodings.get(name, "hex")} if has_strings else None
    return Reader(encoding, is_lenient=True).read(argument, column)


def _array(column: _native.Column) -> pa.Array:
    return values(column.to_results(), Form(Kind.ARROW)).cast(pa.large_binary())


def _succeeded(converted: Converted) -> NDArray[np.bool_]:
    return np.frombuffer(converted[1], np.uint8) == 0
