"""Run an ONNX model on a NIfTI, TIFF or .npy image."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from shutil import disk_usage
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext
from clconv.cli import formats, preview, voxels
from clconv.cli.arrangement import Arrangement, arrange
from clconv.cli.options import add_device_flags, open_context
from clconv.cli.volume import Volume
from clconv.core.elements import FLOAT_NAMES, is_float
from clconv.core.job import Operand
from clconv.errors import UnsupportedException
from clconv.graph.program import ADVICE
from clconv.graph.runner import Runner
from clconv.graph.sliding import Sliding
from clconv.graph.sliding_checks import cell_ratios, image_port, overlap_shares
from clconv.graph.sliding_grid import BLENDS
from clconv.ops.cutting import memory_limit

#: The volume's arrays stay on the device if they take at most this share of what the model leaves.
_SHARE = 0.4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="an .onnx file")
    add("input", type=Path, metavar="INPUT", help=", ".join(formats.FORMATS))
    add("output", type=Path, metavar="OUTPUT", help="any of those; it is replaced only at the end")
    add(
        "--window", type=int, nargs="+", metavar="N",
        help="slide a window of this size: one length, or one per axis",
    )  # fmt: skip
    add(
        "--overlap", type=float, nargs="+", default=[0.25], metavar="SHARE",
        help="of neighbouring windows: one share, or one per axis (0.25)",
    )  # fmt: skip
    add("--blend", choices=BLENDS, default="gaussian", help="of the windows (%(default)s)")
    add("--zscore", action="store_true", help="give each input channel mean 0 and variance 1")
    add("--argmax", action="store_true", help="write each cell's best channel, as a label")
    add("--preview", type=Path, metavar="PNG", help="also draw the middle slices")
    add("--dtype", choices=FLOAT_NAMES, help="by default the model's")
    add_device_flags(parser)


def run(args: argparse.Namespace) -> int:
    _check_paths(args)
    _check_libraries(args)
    try:
        with _unwinding_on_sigterm():
            _run(args)
    except MemoryError as error:
        advice = "give --window, or try --dtype float16"
        raise MemoryError(str(error).replace(ADVICE, advice)) from None
    except UnsupportedException as error:
        # A model's refusals come one to a line.
        raise UnsupportedException(
            str(error).replace(":\n  ", ": ").replace("\n  ", "; ")
        ) from None
    return 0


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default the signal ends the process at once, and would leave the scratch folders."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _run(args: argparse.Namespace) -> None:
    from clconv.graph.onnx.reader import read

    model, volume = read(args.model), formats.read(args.input)
    for remark in volume.remarks:
        _note(remark)
    axes = arrange(str(args.input), volume.cells.shape, volume.roles, image_port(model))
    if volume.time in axes.space and formats.format_of(args.output) == "NIfTI":
        _note(f"the axis of time in {args.input} is written as one of space, with spacing 1")
    x = axes.for_model(volume.cells)
    context = open_context(args)
    runner = Runner(model, args.dtype and np.dtype(args.dtype), context)
    with ExitStack() as drafts:
        picture = args.preview and drafts.enter_context(formats.replacing(args.preview))
        draft = drafts.enter_context(formats.replacing(args.output))
        inference = _Inference(args, runner, context, x, draft.parent)
        result = inference.result()
        formats.write(draft, result, volume, axes, inference.ratios, has_channels=not args.argmax)
        if picture:
            _draw(picture, x, result, volume, axes)
        # Windows cannot delete a scratch file that is still mapped.
        del result


def _check_paths(args: argparse.Namespace) -> None:
    for path in (args.input, args.output):
        formats.format_of(path)
    taken = {"MODEL": args.model, "INPUT": args.input}
    for name, path in (("OUTPUT", args.output), ("--preview", args.preview)):
        if path is None:
            continue
        for other, used in taken.items():
            if path.exists() and used.exists() and path.samefile(used):
                raise ValueError(f"{name} is the same file as {other}, {path}, which would be lost")
        folder = path.resolve().parent
        if not folder.is_dir():
            raise ValueError(f"there is no folder {folder} for {name}")
        if path.is_dir():
            raise ValueError(f"{name} must name a file, but {path} is a folder")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"{name}, {path}, may not be written")
    if args.preview and args.preview.suffix.lower() != ".png":
        raise ValueError(f"--preview must end in .png, got {args.preview}")


def _check_libraries(args: argparse.Namespace) -> None:
    libraries = (formats.LIBRARIES[formats.format_of(path)] for path in (args.input, args.output))
    for name in ("onnx", *libraries, *["PIL"] * bool(args.preview)):
        if not find_spec(name):
            raise ValueError(f'this needs the module {name}: pip install "clconv[onnx]"')


class _Inference:
    """The steps from the input to what is written. Between them an array lies on the device if it
    fits, and else in a file in `scratch`."""

    def __init__(
        self, args: argparse.Namespace, runner: Runner, context: GpuContext, x: NDArray[Any],
        scratch: Path,
    ) -> None:  # fmt: skip
        self._args, self._runner, self._context = args, runner, context
        self._x, self._scratch, self._port = x, scratch, image_port(runner.model)
        self._taken = Operand(x.shape, runner.working_type(self._port))
        if not is_float(self._taken.dtype) and (args.zscore or is_float(x.dtype)):
            raise ValueError(f"the model takes {self._port}, but the cells are floating")
        overlap = _one_or_each(args.overlap)
        overlap_shares(overlap, x.ndim - 2)
        given, self._sliding = {self._port.name: self._taken}, None
        if args.window or not self._port.fits(x.shape):
            window = _one_or_each(args.window) if args.window else self._own_window()
            self._sliding = Sliding(runner, context, x, window, overlap, args.blend)
            self._results = self._sliding.results
        else:
            graph = runner.model.graph(given, args.dtype and np.dtype(args.dtype))
            self._results = [Operand(node.shape, node.dtype) for node in graph.values()]
        #: How many of the input's cells one of the output's spans, if it must have a place.
        self.ratios = self._ratios(self._results[0])
        self._check_result(self._results[0])
        program = self._sliding.program if self._sliding else runner.program(context, given)
        self._room = _SHARE * (memory_limit(context) - program.nbytes)

    def _own_window(self) -> list[int]:
        """The model's size, and the volume's on an axis that the model leaves open."""
        sides = zip((self._port.shape or ())[2:], self._x.shape[2:])
        return [wanted if isinstance(wanted, int) else own for wanted, own in sides]

    def _ratios(self, result: Operand) -> list[float]:
        args, name, shape = self._args, self._runner.model.outputs[0], self._x.shape
        if not args.preview and formats.format_of(args.output) == "NumPy":
            return []
        advice = "write it to an .npy file, with no --preview"
        if len(result.shape) != len(shape) or result.shape[0] != shape[0]:
            raise ValueError(
                f"the output {name!r} is no image, with its shape {result.shape}; {advice}"
            )
        if self._sliding:
            return self._sliding.ratios[0]
        return cell_ratios(name, shape[2:], result.shape[2:], f"so its place is unknown; {advice}")

    def _check_result(self, result: Operand) -> None:
        args, name = self._args, self._runner.model.outputs[0]
        if args.argmax and (len(result.shape) < 2 or result.shape[1] < 2):
            raise ValueError(
                f"--argmax needs two or more channels, but the output {name!r} has shape "
                f"{result.shape}"
            )
        if len(self._results) > 1:
            _note(f"of the model's {len(self._results)} outputs the first, {name!r}, is written")

    def result(self) -> NDArray[Any]:
        result = self._scores(self._zscored() if self._args.zscore else self._x)
        is_half = result.dtype == np.float16
        # Labels have their own count of NaNs, which an overflow to infinity would escape.
        is_counted = is_float(result.dtype) and (is_half or not self._args.argmax)
        if is_counted and (spoiled := voxels.not_finite(self._context, result)):
            hint = "; float16 overflows past 65,504, so try --dtype float32" * is_half
            _note(f"{spoiled:,} of the output's {result.size:,} cells are infinite or NaN{hint}")
        if self._args.argmax:
            batch, classes, *sides = result.shape
            labels = self._place(Operand((batch, 1, *sides), voxels.label_type(classes)))
            if spoiled := voxels.argmax(self._context, result, labels):
                _note(f"{spoiled:,} cells have a score of NaN, and get label 0; see --zscore")
            result = labels
        host = np.asarray(result)
        return host if host.dtype.kind not in "iu" else _narrowed(host)

    def _fits(self, operand: Operand) -> bool:
        return operand.nbytes <= min(self._room, self._context.device.max_buffer)

    def _place(self, operand: Operand) -> Any:
        if self._fits(operand):
            self._room -= operand.nbytes
            return self._context.empty(*operand)
        # A full disk under a mapped file would kill the process.
        if operand.nbytes > disk_usage(self._scratch).free:
            raise OSError(f"{self._scratch.parent} has no room for {operand.nbytes:,} more bytes")
        path = self._scratch / f"scratch-{len(os.listdir(self._scratch))}"
        return np.memmap(path, operand.dtype, "w+", shape=operand.shape)

    def _zscored(self) -> Any:
        x: Any = self._x
        target = self._place(self._taken)
        if self._fits(wide := Operand(x.shape, voxels.zscore_type(self._context, x.dtype))):
            x = self._context.array(x, wide.dtype)
        voxels.zscore(self._context, x, target)
        return target

    def _scores(self, x: Any) -> Any:
        context = self._context
        if not isinstance(x, GpuArray) and (not self._sliding or self._fits(self._taken)):
            x = context.array(x, self._taken.dtype)
            self._room -= x.nbytes
        if not self._sliding:
            return self._runner.run(context, {self._port.name: x})[0]
        return self._sliding.run(x, list(map(self._place, self._results)), waits=True)[0]


def _one_or_each(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _narrowed(labels: NDArray[Any]) -> NDArray[Any]:
    """Labels that the model made itself are int64, which few viewers read."""
    if labels.dtype.itemsize < 8 or not labels.size or labels.min() < 0:
        return labels
    return labels.astype(voxels.label_type(int(labels.max()) + 1))


def _draw(
    path: Path, x: NDArray[Any], result: NDArray[Any], volume: Volume, axes: Arrangement
) -> None:
    """The middle image's first channel, and its result's last: of two, that is the foreground."""
    spacing = [volume.spacing.get(axis) or 1.0 for axis in axes.spatial]
    preview.draw(path, x[len(x) // 2, 0], result[len(x) // 2, -1], spacing)


def _note(text: str) -> None:
    print(f"clconv run: {text}", file=sys.stderr)
