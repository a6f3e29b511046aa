"""Beside a ROCm library, which is played here by calls to the runtime's double."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
import types
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest
from support import Export, address, assert_same, inside, noise

import memferry as mf

runtime = ctypes.CDLL("libamdhip64.so.7")
ROCM = 10


def hip(name, *arguments):
    assert getattr(runtime, "hip" + name)(*arguments) == 0, name


def made(name, *arguments):
    result = c_void_p()
    hip(name, byref(result), *arguments)
    return result


class Library:
    """It has a stream and one tensor of 100 int32, and speaks as PyTorch's ROCm build does."""

    __module__ = "torch.cuda"

    def __init__(self):
        self.cuda_stream = made("StreamCreateWithFlags", 1).value
        self.pointer = made("Malloc", c_size_t(400))
        self.exports = []

    def fill(self, value):
        hip("MemsetD32Async", self.pointer, value, c_size_t(100), c_void_p(self.cuda_stream))

    def __dlpack_device__(self):
        return ROCM, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        assert stream not in (1, 2)
        event = made("EventCreateWithFlags", 0)
        hip("EventRecord", event, c_void_p(self.cuda_stream))
        hip("StreamWaitEvent", c_void_p(stream), event, 0)
        hip("EventDestroy", event)
        self.exports.append(Export(self.pointer, (100,), (ROCM, 0)))
        return self.exports[-1].capsule


@pytest.fixture
def library(device):
    other = Library()
    yield other
    gc.collect()
    device.trim()
    hip("DeviceSynchronize")
    device.trim()
    assert [export.deleted for export in other.exports] == [1] * len(other.exports)
    hip("Free", other.pointer)
    hip("StreamDestroy", c_void_p(other.cuda_stream))
    assert runtime.cuda_double_take_violations() == 0


@pytest.fixture
def rocm_pytorch(monkeypatch):
    class TorchDevice:
        type, index = "cuda", 1

    other = type("Other", (), {})
    torch = types.SimpleNamespace(
        version=types.SimpleNamespace(hip="6.0"), device=TorchDevice, Tensor=other, dtype=other
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    return torch


def test_from_dlpack_finds_the_device_and_follows_the_producer(device, stream, library):
    library.fill(7)
    tensor = mf.from_dlpack(library)
    assert tensor.device == device and (tensor.numpy() == 7).all()
    assert not hasattr(tensor, "__cuda_array_interface__")
    library.fill(8)
    assert (stream.download(library) == 8).all()


@pytest.mark.parametrize("number", [None, 0, "own"])
def test_an_export_is_ordered_before_the_consumers_stream(device, stream, library, number):
    number = library.cuda_stream if number == "own" else number
    tensor, array = device.empty(100, "int32"), np.zeros(100, "int32")
    stream.copy(noise(100), tensor, non_blocking=True)
    assert tensor.__dlpack_device__() == (ROCM, 0)
    capsule = tensor.__dlpack__(stream=number, max_version=(1, 0))
    data = c_void_p(inside(capsule).tensor.data)
    hip("MemcpyDtoHAsync", c_void_p(address(array)), data, c_size_t(400), c_void_p(number))
    hip("StreamSynchronize", c_void_p(number))
    assert_same(array, noise(100))


@pytest.mark.parametrize("number", [1, 2])
def test_cudas_stream_numbers_are_refused(device, number):
    with pytest.raises(mf.InvalidArgumentError, match="0 is the default stream"):
        device.empty(1, "int32").__dlpack__(stream=number)


def test_shared_memory_is_exported_as_the_devices(device):
    assert device.empty(1, "int32", memory="shared").__dlpack_device__() == (ROCM, 0)


def test_the_devices_and_streams_of_a_rocm_pytorch_are_hips(device, library, rocm_pytorch):
    assert mf.Device(rocm_pytorch.device()).info.name == "hip:1"
    with device.adopt_stream(library) as adopted:
        assert adopted.native() == library.cuda_stream


def test_pytorchs_own_runtime_wins_even_before_pytorch_is_imported(tmp_path):
    own = tmp_path / "torch" / "lib" / "libamdhip64.so"
    own.parent.mkdir(parents=True)
    (tmp_path / "torch" / "__init__.py").write_text("raise SystemExit('it must not be imported')")
    shutil.copy(os.path.join(os.environ["LD_LIBRARY_PATH"], "libamdhip64.so.7"), own)
    code = "import memferry; memferry.Device('hip'); print(open('/proc/self/maps').read())"
    environment = os.environ | {"LD_PRELOAD": ""}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )
    assert {line.split()[-1] for line in done.stdout.splitlines() if "libamdhip64" in line} == {str(own)}
