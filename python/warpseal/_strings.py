"""Whole columns to strings and back."""

from typing import Literal, TypeAlias

import numpy as np

from . import _columns, _native, _reader, _results
from ._columns import Like
from .errors import InvalidInputError

Digits: TypeAlias = Literal["hex", "base64", "base58"]


def encode(items: Like, encoding: Digits) -> Like:
    """Bytes as strings: hex in lower case, or Base64 in the standard alphabet with padding."""
    column = _columns.load("items", items)
    if column.has_strings and column.has_values():
        raise TypeError("items has strings, and encode takes bytes")
    nulls = None if column.nulls is None else column.nulls.view(np.uint8)
    strings, flags, why = _native.encode(column.native, nulls, encoding)
    if why is not None:
        raise InvalidInputError(f"items[{flags.index(1)}] {why}")
    return _results.strings(strings.to_results(), column.form)


def decode(items: Like, encoding: Digits) -> Like:
    """The bytes that strings stand for, as `encoding=` reads them."""
    column, form = _reader.read("items", items, encoding)
    return _results.values(column.to_results(), form, is_ragged=True)
