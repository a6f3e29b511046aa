"""DLPack with NumPy, and with capsules that are looked at or made by hand."""

import weakref

import ml_dtypes
import numpy as np
import pytest
from support import Export, LegacyProducer, Producer, address, assert_same, inside, live_bytes, needs_dlpack_1, noise

import memferry as mf

READ_ONLY, IS_COPIED = 1, 2


@pytest.mark.parametrize("wrap", [Producer, LegacyProducer])
def test_host_memory_passes_both_ways_at_the_same_address(device, wrap):
    array = noise((6, 8))[::-1, 1::2]
    tensor = mf.from_dlpack(wrap(array), device)
    assert (tensor.memory, tensor.device, tensor.read_only) == ("borrowed", device, False)
    back = np.from_dlpack(wrap(tensor))
    assert (address(back), back.strides) == (address(array), array.strides)


def test_an_export_waits_for_queued_work_and_keeps_the_memory(device, stream):
    before = live_bytes(device)
    with device.empty(1000, "int32", memory="pinned") as tensor:
        stream.copy(device.upload(noise(1000)), tensor, non_blocking=True)
        array = np.from_dlpack(tensor[10:])
        tensor.__dlpack__()  # and a capsule that nobody takes frees its share
    assert_same(array, noise(1000)[10:])
    assert live_bytes(device) > before
    del array
    assert live_bytes(device) == before


@needs_dlpack_1
def test_device_memory_is_shared_with_numpy_only_where_the_cpu_reaches_it(device):
    tensor = device.upload(noise(10))
    kind = tensor.__dlpack_device__()[0]
    assert kind == (
        1 if device.info.direct_access else {"cuda": 2, "hip": 10, "opencl": 4, "sim": 12}[device.info.backend]
    )
    assert_same(np.from_dlpack(tensor, device="cpu"), noise(10))
    if kind == 1:
        assert address(np.from_dlpack(tensor, copy=False)) == address(np.asarray(tensor))
    else:
        assert inside(tensor.__dlpack__(max_version=(1, 0), dl_device=(1, 0))).flags == IS_COPIED | READ_ONLY
        with pytest.raises(BufferError, match="without a copy"):
            np.from_dlpack(tensor, device="cpu", copy=False)
    with pytest.raises(BufferError, match=r"not to \(7, 0\)"):
        tensor.__dlpack__(dl_device=(7, 0))


@pytest.mark.parametrize("memory", ["device", "pinned"])
def test_an_empty_tensor_is_where_a_full_one_would_be(device, tmp_path, memory):
    mf.save(tmp_path / "empty.npy", noise((0, 3)))
    full = device.empty((2, 3), "int32", memory=memory)
    for empty in (
        full[:0],
        device.empty((0, 3), "int32", memory=memory).T,
        device.upload(noise((0, 3)), **{"memory": memory} if memory != "device" else {}),
        mf.load(tmp_path / "empty.npy", device, memory=memory),
    ):
        assert (empty.memory, empty.__dlpack_device__()) == (memory, full.__dlpack_device__())
        capsule = empty.__dlpack__(max_version=(1, 0))
        assert tuple(inside(capsule).tensor.device) == full.__dlpack_device__()
        assert mf.from_dlpack(capsule, device).__dlpack_device__() == full.__dlpack_device__()
        assert tuple(inside(empty.__dlpack__(max_version=(1, 0), dl_device=(1, 0))).tensor.device) == (1, 0)


def test_our_own_capsule_is_the_same_memory_unless_a_copy_is_asked_for(device):
    tensor = device.upload(np.zeros((4, 4), "int32"))
    mf.from_dlpack(tensor[1, ::-2].__dlpack__(), device)[0] = 1
    mf.from_dlpack(tensor[2], copy=False)[0] = 2
    copied = tensor.__dlpack__(max_version=(1, 1), copy=True)
    assert inside(copied).flags == IS_COPIED and tuple(inside(copied).tensor.device) == tensor.__dlpack_device__()
    mf.from_dlpack(copied, device)[...] = 3
    mf.from_dlpack(tensor, copy=True)[...] = 4
    assert tensor.numpy().tolist() == [[0, 0, 0, 0], [0, 0, 0, 1], [2, 0, 0, 0], [0, 0, 0, 0]]


@needs_dlpack_1
def test_the_read_only_flag_travels(device):
    array = np.frombuffer(bytes(8), "int32")
    tensor = mf.from_dlpack(array, device)
    assert tensor.read_only and tensor[1:].read_only and not np.from_dlpack(tensor).flags.writeable
    assert inside(tensor.__dlpack__(max_version=(1, 0))).flags == READ_ONLY
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    assert not mf.from_dlpack(tensor.__dlpack__(copy=True)).read_only
    with pytest.raises(ValueError):
        np.asarray(tensor).flags.writeable = True


def test_the_structure_follows_the_specification(device):
    managed = inside(device.empty((2, 3), "bfloat16", memory="pinned").T.__dlpack__(max_version=(2, 0)))
    tensor = managed.tensor
    assert (managed.version[0], tuple(tensor.device), tensor.code, tensor.bits, tensor.lanes) == (1, (1, 0), 4, 16, 1)
    assert (tensor.shape[:2], tensor.strides[:2], tensor.byte_offset) == ([3, 2], [1, 3], 0)
    assert mf.from_dlpack(managed.capsule).dtype == ml_dtypes.bfloat16
    assert inside(device.empty((0, 3), "int8").__dlpack__(max_version=(1, 0))).tensor.data is None
    assert '"dltensor"' in repr(device.empty(1, "int8").__dlpack__(max_version=(0, 8)))


@needs_dlpack_1
def test_what_dlpack_cannot_describe_is_copied_or_refused(device):
    field = noise(5, "u1,i4")["f1"]
    assert_same(np.from_dlpack(device.borrow(field)), field)
    with pytest.raises(mf.DLPackError, match="not whole elements"):
        np.from_dlpack(device.borrow(field), copy=False)
    with pytest.raises(mf.DLPackError, match="no type for datetime64"):
        device.empty(2, "M8[s]").__dlpack__()
    with pytest.raises(ValueError, match="stream=None"):
        device.borrow(field).__dlpack__(stream=5)


@needs_dlpack_1
def test_a_capsule_is_consumed_once(device):
    array = np.arange(3)
    alive = weakref.ref(array)
    for options in ({}, {"max_version": (1, 0)}):
        capsule = array.__dlpack__(**options)
        assert mf.from_dlpack(capsule).numpy().tolist() == [0, 1, 2]
        with pytest.raises(mf.DLPackError, match="consumed already"):
            mf.from_dlpack(capsule)
    del array
    assert alive() is None


def test_the_deleter_runs_once_after_the_last_view(device):
    array = noise((2, 3))
    export = Export(address(array), (2, 3))
    row = mf.from_dlpack(export.capsule, device)[1]
    assert_same(row.numpy(), array[1])
    assert export.deleted == 0
    del row
    device.trim()
    assert export.deleted == 1


def test_another_major_version_is_deleted_unread(device):
    export = Export(None, (5,), major=2)
    with pytest.raises(mf.DLPackError, match="DLPack 2"):
        mf.from_dlpack(export.capsule, device)
    assert export.deleted == 1 and "used_dltensor_versioned" in repr(export.capsule)


def test_a_refused_capsule_stays_the_callers(device):
    export = Export(4096, (5,), device=(7, 0))
    with pytest.raises(mf.Error, match="device type 7"):
        mf.from_dlpack(export.capsule, device)
    assert export.deleted == 0 and "used" not in repr(export.capsule)
