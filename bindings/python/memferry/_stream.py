"""The Stream."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from . import _arguments, _batch, _copy, _foreign_streams, _imports, _kernel, _mapping, _native
from ._arguments import Memory, Order, Route, Shape, instance, route_number
from ._arrays import Array
from ._backends import CUDA
from ._context import Context
from ._copy import DONE, QUEUED, READ, STARTED
from ._elements import TypeLike
from ._event import Event
from ._native import Stream as Queue
from ._records import Transfer
from ._request import Request
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._device import Device

Out = TypeVar("Out")

_CLOSED = Queue()


class Stream:
    """An in-order queue of work on a device, from `Device.stream` or `Device.adopt_stream`. Any thread may use it.

    Queued work keeps its tensors and arrays alive, and still runs if the stream is dropped. The order between streams
    is yours, through events. If queued work fails, the stream raises that at every later call.
    """

    __slots__ = ("__weakref__", "_context", "_queue")

    def __init__(self, context: Context, queue: Queue) -> None:
        self._context = context
        self._queue = queue

    @property
    def device(self) -> Device:
        """The device that it belongs to."""
        from ._device import Device  # noqa: PLC0415 - a Device makes Streams

        return Device._over(self._context)

    def empty(
        self,
        shape: Shape,
        dtype: TypeLike,
        order: Order = "C",
        *,
        memory: Memory = "device",
        alignment: int = 0,
        unpooled: bool = False,
        require_locked: bool = False,
    ) -> Tensor:
        """As `Device.empty`, but prefers memory that was last used on this stream."""
        options = memory, alignment, unpooled, require_locked
        return _copy.allocate(Tensor, self._context, self._queue, shape, dtype, order, *options)

    @overload
    def upload(
        self,
        array: object,
        out: None = None,
        *,
        dtype: TypeLike | None = None,
        memory: Memory = "device",
        non_blocking: bool = False,
    ) -> Tensor: ...
    @overload
    def upload(
        self,
        array: object,
        out: Out,
        *,
        dtype: TypeLike | None = None,
        memory: Memory = "device",
        non_blocking: bool = False,
    ) -> Out: ...
    @_native.hot
    def upload(
        self,
        array: object,
        out: object = None,
        *,
        dtype: TypeLike | None = None,
        memory: Memory = "device",
        non_blocking: bool = False,
    ) -> object:
        """As `Device.upload`, but returns as soon as host memory has been read. It may then be changed.

        With `non_blocking`, the upload of a tensor or a pinned array is only queued.
        """
        return _copy.upload(self._context, self._queue, array, out, dtype, memory, QUEUED if non_blocking else READ)

    def upload_many(
        self,
        arrays: Iterable[object],
        out: Iterable[object] | None = None,
        *,
        dtype: TypeLike | None = None,
        memory: Memory = "device",
        non_blocking: bool = False,
    ) -> Any:
        """As `Device.upload_many`, but returns when `upload` would."""
        return _copy.upload_many(
            self._context, self._queue, arrays, out, dtype, memory, QUEUED if non_blocking else READ
        )

    @overload
    def download(self, tensor: object, out: None = None, *, dtype: TypeLike | None = None) -> Array: ...
    @overload
    def download(self, tensor: object, out: Out, *, dtype: TypeLike | None = None) -> Out: ...
    def download(self, tensor: object, out: object = None, *, dtype: TypeLike | None = None) -> object:
        """As `Device.download`, after this stream's earlier work. Returns when the data is there."""
        return _copy.download(self._context, self._queue, tensor, out, dtype)

    def download_many(
        self, tensors: Iterable[object], out: Iterable[object] | None = None, *, dtype: TypeLike | None = None
    ) -> Any:
        """As `Device.download_many`, after this stream's earlier work."""
        return _copy.download_many(self._context, self._queue, tensors, out, dtype)

    @_native.hot
    def copy(
        self,
        source: object,
        destination: object,
        non_blocking: bool = False,
        *,
        convert: bool = False,
        route: Route | None = None,
    ) -> Transfer:
        """Copies between any two layouts of one shape and type, and waits for that.

        Each side is a Tensor of any device, an array of NumPy, PyTorch, CuPy or JAX, or an object with DLPack,
        `__cuda_array_interface__` or the buffer protocol.

        With `non_blocking`, a copy between device memory and pinned arrays or tensors is only queued: leave both alone
        until the stream has done it. Other host memory is still read, or written, before the call returns, and so are
        pinned arrays that have the wider type of a conversion.

        With `convert`, the types may be any two of float64, float32, float16 and bfloat16, or uint8 and then one of
        those. Each number is rounded once, to nearest even. `route` forces a route, or raises `UnsupportedError`.
        """
        until, number = QUEUED if non_blocking else DONE, route_number(route)
        return _native.copy(self._context, self._queue, (source,), (destination,), (), until, number, bool(convert))

    def copy_many(
        self,
        sources: Iterable[object],
        destinations: Iterable[object],
        non_blocking: bool = False,
        *,
        convert: bool = False,
        route: Route | None = None,
    ) -> Transfer:
        """`copy` for each pair of two lists, or of two dicts with the same keys. Small ones move together.

        No destination may overlap another, or any source. A refusal names the pair, and nothing has been written.
        """
        return self._copy_many(sources, destinations, QUEUED if non_blocking else DONE, convert, route)

    def start_copy(
        self, source: object, destination: object, *, convert: bool = False, route: Route | None = None
    ) -> Request:
        """`copy` in the background: it returns at once. Leave both sides alone until the Request has finished.

        Only an array whose elements NumPy must convert, for their byte order or from a byte each to packed bits, is
        copied before the call returns.
        """
        return self.start_copy_many((source,), (destination,), convert=convert, route=route)

    def start_copy_many(
        self,
        sources: Iterable[object],
        destinations: Iterable[object],
        *,
        convert: bool = False,
        route: Route | None = None,
    ) -> Request:
        """`copy_many` in the background, as one Request. The pairs move one after another."""
        return Request(self._copy_many(sources, destinations, STARTED, convert, route))

    def copy_blocks(
        self,
        source: object,
        destination: object,
        source_indices: object = None,
        destination_indices: object = None,
        *,
        axis: int = 0,
        non_blocking: bool = False,
        convert: bool = False,
        route: Route | None = None,
    ) -> Transfer:
        """Does `destination[destination_indices] = source[source_indices]` along `axis`, in one batch.

        Each side is an array with any strides, or a list of them, one for each layer of a paged cache. Beside such a
        list, one array has the layers as its first axis, and `axis` counts the axes of a layer.

        The indices are integers of any type, on the host or on a device. Those that are left out are 0, 1, 2, ... No
        block may be written twice. The rest is as in `copy`.
        """
        sides, lists = (source, destination), (source_indices, destination_indices)
        options = axis, QUEUED if non_blocking else DONE, route_number(route), bool(convert)
        return _batch.copy_blocks(self._context, self._queue, sides, lists, *options)

    def copy_pieces(
        self,
        source: object,
        destination: object,
        source_offsets: object,
        destination_offsets: object,
        counts: object,
        *,
        non_blocking: bool = False,
        route: Route | None = None,
    ) -> Transfer:
        """Copies `counts[i]` elements from `source_offsets[i]` to `destination_offsets[i]`, for each i, in one batch.

        Offsets count the elements of each side as if it were flat, and `counts` may be one number for all. Both sides
        must be row-major and without gaps, and written pieces must not overlap. The rest is as in `copy`.
        """
        sides, lists = (source, destination), (source_offsets, destination_offsets, counts)
        return _batch.copy_pieces(
            self._context, self._queue, sides, lists, QUEUED if non_blocking else DONE, route_number(route)
        )

    def fill(self, tensor: object, value: object) -> None:
        """Queues setting each element to `value`, which is converted as NumPy does.

        It also takes any other destination of `copy`, which has been filled when it returns.
        """
        _copy.fill(self._context, self._queue, tensor, value)

    def map(self, tensor: object, mode: _mapping.Mode = "read_write") -> AbstractContextManager[Array]:
        """For a `with` block: waits for the stream's earlier work, and gives the tensor's elements as a NumPy array.

        Mode "read" gives a read-only array, as does a read-only tensor. "overwrite" discards the contents. Meanwhile,
        commands on any view of the memory raise `BusyError`, except that a read mapping lets others read. The end of
        the block queues the unmap and makes the array read-only; its contents are then unspecified.
        """
        return _mapping.mapped(self._context, self._queue, tensor, mode)

    def bind(self, tensor: Tensor, array: object, *, skip_upload: bool = False) -> Transfer:
        """Makes another array the home of a tensor from `Device.import_host` and of all its views, and publishes it.

        The array has the shape, type and strides of the first, and is imported with the same options. Queued work,
        mappings and exports keep the old home. If you hold an import of the array, this allocates nothing.
        `skip_upload` is for an output: nothing is published.
        """
        return _imports.bind(self._context, self._queue, tensor, array, bool(skip_upload))

    def publish(self, tensor: Tensor) -> Transfer:
        """Queues making the host's writes to the elements of an import visible to the device. Gaps stay as they are."""
        return _native.publish(self._queue, instance("the import", tensor, Tensor)._handle)

    def fetch(self, tensor: Tensor) -> Transfer:
        """Queues making the device's writes to the elements of an import visible in its home. Gaps stay as they are."""
        moved = _native.fetch(self._queue, instance("the import", tensor, Tensor)._handle)
        tensor._note_write()
        return moved

    def launch(self, kernel: _kernel.Kernel, grid: Shape, *arguments: object, group: Shape | None = None) -> None:
        """Queues a kernel over `grid` work items, in groups that memferry chooses unless you give `group`.

        An argument is a row-major Tensor without gaps, `LocalMemory`, a NumPy scalar, or a value's bytes. An element
        type that is not the parameter's is refused wherever the driver tells. With another library's array in place of
        a Tensor, the call waits for the kernel.
        """
        _kernel.launch(self._context, self._queue, kernel, grid, group, arguments)

    def call(self, function: Callable[[], object]) -> None:
        """Queues `function()`, to run on any thread. It must not call memferry. If it raises, the stream fails."""
        _kernel.checked_function("a host function", function)
        _native.call_function(self._queue, _kernel.guarded(lambda _: function()))

    def record(self, timed: bool = False) -> Event:
        """An event that is ready once the work queued so far is done. `timed` is for `Event.elapsed_since`."""
        return Event(self._queue, bool(timed), self._context.backend.native_number)

    def wait(self, event: object) -> None:
        """Holds the stream's later work until an `Event` of any device, or an event of PyTorch, CuPy or PyOpenCL.

        It also takes a `Request`. Then the caller waits until only a device has work left on that.
        """
        if isinstance(event, Request):
            event._order_before(self._queue)
        elif isinstance(event, Event):
            _native.wait(self._queue, event._handle)
        else:
            backend, number = _foreign_streams.event_handle_of(event)
            if number:  # one that was never recorded has no work before it
                _native.wait_native(self._queue, backend, number)

    def flush(self) -> None:
        """Makes sure that queued work gets under way, without waiting for it."""
        _native.flush(self._queue)

    def sync(self, timeout: float | None = None) -> bool:
        """Waits for all the stream's work, for at most `timeout` seconds, and returns whether it is done."""
        if timeout is not None:
            return _native.sync_for(self._queue, _arguments.nanoseconds(timeout))
        _native.sync(self._queue)
        return True

    def native(self) -> int:
        """The driver's own stream or queue, valid while this one is. What you queue there keeps its order."""
        return self._context.native_queue(self._queue, self._context.backend.native_number)

    def __cuda_stream__(self) -> tuple[int, int]:
        """The protocol by which CUDA libraries take each other's streams."""
        return 0, self._context.native_queue(self._queue, CUDA)

    def close(self) -> None:
        """Waits for the stream, and lets go of it. Later use raises `ClosedError`. Closing again does nothing."""
        try:
            _native.detach(self._queue)
        finally:
            if self._queue.closed:
                self._queue = _CLOSED

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._queue.closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Stream on {self._context.info.name}{', closed' if self.closed else ''}>"

    def _copy_many(
        self, sources: object, destinations: object, until: int, convert: bool, route: Route | None
    ) -> Transfer:
        """With `STARTED`, the extension gives its Request in place of a Transfer that is not done."""
        given = _copy.Many.of("the sources", sources)
        taken = given.partners_in("the destinations", destinations)
        return _native.copy(
            self._context, self._queue, given.arrays, taken, given.keys, until, route_number(route), bool(convert)
        )
