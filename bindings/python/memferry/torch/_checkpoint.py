"""Stored tensors, in whichever format, and reading them into PyTorch's."""

from __future__ import annotations

import abc
import collections
import contextlib
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from .._errors import Error
from .._request import Request, wait_all
from ._places import Place, host, place_of
from ._tensors import is_carried, is_plain

Part = tuple[tuple[slice, ...], ...]
"""For each of the first axes, the runs along it that are wanted."""


class Stored(NamedTuple):
    """`key` is the name that the file has it under, which tied tensors share."""

    key: str
    shape: tuple[int, ...]
    dtype: torch.dtype

    def bytes_as(self, dtype: torch.dtype) -> int:
        size: int = math.prod(self.shape) * dtype.itemsize
        return size


class Read(NamedTuple):
    stored: Stored
    into: torch.Tensor
    part: Part = ()


class Reading:
    """Reads that are under way."""

    def __init__(self, requests: Iterable[Request] = ()) -> None:
        self.requests = list(requests)

    def wait(self) -> None:
        wait_all(self.requests)
        self.requests = []  # which hold the tensors

    def cancel(self) -> None:
        for request in self.requests:
            request.cancel()

    def abandon(self) -> None:
        self.cancel()
        with contextlib.suppress(Error):
            self.wait()


class Checkpoint(abc.ABC):
    path: str
    names: Sequence[str]
    """In the order of their bytes."""

    @abc.abstractmethod
    def find(self, name: str) -> Stored:
        """Refuses a tensor that PyTorch cannot hold, or the library cannot read."""

    @abc.abstractmethod
    def _carry(self, place: Place, reads: Sequence[Read], starts: bool) -> Request | None:
        """Their keys differ, and their tensors are plain ones of that place."""

    def read(self, reads: Iterable[Read]) -> None:
        """In the order of each card's current stream."""
        self._run(reads, starts=False)

    def start(self, reads: Iterable[Read]) -> Reading:
        """In the background, after the work so far on each card's current stream."""
        return self._run(reads, starts=True)

    def _run(self, reads: Iterable[Read], starts: bool) -> Reading:
        rounds: dict[tuple[Place, int], list[Read]] = collections.defaultdict(list)
        turns, indirect, reading = collections.Counter[tuple[Place, str]](), [], Reading()
        for read in reads:
            place = place_of(read.into)
            if place.is_reached and is_plain(read.into) and is_carried(read.stored.dtype, read.into.dtype):
                turns[place, read.stored.key] += 1
                rounds[place, turns[place, read.stored.key]].append(read)
            elif not read.into.is_meta:
                indirect.append(read)
        try:
            for (place, _), together in rounds.items():
                if request := self._carry(place, together, starts):
                    reading.requests.append(request)
            for read in indirect:
                self._by_pytorch(read)
        except BaseException:
            reading.abandon()
            raise
        return reading

    def _by_pytorch(self, read: Read) -> None:
        """`copy_` knows the other conversions, devices and classes of tensor."""
        values = host().empty(read.into.shape, read.stored.dtype)
        self._carry(host(), [read._replace(into=values)], starts=False)
        with torch.no_grad():
            read.into.copy_(values)
