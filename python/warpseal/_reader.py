"""Reads the columns of one call: decodes their strings, and checks that their rows line up."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from . import _columns, _native
from ._results import Form, Kind
from .errors import InvalidInputError, Status

EncodingName: TypeAlias = Literal["hex", "base64", "base58", "text"]
Encoding: TypeAlias = EncodingName | Mapping[str, EncodingName] | None

# The arguments that are bytes of any kind, so that text will do, and those that have a format.
_FREE = (
    *("inputs", "plaintexts", "messages", "items", "ids"),
    *("context", "sm2_id", "oaep_label", "associated_data"),
)
_FORMATTED = (
    *("key", "private_keys", "public_keys", "peers", "signatures", "ciphertexts", "hmacs"),
    *("points", "scalars", "elements", "confirmations", "r", "s", "transaction", "address"),
)

# These are hex, unless the call names them with another encoding.
_ALWAYS_HEX = ("r", "s", "address")

# The fields of `warpseal batch`, and the arguments that hold them.
_FIELDS = {
    "message": ("inputs", "messages"),
    "digest": ("inputs",),
    "token": ("inputs",),
    "signature": ("signatures",),
    "private_key": ("key", "private_keys"),
    "public_key": ("key", "public_keys"),
    "peer_public_key": ("peers",),
    "plaintext": ("plaintexts",),
    "ciphertext": ("ciphertexts",),
    "hmac": ("hmacs",),
}

# Of an item that is null or malformed, by its argument. Elsewhere the message is at fault.
_STATUSES = {
    **dict.fromkeys(("signatures", "r", "s", "v", "recovery_id"), Status.MALFORMED_SIGNATURE),
    **dict.fromkeys(("key", "key_version", "peers"), Status.INVALID_PUBLIC_KEY),
    **dict.fromkeys(("transaction", "hmacs"), Status.MALFORMED_SIGNATURE),
}

Converted: TypeAlias = tuple[_native.Column, bytes, str | None]
"""A column, a 1 for each item that could not be converted, and why the first could not."""


@dataclass(frozen=True)
class Fault:
    """Items of one column that are null or malformed."""

    items: NDArray[np.bool_]
    status: Status
    why: str = ""
    """What is wrong with the first of them, unless they are null."""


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
        self.faults: list[Fault] = []

    @property
    def form(self) -> Form:
        """That of the results, which the first column sets."""
        return self._form or Form(Kind.LIST)

    def line_up(self, name: str, form: Form) -> None:
        """Takes in the index and the nulls of a column."""
        self._form = form if self._form is None else self._form.beside(form, name)
        self.faults += [Fault(nulls, _status(name)) for nulls in form.nulls]

    def read(self, name: str, items: Any) -> _native.Column:
        return self.take(name, _columns.load(name, items, integers=name in ("r", "s")))

    def read_one_or_each(self, name: str, items: Any) -> _native.Column:
        is_one = isinstance(items, bytes | bytearray | memoryview)
        return self.read(name, [items] if is_one else items)

    def read_integers(self, name: str, items: Any) -> NDArray[Any]:
        """Indices or versions, or one for all items."""
        numbers, form = _columns.load_integers(name, items)
        if numbers.ndim == 1:
            self.line_up(name, form)
        return numbers

    def read_keys(self, name: str, items: Any, scheme: str, is_private: bool) -> _native.Column:
        """Raw keys, from any form that a row of `warpseal batch` may have."""
        column, forms = _columns.load(name, items), _native.KeyForms(scheme, is_private)
        keys = self.take(name, column, forms)
        converted = forms.make_raw(keys, self.passed_over(len(keys)))
        status = Status.INVALID_PRIVATE_KEY if is_private else Status.INVALID_PUBLIC_KEY
        return keys if converted is None else self.accept(name, converted, status)

    def take(
        self, name: str, column: _columns.Column, keys: _native.KeyForms | None = None
    ) -> _native.Column:
        self.line_up(name, column.form)
        if not column.has_values():
            self._may_be_used = True
            return column.native
        if not column.has_strings:
            if self.named.get(name, "text") != "text":
                raise InvalidInputError(f"{name} has bytes, and encoding= is for strings")
            return column.native

        self._may_be_used = True
        encoding = self.named.get(name, "hex" if name in _ALWAYS_HEX else self._usual)
        if name == "transaction":
            encoding = encoding or "hex"
        if encoding in (None, "text") and keys is not None and keys.are_pem(column.native):
            return column.native
        may_be_text = name in _FREE and not (name == "inputs" and self._prehashed)
        if encoding is None:
            raise TypeError(
                f'{name} has strings; say what they are with encoding="hex", "base64" or "base58"'
                + (', or "text" for their UTF-8' if may_be_text else "")
                + f', or for this column alone with encoding={{"{name}": "hex"}}'
            )
        if encoding == "text" and not may_be_text:
            raise InvalidInputError(
                f"{name} cannot be text; give each column its own encoding, as in"
                f' encoding={{"{name}": "hex", ...}}'
            )
        return column.native if encoding == "text" else self._decode(name, column, encoding, keys)

    def accept(
        self, name: str, converted: Converted, status: Status | None = None
    ) -> _native.Column:
        """The items that could not be converted fail alone."""
        column, flags, why = converted
        if why is not None:
            failed = np.frombuffer(flags, np.bool_)
            why = f"{name}[{failed.argmax()}] {why}"
            self.faults.append(Fault(failed, status or _status(name), why))
        return column

    def skipped(self, length: int) -> NDArray[np.uint8] | None:
        """The status of each item that is null or malformed so far, and 0 for the others."""
        if not self.faults:
            return None
        statuses = np.zeros(length, np.uint8)
        for fault in self.faults:
            # The native half refuses a column of another length, and names it.
            if len(fault.items) in (1, length):
                statuses[np.broadcast_to(fault.items, length)] = fault.status
        return statuses

    def passed_over(self, length: int) -> NDArray[np.uint8] | None:
        """A 1 for each item that needs no more work."""
        statuses = self.skipped(length)
        return None if statuses is None else (statuses != 0).view(np.uint8)

    def first_reason(self) -> str:
        """What is wrong with the first malformed item, if there is one."""
        malformed = [fault for fault in self.faults if fault.why]
        return min(malformed, key=lambda it: int(it.items.argmax())).why if malformed else ""

    def finish(self) -> None:
        """Call it after the last column: hex that was given as bytes must not pass for them."""
        if self._usual not in (None, "text") and not self._may_be_used:
            raise InvalidInputError("every column has bytes, and encoding= is for strings")

    def _decode(
        self, name: str, column: _columns.Column, encoding: str, keys: _native.KeyForms | None
    ) -> _native.Column:
        nulls = None if column.nulls is None else column.nulls.view(np.uint8)
        if keys is None:
            decoded, flags, why = _native.decode(column.native, nulls, encoding, name in ("r", "s"))
        else:
            decoded, flags, why = keys.decode(column.native, nulls, encoding)
        if why is None:
            return decoded
        if why != (plainly := f"is not {encoding}"):
            why = f"{plainly}: it {why}"
        self.accept(name, (decoded, flags, why))
        malformed = self.faults[-1]
        if not self._is_lenient:
            raise InvalidInputError(malformed.why)
        if (malformed.items if column.nulls is None else malformed.items | column.nulls).all():
            warn(f"no item of {name} is {encoding}, so all are invalid; see encoding=")
        return decoded


def warn(why: str) -> None:
    """The warning points at the first caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(why, RuntimeWarning, stacklevel=level)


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
    if encoding not in (known := get_args(EncodingName)):
        raise InvalidInputError(f"unknown encoding {encoding!r}; known: {', '.join(known)}")
    return encoding


def _status(name: str) -> Status:
    return _STATUSES.get(name, Status.INVALID_MESSAGE)
