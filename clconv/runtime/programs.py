"""Building kernels, once each."""

import warnings

import pyopencl as cl

from clconv.codegen.render import render
from clconv.codegen.signature import signature
from clconv.errors import BuildError
from clconv.geometry.plan import Launch
from clconv.runtime.cache import Cache


class Programs:
    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        self._kernels: Cache[cl.Kernel] = Cache(256)
        #: How many programs have been compiled.
        self.builds = 0

    def kernel(self, launch: Launch, job: object) -> cl.Kernel:
        """The kernel of `launch`; `job` is for the heading of a dump."""
        declared = signature(launch)

        def build() -> cl.Kernel:
            source = render(launch.template, launch.params, declared)
            self.builds += 1
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", cl.CompilerWarning)
                    program = cl.Program(self._context, source).build(devices=[self._device])
            except cl.Error as error:
                raise BuildError(str(error)) from None
            return cl.Kernel(program, declared.name)

        return self._kernels.get((launch.params, declared), build)
