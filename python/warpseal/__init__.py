"""Batch signing and verification on GPUs, and on the CPU without one.

>>> engine = Engine()
>>> key = PrivateKey.generate("p256")
>>> signatures = engine.sign("ecdsa-p256", key, [b"one", b"two"])
>>> engine.verify("ecdsa-p256", key.public_key(), [b"one", b"2"], signatures)
[True, False]
"""

from . import _native, arithmetic, errors, psi, sm2_exchange
from ._client import Client
from ._columns import Items
from ._engine import Device, Engine
from ._keys import IndexedKeys, Keys, KeySet, PrivateKey, PublicKey, StoredKey, ethereum_addresses
from ._operations import CipherOptions, Operations, SignatureOptions, VerifyOptions
from ._reader import Encoding
from ._strings import decode, encode
from .errors import Error, Status

__version__ = _native.VERSION

__all__ = [
    "CipherOptions",
    "Client",
    "Device",
    "Encoding",
    "Engine",
    "Error",
    "IndexedKeys",
    "Items",
    "KeySet",
    "Keys",
    "Operations",
    "PrivateKey",
    "PublicKey",
    "SignatureOptions",
    "Status",
    "StoredKey",
    "VerifyOptions",
    "arithmetic",
    "decode",
    "encode",
    "errors",
    "ethereum_addresses",
    "psi",
    "sm2_exchange",
]
