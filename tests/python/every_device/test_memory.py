"""Pins, imports, scratch and limits."""

import gc
import weakref

import numpy as np
import pytest
from support import address, assert_same, live_bytes, noise

import memferry as mf


def test_a_pinned_array_keeps_its_memory(device):
    before = live_bytes(device)
    array = device.pinned_empty((1024, 3), "float32", "F")
    assert type(array) is np.ndarray and array.flags.f_contiguous and array.flags.writeable
    part = array[1:, 2]
    assert device.find_pinned(part).base == address(array)
    del array
    assert live_bytes(device) >= before + 12288
    del part
    assert live_bytes(device) == before
    assert device.pinned_empty(0, "int8").shape == (0,)


def test_an_allocation_takes_its_options(device, stream):
    for source in (device, stream):
        assert address(np.asarray(source.empty(3, "int8", memory="pinned", alignment=2**20))) % 2**20 == 0
        before = device.stats().device.driver_allocations
        for _ in range(3):
            source.empty(3, "int8", unpooled=True)
        assert device.stats().device.driver_allocations == before + 3
    with pytest.raises(mf.InvalidArgumentError, match="power of two"):
        device.empty(3, "int8", alignment=48)


def test_a_pin_can_be_declared_foreign(device):
    array = noise(5000)
    with device.pin(array, foreign=True):
        assert device.find_pinned(array).foreign


def test_a_pin_lasts_for_its_block(device, stream):
    array = noise(5000)
    with device.pin(array[::-1]) as pinned:
        found = device.find_pinned(array[100:])
        assert found.base <= address(array) and found.users == 1 and not found.foreign
        assert (pinned.memory, pinned.locked) == ("pinned", found.why_unlocked is None)
        assert_same(stream.upload(pinned).numpy(), array[::-1])
    stream.sync()
    assert device.find_pinned(array) is None


@pytest.mark.parametrize("how", ["pin", "borrow", "import_host"])
def test_a_tensor_keeps_its_array_and_then_lets_go(device, how):
    array = noise(1000).copy()
    alive = weakref.ref(array)
    tensor = getattr(device, how)(array, *["prefer"] * (how == "import_host"))
    del array
    assert_same(tensor.numpy(), noise(1000))
    assert alive() is not None
    tensor.close()
    device.trim()
    assert alive() is None


def test_a_pinned_bytearray_cannot_be_resized(device):
    data = bytearray(100)
    with device.pin(data), pytest.raises(BufferError):
        data.extend(bytes(10**6))
    device.trim()
    data.append(1)


@pytest.mark.parametrize("sharing", ["prefer", "never"])
def test_one_program_is_right_under_each_policy(device, stream, sharing):
    home = device.aligned_empty((7, 9), "int16")
    home[:] = 1
    tensor = device.import_host(home, sharing)
    assert tensor.imported and tensor.zero_copy == (sharing == "prefer" and device.info.import_support == "fast")
    home[2] = 2
    stream.publish(tensor[2])
    stream.copy(tensor[2], tensor[5], non_blocking=True)
    stream.fetch(tensor)
    stream.sync()
    assert home[:, 0].tolist() == [1, 1, 2, 1, 1, 2, 1]
    with stream.map(tensor[1:]) as mapped:
        assert address(mapped) == address(home[1:])


def test_an_import_is_shared_or_refused_with_its_reason(device):
    home = device.aligned_empty(10000, "uint8")
    if device.info.import_support == "none":
        reason, refused = "cannot_share", home
    else:
        assert device.check_import(home) is None and device.import_host(home).zero_copy
        assert device.check_import(home[:0]).reason == "empty"
        device.trim()
        reason, refused = ("misaligned", home[1:]) if device.info.import_alignment > 1 else ("overlap", home[100:])
    with device.import_host(home[:4096], "never" if reason == "overlap" else "prefer") as other:
        if reason != "overlap":
            other.close()
        with pytest.raises(mf.ImportRefusedError) as caught:
            device.import_host(refused)
        assert caught.value.refusal == device.check_import(refused)
    assert caught.value.refusal.reason == reason and caught.value.refusal.message in str(caught.value)
    assert "::" not in str(caught.value)


def test_memory_in_place_must_be_in_the_machines_byte_order(device):
    for attach in (device.pin, device.borrow, device.import_host):
        with pytest.raises(mf.WrongTypeError, match="byte order"):
            attach(np.zeros(4, ">i4"))


def test_scratch_grows_and_keeps_what_was_taken(device, stream):
    before = live_bytes(device)
    scratch = mf.Scratch(device)
    assert scratch.capacity == 0 and scratch.device().size == 0
    scratch.reserve(400)
    host, old = scratch.host("float32", (10, 10)), scratch.device("float32", (10, 10))
    host[:] = 1.5
    stream.copy(host, old, non_blocking=True)
    assert (scratch.device("float32", 100).numpy() == 1.5).all()
    scratch.reserve(100000)
    assert scratch.capacity >= 100000 and scratch.host().size == scratch.capacity and (old.numpy() == 1.5).all()
    with pytest.raises(mf.OutOfRangeError, match="reserve more"):
        scratch.device("int64", scratch.capacity)
    del host, old
    device.release_scratch()
    assert scratch.capacity == 0 and live_bytes(device) == before
    with pytest.raises(mf.Error):
        mf.Scratch(device, "device_only").host()


def test_limits_cap_the_pool_and_trim_empties_it(device):
    gc.collect()
    before = device.limits()
    assert before.device_bytes == mf.UNLIMITED
    try:
        device.set_limits(device_bytes=device.stats().device.reserved + 2**25)
        assert device.limits()[1:] == before[1:]
        with pytest.raises(mf.OverBudgetError):
            device.empty(device.limits().device_bytes + 1, "uint8")
        device.empty(2**25, "uint8").close()
        cached = device.stats().device.cached
        device.trim()
        assert device.stats().device.cached <= cached - 2**25
        device.set_limits(cached_bytes=0)
        assert device.limits().cached_bytes == 0
    finally:
        device.set_limits(**before._asdict())
    assert device.limits() == before
