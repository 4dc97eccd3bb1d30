"""Times the benchmark layers beside PyTorch, and checks a sample of each result.

Arrays stay on the device; packing and transforming the filters is included. A ratio above 1 means
that clconv is faster. The exit status is 1 if one of clconv's results is wrong or its row fails.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import gpu_ours
import gpu_peer
from gpu_peer import Peer
from gpu_rows import add_row_flags, chosen_rows, describe_row, new_row, summary
from gpu_workers import Failure, Worker, building_ahead


def run(args: argparse.Namespace, ours: Worker, peer: Peer) -> int:
    deadline, cases, limit = time.monotonic() + args.seconds, chosen_rows(args), args.row_seconds
    try:
        facts = ours.call(limit, gpu_ours.facts)
    except Failure as failure:
        print(f"the device cannot be used: {failure}")
        return 1
    jobs = [(case.job, case.mode) for case in cases]
    with building_ahead(gpu_ours.build, jobs, args.seconds / 4):
        facts |= {"peer": peer.start(limit), "batch_factor": args.batch_factor}
        print(facts, flush=True)
    rows = []
    with args.json.open("w") as log:
        print(json.dumps(facts), file=log, flush=True)
        for case in cases:
            row = new_row(case)
            try:
                row |= ours.call(limit, gpu_ours.measure, case)
            except Failure as failure:
                row["failure"] = str(failure)
            if "failure" not in row:
                row |= peer.measure(limit, deadline, gpu_peer.measure, case)
            rows.append(row)
            print(json.dumps(row), file=log, flush=True)
            print(describe_row(row), flush=True)
            if time.monotonic() > deadline:
                break
    print(*summary(rows, len(cases)), sep="\n", flush=True)
    return int(any("failure" in row for row in rows))


def parse_and_run(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None,
    run: Callable[[argparse.Namespace, Worker, Peer], int],
) -> int:  # fmt: skip
    """Adds the flags that every benchmark has, and starts the two contenders."""
    add = parser.add_argument
    add("--json", type=Path, default=os.devnull, help="gets a line for each row")
    add("--seconds", type=float, default=3600, help="start no row after this")
    add("--row-seconds", type=float, default=3600, help="take a row this slow to have hung")
    add("--peer", choices=("cuda", "cpu", "none"), default="cuda")
    args = parser.parse_args(argv)
    with closing(Worker()) as ours, closing(Peer(args.peer)) as peer:
        return run(args, ours, peer)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_row_flags(parser)
    return parse_and_run(parser, argv, run)


if __name__ == "__main__":
    sys.exit(main())
