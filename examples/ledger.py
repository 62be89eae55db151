"""Checks a ledger: recovers the sender of each Ethereum transaction from its signature.

The file has a JSON object on each line, with the signing hash as `digest`, then `r`, `s`,
`recovery_id`, and the `sender` that it claims. Without a file, transactions are generated.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import warpseal
from warpseal.errors import ItemError

SCHEME = "ecdsa-secp256k1"


class Ledger(NamedTuple):
    """A row for each transaction."""

    digests: NDArray[np.uint8]
    signatures: NDArray[np.uint8]
    senders: NDArray[np.uint8]


def read(path: Path) -> Ledger:
    rows = [json.loads(line) for line in path.read_text().splitlines() if line.strip()]

    def column(field: str, width: int) -> NDArray[np.uint8]:
        # What is missing or too long becomes zeros, which are no r, no s and nobody's address.
        numbers = (int(str(row.get(field, 0)), 16) for row in rows)
        fitting = (number if number < 256**width else 0 for number in numbers)
        joined = b"".join(number.to_bytes(width) for number in fitting)
        return np.frombuffer(joined, np.uint8).reshape(-1, width)

    signatures = np.hstack([column("r", 32), column("s", 32), column("recovery_id", 1)])
    digests = column("digest", 32)
    # Anyone can sign a digest of zeros in another's name.
    signatures[~digests.any(axis=1)] = 0
    return Ledger(digests, signatures, column("sender", 20))


def generate(engine: warpseal.Engine, count: int) -> Ledger:
    keys, digests = np.random.default_rng().integers(256, size=(2, count, 32), dtype=np.uint8)
    signatures = engine.sign(SCHEME, keys, digests, prehashed=True, signature_format="recoverable")
    senders = warpseal.ethereum_addresses(engine.public_keys(SCHEME, keys))
    return Ledger(digests, signatures, senders)


def recover_senders(engine: warpseal.Engine, ledger: Ledger) -> NDArray[np.uint8]:
    """Zeros where a signature gives no key."""
    try:
        keys = engine.recover(SCHEME, ledger.digests, ledger.signatures, prehashed=True)
        return warpseal.ethereum_addresses(keys)
    except ItemError as error:
        has_key = error.statuses == 0
        senders = np.zeros_like(ledger.senders)
        senders[has_key] = warpseal.ethereum_addresses(error.values[has_key])
        return senders


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transactions", type=Path, nargs="?")
    parser.add_argument("--count", type=int, default=100_000, help="how many to generate")
    arguments = parser.parse_args()

    engine = warpseal.Engine()
    engine.prepare(SCHEME)
    path = arguments.transactions
    ledger = read(path) if path else generate(engine, arguments.count)
    if len(ledger.digests) == 0:
        parser.error("there are no transactions to check")

    start = time.perf_counter()
    senders = recover_senders(engine, ledger)
    seconds = time.perf_counter() - start

    recovered = senders.any(axis=1)
    confirmed = recovered & (senders == ledger.senders).all(axis=1)
    print(
        f"{len(senders)} transactions in {seconds:.3f} s: {confirmed.sum()} from the sender they"
        f" name, {(recovered & ~confirmed).sum()} from another, {(~recovered).sum()} from nobody"
    )
    return 0 if confirmed.all() else 1


if __name__ == "__main__":
    sys.exit(main())
