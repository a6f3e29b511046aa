"""Many tensors to one place: each is allocated as it is met, and then they are copied together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch

from .. import _copy, _native, _torch_tensors
from .._errors import DLPackError
from .._request import Request
from .._sides import about
from ._members import Member
from ._places import Place, host, place_of
from ._tensors import is_carried, is_plain, type_among_many
from ._trees import Path, about_path


def check_memory(tensors: Iterable[tuple[Path, torch.Tensor]]) -> None:
    for path, tensor in tensors:
        with about(about_path(path)):
            _torch_tensors.check(tensor)


class Mover:
    """The library copies what begins or ends on the host. PyTorch is as fast within a card, and knows all the rest."""

    def __init__(self, place: Place, dtype: torch.dtype | None = None, *, copies: bool = False) -> None:
        """With `copies`, a tensor that is there already gets new memory too."""
        self.place, self.dtype, self._copies = place, dtype, copies
        self._host = host()
        self._made: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # by the id of the first, so that ties last
        self._pairs: dict[Place, list[tuple[torch.Tensor, torch.Tensor, Path]]] = {}  # by where the sources are

    def take(self, tensor: torch.Tensor, path: Path, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Its counterpart, which has its values after `run`. That is itself if nothing changes."""
        if known := self._made.get(id(tensor)):
            return known[1]
        own, source = tensor.dtype, place_of(tensor)
        dtype = dtype or type_among_many(own, self.dtype)
        if source is self.place and dtype is own and not self._copies:
            return tensor
        if (
            (self.place.is_reached if source is self._host else source.is_card and self.place is self._host)
            and is_plain(tensor)
            and is_carried(own, dtype)
            and not (tensor.requires_grad and torch.is_grad_enabled())
        ):
            made = self._allocate(tensor, dtype)
            self._pairs.setdefault(source, []).append((tensor, made, path))
        else:
            made = self._by_pytorch(tensor, dtype)
        self._made[id(tensor)] = tensor, made
        return made

    def _allocate(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return self.place.empty_like(tensor, dtype)

    def _by_pytorch(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return tensor.to(self.place.device, dtype, copy=self._copies)

    def run(self, non_blocking: bool = False) -> None:
        """An upload returns when its sources have been read, or with `non_blocking` when pinned ones are queued."""
        self._copy(_copy.DONE if not self.place.is_card else _copy.QUEUED if non_blocking else _copy.READ)

    def start(self) -> list[Request]:
        """In the background, after the work so far on the current stream."""
        return [Request(started) for started in self._copy(_copy.STARTED)]

    def _copy(self, until: int) -> list[_native.Request]:
        batches, self._pairs, self._made = self._pairs, {}, {}
        results: list[_native.Request] = []
        for source, pairs in batches.items():
            sources, destinations, paths = zip(*pairs, strict=True)
            card, keep = source if source.is_card else self.place, until == _copy.STARTED
            stream = card.stream()
            try:
                given = tuple(source.side(each, keep=keep) for each in sources) if source.is_card else sources
                if self.place.is_card:
                    destinations = tuple(card.side(each, keep=keep) for each in destinations)
                results.append(_native.copy(stream._context, stream._queue, given, destinations, (), until, 0, True))  # type: ignore[arg-type]
            except DLPackError:
                check_memory(zip(paths, sources, strict=True))
                raise
        return results

    def move(self, members: Sequence[Member], non_blocking: bool = False) -> None:
        """In place. They are plain tensors, and none changes unless all have arrived."""
        with torch.no_grad():
            moved = [self.take(member.tensor, member.path) for member in members]
        self.run(non_blocking)
        for member, tensor in zip(members, moved, strict=True):
            if tensor is not member.tensor:
                member.move_to(tensor)
