"""Listing, loading and saving .npy and safetensors files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

from . import _arguments, _copy, _layout, _native
from ._arguments import Memory, instance
from ._context import Context, open_context
from ._device import Device, context_for
from ._elements import element_for
from ._errors import InvalidArgumentError, MissingFileError, NotFoundError, UnsupportedError, WrongTypeError
from ._kernel import checked_function
from ._records import Entry
from ._tensor import Tensor
from ._view import View

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Progress = Callable[[int, int], object]
_Request = tuple[int, tuple[tuple[int, int], ...], _native.Tensor | None]


def _c_path(path: Path) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise WrongTypeError(f"the path must be a str or a path object, not {_arguments.kind_of(path)}")
    if b"\0" in (encoded := os.fsencode(path)):
        raise InvalidArgumentError("the path has a null character")
    return encoded


def _reporter(progress: Progress | None) -> Progress:
    """There is always one, as each report is also the chance for Ctrl-C."""
    return (lambda *_: None) if progress is None else checked_function("progress", progress)


class TensorFile:
    """The checked headers of a .npy or safetensors file, a sharded model's index, or a model's folder.

    Opening it needs no device and reads no tensor. Loaded tensors do not depend on it.

    Attributes:
        format: "npy" or "safetensors".
        entries: Each tensor's shape and type, by name. The one tensor of a .npy file is named "".
        metadata: The text that a safetensors file holds about itself.
    """

    __slots__ = ("_found", "_handle", "_path", "entries", "format", "metadata")

    def __init__(self, path: Path) -> None:
        encoded = _c_path(path)
        self._path = os.fsdecode(encoded)
        try:
            self._handle = _native.open_file(encoded)
        except NotFoundError as error:
            raise MissingFileError(str(error)) from None
        self.format, listed, metadata = _native.describe_file(self._handle)
        self._found = {name: (index, element_for(code)) for index, (name, code, _, _) in enumerate(listed)}
        self.entries: Mapping[str, Entry] = MappingProxyType(
            {name: Entry(shape, element_for(code).dtype, size) for name, code, shape, size in listed}
        )
        self.metadata: Mapping[str, str] = MappingProxyType(metadata)

    def load(
        self,
        name: str = "",
        device: Device | str | None = None,
        *,
        part: slice | tuple[slice, ...] = (),
        out: Tensor | None = None,
        memory: Memory = "device",
        progress: Progress | None = None,
        direct_io: bool = False,
    ) -> Tensor:
        """Loads one tensor, or the `part` of it that a slice for each of its first axes selects, such as a shard.

        `out` takes it in place of a new tensor, and may be partly written after a failure. The rest is as in
        `memferry.load`.
        """
        index, shape = self._index_of(name), self.entries[name].shape
        parts = part if isinstance(part, tuple) else (part,)
        if len(parts) > len(shape):
            raise InvalidArgumentError(f"there are {len(parts)} slices for the {len(shape)} axes of {name!r}")
        ranges = [_layout.indices_of(instance("a part", p, slice), n) for p, n in zip(parts, shape, strict=False)]
        if any(chosen.step != 1 for chosen in ranges):
            raise UnsupportedError("a part of a file has steps of 1; slice the loaded tensor for others")
        slices = tuple((chosen.start, len(chosen)) for chosen in ranges)
        if out is None:
            context = context_for(device)
            (handle,) = self._load(context, [(index, slices, None)], memory, progress, direct_io)
            return Tensor(handle, context, self._found[name][1], {})
        instance("out", out, Tensor)._settle(writes=True)
        self._load(out._context, [(index, slices, out._handle)], memory, progress, direct_io)
        return out

    def load_all(
        self,
        device: Device | str | None = None,
        *,
        names: Iterable[str] | None = None,
        memory: Memory = "device",
        progress: Progress | None = None,
        direct_io: bool = False,
    ) -> dict[str, Tensor]:
        """Loads all the tensors, or those in `names`, in one pass. The rest is as in `memferry.load`."""
        if isinstance(names, str):
            raise WrongTypeError(f"names must be a list of names, such as [{names!r}]")
        wanted = {name: self._index_of(name) for name in (self._found if names is None else names)}
        context = context_for(device)
        handles = self._load(context, [(index, (), None) for index in wanted.values()], memory, progress, direct_io)
        return {name: Tensor(h, context, self._found[name][1], {}) for name, h in zip(wanted, handles, strict=True)}

    def _index_of(self, name: str) -> int:
        if name not in self._found:
            raise NotFoundError(f"{self._path} has no tensor {name!r} among its {len(self._found)}")
        return self._found[name][0]

    def _load(
        self, context: Context, requests: list[_Request], memory: Memory, progress: Progress | None, direct_io: bool
    ) -> list[_native.Tensor]:
        queue = context.new_queue()  # so that another thread's small copies need not wait behind a long load
        number = _arguments.memory_number(memory)
        handles = _native.load(
            queue.handle, self._handle, tuple(requests), number, bool(direct_io), _reporter(progress)
        )
        queue.sync()
        return handles

    def close(self) -> None:
        """Closes the files. Later loads raise `ClosedError`."""
        self._handle = _native.File()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        size = sum(entry.nbytes for entry in self.entries.values())
        return f"<TensorFile {self._path!r}, {self.format}, {len(self.entries)} tensors, {size} bytes>"


def load(
    path: Path,
    device: Device | str | None = None,
    *,
    names: Iterable[str] | None = None,
    memory: Memory = "device",
    progress: Progress | None = None,
    direct_io: bool = False,
) -> Any:
    """Loads a file onto a device: a .npy file as one Tensor, and safetensors as a dict of them by name.

    Args:
        path: The file, a sharded model's index, or a model's folder. The format is recognised by content.
        device: By default, the default device.
        names: Load only these tensors of a safetensors file.
        memory: The kind of memory that the tensors are allocated in.
        progress: Is called as `progress(done, total)`, in bytes, about every 32 MiB. If it raises, or on Ctrl-C, the
            load stops and leaves nothing allocated.
        direct_io: Bypass the page cache, where the file system allows that.
    """
    with TensorFile(path) as file:
        if file.format == "npy" and names is not None:
            raise InvalidArgumentError(f"{file._path} is a .npy file, whose one tensor has no name")
        tensors = file.load_all(device, names=names, memory=memory, progress=progress, direct_io=direct_io)
        return tensors[""] if file.format == "npy" else tensors


def _saved(what: str, given: object, context: Context) -> View:
    side = _copy.side_of(what, given, context, context.queue)
    element = _copy.element_in(side)
    if not element.is_number:
        raise UnsupportedError(f"{what} is of {element.dtype}, and memferry saves only numbers")
    view = side if isinstance(side, View) else _copy.borrowed(side, element, context)
    view._settle(writes=False)
    return view


def _utf8(what: str, text: object) -> bytes:
    try:
        return instance(what, text, str).encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{what} is not valid Unicode: {error}") from None


def save(
    path: Path, data: object, *, metadata: Mapping[str, str] | None = None, progress: Progress | None = None
) -> None:
    """Saves a mapping of names to tensors as safetensors, or one tensor as a .npy file. Returns when it is on the disk.

    A tensor is anything that `Stream.copy` takes, in any layout. The file is replaced atomically: a failure, Ctrl-C or
    an exception from `progress`, which is as in `load`, leaves the old one whole.
    """
    encoded, reporter = _c_path(path), _reporter(progress)
    is_named = isinstance(data, Mapping)
    if encoded.endswith(b".npy" if is_named else b".safetensors") or (metadata is not None and not is_named):
        raise InvalidArgumentError(
            f"{os.fsdecode(encoded)}: a .npy file holds one tensor, and safetensors a mapping of names, with metadata"
        )
    given = data if isinstance(data, Mapping) else {"": data}
    context = next((t._context for t in given.values() if isinstance(t, View)), None) or open_context("host")
    named = tuple(
        (_utf8("a name", name), _saved(f"tensor {name!r}" if is_named else "the data", tensor, context)._handle)
        for name, tensor in given.items()
    )
    pairs = tuple((_utf8("a metadata key", k), _utf8("a metadata value", v)) for k, v in (metadata or {}).items())
    queue = context.new_queue()
    try:
        if is_named:
            _native.save_safetensors(queue.handle, encoded, named, pairs, reporter)
        else:
            _native.save_npy(queue.handle, encoded, named[0][1], reporter)
    except NotFoundError as error:
        raise MissingFileError(str(error)) from None
