"""What the driver's compiler says of the kernels of each benchmark row: registers and spills.

Only NVIDIA's driver tells registers. Intel's tells spills, and others only an item's private
memory. The exit status is 1 if the driver could not be asked about a kernel, or
answered for none in time.
"""

import argparse
import ctypes
import multiprocessing
import os
import re
import sys
import time
import warnings
from collections.abc import Sequence

import pyopencl as cl
from gpu_ours import context_in
from gpu_rows import add_row_flags, chosen_rows, new_row, title
from gpu_workers import describe_error, on_every_core

import clconv
from clconv.codegen.render import template_source
from clconv.codegen.signature import signature
from clconv.core.plan import Launch
from clconv.driver.programs import build_options
from clconv.families.conv.job import ConvJob
from clconv.tuning.choice import best_plans

SPILL_MEM_SIZE_INTEL = 0x4109
Usage = dict[str, int]


def usage(launch: Launch, job: ConvJob) -> Usage:
    """Any error comes back as a RuntimeError, since PyOpenCL's own may not survive pickling."""
    try:
        ctx = clconv.get_default_context()
        device = ctx.queue.device
        if "cl_nv_compiler_options" in device.extensions:
            return ptxas_usage(verbose_log(ctx.cl_context, device, launch))
        kernel = ctx.programs.kernel(launch, job)
        private = kernel.get_work_group_info(cl.kernel_work_group_info.PRIVATE_MEM_SIZE, device)
        found = {"bytes private": private}
        if "cl_intel_required_subgroup_size" in device.extensions:
            found["bytes spilled"] = raw_query(kernel, device, SPILL_MEM_SIZE_INTEL)
        return found
    except Exception as error:
        raise RuntimeError(describe_error(error)) from None


def verbose_log(context: cl.Context, device: cl.Device, launch: Launch) -> str:
    """Builds the program as clconv does, but aloud and past PyOpenCL's cache."""
    source = template_source(launch.template, launch.params, signature(launch))
    program = cl.Program(context, source.text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        program.build([*build_options(device), "-cl-nv-verbose"], [device], cache_dir=False)
    return str(program.get_build_info(device, cl.program_build_info.LOG))


def ptxas_usage(log: str) -> Usage:
    """A function that was not inlined has a stack and spills of its own."""
    registers, spills, stack = (
        [int(number) for number in re.findall(rf"(\d+) {words}", log)]
        for words in ("registers", "bytes spill stores", "bytes stack frame")
    )
    if not registers or not spills:
        raise ValueError(f"the build log has no report from ptxas: {log!r}")
    return {"registers": max(registers), "bytes spilled": sum(spills), "bytes of stack": sum(stack)}


def raw_query(kernel: cl.Kernel, device: cl.Device, what: int) -> int:
    """PyOpenCL passes on only the queries that it knows, so this calls the loader it links to."""
    value = ctypes.c_uint64()
    status = ctypes.CDLL(cl._cl.__file__).clGetKernelWorkGroupInfo(
        ctypes.c_void_p(kernel.int_ptr), ctypes.c_void_p(device.int_ptr), what,
        ctypes.c_size_t(8), ctypes.byref(value), None,
    )  # fmt: skip
    if status:
        raise OSError(f"clGetKernelWorkGroupInfo({what:#x}) gave status {status}")
    return value.value


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_row_flags(parser)
    parser.add_argument("--seconds", type=float, default=3600, help="stop after this")
    args = parser.parse_args(argv)
    deadline = time.monotonic() + args.seconds
    # A program that comes from NVIDIA's cache has an empty log.
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    lines, asked, answers, failed = [], {}, {}, set()
    with on_every_core() as pool:
        for case in chosen_rows(args):
            job, device = case.job, context_in(case.mode.tf32).device
            for launch in next(best_plans(job, device)).steps:
                key = (launch.params, signature(launch))
                if key not in asked:
                    asked[key] = pool.apply_async(usage, (launch, job))
                lines.append((f"{title(new_row(case))} {launch.template:24}", key))
            if time.monotonic() > deadline:
                break
        for heading, key in lines:
            try:
                answers[key] = asked[key].get(max(deadline - time.monotonic(), 0))
            except multiprocessing.TimeoutError:
                continue
            except RuntimeError as error:
                failed.add(key)
                print(heading, error, flush=True)
            else:
                figures = (f"{count} {what}" for what, count in answers[key].items())
                print(heading, ", ".join(figures), flush=True)
    if spills := [one["bytes spilled"] for one in answers.values() if "bytes spilled" in one]:
        print(f"{sum(map(bool, spills))} kernels spill, by at most {max(spills)} bytes")
    print(f"{len(answers)} of {len(asked)} kernels reported; {len(failed)} failed")
    return 1 if failed or not answers else 0


if __name__ == "__main__":
    sys.exit(main())
