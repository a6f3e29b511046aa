"""The one table of back ends. Code that is not about one library's own objects asks it, and names none."""

from __future__ import annotations

from typing import NamedTuple

OPENCL = 3
CUDA = 4
HIP = 5
LEGACY_STREAM = 1  # CU_STREAM_LEGACY, which DLPack numbers the same


class Backend(NamedTuple):
    number: int  # in the C API
    runs_host_kernels: bool = False
    default_stream: int | None = None  # where other libraries work unless they name a stream
    pageable_is_ready: bool = False  # its driver leaves no copy into pageable memory queued
    dlpack_types: tuple[int, ...] = ()  # those of its memory whose exchange names a stream
    reserved_streams: tuple[int, ...] = ()  # numbers that DLPack does not allow for one

    @property
    def has_cuda_memory(self) -> bool:
        """As __cuda_array_interface__ means it."""
        return self.number == CUDA

    @property
    def native_number(self) -> int:
        """For a call that hands out a driver's handle. On a device that has none, the library then says so."""
        return CUDA if self.runs_host_kernels else self.number


BACKENDS = {
    "host": Backend(1, runs_host_kernels=True),
    "sim": Backend(2, runs_host_kernels=True),
    "opencl": Backend(OPENCL),
    "cuda": Backend(
        CUDA, default_stream=LEGACY_STREAM, pageable_is_ready=True, dlpack_types=(2, 13), reserved_streams=(0,)
    ),
    "hip": Backend(HIP, default_stream=0, pageable_is_ready=True, dlpack_types=(10,), reserved_streams=(1, 2)),
}
BY_DLPACK_TYPE = {kind: name for name, backend in BACKENDS.items() for kind in backend.dlpack_types}
