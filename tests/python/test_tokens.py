"""The scheme jws in Python and on Ray's tables. PyJWT makes the tokens."""

import contextlib
import json
import pickle
import subprocess
import sys

import jwt
import pyarrow as pa
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from kinds import KINDS, as_list
from test_batch_jws import KEYS, OTHER, forbidding_files, jwk, token, with_header, wrappings

import warpseal.ray
from warpseal import Client, KeySet, PublicKey, Status, errors

JWKS = {"keys": [jwk(algorithm) for algorithm in KEYS]}
SET = KeySet.parse(json.dumps(JWKS))
GOOD = [token(algorithm, claims={"exp": 1}) for algorithm in KEYS]
FORGED = ["{0}.e30.{2}".format(*it.split(".")) for it in GOOD]


@pytest.mark.parametrize("convert", KINDS)
def test_all_algorithms_mix_in_one_column(engine, convert):
    for tokens in (GOOD + FORGED, [it.encode() for it in GOOD + FORGED]):
        valid = engine.verify("jws", SET, convert([None, *tokens]))
        assert as_list(valid) == [False] + [True] * len(KEYS) + [False] * len(KEYS)
    reasons = engine.explain_tokens(SET, convert([GOOD[0], None, FORGED[0]]))
    assert as_list(reasons) == ["", None, "the signature is invalid"]


def test_what_is_never_accepted(engine):
    secret = PublicKey.from_cryptography(KEYS["ES256"]).to_bytes()
    brought = token("ES256", OTHER, jwk=jwk("ES256", OTHER))
    cases = [
        (jwt.encode({}, None, "none", {"kid": "ES256"}), Status.MALFORMED_SIGNATURE, "alg none"),
        (jwt.encode({}, secret, "HS256", {"kid": "ES256"}), Status.MALFORMED_SIGNATURE, "HMAC"),
        (
            with_header('{"alg":"EdDSA","kid":"EdDSA","crit":["x"]}'),
            Status.MALFORMED_SIGNATURE,
            "crit",
        ),
        (brought, Status.INVALID_SIGNATURE, "signature is invalid"),
        (token("PS256", kid="RS256"), Status.INVALID_PUBLIC_KEY, "not that of its key"),
        (token("ES256", kid="gone"), Status.INVALID_PUBLIC_KEY, "no key has"),
        ("", Status.MALFORMED_SIGNATURE, "three parts"),
    ]
    tokens, statuses, causes = zip(*cases, strict=True)
    assert tuple(engine.diagnose("jws", SET, tokens)) == statuses
    for reason, cause in zip(engine.explain_tokens(SET, tokens), causes, strict=True):
        assert cause in reason


def test_a_call_of_many_pieces_keeps_its_order(engine):
    tokens = pa.array([GOOD[0] if index % 50_000 == 1 else "?" for index in range(150_000)])
    assert engine.verify("jws", SET, tokens).nonzero()[0].tolist() == [1, 50_001, 100_001]
    assert engine.verify("jws", SET, []) == []


def test_the_forms_of_a_set(engine):
    tokens, one = [GOOD[0], FORGED[0]], PublicKey.from_cryptography(KEYS["ES256"])
    assert SET.ids == list(KEYS)
    for keys in [
        KeySet.parse(JWKS),
        KeySet.parse(json.dumps(JWKS, indent=1).replace("\n", "\r\n").encode("utf-16")),
        KeySet.parse(one.to_pem()),
        pickle.loads(pickle.dumps(SET)),
        one,
        KEYS["ES256"].public_key(),
    ]:
        assert engine.verify("jws", keys, tokens) == [True, False]
    private = jwt.get_algorithm_by_name("ES256").to_jwk(OTHER)
    with pytest.raises(TypeError, match="not pickled"):
        pickle.dumps(KeySet.parse(private))
    with pytest.raises(errors.InvalidKeyError):
        KeySet.parse({"keys": []})


def test_a_plain_signature_is_valid_under_any_key_of_a_set_that_may_verify(engine):
    stranger, unfit = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    more = [jwk("ES256", OTHER, kid="other"), jwk("ES256", unfit, kid="unfit", use="enc")]
    keys = KeySet.parse({"keys": JWKS["keys"] + more})
    signers = [KEYS["ES256"], OTHER, stranger, unfit]
    signed = [it.sign(b"a", ec.ECDSA(hashes.SHA256())) for it in signers] + [None]
    valid = engine.verify("ecdsa-p256", keys, [b"a"] * 5, signed, signature_format="der")
    assert valid == [True, True, False, False, False]
    with pytest.raises(errors.InvalidInputError, match="no key of the set"):
        engine.verify("rsa-pss", KeySet.parse(jwk("RS256")), [b"a"], [b""])
    with pytest.raises(TypeError, match="only verifies"):
        engine.sign("ecdsa-p256", keys, [b"a"])


def test_no_shape_of_a_file_loses_what_it_says_of_a_key(engine):
    for text in forbidding_files():
        with contextlib.suppress(errors.InvalidKeyError, errors.UnsupportedError):
            assert engine.verify("jws", KeySet.parse(text), [token("ES256")]) == [False], text
    signed = [KEYS["ES256"].sign(b"a", ec.ECDSA(hashes.SHA256()))]
    for text in wrappings(json.dumps(jwk("EdDSA")) + "," + json.dumps(jwk("ES256"))):
        keys = KeySet.parse(text)
        assert engine.verify("ecdsa-p256", keys, [b"a"], signed, signature_format="der") == [True]


def test_no_other_key_answers_for_one_that_cannot_be_read(engine):
    keys = KeySet.parse({"keys": [jwk("ES256", kid="w", crv="P-192"), jwk("ES256", kid=None)]})
    assert "P-192" in engine.explain_tokens(keys, [token("ES256", kid="w")])[0]


def test_arguments_that_do_not_fit_tokens(engine, server):
    for arguments, options in [
        ((json.dumps(JWKS), GOOD), {}),
        ((SET, GOOD, GOOD), {}),
        ((SET, GOOD), {"hash": "sha256"}),
    ]:
        with pytest.raises(TypeError):
            engine.verify("jws", *arguments, **options)
    with pytest.raises(errors.InvalidInputError, match="a token is text"):
        engine.verify("jws", SET, GOOD, encoding="base64")
    with Client(server, "secret") as client, pytest.raises(errors.UnsupportedError):
        client.verify("jws", SET, GOOD)


def test_it_says_once_that_claims_are_not_judged():
    call = f"Engine('cpu').verify('jws', KeySet.parse({JWKS['keys'][0]}), [{GOOD[0]!r}])"
    program = f"from warpseal import *; print({call}, {call})"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stdout == b"[True] [True]\n" and done.stderr.count(b"claims") == 1


def test_a_table_of_tokens(engine, monkeypatch):
    monkeypatch.setattr(warpseal.ray, "map_batches", lambda table, step, **_: step(engine, table))
    tokens = [GOOD[0], FORGED[0], None]
    table = pa.table({"token": tokens, "bearer": tokens[::-1], "hash": ["x"] * 3})
    for options, due in [({}, [True, False, False]), ({"inputs": "bearer"}, [False, False, True])]:
        assert warpseal.ray.verify(table, "jws", key=SET, **options)["valid"].to_pylist() == due
    with pytest.raises(TypeError, match="KeySet"):
        warpseal.ray.verify(table, "jws")
