"""A loader's batches, copied while the ones before them are used."""

from __future__ import annotations

import collections
import contextlib
import enum
import numbers
import os
from collections.abc import Generator, Iterable
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from .. import _arguments
from .._errors import Error, WrongTypeError
from ._mover import Mover
from ._moving import moved_by_itself
from ._places import DeviceLike, Place, place_for, place_of
from ._tensors import checked_type, is_carried, is_plain, type_among_many
from ._trees import Path, rebuilt

T = TypeVar("T")

_IMMUTABLE = numbers.Number, str, np.generic, enum.Enum, os.PathLike, range, slice, torch.dtype, torch.device


class _Batch:
    """Its memory is allocated aside, so that its copy need not follow the compute that is queued."""

    def __init__(self, given: Any, place: Place, dtype: torch.dtype | None) -> None:
        self._place = place
        self._fresh: list[torch.Tensor] = []
        self.borrows = False
        """Some of it is the loader's own memory, which the next batch may overwrite."""
        ahead, at_once = Mover(place, dtype), Mover(place, dtype)

        def visit(item: Any, path: Path) -> Any:
            if isinstance(item, np.ndarray):
                return item.copy("K")
            if not isinstance(item, torch.Tensor):
                moved = moved_by_itself(item, place, dtype)
                self.borrows |= (moved is item or not place.is_card) and not isinstance(item, _IMMUTABLE)
                return moved
            if self._can_go_aside(item, dtype):
                with place.aside():
                    made = ahead.take(item, path)
                self._fresh.append(made)
            else:
                made = at_once.take(item, path)
            self.borrows |= made is item
            return made

        self._moved = rebuilt(given, visit)
        at_once.run()
        with place.aside():
            self._requests = ahead.start()

    @staticmethod
    def _can_go_aside(tensor: torch.Tensor, dtype: torch.dtype | None) -> bool:
        """What PyTorch copies, or has computed on a card, keeps the order of its current stream."""
        return (
            is_plain(tensor)
            and not (tensor.requires_grad or place_of(tensor).is_card)
            and is_carried(tensor.dtype, type_among_many(tensor.dtype, dtype))
        )

    def wait(self) -> None:
        while self._requests:
            self._requests[-1].wait()
            self._requests.pop()  # and with it the loader's tensors

    def hand_out(self) -> Any:
        self.wait()
        for tensor in self._fresh:
            self._place.hand_over(tensor)
        return self._moved

    def abandon(self) -> None:
        for request in self._requests:
            request.cancel()
            with contextlib.suppress(Error):
                request.wait()


class Prefetcher(Generic[T]):
    """What `prefetch` gives. Each loop over it is one over the loader."""

    def __init__(self, loader: Iterable[T], place: Place, depth: int, dtype: torch.dtype | None) -> None:
        self._loader, self._place, self._depth, self._dtype = loader, place, depth, dtype

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __iter__(self) -> Generator[T, None, None]:
        source, ahead = iter(self._loader), collections.deque[_Batch]()
        end: BaseException | None = None
        try:
            while True:
                while end is None and len(ahead) <= self._depth and not (ahead and ahead[-1].borrows):
                    if ahead:
                        ahead[-1].wait()  # a loader may fill the same memory again
                    try:
                        ahead.append(_Batch(next(source), self._place, self._dtype))
                    except Exception as error:  # it has its turn after the batches before it
                        end = error
                if not ahead:
                    break
                yield ahead.popleft().hand_out()
            if end is not None and not isinstance(end, StopIteration):
                raise end
        finally:
            end = None
            while ahead:
                ahead.pop().abandon()


def prefetch(
    loader: Iterable[T], device: DeviceLike, depth: int = 2, *, dtype: torch.dtype | None = None
) -> Prefetcher[T]:
    """The loader's batches on the device, as `to` gives them. Up to `depth` are fetched and copied ahead of their turn.

    They need not be pinned. The loader runs on your thread, and may reuse its memory. Its exception comes after the
    batches before it. The result has the loader's length, and serves for any number of epochs.
    """
    if not isinstance(loader, Iterable) and not hasattr(loader, "__getitem__"):
        raise WrongTypeError(f"the loader must be iterable, not {_arguments.kind_of(loader)}")
    return Prefetcher(loader, place_for(device), _arguments.count("the depth", depth), checked_type(dtype))
