"""The blocks of a paged cache, between PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import torch

from .. import _torch_tensors
from .._arguments import instance
from .._copy import listed
from .._records import Transfer
from .._sides import about
from ._moving import to
from ._places import cards_among, host, place_of
from ._tensors import resolved

Layers: TypeAlias = torch.Tensor | Sequence[torch.Tensor]


def _layers(what: str, given: Layers, writes: bool) -> list[torch.Tensor]:
    layers = [given] if isinstance(given, torch.Tensor) else list(listed(what, given))
    for index, layer in enumerate(layers):
        with about(f"{what}: " if layer is given else f"layer {index} of {what}: "):
            if writes:
                _torch_tensors.check(instance("it", layer, torch.Tensor))
            else:
                layers[index] = resolved(layer)
    return layers


def copy_blocks(
    source: Layers,
    destination: Layers,
    source_indices: object = None,
    destination_indices: object = None,
    axis: int = 0,
    *,
    non_blocking: bool = False,
    convert: bool = False,
) -> Transfer:
    """`destination[destination_indices] = source[source_indices]` along `axis`, for all the layers in one batch.

    It is `Stream.copy_blocks` on PyTorch's current stream. As `copy_` does, it waits if a side is on the host, unless
    that is pinned and you pass `non_blocking`.
    """
    given = source, destination
    layers = _layers("the source", source, writes=False), _layers("the destination", destination, writes=True)
    everything = layers[0] + layers[1]
    streams = [place.stream() for place in cards_among(everything) or [host()]]
    sides = [[place_of(layer).side(layer) for layer in side] for side in layers]
    stream, *others = streams
    indices = [
        to(each, "cpu") if isinstance(each, torch.Tensor) else each for each in (source_indices, destination_indices)
    ]
    on_cards = [place_of(layer).is_card for layer in everything]
    for other in others:
        stream.wait(other.record())
    moved = stream.copy_blocks(
        *(side[0] if isinstance(each, torch.Tensor) else side for each, side in zip(given, sides, strict=True)),
        *indices,
        axis=axis,
        non_blocking=all(on_cards) or (non_blocking and any(on_cards)),
        convert=convert,
    )
    for other in others:
        other.wait(stream.record())
    return moved
