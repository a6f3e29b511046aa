"""Any library's array as a side of a transfer. The extension reads the commonest kinds, and asks here for others."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from . import _arguments, _cuda_array_interface, _dlpack, _elements, _native, _torch_tensors
from ._arrays import Array, array_of
from ._context import Context, open_context
from ._elements import BYTE, Element, element_of
from ._errors import Error, OverlapError, ReadOnlyError, UnsupportedError, WrongTypeError
from ._native import Stream as Queue
from ._view import View

Side = View | Array


def is_array(given: object) -> bool:
    """Of any library, and on any device."""
    return (
        isinstance(given, View | np.ndarray) or _dlpack.is_producer(given) or _cuda_array_interface.is_offered_by(given)
    )


def element_in(side: Side) -> Element:
    return side._element if isinstance(side, View) else element_of(side.dtype)


def context_among(given: Iterable[object]) -> Context:
    """The device whose stream does a call's work: that of its first Tensor, or else of its first array on a device."""
    listed = list(given)
    if own := next((each._context for each in listed if isinstance(each, View)), None):
        return own
    host = open_context("host")
    for each in listed:
        with contextlib.suppress(Exception):  # taking the array reports that, with its name
            is_on_host = isinstance(each, np.ndarray) or (_torch_tensors.is_tensor(each) and each.is_cpu)  # type: ignore[attr-defined]
            if not is_on_host and (home := _dlpack.home_of(each, host)) is not host:
                return home
    return host


def host_array(what: str, given: object) -> Array:
    """The same memory, which must be the host's."""
    if (array := array_of(given)) is not None:
        return array
    if _dlpack.is_producer(given) and not isinstance(given, View):
        view = _dlpack.take(View, given, _dlpack.home_of(given, None), None)
        if view._is_host_memory and not view._element.packed:
            return view._shared_array()
    raise WrongTypeError(
        f"{what} must be an array in host memory, or have the buffer protocol; this {_arguments.kind_of(given)} is not"
    )


@contextlib.contextmanager
def about(prefix: str) -> Iterator[None]:
    """Says which of many arrays a failure is about, be it ours or their library's."""
    try:
        yield
    except Exception as error:
        if isinstance(error, Error):
            error.args = (prefix + str(error),)
        elif prefix:
            error.add_note(f"{prefix}memferry could not take this array")
        raise


class Sides:
    """The arrays of one call on `queue`. Where they are not copied `whole`, NumPy cannot convert them on the way."""

    __slots__ = (
        "_context",
        "_followed",
        "_origins",
        "_queue",
        "_stood_for",
        "_taken",
        "_whole",
        "_write_backs",
        "must_wait",
    )

    def __init__(self, context: Context, queue: Queue, whole: bool = True) -> None:
        self._context = context
        self._queue = queue
        self._whole = whole
        self._origins: list[object] = []
        self._write_backs: list[Callable[[], object]] = []
        self._stood_for: list[tuple[int, int, Array]] = []  # the destinations that have a temporary, by their addresses
        self._followed: dict[tuple[int, int, int], _native.Device] = {}
        self._taken: dict[int, View] = {}
        self.must_wait = False
        """A temporary array stands for one of them."""

    def expect(self, arrays: Iterable[object]) -> None:
        """Takes PyTorch's tensors among them in one call, for `view`."""
        tensors = tuple(each for each in arrays if _torch_tensors.is_tensor(each))
        with contextlib.suppress(Error):  # taking that one by itself reports it, with its name
            for given, (handle, element, is_host) in zip(
                tensors, _native.tensors_over(self._context, self._queue, tensors), strict=True
            ):
                self._taken[id(given)] = View(
                    handle, self._context, element, "borrowed" if is_host else "device", given
                )

    def take(self, what: str, given: object) -> Side:
        """Host memory that is not a tensor of ours becomes an array, so that it takes the routes of one."""
        context, queue = self._context, self._queue
        if isinstance(given, View):
            return given
        if (array := array_of(given)) is not None:
            return array
        if _dlpack.is_producer(given):
            home = _dlpack.home_of(given, context)
            view = _dlpack.take(View, given, home, queue if home is context and not queue.implicit else None)
            return view._shared_array() if view._is_host_memory and not view._element.packed else view
        if _cuda_array_interface.is_offered_by(given):
            return _cuda_array_interface.take(given, context, queue)
        raise WrongTypeError(
            f"{what} must be a Tensor, an array of NumPy or another library, or an object with the buffer protocol, "
            f"not {_arguments.kind_of(given)}"
        )

    def view(self, what: str, given: object, writes: bool) -> View:
        """As a tensor. An array that NumPy must convert gets a temporary one."""
        if (view := self._taken.get(id(given))) is not None:
            self._origins += [given] if writes else []
            return view
        view = self.borrowed(self._converted(what, self.taken_for(what, given, writes), writes))
        if view is not given:
            view._origin = _torch_tensors.origin_of(given)
        return view

    def taken_for(self, what: str, given: object, writes: bool) -> Side:
        """As `take`, for a call that ends with `note_writes`."""
        side = self.take(what, given)
        if not writes:
            return side
        if side.read_only if isinstance(side, View) else not side.flags.writeable:
            raise ReadOnlyError(f"{what} is read-only")
        origin = given._origin if isinstance(given, View) else _torch_tensors.origin_of(given)
        if origin is not None:
            self._origins.append(origin)
        return side

    def borrowed(self, side: Side) -> View:
        if isinstance(side, View):
            return side
        element = element_of(side.dtype)
        return View(_native.borrow(self._context.handle, side, element.code), self._context, element, "borrowed")

    def note_writes(self) -> None:
        """Tells PyTorch. Also a call that fails may have written."""
        for origin in self._origins:
            _torch_tensors.note_write(origin)

    def write_back(self) -> None:
        """From the temporary arrays, once the call has done its work."""
        for step in self._write_backs:
            step()

    def _check_apart(self, what: str, array: Array) -> None:
        """The library sees only the temporary arrays."""
        low, size = _native.array_span(array)
        at = bisect.bisect(self._stood_for, low + size - 1, key=lambda each: each[0])
        for before in range(at - 1, -1, -1):
            _, high, other = self._stood_for[before]
            if high <= low:
                break
            if np.shares_memory(array, other):
                raise OverlapError(f"{what} overlaps another destination")
        bisect.insort(self._stood_for, (low, low + size, array), key=lambda each: each[0])

    def _converted(self, what: str, side: Side, writes: bool) -> Side:
        element = element_in(side)
        if isinstance(side, View) or (side.dtype.isnative and not element.packed):
            return side
        if not self._whole:
            raise UnsupportedError(f"a batch cannot convert {what}'s {side.dtype} elements; view them as uint8")
        self.must_wait = True
        if writes and side.size:
            self._check_apart(what, side)
        if not element.packed:
            native = np.empty(side.shape, element.dtype) if writes else side.astype(element.dtype)
            if writes:
                self._write_backs.append(lambda: np.copyto(side, native))
            return native
        layout = _native.dense_layout(element.code, side.shape)
        packed = np.zeros(layout.storage_bytes, np.uint8) if writes else _elements.pack(side, element.bits)
        if writes:
            self._write_backs.append(
                lambda: np.copyto(
                    side.view(np.uint8), _elements.unpack(packed, element.bits, side.size).reshape(side.shape)
                )
            )
        handle = _native.view(_native.borrow(self._context.handle, packed, BYTE), layout, False)
        return View(handle, self._context, element, "borrowed")

    # The extension calls the rest. A prefix names the pair.

    def plain(self, given: object, writes: bool, prefix: str) -> tuple[Side, Element]:
        what = "the destination" if writes else "the source"
        with about(prefix):
            side = self._converted(what, self.taken_for(what, given, writes), writes)
            return side, element_in(side)

    def follow(self, kind: int, number: int, stream: int) -> _native.Device | None:
        """Orders the call after a producer's stream, once, and gives the device that its memory is on."""
        if (kind, number, stream) not in self._followed:
            if not _dlpack.is_ordered(kind):
                return None
            home = _dlpack.home_at(kind, number, self._context)
            home.follow(stream, self._queue)
            self._followed[kind, number, stream] = home.handle
        return self._followed[kind, number, stream]

    @staticmethod
    def check_types(given: Element, taken: Element, convert: bool, prefix: str) -> None:
        """Of numbers, the library decides which conversions there are, and how a vector holds its lanes."""
        are_numbers = given.is_number and taken.is_number
        if given.dtype != taken.dtype and not (are_numbers and (convert or _elements.are_lanes(given, taken))):
            remedy = "only convert=True converts" if are_numbers else "only numbers are converted"
            raise WrongTypeError(f"{prefix}the source is {given} and the destination {taken}; {remedy}")
