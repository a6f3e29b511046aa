"""The driver's handle in another library's stream or event. A bare number is refused, as nothing could check it."""

from __future__ import annotations

import sys
from typing import Any

from ._arguments import kind_of
from ._backends import CUDA, HIP, OPENCL
from ._errors import WrongTypeError


def _is_on_cuda(given: Any) -> bool:
    return getattr(getattr(given, "device", None), "type", None) == "cuda"


def _backend_of(given: Any) -> int:
    """The ROCm builds of PyTorch and CuPy keep CUDA's names for HIP's objects."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(given).__mro__}
    if "torch" in libraries:
        return HIP if sys.modules["torch"].version.hip else CUDA
    return HIP if "cupy" in libraries and sys.modules["cupy"].cuda.runtime.is_hip else CUDA


def stream_handle_of(stream: Any) -> tuple[int, int]:
    """The back end, and its handle."""
    pyopencl = sys.modules.get("pyopencl")
    if pyopencl and isinstance(stream, pyopencl.CommandQueue):
        return OPENCL, int(stream.int_ptr)
    if hasattr(stream, "cuda_stream"):  # PyTorch
        return _backend_of(stream), int(stream.cuda_stream)
    if _is_on_cuda(stream) and hasattr(stream, "native_handle"):  # torch.Stream, which serves any accelerator
        return _backend_of(stream), int(stream.native_handle)
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return _backend_of(stream), int((protocol() if callable(protocol) else protocol)[1])
    if "Stream" in type(stream).__name__ and hasattr(stream, "ptr"):  # CuPy, whose events and memory have a ptr too
        return _backend_of(stream), int(stream.ptr)
    raise WrongTypeError(
        "adopt_stream takes a stream of PyTorch or CuPy, an object with __cuda_stream__, or a PyOpenCL queue, "
        f"not {kind_of(stream)}"
    )


def event_handle_of(event: Any) -> tuple[int, int]:
    """The back end, and its handle. PyTorch's is 0 until the event is recorded."""
    pyopencl = sys.modules.get("pyopencl")
    if pyopencl and isinstance(event, pyopencl.Event):
        return OPENCL, int(event.int_ptr)
    if hasattr(event, "cuda_event"):  # PyTorch
        return _backend_of(event), int(event.cuda_event)
    if _is_on_cuda(event) and hasattr(event, "event_id"):  # torch.Event
        return _backend_of(event), int(event.event_id)
    if type(event).__name__ == "Event" and hasattr(event, "ptr"):  # CuPy
        return _backend_of(event), int(event.ptr)
    raise WrongTypeError(
        f"wait takes an Event, a Request, or an event of PyTorch, CuPy or PyOpenCL, not {kind_of(event)}"
    )
