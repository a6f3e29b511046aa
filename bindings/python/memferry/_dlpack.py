"""DLPack's protocol: which device, whose stream, and whether to copy. The extension handles the capsules."""

from __future__ import annotations

from typing import Any, TypeVar

from . import _native, _torch_tensors
from ._arguments import integer, kind_of
from ._backends import BACKENDS, BY_DLPACK_TYPE, LEGACY_STREAM
from ._context import Context, open_context
from ._elements import element_for
from ._errors import DLPackError, InvalidArgumentError, MisuseError, UnsupportedError, WrongTypeError
from ._native import Stream as Queue
from ._view import DLPACK_CPU, View

_VERSION = (1, 1)
_HOST_TYPES = (1, 3, 11)  # kDLCPU, kDLCUDAHost, kDLROCMHost
_CUDA_MANAGED = 13
_NO_SYNCHRONISATION = -1

V = TypeVar("V", bound=View)


def is_capsule(given: object) -> bool:
    return type(given).__name__ == "PyCapsule"


def is_producer(given: object) -> bool:
    return is_capsule(given) or hasattr(given, "__dlpack__")


def _is_immutable(kind: type) -> bool:
    """JAX's arrays are, and it exports them without the flag that says so."""
    return kind.__module__.partition(".")[0] in ("jax", "jaxlib")


def producer_of(kind: type) -> object:
    """What the extension asks once of each class that has an exchange table."""
    return None if _is_immutable(kind) else _torch_tensors.producer_of(kind)


def device_of(given: Any) -> tuple[int, int]:
    if not is_producer(given):
        raise WrongTypeError(f"{kind_of(given)} has no __dlpack__ method, and is no capsule")
    _torch_tensors.check(given)
    kind, number = _native.capsule_device(given) if is_capsule(given) else given.__dlpack_device__()
    return int(kind), int(number)


def home_of(given: object, wanted: Context | None) -> Context:
    """The device that can use the producer's memory where it is: `wanted`, if that can."""
    return home_at(*device_of(given), wanted)


def is_ordered(kind: int) -> bool:
    """Whether the producers on a type of device have streams that we can follow."""
    return kind in BY_DLPACK_TYPE


def home_at(kind: int, number: int, wanted: Context | None) -> Context:
    if kind in _HOST_TYPES:
        return wanted or open_context("host")
    if is_ordered(kind):
        name = f"{BY_DLPACK_TYPE[kind]}:{number}"
        if wanted and kind in wanted.backend.dlpack_types and (kind == _CUDA_MANAGED or wanted.info.name == name):
            return wanted
        return open_context(name)
    if wanted is None:
        raise DLPackError(f"name the device that this memory, of DLPack's device type {kind}, belongs to")
    return wanted


def _capsule_from(producer: Any, stream: int | None) -> object:
    keywords = {} if stream is None else {"stream": stream}
    try:
        return producer.__dlpack__(max_version=_VERSION, **keywords)
    except TypeError:  # it is older than DLPack 1.0
        return producer.__dlpack__(**keywords)


def take(kind: type[V], given: Any, home: Context, queue: Queue | None) -> V:
    """The producer's memory, ordered before the later work of `queue`, a stream of `home`. With none, this waits."""
    ordered, (device_type, _) = None, device_of(given)
    if is_capsule(given):
        capsule = given
    elif is_ordered(device_type):
        ordered = queue or home.receiver
        number = _native.begin_native(ordered, home.backend.number)
        try:
            with _torch_tensors.on_its_device(given):
                capsule = _capsule_from(_torch_tensors.exportable(given), number or home.backend.default_stream)
        finally:
            _native.end_native(ordered)
    else:
        capsule = _capsule_from(_torch_tensors.exportable(given), None)
    try:
        handle = _native.dlpack_import(home.handle, capsule, _is_immutable(type(given)))
    except UnsupportedError as error:
        raise DLPackError(str(error)) from None
    memory = "borrowed" if device_type in _HOST_TYPES else "device"
    taken = kind(handle, home, element_for(_native.layout_of(handle).element), memory, _torch_tensors.origin_of(given))
    if ordered and not queue:
        _native.sync(ordered)
    return taken


def device_for(view: View, wanted: tuple[int, int] | None, stream: int | None) -> tuple[tuple[int, int], bool]:
    """The device of an export, and whether the memory is there.

    Managed memory has two names. PyTorch knows it only as device memory, and names a stream. NumPy knows it only as
    managed memory, and names none.
    """
    if wanted is None:
        return view._dlpack_device(as_device=stream is not None), True
    device = int(wanted[0]), int(wanted[1])
    if device == DLPACK_CPU:
        return device, view._cpu_reaches
    if device != view._dlpack_device(native=True, as_device=device[0] != _CUDA_MANAGED):
        own = view._dlpack_device()
        raise DLPackError(f"a tensor on DLPack's device {own} can be exported there or to the CPU, not to {device}")
    return device, True


def check_stream(device: tuple[int, int], stream: object) -> int | None:
    """The consumer's stream, on CUDA or HIP."""
    if not is_ordered(device[0]):
        if stream is not None and stream != _NO_SYNCHRONISATION:
            raise InvalidArgumentError(
                f"only CUDA and HIP memory is exported to a stream; pass stream=None, not {stream!r}"
            )
        return None
    backend = BACKENDS[BY_DLPACK_TYPE[device[0]]]
    if stream is None:
        return backend.default_stream
    number = integer("the stream", stream)
    if number in backend.reserved_streams or not _NO_SYNCHRONISATION <= number < 2**64:
        raise InvalidArgumentError(
            f"stream {number} is none of DLPack's: {backend.default_stream} is the default stream, and -1 is none"
        )
    return number


def lend(view: View, stream: int | None, is_named: bool) -> Queue:
    """Orders the consumer after the work on `view`, and returns the stream that the memory's reuse is to wait for.

    That is the consumer's own if it has named one that is known to stay alive, which DLPack promises of none.
    Otherwise the memory waits for all streams.
    """
    context, writes = view._context, not view.read_only
    is_default = stream is not None and stream == context.backend.default_stream
    known = context.lender if is_default else context.known_queues.get(stream or _NO_SYNCHRONISATION)
    if known and known.closed:
        known = None
    if not (known and is_named):
        _native.lend_to_any_stream(view._handle)
    if stream is None:
        view._settle(writes)
    elif stream != _NO_SYNCHRONISATION and _native.is_busy(view._handle, writes):
        try:
            _native.wait_tensor((known or context.adopt_native(stream)), view._handle, writes)
        except MisuseError:  # it is capturing a graph, which can wait for nothing outside
            view._settle(writes)
    return known or context.lender


def obstacle(view: View) -> str | None:
    """Why DLPack can describe only a copy of it."""
    step = view._element.step
    shape, strides = view.shape, view.strides
    if any(stride % step for length, stride in zip(shape, strides, strict=True) if length > 1):
        return f"its strides, {strides}, are not whole elements"
    return None


def export(view: View, device: tuple[int, int], given: int | None, versioned: bool, copied: bool) -> Any:
    """A capsule of the memory as it is, on a device that can use it there. `given` is the consumer's stream."""
    stream = check_stream(device, given)
    if view.read_only and not versioned:
        raise DLPackError("a read-only tensor needs a consumer of DLPack 1.0 or later, or copy=True")
    if device == DLPACK_CPU:
        view._settle(not view.read_only)
        view._lend_if_pinned()
        # A tensor with no storage is exported as being on the stream's device.
        queue = (view._context if view.size else open_context("host")).queue
    else:
        if device[0] == _CUDA_MANAGED and stream == LEGACY_STREAM:  # the consumer may well be NumPy, on the CPU
            view._settle(not view.read_only)
        queue = lend(view, stream, is_named=given is not None)
    try:
        native, as_device = device != DLPACK_CPU, device[0] != _CUDA_MANAGED
        return _native.dlpack_export(queue, view._handle, native, as_device, versioned, copied)
    except UnsupportedError as error:
        raise DLPackError(str(error)) from None
