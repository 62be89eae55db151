"""Runs the commands of each guide, as one script in an empty folder."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, CERTIFICATE

GUIDES = Path(__file__).parents[2] / "docs/guides"

# It stops the servers that a guide has left running.
PREAMBLE = "set -euo pipefail; trap 'for id in $(jobs -p); do kill -INT $id; done; wait' EXIT"


@pytest.mark.parametrize(
    ("guide", "said"),
    [
        ("jwts", ["ada\nbo\n", "web:1\nweb:2\n", "ada\nbo\nthe old tokens are refused\n"]),
        ("ledger", ["exit status 1\n2,pay bo 70,"]),
        ("production", ["added 1 keys, 1 tenants", "warpseal_ready 1", "\nvalid\n"]),
    ],
)
def test_a_guide_does_what_it_says(tmp_path, guide, said):
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```$", (GUIDES / f"{guide}.md").read_text())
    env = {
        "PATH": f"{BUILD}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "PYTHONPATH": os.environ["PYTHONPATH"],
        "WARPSEAL_STORE_URL": "sqlite:store.db" if guide == "production" else "",
    }
    script = "\n".join([PREAMBLE, f"openssl {CERTIFICATE}", *blocks])
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
        timeout=180,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(text in done.stdout for text in said), done.stdout
