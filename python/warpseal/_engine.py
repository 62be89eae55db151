"""The engine in this process."""

import os
import warnings
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from . import _keys, _native, _results
from ._call import Call
from ._columns import Items, Like
from ._keys import Key, KeySet
from ._operations import Operations
from ._reader import Encoding, Reader
from .arithmetic import Arithmetic
from .errors import ForkError, InvalidInputError

Backend: TypeAlias = Literal["auto", "gpu", "cpu"]

_FORKED = (
    "this process was forked from one that had opened the GPU, and CUDA does not survive a fork;"
    ' start workers with multiprocessing.get_context("spawn"), or make no Engine before the fork'
)

# The process that first opened a GPU. A forked child inherits it.
_gpu_owner: int | None = None


@dataclass(frozen=True)
class Device:
    """A GPU that an engine has opened."""

    index: int
    name: str
    memory: int
    """In bytes."""
    items: int
    """How many it has computed."""
    failure: str | None
    """Why it is out of service, if it is."""


class Engine(Operations):
    """Computes on the CPU and on every visible GPU, chosen by a call's size and the load.

    Make one for the process. Any number of threads may call it, and their small calls merge into
    common launches. In another process, forked or by a pickle, it starts anew with its settings.

    The backend "gpu" never falls back to the CPU. Every result from a GPU is checked before it is
    returned. `verify_signatures` also verifies each signature in full, at about half the rate.
    """

    def __init__(
        self,
        backend: Backend = "auto",
        *,
        cpu_threads: int | None = None,
        verify_signatures: bool = False,
    ) -> None:
        self._settings = (backend, cpu_threads, verify_signatures)
        self._start()

    def public_keys(self, scheme: str, private_keys: Like, *, encoding: Encoding = None) -> Like:
        """The raw public key of each raw private one."""
        call = Call("pubkey", scheme, reader=Reader(encoding))
        call.own_keys = call.reader.read_keys("private_keys", private_keys, scheme, is_private=True)
        return self._values(call)

    def explain_tokens(self, key: KeySet | Key, tokens: Items) -> Any:
        """Why `verify("jws", key, tokens)` finds each token invalid, as a string.

        It is empty for a valid token, and null for a null.
        """
        call = Call("verify", "jws")
        results = self._verify_tokens(call, key, tokens, {}, explains=True)
        return _results.strings(results.all_done(), call.reader.form, "error")

    def arithmetic(self, group: str) -> Arithmetic:
        """Batch arithmetic on a curve such as "p256", or on "edwards25519"."""
        return Arithmetic(self._here().arithmetic(group))

    def prepare(self, scheme: str) -> None:
        """Builds a scheme's tables and times both tiers, which otherwise slows the first calls."""
        self._here().prepare(scheme)

    def register(self, key: Key) -> None:
        """Has each GPU build a table for a key that will verify many signatures."""
        self._here().register(_keys.native_key(key))

    def devices(self) -> list[Device]:
        """The GPUs that it opened, in service or not."""
        return [Device(*facts) for facts in self._here().devices()]

    def why_no_gpu(self) -> str | None:
        """Why no GPU is in service, if none is."""
        why = self._here().why_no_gpu()
        return _FORKED if self._has_lost_gpu else why

    def _run(self, call: Call) -> _native.Results:
        if call.key_version is not None:
            raise InvalidInputError("key_version is for a server's keys, through a Client")
        return self._here().run(call, [_keys.native_key(key) for key in call.keys])

    def _run_tokens(self, keys: Any, tokens: _native.Column, explains: bool) -> _native.Results:
        return self._here().verify_tokens(_keys.native_set(keys), tokens, explains)

    def _here(self) -> _native.Engine:
        if self._process != os.getpid():
            self._start()
        return self._native

    def _start(self) -> None:
        global _gpu_owner
        backend, cpu_threads, verify_signatures = self._settings
        self._has_lost_gpu = backend.lower() != "cpu" and _gpu_owner not in (None, os.getpid())
        if self._has_lost_gpu:
            if backend.lower() == "gpu":
                raise ForkError(_FORKED)
            warnings.warn(f"Warpseal uses only the CPU: {_FORKED}", RuntimeWarning, stacklevel=3)
            backend = "cpu"
        self._native = _native.Engine(backend, cpu_threads, verify_signatures)
        self._process = os.getpid()
        if self._native.devices():
            _gpu_owner = self._process

    def __getstate__(self) -> dict[str, Any]:
        return {"_settings": self._settings, "_process": None}
