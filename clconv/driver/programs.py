"""Building kernels, once each."""

import os
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import pyopencl as cl

from clconv.codegen import report
from clconv.codegen.render import Source, plain_source, template_source
from clconv.codegen.signature import signature
from clconv.core.plan import Launch
from clconv.driver.cache import Cache
from clconv.driver.diagnosis import build_hint
from clconv.driver.gpu_rates import NVIDIA, has_tensor_cores, maker
from clconv.driver.quirks import pocl
from clconv.driver.quirks.pyopencl import despite_damage
from clconv.errors import BuildError

_TRIVIAL = "KERNEL void trivial(GLOBAL_MEM ga_int *cell) { *cell = 1; }"


def build_options(device: cl.Device) -> list[str]:
    """Unless asked, a GPU's float32 `/` and `sqrt` may be off by a few of the last bits."""
    offered = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    return ["-cl-fp32-correctly-rounded-divide-sqrt"] if offered else []


def warp_options(device: cl.Device) -> list[str]:
    """NVIDIA's driver does not tell a program that its card is too old for the PTX in warp.h."""
    return ["-DGA_WARP_TWINS"] if maker(device) == NVIDIA and not has_tensor_cores(device) else []


class Programs:
    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        self._built: Cache[tuple[cl.Program, cl.Kernel]] = Cache(256)
        #: How many programs have been compiled.
        self.builds = 0

    def kernel(self, launch: Launch, job: object) -> cl.Kernel:
        """The kernel of `launch`; `job` is for the heading of a dump."""
        declared = signature(launch)
        return self._built.get(
            (launch.params, declared),
            lambda: self._build(
                template_source(launch.template, launch.params, declared),
                lambda: report.heading(launch, job),
            ),
        )[1]

    def user_kernel(self, source: Source) -> cl.Kernel:
        """A new kernel object, whose parameters can be asked for; its program is built once."""
        program, _ = self._built.get(
            (source.name, source.text),
            lambda: self._build(source, lambda: f"// GpuKernel {source.name}\n\n", described=True),
        )
        # Not the cached one: a driver counts the last call's `shared` among a kernel's memory.
        return cl.Kernel(program, source.name)

    @cached_property
    def warp_size(self) -> int:
        """The group size that a trivial kernel prefers. Asking is also a trial build."""
        kernel = self.user_kernel(plain_source(_TRIVIAL, "trivial"))
        query = cl.kernel_work_group_info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        return cast(int, kernel.get_work_group_info(query, self._device))

    def _build(
        self, source: Source, heading: Callable[[], str], described: bool = False
    ) -> tuple[cl.Program, cl.Kernel]:
        if folder := os.environ.get("CLCONV_DUMP"):
            try:
                report.write(Path(folder), source, heading())
            except OSError as error:
                warnings.warn(f"CLCONV_DUMP: {error}", stacklevel=2)
        pocl.check_room(self._device, pocl.BUILD_BYTES)
        self.builds += 1
        build = partial(self._program, source, described)
        program = pocl.built_past_damage(self._device, source.name, build)
        names = str(program.get_info(cl.program_info.KERNEL_NAMES)).split(";")
        if source.name not in names:
            listed = ", ".join(filter(None, names)) or "none"
            raise BuildError(f"the source has no kernel named {source.name!r}; it has {listed}")
        return program, despite_damage(lambda: cl.Kernel(program, source.name))

    def _program(self, source: Source, described: bool) -> cl.Program:
        """If `described`, its kernels tell their parameters. A cached binary's would not, so it
        stays out of PyOpenCL's disk cache."""
        # Without -w, PoCL prints its count of warnings on standard error.
        options = [*build_options(self._device), *warp_options(self._device), "-w"]
        options += ["-cl-kernel-arg-info"] * described
        cache_dir: Any = False if described else None

        def build() -> cl.Program:
            program = cl.Program(self._context, source.text)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                program.build(options, [self._device], cache_dir)
            return program

        try:
            return despite_damage(build)
        except cl.Error as error:
            log = _compiler_log(str(error))
            hint = build_hint(self._device, log)
            raise BuildError(
                report.build_failure(source, log or str(error), self._device.name, hint)
            ) from None


def _compiler_log(message: str) -> str:
    """The compiler's own words in PyOpenCL's error message."""
    ours = ("clBuildProgram", "Build on <", "(options:", "(source saved as")
    return "\n".join(line for line in message.splitlines() if not line.startswith(ours)).strip()
