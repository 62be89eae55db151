"""What can fail: a whole call, or some of its items."""

from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _native

__all__ = [
    "AccessError",
    "BusyError",
    "Error",
    "ForkError",
    "InvalidExchangeError",
    "InvalidInputError",
    "InvalidKeyError",
    "ItemError",
    "NoGpuError",
    "PassphraseError",
    "RefusedError",
    "ServerConnectionError",
    "Status",
    "UnknownKeyError",
    "UnsupportedError",
]


class Status(IntEnum):
    """What became of one item."""

    OK = 0
    INVALID_SIGNATURE = 1
    MALFORMED_SIGNATURE = 2
    INVALID_PUBLIC_KEY = 3
    INVALID_PRIVATE_KEY = 4
    INVALID_DIGEST = 5
    EXPIRED = 6
    INVALID_CIPHERTEXT = 7
    INVALID_MESSAGE = 8
    SALT_TOO_LONG = 9
    CONTEXT_TOO_LONG = 10
    CONTEXT_NEEDED = 11
    CONTEXT_NOT_TAKEN = 12
    ASSOCIATED_DATA_NOT_TAKEN = 13
    KEY_EXHAUSTED = 14
    INVALID_POINT = 16
    INVALID_SCALAR = 17
    INVALID_FIELD_ELEMENT = 18
    NOT_INVERTIBLE = 19
    CONFIRMATION_FAILED = 20
    FAILED = 254
    NULL = 255
    """An argument's item is null, and so is the result. That is no failure."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return cls(254) if isinstance(value, int | np.integer) else None


class Error(Exception):
    """The base of Warpseal's exceptions. No message holds a secret."""


class InvalidInputError(Error, ValueError):
    """A name is unknown, or the arguments do not fit together."""


class InvalidKeyError(Error, ValueError):
    """A key cannot be read, or is not valid."""


class PassphraseError(InvalidKeyError):
    """A key is encrypted, and the passphrase is missing or wrong."""


class InvalidExchangeError(Error, ValueError):
    """A step of a two-party protocol got what is damaged, used up, or from another run."""


class UnsupportedError(Error):
    """The call is well formed, but not offered."""


class NoGpuError(Error):
    """A GPU was demanded, and none is in service."""


class ForkError(Error):
    """A forked child cannot use what its parent had opened."""


class ServerConnectionError(Error, ConnectionError):
    """The server cannot be reached, or does not speak the protocol."""


class RefusedError(Error):
    """The server refused. `code` names the kind of reason, such as "over_quota"."""

    def __init__(self, message: str, code: str = "other") -> None:
        super().__init__(message)
        self.code = code


class AccessError(RefusedError):
    """The token is not accepted, or has no right to this."""


class UnknownKeyError(RefusedError):
    """The server has no key of that name and version."""


class BusyError(RefusedError):
    """The server stayed overloaded, unavailable or over the quota. Try again later."""


class ItemError(Error, ValueError):
    """Some items failed, and the others were computed.

    `statuses` has each item's `Status`. `values` is what the call would have returned. A failed
    item is None there, null in Arrow, and zeros in a two-dimensional array.
    """

    def __init__(self, statuses: NDArray[np.uint8], values: Any, hint: str = "") -> None:
        failed = np.flatnonzero((statuses != 0) & (statuses != int(Status.NULL)))
        cause = _native.status_text(statuses[failed[0]])
        summary = f"{len(failed)} of {len(statuses)} failed; item {failed[0]}: {cause}"
        super().__init__(f"{summary}; {hint}" if hint else summary)
        self._hint = hint
        self.statuses = statuses
        self.values = values

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.statuses, self.values, self._hint)
