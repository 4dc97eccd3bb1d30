"""The rows of the GPU benchmark: which there are, in what order, and how they print."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from clconv.bench.layers import Layer, load_layers
from clconv.bench.order import varied_first
from clconv.core.elements import BFLOAT16, FLOAT16, FLOAT32, DType
from clconv.families.conv.job import PASSES, ConvJob

LAYOUTS = ("channels_first", "channels_last")
#: The groups of layers that have a mean of their own.
SCOPES = ("all", "3-D", "wide 3-D", "first", "depthwise", "grouped")
Row = dict[str, Any]


class Mode(NamedTuple):
    """An arithmetic, which clconv and PyTorch are both given."""

    name: str
    dtype: DType
    tf32: bool = False


MODES = {
    mode.name: mode
    for mode in (
        Mode("float32", FLOAT32),
        Mode("float16", FLOAT16),
        Mode("tf32", FLOAT32, tf32=True),
        Mode("bfloat16", BFLOAT16),
    )
}


class Case(NamedTuple):
    layer: Layer
    job: ConvJob
    mode: Mode


def add_mode_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch-factor", type=int, default=16)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))


def add_row_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("layers", nargs="*", help="only the layers whose names contain these")
    add_mode_flags(parser)


def chosen_modes(args: argparse.Namespace) -> list[Mode]:
    return [mode for mode in MODES.values() if mode.name in args.modes]


def chosen_rows(args: argparse.Namespace) -> list[Case]:
    """Any four neighbours among a layer's rows have all the modes and all the passes."""
    modes, kinds = list(MODES.values()), list(PASSES)
    # Twelve turns pair each mode with each pass, and the next twelve do so in the other layout.
    turns = [(modes[i % 4], kinds[i % 3], LAYOUTS[i // 4 % 2]) for i in range(24)]
    return varied_first(
        Case(layer, layer.job(kind, layout, mode.dtype, args.batch_factor), mode)
        for layer in load_layers(names=args.layers)
        for mode, kind, layout in turns
        if mode.name in args.modes
    )


def scopes(layer: Layer) -> list[str]:
    is_3d, is_dense = len(layer.size) == 3, layer.groups == 1
    holds = {
        "all": True,
        "3-D": is_3d,
        "wide 3-D": is_3d and is_dense and min(layer.channels, layer.filters) >= 32,
        "first": is_dense and layer.channels <= 4,
        "depthwise": 1 < layer.groups == layer.channels,
        "grouped": 1 < layer.groups < layer.channels,
    }
    return [scope for scope in SCOPES if holds[scope]]


def new_row(case: Case) -> Row:
    layer, job, mode = case
    row = {"layer": layer.name, "pass": job.kind, "layout": job.problem.layout.name}
    return row | {"mode": mode.name, "scopes": scopes(layer)}


def title(row: Row) -> str:
    return f"{row['layer']:20} {row['pass']:11} {row['layout']:14} {row['mode']:8}"


def describe_row(row: Row) -> str:
    if "failure" in row:
        return f"{title(row)} {row['failure']}"
    speed = f"{row['seconds'] * 1e3:9.3f} ms {row['tflops']:7.2f} TFLOP/s"
    error = "NOT COMPARED" if row["error"] is None else f"error {row['error']:.0e}"
    parts = [f"{title(row)} {speed}", error, f"{row['plan'] + ', tuned' * row['tuned']:30}"]
    if "peer_seconds" in row:
        parts.append(f"{_ratio(row):.2f}x ({row['peer_backend']})")
    if "peer_error" in row:
        parts.append(f"PyTorch's error {row['peer_error']:.0e}")
    if row["clock"] == "wall":
        parts.append(f"BY THE WALL CLOCK; events gave {row['event_seconds'] * 1e3:.3f} ms")
    if row.get("peer_clock") == "wall":
        parts.append("PYTORCH BY THE WALL CLOCK")
    if "peer_failure" in row:
        parts.append(f"PyTorch failed: {row['peer_failure']}")
    return "  ".join(parts)


def _ratio(row: Row) -> float:
    return float(row["peer_seconds"] / row["seconds"])


def _mean(rows: Sequence[Row]) -> str:
    return f"{geometric_mean(map(_ratio, rows)):.2f}x over {len(rows)}"


def _means(rows: Sequence[Row]) -> str:
    """Of them all; then of each layout, of each of PyTorch's back ends, and of the tuned ones."""
    parts = defaultdict(list)
    for key in ("layout", "peer_backend"):
        for row in sorted(rows, key=lambda row, key=key: row[key]):
            parts[row[key]].append(row)
    if tuned := [row for row in rows if row["tuned"]]:
        parts["tuned"] = tuned
    each = ", ".join(f"{name} {_mean(some)}" for name, some in parts.items())
    return f"geometric mean {_mean(rows)} rows ({each})"


def summary(rows: Sequence[Row], wanted: int) -> Iterator[str]:
    compared = [row for row in rows if "failure" not in row and "peer_seconds" in row]
    for mode in MODES:
        for scope in SCOPES:
            if some := [row for row in compared if row["mode"] == mode and scope in row["scopes"]]:
                yield f"{mode}, {scope} layers: {_means(some)}"
    if count := sum(row.get("clock") == "wall" for row in rows):
        yield f"{count} rows are timed by the wall clock, with which their events disagreed"
    if count := sum("peer_failure" in row for row in rows):
        yield f"PyTorch failed on {count} rows"
    yield f"{len(rows)} of {wanted} rows ran; {sum('failure' in row for row in rows)} failed"
