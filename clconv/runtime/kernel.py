SIZE = SSIZE = GpuKernel = NotImplemented
