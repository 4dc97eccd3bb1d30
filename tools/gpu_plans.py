"""The plans whose kernels are compiled for a GPU that is not there."""

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from clconv.bench.layers import Layer, load_layers
from clconv.codegen.render import render
from clconv.codegen.signature import signature
from clconv.core.device import Device
from clconv.core.elements import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from clconv.core.epilogue import Epilogue
from clconv.core.job import Job, Operand
from clconv.core.layout import LAYOUTS, dense_pitches
from clconv.core.plan import Launch, Plan
from clconv.families.conv.job import PASSES, ConvJob
from clconv.families.elementwise import map as elementwise
from clconv.families.elementwise.eye import EyeJob
from clconv.families.filter.job import FilterJob
from clconv.families.gemm.job import GemmJob
from clconv.families.norm.layer_job import LayerNormJob
from clconv.families.patches.job import PatchJob, columns_of, neibs_of
from clconv.families.pool.job import KINDS, TIES, pool_job, pool_options
from clconv.families.reduce.bias_grad import BiasGradJob
from clconv.families.reduce.job import ReduceJob
from clconv.families.registry import ranked
from clconv.families.resample.job import AxisTable, ResampleJob, resampled_shape
from clconv.families.softmax.job import SoftmaxJob
from clconv.graph.cases import MadeModel, gated_residual, u_net
from clconv.graph.compiled import Compiled
from clconv.ndimage.recipes import binary, grey, linear
from clconv.ndimage.recipes.recipe import Output, Recipe, made
from clconv.schedules.tiled.product import ProductParams
from clconv.schedules.tiled.tensor_cores import TensorCores
from clconv.tuning.choice import best_plans

BATCH_FACTOR = 16
#: A layer is wide if a group has this many channels and filters.
_WIDE = 32
_LAYOUTS = ("channels_first", "channels_last")
_VOLUMES = (2, 64, 32, 56, 56)
R = TypeVar("R")
_source = cache(render)


class Use(NamedTuple):
    name: str
    job: Job
    plan: Plan


def is_tensor(launch: Launch) -> bool:
    return launch.template == TensorCores.template


def is_wide(job: ConvJob) -> bool:
    return min(job.problem.group_channels, job.problem.group_filters) >= _WIDE


def layer_uses(layers: Sequence[Layer], device: Device) -> Iterator[Use]:
    """The plan of "auto" and, where that is another, of "direct". Wide layers also come in the
    further formats of the tensor cores."""
    formats = dict.fromkeys(("float32", "float16", *device.tensor_formats))
    for layer, kind, layout, name in product(layers, PASSES, _LAYOUTS, formats):
        job = layer.job(kind, layout, name.replace("tf32", "float32"), BATCH_FACTOR)
        if name in ("bfloat16", "tf32") and not is_wide(job):
            continue
        found = ranked(job, replace(device, tf32=name == "tf32"))
        direct = next(one for one in found if one.label.startswith("direct/"))
        for candidate in dict.fromkeys((found[0], direct)):
            yield Use(f"{layer.name} {kind} {layout} {name}", job, candidate.plan())


def other_uses(device: Device) -> Iterator[Use]:
    """The other operations, and the convolutions that no benchmark layer stands for."""
    yield from _other_convolutions(device)
    yield from _network_steps(device)
    for dtype in (FLOAT32, FLOAT16, FLOAT64)[: 2 + device.has_double]:
        for name, job, plans in _other_operations(dtype, device):
            yield Use(f"{name} {dtype}", job, next(plans))


def _other_convolutions(device: Device) -> Iterator[Use]:
    wide, thin = load_layers(names=["unet3d-down", "x3d-depthwise"])
    small = replace(wide, name="small", size=(8, 8, 8))
    tiny = replace(wide, name="tiny", channels=1, filters=17, size=(1, 1, 1))
    for layer, kind in product((wide, thin), PASSES):
        usual = layer.job(kind, batch_factor=BATCH_FACTOR)
        jobs = {
            "reflect": replace(usual, problem=replace(usual.problem, padding_mode="reflect")),
            "64-bit indices": layer.job(kind, batch_factor=2**11),
        }
        jobs["bfloat16"] = layer.job(kind, dtype=BFLOAT16, batch_factor=BATCH_FACTOR)
        if device.tensor_formats and layer is wide:
            jobs["64-bit float16"] = layer.job(kind, "channels_last", FLOAT16, 2**11)
            plain = replace(device, tensor_formats=())
            job = layer.job(kind, dtype=FLOAT16, batch_factor=BATCH_FACTOR)
            yield Use(f"no tensor cores {layer.name} {kind}", job, ranked(job, plain)[0].plan())
        if device.has_double:
            jobs["float64"] = layer.job(kind, dtype=FLOAT64, batch_factor=BATCH_FACTOR)
        for note, job in jobs.items():
            yield Use(f"{note} {layer.name} {kind}", job, ranked(job, device)[0].plan())
    for layer, kind, algorithm in product((small, tiny), PASSES, ("auto", "im2col")):
        job = layer.job(kind, algorithm=algorithm)
        yield Use(f"{layer.name} {kind} {algorithm}", job, ranked(job, device)[0].plan())
    for dtype, kind in product((FLOAT32, FLOAT16, FLOAT64)[: 2 + device.has_double], PASSES):
        for note, factor in (("", 1), (" 64-bit indices", 2**11))[: 1 + (dtype == FLOAT32)]:
            job = thin.job(kind, dtype=dtype, algorithm="fft", batch_factor=factor)
            yield Use(f"fft {kind} {dtype}{note}", job, ranked(job, device)[0].plan())
    # Its stride skips cells, and its sums are finished apart.
    skipping = replace(small, window=(1, 1, 1), padding=(0, 0, 0))
    for algorithm in ("auto", "im2col"):
        job = replace(skipping.job("grad_input", algorithm=algorithm), epilogue=Epilogue(bias=True))
        yield Use(f"small transposed {algorithm}", job, ranked(job, device)[0].plan())


def _network_steps(device: Device) -> Iterator[Use]:
    """Formulas, statistics, and convolutions with all that a network fuses into them."""
    for function, dtype in product((u_net, gated_residual), (FLOAT32, FLOAT16)):
        given = {"x": Operand((2, 4, 96, 96, 96), dtype)}
        graph = MadeModel(function, given["x"]).graph(given, None)
        for step in Compiled(graph, given, device).steps:
            yield Use(f"network {step.text} {dtype}", step.job, next(best_plans(step.job, device)))


def _other_operations(dtype: np.dtype, device: Device) -> Iterator[tuple[str, Job, Iterator[Plan]]]:
    windows = (pool_options(3, 2, 1), pool_options(_VOLUMES[2:]))
    for kind, options, ties, padded in product(KINDS, windows, TIES, (True, False)):
        rules = {"ties": ties, "count_include_pad": padded, "indices": kind == "max" and padded}
        pool = pool_job(kind, _VOLUMES, options, dtype, **rules)
        yield f"pool {kind}", pool, best_plans(pool, device)
    patches = (columns_of(_VOLUMES, 3, 2, 1), neibs_of(_VOLUMES, 3, 1, "wrap_centered"))
    for kind, cut in product(("extract", "sum", "mean"), patches):
        patch = PatchJob(kind, cut, dtype)
        yield f"patches {kind}", patch, best_plans(patch, device)
    for layout in _LAYOUTS:
        bias = BiasGradJob(*_VOLUMES[:2], _VOLUMES[2:], LAYOUTS[layout], dtype, False)
        yield "grad_bias", bias, best_plans(bias, device)
    pitches = dense_pitches(_VOLUMES)
    for fold, axes in product(("sum", "max"), ((1,), (0, 1, 2, 3, 4))):
        reduction = ReduceJob(fold, _VOLUMES, pitches, axes, dtype, dtype, places=fold == "max")
        yield f"reduce {fold}", reduction, best_plans(reduction, device)
    for name, job in _filter_jobs(dtype):
        yield f"filter {name}", job, best_plans(job, device)
    gemm = GemmJob((2048, 2047), (2047, 2048), False, False, dtype, False)
    yield "gemm", gemm, best_plans(gemm, device)
    eye = EyeJob(100, 100, 0, dtype)
    yield "eye", eye, best_plans(eye, device)
    rows, columns = (elementwise.Strided(dtype, pitches) for pitches in ((100, 1), (1, 100)))
    quotient = elementwise.MapJob("a / b", dtype, (100, 100), rows, (rows, columns))
    yield "elementwise", quotient, best_plans(quotient, device)
    for name, job in _resamplings_and_lines(dtype):
        yield name, job, best_plans(job, device)


def _filter_jobs(dtype: np.dtype) -> Iterator[tuple[str, Job]]:
    shape, rest = _VOLUMES[2:], ("reflect", 0, 0, None)
    for name, make, options in (
        ("Gaussian", linear.gaussian, (2, 0, "reflect", 0, 4, None, None)),
        ("box", linear.uniform, (51, *rest)),
        ("minimum", grey.extreme, ("min", False, 3, None, None, *rest)),
        ("structure", grey.extreme, ("min", False, None, None, np.ones((3, 3, 3)), *rest)),
        ("median of 3", grey.ranked, (50, True, 3, None, None, *rest)),
        ("median of 5", grey.ranked, (50, True, 5, None, None, *rest)),
        ("propagation", binary.round_of, (binary.Morph(True, None, 0, 0, None),)),
    ):
        (steps,) = made(Recipe(3, {"input": dtype}, Output()), make, options).parts
        yield name, FilterJob(steps, shape, tuple(map(range, shape)), (0, 1, 2))


def _resamplings_and_lines(dtype: np.dtype) -> Iterator[tuple[str, Job]]:
    pitches = dense_pitches(_VOLUMES)
    for name, share in (("nearest", ()), ("linear", (0.25, 0.75))):
        tables = (None, None, *[AxisTable((0, 0), share)] * 3)
        target = dense_pitches(resampled_shape(_VOLUMES, tables))
        yield f"resample {name}", ResampleJob(_VOLUMES, tables, pitches, target, dtype)
    for name, logarithm in (("softmax", False), ("log softmax", True)):
        yield name, SoftmaxJob(_VOLUMES, 1, pitches, pitches, dtype, logarithm)
    yield "layer norm", LayerNormJob(_VOLUMES, 4, pitches, pitches, dtype, 1e-5)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", help="only the plans whose names contain one of these")
    parser.add_argument("--cache", type=Path, default=Path(".tox", "compiler-reports"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())


def chosen(uses: Iterator[Use], names: Sequence[str]) -> list[Use]:
    return [use for use in uses if not names or any(name in use.name for name in names)]


def source_of(launch: Launch) -> str:
    return _source(launch.template, launch.params, signature(launch))


def variant(launch: Launch) -> str:
    """A kernel's name in a report."""
    params = launch.params
    if not isinstance(params, ProductParams):
        return launch.template
    if is_tensor(launch):
        # The direction of chunks; ? if their bounds are checked; digits.
        copiers = (
            f"{'rows' if one.along_rows else 'terms'}{'?' * one.checks}/{one.digits}"
            for one in (params.a, params.b)
        )
        return f"{params.atom.name} {params.a.dtype} {' '.join(copiers)}"
    # The direction of neighbouring items; * one load a vector, or + one a lane; lanes; digits.
    loaders = (
        f"{'rows' if one.along_rows else 'terms'}{'*+'[one.gathers]}{one.lanes}/{one.digits}"
        for one in (params.a, params.b)
    )
    return f"{params.atom.tile.name} {params.a.dtype} {' '.join(loaders)}"


def compiled(
    uses: Sequence[Use], report: Callable[[str], R], jobs: int
) -> Iterator[tuple[Launch, str, R]]:
    """For each program: its first launch, the name of the plan that has it, and its report."""
    first: dict[str, tuple[Launch, str]] = {}
    for use in uses:
        for step in use.plan.steps:
            first.setdefault(source_of(step), (step, use.name))
    if not first:
        raise SystemExit("no plan has such a name")
    order = sorted(first, key=lambda source: first[source][0].template)
    with ThreadPoolExecutor(jobs) as pool:
        for source, found in zip(order, pool.map(report, order)):
            yield *first[source], found
