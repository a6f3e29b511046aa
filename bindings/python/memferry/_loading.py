"""One load from an open file, at once or in the background."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from . import _arguments, _copy, _native
from ._arguments import Memory
from ._device import DeviceLike, context_for
from ._elements import Element, TypeLike, native_element_of, shape_as
from ._errors import InvalidArgumentError, SizeMismatchError, WrongTypeError
from ._file_options import Options, Ordering
from ._headers import Headers
from ._parts import Part, Selection
from ._request import Request
from ._sides import about, context_among
from ._stream import Stream
from ._tensor import Tensor
from ._view import View

Place = DeviceLike | Stream

_FLOATS = frozenset(_native.element_named(name) for name in ("float64", "float32", "float16", "bfloat16"))
_WHOLE = Selection()


class Wanted(NamedTuple):
    """The arguments of a load, checked as far as that needs no device."""

    names: tuple[str, ...]
    parts: Mapping[str, Selection]
    out: Mapping[str, object]
    options: Options
    dtype: Element | None
    converts_all: bool = False  # to `dtype`, and not only the floats

    @classmethod
    def of(
        cls,
        headers: Headers,
        names: Iterable[str] | None,
        parts: Mapping[str, Part] | None,
        out: Mapping[str, object] | None,
        options: Options,
        dtype: TypeLike | None,
    ) -> Wanted:
        if names is not None and (isinstance(names, str) or not isinstance(names, Iterable)):
            raise WrongTypeError(f"names must be a list of names, not {_arguments.kind_of(names)}")
        for what, given in (("parts", parts), ("out", out)):
            if given is not None and not isinstance(given, Mapping):
                raise WrongTypeError(f"{what} must be a mapping by name, not {_arguments.kind_of(given)}")
        found = headers.stored if names is None else {name: headers.find(name) for name in names}
        if strays := [name for name in (*(parts or ()), *(out or ())) if name not in found]:
            raise InvalidArgumentError(f"there is a part or an out for {strays[0]!r}, which is not among the names")
        chosen = {}
        for name, part in (parts or {}).items():
            with about(f"tensor {name!r}: "):
                chosen[name] = Selection.of(part, headers.entries[name].shape)
        return cls(tuple(found), chosen, out or {}, options, None if dtype is None else native_element_of(dtype))

    def shape_of(self, headers: Headers, name: str) -> tuple[int, ...]:
        return self.parts[name].shape if name in self.parts else headers.entries[name].shape

    def element_of(self, headers: Headers, name: str) -> Element:
        """Of a new tensor."""
        stored = headers.stored[name].element
        return self.dtype if self.dtype and (self.converts_all or stored.code in _FLOATS) else stored

    def bytes_of(self, headers: Headers, name: str) -> int:
        return -(-math.prod(self.shape_of(headers, name)) * self.element_of(headers, name).bits // 8)


class Loading:
    """It holds the new tensors, so whoever has one drops it after a failure."""

    def __init__(self, headers: Headers, wanted: Wanted, place: Place, stream: Stream | None, starts: bool) -> None:
        if (
            place is not None
            and stream is not None
            and (isinstance(place, Stream) or context_for(place) is not stream._context)
        ):
            raise InvalidArgumentError("the stream is not one of that device; pass only the stream")
        device, stream = (None, place) if isinstance(place, Stream) else (place, stream)
        self._headers, self._wanted = headers, wanted
        self._memory: Memory = _arguments.MEMORIES[wanted.options.memory]  # type: ignore[assignment]
        self._ordering = Ordering(
            stream,
            lambda: context_among(wanted.out.values()) if device is None and wanted.out else context_for(device),
            starts,
        )
        self._ordering.sides.expect(wanted.out.values())
        self._into = {name: self._destination(name, given) for name, given in wanted.out.items()}
        self._new: list[_native.Tensor] = []

    def run(self) -> dict[str, Any]:
        self._call(starts=False)
        if not self._ordering.queue.implicit and not all(isinstance(each, View) for each in self._wanted.out.values()):
            _native.sync(self._ordering.queue)  # another library would not know to wait
        return self.result()

    def start(self, only: str | None = None) -> Request:
        """The Request gives the tensors by name, or the `only` one."""
        finish = self.result if only is None else lambda: self.result()[only]
        return Request(self._call(starts=True), self._wanted.options.progress, finish)

    def result(self) -> dict[str, Any]:
        wanted, context, new = self._wanted, self._ordering.context, iter(self._new)
        loaded = {}
        for name in wanted.names:
            view = self._into.get(name)
            if view is None:
                view = Tensor(next(new), context, wanted.element_of(self._headers, name), self._memory)
                view = wanted.parts[name].with_kept_axes(view) if name in wanted.parts else view
            if (as_written := self._headers.stored[name].as_written) is not None:
                array = _copy.download(context, context.queue, view, None, None)
                array[...] = array.view(as_written).copy()
                _copy.upload(context, context.queue, array, view, None, "device", _copy.DONE)
            loaded[name] = wanted.out.get(name, view)
        self._ordering.sides.write_back()
        return loaded

    def _call(self, starts: bool) -> Any:
        wanted, started = self._wanted, None
        # Of the given tensors, `_destination` has refused those that may not convert.
        element = wanted.dtype.code if wanted.dtype and not wanted.converts_all else 0
        options = wanted.options._replace(convert=wanted.options.convert or bool(wanted.dtype), element=element)
        try:
            for name in wanted.names:
                if name not in self._into and (wanted.converts_all or wanted.parts.get(name, _WHOLE).runs):
                    self._into[name] = self._allocate(name)
            file, numbers = self._headers.to_load(wanted.names)
            requests = tuple(map(self._request, wanted.names, numbers))
            with self._ordering.call_on(self._into.values(), writes=True) as queue:
                if starts:
                    started, self._new = _native.start_load(queue, file, requests, options)
                else:
                    self._new = _native.load(queue, file, requests, options)
        except BaseException:
            self._into, self._new, requests = {}, [], ()  # a traceback would keep them
            raise
        return started

    def _request(self, name: str, number: int) -> Any:
        part, into = self._wanted.parts.get(name, _WHOLE), self._into.get(name)
        if into is not None and part is not _WHOLE:
            into = part.with_all_axes(into)
        return number, part.slices, None if into is None else into._handle, part.runs

    def _allocate(self, name: str) -> Tensor:
        headers, ordering = self._headers, self._ordering
        element = self._wanted.element_of(headers, name)
        shape = shape_as(self._wanted.shape_of(headers, name), headers.stored[name].element, element)
        order = _arguments.ORDERS.index(headers.entries[name].order)
        handle = _native.allocate(
            ordering.queue, element.code, shape, order, self._wanted.options.memory, 0, False, False
        )
        return Tensor(handle, ordering.context, element, self._memory)

    def _destination(self, name: str, given: object) -> View:
        stored, sides = self._headers.stored[name].element, self._ordering.sides
        with about(f"tensor {name!r}: "):
            out = sides.view("out", given, writes=True)
            # The library says which numbers may take bytes of no type.
            if not (
                stored.dtype.kind == "V" and not stored.is_number and not stored.dtype.names and out._element.is_number
            ):
                sides.check_types(stored, out._element, self._wanted.options.convert, "")
        shape = self._wanted.shape_of(self._headers, name)
        # An out may count pairs where the file counts each number, and the library then compares the shapes.
        if out.shape != shape and (stored.packed == out._element.packed or out.ndim != len(shape)):
            raise SizeMismatchError(f"what is loaded of tensor {name!r} has shape {shape}, and its out {out.shape}")
        return out
