"""Every failure is a `memferry.Error`, and also the built-in exception that a Python program would catch."""

from __future__ import annotations

import errno
import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._records import Refusal


class Error(Exception):
    """The message names the cause, and the remedy where there is one. A call that raises has changed nothing."""

    code = "error"
    """The name of the `ErrorCode` in C++, such as "out_of_range"."""


class InvalidArgumentError(Error, ValueError):
    """An argument's value makes no sense."""

    code = "invalid_argument"


class WrongTypeError(Error, TypeError):
    """An argument is of the wrong class, or has the wrong element type."""

    code = "invalid_argument"


class OutOfRangeError(Error, IndexError, ValueError):
    """An index, an axis or a size is out of range."""

    code = "out_of_range"


class SizeMismatchError(Error, ValueError):
    """Two shapes or lengths differ."""

    code = "size_mismatch"


class OverlapError(Error, ValueError):
    """A destination overlaps itself or its source."""

    code = "overlap"


class ReadOnlyError(Error, ValueError):
    """A destination is read-only."""

    code = "read_only"


class BusyError(Error, BufferError):
    """The memory is mapped."""

    code = "busy"


class OutOfMemoryError(Error, MemoryError):
    """The device or the host has no more memory."""

    code = "out_of_memory"


class OverBudgetError(Error, MemoryError):
    """A limit that was set with `Device.set_limits` would be passed."""

    code = "over_budget"


class ImportRefusedError(Error, ValueError):
    """The device cannot share this memory."""

    code = "import_refused"
    refusal: Refusal | None = None
    """What `Device.check_import` says of it."""


class NotFoundError(Error, LookupError):
    """There is no such device, kernel or tensor."""

    code = "not_found"


class MissingFileError(NotFoundError, FileNotFoundError):
    """There is no such file."""

    errno = errno.ENOENT


class UnsupportedError(Error, NotImplementedError):
    """The device or the file format cannot do this."""

    code = "unsupported"


class DLPackError(Error, BufferError):
    """A tensor cannot be exported or imported as asked."""

    code = "unsupported"


class FileError(Error, OSError):
    """Reading or writing a file failed. It has its `errno`, and is also that one's class, such as `PermissionError`."""

    code = "io"


class BadFormatError(Error, ValueError):
    """A file is not what it claims to be."""

    code = "bad_format"


class DriverError(Error, RuntimeError):
    """The driver reported a failure."""

    code = "driver"


class MisuseError(Error, RuntimeError):
    """The program broke a rule, or one of its host functions raised."""

    code = "misuse"


class ClosedError(MisuseError, ValueError):
    """The object was used after `close`."""


class ForkedError(Error, RuntimeError):
    """The object, or its driver, was inherited across a fork."""

    code = "forked"


class CancelledError(Error, RuntimeError):
    """A Request was cancelled before it could finish."""

    code = "cancelled"


class RequestTimeoutError(Error, TimeoutError):
    """A Request has not finished in time, and goes on."""

    code = "busy"


IO_STATUS = 12

# By mfy_status. The negative ones are the extension's own.
_BY_STATUS: dict[int, type[Error]] = {
    -2: DLPackError,
    -1: ClosedError,
    1: InvalidArgumentError,
    2: OutOfRangeError,
    3: SizeMismatchError,
    4: OverlapError,
    5: ReadOnlyError,
    6: BusyError,
    7: OutOfMemoryError,
    8: OverBudgetError,
    9: ImportRefusedError,
    10: NotFoundError,
    11: UnsupportedError,
    IO_STATUS: FileError,
    13: BadFormatError,
    14: DriverError,
    15: MisuseError,
    16: ForkedError,
    17: CancelledError,
}


def _class_for(status: int) -> type[Error]:
    return _BY_STATUS.get(status, Error)


@functools.cache
def _class_with_errno(status: int, number: int) -> type[Any]:
    """It is also the built-in class of that errno."""

    def reduce(error: OSError) -> tuple[Any, ...]:
        return error_for, (status, error.args[0], number), error.__dict__

    kind = MissingFileError if _class_for(status) is NotFoundError else _class_for(status)
    built_in = type(OSError(number, ""))
    bases = (kind,) if issubclass(kind, built_in) else (kind, built_in)
    members = {"__module__": "memferry", "__doc__": kind.__doc__, "__reduce__": reduce, "errno": number}
    return type(kind.__name__, bases, members)


def error_for(status: int, message: str, number: int) -> Error:
    """The extension calls this for each failure of the library. `number` is the errno behind it, or 0."""
    kind = _class_for(status)
    if number != 0 and not issubclass(kind, MemoryError):
        kind = _class_with_errno(status, number)
    return kind(message)
