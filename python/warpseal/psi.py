"""Private set intersection: a requester learns which of its items a responder has too.

>>> import warpseal
>>> party = Party(warpseal.Engine())
>>> request, secret = party.request(["Ash@Example.org", "elm@example.org"])
>>> response = party.respond(["ash@example.org ", "yew@example.org"], request)
>>> party.finish(secret, response).items
['Ash@Example.org']

Each side also learns how many distinct items the other has, and both are assumed to follow the
steps. The messages are those of `warpseal psi`.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

from . import _columns, _native, _results
from ._columns import Items
from ._engine import Engine
from ._reader import Encoding, Reader
from ._results import Form, Kind

__all__ = ["Intersection", "Party", "Secret"]


@dataclass(frozen=True)
class Intersection:
    """What a requester has learnt."""

    size: int
    items: Any
    """The common items as the requester first gave each, in its order and kind of column, or None
    if they are hidden. A Series keeps the labels of those items."""
    responder_size: int


class Secret:
    """What a requester keeps until the response comes: its key for this run, and its items."""

    def __init__(self, native: _native.PsiSecret, form: Form, is_text: bool) -> None:
        self._native, self._form, self._is_text = native, form, is_text

    @classmethod
    def from_bytes(cls, kept: bytes) -> Self:
        """Takes back what `danger_to_bytes` gave. The intersection will be a list of bytes."""
        return cls(_native.PsiSecret(kept), Form(Kind.LIST), False)

    def danger_to_bytes(self) -> bytes:
        """To be kept from everyone else, and deleted after use."""
        return self._native.to_bytes()


class Party:
    """Takes either side of any number of intersections."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def request(
        self, items: Items, *, exact: bool | None = None, encoding: Encoding = None
    ) -> tuple[bytes, Secret]:
        """The first step. It gives the message for the responder, and what the requester keeps.

        Both sides compare bytes as they are. They compare strings without the quotes and spaces
        around them, in Unicode's NFC, and e-mail addresses in lower case. `exact` chooses the one
        rule or the other for either. Strings are text, unless `encoding` makes bytes of them.
        """
        column, form, is_text = _read(items, encoding)
        request, secret = self._native().request(column, not is_text if exact is None else exact)
        return request, Secret(secret, form, is_text)

    def respond(
        self, items: Items, request: bytes, *, size_only: bool = False, encoding: Encoding = None
    ) -> bytes:
        """The second step, which gives the message for the requester, by the request's rule."""
        return self._native().respond(_read(items, encoding)[0], request, size_only)

    def finish(self, secret: Secret, response: bytes) -> Intersection:
        """The last step. It uses the secret up, unless it fails."""
        size, found, responder_size = self._native().finish(secret._native, response)
        if found is None:
            return Intersection(size, None, responder_size)
        (common, indices), form = found, secret._form
        if form.index is not None:
            form = replace(form, index=form.index.take(indices))
        if secret._is_text:
            return Intersection(size, _results.strings(common, form), responder_size)
        return Intersection(size, _results.values(common, form, is_ragged=True), responder_size)

    def _native(self) -> _native.PsiParty:
        return _native.PsiParty(self._engine.arithmetic("p256")._native)


def _read(items: Items, encoding: Encoding) -> tuple[_native.Column, Form, bool]:
    """Leaves nulls out. Also tells whether the items are text."""
    column, reader = _columns.load("items", items, needs_order=False), Reader(encoding or "text")
    native = reader.take("items", column)
    reader.finish()
    form, is_text = reader.form, column.has_strings and native is column.native
    if column.nulls is not None:
        native = native.without(column.nulls.view("uint8"))
        form = replace(
            form, index=None if form.index is None else form.index[~column.nulls], nulls=()
        )
    return native, form, is_text
