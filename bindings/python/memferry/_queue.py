"""Which streams have unfinished work on a tensor, so that a call that names no stream can wait for just those."""

from __future__ import annotations

import contextlib
import itertools
import math

from . import _native
from ._errors import BusyError, Error

# A tensor that has met this many streams asks which are idle, so that it does not keep them all open.
_MOST_STREAMS = 8

_clock = itertools.count(1)
now = _clock.__next__


class Queue:
    """A stream of the library. All that was noted on it up to the time `finished` is done.

    An `implicit` one carries the calls that name no stream. Each of those first waits for the streams that have work on
    its tensors, and finishes its own work before it returns.
    """

    __slots__ = ("__weakref__", "finished", "handle", "implicit")

    def __init__(self, handle: _native.Stream, implicit: bool = False) -> None:
        self.handle = handle
        self.implicit = implicit
        self.finished: float = 0

    @property
    def closed(self) -> bool:
        return self.finished == math.inf

    def reached(self, time: float) -> None:
        self.finished = max(self.finished, time)

    def sync(self, nanoseconds: int | None = None) -> bool:
        started = now()
        if nanoseconds is None:
            _native.sync(self.handle)
        elif not _native.sync_for(self.handle, nanoseconds):
            return False
        self.reached(started)
        return True

    def close(self) -> None:
        """A stream whose work has failed reports that, and is closed all the same."""
        if self.closed:
            return
        try:
            _native.detach(self.handle)
        except BusyError:  # it has an open mapping, and nothing was waited for
            raise
        except BaseException:
            self._mark_closed()
            raise
        self._mark_closed()

    def _mark_closed(self) -> None:
        self.handle = _native.Stream()
        self.finished = math.inf


Pending = dict[Queue, tuple[float, float]]
"""For one tensor and all its views: the times of the last use and of the last write on each stream."""


def note(pending: Pending, queue: Queue, writes: bool, lent: bool = False) -> None:
    """After work has been queued. Memory that is `lent` may be used on that stream at any later time, unseen."""
    if queue not in pending and len(pending) >= _MOST_STREAMS:
        _forget_idle(pending)
    time = math.inf if lent else now()
    used, written = pending.get(queue, (0, 0))
    pending[queue] = (max(used, time), max(written, time) if writes else written)


def _forget_idle(pending: Pending) -> None:
    for queue, times in pending.copy().items():
        with contextlib.suppress(Error):  # a stream that has failed stays, to report that
            if times[0] > queue.finished:
                queue.sync(0)
        if times[0] <= queue.finished and pending.get(queue) is times:
            pending.pop(queue, None)


def unfinished(pending: Pending, writes: bool) -> list[Queue]:
    """The streams that a read, or a write, must wait for."""
    return [
        queue for queue, (used, written) in pending.copy().items() if (used if writes else written) > queue.finished
    ]


def settle(pending: Pending, writes: bool) -> None:
    for queue in unfinished(pending, writes):
        queue.sync()
