"""What DLPack does not say of a PyTorch tensor. PyTorch is never imported here."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import os
import sys
from typing import Any, Protocol

from ._arguments import kind_of
from ._errors import DLPackError


class DType(Protocol):
    """A `torch.dtype`."""

    @property
    def is_floating_point(self) -> bool: ...


class Device(Protocol):
    """A `torch.device`."""

    @property
    def type(self) -> str: ...


@functools.cache
def load_its_hip_runtime() -> None:
    """PyTorch's ROCm build brings a runtime, and would load it beside the system's if it were imported later."""
    package = None if "torch" in sys.modules else importlib.util.find_spec("torch")
    for folder in (package and package.submodule_search_locations) or ():
        with contextlib.suppress(OSError):
            ctypes.CDLL(os.path.join(folder, "lib", "libamdhip64.so"))


def name_of_type(given: object) -> str | None:
    torch = sys.modules.get("torch")
    return str(given).removeprefix("torch.") if torch and isinstance(given, torch.dtype) else None


def name_of_device(given: object) -> str | None:
    torch = sys.modules.get("torch")
    if not (torch and isinstance(given, torch.device)):
        return None
    if given.type == "cpu":
        return "cpu"
    if given.type != "cuda":
        return str(given)
    index = torch.cuda.current_device() if given.index is None and torch.cuda.is_available() else given.index
    return f"{'hip' if torch.version.hip else 'cuda'}:{index or 0}"  # its ROCm build calls AMD's cards "cuda"


def is_tensor(given: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.Tensor)


def _stands_for_others(kind: Any) -> bool:
    return kind.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__


def _obstacle(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if _stands_for_others(type(tensor)):
        return f"is a {kind_of(tensor)}, which stands for other tensors; pass a plain one, such as its to_local()"
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        return "is sparse, quantized or nested; pass a dense one"
    if tensor.is_neg():
        return "is negated only when it is read; pass its resolve_neg()"
    if tensor.is_conj():
        return "is conjugated only when it is read; pass its resolve_conj()"
    try:
        address, size = tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
    except RuntimeError:  # as inside torch.vmap
        return "has no memory of its own"
    last = tensor.storage_offset() + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    if tensor.is_meta or (tensor.numel() and (address == 0 or (last + 1) * tensor.element_size() > size)):
        return "has no memory: it is a meta tensor, or its storage has been freed"
    return None


def check(given: object) -> None:
    """PyTorch exports these as if their values lay at some address."""
    if is_tensor(given) and (obstacle := _obstacle(given)):
        raise DLPackError(f"the PyTorch tensor {obstacle}")


def exportable(given: Any) -> Any:
    """The same memory and version, with no gradient. Their own tensor may be given other memory meanwhile."""
    return given.detach() if is_tensor(given) else given


def origin_of(given: object) -> object:
    """What a tensor over the memory of `given` must tell of its writes."""
    return given if is_tensor(given) else None


def note_write(tensor: object) -> None:
    """So that autograd refuses a gradient that needs the old values."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)


def producer_of(kind: Any) -> tuple[object, object] | None:
    """A class's exchange table if that tells enough, and PyTorch if it is one of its tensors."""
    torch = sys.modules.get("torch")
    if torch and issubclass(kind, torch.Tensor):
        return None if _stands_for_others(kind) else (kind.__dlpack_c_exchange_api__, torch)
    return kind.__dlpack_c_exchange_api__, None


def check_export(strides: tuple[int, ...]) -> None:
    """PyTorch 2.13 aborts on a negative stride."""
    if min(strides, default=0) < 0:
        raise DLPackError("PyTorch has no negative strides; pass copy=True")


def on_its_device(given: Any) -> contextlib.AbstractContextManager[Any]:
    """PyTorch exports a CUDA tensor only from its current device."""
    return sys.modules["torch"].cuda.device(given.device) if is_tensor(given) else contextlib.nullcontext()
