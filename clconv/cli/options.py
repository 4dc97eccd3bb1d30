"""Flags that several subcommands share."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from clconv.arrays.context import GpuContext, init
from clconv.bench.layers import BUILT_IN, HARD, Layer, load_layers
from clconv.core.device import Device
from clconv.core.elements import FLOAT_NAMES
from clconv.core.layout import LAYOUTS
from clconv.core.options import integer
from clconv.families.conv.job import ALGORITHMS, PASSES
from clconv.families.registry import refusal


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help='"opencl0:1", "gpu", "cpu" or part of a name')
    parser.add_argument("--like", help="plan as for this device, such as h100")


def open_context(args: argparse.Namespace) -> GpuContext:
    return init(args.device, like=args.like)


def _layer_file(name: str) -> Path:
    return HARD if name == HARD.name and not Path(name).exists() else Path(name)


def add_layer_flags(parser: argparse.ArgumentParser, passes: Iterable[str] = PASSES) -> None:
    add = parser.add_argument
    add("--layers", nargs="+", default=[], metavar="NAME", help="only layers named like these")
    add(
        "--file",
        type=_layer_file,
        default=BUILT_IN,
        help=f"a JSON list of your own layers, or the built-in {HARD.name}",
    )
    add("--passes", nargs="+", choices=list(passes), default=list(PASSES))
    add("--layouts", nargs="+", choices=LAYOUTS, default=["channels_first", "channels_last"])
    add("--dtype", choices=FLOAT_NAMES, default="float32")
    add("--algorithm", choices=ALGORITHMS, default="auto")
    add("--batch-factor", type=int, default=1, metavar="N", help="multiply each batch by N")


class Chosen(NamedTuple):
    layer: Layer
    job: Any
    kind: str
    layout: str


def chosen_jobs(args: argparse.Namespace, device: Device) -> list[Chosen]:
    """Each pass of each layer that the flags name, but for those that the algorithm refuses."""
    factor = integer("--batch-factor", args.batch_factor, 1)
    jobs = [
        Chosen(layer, layer.any_job(kind, layout, args.dtype, factor, args.algorithm), kind, layout)
        for layout in args.layouts
        for layer in load_layers(args.file, args.layers)
        for kind in args.passes
        if layer.has_pass(kind)
    ]
    return [one for one in jobs if not refusal(one.job, device)]
