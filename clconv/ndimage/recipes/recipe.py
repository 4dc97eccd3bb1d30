"""Collecting a filter's steps, and the type of its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import isnan, nan
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clconv.core.elements import FLOAT32, FLOAT64, DType, is_element, is_float, is_real
from clconv.errors import UnsupportedException
from clconv.families.filter.job import Cells, Given, Spread, Step, Steps
from clconv.families.filter.stencil import Stencil
from clconv.ndimage.recipes.arguments import BadType, BadValue
from clconv.ndimage.recipes.precision import Bounds, sums_type
from clconv.ops.arguments import real_number

BOOL, INT64 = np.dtype(bool), np.dtype(np.int64)


class Value(NamedTuple):
    """An image that a step makes."""

    number: int
    dtype: DType
    bounds: Bounds


class Output(NamedTuple):
    """The argument `output`."""

    dtype: DType | None = None
    is_array: bool = False
    #: Whether it is a dtype's name, which SciPy does not promote to a complex one.
    is_name: bool = False

    @classmethod
    def of(cls, output: Any, arrays: Any = np.ndarray) -> "Output":
        if isinstance(output, arrays):
            return cls(output.dtype.newbyteorder("="), is_array=True)
        # NumPy would take a Zarr or HDF5 array for its dtype, and nothing would be written to it.
        if hasattr(output, "__setitem__"):
            raise TypeError(
                "output must be a dtype, a NumPy array or a device array, "
                f"got {type(output).__name__}"
            )
        dtype = None if output is None else np.dtype(output).newbyteorder("=")
        return cls(dtype, is_name=isinstance(output, str))


class Filter(NamedTuple):
    #: Those of the result, or of its real and its imaginary part.
    parts: tuple[Steps, ...]
    dtype: DType
    warnings: tuple[str, ...]


def held(dtype: DType) -> DType:
    """The type in which kernels hold such cells, or each part of complex ones."""
    real = np.empty(0, dtype).real.dtype.newbyteorder("=")
    return real if is_element(real) else FLOAT64


class Recipe:
    """Its images are "input", "imaginary" if that is complex, and any that are added."""

    def __init__(
        self, ndim: int, dtypes: Mapping[str, DType], output: Output,
        single_on: str | None = None, bounds: Bounds | None = None,
    ) -> None:  # fmt: skip
        """`single_on` names a device that has no float64. `bounds` are the input's, if known."""
        self.ndim, self.output, self._single_on = ndim, output, single_on
        self._steps: list[Step] = []
        self._warnings: list[str] = []
        self._source = dtypes["input"].newbyteorder("=")
        self._result = self._source if output.dtype is None else output.dtype
        self.images = {name: self._add(Given(name), [], held(one)) for name, one in dtypes.items()}
        self.images["input"] = self.images["input"]._replace(
            bounds=bounds or self.images["input"].bounds
        )
        #: The input, or its real and imaginary parts.
        self.parts = [self.images["input"]]
        if self._source.kind == "c":
            self.parts.append(self._add(Given("imaginary"), [], held(self._source)))

    def warn(self, message: str) -> None:
        self._warnings.append(message)

    def real_image(self) -> Value:
        """The input, for a filter that cannot take a complex one."""
        if len(self.parts) > 1:
            raise TypeError(f"input must hold real numbers, got dtype {self._source}")
        return self.parts[0]

    def settle_result(self, is_complex: bool = False, default: DType | None = None) -> DType:
        """Fixes the result's type, and gives that of each of its parts.

        It is complex if the input is, or under `is_complex`. A `default` yields only to an array.
        """
        is_complex |= len(self.parts) > 1
        asked = self.output
        if default is not None and not asked.is_array:
            self._result = default
        if is_complex and self._result.kind != "c":
            if asked.is_array or asked.is_name:
                raise BadType(f"the result is complex, and cannot go in an output of {asked.dtype}")
            if asked.dtype is not None:
                self.warn("promoting specified output dtype to complex")
            self._result = np.promote_types(held(self._result), np.complex64)
        if not is_complex and not is_real(self._result):
            raise BadType(f"the output must have a real dtype, got {self._result}")
        return held(self._result)

    def cvals(self, cval: Any) -> list[float]:
        """One for each of `parts`. Equal NaNs are one object, so that jobs compare equal."""
        is_split = len(self.parts) > 1 and np.iscomplexobj(cval)
        given = [np.real(cval), np.imag(cval)] if is_split else [cval, 0.0][: len(self.parts)]
        numbers = [real_number("cval", one) for one in given]
        return [nan if isnan(number) else number for number in numbers]

    def sums_type(self, source: DType, result: DType, bounds: Bounds, is_whole: bool) -> DType:
        if self._single_on and is_float(result) and FLOAT64 not in (source, result):
            return FLOAT32
        return sums_type(source, result, bounds, is_whole)

    def real_type(self, value: Value) -> DType:
        """The floating type that holds its cells."""
        is_small = not is_float(value.dtype) and value.bounds.magnitude <= 2**22
        is_enough = np.can_cast(value.dtype, FLOAT32) or is_small
        return FLOAT32 if is_enough else FLOAT64

    def stencil(
        self, stencil: Stencil, image: Value, dtype: DType | None = None,
        bounds: Bounds | None = None,
    ) -> Value:  # fmt: skip
        dtype = image.dtype if dtype is None else dtype
        if stencil.working:
            self._check_types(stencil.working, image.dtype, dtype)
        return self._add(stencil, [image], dtype, bounds)

    def joined(self, terms: Sequence[Value]) -> Value | None:
        """The sum of floating stencils as one, if they differ in nothing but their weights."""
        steps = [self._steps[one.number] for one in terms]
        sums = [one for one, _, _ in steps if isinstance(one, Stencil)]
        forms = {
            (replace(one, passes=()), step.sources, tuple(line.reach for line in one.passes))
            for one, step in zip(sums, steps)
        }
        if not (2 <= len(sums) == len(terms) <= 3 and len(forms) == 1 and is_float(terms[0].dtype)):
            return None
        first, *others = (
            tuple(replace(line, smooths=False) for line in one.passes) for one in sums
        )
        whole = replace(sums[0], passes=first, others=tuple(others))
        self._steps.append(steps[0]._replace(operation=whole))
        return terms[0]._replace(number=len(self._steps) - 1)

    def spread(self, spread: Spread, image: Value, mask: Value) -> Value:
        return self._add(spread, [image, mask], BOOL)

    def cells(
        self, formula: str, sources: Sequence[Value], dtype: DType, computed: DType | None = None,
        raw: bool = False, bounds: Bounds | None = None,
    ) -> Value:  # fmt: skip
        """`formula` is computed in `dtype`, unless `computed` is given."""
        computed = dtype if computed is None else computed
        self._check_types(computed, dtype, *(one.dtype for one in sources if not raw))
        return self._add(Cells(formula, computed, raw), sources, dtype, bounds)

    def cast(self, value: Value, dtype: DType) -> Value:
        """As SciPy's kernels cast: to an integer by truncation, which wraps around."""
        if value.dtype == dtype:
            return value
        formula = "a"
        if is_float(value.dtype) and not is_float(dtype):
            formula = "(ga_long)a"
            formula = f"a < 0 ? (ga_ulong){formula} : (ga_ulong)a" if dtype == "u8" else formula
        return self.cells(formula, [value], dtype, value.dtype, bounds=value.bounds)

    def truth(self, value: Value) -> Value:
        if value.dtype == FLOAT64:
            return self.cells("(a & LONG_MAX) != 0", [value], BOOL, INT64, raw=True)
        return value if value.dtype == BOOL else self.cells("a != 0", [value], BOOL, value.dtype)

    def finished(self, parts: Sequence[Value]) -> Filter:
        warnings = tuple(dict.fromkeys(self._warnings))
        return Filter(tuple(map(self._steps_to, parts)), self._result, warnings)

    def _steps_to(self, value: Value) -> Steps:
        if isinstance(self._steps[value.number].operation, Given):
            value = self.cells("a", [value], value.dtype)
        used = {value.number}
        for number in reversed(range(value.number + 1)):
            used.update(self._steps[number].sources if number in used else ())
        places = {number: place for place, number in enumerate(sorted(used))}
        steps = (self._steps[number] for number in places)
        return tuple(one._replace(sources=tuple(places[n] for n in one.sources)) for one in steps)

    def _add(
        self, operation: Given | Stencil | Cells | Spread, sources: Sequence[Value], dtype: DType,
        bounds: Bounds | None = None,
    ) -> Value:  # fmt: skip
        self._steps.append(Step(operation, tuple(one.number for one in sources), dtype))
        is_known = bounds is not None and bounds.fit(dtype)
        return Value(
            len(self._steps) - 1, dtype, bounds if bounds and is_known else Bounds.of(dtype)
        )

    def _check_types(self, *dtypes: DType) -> None:
        if self._single_on and FLOAT64 in dtypes:
            raise UnsupportedException(
                f"filtering {self._source} into {self._result} needs float64, which "
                f"{self._single_on} lacks; convert the input and the output to float32"
            )


#: Adds a filter's steps, and gives the result or its two parts.
Maker: TypeAlias = Callable[..., Value | Sequence[Value]]


def made(recipe: Recipe, make: Maker, options: Sequence[Any]) -> Filter:
    try:
        result = make(recipe, *options)
    except BadValue:
        raise
    except ValueError as error:
        raise BadValue(*error.args) from None
    return recipe.finished([result] if isinstance(result, Value) else result)
