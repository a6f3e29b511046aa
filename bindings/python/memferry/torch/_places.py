"""Where PyTorch keeps tensors. All that this package knows of its streams and its allocator is here.

The library never allocates on a card for PyTorch. It gets views of PyTorch's memory, and works on PyTorch's streams.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from .. import _native, _torch_tensors
from .._device import Device
from .._errors import InvalidArgumentError, NotFoundError, UnsupportedError
from .._request import Request
from .._stream import Stream
from .._view import View
from ._tensors import element_for

DeviceLike: TypeAlias = torch.device | str | int

_CPU = torch.device("cpu")
_HUGE_PAGES_FROM = 1 << 20


class Place:
    """A device of PyTorch's. This class is for those that the library does not reach, where PyTorch does the work."""

    is_reached = False
    is_card = False

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @property
    def engine(self) -> Device:
        """The library's device."""
        raise UnsupportedError(f"memferry does not reach PyTorch's device {self.device}")

    def stream(self) -> Stream:
        """PyTorch's current one."""
        return self.engine.stream()

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def empty_like(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_like(tensor, dtype=dtype, device=self.device)

    def side(self, tensor: torch.Tensor, *, keep: bool = False) -> object:
        """What the library takes for a tensor of this place. Work that is not in the current stream must `keep` it."""
        return tensor

    def wait(self, request: Request) -> None:
        """Puts PyTorch's later work after it."""
        request.wait()

    def aside(self) -> contextlib.AbstractContextManager[Any]:
        """Makes a stream current on which nothing computes."""
        return contextlib.nullcontext()

    def hand_over(self, tensor: torch.Tensor) -> None:
        """Tells the allocator that the current stream uses a tensor that another may have allocated."""

    def selected(self) -> contextlib.AbstractContextManager[Any]:
        """Makes it the current device."""
        return contextlib.nullcontext()


def _in_huge_pages(fresh: torch.Tensor) -> torch.Tensor:
    """PyTorch asks for none, and faulting small pages in costs more than filling them."""
    _native.prefer_huge_pages(fresh.data_ptr(), fresh.nbytes)
    return fresh


class Host(Place):
    is_reached = True

    def __init__(self) -> None:
        super().__init__(_CPU)
        self._per_thread = threading.local()

    @functools.cached_property
    def engine(self) -> Device:
        return Device("host")

    def stream(self) -> Stream:
        if not hasattr(self._per_thread, "stream"):
            self._per_thread.stream = self.engine.stream()
        stream: Stream = self._per_thread.stream
        return stream

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        fresh = torch.empty(shape, dtype=dtype, device=_CPU)
        return fresh if fresh.nbytes < _HUGE_PAGES_FROM else _in_huge_pages(fresh)

    def empty_like(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        fresh = torch.empty_like(tensor, dtype=dtype, device=_CPU)
        return fresh if fresh.nbytes < _HUGE_PAGES_FROM else _in_huge_pages(fresh)


class Card(Place):
    is_reached = is_card = True

    @functools.cached_property
    def engine(self) -> Device:
        return Device(self.device)

    def stream(self) -> Stream:
        current = torch.cuda.current_stream(self.device)
        # PyTorch's own streams last for ever. One that it was given has its handle for an id, and may be destroyed.
        is_external = current.stream_id == current.cuda_stream != 0
        return self.engine.adopt_stream(current) if is_external else _adopted(self, current)

    def side(self, tensor: torch.Tensor, *, keep: bool = False) -> object:
        """PyTorch's allocator reuses memory in its stream's order, so work there need not delay a tensor's drop."""
        _torch_tensors.check(tensor)
        context, element, size = self.engine._context, element_for(tensor.dtype), tensor.element_size()
        shape = tuple(tensor.shape)
        if 0 in shape:
            return self.engine.empty(shape, tensor.dtype)
        layout = _native.strided_layout(element.code, shape, tuple(step * size for step in tensor.stride()))
        handle = self._handle_for(tensor, layout, tensor.untyped_storage() if keep else ())
        return View(handle, context, element, "device", tensor)

    def _handle_for(self, tensor: torch.Tensor, layout: _native.Layout, owner: object) -> _native.Tensor:
        return self._adopted_at(tensor.data_ptr(), layout, owner)

    def _adopted_at(self, address: int, layout: _native.Layout, owner: object) -> _native.Tensor:
        context = self.engine._context
        memory = _native.adopt_buffer(context.handle, context.backend.number, address, layout.storage_bytes, owner)
        return _native.view(memory, layout, False)

    def wait(self, request: Request) -> None:
        self.stream().wait(request)

    @functools.cached_property
    def _side_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.device)

    def aside(self) -> contextlib.AbstractContextManager[Any]:
        context: contextlib.AbstractContextManager[Any] = torch.cuda.stream(self._side_stream)
        return context

    def hand_over(self, tensor: torch.Tensor) -> None:
        tensor.record_stream(torch.cuda.current_stream(self.device))

    def selected(self) -> contextlib.AbstractContextManager[Any]:
        context: contextlib.AbstractContextManager[Any] = torch.cuda.device(self.device)
        return context


@functools.cache
def _adopted(card: Card, stream: torch.cuda.Stream) -> Stream:
    return card.engine.adopt_stream(stream)


@functools.cache
def _place_at(device: torch.device) -> Place:
    if device.type == "cpu":
        return host()
    return Card(device) if device.type == "cuda" else Place(device)


@functools.cache
def host() -> Host:
    return Host()


def _forget_places() -> None:
    for cached in (_adopted, _place_at, host):
        cached.cache_clear()


os.register_at_fork(after_in_child=_forget_places)

stand_ins: list[Any] = []
"""Cards that PyTorch does not know, for tests. Each says by `holds(tensor)` which tensors are its own."""


def place_of(tensor: torch.Tensor) -> Place:
    for card in stand_ins:
        if card.holds(tensor):
            place: Place = card
            return place
    return host() if tensor.is_cpu else _place_at(tensor.device)


def place_for(given: DeviceLike | Place) -> Place:
    """A number is a card's, as in safetensors."""
    if isinstance(given, Place):
        return given
    try:
        device = torch.device("cuda", given) if isinstance(given, int) else torch.device(given)
    except (RuntimeError, TypeError):
        raise InvalidArgumentError(f"the device must be one of PyTorch's, such as 'cuda:0', not {given!r}") from None
    if device.type == "cuda":
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            raise NotFoundError(f"there is no {device}: PyTorch {torch.__version__} finds {count} CUDA devices")
        if device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
    return _place_at(device)


def cards_among(tensors: Sequence[torch.Tensor]) -> list[Place]:
    return [place for place in dict.fromkeys(map(place_of, tensors)) if place.is_card]
