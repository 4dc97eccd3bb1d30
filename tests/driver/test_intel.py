"""Intel's CPU compiler takes minutes to vectorise a worker's bytes across its group's one item."""

import numpy as np
import pyopencl as cl
import pytest

import clconv
from clconv import ndimage
from clconv.driver.programs import Programs


def test_only_groups_of_several_items_are_vectorised(native, monkeypatch):
    if "cl_intel_vec_len_hint" not in native.queue.device.extensions:
        pytest.skip("needs Intel's CPU runtime")
    build, program, attributes = Programs.kernel, Programs._program, {}

    def noting(programs, launch, job):
        kernel = build(programs, launch, job)
        attributes[launch.items > 1] = kernel.get_info(cl.kernel_info.ATTRIBUTES)
        return kernel

    monkeypatch.setattr(Programs, "kernel", noting)
    # A cached binary has no attributes.
    monkeypatch.setattr(Programs, "_program", lambda self, source, _: program(self, source, True))
    for like in ("avx2", "h100"):
        ndimage.minimum_filter(np.ones((40, 90), "u1"), 3, context=clconv.init(like=like))
    assert "intel_vec_len_hint(1)" in attributes[False]
    assert "intel_vec_len_hint(1)" not in attributes[True]
