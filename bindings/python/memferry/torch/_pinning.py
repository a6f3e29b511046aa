"""PyTorch's tensors in the library's pinned memory."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from typing import Any, TypeVar

import torch

from .. import _arguments
from .._device import Device
from .._sides import about
from ._members import Member, members_of
from ._mover import Mover
from ._places import DeviceLike, host, place_for
from ._tensors import checked_type, dense_strides, is_plain, resolved
from ._trees import Path, about_path, rebuilt

T = TypeVar("T")


@functools.cache
def _without_card(name: str, _process: int) -> Device:
    """It stays open, so that its pool and its limits last."""
    return Device(name)


def _engine_for(device: DeviceLike | Device | None) -> Device:
    if isinstance(device, Device):
        return device
    if device is None and not torch.cuda.is_available():
        return _without_card(os.environ.get("MEMFERRY_DEVICE") or "host", os.getpid())
    return place_for("cuda" if device is None else device).engine


def pinned_tensor(
    engine: Device, shape: Sequence[int], dtype: torch.dtype, strides: Sequence[int] = ()
) -> torch.Tensor:
    """`strides` leave no gaps, and are by default row-major."""
    size, made = math.prod(shape) * dtype.itemsize, torch.empty(0, dtype=dtype, device="cpu")
    if size == 0:
        return made.new_empty(shape)
    memory = torch.frombuffer(engine.pinned_empty(size, "uint8"), dtype=torch.uint8)
    return made.set_(memory.untyped_storage(), 0, shape, strides)


def empty_pinned(
    shape: _arguments.Shape, dtype: torch.dtype | None = None, *, device: DeviceLike | Device | None = None
) -> torch.Tensor:
    """A CPU tensor in pinned memory, not cleared. It takes its own size, and not the next power of two.

    It counts against the `pinned_bytes` of `device`, and raises `OverBudgetError` past that. That is by default
    PyTorch's current card; without one it is `MEMFERRY_DEVICE`, or else the host.
    """
    lengths = _arguments.lengths("the shape", shape)
    return pinned_tensor(_engine_for(device), lengths, checked_type(dtype) or torch.get_default_dtype())


class _Pinner(Mover):
    def __init__(self, engine: Device) -> None:
        super().__init__(host(), copies=True)
        self._engine = engine
        self._allocate = lambda tensor, dtype: pinned_tensor(engine, tensor.shape, dtype, dense_strides(tensor))

    def _take(self, tensor: torch.Tensor, path: Path, dtype: torch.dtype | None, needs_pytorch: bool) -> torch.Tensor:
        with about(about_path(path)):
            if resolved(tensor) is tensor and tensor.is_cpu and tensor.numel() and self._is_pinned(tensor):
                return tensor
            return super()._take(tensor, path, dtype, needs_pytorch or not is_plain(tensor))

    def _is_pinned(self, tensor: torch.Tensor) -> bool:
        storage = tensor.untyped_storage()
        first = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage, 0, (1,))
        found = self._engine.find_pinned(first)
        return found is not None and found.base + found.size >= storage.data_ptr() + storage.nbytes()

    def _by_pytorch(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return self._allocate(tensor, dtype).copy_(tensor)


def pin(thing: T, *, device: DeviceLike | Device | None = None) -> T:
    """Copies a tensor, a module, or containers of them to pinned memory, as `to` does to a device.

    A tensor that is pinned already stays itself. `device` is as in `empty_pinned`. Past its limit, `OverBudgetError`
    names the tensor that did not fit, and nothing has changed.
    """
    pinner, members = _Pinner(_engine_for(device)), list[Member]()

    def visit(item: Any, path: Path) -> Any:
        if isinstance(item, torch.Tensor):
            return pinner.take(item, path)
        if isinstance(item, torch.nn.Module):
            members.extend(members_of(item))
            return item
        return item.pin_memory() if hasattr(type(item), "pin_memory") else item

    pinned: T = rebuilt(thing, visit)
    pinner.move(members)
    return pinned
