"""Which stored tensor is for which of a module's."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence

import torch

from .._arguments import kind_of
from .._errors import InvalidArgumentError, SizeMismatchError, WrongTypeError
from ._checkpoint import Checkpoint, Stored
from ._members import members_of
from ._tensors import identity

Rename = Callable[[str], str | None] | Mapping[str, str | None] | None

_MOST_SHOWN = 8


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_SHOWN} more" if len(names) > _MOST_SHOWN else ""
    return ", ".join(map(repr, names[:_MOST_SHOWN])) + more


def _renamed(names: Sequence[str], rename: Rename) -> dict[str, str]:
    """The file's names, by the module's."""
    if not (rename is None or isinstance(rename, Mapping) or callable(rename)):
        raise WrongTypeError(f"rename must be a function or a dict, not {kind_of(rename)}")
    found: dict[str, str] = {}
    for name in names:
        new = name if rename is None else rename.get(name, name) if isinstance(rename, Mapping) else rename(name)
        if not isinstance(new, str | None):
            raise WrongTypeError(f"rename must give a name or None, and gives {kind_of(new)} for {name!r}")
        if new is not None and found.setdefault(new, name) != name:
            raise InvalidArgumentError(f"rename gives {new!r} for both {found[new]!r} and {name!r}")
    return found


class Matching:
    """It changes nothing.

    Attributes:
        direct: Each stored tensor with the parameter or buffer that it is for, and its name. Tied ones are one object.
        indirect: By name, those for entries that the module's `state_dict` computes, which only it can take back.
        missing: The module's names that the file has no tensor for, under that name or a tied one.
        unexpected: The file's names, renamed, that the module has no tensor for.
        saved: The ids of all that the module's `state_dict` has.
    """

    def __init__(self, module: torch.nn.Module, checkpoint: Checkpoint, rename: Rename) -> None:
        self._path = checkpoint.path
        wanted = module.state_dict(keep_vars=True)
        self.members = members_of(module)  # only now, as that has made a module of FSDP's put its shards back
        offered, own = _renamed(checkpoint.names, rename), {id(member.tensor) for member in self.members}
        self.saved = {id(each) for each in wanted.values()}
        self.indirect: dict[str, Stored] = {}
        self.unexpected = [name for name in offered if name not in wanted]
        tied: dict[Hashable, torch.Tensor] = {}
        direct: dict[tuple[str, int], tuple[Stored, torch.Tensor, str]] = {}
        for name, tensor in wanted.items():
            if name not in offered:
                continue
            stored = checkpoint.find(offered[name])
            has_shape = isinstance(tensor, torch.Tensor) and not torch.nn.parameter.is_lazy(tensor)
            if has_shape and tuple(tensor.shape) != stored.shape:
                raise SizeMismatchError(
                    f"{name!r} has shape {tuple(tensor.shape)} in the module, and {stored.shape} in {self._path!r}"
                )
            if has_shape and id(tensor) in own:
                tensor = tied.setdefault(identity(tensor), tensor)
                direct.setdefault((stored.key, id(tensor)), (stored, tensor, name))
            else:
                self.indirect[name] = stored
        self.direct = list(direct.values())
        absent = [
            name
            for name, each in wanted.items()
            if name not in offered and not (isinstance(each, torch.Tensor) and identity(each) in tied)
        ]
        # Files from before batch norms counted their batches lack this, and PyTorch lets that pass too.
        self.missing = [name for name in absent if name.rpartition(".")[2] != "num_batches_tracked"]
        self.absent_counters = {id(wanted[name]) for name in set(absent) - set(self.missing)}

    def check(self, unexpected_too: bool, remedy: str) -> None:
        faults = [f"lacks {_listed(self.missing)}"] if self.missing else []
        if unexpected_too and self.unexpected:
            faults.append(f"has {_listed(self.unexpected)}, which the module lacks")
        if faults:
            raise InvalidArgumentError(f"{self._path!r} {'; and it '.join(faults)}. {remedy}")
