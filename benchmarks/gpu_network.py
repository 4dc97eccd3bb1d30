"""Times a whole 3-D U-Net in `clconv.Network` beside PyTorch in each mode, and compares results.

Arrays stay on the device, and filters are prepared once. A ratio above 1 means that clconv is
faster. The exit status is 1 if one of clconv's results is wrong or its row fails.
"""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import gpu_ours
import gpu_peer
import numpy as np
from gpu_bench import parse_and_run
from gpu_peer import Peer
from gpu_rows import MODES, Mode, Row, add_mode_flags, chosen_modes, describe_row, summary
from gpu_unet import OurNetwork, Size, torch_network
from gpu_workers import Failure, Worker, building_ahead
from numpy.typing import NDArray

from clconv.core.case import relative_error
from clconv.core.job import Job
from clconv.families.conv.job import ConvJob

#: The roundings of a score of layers may add up to this many times a product's tolerance.
DEPTH_FACTOR = 10
#: Every so many cells of a result are compared; a prime, so that they fall everywhere.
STEP = 37


def network_jobs(size: Size, modes: Sequence[Mode]) -> list[tuple[Job, Mode]]:
    """Those of every mode's first step come first."""
    each = [OurNetwork(size, mode, gpu_ours.context_in(mode.tf32)).jobs() for mode in modes]
    numbered = [(i, job, mode) for jobs, mode in zip(each, modes) for i, job in enumerate(jobs)]
    return list(dict.fromkeys(one[1:] for one in sorted(numbered, key=lambda one: one[0])))


def measure_ours(size: Size, mode: Mode) -> Row:
    ctx = gpu_ours.context_in(mode.tf32)
    network, x = OurNetwork(size, mode, ctx), ctx.array(size.volume(), mode.dtype)
    layers = [job for job in network.jobs() if isinstance(job, ConvJob)]
    row = gpu_ours.timed(partial(network, x), sum(job.problem.flops for job in layers), ctx)
    tuned = sum(gpu_ours.is_tuned(job, ctx.device) for job in layers)
    row |= {"plan": f"{tuned} of {len(layers)} layers tuned", "tuned": False}
    row |= {"cells": _cells(network(x).get()), "limit": ctx.device.tolerance(mode.dtype)}
    # What the pool keeps could make PyTorch run out of memory.
    del network, x
    ctx.memory.release_idle()
    return row


def measure_peer(device: str, size: Size, mode: Mode) -> Row:
    """In the faster of PyTorch's two memory formats."""
    torch = gpu_peer.torch_in(mode)

    def measured(name: str) -> Row:
        def tensor(array: NDArray[Any]) -> Any:
            one = torch.from_numpy(array).to(device, getattr(torch, mode.dtype.name))
            return one.to(memory_format=getattr(torch, name)) if one.ndim == 5 else one

        call = partial(torch_network(torch, size, tensor), tensor(size.volume()))
        row = gpu_peer.timed(torch, device, call)
        return row | {"peer_backend": name, "peer_cells": _cells(call().float().cpu().numpy())}

    with torch.inference_mode():
        rows = [measured(name) for name in ("contiguous_format", "channels_last_3d")]
    torch.cuda.empty_cache()
    return min(rows, key=lambda row: row["peer_seconds"])


def _cells(result: NDArray[Any]) -> NDArray[np.float32]:
    return result.ravel()[::STEP].astype(np.float32)


def compared(row: Row, truth: NDArray[Any] | None) -> Row:
    """The row with errors in place of its cells. Without a `truth`, they need only be finite."""
    cells, limit, peer_cells = (row.pop(key, None) for key in ("cells", "limit", "peer_cells"))
    if cells is not None:
        error = relative_error(cells, cells if truth is None else truth)
        row |= gpu_ours.verdict(error, DEPTH_FACTOR * limit)
        row |= {"error": None} if truth is None else {}
    if peer_cells is not None and truth is not None and peer_cells is not truth:
        row["peer_error"] = relative_error(peer_cells, truth)
    return row


def run(args: argparse.Namespace, ours: Worker, peer: Peer) -> int:
    deadline, limit = time.monotonic() + args.seconds, args.row_seconds
    # The others are compared with the first.
    modes = list(dict.fromkeys([MODES["float32"], *chosen_modes(args)]))
    size, rows, truth = Size.of(args.batch_factor), [], None
    try:
        jobs = ours.call(limit, network_jobs, size, modes)
    except Failure as failure:
        print(f"the network cannot be planned: {failure}")
        return 1
    with building_ahead(gpu_ours.build, jobs, min(args.seconds / 3, deadline - time.monotonic())):
        name = peer.start(limit)
        print(f"{size.name} of {size.widths} channels on {size.shape}; peer: {name}", flush=True)
    with args.json.open("a") as log:
        for mode in modes:
            row: Row = {"layer": size.name, "pass": "forward", "layout": "channels_first"}
            row |= {"mode": mode.name, "scopes": []}
            try:
                row |= ours.call(limit, measure_ours, size, mode)
            except Failure as failure:
                row["failure"] = str(failure)
            row |= peer.measure(limit, deadline, measure_peer, size, mode)
            if not rows:
                truth = row.get("peer_cells")
            own = row.get("cells")
            rows.append(compared(row, truth))
            if truth is None and mode is modes[0] and "failure" not in row:
                truth = own
            print(json.dumps(row), file=log, flush=True)
            print(describe_row(row), flush=True)
            if time.monotonic() > deadline:
                break
    print(*summary(rows, len(modes)), sep="\n", flush=True)
    return int(any("failure" in row for row in rows))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_mode_flags(parser)
    return parse_and_run(parser, argv, run)


if __name__ == "__main__":
    sys.exit(main())
