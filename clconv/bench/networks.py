"""Whole networks beside OpenVINO and ONNX Runtime. PyTorch and MONAI make them."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from clconv.arrays.context import GpuContext
from clconv.bench.openvino_peer import compiled, load_openvino
from clconv.bench.others import Row
from clconv.bench.timing import alternate, load_torch
from clconv.core.case import relative_error
from clconv.core.options import Shape
from clconv.graph.network import Network

_NEEDS = ("torch", "monai", "onnx", "openvino", "onnxruntime", "deepbet")
_TOLERANCE = 1e-4
#: The peers' threads spin for a while after a call.
_PAUSE_SECONDS = 0.1


def networks() -> dict[str, tuple[Callable[[], Any], Shape]]:
    """By name: what makes the module, and the shape of its input."""
    nets = import_module("monai.networks.nets")

    stages = {"kernel_size": [3] * 5, "strides": [1, 2, 2, 2, 2], "upsample_kernel_size": [2] * 4}
    dyn_unet = partial(nets.DynUNet, 3, 1, 3, **stages, filters=[32, 64, 128, 256, 320])
    seg_resnet = partial(nets.SegResNet, 3, 16, 4, 3)
    widths = (16, 32, 64, 128, 256)
    unet = partial(nets.UNet, 3, 1, 2, widths, (2, 2, 2, 2), num_res_units=2, norm="batch")
    weights = distribution("deepbet").locate_file("data/models/bbox_model.pt")
    deepbet = partial(load_torch().jit.load, str(weights))
    return {
        "DynUNet": (dyn_unet, (1, 1, 64, 96, 96)),
        "SegResNet": (seg_resnet, (1, 4, 96, 96, 96)),
        "deepbet": (deepbet, (1, 1, 128, 128, 128)),
        "DynUNet, other size": (dyn_unet, (1, 1, 48, 80, 112)),
        "SegResNet, other size": (seg_resnet, (1, 4, 72, 104, 88)),
        "UNet, batch norm and PReLU": (unet, (1, 1, 80, 112, 96)),
        "AttentionUnet": (
            partial(nets.AttentionUnet, 3, 1, 2, widths[:4], (2, 2, 2)),
            (1, 1, 72, 88, 56),
        ),
        "BasicUNet": (partial(nets.BasicUNet, 3, 1, 2), (1, 1, 53, 67, 71)),
    }


def openvino_call(path: Path) -> Callable[[Any], Any]:
    model = compiled(load_openvino(), path)
    return lambda x: model(x)[0]


def onnxruntime_call(path: Path) -> Callable[[Any], Any]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


def network_rows(context: GpuContext, seconds: float) -> Iterator[Row]:
    if lacking := [name for name in _NEEDS if not find_spec(name)]:
        raise ValueError(
            f"the suite 'networks' needs {', '.join(lacking)}; see docs/performance.md"
        )
    from clconv.graph.onnx.exporting import exported

    torch = load_torch()
    for name, (make, shape) in tqdm(networks().items(), "networks"):
        torch.manual_seed(0)
        module, x = make().eval(), np.random.default_rng(0).standard_normal(shape, np.float32)
        with torch.no_grad():
            want = module(torch.from_numpy(x)).numpy()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(exported(module, (x,)).SerializeToString())
            runtimes: dict[str, Callable[[Any], Any]] = {
                "clconv": Network(path, context=context),
                "OpenVINO": openvino_call(path),
                "ONNX Runtime": onnxruntime_call(path),
            }
        errors = {key: relative_error(run(x), want) for key, run in runtimes.items()}
        calls = {key: partial(run, x) for key, run in runtimes.items()}
        times = alternate(calls, 8 * seconds, _PAUSE_SECONDS)
        for peer in list(runtimes)[1:]:
            yield {
                "name": f"{name}, {'x'.join(map(str, shape[1:]))}",
                "seconds": times["clconv"],
                "peer": peer,
                "peer_seconds": times[peer],
                "ratio": times[peer] / times["clconv"],
                "error": errors["clconv"],
                "right": errors["clconv"] <= _TOLERANCE,
            }
