"""Draws latency against load from the output of the example `vehicles`. It needs matplotlib."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

DEADLINE_MS = 100
LINES = {
    "cpu": {"label": "CPU alone", "color": "tab:orange", "marker": "s"},
    "gpu": {"label": "GPU alone", "color": "tab:green", "marker": "^"},
    "both": {"label": "Both tiers", "color": "tab:blue", "marker": "o", "linestyle": "--"},
}


def draw(rows: list[dict[str, Any]]) -> Figure:
    schemes = list(dict.fromkeys(row["scheme"] for row in rows))
    figure = Figure(figsize=(4.5 * len(schemes), 6), layout="constrained")
    grid = figure.subplots(2, len(schemes), sharex=True, sharey=True, squeeze=False)
    for column, scheme in enumerate(schemes):
        for line, (field, name) in enumerate([("p50_ms", "Median"), ("p99_ms", "99th percentile")]):
            axes = grid[line][column]
            for tiers, style in LINES.items():
                points = [row for row in rows if (row["scheme"], row["tiers"]) == (scheme, tiers)]
                if points:
                    axes.loglog([p["senders"] for p in points], [p[field] for p in points], **style)
            axes.axhline(DEADLINE_MS, color="gray", linestyle=":", label="Deadline")
            grid[line][0].set_ylabel(f"{name} of latency, ms")
        grid[0][column].set_title(scheme)
        grid[1][column].set_xlabel("Senders, each with 10 messages a second")
    grid[0][0].legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="JSON Lines")
    parser.add_argument("picture", type=Path, help="its ending names the format: .svg, .png")
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.rows.read_text().splitlines()]
    if not rows:
        parser.error(f"{arguments.rows} has no rows")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        draw(rows).savefig(arguments.picture)


if __name__ == "__main__":
    main()
