"""Kernels and host functions."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _arguments, _native, _sides
from ._arrays import array_at
from ._context import Context
from ._elements import Element, element_of
from ._errors import InvalidArgumentError, UnsupportedError, WrongTypeError
from ._native import Stream as Queue
from ._view import View

_BUFFER, _CONST_BUFFER, _VALUE, _LOCAL = 1, 2, 3, 4  # mfy_argument_kind


class LocalMemory(NamedTuple):
    """A kernel's argument: a `__local` pointer on OpenCL, and dynamic shared memory on CUDA and HIP."""

    bytes: int


class Kernel:
    """A kernel in any of four forms, of which each device takes its own. It belongs to no device.

    Args:
        name: Of the `__kernel`, or of the `extern "C" __global__` function.
        opencl: OpenCL C source.
        opencl_options: For its compiler.
        cuda: PTX, or the bytes of a cubin or fatbin.
        hip: HIP source, or the bytes of a code object.
        hip_options: For hiprtc.
        host: For "host" and "sim". It is called once a launch as `host(grid, *arguments)`, under the rules of
            `Stream.call`, with the grid as a tuple and each tensor as a NumPy array over its memory.
    """

    __slots__ = ("_handle", "_host", "_name")

    def __init__(
        self,
        name: str,
        *,
        opencl: str | None = None,
        opencl_options: str = "",
        cuda: str | bytes | None = None,
        hip: str | bytes | None = None,
        hip_options: str = "",
        host: Callable[..., object] | None = None,
    ) -> None:
        self._name = _arguments.c_text("the name of a kernel", name)
        if not (opencl or cuda or hip or host is not None):
            raise InvalidArgumentError(f"kernel {name!r} has no form; give opencl, cuda, hip or host")
        self._host = None if host is None else checked_function("host", host)
        self._handle = None
        if opencl or cuda or hip:
            self._handle = _native.create_kernel(
                self._name,
                _arguments.c_text("opencl", opencl or ""),
                _arguments.c_text("opencl_options", opencl_options),
                cuda if isinstance(cuda, bytes) else _arguments.c_text("cuda", cuda or ""),
                hip if isinstance(hip, bytes) else _arguments.c_text("hip", hip or ""),
                _arguments.c_text("hip_options", hip_options),
            )

    @property
    def name(self) -> str:
        """The name that it was given."""
        return self._name.decode()

    def __repr__(self) -> str:
        return f"<Kernel {self.name!r}>"

    def _form_for(self, context: Context) -> _native.Kernel | Callable[..., object]:
        if self._host is not None and context.backend.runs_host_kernels:
            return self._host
        if self._handle is None:
            raise UnsupportedError(f"kernel {self.name!r} has only a host form, which {context.info.name} cannot run")
        return self._handle


def checked_function(what: str, function: Callable[..., object]) -> Callable[..., object]:
    if not callable(function):
        raise WrongTypeError(f"{what} must be callable, not {_arguments.kind_of(function)}")
    return function


def guarded(function: Callable[[int], object]) -> Callable[[int], str | None]:
    """As the extension runs it. There is no caller to raise to, so the traceback becomes the stream's failure."""

    def run(arguments: int) -> str | None:
        try:
            function(arguments)
        except KeyboardInterrupt:  # the extension raises it in the call that was running the stream's work
            raise
        except BaseException as error:
            return "a host function raised:\n" + "".join(traceback.format_exception(error)).rstrip()
        return None

    return run


def _typed(kind: int, element: Element) -> int:
    """As MFY_ARGUMENT_OF. A record or a vector passes for any type."""
    return kind | (element.code & 0xFFFF) << 8 if element.is_number and element.code >> 16 == 1 else kind


def _lowered(index: int, argument: object) -> tuple[int, object]:
    """Its kind, and what the extension takes for it."""
    if isinstance(argument, View):
        if not argument.is_dense():
            raise InvalidArgumentError(
                f"argument {index} has gaps or is not row-major, and a kernel gets only an address; copy it with "
                "upload, or pass the whole tensor (the .T of a column-major one) with offsets and strides as values"
            )
        return _typed(_CONST_BUFFER if argument.read_only else _BUFFER, argument._element), argument._handle
    if isinstance(argument, LocalMemory):
        return _LOCAL, _arguments.count("the size of local memory", argument.bytes)
    if isinstance(argument, bytes):
        return _VALUE, bytes(argument)
    if isinstance(argument, np.generic) and not argument.dtype.hasobject:
        return _typed(_VALUE, element_of(argument.dtype)), argument.tobytes()
    raise WrongTypeError(
        f"argument {index} is of type {_arguments.kind_of(argument)}; a kernel takes a Tensor, LocalMemory, bytes, "
        "or a NumPy scalar of its parameter's type, such as numpy.uint32(n)"
    )


def _host_binder(argument: Any) -> Callable[[int], object]:
    """From the argument's address when the kernel runs to what its host form is given."""
    if isinstance(argument, LocalMemory):
        return lambda _: np.empty(argument.bytes, np.uint8)
    if not isinstance(argument, View):
        value = argument.copy() if isinstance(argument, np.void) else argument  # a record may be a view of an array
        return lambda _: value
    if argument._element.packed:
        raise UnsupportedError(f"a host form cannot take {argument.dtype}, which is smaller than a byte")
    facts = argument._layout, argument.dtype, argument.read_only, argument._handle
    return lambda address: array_at(address, *facts)


def _is_foreign(argument: object) -> bool:
    return not isinstance(argument, View | np.generic | np.ndarray) and _sides.is_array(argument)


def _held(context: Context, queue: Queue, argument: object) -> object:
    if not _is_foreign(argument):
        return argument._as_it_is() if isinstance(argument, View) else argument
    return _sides.Sides(context, queue, whole=False).view("an argument", argument, writes=False)


def launch(
    context: Context,
    queue: Queue,
    kernel: Kernel,
    grid: _arguments.Shape,
    group: _arguments.Shape | None,
    arguments: tuple[object, ...],
) -> None:
    form = _arguments.instance("the kernel", kernel, Kernel)._form_for(context)
    size = _arguments.lengths("the grid", grid)
    groups = () if group is None else _arguments.lengths("the group", group)
    if not 1 <= len(size) <= 3 or len(groups) not in (0, len(size)):
        raise InvalidArgumentError(f"a grid has 1 to 3 axes, and its group as many; these are {size} and {groups}")
    waits = any(map(_is_foreign, arguments))  # their library would not know to
    arguments = tuple(_held(context, queue, each) for each in arguments)
    lowered = [_lowered(index, argument) for index, argument in enumerate(arguments)]
    if isinstance(form, _native.Kernel):
        handle = form
    else:
        binders = [_host_binder(argument) for argument in arguments]
        run = guarded(lambda at: form(size, *(b(_native.host_argument_address(at, i)) for i, b in enumerate(binders))))
        handle = _native.create_host_kernel(kernel._name, run, bytes(kind & 0xFF for kind, _ in lowered))
    _native.launch(queue, handle, size, groups, tuple(lowered))
    for argument in arguments:
        if isinstance(argument, View) and argument._origin is not None and not argument.read_only:
            argument._note_write()
    if waits:
        _native.sync(queue)
