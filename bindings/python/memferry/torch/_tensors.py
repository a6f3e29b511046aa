"""What this package asks about one of PyTorch's tensors."""

from __future__ import annotations

import functools
from collections.abc import Hashable

import torch

from .. import _torch_tensors
from .._arguments import kind_of
from .._elements import Element, element_of
from .._errors import UnsupportedError, WrongTypeError

TYPES = {str(each).removeprefix("torch."): each for each in vars(torch).values() if type(each) is torch.dtype}

_PLAIN_CLASSES = frozenset((torch.Tensor, torch.nn.Parameter))
_FLOATS = frozenset((torch.float64, torch.float32, torch.float16, torch.bfloat16))


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its values are the bytes of its memory, and its class adds nothing to them."""
    return (
        type(tensor) in _PLAIN_CLASSES
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized or tensor.is_neg() or tensor.is_conj())
    )


def resolved(tensor: object) -> torch.Tensor:
    """Its values in memory, which is its own unless it is lazily negated or conjugated. Refuses one that has none."""
    if not isinstance(tensor, torch.Tensor):
        raise WrongTypeError(f"it must be a torch.Tensor, not {kind_of(tensor)}")
    plain = tensor.detach().resolve_conj().resolve_neg() if tensor.is_conj() or tensor.is_neg() else tensor
    _torch_tensors.check(plain)
    return plain


@functools.cache
def element_for(dtype: torch.dtype) -> Element:
    return element_of(dtype)


@functools.cache
def is_carried(source: torch.dtype, destination: torch.dtype) -> bool:
    """Whether the library copies the one type to the other. PyTorch does the other conversions."""
    if source != destination:
        return destination in _FLOATS and (source in _FLOATS or source == torch.uint8)
    try:
        element_for(source)
    except UnsupportedError:
        return False
    return True


def checked_type(dtype: object) -> torch.dtype | None:
    if dtype is not None and not isinstance(dtype, torch.dtype):
        raise WrongTypeError(f"dtype must be a torch.dtype, not {kind_of(dtype)}")
    return dtype


def type_among_many(own: torch.dtype, wanted: torch.dtype | None) -> torch.dtype:
    """A `dtype` for many tensors is for their floats: indices, masks and quantised weights stay as they are."""
    return wanted if wanted is not None and (own in _FLOATS or (own.is_complex and wanted.is_complex)) else own


def dense_strides(tensor: torch.Tensor) -> tuple[int, ...]:
    """Those of a copy that keeps the order of its axes, as `empty_like` does."""
    return tuple((tensor if tensor.is_contiguous() else torch.empty_like(tensor, device="meta")).stride())


def identity(tensor: torch.Tensor) -> Hashable:
    """Is equal for tied tensors: the same elements of the same memory."""
    if not (is_plain(tensor) and tensor.numel()):
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
