"""NumPy's .npz: a zip archive of .npy files.

Stored members are ranges of the archive, which the library reads as it does any file. If any member is compressed,
each load first inflates those that it wants into a temporary file.
"""

from __future__ import annotations

import contextlib
import io
import os
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

from . import _native
from ._errors import IO_STATUS, BadFormatError, Error, error_for

_LOCAL_HEADER = struct.Struct("<26xHH")  # up to the lengths of the name and of the extra field
_LONGEST_HEADER = 100_000_000  # as the library has it
_CHUNK_BYTES = 1 << 20


class _ByPosition(io.FileIO):
    """Keeps its position to itself. That of a descriptor is shared with forked workers."""

    _at = 0

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._at = super().seek(self._at + offset if whence == os.SEEK_CUR else offset, whence & os.SEEK_END)
        return self._at

    def read(self, size: int | None = -1, /) -> bytes:
        left = max(os.fstat(self.fileno()).st_size - self._at, 0)
        data = os.pread(self.fileno(), left if size is None or size < 0 else min(size, left), self._at)
        self._at += len(data)
        return data

    def __del__(self) -> None:
        self.close()


def _npy_header(member: IO[bytes]) -> bytes:
    """Or whatever stands in its place, of which the library says what is wrong."""
    start = member.read(12)
    end = (
        10 + int.from_bytes(start[8:10], "little") if start[6:7] == b"\1" else 12 + int.from_bytes(start[8:], "little")
    )
    return start + member.read(max(end - len(start), 0) if end <= _LONGEST_HEADER else 0)


class Archive:
    def __init__(self, path: bytes) -> None:
        self._path = path
        with self._refusing():
            self._file = _ByPosition(path)
            self._zip = zipfile.ZipFile(self._file)
            status = os.fstat(self._file.fileno())
        self.stamp = hash((status.st_size, status.st_mtime_ns))
        self._members = [
            (info.filename.removesuffix(".npy"), info)
            for info in self._zip.infolist()
            if info.filename.endswith(".npy") and not info.filename.startswith("__MACOSX/")
        ]
        self._by_name = dict(self._members)
        self.is_npz = bool(self._members) or not self._zip.filelist
        self.is_compressed = any(info.compress_type != zipfile.ZIP_STORED for _, info in self._members)

    @staticmethod
    def may_be(path: bytes) -> bool:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(4) in (b"PK\3\4", b"PK\5\6")
        return False

    def open(self) -> _native.File:
        """For a list of all the members, and unless it is compressed, to load them."""
        if self.is_compressed:
            with self._refusing(), tempfile.TemporaryFile() as headers:
                return self._open_copy(headers, [(name, info, 0) for name, info in self._members])
        placed = []
        for name, info in self._members:
            with self._refusing(name), self._zip.open(info):  # which checks the local header
                lengths = _LOCAL_HEADER.unpack(os.pread(self._file.fileno(), _LOCAL_HEADER.size, info.header_offset))
            placed.append((name.encode(), info.header_offset + _LOCAL_HEADER.size + sum(lengths), info.compress_size))
        return _native.open_members(b"/proc/self/fd/%d" % self._file.fileno(), self._path, tuple(placed))

    def inflated(self, data_bytes: Mapping[str, int]) -> _native.File:
        """A file of those members alone, in that order."""
        with self._refusing(), tempfile.TemporaryFile() as copy:
            return self._open_copy(copy, [(name, self._by_name[name], size) for name, size in data_bytes.items()])

    def _open_copy(self, copy: IO[bytes], wanted: list[tuple[str, zipfile.ZipInfo, int]]) -> _native.File:
        """Each has its header, and that many bytes of its data. What it has beyond those is a hole, or the next one."""
        placed, end = [], 0
        for name, info, left in wanted:
            placed.append((name.encode(), copy.tell(), info.file_size))
            end = max(end, copy.tell() + info.file_size)
            with self._refusing(name), self._zip.open(info) as member:
                copy.write(_npy_header(member).ljust(1))
                while left and (chunk := member.read(min(left, _CHUNK_BYTES))):
                    left -= copy.write(chunk)
                if left:
                    raise EOFError
        copy.truncate(max(end, copy.tell()))
        copy.flush()
        os.utime(copy.fileno(), (0, 0))  # or the library would wait for the clock's next tick
        return _native.open_members(b"/proc/self/fd/%d" % copy.fileno(), self._path, tuple(placed))

    @contextlib.contextmanager
    def _refusing(self, member: str | None = None) -> Iterator[Any]:
        what = f"cannot load {'' if member is None else f'the member {member!r} of '}{os.fsdecode(self._path)!r}: "
        try:
            yield
        except Error:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, struct.error, OverflowError, UnicodeError) as error:
            raise BadFormatError(f"{what}its zip archive is damaged or cut short ({error})") from None
        except RuntimeError as error:  # a password, or an unknown compression
            raise BadFormatError(f"{what}{error}") from None
        except OSError as error:
            raise error_for(IO_STATUS, f"{what}{error}", error.errno or 0) from None
