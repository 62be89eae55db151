"""The operations that an engine and a client share."""

import functools
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _columns, _native, _results
from ._call import Call
from ._columns import ArrowArray, ArrowStream, Items, Like
from ._keys import Keys, KeySet
from ._reader import Encoding, Reader
from .errors import InvalidInputError, ItemError, Status, UnsupportedError

Integers: TypeAlias = Items | Sequence[int]


class SignatureOptions(TypedDict, total=False):
    """The keyword arguments of `sign`."""

    encoding: Encoding
    """What strings are: "hex", "base64", "base58" or "text", or a dict with one for each argument."""
    prehashed: bool
    """The inputs are digests, or for ML-DSA mu, and not messages."""
    hash: str
    """Such as "sha384", if not a stored key's default or else the scheme's usual one."""
    signature_format: Literal["fixed", "der", "recoverable", "eip2098"]
    """The default is r then s, each of the curve's width. "recoverable" adds the recovery id, and
    "eip2098" has it in the top bit of s."""
    deterministic: bool
    """Equal inputs give equal signatures, by RFC 6979 for ECDSA."""
    low_s: bool
    """ECDSA gives, or accepts, only the lower of s and n - s."""
    context: bytes | Items
    """Of ML-DSA, Ed25519ph and Ed25519ctx: one for all items, or one for each."""
    sm2_id: bytes | Items
    """The signer's SM2 user id: one for all items, or one for each."""
    salt_length: int | Literal["digest", "max"]
    """Of PSS. By default signing takes the digest's length, and verifying accepts any."""
    mgf1_hash: str
    """Of PSS, if it differs from `hash`."""
    ed25519_rule: Literal["strict", "cofactorless"]
    """The second also accepts a key or an R of small order, under which anyone can sign."""
    key_version: ArrayLike
    """Of a server's key: one for all items, or one for each. 0 names none."""


class VerifyOptions(SignatureOptions, total=False):
    """Those of `verify` and `recover`, which also take signatures in parts."""

    r: Integers
    """With `s`, in place of `signatures`: integers, big-endian bytes, or hex of any length."""
    s: Integers
    v: Integers
    """Ethereum's 0, 1, 27, 28 or EIP-155's: integers, or strings in decimal or with 0x."""
    recovery_id: Integers
    """In place of `v`, and also 2 or 3."""


class CipherOptions(TypedDict, total=False):
    """The keyword arguments of `encrypt` and `decrypt`."""

    encoding: Encoding
    """What strings are: "hex", "base64", "base58" or "text", or a dict with one for each argument."""
    ciphertext_format: Literal["c1c3c2", "c1c2c3", "bare-c1c3c2", "bare-c1c2c3", "der"]
    """Of SM2. The default is "c1c3c2"."""
    hash: str
    """Of OAEP. The default is "sha256"."""
    mgf1_hash: str
    """Of OAEP, if it differs from `hash`."""
    oaep_label: bytes | Items
    """One for all items, or one for each."""
    context: bytes | Items
    """From which a derived key makes an item's own: one for all items, or one for each."""
    associated_data: bytes | Items
    """What a symmetric key binds a ciphertext to: one for all items, or one for each."""
    key_version: ArrayLike
    """Of a server's key: one for all items, or one for each. 0 names none."""


class HmacOptions(TypedDict, total=False):
    """The keyword arguments of `hmac` and `verify_hmac`."""

    encoding: Encoding
    """What strings are: "hex", "base64", "base58" or "text", or a dict with one for each argument."""
    hash: str
    """SHA-1, SHA-2 or SHA-3. The default is "sha256"."""
    key_version: ArrayLike
    """One for all items, or one for each. 0 names none."""


# The fields of `warpseal batch` that operations write, which name the columns of relations.
_WRITTEN = {
    "sign": "signature",
    "recover": "public_key",
    "pubkey": "public_key",
    "agree": "shared_secret",
    "hmac": "hmac",
    "encrypt": "ciphertext",
    "decrypt": "plaintext",
    "decapsulate": "shared_secret",
}


@functools.cache
def _log_once(message: str) -> None:
    """Invalid signatures are an everyday event, and must not flood a log."""
    logging.getLogger("warpseal").warning("%s", message)


class Operations(ABC):
    """Each call takes a list, a NumPy array, an Arrow column, a Series or a relation of DuckDB, and
    returns the like. A null gives a null, or as a verdict False.

    `key` is one key, a list with a key for each item, `IndexedKeys`, or a column of raw keys. If
    any item fails, `errors.ItemError` is raised, which holds the results of the others. A column of
    strings needs `encoding`.
    """

    # Whether a list of strings as `key` is one of names, rather than of encoded keys.
    _knows_names = False

    def sign(
        self, scheme: str, key: Keys, inputs: Like, **options: Unpack[SignatureOptions]
    ) -> Like:
        """The signature of each message, or with `prehashed=True` of each digest."""
        call = Call.begin("sign", scheme, options)
        call.inputs = call.column("inputs", inputs)
        call.take_keys(key, self._knows_names)
        call.take_options(options, SignatureOptions)
        call.is_ragged = str(call.signature_format).lower() == "der"
        return self._values(call)

    @overload
    def verify(
        self,
        scheme: str,
        key: Keys | KeySet,
        inputs: Sequence[bytes] | Sequence[str],
        signatures: Items | None = None,
        **options: Unpack[VerifyOptions],
    ) -> list[bool]: ...
    @overload
    def verify(
        self,
        scheme: str,
        key: Keys | KeySet,
        inputs: NDArray[Any],
        signatures: Items | None = None,
        **options: Unpack[VerifyOptions],
    ) -> NDArray[np.bool_]: ...
    @overload
    def verify(
        self,
        scheme: str,
        key: Keys | KeySet,
        inputs: ArrowArray | ArrowStream,
        signatures: Items | None = None,
        **options: Unpack[VerifyOptions],
    ) -> Any: ...
    def verify(
        self,
        scheme: str,
        key: Keys | KeySet,
        inputs: Items,
        signatures: Items | None = None,
        **options: Unpack[VerifyOptions],
    ) -> Any:
        """Whether each signature is valid. One with a malformed or null part is not.

        `key` may be a `KeySet`. With the scheme "jws", `inputs` are compact tokens, of which only
        the signatures are judged, and not the claims.
        """
        statuses, call = self._verify(scheme, key, inputs, signatures, options)
        return _results.verdicts(statuses == 0, call.reader.form)

    def diagnose(
        self,
        scheme: str,
        key: Keys | KeySet,
        inputs: Items,
        signatures: Items | None = None,
        **options: Unpack[VerifyOptions],
    ) -> Any:
        """What is wrong with each signature, as a `Status`: zero where nothing is.

        The result is a NumPy array, or for a Series or a relation the like.
        """
        statuses, call = self._verify(scheme, key, inputs, signatures, options)
        return call.reader.form.series(statuses, "status")

    def recover(
        self,
        scheme: str,
        inputs: Items | None = None,
        signatures: Items | None = None,
        *,
        transaction: Items | None = None,
        **options: Unpack[VerifyOptions],
    ) -> Any:
        """The uncompressed key that made each signature, which is r, s and the recovery id.

        Nearly every signature gives some key, so compare it with the one that you expect. Messages
        need `hash`, such as "eip191" for Ethereum's personal_sign, or "keccak256". A column of raw
        signed Ethereum transactions, as `transaction`, needs nothing else.
        """
        call = Call.begin("recover", scheme, options)
        if transaction is None and inputs is None:
            raise TypeError("recover() takes inputs and their signatures, or transaction=")
        if transaction is None:
            call.inputs = call.column("inputs", inputs)
            call.take_options(options, VerifyOptions)
            call.take_signatures(signatures, options)
            return self._values(call)
        others = [inputs, signatures, *map(options.get, ("r", "s", "v", "recovery_id"))]
        if any(it is not None for it in others):
            raise TypeError("a transaction has its own input and signature; pass it alone")
        call.take_options(options, VerifyOptions)
        call.take_transactions(transaction)
        return self._values(call)

    def agree(
        self,
        scheme: str,
        key: Keys,
        peers: Like,
        *,
        encoding: Encoding = None,
        key_version: ArrayLike | None = None,
    ) -> Like:
        """The secret that is shared with each raw public key."""
        call = Call("agree", scheme, reader=Reader(encoding))
        call.peers = call.reader.read_keys("peers", peers, scheme, is_private=False)
        call.take_keys(key, self._knows_names)
        call.take_options({"key_version": key_version}, CipherOptions)
        return self._values(call)

    def encrypt(
        self, scheme: str, key: Keys, plaintexts: Like, **options: Unpack[CipherOptions]
    ) -> Like:
        """The ciphertext of each plaintext, by "sm2" or "rsa-oaep".

        A server also has symmetric keys, whose scheme is their type, such as "aes256-gcm96".
        """
        return self._values(self._cipher("encrypt", scheme, key, "plaintexts", plaintexts, options))

    def decrypt(
        self, scheme: str, key: Keys, ciphertexts: Like, **options: Unpack[CipherOptions]
    ) -> Like:
        """The plaintext of each ciphertext."""
        call = self._cipher("decrypt", scheme, key, "ciphertexts", ciphertexts, options)
        return self._values(call)

    def encapsulate(
        self,
        scheme: str,
        key: Keys,
        count: int | None = None,
        *,
        encoding: Encoding = None,
        key_version: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """New secrets by ML-KEM, as a column of ciphertexts and one of the secrets.

        There is one for each key of a list or a column, or `count` of them under one key.
        """
        call = Call("encapsulate", scheme, reader=Reader(encoding))
        call.take_keys(key, self._knows_names)
        if call.own_keys is None and call.key_indices is None:
            call.key_indices = np.zeros(1 if count is None else count, np.uint32)
        elif count is not None:
            raise InvalidInputError("count goes with one key; a column of keys has its own length")
        call.take_options({"key_version": key_version}, CipherOptions)
        results, form = self._execute(call), call.reader.form
        ciphertexts, secrets = results.split_encapsulations()
        both = (
            _results.values_or_nulls(ciphertexts, form, "ciphertext"),
            _results.values_or_nulls(secrets, form, "shared_secret"),
        )
        if _results.any_failed(statuses := _results.statuses(results, form)):
            raise ItemError(statuses, both, call.reader.first_reason())
        return both

    def decapsulate(
        self,
        scheme: str,
        key: Keys,
        ciphertexts: Like,
        *,
        encoding: Encoding = None,
        key_version: ArrayLike | None = None,
    ) -> Like:
        """The secret of each ciphertext. A damaged one gives an unrelated secret, and no error."""
        call = Call("decapsulate", scheme, reader=Reader(encoding))
        call.texts = call.column("ciphertexts", ciphertexts)
        call.take_keys(key, self._knows_names)
        call.take_options({"key_version": key_version}, CipherOptions)
        return self._values(call)

    @abstractmethod
    def _run(self, call: Call) -> _native.Results: ...

    def _execute(self, call: Call) -> _native.Results:
        call.reader.finish()
        call.skip_faults()
        results = self._run(call)
        return results if call.skipped is None else results.spread(call.skipped)

    def _values(self, call: Call) -> Any:
        results, form, name = self._execute(call), call.reader.form, _WRITTEN[call.operation]
        values = _results.values_or_nulls(results, form, name, is_ragged=call.is_ragged)
        if _results.any_failed(statuses := _results.statuses(results, form)):
            raise ItemError(statuses, values, call.reader.first_reason() or call.assumptions())
        return values

    def _cipher(
        self,
        operation: str,
        scheme: str,
        key: Keys,
        name: str,
        texts: Any,
        options: Mapping[str, Any],
    ) -> Call:
        call = Call.begin(operation, scheme, options)
        call.texts = call.column(name, texts)
        call.take_keys(key, self._knows_names)
        call.take_options(options, CipherOptions)
        call.is_ragged = True
        return call

    def _verify(
        self,
        scheme: str,
        key: Keys | KeySet,
        inputs: Items,
        signatures: Items | None,
        options: Mapping[str, Any],
    ) -> tuple[NDArray[np.uint8], Call]:
        call = Call.begin("verify", scheme, options)
        if scheme.lower() == "jws":
            if signatures is not None:
                raise TypeError("a token has its own signature; pass the tokens alone")
            results = self._verify_tokens(call, key, inputs, options, explains=False)
            statuses = _results.statuses(results)
        else:
            call.inputs = call.column("inputs", inputs)
            if not isinstance(key, KeySet):
                call.take_keys(key, self._knows_names)
            call.take_options(options, VerifyOptions)
            call.take_signatures(signatures, options)
            if isinstance(key, KeySet):
                statuses = self._verify_under_any(call, key)
            else:
                statuses = _results.statuses(self._execute(call))
        form = call.reader.form
        # These say nothing of a signature, so False would be a guess.
        if ((statuses == int(Status.FAILED)) | (statuses == int(Status.EXPIRED))).any():
            raise ItemError(statuses, _results.verdicts(statuses == 0, form))
        could_fit = (Status.INVALID_SIGNATURE, Status.MALFORMED_SIGNATURE)
        is_any_wrong = statuses.any() and any((statuses == int(it)).any() for it in could_fit)
        if is_any_wrong and call.signatures is not None and (assumptions := call.assumptions()):
            _log_once(f"a signature of {scheme} is invalid: {assumptions}")
        return statuses, call

    def _verify_under_any(self, call: Call, keys: KeySet) -> NDArray[np.uint8]:
        if self._knows_names:
            raise UnsupportedError("a server does not verify under a KeySet; use an Engine")
        found, refusal = [], InvalidInputError(f"no key of the set may verify by {call.scheme}")
        for key in keys.keys_for(call.scheme):
            call.keys = [key]
            try:
                found.append(_results.statuses(self._execute(call)))
            except InvalidInputError as error:
                # The key's restrictions may rule these options out, and another key's may not.
                refusal = error
        if not found:
            raise refusal
        best, worst = np.min(found, axis=0), np.max(found, axis=0)
        return np.where((best != 0) & (worst == int(Status.FAILED)), worst, best)

    def _verify_tokens(
        self, call: Call, keys: Any, tokens: Items, options: Mapping[str, Any], *, explains: bool
    ) -> _native.Results:
        for name, value in options.items():
            if value is not None and name != "encoding":
                raise TypeError(f"jws has no option {name!r}, since the key decides the algorithm")
        if options.get("encoding") not in (None, "text", {}) and call.reader.named != {
            "inputs": "text"
        }:
            raise InvalidInputError("a token is text; leave encoding= out")
        column = _columns.load("inputs", tokens)
        call.reader.line_up("inputs", column.form)
        results = self._run_tokens(keys, column.native, explains)
        _log_once("jws judges signatures only: claims such as exp, aud and iss are not checked")
        skipped = call.reader.skipped(len(results))
        return results if skipped is None else results.blanked(skipped)

    def _run_tokens(self, keys: Any, tokens: _native.Column, explains: bool) -> _native.Results:
        raise UnsupportedError("a server does not verify tokens; use an Engine")
