import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import clconv
from clconv.driver.memory import Memory

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def untuned(tmp_path_factory):
    """Tests neither read nor write the user's tuning file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLCONV_TUNING", str(tmp_path_factory.mktemp("tuning") / "tuning.json"))
        yield


@pytest.fixture(scope="session", autouse=True)
def fresh_buffers_for_oclgrind():
    """Oclgrind gives a freed buffer's record of unset bytes to the next one, whatever its size.
    So there each buffer is new, and none is freed."""
    kept = []

    def new_block(memory, nbytes):
        kept.append(memory._allocator(nbytes))
        return kept[-1]

    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("CLCONV_DEVICE") == "oclgrind":
            patch.setattr(Memory, "_new_block", new_block)
        yield


@pytest.fixture(scope="session")
def native():
    """The default context."""
    return clconv.get_default_context()


@pytest.fixture(scope="session")
def gpu_like():
    return clconv.init(like="h100")


@pytest.fixture(scope="session", params=["native", "gpu_like"])
def ctx(request):
    """A context for each schedule. They last the whole run, so each kernel is built once."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
