"""Transfers in the background."""

import asyncio
import gc
import weakref

import numpy as np
import pytest
from support import assert_same, live_bytes, noise

import memferry as mf


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::2, 3:], np.s_[::-1], np.s_[:0]])
def test_arrays_go_up_and_down(device, stream, view):
    array = noise((700, 500))[view]
    tensor, back = device.empty(array.shape, "int32"), np.empty_like(array, order="F")
    request = stream.start_copy(array, tensor)
    assert request.wait().bytes == array.nbytes
    assert request.ready()
    assert request.progress == (array.nbytes, array.nbytes)
    assert stream.start_copy(tensor, back).wait(timeout=60).bytes == array.nbytes
    assert_same(back, array)


def test_an_array_of_the_other_byte_order_is_converted(device, stream):
    array = np.arange(100, dtype=">i4")
    tensor = device.empty(100, "int32")
    request = stream.start_copy(array, tensor)
    assert request.progress == (400, 400)
    assert_same(tensor.numpy(), array.astype("int32"))


def test_it_keeps_its_array_and_what_names_no_stream_waits_for_it(device, stream):
    before = live_bytes(device)
    array = noise(1 << 20)
    wanted, alive = array.copy(), weakref.ref(array)
    tensor = device.empty(array.shape, "int32")
    stream.start_copy(array, tensor)
    del array
    assert_same(tensor.numpy(), wanted)
    stream.sync()
    del tensor
    assert live_bytes(device) == before
    gc.collect()
    assert alive() is None


def test_a_stream_waits_for_it(device, stream):
    array = noise(1 << 20)
    first, second, other = device.empty(array.shape, "int32"), device.empty(array.shape, "int32"), device.stream()
    other.wait(stream.start_copy(array, first))
    other.copy(first, second)
    assert_same(second.numpy(), array)


def test_they_can_be_awaited_or_waited_for_together(device, stream):
    arrays = [noise(200_000, seed=seed) for seed in range(3)]
    tensors = [device.empty(200_000, "int32") for _ in arrays]
    backs = [np.empty_like(array) for array in arrays]

    async def upload():
        requests = [stream.start_copy(array, tensor) for array, tensor in zip(arrays, tensors, strict=True)]
        moved = await requests[0]
        mf.wait_all(requests)
        return [moved, *await asyncio.gather(*requests[1:])]

    assert [moved.bytes for moved in asyncio.run(upload())] == [800_000] * 3
    assert len(mf.wait_all(map(stream.start_copy, tensors, backs))) == 3
    assert_same(np.stack(backs), np.stack(arrays))


@pytest.mark.parametrize("names_a_stream", [False, True])
def test_files_are_written_and_read(device, stream, tmp_path, names_a_stream):
    array, heard = noise(1 << 20), []
    on = {"stream": stream} if names_a_stream else {}
    tensor, other = device.empty(array.shape, "int32"), device.empty(array.shape, "int32")
    stream.copy(array, tensor)
    mf.start_write_file(tmp_path / "data", [b"head", tensor], **on).wait()
    mf.start_read_file(tmp_path / "data", [(4, other)], progress=lambda *now: heard.append(now), **on).wait()
    assert_same(other.numpy(), array)
    assert heard[-1] == (array.nbytes, array.nbytes)


def test_mistakes_are_raised_by_the_call(device, stream, tmp_path):
    tensor = device.empty(4, "int32")
    with pytest.raises(mf.SizeMismatchError):
        stream.start_copy(np.zeros(5, "int32"), tensor)
    with pytest.raises(TypeError):
        stream.start_copy(np.zeros(4, "float32"), tensor)
    with pytest.raises(mf.ReadOnlyError):
        stream.start_copy(tensor, np.frombuffer(bytes(16), "int32"))
    with pytest.raises(FileNotFoundError):
        mf.start_read_file(tmp_path / "absent", [(0, tensor)])
    with pytest.raises(TypeError, match="Request"):
        mf.wait_all([tensor])
