"""What every call on a file shares: its path, its options, and the stream that orders it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from . import _arguments, _native
from ._context import Context
from ._errors import InvalidArgumentError, WrongTypeError
from ._kernel import checked_function
from ._native import Stream as Queue
from ._progress_bar import progress_bar
from ._sides import Sides
from ._stream import Stream
from ._view import View

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Progress = Callable[[int, int], object] | bool | None
Route = Literal["direct", "staged"]


def _ignore_report(_done: int, _total: int) -> None:
    """There is always a function to report to, as each report is also the chance for Ctrl-C."""


class Options(NamedTuple):
    """As the extension takes them. `element` is the code that a load converts floats to, or 0."""

    progress: Callable[[int, int], object]
    direct_io: bool
    through_cache: bool
    route: int
    memory: int
    convert: bool = False
    element: int = 0
    in_place: bool = False
    offset: int = 0
    skip_sync: bool = False
    max_shard_bytes: int = 0
    snapshot_bytes: int = 0
    skip_snapshot_wait: bool = False

    @classmethod
    def of(
        cls, progress: Progress, direct_io: bool | None, route: Route | None, memory: _arguments.Memory = "device"
    ) -> Options:
        if progress is None or isinstance(progress, bool):
            progress = progress_bar() if progress else _ignore_report
        return cls(
            checked_function("progress", progress),
            bool(direct_io),
            direct_io is not None and not direct_io,
            _arguments.route_number(route),
            _arguments.memory_number(memory),
        )

    def without_progress(self) -> Options:
        return self._replace(progress=_ignore_report)


def c_path(path: Path) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise WrongTypeError(f"the path must be a str or a path object, not {_arguments.kind_of(path)}")
    if b"\0" in (encoded := os.fsencode(path)):
        raise InvalidArgumentError("the path has a null character")
    return encoded


class Ordering:
    """A call comes after the work so far on the user's stream. With none, it comes after the work on its tensors."""

    def __init__(self, stream: Stream | None, context: Callable[[], Context], in_background: bool) -> None:
        self._has_stream, self._in_background = stream is not None, in_background
        self.context = context() if stream is None else _arguments.instance("stream", stream, Stream)._context
        self.queue = stream._queue if stream else self.context.new_queue() if in_background else self.context.queue
        self.sides = Sides(self.context, self.queue)

    @contextlib.contextmanager
    def call_on(self, views: Iterable[View], writes: bool) -> Iterator[Queue]:
        """Gives the stream for the library's call."""
        for view in () if self._has_stream else views:
            _native.wait_tensor(self.queue, view._handle, writes) if self._in_background else view._settle(writes)
        self.sides.note_writes()
        with self.context.own_queue() if self.queue.implicit else contextlib.nullcontext(self.queue) as queue:
            yield queue
