"""Reads the columns of one call: decodes their strings, and checks that their rows line up."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _columns, _native
from ._results import Form, Kind
from .errors import InvalidInputError

EncodingName: TypeAlias = Literal["hex", "base64", "text"]
Encoding: TypeAlias = EncodingName | Mapping[str, EncodingName] | None

# The arguments that are bytes of any kind, so that text will do, and those that have a format.
_FREE = ("inputs", "plaintexts", "messages", "items", "context", "sm2_id", "oaep_label", "ids")
_FORMATTED = (
    *("key", "private_keys", "public_keys", "peers", "signatures", "ciphertexts"),
    *("points", "scalars", "elements", "confirmations"),
)

# The fields of `warpseal batch`, and the arguments that hold them.
_FIELDS = {
    "message": ("inputs", "messages"),
    "digest": ("inputs",),
    "signature": ("signatures",),
    "private_key": ("key", "private_keys"),
    "public_key": ("key", "public_keys"),
    "peer_public_key": ("peers",),
    "plaintext": ("plaintexts",),
    "ciphertext": ("ciphertexts",),
}


class Reader:
    """Null items go into `faults`. So do malformed ones if `is_lenient`, and else they raise."""

    def __init__(
        self, encoding: Encoding = None, *, is_lenient: bool = False, prehashed: bool = False
    ) -> None:
        self._is_lenient, self._prehashed = is_lenient, prehashed
        self.named = by_argument(encoding) if isinstance(encoding, Mapping) else {}
        self._usual = (
            None if encoding is None or isinstance(encoding, Mapping) else _known(encoding)
        )
        self._may_be_used = False
        self._form: Form | None = None
        self.faults: list[tuple[str, NDArray[np.bool_]]] = []

    @property
    def form(self) -> Form:
        """That of the results, which the first column sets."""
        return self._form or Form(Kind.LIST)

    def line_up(self, name: str, form: Form) -> None:
        self._form = form if self._form is None else self._form.beside(form, name)

    def read(self, name: str, items: Any) -> _native.Column:
        return self.take(name, _columns.load(name, items))

    def read_one_or_each(self, name: str, items: Any) -> _native.Column:
        is_one = isinstance(items, bytes | bytearray | memoryview)
        return self.read(name, [items] if is_one else items)

    def read_integers(self, name: str, items: Any) -> NDArray[Any]:
        """For a column that goes with others, and does not set the kind of the results."""
        numbers, form = _columns.load_integers(name, items)
        if numbers.ndim == 1:
            self.note(name, form)
        return numbers

    def note(self, name: str, form: Form) -> None:
        """Takes in the index and the nulls of a column."""
        self.line_up(name, form)
        self.faults += [(name, nulls) for nulls in form.nulls]

    def take(self, name: str, column: _columns.Column) -> _native.Column:
        self.note(name, column.form)
        if not column.has_values():
            self._may_be_used = True
            return column.native
        if not column.has_strings:
            if self.named.get(name, "text") != "text":
                raise InvalidInputError(f"{name} has bytes, and encoding= is for strings")
            return column.native

        self._may_be_used = True
        encoding = self.named.get(name, self._usual)
        may_be_text = name in _FREE and not (name == "inputs" and self._prehashed)
        if encoding is None:
            raise TypeError(
                f'{name} has strings; say what they are with encoding="hex" or "base64"'
                + (', or "text" for their UTF-8' if may_be_text else "")
                + f', or for this column alone with encoding={{"{name}": "hex"}}'
            )
        if encoding == "text" and not may_be_text:
            raise InvalidInputError(
                f"{name} cannot be text; give each column its own encoding, as in"
                f' encoding={{"{name}": "hex", ...}}'
            )
        return column.native if encoding == "text" else self._decode(name, column, encoding)

    def finish(self) -> None:
        """Call it after the last column: hex that was given as bytes must not pass for them."""
        if self._usual not in (None, "text") and not self._may_be_used:
            raise InvalidInputError("every column has bytes, and encoding= is for strings")

    def _decode(self, name: str, column: _columns.Column, encoding: str) -> _native.Column:
        decoded, flags = column.native.decode(encoding)
        malformed = np.frombuffer(flags, np.bool_)
        if column.nulls is not None:
            malformed = malformed & ~column.nulls
        if malformed.any():
            self._fail(name, malformed, f"is not {encoding}")
            if (malformed if column.nulls is None else malformed | column.nulls).all():
                why = f"no item of {name} is {encoding}, so all are invalid; see encoding="
                warnings.warn(why, RuntimeWarning, stacklevel=7)
        return decoded

    def _fail(self, name: str, items: NDArray[np.bool_], why: str) -> None:
        if not self._is_lenient:
            raise InvalidInputError(f"{name}[{items.argmax()}] {why}")
        self.faults.append((name, items))


def read(name: str, items: Any, encoding: Encoding) -> tuple[_native.Column, Form]:
    """For a call that has one column."""
    reader = Reader(encoding)
    column = reader.read(name, items)
    reader.finish()
    return column, reader.form


def by_argument(encodings: Mapping[str, EncodingName]) -> dict[str, EncodingName]:
    found: dict[str, EncodingName] = {}
    for name, encoding in encodings.items():
        if name not in (*_FREE, *_FORMATTED, *_FIELDS):
            raise InvalidInputError(f"encoding= names {name!r}, which is no column's argument")
        for argument in _FIELDS.get(name, (name,)):
            if found.setdefault(argument, _known(encoding)) != encoding:
                raise InvalidInputError(f"encoding= gives {argument} two encodings")
    return found


def _known(encoding: EncodingName) -> EncodingName:
    if encoding not in ("hex", "base64", "text"):
        raise InvalidInputError(f"unknown encoding {encoding!r}; known: hex, base64, text")
    return encoding
