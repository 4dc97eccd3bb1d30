"""Writing an operation's kernels to files, without running or building them."""

import os
from collections.abc import Sequence
from pathlib import Path

from numpy.typing import DTypeLike

from clconv.arrays.context import as_context
from clconv.codegen.render import render
from clconv.codegen.report import heading
from clconv.codegen.signature import signature
from clconv.core.device import Device, described
from clconv.core.family import Request
from clconv.core.job import Job
from clconv.core.options import Padding, PerAxis, choice, shape_of
from clconv.core.plan import Plan
from clconv.driver.executable import check_plan
from clconv.errors import UnsupportedException
from clconv.families.conv.job import conv_options
from clconv.families.registry import named_passes
from clconv.ops.arguments import Context, operation, working_type
from clconv.tuning.choice import best_plans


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
    """Writes the programs that an operation would run, each as a self-contained ``.cl`` file.

    Each file opens with its problem, parameters, arguments and launch sizes. The options that
    are not listed here are those of `conv`.

    Args:
        folder: Where to write; it is made if it is missing.
        input_shape: The shape of `x`, or of a product's first matrix.
        weight_shape: The shape of `w`, a pool's window, or the shape of the second matrix.
        passes: "forward", "grad_input" or "grad_weight"; "max_pool", "avg_pool",
            "max_pool_grad" or "avg_pool_grad"; or "gemm". Several may share the two shapes.
        bias: Whether the forward pass adds a bias.
        like: A device to plan for, such as "h100". Then no driver is needed, and
            ``CLCONV_TF32=1`` allows TF32.
        context: The device to plan for otherwise; by default the default context's.

    Returns:
        The files, in the order of their launches.
    """
    names = [passes] if isinstance(passes, str) else passes
    known = named_passes()
    kinds = [choice("passes", name, known) for name in names]
    options = conv_options(stride, padding, dilation, groups, flip, padding_mode, layout, algorithm)
    request = Request(
        shape_of("input_shape", input_shape),
        shape_of("weight_shape", weight_shape),
        working_type(dtype),
        {**options._asdict(), "bias": bool(bias), "activation": activation},
    )
    jobs = {kind: known[kind](request) for kind in kinds}
    if like is not None and context is not None:
        raise ValueError("pass like or context, not both")
    device = as_context(context).device if like is None else described(like).with_tf32()
    texts = {}
    for kind, job in jobs.items():
        texts.update(_programs(kind, job, device))
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        Path(folder, name).write_text(text, encoding="utf-8")
    return [Path(folder, name) for name in texts]


def _programs(kind: str, job: Job, device: Device) -> dict[str, str]:
    """The text of each launch, by file name. An empty result takes no launch."""
    if not all(result.size for result in job.outputs.values()):
        return {}
    plan, texts = _first_that_fits(job, device), {}
    for number, launch in enumerate(plan.steps, 1):
        declared = signature(launch)
        place = f"// Step {number} of {len(plan.steps)} of {plan.label}, for {device.name}\n"
        texts[f"{kind}-{number:02}-{declared.name}.cl"] = (
            place + heading(launch, job) + render(launch.template, launch.params, declared)
        )
    return texts


def _first_that_fits(job: Job, device: Device) -> Plan:
    refusal: Exception | None = None
    for plan in best_plans(job, device):
        try:
            check_plan(plan, device)
        except (UnsupportedException, MemoryError) as error:
            refusal = refusal or error
        else:
            return plan
    raise refusal or UnsupportedException(f"no kernel fits {device.name}")
