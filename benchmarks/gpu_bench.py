"""Times the benchmark layers beside cuDNN by device events, and checks a sample of each result.

Arrays stay on the device; packing and transforming the filters is included. A ratio above 1 means
that clconv is faster. The exit status is 1 if a result is wrong or a row fails.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from sampled import Sample, sample

import clconv
from clconv.cli.layer_calls import our_call, torch_call
from clconv.cli.layers import Layer, load_layers
from clconv.geometry.conv import PASSES, ConvJob
from clconv.tuning.choice import conv_plans

LAYOUTS = ("channels_first", "channels_last")
TOLERANCE = {"float32": 2e-5, "float16": 1e-3}
#: For each of our types, cuDNN's modes, and whether each may use TF32.
PEER_MODES = {"float32": {"tf32 off": False, "tf32 on": True}, "float16": {"float16": True}}
ROUNDS, CALLS = 3, 4
Row = dict[str, Any]


def median_seconds(call: Callable[[], object], mark: Callable[[], Any], between: Any) -> float:
    """`mark` records an event on the device; `between` waits for two and gives their distance."""
    call()
    marks = [mark()]
    for _ in range(ROUNDS):
        for _ in range(CALLS):
            call()
        marks.append(mark())
    return float(median(map(between, marks, marks[1:])) / CALLS)


def our_seconds(ctx: clconv.GpuContext, call: Callable[[], object]) -> float:
    def between(start: cl.Event, end: cl.Event) -> float:
        end.wait()
        return (end.profile.end - start.profile.end) * 1e-9

    return median_seconds(call, lambda: cl.enqueue_marker(ctx.queue), between)


class Peer:
    """PyTorch: cuDNN on "cuda", or its CPU kernels in a rehearsal."""

    def __init__(self, device: str) -> None:
        import torch

        if device == "cuda" and not torch.cuda.is_available():
            raise ImportError(f"PyTorch {torch.__version__} finds no CUDA device")
        torch.backends.cudnn.benchmark = True
        self._torch, self._device = torch, device
        library = f"cuDNN {torch.backends.cudnn.version()}" if device == "cuda" else "CPU kernels"
        self.name = f"PyTorch {torch.__version__}, {library}"

    def upload(self, array: NDArray[Any], layout: str) -> Any:
        tensor = self._torch.from_numpy(array).to(self._device)
        if layout != "channels_last":
            return tensor
        # PyTorch has no channels-last format in 1-D, but runs the 2-D one on a height of one.
        return (tensor.unsqueeze(1) if tensor.ndim == 3 else tensor).movedim(-1, 1)

    def seconds(self, layer: Layer, kind: str, tensors: dict[str, Any], tf32: bool) -> float:
        torch = self._torch
        torch.backends.cudnn.allow_tf32 = tf32
        call = torch_call(torch, layer, kind, tensors)
        if self._device == "cpu":
            return median_seconds(call, time.perf_counter, lambda start, end: end - start)

        def mark() -> Any:
            event = torch.cuda.Event(enable_timing=True)
            event.record()
            return event

        def between(start: Any, end: Any) -> float:
            end.synchronize()
            return float(start.elapsed_time(end)) * 1e-3

        return median_seconds(call, mark, between)


def layer_rows(
    ctx: clconv.GpuContext, peer: Peer | None, layer: Layer, factor: int
) -> Iterator[Row]:
    rng, problem = np.random.default_rng(0), layer.job(batch_factor=factor).problem
    # Values that float16 holds, so one float64 sample serves both types. The period is a prime.
    values = {name: rng.standard_normal(1_000_003).astype("float16") for name in "xwy"}
    data = {name: np.resize(values[name].astype("float32"), problem.shape(name)) for name in "xwy"}
    samples: dict[str, Sample] = {}
    for dtype, layout in product(TOLERANCE, LAYOUTS):
        axis = -1 if layout == "channels_last" else 1
        host = {name: np.moveaxis(data[name], 1, axis).astype(dtype, order="C") for name in data}
        ours = {name: ctx.array(array) for name, array in host.items()}
        theirs = {name: peer.upload(array, layout) for name, array in host.items()} if peer else {}
        for kind in PASSES:
            job = layer.job(kind, layout, dtype, factor)
            row: Row = {"layer": layer.name, "pass": kind, "layout": layout, "dtype": dtype}
            row["is_3d"] = len(layer.size) == 3
            if kind not in samples:
                samples[kind] = sample(job, data, rng)
            try:
                # Zeros, because the pool may hand back an earlier, right, result.
                out = ctx.zeros(job.problem.shape(PASSES[kind][2]), dtype)
                row["seconds"] = our_seconds(ctx, our_call(layer, job, ours, ctx, out))
                row["tflops"] = problem.flops / row["seconds"] / 1e12
                row["plan"] = ctx.executable(job, conv_plans).plan.label
                row["error"] = samples[kind].error(np.moveaxis(np.asarray(out), axis, 1))
                if not row["error"] <= TOLERANCE[dtype]:
                    row["failure"] = f"WRONG by {row['error']:.1e}"
                modes = PEER_MODES[dtype].items()
                row["peer"] = {m: peer.seconds(layer, kind, theirs, on) for m, on in modes if peer}
            except (clconv.GpuArrayException, MemoryError, RuntimeError) as error:
                row["failure"] = f"{type(error).__name__}: {error}"
            yield row


def _build(job: ConvJob) -> None:
    clconv.get_default_context().executable(job, conv_plans)


def build_ahead(layers: Sequence[Layer], factor: int, seconds: float) -> None:
    """Fills the driver's disk cache on every core: one core would spend the whole run building."""
    cases = product(layers, TOLERANCE, LAYOUTS, PASSES)
    jobs = [layer.job(kind, layout, dtype, factor) for layer, dtype, layout, kind in cases]
    with multiprocessing.get_context("spawn").Pool(min(os.cpu_count() or 1, 16)) as pool:
        # A build that fails here fails again in its row, which reports it.
        pool.map_async(_build, jobs, chunksize=3).wait(seconds)


def describe_row(row: Row) -> str:
    title = f"{row['layer']:20} {row['pass']:11} {row['layout']:14} {row['dtype']}"
    if "failure" in row:
        return f"{title} {row['failure']}"
    ratios = "  ".join(f"{mode} {s / row['seconds']:.2f}x" for mode, s in row["peer"].items())
    speed = f"{row['seconds'] * 1e3:9.3f} ms {row['tflops']:7.2f} TFLOP/s"
    return f"{title} {speed}  error {row['error']:.0e}  {row['plan']:30} {ratios}"


def summary(rows: Sequence[Row]) -> Iterator[str]:
    ratios = defaultdict(list)
    for row in (row for row in rows if "failure" not in row):
        scopes = ("all layers", "3-D layers")[: 1 + row["is_3d"]]
        for scope, (mode, seconds) in product(scopes, row["peer"].items()):
            ratios[f"{scope}, {row['layout']}, {mode}"].append(seconds / row["seconds"])
    for title, found in sorted(ratios.items()):
        yield f"{title}: geometric mean {geometric_mean(found):.2f}x over {len(found)} rows"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", nargs="*", help="only the layers whose names contain these")
    parser.add_argument("--json", type=Path, default=os.devnull, help="gets a line for each row")
    parser.add_argument("--seconds", type=float, default=3600, help="start no row after this")
    parser.add_argument("--batch-factor", type=int, default=16)
    parser.add_argument("--peer", choices=("cuda", "cpu", "none"), default="cuda")
    args = parser.parse_args(argv)
    deadline, layers = time.monotonic() + args.seconds, load_layers(names=args.layers)
    ctx, peer = clconv.get_default_context(), None
    try:
        peer = None if args.peer == "none" else Peer(args.peer)
    except ImportError as error:
        print(f"cuDNN is not timed: {error}")
    facts = {"device": ctx.queue.device.name, "planned_for": ctx.device.name}
    facts |= {"peer": peer.name if peer else "none", "batch_factor": args.batch_factor}
    print(facts)
    build_ahead(layers, args.batch_factor, args.seconds / 4)
    rows = []
    with args.json.open("w") as log:
        print(json.dumps(facts), file=log, flush=True)
        for row in (row for one in layers for row in layer_rows(ctx, peer, one, args.batch_factor)):
            rows.append(row)
            print(json.dumps(row), file=log, flush=True)
            print(describe_row(row), flush=True)
            if time.monotonic() > deadline:
                break
    wanted = len(layers) * len(TOLERANCE) * len(LAYOUTS) * len(PASSES)
    failures = sum("failure" in row for row in rows)
    print(*summary(rows), f"{len(rows)} of {wanted} rows ran; {failures} failed", sep="\n")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
