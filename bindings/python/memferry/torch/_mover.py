"""Many tensors to one place: each is allocated as it is met, and then they are copied together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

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


class _Batch(NamedTuple):
    sources: list[torch.Tensor]
    destinations: list[torch.Tensor]
    paths: list[Path]


class _Plan(NamedTuple):
    """For the tensors of one place and type. With no batch, PyTorch moves them."""

    dtype: torch.dtype
    stays: bool
    batch: _Batch | None


class Mover:
    """The library copies what begins or ends on the host. PyTorch is as fast within a card, and knows all the rest."""

    def __init__(self, place: Place, dtype: torch.dtype | None = None, *, copies: bool = False) -> None:
        """With `copies`, a tensor that is there already gets new memory too."""
        self.place, self.dtype, self._copies = place, dtype, copies
        self._allocate = place.empty_like
        self._begin()

    def _begin(self) -> None:
        self._plans: dict[tuple[Place, torch.dtype, torch.dtype | None], _Plan] = {}
        self._batches: dict[Place, _Batch] = {}  # by where the sources are
        self._made: dict[int, torch.Tensor] = {}  # by the id of the source, so that ties last
        self._kept: list[torch.Tensor] = []  # sources that no batch has, whose ids must stay theirs

    def take(self, tensor: torch.Tensor, path: Path, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Its counterpart, which has its values after `run`. That is itself if nothing changes."""
        needs_pytorch = not is_plain(tensor) or (tensor.requires_grad and torch.is_grad_enabled())
        return self._take(tensor, path, dtype, needs_pytorch)

    def _take(self, tensor: torch.Tensor, path: Path, dtype: torch.dtype | None, needs_pytorch: bool) -> torch.Tensor:
        if (made := self._made.get(id(tensor))) is not None:
            return made
        key = place_of(tensor), tensor.dtype, dtype
        dtype, stays, batch = self._plans.get(key) or self._plans.setdefault(key, self._plan(*key))
        if stays:
            return tensor
        if needs_pytorch or batch is None:
            made = self._by_pytorch(tensor, dtype)
            self._kept.append(tensor)
        else:
            made = self._allocate(tensor, dtype)
            batch.sources.append(tensor)
            batch.destinations.append(made)
            batch.paths.append(path)
        self._made[id(tensor)] = made
        return made

    def _plan(self, source: Place, own: torch.dtype, dtype: torch.dtype | None) -> _Plan:
        dtype = dtype or type_among_many(own, self.dtype)
        is_ours = self.place.is_reached if source is host() else source.is_card and self.place is host()
        batch = self._batches.setdefault(source, _Batch([], [], [])) if is_ours and is_carried(own, dtype) else None
        return _Plan(dtype, source is self.place and dtype == own and not self._copies, batch)

    def _by_pytorch(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return tensor.to(self.place.device, dtype, copy=self._copies)

    def run(self, non_blocking: bool = False) -> None:
        """An upload returns when its sources have been read, or with `non_blocking` when pinned ones are queued."""
        self._copy(_copy.DONE if not self.place.is_card else _copy.QUEUED if non_blocking else _copy.READ)

    def start(self) -> list[Request]:
        """In the background, after the work so far on the current stream."""
        return [Request(started) for started in self._copy(_copy.STARTED)]

    def _copy(self, until: int) -> list[Any]:
        batches, results, keep = self._batches, [], until == _copy.STARTED
        self._begin()
        for source, (sources, destinations, paths) in batches.items():
            if not sources:
                continue
            card = source if source.is_card else self.place
            stream, sides = card.stream(), [tuple(sources), tuple(destinations)]
            try:
                if card.is_card:
                    sides[card is self.place] = tuple(card.side(each, keep=keep) for each in sides[card is self.place])
                results.append(_native.copy(stream._context, stream._queue, sides[0], sides[1], (), until, 0, True))
            except DLPackError:
                check_memory(zip(paths, sources, strict=True))
                raise
        return results

    def move(self, members: Sequence[Member], non_blocking: bool = False) -> None:
        """In place. They are plain tensors, and none changes unless all have arrived."""
        with torch.no_grad():
            moved = [self._take(member.tensor, member.path, None, False) for member in members]
        self.run(non_blocking)
        for member, tensor in zip(members, moved, strict=True):
            if tensor is not member.tensor:
                member.move_to(tensor)
