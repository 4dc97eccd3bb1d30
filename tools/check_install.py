"""Installs clconv from a wheel and from the last commit, and uses it outside the checkout."""

import subprocess
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
USE = """
import importlib.util
import sys
import numpy as np
import clconv
from clconv import ndimage, signal

assert clconv.__file__.startswith(sys.prefix), clconv.__file__
assert not any(map(importlib.util.find_spec, ("scipy", "torch")))
y = clconv.conv(np.ones((1, 2, 4, 4, 4), "float32"), np.ones((3, 2, 3, 3, 3), "float32"))
np.testing.assert_array_equal(y, np.full((1, 3, 2, 2, 2), 54))
np.testing.assert_array_equal(ndimage.median_filter([1, 9, 2, 3], 3), [1, 2, 3, 3])
np.testing.assert_allclose(signal.fftconvolve([1, 2], [1, 10]), [1, 12, 20])
print("ran a layer and filters with", clconv.__file__)
"""
SAVE_MODEL = """
import numpy as np
import onnx

header = '<ir_version: 8, opset_import: ["" : 17]>'
graph = "g (float[N, 1, H, W] x) => (float[N, 1, H, W] y) <float[1, 1, 1, 1] w = {2}>"
nodes = "{ doubled = Conv(x, w) y = Relu(doubled) }"
onnx.save(onnx.parser.parse_model(header + graph + nodes), "model.onnx")
np.save("x.npy", [[-1.0, 2], [3, -4]])
"""
CHECK_OUTPUT = "import numpy as np; assert np.load('{}.npy').tolist() == [[0, 4], [6, 0]]"


def main():
    with tempfile.TemporaryDirectory() as folder:

        def run(environment, program, *arguments):
            command = [Path(folder, environment, "bin", program), *arguments]
            subprocess.run(command, cwd=folder, check=True)

        for environment in ("wheel", "git"):
            venv.create(Path(folder, environment), with_pip=True)
        run("wheel", "pip", "wheel", "--quiet", "--no-deps", ROOT)
        (wheel,) = Path(folder).glob("clconv-*.whl")
        # Older pips refuse a URL without a host.
        url = ROOT.as_uri().replace("file://", "git+file://localhost", 1)
        requirements = {"wheel": f"{wheel}[{{}}]", "git": f"clconv[{{}}] @ {url}"}
        for environment, requirement in requirements.items():
            run(environment, "pip", "install", "--quiet", requirement.format("pocl"))
            run(environment, "python", "-Ic", USE)
            run(environment, "clconv", "dump", "--like", "h100", "--layer", "c3d-conv2")
            run(environment, "pip", "install", "--quiet", requirement.format("pocl,onnx"))
            run(environment, "python", "-Ic", SAVE_MODEL)
            run(environment, "clconv", "run", "model.onnx", "x.npy", f"{environment}.npy")
            run(environment, "python", "-Ic", CHECK_OUTPUT.format(environment))


if __name__ == "__main__":
    main()
