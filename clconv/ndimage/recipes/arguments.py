"""The arguments that SciPy's filters share, checked, and their meaning on each axis."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyopencl.array import Array as DeviceArray

from clconv.core.options import Shape, choice, integer
from clconv.families.filter.stencil import Reach
from clconv.ops.arguments import Input, as_array

# NumPy moved it in 1.25.
AxisError: Any = getattr(np, "exceptions", np).AxisError
#: Our padding mode for each of SciPy's. Its "reflect" is not ours, which is PyTorch's.
MODES = {
    "reflect": "symmetric",
    "constant": "zeros",
    "nearest": "replicate",
    "mirror": "reflect",
    "wrap": "circular",
    "grid-mirror": "symmetric",
    "grid-constant": "zeros",
    "grid-wrap": "circular",
}
#: The longest filter that is made from a size, a sigma or a radius.
MAX_TAPS = 2**24


class BadValue(ValueError, RuntimeError):
    """SciPy raises a `RuntimeError` for many bad arguments, and programs catch that."""


class BadType(TypeError, RuntimeError):
    """The same, for an output of the wrong kind."""


class BadRadius(TypeError, BadValue):
    """SciPy takes a fractional radius for a bad value."""


class BadAxis(AxisError, BadValue):  # type: ignore[misc]
    """For an axis that the input does not have."""

    def __str__(self) -> str:
        return str(self.args[0])


def padding(mode: Any) -> str:
    return MODES[choice("mode", mode, MODES)]


def on_host(value: Any) -> Any:
    return value.get() if isinstance(value, DeviceArray) else value


def window_array(name: str, value: Input, dtype: type, axes: Shape) -> NDArray[Any]:
    """Weights, a footprint or a structure, which have one axis for each of `axes`."""
    array: NDArray[Any] = np.array(as_array(name, on_host(value)), dtype)
    if array.ndim != len(axes):
        # Programs look for SciPy's words here, and in `each`.
        raise ValueError(
            f"{name} must have {len(axes)} axes, one for each that is filtered, got shape "
            f"{array.shape}; {name}.ndim ({array.ndim}) must match len(axes) ({len(axes)})"
        )
    if not array.size:
        raise ValueError(f"{name} must not be empty, got shape {array.shape}")
    return array


def expanded(array: NDArray[Any], axes: Shape, ndim: int) -> NDArray[Any]:
    """With all the image's axes. As in SciPy, its own are `axes` in ascending order."""
    return np.expand_dims(array, [axis for axis in range(ndim) if axis not in axes])


def on_all_axes(name: str, value: Any, axes: Shape, ndim: int) -> list[Any]:
    """Zero on the others. As in SciPy, the order of `axes` counts only if some are left out."""
    given = dict(zip(axes if len(axes) < ndim else range(ndim), each(name, value, axes)))
    return [given.get(axis, 0) for axis in range(ndim)]


def window_reach(taps: Shape, origin: Any, axes: Shape, mode: Any) -> list[Reach]:
    """Of a window that has all the image's axes."""
    origins, own = on_all_axes("origin", origin, axes, len(taps)), padding(mode)
    return [_reach(n, shift, own) for n, shift in zip(taps, origins)]


def line_reach(ndim: int, axis: int, taps: int, origin: Any, mode: Any) -> list[Reach]:
    own = _reach(taps, each("origin", origin, (axis,))[0], padding(mode))
    return [own if number == axis else Reach() for number in range(ndim)]


def _reach(taps: int, origin: Any, mode: str) -> Reach:
    """An origin of zero centres the taps."""
    low = taps // 2 + integer("origin", origin)
    if not 0 <= low < taps:
        raise ValueError(f"origin must be {-(taps // 2)} to {(taps - 1) // 2} for {taps} taps")
    return Reach(low, taps - 1 - low, mode)


def mirrored(reach: Iterable[Reach]) -> list[Reach]:
    return [Reach(high, low, mode) for low, high, mode in reach]


def mirrored_origin(taps: Iterable[int], origin: Any, axes: Shape) -> list[int]:
    """That of the window when it is read backward."""
    origins = (integer("origin", one) for one in each("origin", origin, axes))
    return [-one - 1 + n % 2 for one, n in zip(origins, taps)]


def checked_taps(count: float) -> int:
    if not count <= MAX_TAPS:
        raise ValueError(f"the filter has {count:,} taps on an axis; the limit is {MAX_TAPS:,}")
    return int(count)


def by_axis(ndim: int, axes: Any, **options: Any) -> list[tuple[int, dict[str, Any]]]:
    """Each filtered axis, with its own value of every option."""
    filtered = filtered_axes(axes, ndim)
    entries = [each(name, value, filtered) for name, value in options.items()]
    return [(axis, dict(zip(options, values))) for axis, *values in zip(filtered, *entries)]


def each(name: str, value: Any, axes: Shape) -> list[Any]:
    """One entry for each of `axes`, from a single value or a sequence."""
    if isinstance(value, str) or not np.iterable(value):
        return [value] * len(axes)
    entries = list(value)
    if len(entries) != len(axes):
        raise ValueError(
            f"{name} must have {len(axes)} entries, one per filtered axis: {value}; "
            "a sequence argument must have length equal to input rank, or to len(axes)"
        )
    return entries


def one_axis(axis: Any, ndim: int) -> int:
    if not hasattr(axis, "__index__"):
        raise TypeError(f"an axis must be an integer; {axis!r} cannot be interpreted as an integer")
    if not -ndim <= (number := integer("an axis", axis)) < ndim:
        raise BadAxis(f"axis {number} is out of range for an input of {ndim} axes")
    return number % ndim


def filtered_axes(axes: Any, ndim: int) -> Shape:
    """Counted from zero, in the order given."""
    if axes is None:
        return tuple(range(ndim))
    found = tuple(one_axis(axis, ndim) for axis in (axes if np.iterable(axes) else [axes]))
    if len(set(found)) < len(found):
        raise ValueError(f"axes must be unique, got {axes}")
    return found
