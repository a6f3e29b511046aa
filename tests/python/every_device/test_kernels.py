"""Kernels, host functions, and the examples."""

import runpy

import numpy as np
import pytest
from support import ROOT

import memferry as mf

EXAMPLES = ROOT / "examples" / "python"


@pytest.mark.parametrize("name", ["tour", "data_loader", "kv_cache", "state_dict"])
def test_the_example_checks_its_own_result(name):
    runpy.run_path(EXAMPLES / f"{name}.py", run_name="__main__")


@pytest.fixture(scope="module")
def saxpy():
    return runpy.run_path(EXAMPLES / "saxpy.py")["saxpy"]


def test_a_kernel_takes_a_slice_and_a_group(device, stream, saxpy):
    device.build(saxpy)
    x, y = device.upload(np.ones(256, "float32")), device.upload(np.zeros((3, 256), "float32"))
    stream.launch(saxpy, 256, np.uint32(256), np.float32(3), x, y[1], group=64)
    del x
    assert y.numpy().sum(axis=1).tolist() == [0, 768, 0]


def test_a_bad_launch_leaves_the_stream_usable(device, stream, saxpy):
    x, n, a = device.upload(np.ones(8, "float32")), np.uint32(4), np.float32(1)
    for error, words, grid, arguments in [
        (mf.WrongTypeError, r"argument 0 is of type int.*numpy.uint32\(n\)", 4, (4, a, x, x)),
        (mf.WrongTypeError, "argument 2 is of type numpy.ndarray", 4, (n, a, np.ones(4, "float32"), x)),
        (mf.InvalidArgumentError, "argument 3 has gaps", 4, (n, a, x, x[::2])),
        (mf.InvalidArgumentError, "1 to 3 axes", (1, 1, 1, 1), (n, a, x, x)),
    ]:
        with pytest.raises(error, match=words):
            stream.launch(saxpy, grid, *arguments)
    with pytest.raises(mf.InvalidArgumentError, match="do not divide"):
        stream.launch(saxpy, 4, n, a, x, x, group=3)
    other = {"opencl": "?"} if device.info.backend != "opencl" else {"host": print}
    with pytest.raises(mf.UnsupportedError):
        stream.launch(mf.Kernel("k", **other), 1)
    assert (stream.download(x) == 1).all()


def test_a_host_function_runs_in_stream_order(device, stream):
    tensor, pinned, seen = device.empty(100, "int32"), device.pinned_empty(100, "int32"), []
    for value in (1, 2):
        stream.fill(tensor, value)
        stream.copy(tensor, pinned, non_blocking=True)
        stream.call(lambda: seen.append(int(pinned.sum())))
    stream.sync()
    assert seen == [100, 200]


@pytest.mark.parametrize(
    ("function", "words"),
    [(lambda s: 1 / 0, "ZeroDivisionError"), (lambda s: s.sync(), "may not make a memferry call")],
)
def test_a_host_function_that_raises_fails_its_stream(stream, function, words):
    other = stream.device.stream()
    with pytest.raises(mf.MisuseError, match=words):
        stream.call(lambda: function(other))
        stream.sync()
    with pytest.raises(mf.MisuseError, match=words):
        stream.close()
    assert stream.closed and other.sync()


def test_a_tensor_that_is_not_row_major_or_of_another_type_is_refused(device, stream):
    source = "kernel void scale(float a, global float* x) { x[get_global_id(0)] *= a; }"
    kernel = mf.Kernel("scale", opencl=source, cuda="unused", hip="unused", host=lambda *_: None)
    with pytest.raises(mf.InvalidArgumentError, match=r"argument 1 .* not row-major"):
        stream.launch(kernel, 4, np.float32(2), device.empty((2, 2), "float32", "F"))
    if device.info.backend == "opencl":
        for value, dtype in ((np.float32(2), "float64"), (np.int32(2), "float32")):
            with pytest.raises(mf.InvalidArgumentError, match="it takes float32"):
                stream.launch(kernel, 4, value, device.empty(4, dtype))
