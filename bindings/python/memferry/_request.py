"""The Request."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple

from . import _arguments, _native
from ._errors import Error, RequestTimeoutError
from ._native import Stream as Queue
from ._records import Transfer

_REPORT_EVERY = 0.05  # seconds
_LONGEST_SLEEP = 0.01


class Progress(NamedTuple):
    """In bytes."""

    done: int
    total: int


class Request:
    """A transfer in the background, from a call whose name begins with `start_`.

    It begins after the work queued so far on its stream, and advances by itself. Later work does not wait for it:
    leave its memory alone until it has finished. Calls that name no stream, such as `Tensor.numpy`, wait for it by
    themselves. It keeps its tensors and arrays alive, and can be awaited. If it is dropped, its stream's next `sync`
    waits for it and raises its failure.
    """

    __slots__ = ("__weakref__", "_finish", "_handle", "_lock", "_report", "_reported", "_result")

    def __init__(
        self,
        started: _native.Request | Transfer,
        report: Callable[[int, int], object] | None = None,
        finish: Callable[[], object] | None = None,
    ) -> None:
        """`finish` makes the result, if that is not the Transfer."""
        self._handle = None if isinstance(started, Transfer) else started
        self._result: Any = started if isinstance(started, Transfer) else None
        self._report = report
        self._reported = -1
        self._finish = finish
        self._lock = threading.Lock()

    def ready(self) -> bool:
        """Whether it has finished. Does not wait, and raises if it has failed."""
        return self._finishes_within(0)

    def wait(self, timeout: float | None = None) -> Any:
        """Returns what the blocking call would, and raises what it would. It can be repeated.

        After `timeout` seconds it raises `RequestTimeoutError`, which is a `TimeoutError`, and the transfer goes on.
        """
        deadline = math.inf if timeout is None else time.monotonic() + _arguments.nanoseconds(timeout) / 1e9
        while self._result is None:
            left = deadline - time.monotonic()
            if not self._finishes_within(min(max(left, 0), _REPORT_EVERY)) and left <= _REPORT_EVERY:
                done, total = self.progress
                raise RequestTimeoutError(f"the request has moved {done} of {total} bytes after {timeout} seconds")
        return self._result

    def wait_for_snapshot(self) -> None:
        """Waits until its memory may be changed: for a save, until it has read its tensors, and else to its end."""
        self.wait()

    def cancel(self) -> None:
        """Asks it to stop, and does not wait. It then raises `CancelledError`, unless it was as good as done."""
        if self._handle is not None:
            _native.request_cancel(self._handle)

    @property
    def progress(self) -> Progress:
        """The bytes that are done, and their total."""
        if self._handle is None:
            return Progress(self.wait().bytes, self.wait().bytes)
        return Progress(*_native.request_progress(self._handle))

    def __await__(self) -> Generator[Any, None, Any]:
        """Under asyncio. If the task that awaits it is cancelled, the transfer goes on."""
        import asyncio  # noqa: PLC0415 - it takes longer to import than this package

        started = time.monotonic()
        while not self.ready():
            yield from asyncio.sleep(min((time.monotonic() - started) / 8, _LONGEST_SLEEP)).__await__()
        return self.wait()

    def __repr__(self) -> str:
        return "<Request, {} of {} bytes>".format(*self.progress)

    def _finishes_within(self, seconds: float) -> bool:
        if self._handle is None or self._result is not None:
            return True
        try:
            finished = _native.request_wait_for(self._handle, int(seconds * 1e9))
        except Error:
            self._note_failure()
            raise
        if self._report is not None and (now := self.progress).done != self._reported:
            self._reported = now.done
            try:
                self._report(*now)
            except BaseException:
                self.cancel()
                raise
        if finished:
            moved = _native.request_wait(self._handle)
            with self._lock:
                if self._result is None:
                    self._result, self._finish = moved if self._finish is None else self._finish(), None
        return finished

    def _note_failure(self) -> None:
        self._finish = None  # which holds what a load has allocated

    def _order_before(self, queue: Queue) -> None:
        if self._handle is not None:
            _native.stream_wait_request(queue, self._handle)


def wait_all(requests: Iterable[Request]) -> list[Any]:
    """Waits for all of them, whatever fails, and then raises the first failure. Returns what each `wait` does."""
    listed = [_arguments.instance("each request", request, Request) for request in requests]
    for request in listed:
        with contextlib.suppress(Error):
            request.wait()
    return [request.wait() for request in listed]
