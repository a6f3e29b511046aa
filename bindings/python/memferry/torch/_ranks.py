"""The ranks of a group of torch.distributed, which share the reading of a checkpoint.

Each reads one stretch of the bytes that all want, straight into its own tensors, and broadcasts it from there. Before
each round of broadcasts they tell each other how their reads went, so that none is left waiting for one that failed.
"""

from __future__ import annotations

import collections
import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist

from .._errors import CancelledError, Error, InvalidArgumentError
from ._checkpoint import Read
from ._places import Place
from ._tensors import is_plain

Group = Any
"""A `torch.distributed.ProcessGroup`."""


def _cut(read: Read, before: int, total: int, count: int) -> Iterator[tuple[int, Read]]:
    """It begins `before` bytes into the `total`. Each of its rows is for the rank in whose stretch that begins."""
    whole = read.into.detach()
    rows, row = len(whole) if whole.ndim else 1, 0
    while row < rows and whole.nbytes:
        row_bytes = whole.nbytes // rows
        reader = (before + row * row_bytes) * count // total
        end = min(rows, -((before * count - (reader + 1) * total) // (row_bytes * count)))
        if end - row == rows:
            yield reader, Read(read.stored, whole)
        else:
            yield reader, Read(read.stored, whole[row:end], ((slice(row, end),),))
        row = end


class Share:
    """Who reads what. This rank reads its `own`, and the `plan` must be the same on all."""

    def __init__(self, reads: Sequence[Read], ranks: Ranks) -> None:
        uses = collections.Counter(id(read.into) for read in reads)

        def is_common(read: Read) -> bool:
            into = read.into
            return ranks.count > 1 and not read.part and uses[id(into)] == 1 and is_plain(into) and into.is_contiguous()

        common = [read for read in reads if is_common(read)]
        self.own = [read for read in reads if not is_common(read)]
        self.plan = [(read.stored, read.into.dtype) for read in common]
        self.pieces: list[tuple[int, torch.Tensor]] = []
        total, before = sum(read.into.nbytes for read in common), 0
        for read in common:
            for reader, piece in _cut(read, before, total, ranks.count):
                self.pieces.append((reader, piece.into))
                self.own += [piece] if reader == ranks.rank else []
            before += read.into.nbytes


class Ranks:
    """With no group it is this process alone, which reads all and tells nobody."""

    def __init__(self, group: Group | None) -> None:
        self._group = group
        self.rank: int = 0 if group is None else dist.get_rank(group)
        self.count: int = 1 if group is None else dist.get_world_size(group)
        if self.rank < 0:
            raise InvalidArgumentError("this process is no rank of the group")
        self.place: Place | None = None
        """NCCL passes objects through the current card, so that must be this one."""
        self._has_ended = False

    @contextlib.contextmanager
    def together(self) -> Iterator[list[object]]:
        """A failure in the block is raised on every rank. So is a difference in what it adds to the list."""
        plan: list[object] = []
        try:
            yield plan
        except Exception as error:
            self._has_ended = True
            self._gather(error if isinstance(error, Error) else Error(f"{type(error).__name__}: {error}"))
            raise
        if self.count == 1:
            return
        told = self._gather(hashlib.sha256(repr(plan).encode()).digest())
        self._has_ended = any(each != told[0] for each in told)
        for rank, each in enumerate(told):
            if isinstance(each, Error):
                each.args = (f"on rank {rank} of the group: {each}",)
                raise each
        if self._has_ended:
            raise InvalidArgumentError("the ranks of the group differ in the names, shapes or types that they load")

    def leave(self) -> None:
        """Before the last round. Ranks that go on are told so at their next."""
        if self.count > 1 and not self._has_ended and dist.is_initialized():
            self._gather(CancelledError("it has left the loop before its end"))

    def _gather(self, own: object) -> list[Any]:
        told = [own] * self.count
        if self.count > 1:
            with self.place.selected() if self.place else contextlib.nullcontext():
                dist.all_gather_object(told, own, self._group)
        return told

    def deliver(self, share: Share) -> None:
        """In the order of the current stream."""
        broadcasts = [
            dist.broadcast(piece.view(-1).view(torch.uint8), group=self._group, group_src=reader, async_op=True)
            for reader, piece in share.pieces
        ]
        for broadcast, (_, piece) in zip(broadcasts, share.pieces, strict=True):
            broadcast.wait()
            torch.autograd.graph.increment_version(piece)
