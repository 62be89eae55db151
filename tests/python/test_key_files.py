"""A key file's restrictions hold in Python too."""

import json
import pickle

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from warpseal import Engine, PrivateKey, PublicKey, errors


def test_a_jwks_algorithm_holds_also_after_pickling(engine: Engine) -> None:
    theirs = rsa.generate_private_key(65537, 2048)
    encryption = serialization.BestAvailableEncryption(b"sesame")
    file = pkcs12.serialize_key_and_certificates(b"name", theirs, None, None, encryption)
    jwk = json.loads(PrivateKey.parse(file, "sesame").public_key().to_jwk())
    key = PublicKey.parse(json.dumps(jwk | {"alg": "PS384"}))
    masks = padding.MGF1(hashes.SHA384())
    signatures = [theirs.sign(b"m", padding.PSS(masks, salt), hashes.SHA384()) for salt in (48, 20)]

    for own in (key, pickle.loads(pickle.dumps(key))):
        assert engine.verify("rsa-pss", own, [b"m"] * 2, signatures) == [True, False]
        with pytest.raises(errors.InvalidInputError, match="hash sha384"):
            engine.verify("rsa-pss", own, [b"m"] * 2, signatures, hash="sha256")
        with pytest.raises(errors.InvalidInputError, match="restricted to rsa-pss"):
            engine.verify("rsa-pkcs1", own, [b"m"] * 2, signatures)
