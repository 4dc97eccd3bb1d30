"""The types of the cells of arrays. All that kernels and planners need to know of one is here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

DType: TypeAlias = np.dtype[Any]
Floats: TypeAlias = NDArray[np.float64]
FLOAT_TYPES: tuple[DType, ...] = tuple(map(np.dtype, ("float16", ml_dtypes.bfloat16, "f4", "f8")))
FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = FLOAT_TYPES
FLOAT_NAMES = tuple(dtype.name for dtype in FLOAT_TYPES)
#: In place of float32's `tolerance`, where operands are rounded to 11 bits.
TF32_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class ElementType:
    """One row of the table. Templates get these in their parameters, and read their fields."""

    dtype: DType
    #: The C type in memory.
    stored: str
    #: The type of a cell once it is loaded, which is never narrower than 32 bits, and in C.
    loaded: DType
    lane: str
    #: The least value of a lane, in C.
    lowest: str
    #: The relative error, in the 2-norm, that a result may have.
    tolerance: float = 0.0
    #: Empty if C converts a cell. Else the name that its conversions have: ``vload_<codec>`` and
    #: ``vstore_<codec>``, and for bits ``<codec>_value`` and ``<codec>_bits``.
    codec: str = ""

    def __repr__(self) -> str:
        return self.dtype.name

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.loaded.kind == "f"

    @property
    def is_truth(self) -> bool:
        """Whether anything but zero is stored as one."""
        return self.dtype.kind == "b"

    @property
    def is_double(self) -> bool:
        """Whether it needs a device with float64."""
        return self.loaded == FLOAT64

    @property
    def fills_lane(self) -> bool:
        """Whether a vector of cells is loaded and stored as it is."""
        return self.dtype == self.loaded

    @property
    def real(self) -> "ElementType":
        """The type in which products of such cells are summed."""
        return element(FLOAT64 if self.is_double else FLOAT32)

    @property
    def words(self) -> int:
        """The 32-bit registers of one lane."""
        return self.loaded.itemsize // 4

    @property
    def mask(self) -> str:
        """The signed C type as wide as a lane, which comparisons of vectors give."""
        return ("int", "long")[self.words - 1]

    @property
    def bits(self) -> "ElementType":
        """The unsigned type of the same size. Cells that are only moved go as these."""
        return element(f"u{self.itemsize}")

    def literal(self, number: float) -> str:
        """A floating constant of a lane, in C."""
        return repr(float(number)) + ("" if self.is_double else "f")


def _row(name: str, stored: str, loaded: str, *rest: Any) -> ElementType:
    return ElementType(np.dtype(name), stored, np.dtype(loaded), *rest)


_TABLE = {
    row.dtype: row
    for row in (
        _row("bool", "ga_bool", "int32", "int", "INT_MIN"),
        _row("int8", "ga_byte", "int32", "int", "INT_MIN"),
        _row("uint8", "ga_ubyte", "int32", "int", "INT_MIN"),
        _row("int16", "ga_short", "int32", "int", "INT_MIN"),
        _row("uint16", "ga_ushort", "int32", "int", "INT_MIN"),
        _row("int32", "ga_int", "int32", "int", "INT_MIN"),
        _row("uint32", "ga_uint", "uint32", "uint", "0"),
        _row("int64", "ga_long", "int64", "long", "LONG_MIN"),
        _row("uint64", "ga_ulong", "uint64", "ulong", "0"),
        # Not ga_half, which is a struct: vload_half and vstore_half take the plain type.
        _row("float16", "half", "float32", "float", "(-INFINITY)", 2e-3, "half"),
        _row("bfloat16", "ga_ushort", "float32", "float", "(-INFINITY)", 8e-3, "bfloat"),
        _row("float32", "ga_float", "float32", "float", "(-INFINITY)", 2e-5),
        _row("float64", "ga_double", "float64", "double", "(-INFINITY)", 1e-12),
    )
}


def element(dtype: DTypeLike | ElementType) -> ElementType:
    """The row of a NumPy type, in either byte order."""
    kind = np.dtype(dtype.dtype if isinstance(dtype, ElementType) else dtype).newbyteorder("=")
    if kind not in _TABLE:
        raise TypeError(f"kernels have no type for {kind.name}")
    return _TABLE[kind]


def is_element(dtype: DType) -> bool:
    return dtype.newbyteorder("=") in _TABLE


def kind_of(dtype: DType) -> str:
    """``dtype.kind``, but "f" for bfloat16, which NumPy takes for raw bytes."""
    return "f" if dtype.type is BFLOAT16.type else dtype.kind


def is_float(dtype: DType) -> bool:
    return kind_of(dtype) == "f"


def is_real(dtype: DType) -> bool:
    """Whether it holds floats, integers or truths."""
    return kind_of(dtype) in "fiub"


def float_limits(dtype: DType) -> "np.finfo[Any]":
    """``numpy.finfo``, which itself refuses bfloat16."""
    finfo: Callable[[DType], np.finfo[Any]] = ml_dtypes.finfo
    return finfo(dtype)


def common_type(*dtypes: DType) -> DType:
    """``numpy.result_type``, which with an older ml_dtypes refuses bfloat16 beside most types."""
    others = [dtype for dtype in dtypes if dtype.type is not BFLOAT16.type]
    if len(others) == len(dtypes):
        return np.result_type(*others)
    is_enough = all(dtype.itemsize == 1 for dtype in others)
    return BFLOAT16 if is_enough else np.result_type(FLOAT32, *others)


def sum_type(dtype: DType) -> DType:
    """`ElementType.real`, for code that holds NumPy's types."""
    return _SUM_TYPES[dtype]


# Looked up, because a planner's search asks thousands of times.
_SUM_TYPES = {dtype: row.real.dtype for dtype, row in _TABLE.items()}
