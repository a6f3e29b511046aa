"""What the objects of one open device share."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import cast

from . import _native, _torch_tensors
from ._arguments import c_text
from ._backends import BACKENDS
from ._errors import DriverError, Error, MisuseError
from ._native import Stream as Queue
from ._records import device_info


@functools.cache
def _finish_at_end_of_worker(_process: int) -> None:
    """A forked worker of `multiprocessing` ends without `atexit`."""
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, _native.finish_all, exitpriority=0)


class Context:
    """`queue` is the device's implicit one."""

    __slots__ = ("__weakref__", "_lender", "_per_thread", "backend", "handle", "info", "known_queues", "queue")

    def __init__(self, handle: _native.Device) -> None:
        self.handle = handle
        self.info = device_info(_native.device_info(handle))
        self.backend = BACKENDS[self.info.backend]
        self.queue = self._implicit_queue()
        self.known_queues: weakref.WeakValueDictionary[int, Queue] = weakref.WeakValueDictionary()
        """The streams that were adopted or handed out, by the driver's handle."""
        self._lender: Queue | None = None
        self._per_thread = threading.local()
        _finish_at_end_of_worker(os.getpid())

    def new_queue(self) -> Queue:
        queue = _native.create_stream(self.handle)
        queue.pageable_is_ready = self.backend.pageable_is_ready
        return queue

    def _implicit_queue(self) -> Queue:
        queue = _native.create_stream(self.handle)
        queue.implicit = True
        return queue

    @contextlib.contextmanager
    def own_queue(self) -> Iterator[Queue]:
        """For a long call, so that other threads' small copies need not wait behind it. The block's end waits for it.

        It does so after a failure too, so that no work is left to race with the user's streams.
        """
        queue = self.new_queue()
        try:
            yield queue
        except Exception:
            with contextlib.suppress(Error):
                _native.sync(queue)
            raise
        _native.sync(queue)

    def recover(self, queue: Queue, error: BaseException) -> None:
        """A failure may stick to its stream. The user can replace any stream but the implicit one, so this does."""
        if queue is not self.queue or not isinstance(error, DriverError | MisuseError):
            return
        try:
            _native.sync_for(queue, 0)
        except Error:
            with contextlib.suppress(Error):
                self.queue = self._implicit_queue()
                _native.detach(queue)  # or its tensors would go on reporting the failure

    def adopt_native(self, number: int) -> Queue:
        """For a stream that outlives the result."""
        return _native.adopt_stream(self.handle, self.backend.number, number, ())

    def follow(self, number: int, queue: Queue) -> None:
        """Orders `queue` after the work so far on the driver's stream `number`, which is one of this device's."""
        theirs = self.known_queues.get(number)
        if theirs is queue:
            return
        if theirs is None or theirs.closed:
            theirs = self.lender if number in (0, self.backend.default_stream) else self.adopt_native(number)
        event = _native.record(theirs, False)
        if queue.implicit:  # which other threads use meanwhile
            _native.event_wait(event)
        else:
            _native.wait(queue, event)

    @property
    def lender(self) -> Queue:
        """The stream that another library is taken to work on if it names none: on CUDA and HIP, the default stream."""
        if self._lender is None:
            default = self.backend.default_stream
            self._lender = self.new_queue() if default is None else self.adopt_native(default)
        return self._lender

    @property
    def receiver(self) -> Queue:
        """The stream that a producer's work is ordered before, when the caller names none.

        A producer that is capturing a graph draws it into the capture until that ends. So it is this thread's alone,
        and not the default stream, which would spoil the capture.
        """
        if not hasattr(self._per_thread, "receiver"):
            self._per_thread.receiver = self.new_queue()
        return cast(Queue, self._per_thread.receiver)

    def native_queue(self, queue: Queue, backend: int) -> int:
        """Hands out the driver's handle."""
        number = _native.stream_native(queue, backend)
        self.known_queues[number] = queue
        return number


_open: weakref.WeakValueDictionary[int, Context] = weakref.WeakValueDictionary()


def context_of(handle: _native.Device) -> Context:
    identity = _native.device_identity(handle)
    return _open.get(identity) or _open.setdefault(identity, Context(handle))


def open_context(name: object) -> Context:
    _torch_tensors.load_its_hip_runtime()
    name = _torch_tensors.name_of_device(name) or name
    return context_of(_native.open_device(c_text("the name of a device", name).decode()))
