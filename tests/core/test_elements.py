"""The table of element types."""

import numpy as np
import pytest

from clconv.core.elements import BFLOAT16, common_type, element, is_float, is_real, sum_type

NAMES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "bfloat16", "f2", "f4", "f8"]


@pytest.mark.parametrize("name", NAMES)
def test_a_lane_holds_every_value_of_its_type(name):
    row = element(name)
    assert np.can_cast(row.dtype, row.loaded, "safe")
    assert row.bits.itemsize == np.dtype(name).itemsize
    assert element(np.dtype(name).newbyteorder()) is row


def test_halves_are_summed_in_float32():
    assert [sum_type(np.dtype(name)).name for name in NAMES[-4:]] == ["float32"] * 3 + ["float64"]


def test_bfloat16_is_a_float_and_other_raw_bytes_are_not():
    assert [is_float(np.dtype(name)) for name in NAMES] == [False] * 9 + [True] * 4
    assert not any(is_real(np.dtype(name)) for name in ("V2", "float8_e4m3fn", "c8", "O"))


@pytest.mark.parametrize("name", NAMES)
def test_the_common_type_beside_bfloat16_is_that_of_a_sum(name):
    want = (np.empty(0, BFLOAT16) + np.empty(0, name)).dtype
    assert common_type(np.dtype(name), BFLOAT16) == want


def test_a_type_without_a_row_is_named():
    with pytest.raises(TypeError, match="no type for complex64"):
        element("complex64")
