"""Where a tensor's elements lie, and the arithmetic of its views. All of it is pure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _arguments
from ._errors import InvalidArgumentError, OutOfRangeError, SizeMismatchError, WrongTypeError


class Layout(NamedTuple):
    """Element (i, j, ...) starts at `offset + i * strides[0] + j * strides[1] + ...`."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_dense(self, step: int, order: _arguments.Order = "C") -> bool:
        axes = list(zip(self.shape, self.strides, strict=True))
        for length, stride in reversed(axes) if order == "C" else axes:
            if length != 1 and stride != step:
                return self.size == 0
            step *= length
        return True

    def reach(self, step: int) -> tuple[int, int]:
        """The start of the lowest element and the end of the highest, from element (0, 0, ...)."""
        ends = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        return sum(end for end in ends if end < 0), sum(end for end in ends if end > 0) + step


def dense(shape: tuple[int, ...], step: int, offset: int = 0) -> Layout:
    """In row-major order."""
    if step * math.prod(max(length, 1) for length in shape) >= 2**63:
        raise OutOfRangeError(f"a shape of {shape} is more bytes than 63 bits can count")
    strides = []
    for length in reversed(shape):
        strides.append(step)
        step *= max(length, 1)
    return Layout(shape, tuple(reversed(strides)), offset)


def one_part_for_each_axis(key: Any, rank: int) -> list[Any]:
    """With the new axes, which are None, among them."""
    parts = list(key) if isinstance(key, tuple) else [key]
    ellipses = [at for at, part in enumerate(parts) if part is Ellipsis]
    if len(ellipses) > 1:
        raise OutOfRangeError("an index can have only one ellipsis")
    given = sum(part is not None and part is not Ellipsis for part in parts)
    if given > rank:
        raise OutOfRangeError(f"there are {given} indices for {rank} axes")
    at = ellipses[0] if ellipses else len(parts)
    parts[at : at + 1] = [slice(None)] * (rank - given)
    return parts


def indices_of(part: slice, length: int) -> range:
    try:
        return range(length)[part]
    except TypeError as error:
        raise WrongTypeError(str(error)) from None
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None


def index(layout: Layout, key: Any) -> Layout:
    """NumPy's basic indexing."""
    shape: list[int] = []
    strides: list[int] = []
    offset = layout.offset
    axis = 0
    for part in one_part_for_each_axis(key, len(layout.shape)):
        if part is None:
            shape.append(1)
            strides.append(0)
            continue
        length, stride = layout.shape[axis], layout.strides[axis]
        if isinstance(part, slice):
            chosen = indices_of(part, length)
            shape.append(len(chosen))
            strides.append(stride * chosen.step if len(chosen) > 1 else stride)
            offset += chosen.start * stride
        elif isinstance(part, bool) or not hasattr(part, "__index__") or getattr(part, "ndim", 0) != 0:
            raise WrongTypeError(
                f"an index is an integer, a slice, ... or None, not {_arguments.kind_of(part)}; "
                "to gather by a list of indices, use Stream.copy_blocks"
            )
        else:
            number = _arguments.integer("an index", part)
            if not -length <= number < length:
                raise OutOfRangeError(f"index {number} is outside axis {axis}, which has {length}")
            offset += number % length * stride
        axis += 1
    return Layout(tuple(shape), tuple(strides), offset if all(shape) else 0)


def permute(layout: Layout, axes: Sequence[object]) -> Layout:
    rank = len(layout.shape)
    order = [_arguments.axis_number(axis, rank) for axis in axes]
    if sorted(order) != list(range(rank)):
        raise InvalidArgumentError(f"{tuple(axes)} does not name each of the {rank} axes once")
    return Layout(tuple(layout.shape[a] for a in order), tuple(layout.strides[a] for a in order), layout.offset)


def reshape(layout: Layout, step: int, wanted: Sequence[object]) -> Layout:
    """One length may be -1."""
    shape = [_arguments.integer("each length of the shape", length) for length in wanted]
    if shape.count(-1) == 1 and (rest := -math.prod(shape)) > 0:
        shape[shape.index(-1)] = layout.size // rest
    if math.prod(shape) != layout.size or min(shape, default=0) < 0:
        raise SizeMismatchError(
            f"a shape of {tuple(wanted)} does not hold the {layout.size} elements of {layout.shape}"
        )
    if not layout.is_dense(step):
        raise InvalidArgumentError("only a row-major tensor without gaps can be reshaped; copy it first")
    return dense(tuple(shape), step, layout.offset)


def retype(layout: Layout, step: int, new_step: int) -> Layout:
    """For elements of another size, which the last axis takes up."""
    if step == new_step:
        return layout
    shape, strides, offset = layout
    if not shape or (shape[-1] > 1 and strides[-1] != step and layout.size) or shape[-1] * step % new_step:
        raise SizeMismatchError(
            f"to view elements of {step} bytes as elements of {new_step}, the last axis must be a whole number of "
            f"those without gaps; the shape is {shape} and the strides are {strides}"
        )
    return Layout((*shape[:-1], shape[-1] * step // new_step), (*strides[:-1], new_step), offset)
