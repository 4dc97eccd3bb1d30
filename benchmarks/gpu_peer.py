"""PyTorch's side of a row of the GPU benchmark: on "cuda", or on "cpu" in a rehearsal."""

import time
from collections.abc import Callable
from typing import Any

from gpu_clock import Clock, timing
from gpu_rows import Case, Mode, Row
from gpu_workers import Failure, Worker

from clconv.bench.layer_calls import torch_backend, torch_call
from clconv.families.conv.job import ConvProblem

#: PyTorch takes seconds to start again, so it is given up after so many failures in a row.
PEER_FAILURES = 3
#: PyTorch may run this long past the deadline, so that the last row is still written.
PEER_GRACE = 15


class Peer:
    """PyTorch, in a process of its own. Whatever becomes of it is only a note on the row."""

    def __init__(self, device: str) -> None:
        self._device, self._worker = device, Worker()
        self._tries = 0 if device == "none" else PEER_FAILURES

    def start(self, seconds: float) -> str:
        """Its name."""
        try:
            if self._tries:
                return str(self._worker.call(seconds, name, self._device))
        except Failure as failure:
            print(f"PyTorch is not timed: {failure}")
            self._tries = 0
        return "none"

    def measure(
        self, limit: float, deadline: float, function: Callable[..., Row], *arguments: object
    ) -> Row:
        """What ``function(device, *arguments)`` adds to a row."""
        seconds = min(limit, deadline + PEER_GRACE - time.monotonic())
        if not self._tries or seconds <= 0:
            return {}
        try:
            found: Row = self._worker.call(seconds, function, self._device, *arguments)
        except Failure as failure:
            self._tries -= 1
            return {"peer_failure": f"{failure}{'' if self._tries else '; it is timed no more'}"}
        self._tries = PEER_FAILURES
        return found

    def close(self) -> None:
        self._worker.close()


def name(device: str) -> str:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise ImportError(f"PyTorch {torch.__version__} finds no CUDA device")
    library = f"cuDNN {torch.backends.cudnn.version()}" if device == "cuda" else "CPU kernels"
    return f"PyTorch {torch.__version__}, {library}"


def torch_in(mode: Mode) -> Any:
    """PyTorch, set to search for its fastest kernels in that mode."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = mode.tf32
    return torch


def timed(torch: Any, device: str, call: Callable[[], object]) -> Row:
    found = timing(call, _clock(torch, device))
    return {"peer_seconds": found.seconds, "peer_clock": "events" if found.agrees else "wall"}


def measure(device: str, case: Case) -> Row:
    (layer, job, _), torch = case, torch_in(case.mode)
    tensors = {key: _tensor(torch, device, job.problem, key) for key in "xwy"}
    row = timed(torch, device, torch_call(torch, layer, job.kind, tensors))
    row["peer_backend"] = torch_backend(torch, layer, job.kind, tensors)
    # What PyTorch keeps could make clconv's next row run out of memory.
    del tensors
    torch.cuda.empty_cache()
    return row


def _tensor(torch: Any, device: str, problem: ConvProblem, key: str) -> Any:
    dtype = getattr(torch, problem.dtype.name)
    tensor = torch.randn(problem.shape(key), dtype=dtype, device=device)
    if problem.layout.name != "channels_last":
        return tensor
    # PyTorch has no channels-last format in 1-D, but runs the 2-D one on a height of one.
    return (tensor.unsqueeze(1) if tensor.ndim == 3 else tensor).movedim(-1, 1)


def _clock(torch: Any, device: str) -> Clock:
    if device == "cpu":
        return Clock(time.perf_counter, lambda: None, lambda start, end: end - start)

    def mark() -> Any:
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    return Clock(mark, torch.cuda.synchronize, lambda start, end: start.elapsed_time(end) * 1e-3)
