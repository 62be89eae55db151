"""Private set intersection: a requester learns which of its items a responder has too.

>>> import warpseal
>>> party = Party(warpseal.Engine())
>>> request, secret = party.request([b"ash", b"elm", b"oak"])
>>> response = party.respond([b"oak", b"yew"], request)
>>> party.finish(secret, response).items
[b'oak']

Each side also learns how many distinct items the other has, and both are assumed to follow the
steps. The messages are those of `warpseal psi`.
"""

from dataclasses import dataclass
from typing import Any, Self

from . import _columns, _native
from ._columns import Items, Kind
from ._engine import Engine

__all__ = ["Intersection", "Party", "Secret"]


@dataclass(frozen=True)
class Intersection:
    """What a requester has learnt."""

    size: int
    items: Any
    """The common items in the requester's order and kind of column, or None if they are hidden."""
    responder_size: int


class Secret:
    """What a requester keeps until the response comes: its key for this run, and its items."""

    def __init__(self, native: _native.PsiSecret, kind: Kind) -> None:
        self._native, self._kind = native, kind

    @classmethod
    def from_bytes(cls, kept: bytes) -> Self:
        """Takes back what `danger_to_bytes` gave. The intersection will be a list."""
        return cls(_native.PsiSecret(kept), Kind.LIST)

    def danger_to_bytes(self) -> bytes:
        """To be kept from everyone else, and deleted after use."""
        return self._native.to_bytes()


class Party:
    """Takes either side of any number of intersections."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def request(self, items: Items) -> tuple[bytes, Secret]:
        """The first step. It gives the message for the responder, and what the requester keeps."""
        column = _columns.read("items", items)
        request, secret = self._native().request(column.native)
        return request, Secret(secret, column.kind)

    def respond(self, items: Items, request: bytes, *, size_only: bool = False) -> bytes:
        """The second step, which gives the message for the requester."""
        return self._native().respond(_columns.read("items", items).native, request, size_only)

    def finish(self, secret: Secret, response: bytes) -> Intersection:
        """The last step. It uses the secret up, unless it fails."""
        size, found, responder_size = self._native().finish(secret._native, response)
        items = None if found is None else _columns.values(found, secret._kind, is_ragged=True)
        return Intersection(size, items, responder_size)

    def _native(self) -> _native.PsiParty:
        return _native.PsiParty(self._engine.arithmetic("p256")._native)
