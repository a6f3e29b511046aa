"""Loading into a module's own tensors."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import torch

from .._arguments import instance
from .._file_options import Path
from .._sides import about
from ._checkpoint import Read
from ._formats import open_checkpoint
from ._loading import read_together
from ._matching import Matching, Rename
from ._members import members_of, with_gradients
from ._meta import compute_unsaved_buffers, refuse_unfilled, storage_for
from ._mover import Mover
from ._moving import move_members
from ._places import DeviceLike, host, place_for, place_of
from ._ranks import Group, Ranks
from ._shards import Shards, is_distributed
from ._tensors import identity, is_plain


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
        checkpoint = open_checkpoint(path, variant)
        matching = Matching(instance("the module", module, torch.nn.Module), checkpoint, rename)
        if strict:
            matching.check(True, "Pass rename= to map or skip names, or strict=False")
        unfilled = compute_unsaved_buffers(module, matching)
        refuse_unfilled(unfilled if strict else [])
    fresh: dict[Hashable, torch.Tensor] = {}  # for those on meta, or elsewhere than `place`
    computed: dict[str, torch.Tensor] = {}

    def reads() -> list[Read]:
        wanted, shards, local = [], Shards(), dict[int, torch.Tensor]()
        for stored, tensor, name in matching.direct:
            moves = tensor.is_meta or (place is not None and is_plain(tensor) and place_of(tensor) is not place)
            if moves and identity(tensor) not in fresh:
                fresh[identity(tensor)] = storage_for(tensor, place)
            into = fresh[identity(tensor)] if moves else tensor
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
    replaced = [(member, fresh.get(identity(member.tensor))) for member in matching.members] if fresh else []
    for member, tensor in replaced:
        if tensor is not None:
            member.put(tensor) if member.tensor.is_meta else member.move_to(tensor.detach())
    if place:
        move_members([each for each in with_gradients(members_of(module)) if is_plain(each.tensor)], Mover(place))
    keys = IncompatibleKeys(matching.missing + unfilled, matching.unexpected)
    if computed:
        module.load_state_dict(computed, strict=False)
    else:
        module.apply(lambda each: [hook(each, keys) for hook in each._load_state_dict_post_hooks.values()])
    return keys
