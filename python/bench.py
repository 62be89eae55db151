"""Times P-256 verification from NumPy arrays, to set beside `warpseal bench ecdsa-p256/verify`."""

import argparse
import time

import numpy as np

import warpseal

SCHEME = "ecdsa-p256"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1 << 22, help="in each call")
    items = parser.parse_args().items

    engine = warpseal.Engine()
    secrets, digests = np.random.default_rng().integers(128, size=(2, items, 32), dtype=np.uint8)
    keys = engine.public_keys(SCHEME, secrets)
    signatures = engine.sign(SCHEME, secrets, digests, prehashed=True)
    digests[::16, 0] ^= 1
    due = np.arange(items) % 16 != 0

    calls, seconds = 0, 0.0
    engine.verify(SCHEME, keys, digests, signatures, prehashed=True)
    while seconds < 1:
        start = time.perf_counter()
        valid = engine.verify(SCHEME, keys, digests, signatures, prehashed=True)
        calls, seconds = calls + 1, seconds + time.perf_counter() - start
        if not np.array_equal(valid, due):
            raise SystemExit("a verdict is wrong")
    where = ", ".join(device.name for device in engine.devices()) or "the CPU"
    print(f"{calls * items / seconds / 1e6:.3f} M/s on {where}, in calls of {items} items")


if __name__ == "__main__":
    main()
