"""Time the candidate kernels for some layers on this device, and store the winners."""

import argparse

from clconv.cli.options import add_device_flags, add_layer_flags, chosen_jobs, open_context
from clconv.tuning.measure import tune_jobs
from clconv.tuning.store import tuning_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device_flags(parser)
    add_layer_flags(parser)
    parser.add_argument("--seconds", type=float, help="begin no new layer after this long")


def run(args: argparse.Namespace) -> int:
    context = open_context(args)
    jobs = chosen_jobs(args, context.device)
    results = tune_jobs([(job, context) for _, job in jobs], args.seconds, progress=True)
    for (layer, job), result in zip(jobs, results):
        print(f"{layer.name:20} {job.kind:12} {job.problem.layout.name:15} {result}")
    where = f"stored in {tuning_path()}" if context.device.identity else "not stored under --like"
    print(f"{len(results)} of {len(jobs)} problems tuned on {context.device.name}; {where}")
    return 0
