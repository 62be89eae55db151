"""SM2 key exchange with confirmation (GB/T 32918.3), for many exchanges at once.

>>> import warpseal
>>> engine = warpseal.Engine()
>>> a, b = warpseal.PrivateKey.generate("sm2"), warpseal.PrivateKey.generate("sm2")
>>> initiator = Party(engine, a, b"A").initiate(3)
>>> responder = Party(engine, b, b"B").respond(Peers(b"A", a.public_key()), initiator.points, 16)
>>> peers = Peers(b"B", b.public_key())
>>> agreed = initiator.finish(peers, responder.points, responder.confirmations, 16)
>>> responder.finish(agreed.confirmations) == agreed.keys
True

Failed exchanges raise only in the responder's `finish`, whose `errors.ItemError` holds the other
keys. Before that, `statuses` tells of them, and their confirmations are zeros, to be sent along.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _keys, _native, _reader, _results
from ._columns import Items
from ._engine import Engine
from ._keys import PrivateKey, PublicKey
from ._reader import Encoding, Reader
from ._results import Form, Kind
from .errors import Status

__all__ = ["DEFAULT_ID", "Agreed", "Initiator", "Party", "Peers", "Responder"]

DEFAULT_ID = b"1234567812345678"


@dataclass(frozen=True)
class Peers:
    """The other sides' ids and long-term keys: one for all exchanges, or one for each."""

    ids: bytes | Items
    public_keys: PublicKey | Items

    def _read(self, reader: Reader) -> tuple[_native.Column, _native.Column]:
        keys = self.public_keys
        raw = reader.read("public_keys", [keys.to_bytes()] if isinstance(keys, PublicKey) else keys)
        return reader.read_one_or_each("ids", self.ids), raw


@dataclass(frozen=True)
class Agreed:
    """What an initiator has in the end. Where the status is not zero, the key is None or null."""

    keys: Any
    confirmations: Any
    statuses: NDArray[np.uint8]

    def __repr__(self) -> str:
        return f"Agreed({len(self.statuses)} exchanges)"


class Initiator:
    """Exchanges that this side has begun. Send `points`."""

    def __init__(self, native: _native.Initiator, points: list[bytes]) -> None:
        self._native = native
        self.points = points

    def finish(
        self,
        peers: Peers,
        points: Items,
        confirmations: Items,
        key_length: int,
        *,
        encoding: Encoding = None,
    ) -> Agreed:
        """Takes the responders' answers. It works once; send the result's `confirmations`."""
        reader = Reader(encoding)
        column, theirs = reader.read("points", points), reader.read("confirmations", confirmations)
        others = peers._read(reader)
        reader.finish()
        keys, own = self._native.finish(others, column, theirs, key_length)
        # A row of zeros could be taken for a key.
        statuses = _results.statuses(keys, reader.form)
        found = _results.values_or_nulls(keys, reader.form, is_ragged=bool(statuses.any()))
        return Agreed(found, _results.values(own.all_done(), reader.form), statuses)


class Responder:
    """Exchanges that this side has answered. Send `points` and `confirmations`."""

    def __init__(
        self,
        native: _native.Responder,
        points: Any,
        confirmations: Any,
        statuses: NDArray[np.uint8],
    ) -> None:
        self._native = native
        self._nulls = statuses == int(Status.NULL)
        self.points = points
        self.confirmations = confirmations
        self.statuses = statuses

    def finish(self, confirmations: Items, *, encoding: Encoding = None) -> Any:
        """Takes the initiators' confirmations, and gives the keys. It works once."""
        column, form = _reader.read("confirmations", confirmations, encoding)
        if self._nulls.any():
            form = replace(form, nulls=(*form.nulls, self._nulls))
        return _results.values(self._native.finish(column), form)


class Party:
    """One side of any number of exchanges: a long-term SM2 key and an id."""

    def __init__(self, engine: Engine, key: PrivateKey, id: bytes = DEFAULT_ID) -> None:
        self._native = _native.Sm2Party(engine.arithmetic("sm2")._native, _keys.native_key(key), id)

    def initiate(self, count: int) -> Initiator:
        """Begins `count` exchanges."""
        initiator, points = self._native.initiate(count)
        return Initiator(initiator, _results.values(points, Form(Kind.LIST)))

    def respond(
        self, peers: Peers, points: Items, key_length: int, *, encoding: Encoding = None
    ) -> Responder:
        """Answers an exchange for each of the initiators' points."""
        reader = Reader(encoding)
        column, others = reader.read("points", points), peers._read(reader)
        reader.finish()
        responder, own, made = self._native.respond(others, column, key_length)
        sent = (_results.values(results, reader.form) for results in (own, made.all_done()))
        return Responder(responder, next(sent), next(sent), _results.statuses(made, reader.form))
