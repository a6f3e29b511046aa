"""Giving memory and values to what a module has on `meta`."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Sequence

import torch

from .._errors import InvalidArgumentError
from ._matching import Matching
from ._members import Member, like_member, members_of
from ._places import Place, host
from ._shards import is_distributed


def storage_for(tensor: torch.Tensor, place: Place | None) -> torch.Tensor:
    """New memory for a parameter or a buffer, as an object that can take its place."""
    with torch.no_grad():
        if is_distributed(tensor):
            data = torch.empty_like(tensor, device=place.device if place else tensor.device_mesh.device_type)
        else:
            data = (place or host()).empty_like(tensor.detach(), tensor.dtype)
    return like_member(tensor, data, tensor.requires_grad)


def _initialisers(root: torch.nn.Module, member: Member) -> list[Callable[[], object]]:
    """What PyTorch's modules, and then transformers' models, have for giving a module its first values."""
    found = [member.owner.reset_parameters] if hasattr(member.owner, "reset_parameters") else []
    names = member.path[0].split(".")[:-1]
    for depth in range(len(names), -1, -1):
        if initialise := getattr(root.get_submodule(".".join(names[:depth])), "_init_weights", None):
            return [*found, functools.partial(initialise, member.owner)]
    return found


def _compute(unsaved: Sequence[Member], initialise: Callable[[], object]) -> None:
    with torch.inference_mode(False), torch.no_grad(), torch.device("cpu"):
        blanks = [torch.zeros_like(member.tensor, device="cpu") for member in unsaved]
        versions = [blank._version for blank in blanks]
        for member, blank in zip(unsaved, blanks, strict=True):
            member.put(blank)
        try:
            with contextlib.suppress(TypeError):  # a method of that name may be for something else
                initialise()
        finally:
            for member, blank, version in zip(unsaved, blanks, versions, strict=True):
                if member.owner._buffers[member.name] is blank and blank._version == version:
                    member.put(member.tensor)


def compute_unsaved_buffers(root: torch.nn.Module, matching: Matching) -> list[str]:
    """Those that are on `meta` and in no state_dict, such as a rotary embedding's table, are made on the CPU.

    Only a module that is wholly on `meta` is asked, where nothing else can change. Returns the names of all that is
    left there with nothing to fill it.
    """

    def unsaved() -> list[Member]:
        return [each for each in members_of(root) if each.tensor.is_meta and id(each.tensor) not in matching.saved]

    by_owner: dict[torch.nn.Module, list[Member]] = collections.defaultdict(list)
    for member in unsaved():
        by_owner[member.owner] += [] if member.is_parameter else [member]
    for owner, buffers in by_owner.items():
        if buffers and all(each.tensor.is_meta for each in members_of(owner)):
            for initialise in _initialisers(root, buffers[0]):
                if left := [each for each in buffers if owner._buffers[each.name] is each.tensor]:
                    _compute(left, initialise)
    for member in matching.members:
        if member.tensor.is_meta and id(member.tensor) in matching.absent_counters:
            member.put(torch.zeros_like(member.tensor, device="cpu"))
    return [member.path[0] for member in unsaved()]


def refuse_unfilled(names: Sequence[str]) -> None:
    if names:
        raise InvalidArgumentError(
            f"{names[0]!r} is on meta, and neither a state_dict nor its module's reset_parameters gives it values; "
            "make that module outside torch.device('meta')"
        )
