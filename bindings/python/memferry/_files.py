"""Bytes between files and tensors, and what every call on a file shares."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import numpy as np

from . import _arguments, _copy, _native
from ._context import Context, open_context
from ._errors import InvalidArgumentError, MissingFileError, NotFoundError, UnsupportedError, WrongTypeError
from ._kernel import checked_function
from ._records import Transfer
from ._view import View

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Progress = Callable[[int, int], object]
Route = Literal["direct", "staged"]
Options = tuple[Progress, bool, int, int]


def c_path(path: Path) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise WrongTypeError(f"the path must be a str or a path object, not {_arguments.kind_of(path)}")
    if b"\0" in (encoded := os.fsencode(path)):
        raise InvalidArgumentError("the path has a null character")
    return encoded


def options_of(
    progress: Progress | None, direct_io: bool, route: Route | None, memory: _arguments.Memory = "device"
) -> Options:
    """There is always a function to report to, as each report is also the chance for Ctrl-C."""
    reporter = (lambda *_: None) if progress is None else checked_function("progress", progress)
    return reporter, bool(direct_io), _arguments.route_number(route), _arguments.memory_number(memory)


@contextlib.contextmanager
def naming_missing_files() -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise MissingFileError(str(error)) from None


def context_among(given: Iterable[object]) -> Context:
    """The device whose stream does a call's work: that of its first tensor, or the host."""
    return next((each._context for each in given if isinstance(each, View)), None) or open_context("host")


def _listed(what: str, given: Any) -> list[Any]:
    # These could be taken apart into rows or numbers, which is never what is meant.
    if isinstance(given, View | np.ndarray | bytes | bytearray | memoryview | str) or not isinstance(given, Iterable):
        raise WrongTypeError(f"{what} must be a list, not {_arguments.kind_of(given)}")
    return list(given)


def _bytes_of(what: str, given: object, context: Context, writes: bool) -> _native.Tensor:
    side = _copy.side_of(what, given, context, context.queue)
    element = _copy.element_in(side)
    if not (side.is_dense() if isinstance(side, View) else side.flags.c_contiguous):
        raise InvalidArgumentError(f"{what} must be row-major and without gaps, as the file's bytes are")
    if not isinstance(side, View):
        if element.packed:
            raise UnsupportedError(
                f"{what} gives each {side.dtype} element a byte, and a file packs them; use a Tensor"
            )
        raw = side.reshape(-1).view(np.uint8)
        return _copy.borrowed(raw, _copy.element_in(raw), context)._handle
    if element.packed and (side._layout.offset % 8 or side.size * element.bits % 8):
        raise UnsupportedError(f"{what} is of {side.dtype}, and starts or ends inside a byte")
    side._settle(writes)
    return side._handle


def read_file(
    path: Path,
    ranges: Iterable[tuple[int, object]],
    *,
    progress: Progress | None = None,
    direct_io: bool = False,
    route: Route | None = None,
) -> Transfer:
    """Fills each destination with the file's bytes from its offset on. `ranges` are pairs of those, offset first.

    A destination is anything that `Stream.copy` takes, row-major and without gaps. Bytes are never swapped. No two
    may overlap. A failure of the disk or a cancellation leaves them partly written. The options are as in `load`.
    """
    encoded, options, pairs = c_path(path), options_of(progress, direct_io, route), _listed("the ranges", ranges)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise WrongTypeError("each range must be a pair of an offset and a destination")
    context = context_among(destination for _, destination in pairs)
    wanted = tuple(
        (_arguments.count("an offset", offset), _bytes_of(f"destination {index}", destination, context, writes=True))
        for index, (offset, destination) in enumerate(pairs)
    )
    with context.own_queue() as queue, naming_missing_files():
        return _copy.transfer_of(_native.read_file(queue.handle, encoded, wanted, options))


def write_file(
    path: Path,
    parts: Iterable[object],
    *,
    progress: Progress | None = None,
    direct_io: bool = False,
    route: Route | None = None,
) -> Transfer:
    """Makes the bytes of the parts, one after another, the whole file. It is replaced atomically, as by `save`.

    A part is anything that `Stream.copy` takes, row-major and without gaps. Bytes are never swapped. The options
    are as in `load`.
    """
    encoded, options, listed = c_path(path), options_of(progress, direct_io, route), _listed("the parts", parts)
    context = context_among(listed)
    handles = tuple(_bytes_of(f"part {index}", part, context, writes=False) for index, part in enumerate(listed))
    with context.own_queue() as queue, naming_missing_files():
        return _copy.transfer_of(_native.write_file(queue.handle, encoded, handles, options))
