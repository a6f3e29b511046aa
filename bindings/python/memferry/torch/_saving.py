"""Saving PyTorch's tensors, and states that hold them."""

from __future__ import annotations

from collections.abc import Mapping

import torch

from .. import _saving
from .._arguments import kind_of
from .._errors import InvalidArgumentError, WrongTypeError
from .._file_options import Path
from .._request import Request
from .._sides import about
from .._stream import Stream
from ._places import cards_among, host, place_of
from ._state import METADATA_KEY, flattened
from ._tensors import resolved


def _ordered(tensors: Mapping[str, torch.Tensor]) -> tuple[dict[str, object], Stream]:
    """What the library takes for each, and a stream of the save's own that follows the current one of each card."""
    sides = {}
    for name, tensor in tensors.items():
        with about(f"tensor {name!r}: "):
            place = place_of(tensor)
            sides[name] = place.side(tensor, keep=True) if place.is_reached else tensor.cpu()
    cards = cards_among(list(tensors.values()))
    stream = (cards[0] if cards else host()).engine.stream()
    for card in cards:
        stream.wait(card.stream().record())
    return sides, stream


def save_file(
    tensors: Mapping[str, torch.Tensor],
    filename: Path,
    metadata: Mapping[str, str] | None = None,
    max_shard_bytes: int | None = None,
    *,
    durable: bool = True,
) -> None:
    """As `safetensors.torch.save_file`, but the tensors may have any strides and share memory.

    The file is replaced atomically. The options are as in `memferry.save`.
    """
    if not isinstance(tensors, Mapping):
        raise WrongTypeError(f"the tensors must be a mapping by name, such as a state_dict(), not {kind_of(tensors)}")
    plain = {}
    for name, tensor in tensors.items():
        with about(f"tensor {name!r}: "):
            plain[name] = resolved(tensor)
    sides, stream = _ordered(plain)
    _saving.save(filename, sides, metadata=metadata, max_shard_bytes=max_shard_bytes, durable=durable, stream=stream)


def start_save(
    state: object,
    path: Path,
    *,
    metadata: Mapping[str, str] | None = None,
    max_shard_bytes: int | None = None,
    snapshot_bytes: int | None = None,
    wait_for_snapshot: bool = True,
    durable: bool = True,
) -> Request:
    """Saves a nested state in the background, with no pickle, for `load_state`. It may be changed once this returns.

    The file is safetensors, and names each tensor by its path, such as "model.lm_head.weight". Tied tensors are stored
    once. The options and the Request are as in `memferry.start_save`.
    """
    if metadata is not None and not isinstance(metadata, Mapping):
        raise WrongTypeError(f"metadata must be a mapping of text to text, not {kind_of(metadata)}")
    if METADATA_KEY in (metadata or ()):
        raise InvalidArgumentError(f"the metadata's key {METADATA_KEY!r} is taken: it holds the state's nesting")
    names, nesting = flattened(state)
    sides, stream = _ordered(names.tensors)
    request = _saving.start_save(
        path,
        sides,
        metadata={**(metadata or {}), METADATA_KEY: nesting},
        max_shard_bytes=max_shard_bytes,
        snapshot_bytes=snapshot_bytes,
        wait_for_snapshot=wait_for_snapshot,
        durable=durable,
        stream=stream,
    )
    return _saving.going_on_alone(request)
