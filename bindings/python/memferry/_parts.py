"""The part of a stored tensor that a load is asked for."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NamedTuple, SupportsIndex, TypeVar

import numpy as np

from . import _indexing
from ._errors import InvalidArgumentError, UnsupportedError
from ._view import View

_Index = SupportsIndex | slice | EllipsisType | Sequence[Any]
Part = _Index | tuple[_Index, ...]
V = TypeVar("V", bound=View)

_ALL = slice(None)


def _is_list(index: object) -> bool:
    return isinstance(index, list | range) or getattr(index, "ndim", 0) == 1


def _run(index: object, axis: int, length: int) -> tuple[int, int]:
    """A start and a count."""
    chosen = _indexing.chosen_by(index, axis, length)
    if isinstance(chosen, int):
        return chosen, 1
    if chosen.step != 1:
        raise UnsupportedError(
            "a part of a file has steps of 1; slice the loaded tensor for others, or list the indices"
        )
    return chosen.start, len(chosen)


def _joined(runs: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    """Starts and counts in turn, with neighbours as one."""
    flat = [0, 0]
    for start, count in runs:
        if start == flat[-2] + flat[-1]:
            flat[-1] += count
        elif count:
            flat += start, count
    return tuple(flat)


class Selection(NamedTuple):
    """A start and a count on each axis, as the library takes them. An integer's axis is not `kept`.

    If one axis is gathered, `runs` has its number, and then starts and counts along it. Its own count is their sum.
    """

    slices: tuple[tuple[int, int], ...] = ()
    kept: tuple[bool, ...] = ()
    runs: tuple[int, ...] = ()

    @classmethod
    def of(cls, part: Part, shape: tuple[int, ...]) -> Selection:
        if isinstance(part, list) and any(isinstance(each, tuple) for each in part):
            return cls._of_several([cls.of(each, shape) for each in part])
        indices = _indexing.one_part_for_each_axis(part, len(shape))
        if any(index is None for index in indices):
            raise UnsupportedError("a part of a file has no new axes; index the loaded tensor for those")
        lists = [axis for axis, index in enumerate(indices) if _is_list(index)]
        if len(lists) > 1:
            raise UnsupportedError("a part of a file has a list of indices for one axis at most")
        plain = cls(
            tuple((0, 0) if axis in lists else _run(index, axis, shape[axis]) for axis, index in enumerate(indices)),
            tuple(isinstance(index, slice) or _is_list(index) for index in indices),
        )
        if not lists:
            return plain
        axis, given = lists[0], indices[lists[0]]
        items = given if isinstance(given, list | range) else np.asarray(given).tolist()
        return plain._gathering(axis, [_run(item, axis, shape[axis]) for item in items])

    @classmethod
    def _of_several(cls, parts: Sequence[Selection]) -> Selection:
        first = parts[0]
        axes = {axis for each in parts for axis, run in enumerate(each.slices) if run != first.slices[axis]}
        if len(axes) > 1 or not first.slices or any(each.runs or each.kept != first.kept for each in parts):
            raise InvalidArgumentError("several parts are joined along one axis, and must be alike on all the others")
        axis = min(axes, default=0)
        return first._gathering(axis, [each.slices[axis] for each in parts])

    def _gathering(self, axis: int, runs: Sequence[tuple[int, int]]) -> Selection:
        flat, slices, kept = _joined(runs), list(self.slices), list(self.kept)
        slices[axis], kept[axis] = (0, sum(itertools.islice(flat, 1, None, 2))), True
        return Selection(tuple(slices), tuple(kept), (axis, *flat))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(count for (_, count), kept in zip(self.slices, self.kept, strict=True) if kept)

    def with_all_axes(self, tensor: V) -> V:
        return tensor[tuple(_ALL if kept else None for kept in self.kept)]

    def with_kept_axes(self, tensor: V) -> V:
        return tensor[tuple(_ALL if kept else 0 for kept in self.kept)]
