"""Writing a convolution's kernels to files, without running or building them."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from clconv.codegen.render import render
from clconv.codegen.report import heading
from clconv.codegen.signature import signature
from clconv.errors import UnsupportedException
from clconv.geometry.conv import PASSES, ConvJob, conv_options, conv_problem
from clconv.geometry.device import Device, described
from clconv.geometry.options import Padding, PerAxis, choice, shape_of
from clconv.geometry.plan import Plan
from clconv.ops.arguments import Context, operation, working_type
from clconv.ops.conv import conv_job
from clconv.runtime.context import as_context
from clconv.runtime.executable import check_limits
from clconv.tuning.choice import conv_plans


@operation
def dump(
    folder: str | os.PathLike[str],
    input_shape: Sequence[int],
    weight_shape: Sequence[int],
    *,
    passes: str | Sequence[str] = "forward",
    bias: bool = False,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    flip: bool = False,
    padding_mode: str = "zeros",
    layout: str = "channels_first",
    algorithm: str = "auto",
    dtype: DTypeLike | None = None,
    activation: str | None = None,
    like: str | Device | None = None,
    context: Context = None,
) -> list[Path]:
    """Writes the programs that a convolution would run, each as a self-contained ``.cl`` file.

    Each file opens with its problem, parameters, arguments and launch sizes. The options that
    are not listed here are those of `conv`.

    Args:
        folder: Where to write; it is made if it is missing.
        input_shape: The shape of `x`.
        weight_shape: The shape of `w`.
        passes: "forward", "grad_input" or "grad_weight", or several of them.
        bias: Whether the forward pass adds a bias.
        like: A device to plan for, such as "h100". Then no driver is needed.
        context: The device to plan for otherwise; by default the default context's.

    Returns:
        The files, in the order of their launches.
    """
    names = [passes] if isinstance(passes, str) else passes
    kinds = [choice("passes", name, PASSES) for name in names]
    options = conv_options(stride, padding, dilation, groups, flip, padding_mode, layout, algorithm)
    x_shape, w_shape = shape_of("input_shape", input_shape), shape_of("weight_shape", weight_shape)
    problem = conv_problem(x_shape, w_shape, options, working_type(dtype))
    if like is not None and context is not None:
        raise ValueError("pass like or context, not both")
    device = as_context(context).device if like is None else described(like)
    texts = {}
    for kind in kinds:
        finish = (bool(bias), activation) if kind == "forward" else (False, None)
        job = conv_job(problem, kind, options, [np.empty(0, problem.dtype)], *finish)
        texts.update(_programs(job, device))
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        Path(folder, name).write_text(text, encoding="utf-8")
    return [Path(folder, name) for name in texts]


def _programs(job: ConvJob, device: Device) -> dict[str, str]:
    """The text of each launch, by file name. An empty result takes no launch."""
    if not all(result.size for result in job.outputs.values()):
        return {}
    plan, texts = _first_that_fits(job, device), {}
    for number, launch in enumerate(plan.steps, 1):
        declared = signature(launch)
        place = f"// Step {number} of {len(plan.steps)} of {plan.label}, for {device.name}\n"
        texts[f"{job.kind}-{number:02}-{declared.name}.cl"] = (
            place + heading(launch, job) + render(launch.template, launch.params, declared)
        )
    return texts


def _first_that_fits(job: ConvJob, device: Device) -> Plan:
    refusal = None
    for plan in conv_plans(job, device):
        try:
            for launch in plan.steps:
                check_limits(launch, device)
        except UnsupportedException as error:
            refusal = refusal or error
            continue
        if all(operand.nbytes <= device.max_buffer for operand in plan.scratch.values()):
            return plan
    raise refusal or UnsupportedException(f"no kernel fits {device.name}")
