"""Loading into new tensors of PyTorch's."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Literal

import torch

from .. import _arguments
from .._errors import InvalidArgumentError
from .._file_options import Path
from .._read_ahead import read_ahead
from ._checkpoint import Checkpoint, Read, Reading, Stored
from ._formats import Pickles, open_checkpoint
from ._mover import Mover
from ._places import DeviceLike, Place, host, place_for
from ._ranks import Group, Ranks, Share
from ._tensors import checked_type, type_among_many
from ._trees import rebuilt

_Key = tuple[int, str]  # the number of a checkpoint, and a name there


def _fresh(stored: Stored, place: Place, dtype: torch.dtype | None) -> Read:
    return Read(stored, place.empty(stored.shape, type_among_many(stored.dtype, dtype)))


def read_together(checkpoint: Checkpoint, reads: Callable[[], Sequence[Read]], ranks: Ranks) -> None:
    """No rank writes a byte before all have their `reads`, and agree on them."""
    with ranks.together() as plan:
        share = Share(reads(), ranks)
        plan += share.plan
    with ranks.together():
        checkpoint.read(share.own)
    ranks.deliver(share)


def _load_all(checkpoint: Checkpoint, place: Place, dtype: torch.dtype | None, ranks: Ranks) -> dict[str, torch.Tensor]:
    loaded: dict[str, torch.Tensor] = {}

    def reads() -> list[Read]:
        stored = {name: checkpoint.find(name) for name in checkpoint.names}
        by_key = {each.key: _fresh(each, place, dtype) for each in dict.fromkeys(stored.values())}
        loaded.update((name, by_key[each.key].into) for name, each in stored.items())
        return list(by_key.values())

    read_together(checkpoint, reads, ranks)
    return loaded


def load_file(
    filename: Path,
    device: DeviceLike = "cpu",
    dtype: torch.dtype | None = None,
    *,
    variant: str | None = None,
    group: Group | None = None,
    backend: Literal["mmap", "pread"] = "mmap",
) -> dict[str, torch.Tensor]:
    """As `safetensors.torch.load_file`. The tensors have memory of their own, and do not depend on the file.

    Args:
        filename: Also a model's folder or index, a GGUF or .npz file, or a file of `torch.save`, in which no code runs.
            The tensors of a nested state are named by their paths, such as "model.lm_head.weight".
        dtype: Converts the tensors of float64, float32, float16 and bfloat16.
        variant: Which of a folder's models, such as "fp16".
        group: Of torch.distributed. All its ranks make this call, and share the reading as in `iterate`.
        backend: Is safetensors' choice of how to read, and changes nothing here.
    """
    ranks = Ranks(group)
    with ranks.together():
        _arguments.choice("the backend", backend, ("mmap", "pread"))
        ranks.place = place = place_for(device)
        dtype, checkpoint = checked_type(dtype), open_checkpoint(filename, variant)
    return _load_all(checkpoint, place, dtype, ranks)


def load_state(path: Path, device: DeviceLike = "cpu") -> Any:
    """The state that `start_save` or `torch.save` was given, with its tensors on `device`. No code in the file runs.

    Any other file gives what `load_file` does.
    """
    place, checkpoint = place_for(device), open_checkpoint(path)
    if isinstance(checkpoint, Pickles):
        mover = Mover(place, copies=True)
        with torch.no_grad():
            state = rebuilt(checkpoint.state, lambda item, at: mover.take(item, at) if torch.is_tensor(item) else item)
        mover.run()
        return state
    if checkpoint.nesting is None:
        return _load_all(checkpoint, place, None, Ranks(None))
    reads: dict[str, Read] = {}

    def tensor(name: str, order: list[int] | None) -> torch.Tensor:
        if name not in reads:
            stored = checkpoint.find(name)
            like = torch.empty_permuted(stored.shape, order or [*range(len(stored.shape))], device="meta")
            reads[name] = Read(stored, place.empty_like(like, stored.dtype))
        return reads[name].into

    def array(name: str) -> Any:
        read = _fresh(checkpoint.find(name), host(), None)
        checkpoint.read([read])
        return read.into.numpy()

    state = checkpoint.nesting.rebuilt(tensor, array)
    checkpoint.read(reads.values())
    return state


class _Round:
    """Some of `iterate`'s tensors. In a group, a failure to start is kept until its turn, so that all keep in step."""

    def __init__(self, walk: _Walk, keys: Sequence[_Key]) -> None:
        self._walk, self._reading, self._shares = walk, Reading(), list[Share]()
        self._tensors: dict[_Key, torch.Tensor] = {}
        self._failure: Exception | None = None
        self._is_over = False
        try:
            reads = collections.defaultdict(list)
            for key in keys:
                reads[key[0]].append(read := _fresh(walk.stored[key], walk.place, walk.dtype))
                self._tensors[key] = read.into
            for number, some in reads.items():
                self._shares.append(Share(some, walk.ranks))
                self._reading.requests += walk.checkpoints[number].start(self._shares[-1].own).requests
        except Exception as error:
            self._reading.abandon()
            self._tensors, self._shares, self._failure = {}, [], error
            if walk.ranks.count == 1:
                raise

    def wait(self) -> dict[_Key, torch.Tensor]:
        if not self._is_over:
            self._is_over = True
            with self._walk.ranks.together():
                if self._failure:
                    raise self._failure
                self._reading.wait()
            for tensor in self._tensors.values():
                self._walk.place.hand_over(tensor)
            while self._shares:
                self._walk.ranks.deliver(self._shares.pop(0))
            self._walk.delivered += len(self._tensors)
        return self._tensors

    def cancel(self) -> None:
        self._is_over = True
        self._reading.abandon()


class _Walk:
    def __init__(
        self, checkpoints: Sequence[Checkpoint], place: Place, dtype: torch.dtype | None, ranks: Ranks
    ) -> None:
        self.checkpoints, self.place, self.dtype, self.ranks = checkpoints, place, dtype, ranks
        self.stored = {(n, name): each.find(name) for n, each in enumerate(checkpoints) for name in each.names}
        self.delivered = 0

    def tensors(self, window_bytes: int) -> Generator[tuple[str, torch.Tensor], None, None]:
        sizes = {key: each.bytes_as(type_among_many(each.dtype, self.dtype)) for key, each in self.stored.items()}
        ahead = read_ahead(sizes, window_bytes, lambda keys: _Round(self, keys), lambda _done, _total: None)
        try:
            yield from map(lambda item: (item[0][1], item[1]), ahead)  # noqa: C417 - a loop would hold the last tensor
        finally:
            ahead.close()
            if self.delivered < len(sizes):
                self.ranks.leave()


def iterate(
    paths: Path | Iterable[Path],
    device: DeviceLike = "cpu",
    group: Group | None = None,
    *,
    dtype: torch.dtype | None = None,
    window_bytes: int = 1 << 30,
) -> Generator[tuple[str, torch.Tensor], None, None]:
    """Gives each name and its tensor, of one checkpoint or of a list of them, and reads ahead within `window_bytes`.

    With a `group` of torch.distributed, all its ranks run this loop and get every tensor. Each byte is read by one of
    them, and reaches the others by the group's broadcasts. A failure on one is raised on all, and so is one's leaving
    the loop early. The rest is as in `load_file`.
    """
    ranks = Ranks(group)
    with ranks.together() as plan:
        ranks.place = place_for(device)
        if _arguments.count("window_bytes", window_bytes) == 0:
            raise InvalidArgumentError("the window has no bytes")
        listed = paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike) else [paths]
        walk = _Walk([open_checkpoint(path) for path in listed], ranks.place, checked_type(dtype), ranks)
        plan += walk.stored, dtype, window_bytes
    return walk.tensors(window_bytes)
