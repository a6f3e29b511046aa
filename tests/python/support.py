"""What several of the test files use."""

import ctypes
import gc
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]

NUMPY_HAS_DLPACK_1 = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
needs_dlpack_1 = pytest.mark.skipif(not NUMPY_HAS_DLPACK_1, reason="NumPy has DLPack 1.0 from version 2.1")


def noise(shape, dtype="int32", seed=0):
    """Random bytes as that type."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    return (
        np.random.default_rng(seed)
        .integers(0, 2 if dtype.kind == "b" else 256, size, np.uint8)
        .view(dtype)
        .reshape(shape)
    )


def assert_same(found, wanted):
    """Bit for bit, so that NaNs compare too."""
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    assert found.tobytes() == wanted.tobytes()


def address(array):
    return array.__array_interface__["data"][0]


def live_bytes(device):
    gc.collect()
    device.trim()
    stats = device.stats()
    return stats.device.live + stats.pinned.live


def run_python(program, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


_VERSIONED_NAME = b"dltensor_versioned"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def inside(capsule):
    """The structure in a versioned capsule, which it keeps."""
    managed = Versioned.from_address(_capsule_pointer(capsule, _VERSIONED_NAME))
    managed.capsule = capsule
    return managed


_EXPORTS = []  # so that a deleter that comes too late fails a test, and does not crash the run


class Export:
    """A row-major int32 tensor in a capsule of our own making, with no strides. It counts its deleter's calls."""

    def __init__(self, data, shape, device=(1, 0), major=1):
        _EXPORTS.append(self)
        self.deleted = 0
        self._shape = (ctypes.c_int64 * len(shape))(*shape)
        tensor = DLTensor(data, device, len(shape), 0, 32, 1, self._shape, None, 0)
        self.managed = Versioned((major, 0), None, Deleter(self._delete), 0, tensor)
        self.capsule = _new_capsule(ctypes.addressof(self.managed), _VERSIONED_NAME, None)

    def _delete(self, _):
        self.deleted += 1


class Producer:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


class LegacyProducer(Producer):
    """The same from before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return self._array.__dlpack__(stream=stream)


_TABLE_NAME = b"dlpack_exchange_api"


class _Table(ctypes.Structure):
    ManagedOf = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.c_void_p))
    StreamOf = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("older", ctypes.c_void_p),
        ("allocate", ctypes.c_void_p),
        ("managed_of", ManagedOf),
        ("object_of", ctypes.c_void_p),
        ("elements_of", ctypes.c_void_p),
        ("current_stream", StreamOf),
    )


def _managed_of(producer, out):
    producer.exports.append(Export(producer.data, producer.shape, producer.where))
    producer.exports[-1].managed.flags = producer.flags
    out[0] = ctypes.addressof(producer.exports[-1].managed)
    return 0


def _current_stream(_type, _number, out):
    out[0] = TableProducer.current_stream
    return 0


_TABLE = _Table((1, 3), managed_of=_Table.ManagedOf(_managed_of), current_stream=_Table.StreamOf(_current_stream))


class TableProducer:
    """Row-major int32 that only DLPack's table of C functions describes."""

    __dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(_TABLE), _TABLE_NAME, None)
    current_stream = None

    def __init__(self, data, shape, where=(1, 0), flags=0):
        self.data, self.shape, self.where, self.flags = data, shape, where, flags
        self.exports = []


def run_samples(page, folder, count=None, **variables):
    """The first so many Python samples of a page of the manual, as one program."""
    samples = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[:count]
    assert samples
    subprocess.run([sys.executable, "-c", "\n".join(samples)], cwd=folder, env=os.environ | variables, check=True)
