"""The device array."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NoReturn, TypeAlias

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike, NDArray
from pyopencl.array import Array

from clconv.arrays import creation, functions, transfer, ufuncs, views
from clconv.arrays.elementwise import assign
from clconv.arrays.reductions import reduce
from clconv.core.elements import kind_of
from clconv.core.interchange import as_numpy
from clconv.core.options import Shape
from clconv.driver.session import Session

Axes: TypeAlias = int | tuple[int, ...] | None


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self: self._apply(ufunc, [self])


def _binary(ufunc: np.ufunc, reflected: bool = False, in_place: bool = False) -> Callable[..., Any]:
    def method(self: "GpuArray", other: Any) -> Any:
        if not isinstance(other, Array | int) and kind_of(as_numpy(other).dtype) not in "fiubc":
            return NotImplemented
        operands = [other, self] if reflected else [self, other]
        return self._apply(ufunc, operands, self if in_place else None)

    return method


def _operators(ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    return _binary(ufunc), _binary(ufunc, reflected=True), _binary(ufunc, in_place=True)


# mypy: disable-error-code="override"
class GpuArray(Array):
    """A `pyopencl.array.Array` that is right on every view, and knows its `GpuContext`.

    Slices, transposes and reshapes are views, as in NumPy. Arithmetic, comparisons,
    reductions and some of NumPy's functions, such as ``maximum``, ``where``, ``concatenate`` and
    ``pad``, run on the device, asynchronously, with NumPy's broadcasting and result types.
    ``numpy.asarray`` downloads. Make one with `GpuContext.array`, `GpuContext.empty` or
    `GpuContext.zeros`.
    """

    #: Gives the `GpuContext` for a PyOpenCL context. That class makes arrays, so it sets this.
    _adopt: ClassVar[Callable[[cl.Context, cl.CommandQueue | None], Session]]
    #: The subclass that NumPy's functions give; see lenient.py.
    _lenient: ClassVar[type["GpuArray"]]

    @property
    def gpu_context(self) -> Any:
        """The `GpuContext`; ``context`` is PyOpenCL's."""
        return self._session

    @property
    def _session(self) -> Session:
        # PyOpenCL hands the allocator, and no attribute of a subclass, to each derived array.
        owner = getattr(self.allocator, "__self__", None)
        assert self.context is not None
        return owner if isinstance(owner, Session) else GpuArray._adopt(self.context, self.queue)

    @property
    def _derived(self) -> type["GpuArray"]:
        """The class of copies and of results of arithmetic."""
        return self._lenient if isinstance(self, self._lenient) else GpuArray

    @property
    def shape(self) -> Shape:
        """The length of each axis. Assigning to it reshapes in place, if the strides allow."""
        return self._shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        if hasattr(self, "_shape"):
            reshaped = self.reshape(shape)
            if self.size and reshaped.base_data is not self.base_data:
                raise ValueError(f"strides {self.strides} cannot take shape {shape}; use reshape")
            shape, self.strides, self._flags = reshaped.shape, reshaped.strides, None
        self._shape = shape

    @property
    def itemsize(self) -> int:
        """The bytes in one cell."""
        return self.dtype.itemsize

    def __reduce__(self) -> NoReturn:
        raise RuntimeError("a GpuArray cannot be pickled; download it with numpy.asarray first")

    # To and from the host.

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot be read without a copy")
        return np.asarray(self.get(), dtype)

    def get(self, queue: Any = None, ary: NDArray[Any] | None = None) -> NDArray[Any]:
        """Downloads the values, into `ary` if that is given."""
        host = transfer.download(self._session, self._on(queue))
        if ary is None:
            return host
        self._check_host(ary)
        np.copyto(ary, host.reshape(ary.shape))
        return ary

    def get_async(self, queue: Any = None, ary: Any = None) -> tuple[NDArray[Any], cl.Event]:
        """As `get`, with an event for code that expects one."""
        return self.get(queue, ary), cl.enqueue_marker(self._session.queue)

    def set(self, ary: NDArray[Any], queue: Any = None, async_: Any = None) -> None:
        """Uploads a host array of the same size and dtype."""
        self._check_host(ary)
        transfer.upload(self._session, self._on(queue), ary.reshape(self.shape))

    def read(self, dst: NDArray[Any]) -> None:
        """pygpu's name for ``get(ary=dst)``."""
        self.get(ary=dst)

    def write(self, src: NDArray[Any]) -> None:
        """pygpu's name for `set`."""
        self.set(src)

    def finish(self) -> None:
        """Waits for the work that writes this array."""
        with self._session.lock:
            super().finish()

    sync = finish

    def transfer(self, context: Session) -> "GpuArray":
        """A copy on another context."""
        return transfer.copy_of(GpuArray, context, self.get())

    def _check_host(self, host: NDArray[Any]) -> None:
        if not isinstance(host, np.ndarray | np.generic):
            raise TypeError(f"the host array must be a NumPy array, got {type(host).__name__}")
        if host.size != self.size or host.dtype != self.dtype:
            raise ValueError(
                f"the host array must have {self.size} cells of {self.dtype}, "
                f"got {host.size} of {host.dtype}"
            )

    def _on(self, queue: cl.CommandQueue | None) -> "GpuArray":
        """Work runs on the context's queue, after what is waiting on `queue`."""
        if not isinstance(queue, cl.CommandQueue | None):
            raise TypeError(f"queue must be a pyopencl.CommandQueue or None, got {queue!r}")
        return self if queue is None else self.with_queue(queue)

    def _scalar(self) -> Any:
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} has no single value")
        return self.get().item()

    def __bool__(self) -> bool:
        return bool(self._scalar())

    def __int__(self) -> int:
        return int(self._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    # Copies.

    def copy(self, order: Any = "C", *, queue: Any = None) -> "GpuArray":
        """A dense copy in `order`: "C", "F", or "A" for this array's own."""
        if isinstance(order, cl.CommandQueue):
            order, queue = "C", order
        return self._on(queue).astype(self.dtype, order or "C")

    def __copy__(self, memo: Any = None) -> "GpuArray":
        return self.copy("A")

    __deepcopy__ = __copy__

    def astype(
        self, dtype: DTypeLike, order: Any = "A", copy: bool = True, *, queue: Any = None
    ) -> "GpuArray":
        """A dense array of `dtype`; with ``copy=False``, this one if it already fits."""
        if isinstance(order, cl.CommandQueue):
            order, queue = "A", order
        flags = self.flags
        if order in ("A", "K"):
            if not copy and dtype == self.dtype:
                return self
            order = "F" if flags.f_contiguous and not flags.c_contiguous else "C"
        fits = flags.f_contiguous if order == "F" else flags.c_contiguous
        if not copy and fits and dtype == self.dtype:
            return self
        result = creation.empty(self._derived, self._session, self.shape, dtype, order)
        assign(self._session, result, self._on(queue))
        return result

    # For zeros_like and empty_like, PyOpenCL would put a view's strides on a buffer too small.

    def _new_like_me(self, *args: Any, **kwargs: Any) -> Any:
        return self._made_dense(super()._new_like_me(*args, **kwargs))

    def _new_with_changes(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        changed = super()._new_with_changes(data, *args, **kwargs)
        return self._made_dense(changed) if data is None else changed

    @staticmethod
    def _made_dense(new: Any) -> Any:
        if new.flags.forc:
            return new
        owner = new.queue or new.context
        return type(new)(owner, new.shape, new.dtype, "C", new.allocator, new.base_data)

    def fill(self, value: Any, queue: Any = None, wait_for: Any = None) -> "GpuArray":
        """Sets every cell to `value`, and returns the array."""
        self.setitem(..., value, queue, wait_for)
        return self

    def setitem(self, subscript: Any, value: Any, queue: Any = None, wait_for: Any = None) -> None:
        """``self[subscript] = value``, after the events `wait_for`."""
        context, target = self._session, views.sliced(self._on(queue), subscript)
        target.events.extend(wait_for or ())
        if isinstance(value, Array):
            assign(context, target, value)
        else:
            transfer.upload(context, target, value)

    def __setitem__(self, subscript: Any, value: Any) -> None:
        self.setitem(subscript, value)

    def reverse(self, queue: Any = None) -> "GpuArray":
        """A copy with the cells in the opposite order, as if the array were flat."""
        return self[(slice(None, None, -1),) * self.ndim].copy(queue=queue)

    # Views.

    def __getitem__(self, index: Any) -> "GpuArray":
        return views.sliced(self, index)

    def __iter__(self) -> Iterator["GpuArray"]:
        # Python's fallback would take an array with no axes for an empty one.
        if not self.ndim:
            raise TypeError("an array with no axes cannot be iterated over")
        return (self[index] for index in range(self.shape[0]))

    def transpose(self, *order: Any, axes: Any = None) -> "GpuArray":
        """A view with the axes in `order`, by default reversed; `axes` is PyOpenCL's keyword."""
        if order and axes is not None:
            raise TypeError("transpose takes the axes by position or by keyword, not both")
        return views.as_numpy_would(self, lambda host: host.transpose(*order or [axes]))

    def squeeze(self, axis: Any = None) -> "GpuArray":
        """A view without the axes of length one."""
        return views.as_numpy_would(self, lambda host: host.squeeze(axis))

    def view(self, dtype: DTypeLike | None = None) -> "GpuArray":
        """The same bytes as `dtype`."""
        return views.as_numpy_would(self, lambda host: host.view(dtype or self.dtype))

    def reshape(self, *shape: Any, order: Any = "C") -> "GpuArray":
        """The cells under another shape: a view if the strides allow one, and else a copy."""
        whole = np.broadcast_to(False, self.shape).reshape(*shape).shape
        as_view: Callable[..., GpuArray] = Array.reshape
        try:
            return as_view(self, whole, order=order)
        except ValueError:
            return as_view(self.copy(order), whole, order=order)

    def ravel(self, order: Any = "C") -> "GpuArray":
        """The cells along one dense axis: a view if they already lie so, and else a copy."""
        flat = self.reshape(self.size, order=order)
        return flat if flat.flags.c_contiguous else flat.copy()

    def map_to_host(self, *args: Any, **kwargs: Any) -> Any:
        """As in PyOpenCL, for dense arrays only."""
        if not self.flags.forc:
            raise ValueError(f"only a dense array can be mapped; this has strides {self.strides}")
        with self._session.lock:
            return super().map_to_host(*args, **kwargs)

    # Arithmetic.

    def _apply(self, ufunc: np.ufunc, operands: Sequence[Any], out: Any = None) -> Any:
        return ufuncs.apply(self._derived, self._session, ufunc, operands, out)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out, *_) = options.pop("out", [None])
        if method != "__call__" or options:
            raise TypeError(
                f"{ufunc.__name__} on device arrays takes only operands and out=, and does not "
                "reduce; use a method such as sum, or download them with numpy.asarray"
            )
        return self._apply(ufunc, inputs, out)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        result = functions.on_device(self._lenient, self._session, function, args, options)
        if result is not None:
            return result
        with functions.left_to_numpy():
            return self._by_numpy(function, args, options)

    def _by_numpy(self, function: Any, args: Any, options: Any) -> Any:
        return functions.by_numpy(self, function, args, options)

    def maximum(self, other: ArrayLike | Array, out: Array | None = None) -> Any:
        """The greater of each pair of cells, or NaN if either is."""
        return self._apply(np.maximum, [self, other], out)

    def minimum(self, other: ArrayLike | Array, out: Array | None = None) -> Any:
        """The lesser of each pair of cells, or NaN if either is."""
        return self._apply(np.minimum, [self, other], out)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        """The cells, kept between `min` and `max`; None is no bound."""
        operands = (self, min, max, out)
        result = functions.on_device(self._lenient, self._session, np.clip, operands, options)
        return self.get().clip(min, max, out, **options) if result is None else result

    def mul_add(self, selffac: Any, other: Any, otherfac: Any, queue: Any = None) -> Any:
        """``selffac * self + otherfac * other``."""
        return self._on(queue) * selffac + other * otherfac

    @property
    def imag(self) -> "GpuArray":
        """Zeros."""
        return creation.empty(GpuArray, self._session, self.shape, self.dtype).fill(0)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.true_divide)
    __div__, __rdiv__ = __truediv__, __rtruediv__
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    # Reductions.

    def sum(
        self, axis: Axes = None, dtype: DTypeLike | None = None, out: Any = None,
        keepdims: bool = False,
    ) -> Any:  # fmt: skip
        """The sum over `axis`. Its order is fixed, so it repeats to the bit."""
        return reduce(self._session, "sum", self, axis, dtype, out, keepdims)

    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, out: Any = None,
        keepdims: bool = False,
    ) -> Any:  # fmt: skip
        """The mean over `axis`; of integers in float64, unless `dtype` is given."""
        return reduce(self._session, "mean", self, axis, dtype, out, keepdims)

    def max(self, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
        """The greatest cell over `axis`, or NaN if any is."""
        return reduce(self._session, "max", self, axis, None, out, keepdims)

    def min(self, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
        """The least cell over `axis`, or NaN if any is."""
        return reduce(self._session, "min", self, axis, None, out, keepdims)

    def argmax(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
        """The index of the first NaN, or else of the first maximum; flat if `axis` is None."""
        return reduce(self._session, "argmax", self, axis, None, out, keepdims)

    def argmin(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
        """The index of the first NaN, or else of the first minimum; flat if `axis` is None."""
        return reduce(self._session, "argmin", self, axis, None, out, keepdims)

    def any(self, queue: Any = None, wait_for: Any = None, **options: Any) -> Any:
        """Whether any cell is not zero. The options are ``axis``, ``out`` and ``keepdims``."""
        return self._on(queue)._truth("any", wait_for, options)

    def all(self, queue: Any = None, wait_for: Any = None, **options: Any) -> Any:
        """Whether no cell is zero. The options are ``axis``, ``out`` and ``keepdims``."""
        return self._on(queue)._truth("all", wait_for, options)

    def _truth(self, name: str, wait_for: Any, options: dict[str, Any]) -> Any:
        if unknown := options.keys() - {"axis", "out", "keepdims"}:
            raise TypeError(
                f"{name} of a device array takes no {min(unknown)}; download it with numpy.asarray"
            )
        self.events.extend(wait_for or ())
        return reduce(self._session, name, self, **options)
