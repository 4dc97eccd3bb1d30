"""Write the OpenCL source of an operation's kernels, for this device or for another."""

import argparse
import os
from typing import Any

from clconv.arrays.context import init
from clconv.bench.layers import DEFAULTS, load_layers, shapes_for
from clconv.core.device import KNOWN_DEVICES
from clconv.core.elements import FLOAT_NAMES
from clconv.core.epilogue import ACTIVATIONS
from clconv.core.layout import LAYOUTS
from clconv.core.options import per_axis
from clconv.core.window import PADDING_MODES
from clconv.families.conv.job import ALGORITHMS, PASSES
from clconv.families.registry import named_passes
from clconv.ops.dump import dump

_REQUIRED = ("channels", "filters", "size", "window")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", default="clconv-dump", help="the folder (%(default)s)")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--device", help="as in clconv.init; by default the default device")
    where.add_argument("--like", help=f"one of {', '.join(KNOWN_DEVICES)}; needs no driver")
    problem = parser.add_argument_group("the problem", "Give --layer, or the next four, or both.")
    problem.add_argument("--layer", help="a layer of `clconv bench`, such as c3d-conv2")
    problem.add_argument("--channels", type=int)
    problem.add_argument("--filters", type=int)
    problem.add_argument("--size", type=int, nargs="+", help="1 to 3 lengths")
    for name in ("window", "stride", "dilation"):
        problem.add_argument(f"--{name}", type=int, nargs="+", help="one, or one per axis")
    problem.add_argument("--padding", type=_padding, nargs="+", help="as 1, 1 0 0, 1:2 or same")
    problem.add_argument("--batch", type=int)
    problem.add_argument("--groups", type=int)
    problem.add_argument(
        "--pass",
        dest="passes",
        choices=[*named_passes(), "all"],
        default="forward",
        help="all: the three of a convolution",
    )
    problem.add_argument("--layout", choices=LAYOUTS, default="channels_first")
    problem.add_argument("--dtype", choices=FLOAT_NAMES, default="float32")
    problem.add_argument("--algorithm", choices=ALGORITHMS, default="auto")
    problem.add_argument("--padding-mode", choices=PADDING_MODES, default="zeros")
    problem.add_argument("--activation", choices=ACTIVATIONS)
    problem.add_argument("--bias", action="store_true")
    problem.add_argument("--flip", action="store_true")


def run(args: argparse.Namespace) -> int:
    problem = _problem(args)
    layout, size = LAYOUTS[args.layout], tuple(problem["size"])
    window = per_axis("--window", problem["window"], len(size))
    channels, groups = problem["channels"], problem["groups"]
    if groups < 1 or channels % groups:
        raise ValueError(f"--groups must divide the {channels} channels, got {groups}")
    like = args.like or (None if args.device else os.environ.get("CLCONV_LIKE") or None)
    passed_on = ("layout", "dtype", "algorithm", "padding_mode", "activation", "bias", "flip")
    kinds = list(PASSES) if args.passes == "all" else [args.passes]
    first, second = shapes_for(
        kinds[0], layout, problem["batch"], channels, problem["filters"], size, window, groups
    )
    paths = dump(
        args.out,
        first,
        second,
        passes=kinds,
        like=like,
        context=None if like else init(args.device),
        **{name: problem[name] for name in ("stride", "padding", "dilation", "groups")},
        **{name: getattr(args, name) for name in passed_on},
    )
    print(*paths, sep="\n")
    return 0


def _problem(args: argparse.Namespace) -> dict[str, Any]:
    """The flags, over the layer's values, over the defaults."""
    problem: dict[str, Any] = dict(DEFAULTS)
    # A pool has no filters, and a plain matrix product no window.
    if args.passes not in (*PASSES, "all"):
        problem["window" if args.passes == "gemm" else "filters"] = 1
    if args.layer:
        layers = {layer.name: layer for layer in load_layers()}
        if args.layer not in layers:
            raise ValueError(f"--layer must be one of {', '.join(layers)}; got {args.layer!r}")
        problem.update(vars(layers[args.layer]))
    for name in (*_REQUIRED, *DEFAULTS):
        value = getattr(args, name)
        if name != "size" and isinstance(value, list) and len(value) == 1:
            # A lone low:high pair stands for every axis, like a lone number.
            value = value * len(problem.get("size", ())) if type(value[0]) is tuple else value[0]
        if value is not None:
            problem[name] = value
    if missing := [f"--{name}" for name in _REQUIRED if name not in problem]:
        raise ValueError(f"give --layer, or also {', '.join(missing)}")
    return problem


def _padding(text: str) -> str | int | tuple[int, ...]:
    if text.isalpha():
        return text
    return tuple(map(int, text.split(":"))) if ":" in text else int(text)
