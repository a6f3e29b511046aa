"""Which part of a whole tensor this rank's shard of a DTensor is."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np
import torch

from .._errors import UnsupportedError
from ._checkpoint import Part


def is_distributed(tensor: torch.Tensor) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


class Shards:
    """PyTorch is asked how it would deal out the indices of an axis, which takes no communication. So uneven, nested
    and interleaved shards need no rules here."""

    def __init__(self) -> None:
        self._runs = functools.cache(self._dealt)

    def part_of(self, tensor: Any) -> Part:
        if any(placement.is_partial() for placement in tensor.placements):
            raise UnsupportedError("it is a DTensor of partial values; redistribute it first")
        mesh, placements = tensor.device_mesh, tuple(tensor.placements)
        return tuple(self._runs(mesh, placements, axis, length) for axis, length in enumerate(tensor.shape))

    @staticmethod
    def _dealt(mesh: Any, placements: tuple[Any, ...], axis: int, length: int) -> tuple[slice, ...]:
        module = sys.modules["torch.distributed.tensor"]
        along = [each if getattr(each, "dim", None) == axis else module.Replicate() for each in placements]
        if all(each.is_replicate() for each in along):
            return (slice(0, length),)
        every = torch.arange(length, device="cpu").view(*[1] * axis, length)
        own = module.distribute_tensor(every, mesh, along, src_data_rank=None).to_local().flatten().cpu().numpy()
        runs = np.split(own, np.flatnonzero(np.diff(own) != 1) + 1)
        return tuple(slice(int(run[0]), int(run[-1]) + 1) for run in runs if run.size) or (slice(0, 0),)
