"""Moves data between NumPy, files and accelerators by the fastest safe route.

    import memferry as mf

    device = mf.Device()           # CUDA, else OpenCL, else the CPU
    tensor = device.upload(array)  # any strides
    tensor[::2].numpy()

Importing the package starts no driver and no thread.
"""

from . import _native, sim
from ._device import Device, devices, from_dlpack, why_absent
from ._errors import (
    BadFormatError,
    BusyError,
    CancelledError,
    ClosedError,
    DLPackError,
    DriverError,
    Error,
    FileError,
    ForkedError,
    ImportRefusedError,
    InvalidArgumentError,
    MissingFileError,
    MisuseError,
    NotFoundError,
    OutOfMemoryError,
    OutOfRangeError,
    OverBudgetError,
    OverlapError,
    ReadOnlyError,
    RequestTimeoutError,
    SizeMismatchError,
    UnsupportedError,
    WrongTypeError,
)
from ._event import Event
from ._files import read_file, start_read_file, start_write_file, write_file
from ._installation import cmake_prefix_path
from ._kernel import Kernel, LocalMemory
from ._records import UNLIMITED, DeviceInfo, Entry, Limits, MemoryStats, PinInfo, Refusal, RouteStats, Stats, Transfer
from ._request import Progress, Request, wait_all
from ._saving import save, start_save
from ._scratch import Scratch
from ._stream import Stream
from ._tensor import Tensor
from ._tensor_file import TensorFile, load, start_load

__version__ = _native.version()

__all__ = [
    "UNLIMITED",
    "BadFormatError",
    "BusyError",
    "CancelledError",
    "ClosedError",
    "DLPackError",
    "Device",
    "DeviceInfo",
    "DriverError",
    "Entry",
    "Error",
    "Event",
    "FileError",
    "ForkedError",
    "ImportRefusedError",
    "InvalidArgumentError",
    "Kernel",
    "Limits",
    "LocalMemory",
    "MemoryStats",
    "MissingFileError",
    "MisuseError",
    "NotFoundError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "OverBudgetError",
    "OverlapError",
    "PinInfo",
    "Progress",
    "ReadOnlyError",
    "Refusal",
    "Request",
    "RequestTimeoutError",
    "RouteStats",
    "Scratch",
    "SizeMismatchError",
    "Stats",
    "Stream",
    "Tensor",
    "TensorFile",
    "Transfer",
    "UnsupportedError",
    "WrongTypeError",
    "cmake_prefix_path",
    "devices",
    "from_dlpack",
    "load",
    "read_file",
    "save",
    "sim",
    "start_load",
    "start_read_file",
    "start_save",
    "start_write_file",
    "wait_all",
    "why_absent",
    "write_file",
]

# Tracebacks, help and pickles then show the public names.
for _name in __all__:
    if callable(_public := globals()[_name]):
        _public.__module__ = __name__
