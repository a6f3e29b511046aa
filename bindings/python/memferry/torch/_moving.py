"""`to`, for a tensor, a module, or containers of them."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, TypeVar

import torch

from .._errors import InvalidArgumentError
from ._members import Member, members_of, with_gradients
from ._mover import Mover, check_memory
from ._places import DeviceLike, Place, place_for
from ._tensors import checked_type, is_plain
from ._trees import Path, rebuilt

T = TypeVar("T")

# A module's old memory is let go of after each group, so that it never needs room for two copies. On the host, the next
# group then gets that memory, which is faster than fresh pages.
_GROUP_BYTES = 256 << 20
_GROUP_BYTES_ON_HOST = 16 << 20


def move_members(members: Sequence[Member], mover: Mover, non_blocking: bool = False) -> None:
    most = _GROUP_BYTES if mover.place.is_card else _GROUP_BYTES_ON_HOST
    if sum([member.tensor.nbytes for member in members]) <= most:
        return mover.move(members, non_blocking)
    check_memory((member.path, member.tensor) for member in members)
    tied = collections.defaultdict(list)
    for member in members:
        tied[id(member.tensor)].append(member)
    group, size = list[Member](), 0
    for names in tied.values():
        group += names
        if (size := size + names[0].tensor.nbytes) >= most:
            mover.move(group, non_blocking)
            group, size = [], 0
    return mover.move(group, non_blocking)


def _move_module(module: torch.nn.Module, place: Place, dtype: torch.dtype | None, non_blocking: bool) -> None:
    if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
        raise InvalidArgumentError(f"a module's dtype must be a floating-point or complex one, not {dtype}")
    is_whole = place.is_reached

    def enters(each: torch.nn.Module) -> bool:
        """A class that has its own way to move, as an RNN has, keeps it."""
        nonlocal is_whole
        is_ordinary: bool = type(each)._apply is torch.nn.Module._apply
        is_whole &= is_ordinary
        return is_ordinary

    members = with_gradients(members_of(module, enters)) if place.is_reached else []
    plain = [member for member in members if is_plain(member.tensor)]
    if len(plain) < len(members):
        check_memory((member.path, member.tensor) for member in members if member.tensor.is_meta)
    move_members(plain, Mover(place, dtype), non_blocking)
    if not is_whole or len(plain) < len(members):
        module.to(device=place.device, dtype=dtype, non_blocking=non_blocking)


def moved_by_itself(item: Any, place: Place, dtype: torch.dtype | None, non_blocking: bool = False) -> Any:
    """What is no tensor and no container: a module, an object that has a `to`, or one that stays as it is."""
    if isinstance(item, torch.nn.Module):
        _move_module(item, place, dtype, non_blocking)
        return item
    if isinstance(item, type) or not callable(getattr(item, "to", None)):
        return item
    moved = item.to(place.device) if dtype is None else item.to(place.device, dtype)
    return item if moved is None else moved


def to(thing: T, device: DeviceLike, dtype: torch.dtype | None = None, *, non_blocking: bool = False) -> T:
    """Moves a tensor, a module, or nested dicts, lists, tuples and dataclasses of them, in one batch.

    A module changes in place, and containers are made anew. Tied tensors stay tied, and a tensor that is there already
    stays itself. `dtype` converts a lone tensor of any type, and among many those of float64, float32, float16 and
    bfloat16. It returns when host memory has been read, or written. With `non_blocking`, an upload of pinned tensors is
    only queued.
    """
    place, dtype = place_for(device), checked_type(dtype)
    mover = Mover(place, dtype)

    def visit(item: Any, path: Path) -> Any:
        if isinstance(item, torch.Tensor):
            return mover.take(item, path, None if path else dtype)
        return moved_by_itself(item, place, dtype, non_blocking)

    moved: T = rebuilt(thing, visit)
    mover.run(non_blocking)
    return moved
