"""The two kinds of checkpoint: those that the library reads, and the pickles of `torch.save`."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Sequence
from typing import Any

import torch

from .._errors import BadFormatError, NotFoundError, OverlapError, UnsupportedError
from .._file_options import Path, c_path
from .._request import Request
from .._sides import about
from .._tensor_file import TensorFile
from ._checkpoint import Checkpoint, Part, Read, Stored
from ._places import Place
from ._state import METADATA_KEY, Names, Nesting
from ._tensors import TYPES, is_carried, resolved
from ._trees import tensors_in

_FP4_PAIRS = "float4_e2m1fn_x2"


def _sides(place: Place, reads: Sequence[Read], keep: bool) -> list[object]:
    """One for each tensor, so that the library sees which are tied."""
    made = {id(read.into): place.side(read.into, keep=keep) for read in reads}
    return [made[id(read.into)] for read in reads]


class Files(Checkpoint):
    def __init__(self, file: TensorFile, path: str) -> None:
        self.path, self._file = path, file
        text = file.metadata.get(METADATA_KEY)
        self.nesting = None if text is None else Nesting(text, path)
        self._aliases = self.nesting.aliases if self.nesting else {}
        self.names = list(dict.fromkeys([*file.entries, *self._aliases]))

    def find(self, name: str) -> Stored:
        key = self._aliases.get(name, name)
        kind, shape = str(self._file._headers.find(key).element), self._file.entries[key].shape
        if kind + "_x2" == _FP4_PAIRS and shape and shape[-1] % 2 == 0:
            kind, shape = _FP4_PAIRS, (*shape[:-1], shape[-1] // 2)
        if kind not in TYPES or not is_carried(TYPES[kind], TYPES[kind]):
            raise UnsupportedError(f"tensor {name!r} of {self.path!r} is of {kind}, for which PyTorch has no type")
        return Stored(key, shape, TYPES[kind])

    def _carry(self, place: Place, reads: Sequence[Read], starts: bool) -> Request | None:
        out = dict(zip((read.stored.key for read in reads), _sides(place, reads, starts), strict=True))
        parts = {read.stored.key: self._index(read) for read in reads if read.part}
        if starts:
            return self._file.start_load_many(out, parts=parts, out=out, convert=True, stream=place.stream())
        self._file.load_many(out, parts=parts, out=out, convert=True, stream=place.stream())
        return None

    @staticmethod
    def _index(read: Read) -> tuple[Any, ...]:
        axes = [list(runs) for runs in read.part]
        if str(read.stored.dtype).endswith(_FP4_PAIRS) and len(axes) == len(read.stored.shape):
            axes[-1] = [slice(2 * run.start, 2 * run.stop) for run in axes[-1]]
        return tuple(runs[0] if len(runs) == 1 else runs for runs in axes)


class Pickles(Checkpoint):
    """PyTorch maps them, and runs no code of theirs."""

    def __init__(self, files: Sequence[str], path: str) -> None:
        self.path = path
        loaded = [self._unpickled(file) for file in files]
        self.state = loaded[0] if len(files) == 1 else {name: each for shard in loaded for name, each in shard.items()}
        self._found = Names()
        for where, tensor in tensors_in(self.state):
            self._found.add(tensor, where)
        self.names = list(self._found.paths)

    @staticmethod
    def _unpickled(file: str) -> Any:
        try:
            return torch.load(file, map_location="cpu", weights_only=True, mmap=True)
        except (OSError, MemoryError):
            raise
        except Exception as error:
            raise BadFormatError(f"cannot load {file!r} with torch.load(weights_only=True): {error}") from error

    def find(self, name: str) -> Stored:
        key = self._found.aliases.get(name, name)
        with about(f"tensor {name!r} of {self.path!r}: "):
            tensor = resolved(self._found.tensors[key])
        return Stored(key, tuple(tensor.shape), tensor.dtype)

    def _values(self, key: str, part: Part) -> torch.Tensor:
        tensor = resolved(self._found.tensors[key]).detach()
        for axis, runs in enumerate(part):
            pieces = [tensor.narrow(axis, run.start, run.stop - run.start) for run in runs]
            tensor = pieces[0] if len(pieces) == 1 else torch.cat(pieces, axis)
        return tensor

    def _carry(self, place: Place, reads: Sequence[Read], starts: bool) -> Request | None:
        first: dict[int, tuple[Read, torch.Tensor]] = {}
        for read in reads:
            values = self._values(read.stored.key, read.part)
            tied, its_values = first.setdefault(id(read.into), (read, values))
            if tied is not read and not torch.equal(values, its_values):
                raise OverlapError(
                    f"{tied.stored.key!r} and {read.stored.key!r} are one tensor, and {self.path!r} has other values "
                    "for each"
                )
        sources = {read.stored.key: values for read, values in first.values()}
        out = dict(zip(sources, _sides(place, [read for read, _ in first.values()], starts), strict=True))
        if starts:
            return place.stream().start_copy_many(sources, out, convert=True)
        place.stream().copy_many(sources, out, convert=True)
        return None


def _is_pickle(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("data.pkl") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


def _pickles_at(path: str) -> list[str]:
    """The file if it is one, or those of a folder as transformers names them."""
    if not os.path.isdir(path):
        return [path] if os.path.isfile(path) and _is_pickle(path) else []
    single = os.path.join(path, "pytorch_model.bin")
    if os.path.isfile(single) or not os.path.isfile(index := single + ".index.json"):
        return [single] if os.path.isfile(single) else []
    try:
        with open(index, "rb") as file:
            shards = list(dict.fromkeys(json.load(file)["weight_map"].values()))
        if strays := [name for name in shards if os.path.basename(name) != name]:
            raise ValueError(f"it names {strays[0]!r}, which is outside its folder")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadFormatError(f"cannot load the index {index!r}: {error!r}") from None
    return [os.path.join(path, name) for name in shards]


def open_checkpoint(path: Path, variant: str | None = None) -> Files | Pickles:
    name = os.fsdecode(c_path(path))
    try:
        file = TensorFile(path, variant)
    except (BadFormatError, NotFoundError):
        if variant is not None or not (pickles := _pickles_at(name)):
            raise
    else:
        return Files(file, name)
    return Pickles(pickles, name)
