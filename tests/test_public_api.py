import pytest
from public_names import assert_pinned

COMPAT = [f"clconv.compat.{name}" for name in ("convnet", "pygpu", "theano", "thnn")]


@pytest.mark.parametrize(
    "module", ["clconv", "clconv.ndimage", "clconv.reference", "clconv.signal", *COMPAT]
)
def test_names_and_signatures(module):
    assert_pinned(module)
