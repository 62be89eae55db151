"""Batch arithmetic, set intersection and SM2's key exchange."""

import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from warpseal import PrivateKey, Status, errors, psi, sm2_exchange

PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1


def integers(*values):
    return [value.to_bytes(32) for value in values]


def test_arithmetic_agrees_with_integers_and_public_keys(engine):
    curve = engine.arithmetic("P-256")
    a, b = curve.field_elements(integers(2, PRIME - 5)), curve.field_elements(integers(7))
    due = integers(pow(14, -1, PRIME), pow(-35, -1, PRIME))
    assert curve.field_invert(curve.field_multiply(a, b)).read() == due

    scalars = np.frombuffer(b"".join(integers(3, 5)), np.uint8).reshape(2, 32)
    points = curve.points(engine.public_keys("ecdsa-p256", scalars))
    sums = curve.add(
        curve.multiply(curve.scalars(integers(10)), points),
        curve.multiply_base_vartime(curve.scalars(scalars)),
    )
    assert sums.read().tobytes() == b"".join(engine.public_keys("ecdsa-p256", integers(33, 55)))


def test_a_bad_item_is_reported_when_its_vector_is_read(engine):
    curve = engine.arithmetic("p256")
    doubled = curve.double(curve.multiply_base(curve.scalars(pa.array(integers(1, PRIME)))))
    with pytest.raises(errors.ItemError) as caught:
        doubled.read()
    assert list(caught.value.statuses) == [Status.OK, Status.INVALID_SCALAR]
    assert caught.value.values.tolist() == [*engine.public_keys("ecdsa-p256", integers(2)), None]
    with pytest.raises(TypeError, match="does not take"):
        curve.multiply(doubled, doubled)


def test_hashing_gives_the_points_of_rfc_9380(engine):
    curve, tag = engine.arithmetic("p256"), b"QUUX-V01-CS02-with-P256_XMD:SHA-256_SSWU_"
    assert (
        curve.hash_to_curve(tag + b"RO_", [b"abc"]).read()[0].hex().startswith("040bb8b87485551a")
    )
    assert (
        curve.encode_to_curve(tag + b"NU_", [b"abc"]).read()[0].hex().startswith("04fc3f5d734e8d")
    )


def test_an_intersection_with_the_command_line(engine, build, tmp_path):
    party = psi.Party(engine)
    request, secret = party.request(pa.array(["oak", "ash", "elm", "oak"]))
    (tmp_path / "request").write_bytes(request)
    (tmp_path / "set").write_text("elm\noak\nyew\n")
    arguments = "psi respond set --request request -o response"
    subprocess.run([build / "warpseal", *arguments.split()], cwd=tmp_path, check=True)

    kept = psi.Secret.from_bytes(secret.danger_to_bytes())
    hidden = party.finish(kept, party.respond([b"ash"], request, size_only=True))
    assert hidden == psi.Intersection(1, None, 1)
    response = (tmp_path / "response").read_bytes()
    assert party.finish(secret, response).items.to_pylist() == ["oak", "elm"]
    with pytest.raises(errors.InvalidExchangeError, match="used up"):
        party.finish(secret, response)


OURS = ["A@Example.org", "Oak", ' "cafe\u0301" ', " ", "elm", "a@example.org"]
THEIRS = ["a@example.org ", "oak", "caf\u00e9", "", "elm"]


def intersect(engine, ours, theirs, **options):
    party = psi.Party(engine)
    request, secret = party.request(ours, **options)
    return party.finish(secret, party.respond(theirs, request)).items


@pytest.mark.parametrize(
    "convert", [list, lambda it: np.array(it, object), pa.array, pd.Series, pl.Series]
)
def test_strings_are_compared_as_text_and_come_back_as_they_were_given(engine, convert):
    common = intersect(engine, convert(OURS), convert(THEIRS))
    assert isinstance(common, pa.Array if convert is pa.array else type(convert(OURS)))
    assert pa.array(common).to_pylist() == [OURS[0], OURS[2], "elm"]


def test_the_request_alone_decides_how_items_are_compared(engine):
    ours, theirs = ([item.encode() for item in items] for items in (OURS, THEIRS))
    assert intersect(engine, ours, THEIRS) == [b"elm"]
    assert intersect(engine, OURS, THEIRS, exact=True) == ["elm"]
    assert intersect(engine, OURS, theirs) == [OURS[0], OURS[2], "elm"]
    assert intersect(engine, ours, theirs, exact=False) == [ours[0], ours[2], b"elm"]
    assert intersect(engine, ["0xFF20", "41"], [b"\xff ", b"A "], encoding="hex") == [b"\xff "]
    with pytest.raises(errors.InvalidInputError, match="item 2 of the set is not UTF-8"):
        intersect(engine, OURS, [b"elm", b"caf\xe9"])


def test_the_common_items_of_a_series_keep_their_labels(engine):
    common = intersect(engine, pd.Series(OURS, list("fedcba")), THEIRS)
    assert common.to_dict() == {"f": OURS[0], "d": OURS[2], "b": "elm"}
    assert intersect(engine, pd.Series(OURS), []).to_dict() == {}


def test_one_failed_key_exchange_leaves_the_others(engine):
    a, b = PrivateKey.generate("sm2"), PrivateKey.generate("sm2")
    initiator = sm2_exchange.Party(engine, a, b"A").initiate(3)
    as_a = sm2_exchange.Peers([b"A", b"not A", b"A"], a.public_key())
    points = np.frombuffer(b"".join(initiator.points), np.uint8).reshape(3, -1)
    responder = sm2_exchange.Party(engine, b).respond(as_a, points, 16)
    as_b = sm2_exchange.Peers(sm2_exchange.DEFAULT_ID, b.public_key())
    agreed = initiator.finish(as_b, responder.points, responder.confirmations, 16)
    assert list(agreed.statuses) == [0, Status.CONFIRMATION_FAILED, 0]
    with pytest.raises(errors.ItemError) as caught:
        responder.finish(agreed.confirmations)
    first, _, last = map(bytes, caught.value.values)
    assert agreed.keys.tolist() == [first, None, last] and first != last
    with pytest.raises(errors.InvalidExchangeError, match="over"):
        responder.finish(agreed.confirmations)
