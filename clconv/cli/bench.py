"""Time the operations beside PyTorch, OpenVINO and NumPy: NumPy in and out, results verified."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from tqdm import tqdm

from clconv.arrays.context import GpuContext
from clconv.bench import others as bench_others
from clconv.bench.conv import conv_row
from clconv.bench.layers import BUILT_IN
from clconv.bench.limits import Limits
from clconv.bench.networks import network_rows
from clconv.bench.openvino_peer import described, load_openvino
from clconv.bench.others import Row
from clconv.bench.timing import load_torch
from clconv.cli.options import add_device_flags, add_layer_flags, chosen_jobs, open_context
from clconv.version import __version__

_OTHER_SUITES: dict[str, Callable[[GpuContext, float], Iterable[Row]]] = {
    "gemm": bench_others.gemm_rows,
    "memory": bench_others.memory_rows,
    "arrays": bench_others.array_rows,
    "growth": bench_others.growth_rows,
    "overhead": bench_others.overhead_rows,
    "networks": network_rows,
}
#: A row's key, its heading, and how its value is written.
_COLUMNS: list[tuple[str, str, Callable[[Any], str]]] = [
    ("name", "", str),
    ("pass", "pass", str),
    ("layout", "layout", str),
    ("seconds", "ms", lambda seconds: f"{1e3 * seconds:.3f}"),
    ("gflops", "GFLOP/s", "{:.0f}".format),
    ("share", "of limit", "{:.0%}".format),
    ("bound", "bound by", str),
    ("gb_per_s", "GB/s", "{:.1f}".format),
    ("copy_gb_per_s", "copy GB/s", "{:.1f}".format),
    ("host_mb", "host MB", "{:.1f}".format),
    ("scratch_mb", "scratch MB", "{:.1f}".format),
    ("peer", "peer", str),
    ("peer_seconds", "peer ms", lambda seconds: f"{1e3 * seconds:.3f}"),
    ("ratio", "speed-up", "{:.2f}".format),
    ("openvino_seconds", "OpenVINO ms", lambda seconds: f"{1e3 * seconds:.3f}"),
    ("seconds_beside_openvino", "ms beside it", lambda seconds: f"{1e3 * seconds:.3f}"),
    ("openvino_ratio", "over OpenVINO", "{:.2f}".format),
    ("error", "error", "{:.1e}".format),
    ("plan", "plan", str),
    ("right", "", lambda right: "" if right else "WRONG"),
]
#: The key of each of the summary's tables, and its title.
_SUMMARIES = {
    "ratio": "the speed-up over PyTorch",
    "openvino_ratio": "the speed-up over OpenVINO",
    "share": "the share of the measured limit",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device_flags(parser)
    add_layer_flags(parser)
    add = parser.add_argument
    add(
        "--suites",
        nargs="+",
        choices=["conv", *_OTHER_SUITES],
        help="default: all but networks; conv with --layers or --file",
    )
    add("--seconds", type=float, default=0.5, help="time spent on each row, past five runs")
    add(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write JSON; without FILE, print only it",
    )


def run(args: argparse.Namespace) -> int:
    torch, context = load_torch(), open_context(args)
    jobs = chosen_jobs(args, context.device)
    names_layers = args.layers or args.file != BUILT_IN
    others = [] if names_layers else [name for name in _OTHER_SUITES if name != "networks"]
    chosen = args.suites or ["conv", *others]
    has_forward = "conv" in chosen and "forward" in args.passes
    openvino = load_openvino() if has_forward and args.dtype == "float32" else None
    suites: dict[str, list[Row]] = {}
    heading = {
        "clconv": __version__,
        "device": context.device.identity or repr(context),
        "torch": torch and f"{torch.__version__} on the CPU, {torch.get_num_threads()} threads",
        **({"openvino": described(openvino)} if openvino else {}),
        "dtype": args.dtype,
        "algorithm": args.algorithm,
    }
    text = sys.stderr if args.json == "-" else sys.stdout
    print(
        "\n".join(f"{key}: {value or 'not installed'}" for key, value in heading.items()), file=text
    )
    for suite in chosen:
        if suite == "conv":
            limits = Limits(context)
            rows = [
                conv_row(one.layer, one.job, context, torch, args.seconds, openvino, limits)
                for one in tqdm(jobs, "conv")
            ]
        else:
            rows = list(_OTHER_SUITES[suite](context, args.seconds))
        suites[suite] = rows
        print(f"\n{suite}\n{table(rows)}", file=text, flush=True)
        if suite == "conv" and rows:
            print(summaries(rows), file=text)
    if args.json:
        document = json.dumps({**heading, **suites}, indent=1)
        if args.json == "-":
            print(document)
        else:
            Path(args.json).write_text(document + "\n")
    return 0 if all(row["right"] for rows in suites.values() for row in rows) else 1


def table(rows: list[Row]) -> str:
    columns = [column for column in _COLUMNS if _having(rows, column[0])]
    lines = [
        ["-" if row.get(key) is None else write(row[key]) for key, _, write in columns]
        for row in rows
    ]
    return _aligned([[heading for _, heading, _ in columns], *lines])


def summaries(rows: list[Row]) -> str:
    parts = [
        f"\nGeometric mean of {title}\n{summary(own, key)}"
        for key, title in _SUMMARIES.items()
        if (own := _having(rows, key))
    ]
    rates = [row["limit_gb_per_s"] for row in rows]
    by_memory = sum(row["bound"] == "memory" for row in rows)
    return "\n".join(parts) + (
        f"\n\nMeasured: {rows[0]['peak_gflops']:.0f} GFLOP/s; {min(rates):.0f} to {max(rates):.0f} "
        f"GB/s, by the operands' size. Memory binds {by_memory} of {len(rows)} rows."
    )


def summary(rows: list[Row], key: str = "ratio") -> str:
    write = next(write for name, _, write in _COLUMNS if name == key)
    passes = list(dict.fromkeys(row["pass"] for row in rows))
    lines = [["", *passes, "all passes", "3-D layers", "worst row"]]
    for layout in dict.fromkeys(row["layout"] for row in rows):
        own = [row for row in rows if row["layout"] == layout]
        groups = [[row for row in own if row["pass"] == kind] for kind in passes]
        groups += [own, [row for row in own if row["rank"] == 3]]
        values = [*(_mean(group, key) for group in groups), min(row[key] for row in own)]
        lines.append([layout, *(write(value) if value else "-" for value in values)])
    return _aligned(lines)


def _having(rows: list[Row], key: str) -> list[Row]:
    return [row for row in rows if row.get(key) is not None]


def _mean(rows: list[Row], key: str) -> float | None:
    return geometric_mean(row[key] for row in rows) if rows else None


def _aligned(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines)]
    numeric = [
        any(cell.rstrip("%").replace(".", "").isdigit() for cell in column)
        for column in zip(*lines)
    ]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(line, widths, numeric)
        ).rstrip()
        for line in lines
    )
