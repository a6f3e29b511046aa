"""Listing and loading files of tensors."""

from __future__ import annotations

import errno
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

from . import _arguments, _copy, _native
from ._arguments import Memory
from ._device import context_for
from ._elements import TypeLike
from ._errors import IO_STATUS, ClosedError, InvalidArgumentError, error_for
from ._file_options import Options, Path, Progress, Route, c_path
from ._headers import Headers
from ._loading import Loading, Place, Wanted
from ._parts import Part
from ._read_ahead import read_ahead
from ._records import Entry
from ._request import Request
from ._stream import Stream
from ._tensor import Tensor


class TensorFile:
    """The checked headers of a safetensors, GGUF, .npy or .npz file, a sharded model's index, or a model's folder.

    Opening it needs no device and reads no tensor. Loaded tensors do not depend on it. A `variant`, such as "fp16",
    chooses among the models of a folder. It can be pickled for a worker, which opens the same files again.

    Attributes:
        format: "safetensors", "gguf", "npy" or "npz".
        entries: An `Entry` for each tensor, by name. The one tensor of a .npy file is named "".
        metadata: What the file holds about itself: text, and in GGUF also numbers and lists.
        shard_count: 1 for a single file.
    """

    __slots__ = ("_headers", "_is_closed", "_whence", "entries", "format", "metadata", "shard_count")

    def __init__(self, path: Path, variant: str | None = None) -> None:
        encoded = c_path(path)
        self._headers = Headers(encoded, b"" if variant is None else _arguments.c_text("the variant", variant))
        self._whence = encoded if os.path.isabs(encoded) else os.path.join(os.getcwdb(), encoded), variant
        self._is_closed = False
        self.format, self.shard_count = self._headers.format, self._headers.shard_count
        self.entries: Mapping[str, Entry] = MappingProxyType(self._headers.entries)
        self.metadata: Mapping[str, Any] = MappingProxyType(self._headers.metadata)

    def load(
        self,
        name: str = "",
        device: Place = None,
        *,
        part: Part = ...,
        out: object = None,
        dtype: TypeLike | None = None,
        convert: bool = False,
        memory: Memory = "device",
        stream: Stream | None = None,
        progress: Progress = None,
        direct_io: bool | None = None,
        route: Route | None = None,
    ) -> Any:
        """Loads one tensor, or only a `part` of it, such as a shard.

        A part is made of integers, slices and `...`. One axis may have a list of integers and slices, which are loaded
        one after another; so are those of a list of parts that differ on one axis.

        `out` takes it in place of a new Tensor, and is returned. It is any destination of `Stream.copy`, and may be
        partly written after a failure. `dtype` converts to that type, and `convert` to that of `out`, as there. The
        rest is as in `memferry.load`.
        """
        wanted = self._one(name, part, out, dtype, Options.of(progress, direct_io, route, memory), convert)
        return Loading(self._headers, wanted, device, stream, starts=False).run()[name]

    def load_many(
        self,
        names: Iterable[str],
        device: Place = None,
        *,
        parts: Mapping[str, Part] | None = None,
        out: Mapping[str, object] | None = None,
        dtype: TypeLike | None = None,
        convert: bool = False,
        memory: Memory = "device",
        stream: Stream | None = None,
        progress: Progress = None,
        direct_io: bool | None = None,
        route: Route | None = None,
    ) -> dict[str, Any]:
        """Loads those tensors in one pass. `parts` and `out` are as in `load`, by name, for any of them.

        `convert` is for those with an `out`. `dtype` is for the others, as in `memferry.load`. Several names may have
        the very same `out`, as tied weights do, if the file has the same values for them.
        """
        options = Options.of(progress, direct_io, route, memory)._replace(convert=bool(convert))
        wanted = Wanted.of(self._headers, names, parts, out, options, dtype)
        return Loading(self._headers, wanted, device, stream, starts=False).run()

    def start_load_many(
        self,
        names: Iterable[str],
        device: Place = None,
        *,
        parts: Mapping[str, Part] | None = None,
        out: Mapping[str, object] | None = None,
        dtype: TypeLike | None = None,
        convert: bool = False,
        memory: Memory = "device",
        stream: Stream | None = None,
        progress: Progress = None,
        direct_io: bool | None = None,
        route: Route | None = None,
    ) -> Request:
        """`load_many` in the background, as `memferry.start_load` is."""
        options = Options.of(progress, direct_io, route, memory)._replace(convert=bool(convert))
        wanted = Wanted.of(self._headers, names, parts, out, options, dtype)
        return Loading(self._headers, wanted, device, stream, starts=True).start()

    def load_all(
        self,
        device: Place = None,
        *,
        dtype: TypeLike | None = None,
        memory: Memory = "device",
        stream: Stream | None = None,
        progress: Progress = None,
        direct_io: bool | None = None,
        route: Route | None = None,
    ) -> dict[str, Tensor]:
        """Loads all the tensors, by name. The options are as in `memferry.load`."""
        wanted = Wanted.of(self._headers, None, None, None, Options.of(progress, direct_io, route, memory), dtype)
        return Loading(self._headers, wanted, device, stream, starts=False).run()

    def iterate(
        self,
        device: Place = None,
        *,
        names: Iterable[str] | None = None,
        parts: Mapping[str, Part] | None = None,
        window_bytes: int = 1 << 30,
        dtype: TypeLike | None = None,
        memory: Memory = "device",
        stream: Stream | None = None,
        progress: Progress = None,
        direct_io: bool | None = None,
        route: Route | None = None,
    ) -> Generator[tuple[str, Tensor], None, None]:
        """Gives a name and its tensor, one after another, and reads ahead. By default all, in the order of their bytes.

        What it has read ahead and the tensor that it gave last are at most `window_bytes` together, unless that and the
        next one alone are more. The rest is as in `load_many`.
        """
        headers, options = self._headers, Options.of(progress, direct_io, route, memory)
        wanted = Wanted.of(headers, names, parts, None, options.without_progress(), dtype)
        if _arguments.count("window_bytes", window_bytes) == 0:
            raise InvalidArgumentError("the window has no bytes")
        if stream is None and not isinstance(device, Stream):
            device = Stream(context := context_for(device), context.new_queue())
        owner = _arguments.instance("stream", stream or device, Stream).device
        sizes, sizes_seen = {name: wanted.bytes_of(headers, name) for name in wanted.names}, set[int]()
        most = (owner.stats().pinned if memory == "pinned" else owner.stats().device).reserved + window_bytes

        def start(group: Sequence[str]) -> Request:
            # The pool can reuse what is dropped only for tensors of about the same size. The rest must not add up.
            fresh = sum(sizes[name] for name in group if sizes[name] not in sizes_seen)
            sizes_seen.update(sizes[name] for name in group)
            _native.trim_to(owner._context.handle, options.memory, max(most - fresh, 0))
            started = Loading(headers, wanted._replace(names=tuple(group)), device, stream, starts=True).start()
            _native.trim_to(owner._context.handle, options.memory, most)
            return started

        return read_ahead(sizes, window_bytes, start, options.progress)

    def _one(
        self, name: str, part: Part, out: object, dtype: TypeLike | None, options: Options, convert: bool
    ) -> Wanted:
        self._headers.find(name)
        if dtype is not None and out is not None:
            _copy.check_out(out, dtype)
        options = options._replace(convert=bool(convert) or dtype is not None)
        parts, outs = None if part is ... else {name: part}, None if out is None else {name: out}
        return Wanted.of(self._headers, [name], parts, outs, options, dtype)._replace(converts_all=dtype is not None)

    def _whole(self, names: Iterable[str] | None, dtype: TypeLike | None, options: Options) -> Wanted:
        if self.format != "npy":
            return Wanted.of(self._headers, names, None, None, options, dtype)
        if names is not None:
            raise InvalidArgumentError(f"{self._headers.path!r} is a .npy file, whose one tensor has no name")
        return self._one("", ..., None, dtype, options, convert=False)

    def close(self) -> None:
        """Closes the files. Later loads raise `ClosedError`."""
        self._is_closed = True
        self._headers.close()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._is_closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[bytes, str | None, int]:
        if self.closed:
            raise ClosedError("the file is closed")
        return *self._whence, self._headers.stamp

    def __setstate__(self, state: tuple[bytes, str | None, int]) -> None:
        path, variant, stamp = state
        TensorFile.__init__(self, path, variant)
        if self._headers.stamp != stamp:
            message = (
                f"cannot read {self._headers.path!r}: it has changed since the TensorFile that was pickled opened it"
            )
            raise error_for(IO_STATUS, message, errno.ESTALE)

    def __repr__(self) -> str:
        size = sum(entry.nbytes for entry in self.entries.values())
        state = ", closed" if self.closed else ""
        return f"<TensorFile {self._headers.path!r}, {self.format}, {len(self.entries)} tensors, {size} bytes{state}>"


def load(
    path: Path,
    device: Place = None,
    *,
    names: Iterable[str] | None = None,
    variant: str | None = None,
    dtype: TypeLike | None = None,
    memory: Memory = "device",
    stream: Stream | None = None,
    progress: Progress = None,
    direct_io: bool | None = None,
    route: Route | None = None,
) -> Any:
    """Loads a file onto a device: a .npy file as one Tensor, and any other as a dict of them by name.

    Args:
        path: The file, a sharded model's index, or a model's folder. The format is recognised by content.
        device: By default, the default device. It may be a Stream, in place of `stream`.
        names: Load only these tensors.
        variant: Which of a folder's models, such as "fp16".
        dtype: Convert to float64, float32, float16 or bfloat16. Among named tensors, those of other types than these
            four stay as they are.
        memory: The kind of memory that the tensors are allocated in.
        stream: Load in its order, and return when the files have been read. With none, the load has finished by then.
        progress: Is called as `progress(done, total)`, in bytes, about every 32 MiB. If it raises, or on Ctrl-C, the
            load stops and leaves nothing allocated. True shows a bar, and needs tqdm.
        direct_io: Whether to bypass the page cache, where the file system allows that. By default a large read of
            what is not cached does, if that measures faster, and so does a large, durable save.
        route: Forces a route, or raises `UnsupportedError`.
    """
    with TensorFile(path, variant) as file:
        wanted = file._whole(names, dtype, Options.of(progress, direct_io, route, memory))
        loaded = Loading(file._headers, wanted, device, stream, starts=False).run()
    return loaded[""] if file.format == "npy" else loaded


def start_load(
    path: Path,
    device: Place = None,
    *,
    names: Iterable[str] | None = None,
    variant: str | None = None,
    dtype: TypeLike | None = None,
    memory: Memory = "device",
    stream: Stream | None = None,
    progress: Progress = None,
    direct_io: bool | None = None,
    route: Route | None = None,
) -> Request:
    """`load` in the background. The Request's `wait` gives the tensors, which are allocated before this returns.

    It begins after the work so far on `stream`. With none, dropping the Request waits for it. `progress` is called
    while you ask the Request whether it is ready, or wait for it.
    """
    with TensorFile(path, variant) as file:
        wanted = file._whole(names, dtype, Options.of(progress, direct_io, route, memory))
        return Loading(file._headers, wanted, device, stream, starts=True).start("" if file.format == "npy" else None)
