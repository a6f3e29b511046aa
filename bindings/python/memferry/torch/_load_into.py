"""Loading into a module's own tensors."""

from __future__ import annotations

from typing import NamedTuple

import torch

from .._arguments import instance
from .._file_options import Path
from .._sides import about
from ._checkpoint import Read
from ._formats import open_checkpoint
from ._loading import read_together
from ._matching import Matching, Rename
from ._members import members_of
from ._meta import compute_unsaved_buffers, storage_for
from ._mover import Mover
from ._moving import move_members
from ._places import DeviceLike, host, place_for
from ._ranks import Group, Ranks
from ._shards import Shards, is_distributed
from ._tensors import is_plain


class IncompatibleKeys(NamedTuple):
    """What `load_into` returns, as `load_state_dict` does."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def load_into(
    module: torch.nn.Module,
    path: Path,
    strict: bool = True,
    rename: Rename = None,
    device: DeviceLike | None = None,
    *,
    variant: str | None = None,
    group: Group | None = None,
) -> IncompatibleKeys:
    """Reads a checkpoint straight into a module's parameters and buffers, and converts to the type of each.

    Names and shapes are checked before anything changes. Tied weights stay tied, and the file needs only one of their
    names. A DTensor gets only its own shard.

    Args:
        path: Whatever `load_file` takes, as do `variant` and `group`.
        strict: Whether a name that only the file has, or only the module, is an error. Otherwise they are returned.
        rename: A function or a dict that gives the module's name for one of the file's, or None to skip it.
        device: Where the module is afterwards. By default its tensors stay where they are, and those on `meta` get
            their storage on the CPU.
    """
    ranks = Ranks(group)
    with ranks.together():
        ranks.place = place = None if device is None else place_for(device)
        members = members_of(instance("the module", module, torch.nn.Module))
        checkpoint = open_checkpoint(path, variant)
        matching = Matching(module, members, checkpoint, rename)
        if strict:
            matching.check(True, "Pass rename= to map or skip names, or strict=False")
    fresh: dict[int, torch.Tensor] = {}  # by the id of the tensor on meta
    computed: dict[str, torch.Tensor] = {}

    def reads() -> list[Read]:
        wanted, shards, local = [], Shards(), dict[int, torch.Tensor]()
        for stored, tensor, name in matching.direct:
            if tensor.is_meta and id(tensor) not in fresh:
                fresh[id(tensor)] = storage_for(tensor, place)
            into = fresh.get(id(tensor), tensor)
            if not is_distributed(into):
                wanted.append(Read(stored, into))
                continue
            with about(f"{name!r}: "), torch.no_grad():
                part, shard = shards.part_of(into), local.setdefault(id(into), into.to_local())
            torch.autograd.graph.increment_version(into)
            wanted += [Read(stored, shard, part)] if shard.numel() else []
        for name, stored in matching.indirect.items():
            computed[name] = host().empty(stored.shape, stored.dtype)
            wanted.append(Read(stored, computed[name]))
        return wanted

    read_together(checkpoint, reads, ranks)
    compute_unsaved_buffers(module, members, matching)
    for member in members:
        if id(member.tensor) in fresh:
            member.put(fresh[id(member.tensor)])
    if computed:
        module.load_state_dict(computed, strict=False)
    if place:
        move_members([member for member in members_of(module) if is_plain(member.tensor)], Mover(place))
    return IncompatibleKeys(matching.missing, matching.unexpected)
