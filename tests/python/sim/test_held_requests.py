"""Requests that cannot finish yet, or fail."""

import asyncio
import time

import numpy as np
import pytest
from support import assert_same, noise

import memferry as mf


def test_a_timeout_leaves_it_going_and_cancel_stops_it(device, stream):
    array = noise(100_000)
    kept, dropped = device.empty(array.shape, "int32"), device.empty(array.shape, "int32")
    with mf.sim.hold(stream):
        stream.fill(dropped, 1)
        going, stopped = stream.start_copy(array, kept), stream.start_copy(array, dropped)
        with pytest.raises(TimeoutError, match="0 of 400000 bytes"):
            going.wait(timeout=0.01)
        stopped.cancel()
        with pytest.raises(mf.CancelledError):
            stopped.wait()
        assert not going.ready()
    assert_same(kept.numpy(), array)
    assert (dropped.numpy() == 1).all()


def test_awaiting_it_lets_other_tasks_run(device, stream):
    tensor = device.empty(10, "int32")

    async def main():
        with mf.sim.hold(stream):
            stream.fill(tensor, 1)
            task = asyncio.ensure_future(stream.start_copy(np.arange(10, dtype="int32"), tensor))
            await asyncio.sleep(0.01)
            assert not task.done()
        return await task

    assert asyncio.run(main()).bytes == 40


def test_a_failure_is_raised_by_wait_or_else_by_sync(device, stream):
    array, tensor = noise(100), device.empty(100, "int32")
    mf.sim.inject(device, "execution")
    with pytest.raises(mf.DriverError):
        stream.start_copy(array, tensor).wait()
    mf.sim.inject(device, "execution")
    stream.start_copy(array, tensor)
    with pytest.raises(mf.DriverError):
        stream.sync()
    stream.sync()


def test_a_link_takes_its_time(device, stream):
    tensor = device.empty(100, "int32")
    stream.sync()
    mf.sim.configure(device, link=mf.sim.Link(latency=0.02))
    try:
        start = time.monotonic()
        stream.start_copy(noise(100), tensor).wait()
        assert time.monotonic() - start >= 0.02
    finally:
        mf.sim.configure(device, link=mf.sim.Link())
