"""The warp's instructions against CuTe's tables, which are read from NVIDIA's CUTLASS package.

A layout there takes (lane, element of that lane) to a place: in a matrix, column by column, or
among the bits that a copy moves.
"""

import ast
import re
from functools import cache
from importlib.metadata import distribution

import numpy as np
import pytest
from compilers import CLANG, run
from pycute import Layout
from warp_kernels import ldmatrix, mma

from clconv.codegen.render import KERNELS

CUTE = distribution("nvidia-cutlass").locate_file("cutlass_library/source/include/cute")
MMAS = {
    "float16": "SM80_16x8x16_F32F16F16F32_TN",
    "bfloat16": "SM80_16x8x16_F32BF16BF16F32_TN",
    "tf32": "SM80_16x8x8_F32TF32TF32F32_TN",
}
LOADS = {"GA_LDMATRIX": "SM75_U32x4_LDSM_N", "GA_LDMATRIX_TRANS": "SM75_U16x8_LDSM_T"}


@cache
def headers(*names):
    return "\n".join((CUTE / name).read_text() for name in names)


def places(instruction, member):
    """A table with a row for each lane."""
    text = headers("atom/mma_traits_sm80.hpp", "atom/copy_traits_sm75.hpp")
    pattern = rf"struct \w+_Traits<{instruction}>\s*(?::\s*\w+<(\w+)>)?\s*{{(.*?)}};"
    base, body = re.search(pattern, text, re.DOTALL).groups()
    if not (found := re.search(rf"using {member}\s*=\s*([^;]+);", body)):
        return places(base, member)
    if not found[1].startswith("Layout"):
        found = re.search(rf"using {found[1]}\s*=\s*([^;]+);", text)
    tuples = re.sub(r"[A-Za-z_\s]", "", found[1]).replace("<", "(").replace(">", ")")
    layout = Layout(*ast.literal_eval(tuples))
    return np.array([[layout(lane, n) for n in range(layout.size() // 32)] for lane in range(32)])


@pytest.mark.parametrize("tensor_format", MMAS)
def test_mma(gpu_like, rng, tensor_format):
    tables = [places(MMAS[tensor_format], f"{name}Layout") for name in "ABC"]
    depth = tables[0].size // 16
    a, b, c = (rng.integers(-99, 100, (2, *shape)) for shape in [(16, depth), (8, depth), (16, 8)])

    def dealt(matrices, table):
        return np.concatenate([one.ravel("F")[table] for one in matrices])

    got = mma(gpu_like, tensor_format, *map(dealt, (a, b, c), tables))
    np.testing.assert_array_equal(got, dealt(c + a @ b.swapaxes(1, 2), tables[2]))


@pytest.mark.parametrize("instruction", LOADS)
def test_ldmatrix(gpu_like, rng, instruction):
    rows, choices = np.arange(64 * 8).reshape(64, 8), rng.permutation(64)
    source, target = (
        places(LOADS[instruction], side)[:, ::16] // 16 for side in ("SrcLayout", "DstLayout")
    )
    moved = np.empty((2, 32 * 8), int)
    moved[:, source] = rows[choices].reshape(2, 32, 8)
    got = ldmatrix(gpu_like, instruction, rows, choices)
    np.testing.assert_array_equal(got.reshape(2, 32, 8), moved[:, target])


#: CuTe's names for the operands, and ours. Its sums go in as c and come out as d.
OPERANDS = {
    r"\bd(\d)": r"c\1",
    r"\bdst(\d)": r"words\1",
    r"smem_int_ptr|\(\(uint\)\(size_t\)\(shared\)\)": "shared",
    r"gmem_ptr|\(ulong\)\(global\)": "global",
    r"sizeof\(TS\)": "16",
    r"src_size|\(wanted\) \? 16 : 0": "bytes",
    r"\((\w+)\)\[(\d)\]": r"\1\2",
}


def assembly(text):
    """The first instruction, with its C operands in the places of their numbers."""
    strings, rest = re.search(r'volatile\s*\(((?:\s*"[^"]*")+)(.*?)\);', text, re.DOTALL).groups()
    for pattern, name in OPERANDS.items():
        rest = re.sub(pattern, name, rest)
    operands = re.findall(r'"[=+]?[rfln]"\s*\((\w+)', rest)
    instruction = "".join(re.findall(r'"([^"]*)"', strings)).replace("\\n", "")
    instruction = re.sub(r"%(\d+)", lambda found: operands[int(found[1])], instruction)
    # ldmatrix takes its shape before or after its count.
    return re.sub(r"\s", "", instruction).replace(".m8n8", "") + ".m8n8" * (".m8n8" in instruction)


@pytest.mark.parametrize(
    ("macro", "instruction"),
    [
        *((f"GA_MMA_{name.upper()}(c, a, b)", one) for name, one in MMAS.items()),
        *((f"{name}(words, shared)", one) for name, one in LOADS.items()),
        ("GA_CP_ASYNC(shared, global, wanted)", "SM80_CP_ASYNC_CACHEGLOBAL_ZFILL"),
        ("GA_CP_ASYNC_CACHED(shared, global, wanted)", "SM80_CP_ASYNC_CACHEALWAYS_ZFILL"),
    ],
)
def test_the_ptx_is_the_instruction_that_the_table_describes(tmp_path, macro, instruction):
    (tmp_path / "use.c").write_text(f'#include "{KERNELS}/warp.h"\nUSE {macro};')
    ours = run(CLANG, "-E", "-D__NVPTX__", tmp_path / "use.c").partition("USE")[2]
    text = headers("arch/mma_sm80.hpp", "arch/copy_sm75.hpp", "arch/copy_sm80.hpp")
    theirs = assembly(text.partition(f"struct {instruction}\n")[2])
    assert assembly(ours) == theirs
    assert assembly(re.sub(r"%([01])\b", lambda found: f"%{1 - int(found[1])}", ours)) != theirs
