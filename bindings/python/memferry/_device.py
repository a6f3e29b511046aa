"""The Device, and finding devices."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, Self, TypeVar, overload

from . import (
    _arguments,
    _arrays,
    _copy,
    _dlpack,
    _foreign_streams,
    _imports,
    _native,
    _records,
    _torch_tensors,
)
from ._arguments import Memory, Order, Shape, choice, instance
from ._arrays import Array
from ._backends import BACKENDS
from ._context import Context, open_context
from ._elements import TypeLike, in_place_element_of
from ._errors import ClosedError, DLPackError, Error
from ._kernel import Kernel
from ._records import UNLIMITED, DeviceInfo, Limits, MemoryStats, PinInfo, Refusal, RouteStats, Stats
from ._sides import host_array
from ._stream import Stream
from ._tensor import Tensor

Out = TypeVar("Out")

_LIMIT_ZERO = UNLIMITED - 1  # in C, 0 leaves a limit as it is


class Device:
    """An open device: "host", "sim", "opencl:1", "cuda:0", "hip" and so on. Opening it twice gives equal objects.

    "cpu" is the host, and a `torch.device` stands for its name.

    With no name it is `MEMFERRY_DEVICE`, else the first of CUDA, an OpenCL GPU, another OpenCL device and the host.
    Its methods have finished their work when they return; a `Stream` queues work. Any thread may use it.
    """

    __slots__ = ("__weakref__", "_identity", "_name", "_open")

    def __init__(self, name: str | _torch_tensors.Device | None = None) -> None:
        self._attach(open_context("" if name is None else name))

    @classmethod
    def _over(cls, context: Context) -> Self:
        device = cls.__new__(cls)
        device._attach(context)
        return device

    def _attach(self, context: Context) -> None:
        self._open: Context | None = context
        self._name = context.info.name
        self._identity = _native.device_identity(context.handle)

    @property
    def _context(self) -> Context:
        if self._open is None:
            raise ClosedError("the device is closed")
        return self._open

    @property
    def name(self) -> str:
        """Its full name, such as "opencl:0"."""
        return self._name

    @property
    def info(self) -> DeviceInfo:
        """Its description."""
        return self._context.info

    def stream(self) -> Stream:
        """A new in-order stream."""
        return Stream(self._context, self._context.new_queue())

    def adopt_stream(self, stream: object) -> Stream:
        """A Stream on another library's, which it keeps alive. The work of both runs in the order that it is queued.

        Takes a stream of PyTorch or CuPy, an object with `__cuda_stream__`, or a PyOpenCL queue of this context.
        """
        context = self._context
        backend, number = _foreign_streams.stream_handle_of(stream)
        queue = _native.adopt_stream(context.handle, backend, number, (stream,))
        queue.pageable_is_ready = context.backend.pageable_is_ready
        context.known_queues[number] = queue
        return Stream(context, queue)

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
        """A new tensor from the pool, not cleared. Raises `OutOfMemoryError` or `OverBudgetError`.

        Args:
            memory: "pinned" is host memory, and "shared" is device memory that maps without a copy.
            alignment: A power of two, if the device's own is not enough.
            unpooled: Take a driver allocation of its own, which is never cached.
            require_locked: Raise `UnsupportedError` rather than give pinned memory that the system will not lock.
        """
        context, options = self._context, (memory, alignment, unpooled, require_locked)
        return _copy.allocate(Tensor, context, context.queue, shape, dtype, order, *options)

    @overload
    def upload(
        self, array: object, out: None = None, *, dtype: TypeLike | None = None, memory: Memory = "device"
    ) -> Tensor: ...
    @overload
    def upload(self, array: object, out: Out, *, dtype: TypeLike | None = None, memory: Memory = "device") -> Out: ...
    @_native.hot
    def upload(
        self, array: object, out: object = None, *, dtype: TypeLike | None = None, memory: Memory = "device"
    ) -> object:
        """Copies to a new row-major tensor, or to `out`, and returns that.

        Takes all that `Stream.copy` takes, with any strides. Big-endian elements are swapped on the way. `dtype`
        converts, as `convert` does there.
        """
        context = self._context
        return _copy.upload(context, context.queue, array, out, dtype, memory, _copy.DONE)

    def upload_many(
        self,
        arrays: Iterable[object],
        out: Iterable[object] | None = None,
        *,
        dtype: TypeLike | None = None,
        memory: Memory = "device",
    ) -> Any:
        """`upload` for a list or a dict of arrays, as one `Stream.copy_many`. It returns the same kind."""
        context = self._context
        return _copy.upload_many(context, context.queue, arrays, out, dtype, memory, _copy.DONE)

    @overload
    def download(self, tensor: object, out: None = None, *, dtype: TypeLike | None = None) -> Array: ...
    @overload
    def download(self, tensor: object, out: Out, *, dtype: TypeLike | None = None) -> Out: ...
    def download(self, tensor: object, out: object = None, *, dtype: TypeLike | None = None) -> object:
        """Copies a tensor to a new row-major NumPy array, or to `out`, and returns that. `dtype` converts."""
        context = self._context
        return _copy.download(context, context.queue, tensor, out, dtype)

    def download_many(
        self, tensors: Iterable[object], out: Iterable[object] | None = None, *, dtype: TypeLike | None = None
    ) -> Any:
        """`download` for a list or a dict of tensors, as `upload_many` is."""
        context = self._context
        return _copy.download_many(context, context.queue, tensors, out, dtype)

    def pinned_empty(self, shape: Shape, dtype: TypeLike, order: Order = "C", *, require_locked: bool = False) -> Array:
        """A NumPy array in pinned memory from the pool, not cleared. Copies on it are fast, and can be queued."""
        in_place_element_of(dtype)
        return self.empty(shape, dtype, order, memory="pinned", require_locked=require_locked)._shared_array()

    def aligned_empty(self, shape: Shape, dtype: TypeLike, order: Order = "C") -> Array:
        """A NumPy array in plain memory, not cleared, whose address and size suit `import_host`."""
        choice("order", order, _arguments.ORDERS)
        lengths = _arguments.lengths("the shape", shape)
        return _arrays.aligned_empty(lengths, in_place_element_of(dtype), order, self.info)

    def pin(self, array: object, *, require_locked: bool = False, foreign: bool = False) -> Tensor:
        """Page-locks an array until the tensor over it is closed or dropped, as by a `with` block.

        Queued work keeps the pin and the array for as long as it needs them. Where the system will not lock, copies
        still work and `find_pinned` says why; `require_locked` raises `UnsupportedError` instead. `foreign` declares
        that you have pinned the memory yourself, so that it is neither locked nor unlocked.
        """
        context, host = self._context, host_array("what is pinned", array)
        element = in_place_element_of(host.dtype)
        handle = _native.pin(context.handle, host, element.code, bool(require_locked), bool(foreign))
        return Tensor(handle, context, element, "pinned", _torch_tensors.origin_of(array))

    def find_pinned(self, array: object) -> PinInfo | None:
        """The pinned range that an array starts in, whoever pinned it for this device's driver."""
        address, _ = _native.array_span(host_array("what is looked up", array))
        found = _native.find_pinned(self._context.handle, address)
        return None if found is None else PinInfo(*found)

    def borrow(self, array: object) -> Tensor:
        """A tensor over an array, which it keeps alive but does not pin."""
        context, host = self._context, host_array("what is borrowed", array)
        element = in_place_element_of(host.dtype)
        handle = _native.borrow(context.handle, host, element.code)
        return Tensor(handle, context, element, "borrowed", _torch_tensors.origin_of(array))

    def check_import(self, array: object) -> Refusal | None:
        """Why `import_host` could not share an array, or None. Does not touch the device."""
        return _imports.refusal_of(self._context, host_array("the home", array))

    def import_host(
        self,
        array: object,
        sharing: Literal["require", "prefer", "never"] = "require",
        *,
        pin_home: Literal["automatic", "off", "try", "require"] = "automatic",
        skip_upload: bool = False,
        assume_shared: bool = False,
    ) -> Tensor:
        """A device tensor that is bound to an array, its home. It keeps the home alive, and starts with its contents.

        "require" shares the memory or raises `ImportRefusedError`. "prefer" shares where that is possible and fast,
        and otherwise keeps a twin in device memory, as "never" always does; `Tensor.zero_copy` tells which. After one
        side writes, call `Stream.publish` or `Stream.fetch`.

        Importing a live import's whole home again gives the device its present contents, or raises
        `ImportRefusedError` if that could overwrite results that were not fetched. A part of a home moves nothing.

        Args:
            pin_home: Whether a twin's home is pinned. "automatic" is as `MEMFERRY_PIN_HOME` says, else "off".
            skip_upload: Moves nothing: a new twin starts with unspecified bytes, and a live one keeps its own.
            assume_shared: Overrides the device's rule, if you know that its driver shares this memory.
        """
        policy = (
            choice("sharing", sharing, _imports.SHARINGS),
            choice("pin_home", pin_home, ("automatic", "off", "try", "require")),
            bool(assume_shared),
        )
        return _imports.import_host(self._context, array, policy, bool(skip_upload))

    def find_import(self, array: object) -> Tensor | None:
        """The device's tensor for an array that lies in the home of a live import, or None. Moves no bytes."""
        return _imports.find_import(self._context, array)

    def build(self, kernel: Kernel) -> None:
        """Builds a kernel now instead of at its first launch. A failure carries the compiler's log."""
        form = instance("the kernel", kernel, Kernel)._form_for(self._context)
        if isinstance(form, _native.Kernel):
            _native.build(form, self._context.handle)

    def set_limits(
        self,
        *,
        device_bytes: int | None = None,
        pinned_bytes: int | None = None,
        staging_bytes: int | None = None,
        cached_bytes: int | None = None,
    ) -> None:
        """Sets those that are given; `UNLIMITED` lifts one. Raises `OverBudgetError` if a cap is below what is live."""
        given = device_bytes, pinned_bytes, staging_bytes, cached_bytes
        numbers = [
            0 if cap is None else UNLIMITED if cap == UNLIMITED else _arguments.count(name, cap) or _LIMIT_ZERO
            for name, cap in zip(Limits._fields, given, strict=True)
        ]
        _native.set_limits(self._context.handle, *numbers)

    def limits(self) -> Limits:
        """The present caps."""
        return Limits(*(0 if cap == _LIMIT_ZERO else cap for cap in _native.get_limits(self._context.handle)))

    def stats(self) -> Stats:
        """What the device holds, and what its streams have copied. Does not wait."""
        device, pinned, staging, routes = _native.get_stats(self._context.handle)
        by_name = {name: RouteStats(*route) for name, route in zip(_arguments.ROUTES, routes, strict=False)}
        return Stats(MemoryStats(*device), MemoryStats(*pinned), staging, by_name)

    def trim(self) -> None:
        """Gives the driver back the cached memory, and lets go of arrays whose queued work is done."""
        _native.trim(self._context.handle)

    def release_scratch(self) -> None:
        """Frees every `Scratch` of this device. Each is left ready to grow again."""
        _native.release_scratch(self._context.handle)

    def close(self) -> None:
        """Lets go of the device, which its tensors and streams keep open. Later use raises `ClosedError`."""
        self._open = None

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._open is None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and (self._identity, self._name) == (other._identity, other._name)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"<Device {self._name}, {'closed' if self._open is None else self.info.model}>"


DeviceLike = Device | str | _torch_tensors.Device | None


def context_for(device: DeviceLike) -> Context:
    """For the functions that take a device, its name, or nothing for the default one."""
    if device is None or isinstance(device, str) or _torch_tensors.name_of_device(device):
        return open_context(device or "")
    return instance("the device", device, Device)._context


def devices() -> list[DeviceInfo]:
    """Every device, in the order CUDA, HIP, OpenCL (GPUs first), host, sim. Starts every driver."""
    _torch_tensors.load_its_hip_runtime()
    return [_records.device_info(fields) for fields in _native.list_devices()]


def why_absent(backend: Literal["host", "sim", "opencl", "cuda", "hip"]) -> str | None:
    """Why a back end has no devices, and what to install; None if it has some."""
    choice("the back end", backend, list(BACKENDS))
    number = BACKENDS[backend].number
    _torch_tensors.load_its_hip_runtime()
    try:
        _native.check_backend(number)
    except Error as error:
        return str(error)
    return None


def from_dlpack(source: object, device: DeviceLike = None, *, copy: bool | None = None) -> Tensor:
    """A tensor over the memory of a DLPack object or capsule, which it keeps alive. Waits for the producer's work.

    Host memory stays where it is, as borrowed memory of `device`, by default the host. CUDA memory belongs to its own
    device, and is copied if `device` is another. `copy=True` always copies to the device's memory, and `copy=False`
    raises `DLPackError` rather than copy.
    """
    wanted = None if device is None else context_for(device)
    if isinstance(source, Tensor):
        source._settle(not source.read_only)
        tensor = Tensor(source._handle, source._context, source._element, source.memory, source._origin)
        if wanted and wanted is not tensor._context and tensor._cpu_reaches:
            tensor = _dlpack.take(Tensor, source, wanted, None)
            tensor._origin = source._origin
    else:
        tensor = _dlpack.take(Tensor, source, _dlpack.home_of(source, wanted), None)
    wanted = wanted or tensor._context
    if not copy and wanted is tensor._context:
        return tensor
    if copy is False:
        raise DLPackError(f"the memory is {tensor._context.info.name}'s, and {wanted.info.name} needs a copy of it")
    return Device._over(wanted).upload(tensor)
