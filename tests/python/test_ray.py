"""On a local Ray."""

import os
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray
from test_ethereum import RAW, SENDERS
from test_tokens import FORGED, GOOD, SET

import warpseal.ray


def test_two_workers_verify_a_parquet_data_set(engine, tmp_path):
    rows = 8000
    secrets = np.random.default_rng(3).integers(128, size=(rows, 32), dtype=np.uint8)
    messages = [b"message %d" % row for row in range(rows)]
    table = pa.table(
        {
            "row": range(rows),
            "valid": [True] * rows,
            "message": [None if row % 100 == 7 else it for row, it in enumerate(messages)],
            "public_key": engine.public_keys("ecdsa-p256", pa.array(map(bytes, secrets))),
            "signature": engine.sign("ecdsa-p256", secrets, [b"other", *messages[1:]]),
        }
    )
    for part in range(8):
        pq.write_table(table.slice(1000 * part, 1000), tmp_path / f"{part}.parquet")

    def name_the_engine(engine, table):
        # Each waits for the other, so that one cannot take all the batches.
        (tmp_path / f".worker-{os.getpid()}").touch()
        end = time.monotonic() + 30
        while len(list(tmp_path.glob(".worker-*"))) < 2 and time.monotonic() < end:
            time.sleep(0.05)
        return pa.table({"process": [os.getpid()], "engine": [id(engine)]})

    key = warpseal.PrivateKey.generate("p256")
    [made] = engine.sign("ecdsa-p256", key, [b"a"], hash="sha384")
    ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=200 << 20)
    try:
        dataset = ray.data.read_parquet(str(tmp_path)).repartition(16).materialize()
        checked = warpseal.ray.verify(dataset, "ecdsa-p256", workers=2, batch_size=500).take_all()
        texts = ray.data.from_arrow(
            pa.table(
                {"text": ["a", "a"], "signature": [made.hex()] * 2, "hash": ["sha384", "sha256"]}
            )
        )
        encoding = {"text": "text", "signature": "hex"}
        hashed = warpseal.ray.verify(
            texts, "ecdsa-p256", key=key.public_key(), inputs="text", output="ok", encoding=encoding
        ).take_all()
        tokens = ray.data.from_arrow(pa.table({"token": GOOD + FORGED}))
        judged = warpseal.ray.verify(tokens, "jws", key=SET).take_all()
        transactions = ray.data.from_arrow(pa.table({"transaction": [*RAW, None]}))
        recovered = warpseal.ray.recover(transactions, "ecdsa-secp256k1").take_all()
        named = warpseal.ray.map_batches(dataset, name_the_engine, workers=2, batch_size=500)
        engines = {(row["process"], row["engine"]) for row in named.take_all()}
    finally:
        ray.shutdown()
    assert {row["hash"]: row["ok"] for row in hashed} == {"sha384": True, "sha256": False}
    assert {row["token"] for row in judged if row["valid"]} == {*GOOD}
    assert [row["address"] for row in recovered] == [*SENDERS, None]
    assert len(checked) == rows
    assert sorted(row["row"] for row in checked if not row["valid"]) == [0, *range(7, rows, 100)]
    assert len(engines) == len({process for process, _ in engines}) == 2
