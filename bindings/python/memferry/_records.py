"""The plain values that calls return. Their fields are named as in C++."""

from __future__ import annotations

from typing import Any, Final, Literal, NamedTuple

import numpy as np

UNLIMITED: Final = 2**64 - 1
"""The limit that is none."""


class DeviceInfo(NamedTuple):
    """A device's description. `name` is what `Device` takes."""

    name: str
    model: str
    driver: str
    backend: Literal["host", "sim", "opencl", "cuda", "hip"]
    kind: str
    memory_bytes: int
    max_buffer_bytes: int
    alignment: int
    import_support: Literal["none", "slow", "fast"]
    import_alignment: int
    import_size_multiple: int
    max_import_bytes: int
    numa_node: int
    offers_shared: bool
    direct_access: bool


def device_info(fields: tuple[Any, ...]) -> DeviceInfo:
    named: dict[str, Any] = dict(zip(DeviceInfo._fields, fields, strict=True))
    named["import_support"] = ("none", "slow", "fast")[named["import_support"]]
    return DeviceInfo(**named)


class Transfer(NamedTuple):
    """What a copy did: `route` is "none", "direct", "driver", "staged" or "packed", and `reason` says why."""

    route: str
    reason: str
    bytes: int


class Refusal(NamedTuple):
    """Why a device cannot share an array.

    `reason` is "cannot_share", "empty", "misaligned", "odd_size", "too_large" or "overlap". `needed` and `actual` are
    the two alignments or sizes, where the reason has them.
    """

    reason: str
    needed: int
    actual: int
    message: str


class PinInfo(NamedTuple):
    """The registration, or the pinned allocation, that an array starts in. `foreign`: somebody else pinned it."""

    base: int
    size: int
    device_address: int
    users: int
    foreign: bool
    locked: bool
    read_only: bool
    why_unlocked: str | None


class Limits(NamedTuple):
    """Caps on a device's memory, in bytes, or `UNLIMITED`."""

    device_bytes: int
    pinned_bytes: int
    staging_bytes: int
    cached_bytes: int


class MemoryStats(NamedTuple):
    """In bytes, with `live + pending + cached == reserved`. `driver_allocations` is a count."""

    live: int
    pending: int
    cached: int
    reserved: int
    peak_reserved: int
    driver_allocations: int


class RouteStats(NamedTuple):
    """What one route has carried."""

    copies: int
    bytes: int


class Stats(NamedTuple):
    """What a device holds now, and what its streams have copied, by the name of the route."""

    device: MemoryStats
    pinned: MemoryStats
    staging_bytes: int
    routes: dict[str, RouteStats]


class _Stored(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    nbytes: int
    order: Literal["C", "F"]
    big_endian: bool
    path: str
    offset: int


class Entry(_Stored):
    """One tensor as it is stored: at `offset` in the file or shard `path`. If `big_endian`, a load swaps it.

    A quantised tensor loads as its bytes, which `shape` and `dtype` describe. Its `stored_type` is the name of the
    quantisation, such as "Q4_K", and its `logical_shape` counts numbers. For a .npy file's records and other types that
    are no numbers, `stored_type` is the file's own descr. Otherwise it is None.
    """

    stored_type: str | None = None
    _row_elements = 0

    @property
    def logical_shape(self) -> tuple[int, ...]:
        return (*self.shape[:-1], self._row_elements) if self._row_elements else self.shape
