"""The programs in examples/."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import warpseal

ROOT = Path(__file__).parents[2]


def script(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300, check=False)


def test_the_senders_of_generated_transactions_are_recovered():
    done = script("ledger.py", "--count", "500")
    assert done.returncode == 0 and "500 from the sender they name, 0 from another" in done.stdout


def test_a_ledger_passes_only_if_something_was_signed(engine, tmp_path):
    (tmp_path / "ledger").write_text("\n")
    assert script("ledger.py", tmp_path / "ledger").returncode == 2

    key = warpseal.PrivateKey.generate("secp256k1")
    options = {"prehashed": True, "signature_format": "recoverable"}
    [made] = engine.sign("ecdsa-secp256k1", key, [bytes(32)], **options)
    [sender] = warpseal.ethereum_addresses([key.public_key().to_bytes()])
    row = {"r": made[:32].hex(), "s": made[32:64].hex(), "recovery_id": made[64]}
    (tmp_path / "ledger").write_text(json.dumps(row | {"sender": sender.hex()}))
    done = script("ledger.py", tmp_path / "ledger")
    assert done.returncode == 1 and "1 from nobody" in done.stdout


def test_the_senders_of_real_transactions_are_recovered(tmp_path):
    vectors = Path(os.environ.get("WARPSEAL_VECTORS", ROOT.parent / "shared/vectors"))
    if not (vectors / "ethereum_recover.jsonl").exists():
        assert "CI" not in os.environ, f"CI needs {vectors}"
        pytest.skip(f"SKIPPED: {vectors} has no Ethereum transactions")
    rows = list(map(json.loads, (vectors / "ethereum_recover.jsonl").read_text().splitlines()))
    valid = [row for row in rows if row["valid"]]
    forged = valid[0] | {"digest": "11" * 32}
    (tmp_path / "ledger").write_text("\n".join(map(json.dumps, [*rows, forged])))
    done = script("ledger.py", tmp_path / "ledger")
    due = f"{len(valid)} from the sender they name, 1 from another, {len(rows) - len(valid)} from"
    assert done.returncode == 1 and due in done.stdout


def test_vehicle_messages_are_measured_and_plotted(build, tmp_path):
    command = [build / "examples/vehicles", "--senders", "10,100", "--milliseconds", "200"]
    lines = subprocess.run(command, stdout=subprocess.PIPE, timeout=300, check=True).stdout
    rows = [row for row in map(json.loads, lines.splitlines()) if row["tiers"] == "cpu"]
    assert [(row["scheme"][-4:], row["messages"]) for row in rows] == [
        (curve, messages) for curve in ("p224", "p256") for messages in (20, 200)
    ]
    (tmp_path / "rows").write_bytes(lines)
    assert script("plot_vehicles.py", tmp_path / "rows", tmp_path / "plot.svg").returncode == 0
    assert "CPU alone" in (tmp_path / "plot.svg").read_text()
