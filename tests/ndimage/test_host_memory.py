"""What a filter of a host array takes, in a process of its own."""

import subprocess
import sys

import pytest
from helpers import quick

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
START = """
import resource
import numpy as np
import clconv
from clconv.ndimage import gaussian_filter, white_tophat

def status(key):
    return 1024 * int(open("/proc/self/status").read().split(key + ":")[1].split()[0])
"""


def printed(script):
    return subprocess.check_output([sys.executable, "-c", START + script], text=True).split()


FILTERS = ["gaussian_filter(x, 2)", "gaussian_filter(x, 2, order=1)", "white_tophat(x, 21)"]
FILTERS += ["gaussian_filter(x[:, :, ::-1], 4, output='float32')"]


@pytest.mark.parametrize("call", quick(FILTERS, FILTERS[0]))
def test_it_takes_its_result_and_at_most_256_mib(call):
    (extra,) = printed(f"""
x = np.ones((60, 128, 512), "int16")
{call}
x = np.ones((480, 512, 512), "int16")
open("/proc/self/clear_refs", "w").write("5")
before = status("VmRSS")
y = {call}
print(status("VmHWM") - before - y.nbytes)
""")
    assert 0 <= int(extra) <= 256 * 2**20


CALLS = ["gaussian_filter(x, 2)", "gaussian_filter(x, 2, order=1)", "(ctx.array(x) + 1).get()"]


@pytest.mark.parametrize("call", quick(CALLS, CALLS[0]))
def test_a_limit_on_address_space_never_aborts(call):
    outcomes = printed(f"""
x, ctx = np.ones((400, 400, 400), "float32"), clconv.get_default_context()
for spare in (30, 280, 450, 2000):
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + spare * 2**20, -1))
    try:
        print({call}.shape[0])
    except MemoryError:
        print("refused")
""")
    assert (len(outcomes), outcomes[0], outcomes[-1]) == (4, "refused", "400")
