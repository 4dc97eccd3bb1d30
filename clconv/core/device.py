"""What planning knows about a device."""

from dataclasses import dataclass, replace

from clconv.core.elements import FLOAT32, TF32_TOLERANCE, DType, element
from clconv.core.options import switch

GIB = 2**30
#: The driver takes a few bytes of the 48 KiB that it reports.
NVIDIA_LOCAL_BYTES = 48 * 1024 - 64
#: Short of the limit of 255, so that a less thrifty compiler does not spill.
NVIDIA_REGISTERS = 240
#: What NVIDIA's tensor cores multiply, from compute capability 8.0 on.
TENSOR_FORMATS = ("float16", "bfloat16", "tf32")


@dataclass(frozen=True)
class Device:
    """A device description. Pass one as ``like=`` to plan for hardware that is not at hand."""

    name: str
    #: "vector" for CPUs, "tiled" for GPUs.
    schedule: str
    compute_units: int
    #: The most items in a work-group.
    max_items: int = 256
    local_bytes: int = 32 * 1024
    max_buffer: int = 2 * GIB
    memory: int = 8 * GIB
    has_double: bool = True
    #: The most work-groups on each grid axis.
    max_groups: tuple[int, int, int] = (2**31 - 1, 65535, 65535)
    #: Vector schedule: the size and number of vector registers, and one core's own cache.
    vector_bytes: int = 16
    vector_registers: int = 16
    cache_bytes: int = 512 * 1024
    #: Names the hardware and driver in the tuning file; empty when planning for another device.
    identity: str = ""
    #: Tiled schedule: the 32-bit registers that an item may take.
    item_registers: int = 128
    #: Tiled schedule, for the cost model only: one compute unit's float32 operations a second,
    #: how many times slower float64 is, and the bytes a second that memory delivers.
    unit_flops: float = 2e11
    double_slowdown: int = 32
    bandwidth: float = 3e11
    #: Tiled schedule: which of "float16", "bfloat16" and "tf32" its tensor cores multiply; and, for
    #: the cost model, how many times `unit_flops` they reach on 16-bit operands.
    tensor_formats: tuple[str, ...] = ()
    tensor_speedup: float = 2.0
    #: Whether float32 operands may be rounded to TF32 for the tensor cores.
    tf32: bool = False

    @property
    def alignment(self) -> int:
        """Operands start at a multiple of this many bytes, and of their item size.

        :meta private:
        """
        return 16 if self.schedule == "tiled" else 1

    def with_tf32(self, asked: bool = False) -> "Device":
        """With TF32 allowed if it is `asked` for, or if ``CLCONV_TF32`` asks.

        :meta private:
        """
        return replace(self, tf32=switch("tf32", asked) or self.tf32)

    def tensor_format(self, dtype: DType) -> str | None:
        """The format in which tensor cores may take operands of that type, if they may.

        :meta private:
        """
        name = "tf32" if dtype == FLOAT32 and self.tf32 else dtype.name
        return name if name in self.tensor_formats else None

    def tolerance(self, dtype: DType) -> float:
        """The relative error, in the 2-norm, that a product of that type may have here.

        :meta private:
        """
        return TF32_TOLERANCE if self.tensor_format(dtype) == "tf32" else element(dtype).tolerance

    def within(self, actual: "Device") -> "Device":
        """This description with each limit cut to what `actual` allows.

        :meta private:
        """
        return replace(
            self,
            max_items=min(self.max_items, actual.max_items),
            local_bytes=min(self.local_bytes, actual.local_bytes),
            max_buffer=min(self.max_buffer, actual.max_buffer),
            memory=min(self.memory, actual.memory),
            has_double=self.has_double and actual.has_double,
            identity="",
        )


KNOWN_DEVICES = {
    device.name: device
    for device in (
        Device(
            "h100", "tiled", 132, 256, NVIDIA_LOCAL_BYTES, 19 * GIB, 79 * GIB,
            item_registers=NVIDIA_REGISTERS,
            unit_flops=4.5e11, double_slowdown=2, bandwidth=3.3e12,
            tensor_formats=TENSOR_FORMATS, tensor_speedup=10.0,
        ),
        Device(
            "rtx3060", "tiled", 28, 256, NVIDIA_LOCAL_BYTES, 3 * GIB, 12 * GIB,
            item_registers=NVIDIA_REGISTERS,
            unit_flops=4.5e11, double_slowdown=64, bandwidth=3.6e11,
            tensor_formats=TENSOR_FORMATS, tensor_speedup=2.0,
        ),
        Device(
            "rx6800", "tiled", 30, 256, 64 * 1024, 13 * GIB, 16 * GIB,
            item_registers=192, unit_flops=5.4e11, double_slowdown=16, bandwidth=5.1e11,
        ),
        Device(
            "arc-a770", "tiled", 32, 256, 64 * 1024, 4 * GIB - 8192, 15 * GIB, has_double=False,
            item_registers=128, unit_flops=5.4e11, bandwidth=5.6e11,
        ),
        Device(
            "apple-m2", "tiled", 10, 256, 32 * 1024, 2 * GIB, 10 * GIB, has_double=False,
            item_registers=128, unit_flops=3.6e11, bandwidth=1e11,
        ),
        Device("avx2", "vector", 8, vector_bytes=32, max_buffer=16 * GIB, memory=64 * GIB),
        Device(
            "avx512",
            "vector",
            16,
            vector_bytes=64,
            vector_registers=32,
            cache_bytes=1024 * 1024,
            max_buffer=16 * GIB,
            memory=64 * GIB,
        ),
        Device("neon", "vector", 8, vector_registers=32, max_buffer=16 * GIB, memory=64 * GIB),
    )
}  # fmt: skip


def described(like: "str | Device") -> Device:
    if isinstance(like, Device):
        return like
    if not isinstance(like, str):
        raise TypeError(f"like must be a name or a Device, got {like!r}")
    if like.lower() not in KNOWN_DEVICES:
        raise ValueError(f"like must be one of {', '.join(KNOWN_DEVICES)}; got {like!r}")
    return KNOWN_DEVICES[like.lower()]
