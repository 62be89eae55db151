#!/usr/bin/env python3
"""Fails if a heavy kernel has outgrown its budget, as the compiler's output for sm_90 shows.

A budget holds the registers, the stack in bytes, and for each hot loop its instructions and the
products among them. It needs cuobjdump and nvdisasm, which `scripts/setup lint` fetches.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
HEAVY = re.compile(
    r"(multiply_base|multiply_point|multiply_(twice|thrice)_vartime|climb_ladder)$"
    r"|^rsa_(exponentiate|apply_public_key|double|tensor)"
    r"|^sm2_arithmetic_(add_points|fill_buckets|sum_base_windows)$"
    r"|^secp256k1_arithmetic_multiply_base_vartime$"
)
PRODUCT = re.compile(r"\b(IMAD\.WIDE|DFMA|[BDHI]G?MMA)")

# A loop is hot if it has this many products of its own, apart from those of the loops inside it.
HOT = 24
# The part by which a count of instructions or products may pass its budget.
TOLERANCE = 0.02
# A thread is given its registers in eights.
REGISTER_STEP = 8
INSTRUCTION_BYTES = 16
# The version of PTX that CUDA 13.0 writes. Another compiler gives other counts.
COMPILER = "[9,0]"

HEADER = """\
# What scripts/check_budgets.py allows on sm_90, and rewrites with --update.
# kernel\tregisters\tstack\thot loops, each as instructions/products
"""


class Cost(NamedTuple):
    registers: int
    stack: int
    loops: list[tuple[int, int]]

    def loops_text(self) -> str:
        return " ".join(f"{size}/{products}" for size, products in self.loops) or "-"


class OtherBuildError(Exception):
    """The kernels were not built as the budgets assume."""


def dump(image: Path, *flags: str) -> str:
    done = subprocess.run(["cuobjdump", *flags, image], capture_output=True, text=True, check=False)
    if done.returncode:
        raise ValueError(f"cuobjdump failed on {image}: {done.stderr.strip()}")
    return done.stdout


def with_callee(instruction: str, code: dict[int, str]) -> Iterator[str]:
    """An instruction and all that it calls, since the larger fields multiply out of line."""
    yield instruction
    if call := re.search(r"\bCALL\.REL.*0x([0-9a-f]+)", instruction):
        for address in range(int(call[1], 16), max(code) + 1, INSTRUCTION_BYTES):
            yield from with_callee(code[address], code)
            if code[address].startswith("RET"):
                return


def hot_loops(listing: str) -> list[tuple[int, int]]:
    """A loop runs from the target of a backward branch to the last branch that goes there."""
    lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+([^;]+);", listing)
    code = {int(address, 16): text for address, text in lines}
    ends = {}
    for address, text in code.items():
        branch = re.search(r"\bBRA\b.*0x([0-9a-f]+)", text)
        if branch and int(branch[1], 16) < address:
            ends[int(branch[1], 16)] = address
    loops, free = {}, set(code)
    for start in sorted(ends, key=lambda start: ends[start] - start):
        own = {address for address in free if start <= address <= ends[start]}
        free -= own
        run = [text for address in own for text in with_callee(code[address], code)]
        loops[start] = (len(run), sum(bool(PRODUCT.search(text)) for text in run))
    return [loops[start] for start in sorted(loops) if loops[start][1] >= HOT]


def costs_in(image: Path) -> dict[str, Cost]:
    parts = re.split(r"^Fatbin ", dump(image, "--dump-resource-usage"), flags=re.MULTILINE)
    usage = next((it for it in parts if it.startswith("elf") and "arch = sm_90" in it), None)
    if usage is None or not any(f"code version = {COMPILER}" in part for part in parts):
        raise OtherBuildError(f"{image} was not built for sm_90 by CUDA 13.0")
    kernels = re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+)", usage)
    heavy = {name: (int(regs), int(stack)) for name, regs, stack in kernels if HEAVY.search(name)}
    if not heavy:
        return {}
    listings = dump(image, "-sass", "-arch", "sm_90", "-fun", ",".join(heavy)).split("Function : ")
    loops = {listing.split()[0]: hot_loops(listing) for listing in listings[1:]}
    if loops.keys() != heavy.keys():
        raise ValueError(f"cuobjdump did not list all of {', '.join(heavy)}")
    return {name: Cost(*heavy[name], loops[name]) for name in heavy}


def read_budgets(path: Path) -> dict[str, Cost]:
    budgets = {}
    for number, line in enumerate(path.read_text().splitlines(), 1):
        row = re.fullmatch(r"(\w+)\s+(\d+)\s+(\d+)\s+([-\d/ ]+)", line)
        if row:
            loops = [(int(a), int(b)) for a, b in re.findall(r"(\d+)/(\d+)", row[4])]
            budgets[row[1]] = Cost(int(row[2]), int(row[3]), loops)
        elif line.strip() and not line.startswith("#"):
            raise ValueError(f"line {number} of {path} is not a budget")
    return budgets


def excess(cost: Cost, budget: Cost) -> str | None:
    if cost.registers > budget.registers + -budget.registers % REGISTER_STEP:
        return f"{cost.registers} registers, not {budget.registers}"
    if cost.stack > budget.stack:
        return f"a stack of {cost.stack} bytes, not {budget.stack}"
    if len(cost.loops) != len(budget.loops) or any(
        count > allowed * (1 + TOLERANCE)
        for loop, limits in zip(cost.loops, budget.loops, strict=True)
        for count, allowed in zip(loop, limits, strict=True)
    ):
        return f"the hot loops {cost.loops_text()}, not {budget.loops_text()}"
    return None


def check(costs: dict[str, Cost], budgets: dict[str, Cost]) -> bool:
    errors = [f"{name} has a budget, but is gone" for name in budgets if name not in costs]
    for name, cost in costs.items():
        if name not in budgets:
            errors.append(f"{name} has no budget")
        elif more := excess(cost, budgets[name]):
            errors.append(f"{name} has {more}")
        elif excess(budgets[name], cost):
            print(f"note: {name} is well under its budget; --update would keep that gain")
    for error in errors:
        print(f"error: {error}")
    if errors:
        print("If that is meant, measure it on a card and run scripts/check_budgets.py --update")
    else:
        print(f"all {len(costs)} heavy kernels are within their budgets")
    return not errors


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cache", nargs="?", type=Path, default=ROOT / "target/kernels", help="of the last build"
    )
    parser.add_argument("--budgets", type=Path, default=ROOT / "scripts/budgets.tsv")
    parser.add_argument("--update", action="store_true", help="make today's costs the budgets")
    arguments = parser.parse_args()
    os.environ["PATH"] += f"{os.pathsep}{ROOT / '.tools/bin'}"
    images = [arguments.cache / f"{it.stem}.fatbin" for it in ROOT.glob("kernels/entry/*.cu")]
    try:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = [kernel for image in pool.map(costs_in, images) for kernel in image.items()]
        costs = dict(sorted(found))
        if not arguments.update:
            return 0 if check(costs, read_budgets(arguments.budgets)) else 1
        rows = [
            f"{name}\t{c.registers}\t{c.stack}\t{c.loops_text()}\n" for name, c in costs.items()
        ]
        arguments.budgets.write_text(HEADER + "".join(rows))
        return 0
    except OtherBuildError as why:
        print(f"SKIPPED: {why}")
        return 2 if arguments.update or "CI" in os.environ else 0
    except (OSError, ValueError) as why:
        print(f"error: {why}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
