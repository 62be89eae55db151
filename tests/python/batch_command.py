"""`warpseal batch` on rows of CSV or JSON Lines."""

import csv
import io
import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

Row = dict[str, Any]


class Ran(NamedTuple):
    status: int
    rows: list[Row]
    notes: str


def warpseal(build: Path, words: str, given: bytes) -> subprocess.CompletedProcess[bytes]:
    command = [str(build / "warpseal"), *words.split()]
    return subprocess.run(command, input=given, capture_output=True, check=False)


def batch(build: Path, words: str, rows: list[Row], *, as_csv: bool = False) -> Ran:
    """An empty cell of CSV is left out of its row, and its verdicts become booleans."""
    text = io.StringIO()
    if as_csv:
        writer = csv.DictWriter(text, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    else:
        text.writelines(json.dumps(row) + "\n" for row in rows)
    done = warpseal(build, f"batch {words}", text.getvalue().encode())
    lines = io.StringIO(done.stdout.decode(), newline="")
    flags = {"true": True, "false": False}
    found = [
        {name: flags.get(cell, cell) for name, cell in row.items() if cell} if as_csv else row
        for row in (csv.DictReader(lines) if as_csv else map(json.loads, lines))
    ]
    return Ran(done.returncode, found, done.stderr.decode())


def assert_fail(build: Path, words: str, cases: list[tuple[Row, str]]) -> None:
    """Each row fails, with its text in the error."""
    status, rows, notes = batch(build, words, [row for row, _ in cases])
    assert status == 1, notes
    for row, (_, cause) in zip(rows, cases, strict=True):
        assert cause in row.get("error", "") and not row.get("valid"), (cause, row)
