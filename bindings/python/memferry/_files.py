"""Bytes between files and tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _arguments, _native
from ._copy import listed
from ._errors import InvalidArgumentError, UnsupportedError, WrongTypeError
from ._file_options import Options, Ordering, Path, Progress, Route, c_path
from ._records import Transfer
from ._request import Request
from ._sides import Sides, context_among, element_in
from ._stream import Stream
from ._view import View


def _bytes_of(sides: Sides, what: str, given: object, writes: bool) -> View:
    side = sides.taken_for(what, given, writes)
    element = element_in(side)
    if not (side.is_dense() if isinstance(side, View) else side.flags.c_contiguous):
        raise InvalidArgumentError(f"{what} must be row-major and without gaps, as the file's bytes are")
    if not isinstance(side, View):
        if element.packed:
            raise UnsupportedError(
                f"{what} gives each {side.dtype} element a byte, and a file packs them; use a Tensor"
            )
        return sides.borrowed(side.reshape(-1).view(np.uint8))
    if element.packed and (side._layout.offset % 8 or side.size * element.bits % 8):
        raise UnsupportedError(f"{what} is of {side.dtype}, and starts or ends inside a byte")
    return side


def _pairs(ranges: Iterable[tuple[int, object]]) -> list[tuple[int, object]]:
    pairs = listed("the ranges", ranges)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise WrongTypeError("each range must be a pair of an offset and a destination")
    return [(_arguments.count("an offset", offset), destination) for offset, destination in pairs]


def _ordered(
    what: str, given: Sequence[object], stream: Stream | None, writes: bool, starts: bool
) -> tuple[Ordering, list[View]]:
    ordering = Ordering(stream, lambda: context_among(given), starts)
    return ordering, [_bytes_of(ordering.sides, f"{what} {index}", each, writes) for index, each in enumerate(given)]


def _read(
    path: Path, ranges: Iterable[tuple[int, object]], stream: Stream | None, options: Options, starts: bool
) -> Any:
    encoded, pairs = c_path(path), _pairs(ranges)
    ordering, views = _ordered("destination", [destination for _, destination in pairs], stream, True, starts)
    wanted = tuple((offset, view._handle) for (offset, _), view in zip(pairs, views, strict=True))
    with ordering.call_on(views, writes=True) as queue:
        return (_native.start_read_file if starts else _native.read_file)(queue, encoded, wanted, options)


def _write(path: Path, parts: Iterable[object], stream: Stream | None, options: Options, starts: bool) -> Any:
    encoded = c_path(path)
    ordering, views = _ordered("part", listed("the parts", parts), stream, False, starts)
    handles = tuple(view._handle for view in views)
    with ordering.call_on(views, writes=False) as queue:
        return (_native.start_write_file if starts else _native.write_file)(queue, encoded, handles, options)


def _placed(options: Options, offset: int | None, durable: bool) -> Options:
    at = 0 if offset is None else _arguments.count("the offset", offset)
    return options._replace(in_place=offset is not None, offset=at, skip_sync=not durable)


def read_file(
    path: Path,
    ranges: Iterable[tuple[int, object]],
    *,
    progress: Progress = None,
    direct_io: bool | None = None,
    route: Route | None = None,
) -> Transfer:
    """Fills each destination with the file's bytes from its offset on. `ranges` are pairs of those, offset first.

    A destination is anything that `Stream.copy` takes, row-major and without gaps. Bytes are never swapped. No two
    may overlap. A failure of the disk or a cancellation leaves them partly written. The options are as in `load`.
    """
    moved: Transfer = _read(path, ranges, None, Options.of(progress, direct_io, route), starts=False)
    return moved


def write_file(
    path: Path,
    parts: Iterable[object],
    *,
    offset: int | None = None,
    durable: bool = True,
    progress: Progress = None,
    direct_io: bool | None = None,
    route: Route | None = None,
) -> Transfer:
    """Makes the bytes of the parts, one after another, the whole file. It is replaced atomically, as by `save`.

    With an `offset` they are written there, into the file as it is, which is created if there is none. Unless it is
    `durable`, the call does not wait for the disk. A part is anything that `Stream.copy` takes, row-major and without
    gaps. Bytes are never swapped. The other options are as in `load`.
    """
    options = _placed(Options.of(progress, direct_io, route), offset, durable)
    moved: Transfer = _write(path, parts, None, options, starts=False)
    return moved


def start_read_file(
    path: Path,
    ranges: Iterable[tuple[int, object]],
    *,
    stream: Stream | None = None,
    progress: Progress = None,
    direct_io: bool | None = None,
    route: Route | None = None,
) -> Request:
    """`read_file` in the background. The file is opened, and everything is checked, before it returns.

    It begins after the work so far on `stream`. With none it begins after the work on its tensors, as `read_file` does:
    then the call waits for other Requests on them, and dropping this one waits for it. `progress` is called while you
    ask the Request whether it is ready, or wait for it.
    """
    options = Options.of(progress, direct_io, route)
    return Request(_read(path, ranges, stream, options, starts=True), options.progress)


def start_write_file(
    path: Path,
    parts: Iterable[object],
    *,
    offset: int | None = None,
    durable: bool = True,
    stream: Stream | None = None,
    progress: Progress = None,
    direct_io: bool | None = None,
    route: Route | None = None,
) -> Request:
    """`write_file` in the background, as `start_read_file` is. If it is cancelled, a file to be replaced stays."""
    options = _placed(Options.of(progress, direct_io, route), offset, durable)
    return Request(_write(path, parts, stream, options, starts=True), options.progress)
