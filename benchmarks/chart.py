"""The chart and the table of docs/performance.md, from the JSON of `clconv bench`.

clconv bench --json bench.json && python benchmarks/chart.py bench.json docs/speed-up.svg
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

PASSES = {"forward": "o", "grad_input": "s", "grad_weight": "^"}
LAYOUTS = ("channels_first", "channels_last")


def draw(rows, names, path):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "clconv", "font.size": 9})
    figure, panels = plt.subplots(1, 2, sharey=True, sharex=True, figsize=(8, 6), layout="tight")
    for panel, layout in zip(panels, LAYOUTS):
        panel.axvline(1, color="black", linewidth=1)
        for kind, marker in PASSES.items():
            ratios = [rows[name, layout, kind]["ratio"] for name in names]
            panel.plot(ratios, names, marker, markersize=5, label=kind)
        panel.set(title=layout, xlabel="times PyTorch's speed", xscale="log")
        panel.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5", "1", "2", "4", "8", "16"])
        panel.minorticks_off()
        panel.grid(color="0.9")
    panels[0].invert_yaxis()
    panels[1].legend(loc="lower right")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("json", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    found = json.loads(args.json.read_text())["conv"]
    rows = {(row["name"], row["layout"], row["pass"]): row for row in found}
    draw(rows, list(dict.fromkeys(row["name"] for row in found)), args.picture)
    print("| Layer | Pass | Layout | clconv, ms | PyTorch, ms | Speed-up |\n" + "|---" * 6 + "|")
    for (name, layout, kind), row in sorted(rows.items(), key=lambda item: item[1]["ratio"]):
        if round(row["ratio"], 2) < 1:
            times = f"{1e3 * row['seconds']:.1f} | {1e3 * row['peer_seconds']:.1f}"
            print(f"| {name} | {kind} | {layout} | {times} | {row['ratio']:.2f} |")


if __name__ == "__main__":
    main()
