"""A launch's arguments as a C parameter list, and as the bytes that fill it."""

import struct
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from numpy.typing import DTypeLike

from clconv.core.elements import ElementType, element
from clconv.core.formula import Formula
from clconv.core.plan import Launch, Pointer, Real

_GROUP_HINT = """\
#if defined(__NVPTX__) || defined(__NV_CL_C_VERSION)
#define ON_NVIDIA
/* Told a group's size, NVIDIA's assembler spills registers in order to fit more groups. */
#define GROUP_HINT(items)
#else
#define GROUP_HINT(items) GROUP_SIZE(items)
#endif"""
_ONE_ITEM_HINT = """\
#ifdef cl_intel_vec_len_hint
#pragma OPENCL EXTENSION cl_intel_vec_len_hint : enable
/* Intel's CPU compiler vectorises across items even if a group has one, which can take minutes. */
#define ONE_ITEM __attribute__((intel_vec_len_hint(1)))
#else
#define ONE_ITEM
#endif"""


def c_type(dtype: DTypeLike | ElementType) -> str:
    return element(dtype).stored


@dataclass(frozen=True)
class Signature:
    """The text that a template gets as ``k``."""

    name: str
    #: ``index_t``, the argument structs and what `head` needs; it precedes the template.
    types: str
    #: From ``KERNEL`` to the closing parenthesis.
    head: str
    #: The body's first lines, which add each pointer's offset.
    rebase: str
    #: The parameters' names, as they are passed on in a call.
    names: str
    formula: Formula | None = None

    def takes(self, name: str) -> bool:
        return name in self.names.split(", ")

    @property
    def constants(self) -> list[str]:
        """The parameters that are the formula's."""
        return [name for name in self.names.split(", ") if name.startswith("constant")]

    @property
    def body_head(self) -> str:
        """In place of `head`, for a long body that `caller` then runs: PoCL compiles whatever is
        in the kernel function itself three times. The body knows its group as ``worker``."""
        parameters = self.head.partition(f"{self.name}(")[2]
        return f"OUT_OF_LINE void run(const index_t worker, const index_t workers,{parameters}"

    @property
    def caller(self) -> str:
        return f"{self.head}\n{{\n  run(GID_0, GDIM_0, {self.names});\n}}"


def signature(launch: Launch) -> Signature:
    forms = tuple([(key, _form(value)) for key, value in launch.arguments.items()])
    return _signature(launch.template, launch.items, launch.wide, forms)


def _form(value: Any) -> Hashable:
    """What an argument's declaration shows. A struct or an array is its class and parts."""
    if isinstance(value, Pointer):
        return Pointer("", value.dtype, writes=value.writes)
    if isinstance(value, Real):
        return Real(0, value.dtype)
    if isinstance(value, tuple):
        return _parts(value)
    return value if isinstance(value, Formula) else None


def _parts(value: tuple[Any, ...]) -> tuple[Any, ...]:
    if type(value) is tuple:
        return tuple, len(value), _parts(value[0]) if isinstance(value[0], tuple) else None
    return type(value), *[_parts(one) if isinstance(one, tuple) else None for one in value]


@lru_cache(maxsize=1024)
def _signature(
    template: str, items: int, wide: bool, forms: tuple[tuple[str, Hashable], ...]
) -> Signature:
    name = template.replace("/", "_")
    structs: dict[str, str] = {}
    parameters, rebase, names = [], [], []
    formula = None
    for key, form in forms:
        if isinstance(form, Formula):
            formula = form
            continue
        names.append(key)
        if isinstance(form, Pointer):
            pointee = ("" if form.writes else "const ") + c_type(form.dtype)
            parameters.append(f"GLOBAL_MEM {pointee} *restrict {key}, const ga_size {key}_offset")
            names.append(f"{key}_offset")
            rebase.append(f"{key} += {key}_offset;")
        elif isinstance(form, Real):
            parameters.append(f"const {c_type(form.dtype)} {key}")
        else:
            parameters.append(f"const {_declaration(key, form, structs)}")
    index = f"typedef {'ga_long' if wide else 'ga_int'} index_t;"
    typedefs = [f"typedef struct {{\n{fields}}} {kind};" for kind, fields in structs.items()]
    hints = f"GROUP_HINT({items})" + " ONE_ITEM" * (items == 1)
    head = f"KERNEL {hints} void {name}(\n    " + ",\n    ".join(parameters) + ")"
    types = "\n".join([_GROUP_HINT, *[_ONE_ITEM_HINT] * (items == 1), index, *typedefs])
    return Signature(name, types, head, "\n  ".join(rebase), ", ".join(names), formula)


def _declaration(name: str, form: Any, structs: dict[str, str]) -> str:
    if form is None:
        return f"index_t {name}"
    record, *parts = form
    if record is tuple:
        length, first = parts
        return _declaration(f"{name}[{length}]", first, structs)
    fields = "".join(f"  {_declaration(*one, structs)};\n" for one in zip(record._fields, parts))
    kind = record.__name__
    # One class may come with arrays of several lengths. The first keeps the plain name.
    while structs.setdefault(kind, fields) != fields:
        kind += "_"
    return f"{kind} {name}"


def index_bytes(value: Any, wide: bool) -> bytes:
    """An int or a struct as the kernel reads it."""
    numbers = _numbers((value,), [])
    return struct.pack(f"={len(numbers)}{'q' if wide else 'i'}", *numbers)


def _numbers(values: tuple[Any, ...], found: list[int]) -> list[int]:
    for one in values:
        if isinstance(one, tuple):
            _numbers(one, found)
        else:
            found.append(one)
    return found
