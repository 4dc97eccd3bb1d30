"""A trained network, run on the device from its inputs to its outputs."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from clconv.arrays.context import as_context
from clconv.core.elements import is_float
from clconv.core.job import Operand
from clconv.core.options import PerAxis
from clconv.graph.model import Port
from clconv.graph.runner import Runner
from clconv.ops.arguments import Array, Context, Input, as_array, operation, working_type

if TYPE_CHECKING:
    import onnx


class Network:
    """An ONNX model, compiled for each shape of input that it meets. It needs ``clconv[onnx]``.

    Args:
        model: A path, the bytes of a file, or an ``onnx.ModelProto``.
        dtype: The type in which floating arrays are stored and returned; by default the model's
            own. "float16" and "bfloat16" halve the memory, and still sum in float32.
        context: Where it runs. By default that of the inputs, or else the default context.

    Raises:
        UnsupportedException: The model has operators or attributes that clconv lacks.
        ValueError: The file is no whole ONNX model.
    """

    @operation
    def __init__(
        self, model: "str | os.PathLike[str] | bytes | onnx.ModelProto", *,
        dtype: DTypeLike | None = None, context: Context = None,
    ) -> None:  # fmt: skip
        from clconv.graph.onnx.reader import read

        stored = None if dtype is None else working_type(dtype)
        self._runner = Runner(read(model), stored, None if context is None else as_context(context))

    @classmethod
    @operation
    def from_torch(
        cls, module: Any, *examples: Any, dtype: DTypeLike | None = None, context: Context = None
    ) -> "Network":
        """Exports a PyTorch module in evaluation mode, for inputs like the `examples`."""
        from clconv.graph.onnx.exporting import exported

        return cls(exported(module, examples), dtype=dtype, context=context)

    @operation
    def __call__(self, /, *inputs: Input, **inputs_by_name: Input) -> Any:
        """The model's output, or a tuple of several: NumPy arrays, or device arrays if an input is.

        Inputs are converted to the model's types. The first call with a new shape plans and builds.
        """
        runner = self._runner
        arrays = _bound(runner.model.inputs, inputs, inputs_by_name)
        results = runner.run(runner.context_for(arrays.values()), arrays)
        return results[0] if len(results) == 1 else tuple(results)

    @operation
    def sliding_window(
        self, x: Input, window: PerAxis | None = None, *, overlap: float | Sequence[float] = 0.25,
        blend: str = "gaussian", out: Any = None,
    ) -> Any:  # fmt: skip
        """Runs the model on overlapping windows of `x`, and blends the results, as MONAI does.

        Args:
            x: (N, C, ...) of any size. A memmap is read a part at a time.
            window: Its spatial shape; by default the model's, if that is fixed.
            overlap: The share of a window that its neighbour covers too.
            blend: "gaussian" trusts a window's middle most; "constant" takes the mean.
            out: An array for the result, such as a memmap.
        """
        from clconv.graph.sliding import sliding_window

        return sliding_window(self._runner, x, window, overlap, blend, out)

    def __repr__(self) -> str:
        model = self._runner.model
        inputs = "; ".join(str(port) for port in model.inputs if port.default is None)
        return f"<Network from {inputs or 'nothing'} to {', '.join(map(repr, model.outputs))}>"

    def __str__(self) -> str:
        """The steps of the latest call, or of the only shapes that the model takes."""
        runner = self._runner
        needed = [port for port in runner.model.inputs if port.default is None]
        given = {
            port.name: Operand(tuple(map(int, port.shape)), runner.working_type(port))
            for port in needed
            if port.is_fixed and port.shape is not None and not port.is_setting
        }
        compiled = runner.latest
        if not compiled and len(given) == len(needed):
            compiled = runner.compiled(given, runner.context_for([]).device)
        lines = compiled.lines() if compiled else ["Its steps are planned at the first call."]
        return "\n".join([repr(self).strip("<>"), *lines])


def _bound(
    ports: Sequence[Port], inputs: Sequence[Input], by_name: Mapping[str, Input]
) -> dict[str, Array]:
    names = [port.name for port in ports]
    given = dict(zip(names, inputs))
    missing = [
        one.name for one in ports if one.default is None and one.name not in given | dict(by_name)
    ]
    if len(inputs) > len(ports):
        fault = f"got {len(inputs)} inputs"
    elif strange := [name for name in by_name if name not in names or name in given]:
        fault = f"{strange[0]!r} is {'given twice' if strange[0] in given else 'no input'}"
    elif missing:
        fault = f"{', '.join(map(repr, missing))} not given"
    else:
        arrays = {name: as_array(name, value) for name, value in (given | dict(by_name)).items()}
        for port in (port for port in ports if port.name in arrays):
            _check(port, arrays[port.name])
        return arrays
    needed = "; ".join(str(port) for port in ports if port.default is None)
    raise TypeError(f"{fault}, but the model takes {needed or 'none'}")


def _check(port: Port, array: Array) -> None:
    if not port.fits(array.shape):
        is_short = port.shape and array.ndim < len(port.shape)
        hint = "; it needs its batch and channel axes too, as x[None, None] adds them" * bool(
            is_short
        )
        raise ValueError(f"the model takes {port}, but got shape {array.shape}{hint}")
    if is_float(array.dtype) and not is_float(port.dtype) and array.size:
        raise TypeError(f"the model takes {port}, but got {array.dtype}")
