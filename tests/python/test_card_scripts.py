"""The scripts that need a card, with the emulated device and stand-ins for NVIDIA's tools."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"

# Writes a table as Nsight Compute 2025.3 does, for the launches that the program lists. Conflicts have
# noise. The counter in FAULT is too high on random secrets, and so are those of the leaky kernels.
NCU = """
import csv, os, random, subprocess, sys
value = lambda flag: sys.argv[sys.argv.index(flag) + 1]
metrics, manifest = sorted(value("--metrics").split(",")), value("profile")
assert value("--clock-control") == "none"
fault = tuple(os.environ["FAULT"].split())
high = {("leaky_branch", "inst_executed.sum"), ("leaky_address", "global_op_ld.sum"),
        ("leaky_banks", "shared_op_ld.sum")} ^ ({fault} if len(fault) == 2 else set())
listed = [[0, 0, kernel, "random"] for kernel in ["p256_ecdsa_invert"] * (fault == ("extra",))]
command = sys.argv[sys.argv.index("profile") - 1 :]
subprocess.run(command, check=True)
random.seed(1)
with open(value("--log-file"), "w") as log:
    print("==PROF== Connected to process 7 (observe)", file=log)
    table = csv.writer(log, quoting=csv.QUOTE_ALL, lineterminator="\\n")
    table.writerow(["ID", "Process ID", "Kernel Name", "Block Size", *metrics])
    table.writerow([""] * 4 + ["inst"] * len(metrics))
    for number, (_, _, kernel, secrets) in enumerate([*csv.reader(open(manifest)), *listed]):
        def count(metric):
            if "op_shared_ld" in metric and not kernel.endswith(("multiply_base", "banks")):
                return 0
            leaks = any(kernel == name and metric.endswith(end) for name, end in high)
            noise = random.randrange(20) if "conflicts" in metric else 0
            step = 1 if "inst" in metric else 100
            return 12345 + noise + step * (leaks and secrets == "random")
        counts = ["n/a" if fault == ("unknown",) else f"{count(it):,}" for it in metrics]
        table.writerow([number, 7, kernel, "(128, 1, 1)", *counts])
"""


def executable(path: Path, text: str) -> Path:
    path.write_text(text)
    path.chmod(0o755)
    return path


def run(*command: object, **environment: object) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"WARPSEAL_EMULATE": "true"} | environment
    return subprocess.run(
        list(map(str, command)),
        env={name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


@pytest.mark.parametrize(
    ("fault", "status", "line"),
    [
        ("", 0, "none differs"),
        ("p256_ecdsa_invert thread_inst_executed.sum", 1, "DIFFERS p256_ecdsa_invert"),
        ("p256_ecdsa_invert global_op_st.sum", 1, "DIFFERS p256_ecdsa_invert"),
        ("p256_multiply_base shared_op_ld.sum", 1, "DIFFERS p256_multiply_base"),
        ("leaky_banks shared_op_ld.sum", 1, "MISSED  leaky_banks"),
        ("extra", 2, "are not the"),
        ("unknown", 2, "ncu gave no"),
    ],
)
def test_counters_are_judged_and_judged_again(
    build: Path, tmp_path: Path, fault: str, status: int, line: str
) -> None:
    ncu = executable(tmp_path / "ncu", f"#!{sys.executable}{NCU}")
    script = [SCRIPTS / "check_counters.py", "--folder", tmp_path]
    program = ["--observe", build / "examples/observe", "--only", "ecdsa-p256/presign"]
    for result in run(*script, *program, "--ncu", ncu, FAULT=fault), run(*script, "--offline"):
        assert result.returncode == status, result.stdout + result.stderr
        assert line in result.stdout + result.stderr
    if status == 0:
        (tmp_path / "kernels.txt").write_text("p384_normalize")
        assert "NOT REACHED p384_normalize" in run(*script, "--offline").stdout


@pytest.mark.parametrize(
    ("sanitizer", "status", "line"),
    [
        ('shift 10; exec "$@" --items 1', 0, "kernels are clean"),
        ('shift 10; exec "$@" --only ecdh-p256/agree', 1, "FAILED"),
        ("echo ========= Invalid __global__ read; exit 1", 1, "Invalid __global__ read"),
    ],
)
def test_the_sweep_reaches_every_kernel(
    build: Path, tmp_path: Path, sanitizer: str, status: int, line: str
) -> None:
    executable(tmp_path / "compute-sanitizer", f"#!/bin/sh\n{sanitizer}\n")
    result = run(
        SCRIPTS / "check-sanitizer",
        "memcheck",
        PATH=f"{tmp_path}:{os.environ['PATH']}",
        OBSERVE=build / "examples/observe",
        LOGS=tmp_path,
    )
    assert result.returncode == status and line in result.stdout, result.stdout + result.stderr
