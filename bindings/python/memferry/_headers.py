"""What the headers of an open file say."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arguments import ORDERS, instance
from ._elements import Element, element_for
from ._errors import BadFormatError, NotFoundError
from ._npz import Archive
from ._records import Entry


class Stored(NamedTuple):
    """`as_written` is set if NumPy must swap some of its fields. The library swaps only numbers."""

    number: int
    element: Element
    as_written: np.dtype[Any] | None = None


def _value(given: Any) -> Any:
    if isinstance(given, list):
        return [_value(item) for item in given]
    if isinstance(given, str):
        return given
    code, data, is_array = given
    numbers = np.frombuffer(data, element_for(code).dtype).tolist()
    return numbers if is_array else numbers[0]


class Headers:
    def __init__(self, path: bytes, variant: bytes) -> None:
        self.path = os.fsdecode(path)
        self._archive: Archive | None = None
        try:
            self._handle = _native.open_file(path, variant)
        except BadFormatError:
            if not Archive.may_be(path) or not (archive := Archive(path)).is_npz:
                raise
            self._archive = archive
        if self._archive:
            self._handle = self._archive.open()
        self.format, self.shard_count, listed, metadata, self.stamp = _native.describe_file(self._handle)
        if self._archive:
            self.format, self.stamp = "npz", self._archive.stamp
        self.metadata = {key: _value(value) for key, value in metadata.items()}
        self.stored: dict[str, Stored] = {}
        self.entries: dict[str, Entry] = {}
        has_offsets = not (self._archive and self._archive.is_compressed)
        for number, (name, code, shape, size, order, swapped, shard, offset, stored_type, row) in enumerate(listed):
            is_descr = stored_type and self.format != "gguf"
            stored = self.stored[name] = (
                self._of_descr(number, code, stored_type) if is_descr else Stored(number, element_for(code))
            )
            entry = self.entries[name] = Entry(
                shape,
                stored.element.dtype,
                size,
                ORDERS[order],
                swapped or stored.as_written is not None,
                os.fsdecode(shard),
                offset if has_offsets else 0,
            )
            if stored_type:
                entry.stored_type, entry._row_elements = stored_type, row

    def _of_descr(self, number: int, code: int, descr: str) -> Stored:
        try:
            dtype = np.lib.format.descr_to_dtype(ast.literal_eval(descr if descr.startswith("[") else repr(descr)))
        except (TypeError, ValueError, SyntaxError, DeprecationWarning) as error:
            raise BadFormatError(f"cannot load {self.path!r}: NumPy does not take its dtype: {error}") from None
        native = dtype.newbyteorder("=")
        return Stored(number, Element(code, native, is_number=False), None if native == dtype else dtype)

    def find(self, name: str) -> Stored:
        if instance("the name of a tensor", name, str) not in self.stored:
            raise NotFoundError(f"{self.path!r} has no tensor {name!r} among its {len(self.stored)}")
        return self.stored[name]

    def to_load(self, names: Iterable[str]) -> tuple[_native.File, Iterable[int]]:
        """A file that has those tensors, and their numbers there."""
        if not (self._archive and self._archive.is_compressed):
            return self._handle, [self.stored[name].number for name in names]
        sizes = {name: self.entries[name].nbytes for name in names}
        return self._archive.inflated(sizes), range(len(sizes))

    def close(self) -> None:
        self._handle, self._archive = _native.File(), None
