"""The parameters and buffers of a module, as things that can be replaced."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch

from ._trees import Path


class Member(NamedTuple):
    """A tied tensor is a member under each of its names."""

    owner: torch.nn.Module
    name: str
    tensor: torch.Tensor
    is_parameter: bool
    path: Path
    """Its one key is the name that a state_dict has."""

    def put(self, tensor: torch.Tensor) -> None:
        """Another object takes its place."""
        (self.owner._parameters if self.is_parameter else self.owner._buffers)[self.name] = tensor

    def move_to(self, tensor: torch.Tensor) -> None:
        """As `Module.to` does it: a parameter stays the object that an optimizer knows."""
        if self.is_parameter:
            self.tensor.data = tensor
        else:
            self.put(tensor)


def members_of(root: torch.nn.Module, enters: Callable[[torch.nn.Module], bool] | None = None) -> list[Member]:
    """Of it and of its submodules, but for those that `enters` refuses, and theirs."""
    found, seen, new = [], set(), tuple.__new__  # which takes a third of the time of Member()

    def add(module: torch.nn.Module, prefix: str) -> None:
        seen.add(id(module))
        if enters and not enters(module):
            return
        for name, tensor in module._parameters.items():
            if tensor is not None:
                found.append(new(Member, (module, name, tensor, True, (prefix + name,))))
        for name, tensor in module._buffers.items():
            if tensor is not None:
                found.append(new(Member, (module, name, tensor, False, (prefix + name,))))
        for name, child in module._modules.items():
            if child is not None and id(child) not in seen:
                add(child, f"{prefix}{name}.")

    add(root, "")
    return found


def with_gradients(members: list[Member]) -> list[Member]:
    """For `move_to`, since they go where their parameters do."""
    return members + [
        member._replace(path=(*member.path, "grad"), tensor=member.tensor.grad)
        for member in members
        if member.is_parameter and member.tensor.grad is not None
    ]


def like_member(old: torch.Tensor, data: torch.Tensor, requires_grad: bool) -> torch.Tensor:
    """`data` as a parameter if `old` is one, with the attributes that a framework has given that."""
    if not isinstance(old, torch.nn.Parameter):
        return data
    if type(data) is not torch.Tensor:
        return torch.nn.Parameter(data, requires_grad)
    made = torch.Tensor._make_subclass(type(old), data, requires_grad)
    vars(made).update(vars(old))
    return made
