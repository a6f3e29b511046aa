"""Saving .npy and safetensors files, at once or in the background."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from . import _arguments, _native
from ._errors import CancelledError, Error, ForkedError, InvalidArgumentError, UnsupportedError, WrongTypeError
from ._file_options import Options, Ordering, Path, Progress, Route, c_path
from ._records import Transfer
from ._request import Request
from ._sides import Sides, about, context_among
from ._stream import Stream
from ._view import View

_dropped: list[_native.Request] = []
"""Saves that have a stream of their own, whose last drop would wait for them."""


class _SaveRequest(Request):
    __slots__ = ("_goes_on_alone",)

    def __init__(self, started: _native.Request, options: Options) -> None:
        super().__init__(started, options.progress)
        self._goes_on_alone = False

    def wait_for_snapshot(self) -> None:
        assert self._handle is not None
        try:
            _native.request_wait_for_snapshot(self._handle)
        except Error:
            self._note_failure()
            raise

    def _note_failure(self) -> None:
        self._goes_on_alone = False

    def __del__(self, dropped: list[_native.Request] = _dropped) -> None:
        if self._goes_on_alone and self._result is None and self._handle is not None:
            dropped.append(self._handle)


def going_on_alone(save: Request) -> Request:
    """For a save whose stream nobody else has."""
    assert isinstance(save, _SaveRequest)
    save._goes_on_alone = True
    return save


def _forget_finished_saves() -> None:
    for handle in [_dropped.pop() for _ in range(len(_dropped))]:
        try:
            if not _native.request_wait_for(handle, 0):
                _dropped.append(handle)
        except (CancelledError, ForkedError):
            pass
        except Error as error:
            print(f"memferry: a request that nobody waited for has failed: {error}", file=sys.stderr)


def _saved(sides: Sides, what: str, given: object) -> View:
    with about(f"{what}: "):
        view = sides.view("it", given, writes=False)
    if not view._element.is_number:
        raise UnsupportedError(f"{what} is of {view.dtype}, and memferry saves only numbers of up to 64 bits")
    return view


def _utf8(what: str, text: object) -> bytes:
    try:
        return _arguments.instance(what, text, str).encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{what} is not valid Unicode: {error}") from None


def _with_files(options: Options, max_shard_bytes: int | None, durable: bool) -> Options:
    if max_shard_bytes is not None and _arguments.count("max_shard_bytes", max_shard_bytes) == 0:
        raise InvalidArgumentError("max_shard_bytes must be more than 0")
    return options._replace(max_shard_bytes=int(max_shard_bytes or 0), skip_sync=not durable)


def _save(
    path: Path, data: object, metadata: Mapping[str, str] | None, stream: Stream | None, options: Options, starts: bool
) -> Any:
    encoded = c_path(path)
    if metadata is not None and not isinstance(metadata, Mapping):
        raise WrongTypeError(f"metadata must be a mapping of text to text, not {_arguments.kind_of(metadata)}")
    if encoded.endswith((b".npz", b".gguf")):
        raise InvalidArgumentError(f"{os.fsdecode(encoded)!r}: memferry saves only as .safetensors and .npy")
    is_named = isinstance(data, Mapping)
    if encoded.endswith(b".npy" if is_named else b".safetensors") or (metadata is not None and not is_named):
        raise InvalidArgumentError(
            f"{os.fsdecode(encoded)!r}: a .npy file holds one tensor, and safetensors a mapping of names, with metadata"
        )
    given = data if isinstance(data, Mapping) else {"": data}
    ordering = Ordering(stream, lambda: context_among(given.values()), starts)
    ordering.sides.expect(given.values())
    views = {
        _utf8("a name", name): _saved(ordering.sides, f"tensor {name!r}" if is_named else "the data", tensor)
        for name, tensor in given.items()
    }
    pairs = tuple((_utf8("a metadata key", k), _utf8("a metadata value", v)) for k, v in (metadata or {}).items())
    with ordering.call_on(views.values(), writes=False) as queue:
        if not is_named:
            return _native.save_npy(queue, encoded, views[b""]._handle, options, starts)
        named = tuple((name, view._handle) for name, view in views.items())
        return _native.save_safetensors(queue, encoded, named, pairs, options, starts)


def save(
    path: Path,
    data: object,
    *,
    metadata: Mapping[str, str] | None = None,
    max_shard_bytes: int | None = None,
    durable: bool = True,
    stream: Stream | None = None,
    progress: Progress = None,
    direct_io: bool | None = None,
    route: Route | None = None,
) -> Transfer:
    """Saves a mapping of names to tensors as safetensors, or one tensor as a .npy file. Returns when it is on the disk.

    A tensor is anything that `Stream.copy` takes, in any layout. The file is replaced atomically: a failure, Ctrl-C or
    an exception from `progress` leaves the old one whole. With `max_shard_bytes`, `path` is a model's folder, which
    gets shards and an index as transformers names them, and is replaced in the same way. Unless it is `durable`, the
    call does not wait for the disk. The other options are as in `load`.
    """
    options = _with_files(Options.of(progress, direct_io, route), max_shard_bytes, durable)
    moved: Transfer = _save(path, data, metadata, stream, options, starts=False)
    return moved


def start_save(
    path: Path,
    data: object,
    *,
    metadata: Mapping[str, str] | None = None,
    max_shard_bytes: int | None = None,
    snapshot_bytes: int | None = None,
    wait_for_snapshot: bool = True,
    durable: bool = True,
    stream: Stream | None = None,
    progress: Progress = None,
    direct_io: bool | None = None,
    route: Route | None = None,
) -> Request:
    """`save` in the background. It returns when the tensors have been read into a snapshot, and may be changed.

    What does not fit `snapshot_bytes`, by default a quarter of the available memory, has been written by then. The
    snapshot's memory is kept for the next save until `Device.trim`. With `wait_for_snapshot=False` it returns at once,
    and the Request's `wait_for_snapshot` says when the tensors are free. Saves to one path finish in the order that
    they began. One whose Request is dropped goes on, and the process finishes it before it exits.
    """
    options = _with_files(Options.of(progress, direct_io, route), max_shard_bytes, durable)._replace(
        snapshot_bytes=0 if snapshot_bytes is None else max(_arguments.count("snapshot_bytes", snapshot_bytes), 1),
        skip_snapshot_wait=not wait_for_snapshot,
    )
    _forget_finished_saves()
    request = _SaveRequest(_save(path, data, metadata, stream, options, starts=True), options)
    return going_on_alone(request) if stream is None else request
