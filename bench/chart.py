"""Draw the speed-ups in a results file as horizontal bars."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bench.report import format_duration, format_ratio

BAR_COLOR = "#0072B2"
MISS_COLOR = "#D55E00"
TEXT_COLOR = "#222222"
SECONDARY_TEXT_COLOR = "#666666"
TICKS = (0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000)


def draw_chart(rows: list[dict[str, Any]], machine: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(10, 1.3 + 0.27 * len(rows)), layout="constrained")
    ax = figure.subplots()
    ratios = [row["ratio"] for row in rows]
    # On a log scale the bars start from parity, so that a slower row points left.
    colors = [MISS_COLOR if row["verdict"] == "MISS" else BAR_COLOR for row in rows]
    ax.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, height=0.68, color=colors)
    for row_index, row in enumerate(rows):
        text = ("over " if row["lower_bound"] else "") + format_ratio(row["ratio"])
        text += " (miss)" if row["verdict"] == "MISS" else ""
        ax.annotate(
            text, (max(row["ratio"], 1), row_index), (4, 0), textcoords="offset points", va="center", color=TEXT_COLOR
        )
    ax.set_xscale("log")
    ax.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    ax.minorticks_off()
    x_minimum = min(1, min(ratios) / 1.1)
    x_maximum = max(2, *ratios)
    ax.set(xlim=(x_minimum, x_maximum * (x_maximum / x_minimum) ** 0.2), ylim=(len(rows) - 0.4, -0.6))
    ax.set_yticks(range(len(rows)), [row["label"] for row in rows], color=TEXT_COLOR)
    peer_axis = ax.secondary_yaxis("right")
    comparison_labels = [
        f"{format_duration(row['seconds'])} against {format_duration(row['peers'][row['fastest']])}, {row['fastest']}"
        for row in rows
    ]
    peer_axis.set_yticks(range(len(rows)), comparison_labels, color=SECONDARY_TEXT_COLOR, fontsize=8)
    for axes in (ax, peer_axis):
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    ax.axvline(1, color=TEXT_COLOR, linewidth=0.8)
    ax.grid(axis="x", color="#E5E5E5")
    ax.set_axisbelow(True)
    ax.set_title(
        "How many times faster betahat is than the fastest peer", loc="left", fontweight="bold", color=TEXT_COLOR
    )
    ax.set_xlabel(
        f"Log scale. {machine['processor']}, threads: {machine['threads']}.", loc="left", color=SECONDARY_TEXT_COLOR
    )
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="written by python -m bench --json")
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())
    rows = [row for row in results["results"] if row["ratio"] and not row["target"]["cost"]]
    if not rows:
        parser.error(f"{arguments.results} contains no comparison with a peer")
    draw_chart(rows, results["machine"]).savefig(arguments.image, dpi=150)


if __name__ == "__main__":
    main()
