"""The parameters of a user's kernel: their declared types, and the check of each argument."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from clconv.core.elements import DType, element, is_element, is_float, is_real
from clconv.core.options import integer
from clconv.driver.quirks.pyopencl import NULL_BUFFER

#: The types of ``ga_size`` and ``ga_ssize`` arguments; the numbers are pygpu's.
SIZE, SSIZE = 24, 25
#: pygpu's number for each type.
TYPECODES = {
    **dict(enumerate(["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32"])),
    **{7: "int64", 8: "uint64", 11: "float32", 12: "float64", 23: "float16"},
    **{SIZE: "uint64", SSIZE: "int64"},
}
_SPACES = {
    getattr(cl.kernel_arg_address_qualifier, name.upper()): name
    for name in ("global", "constant", "local", "private")
}
_C_FLOATS = {"half": "float16", "ga_half": "float16", "float": "float32", "double": "float64"}
_C_INTEGER_BYTES = {"char": 1, "short": 2, "int": 4, "long": 8}


class Parameter(NamedTuple):
    #: As in "argument 2 (x)".
    label: str
    #: None for an array.
    dtype: DType | None
    is_size: bool
    #: What the source declares, without any star; empty if the driver does not tell.
    c_type: str


def parameters(kernel: cl.Kernel, types: Sequence[Any]) -> list[Parameter]:
    """`types`, checked against the source: a number in a pointer's place would crash."""
    shared = kernel.num_args == len(types) + 1 and _declared(kernel, len(types))[2] in ("local", "")
    if kernel.num_args != len(types) + shared:
        raise TypeError(f"types has {len(types)} entries, but the kernel takes {kernel.num_args}")
    found = []
    for index, entry in enumerate(types):
        name, c_type, space = _declared(kernel, index)
        label = f"argument {index}" + (f" ({name})" if name else "")
        dtype = _scalar_type(label, entry)
        if space and not _agrees(dtype, c_type, space):
            listed = "GpuArray" if dtype is None else dtype
            raise TypeError(f"types lists {label} as {listed}, but it is declared {space} {c_type}")
        is_size = isinstance(entry, int) and entry == SIZE
        found.append(Parameter(label, dtype, is_size, c_type.removesuffix("*")))
    return found


def _declared(kernel: cl.Kernel, index: int) -> tuple[str, str, str]:
    """A parameter's name, type and address space."""
    info = cl.kernel_arg_info
    try:
        space: Any = kernel.get_arg_info(index, info.ADDRESS_QUALIFIER)
        return (
            str(kernel.get_arg_info(index, info.NAME)),
            str(kernel.get_arg_info(index, info.TYPE_NAME)),
            _SPACES[space],
        )
    except cl.Error:
        return "", "", ""


def _scalar_type(label: str, entry: Any) -> DType | None:
    if isinstance(entry, type) and issubclass(entry, Array):
        return None
    name: Any = TYPECODES.get(entry, entry) if isinstance(entry, int) else entry
    dtype: DType = np.dtype(name)
    if entry is None or not is_element(dtype):
        raise TypeError(
            f"the type of {label} must be GpuArray, SIZE or a real dtype, got {entry!r}"
        )
    return dtype.newbyteorder("=")


def _agrees(dtype: DType | None, c_type: str, space: str) -> bool:
    if dtype is None:
        return space in ("global", "constant")
    if c_type in _C_FLOATS:
        return dtype == _C_FLOATS[c_type]
    if size := _C_INTEGER_BYTES.get(c_type.removeprefix("u")):
        return not is_float(dtype) and dtype.itemsize == size
    return space == "private"


def packed(
    declared: Sequence[Parameter], arguments: Sequence[Any], context: cl.Context
) -> list[Any]:
    """A buffer or bytes for each argument."""
    if len(arguments) != len(declared):
        raise TypeError(f"expected {len(declared)} arguments, got {len(arguments)}")
    values = [
        _buffer(one, value, context) if one.dtype is None else _number(one.label, one.dtype, value)
        for one, value in zip(declared, arguments)
    ]
    for index, (one, array) in enumerate(zip(declared, arguments), 1):
        if one.dtype is None and array.offset and array.size:
            told = index < len(declared) and declared[index].is_size
            if not (told and arguments[index] == array.offset):
                raise ValueError(
                    f"{one.label} is a view that starts {array.offset} bytes into its buffer: pass "
                    "its .offset as the next argument, a SIZE that the kernel adds, or a .copy()"
                )
    return values


def _buffer(parameter: Parameter, value: Any, context: cl.Context) -> Any:
    if not isinstance(value, Array):
        raise TypeError(f"{parameter.label} must be a device array, got {type(value).__name__}")
    if value.context != context:
        raise ValueError(f"{parameter.label} is on another context than the kernel")
    pointee = _C_FLOATS.get(parameter.c_type)
    if pointee and is_float(value.dtype) and value.dtype != pointee:
        raise TypeError(f"{parameter.label} must hold {pointee}, got {value.dtype}")
    return NULL_BUFFER if value.base_data is None else value.base_data


def _number(label: str, dtype: DType, value: Any) -> bytes:
    if element(dtype).is_truth or element(dtype).codec:
        raise ValueError(f"{label} cannot be a {dtype} scalar; use uint8 or float32")
    number: float
    if is_float(dtype):
        if isinstance(value, Array) or np.ndim(value) or not is_real(np.asarray(value).dtype):
            raise TypeError(f"{label} must be a real number, got {type(value).__name__}")
        number, high = float(value), float(np.finfo(dtype).max)
        low = -high
        # FLT_MAX as people write it is a little past the limit, and rounds to it.
        with np.errstate(over="ignore"):
            fits = math.isfinite(dtype.type(number)) or not math.isfinite(number)
    else:
        number, low, high = integer(label, value), np.iinfo(dtype).min, np.iinfo(dtype).max
        fits = low <= number <= high
    if not fits:
        raise ValueError(f"{label} must be from {low} to {high} as {dtype}, got {number}")
    return bytes(dtype.type(number).tobytes())
