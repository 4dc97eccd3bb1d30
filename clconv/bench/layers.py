"""The layers of well-known networks on which speed is measured."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clconv.core.family import DEFAULT_OPTIONS, Request
from clconv.core.job import Job
from clconv.core.layout import LAYOUTS, Layout
from clconv.core.options import Shape, choice, integer, per_axis
from clconv.core.window import MAX_RANK, pads, spans
from clconv.families.conv.job import PASSES, ConvJob, conv_job, conv_options, conv_problem
from clconv.families.registry import named_passes

BUILT_IN = Path(__file__).with_name("layers.json")
#: Odd sizes, strides, deep layers on few cells, and large depthwise windows.
HARD = Path(__file__).with_name("hard_layers.json")
_REQUIRED = ("name", "channels", "filters", "size", "window")
DEFAULTS = {"batch": 1, "stride": 1, "padding": 0, "dilation": 1, "groups": 1}
_EXAMPLE = '{"name": "top", "channels": 8, "filters": 8, "size": [64, 64], "window": 3}'


@dataclass(frozen=True)
class Layer:
    name: str
    batch: int
    channels: int
    filters: int
    size: Shape
    window: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int
    #: The padding that each axis has at its high end only, as "same" may give.
    overhang: Shape = ()

    @property
    def options(self) -> dict[str, Any]:
        """Its keywords of `clconv.conv`."""
        options = {key: getattr(self, key) for key in ("stride", "padding", "dilation", "groups")}
        if any(self.overhang):
            ends = zip(self.padding, self.overhang)
            options["padding"] = tuple((low, low + more) for low, more in ends)
        return options

    def job(
        self,
        kind: str = "forward",
        layout: str = "channels_first",
        dtype: DTypeLike = "float32",
        batch_factor: int = 1,
        algorithm: str = "auto",
    ) -> ConvJob:
        """The job that the public function for this pass would make."""
        options = conv_options(
            **self.options, flip=False, padding_mode="zeros", layout=layout, algorithm=algorithm
        )
        order = LAYOUTS[choice("layout", layout, LAYOUTS)]
        x_shape = order.join(self.batch * batch_factor, self.channels, self.size)
        w_shape = order.join(self.filters, self.channels // self.groups, self.window)
        problem = conv_problem(x_shape, w_shape, options, np.dtype(dtype))
        return conv_job(problem, kind, options.algorithm)

    def has_pass(self, kind: str) -> bool:
        """Whether the pass can take the layer's window. A mean has no dilation."""
        if "pool" not in kind:
            return True
        try:
            self.any_job(kind, "channels_first", "float32", 1, "auto")
        except ValueError:
            return False
        return True

    def any_job(
        self, kind: str, layout: str, dtype: DTypeLike, batch_factor: int, algorithm: str
    ) -> Job:
        """As `job`, for the passes of every family."""
        if kind in PASSES:
            return self.job(kind, layout, dtype, batch_factor, algorithm)
        shapes = shapes_for(
            kind, LAYOUTS[layout], self.batch * batch_factor, self.channels, self.filters,
            self.size, self.window, 1,
        )  # fmt: skip
        options = {**DEFAULT_OPTIONS, **self.options, "groups": 1, "layout": layout}
        return named_passes()[kind](Request(*shapes, np.dtype(dtype), options))


def shapes_for(
    kind: str, layout: Layout, batch: int, channels: int, filters: int, size: Shape, window: Shape,
    groups: int,
) -> tuple[Shape, Shape]:  # fmt: skip
    """The two shapes of a `Request` for one of a layer's passes.

    A pool has the layer's input and window. "gemm" multiplies its filters by a column for each
    cell of its input.
    """
    if kind == "gemm":
        depth = channels * prod(window)
        return (filters, depth), (depth, batch * prod(size))
    second = layout.join(filters, channels // groups, window) if kind in PASSES else window
    return layout.join(batch, channels, size), second


def load_layers(path: Path = BUILT_IN, names: Sequence[str] = ()) -> list[Layer]:
    """The layers in a JSON file; with `names`, those whose name contains one of them."""
    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=_Entry)
    except ValueError as error:
        raise ValueError(f"{path} is not a JSON list of layers: {error}") from None
    if not (type(entries) is list and entries):
        raise ValueError(f"{path} is not a JSON list of layers, such as [{_EXAMPLE}]")
    layers = []
    for number, entry in enumerate(entries, 1):
        try:
            layers.append(_layer(entry))
        except (TypeError, ValueError) as error:
            name = dict(entry).get("name") if isinstance(entry, _Entry) else None
            title = f"layer {number}" + (f" ({name!r})" if name else "")
            raise ValueError(f"{path}, {title}: {error}") from None
    for name in names:
        if not any(name in layer.name for layer in layers):
            known = ", ".join(layer.name for layer in layers)
            raise ValueError(f"no layer is named like {name!r}; there are {known}")
    return [layer for layer in layers if not names or any(name in layer.name for name in names)]


class _Entry(list[tuple[str, Any]]):
    """A JSON object as it was written, so that a repeated key shows."""


def _checked_keys(entry: object) -> dict[str, Any]:
    if not isinstance(entry, _Entry):
        raise TypeError(f"it must be an object such as {_EXAMPLE}, got {json.dumps(entry)}")
    keys, known = [key for key, _ in entry], (*_REQUIRED, *DEFAULTS)
    for key in keys:
        if key not in known:
            raise ValueError(f"there is no key {key!r}; the keys are {', '.join(known)}")
        if len({repr(value) for other, value in entry if other == key}) > 1:
            raise ValueError(f"the key {key!r} is given twice")
    if missing := [repr(key) for key in _REQUIRED if key not in keys]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    return {**DEFAULTS, **dict(entry)}


def _layer(entry: object) -> Layer:
    given = _checked_keys(entry)
    if type(given["size"]) is not list or not 1 <= len(given["size"]) <= MAX_RANK:
        raise ValueError(
            "size must be a list of 1 to 3 lengths, which gives the layer its axes, such as "
            f"[64, 64, 64]; got {json.dumps(given['size'])}"
        )
    rank = len(given["size"])
    counts: dict[str, Any] = {
        key: integer(key, given[key], 1) for key in ("batch", "channels", "filters", "groups")
    }
    axes: dict[str, Any] = {
        key: per_axis(key, given[key], rank) for key in ("size", "window", "stride", "dilation")
    }
    if isinstance(given["padding"], str):
        span = spans(axes["window"], axes["dilation"])
        low, high = pads(given["padding"], axes["size"], span, axes["stride"])
    else:
        low = high = per_axis("padding", given["padding"], rank, least=0)
    if counts["channels"] % counts["groups"] or counts["filters"] % counts["groups"]:
        raise ValueError(f"groups must divide both channels and filters, got {counts['groups']}")
    overhang = tuple(after - before for before, after in zip(low, high))
    layer = Layer(str(given["name"]), **counts, **axes, padding=low, overhang=overhang)
    layer.job()
    return layer
