"""Control of the "sim" device, for your tests. Each function raises `InvalidArgumentError` on another device."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Literal

from . import _arguments, _native
from ._device import Device
from ._stream import Stream

__all__ = ["hold", "inject"]

_FAULTS = ("allocation", "registration", "submission", "execution")


@contextlib.contextmanager
def hold(stream: Stream) -> Iterator[None]:
    """Work that is queued in the `with` block does not run before its end; whoever waits for that work blocks."""
    held = _native.sim_hold(_arguments.instance("the stream", stream, Stream)._queue.handle)
    try:
        yield
    finally:
        held.release()


def inject(
    device: Device,
    fault: Literal["allocation", "registration", "submission", "execution"],
    skip: int = 0,
    count: int = 1,
) -> None:
    """Lets `skip` operations of that kind through, then fails `count` of them. Replaces the rule for that kind."""
    handle = _arguments.instance("the device", device, Device)._context.handle
    number = 1 + _arguments.choice("the fault", fault, _FAULTS)
    _native.sim_inject(handle, number, _arguments.count("skip", skip), _arguments.count("count", count))
