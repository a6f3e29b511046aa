"""Tensors inside containers, and the paths that lead to them."""

from __future__ import annotations

import collections
import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._errors import InvalidArgumentError

Path = tuple[Any, ...]
Visit = Callable[[Any, Path], Any]

_DEEPEST = 100
_ATOMS = frozenset((type(None), bool, int, float, str, bytes))


def about_path(path: Path) -> str:
    """The start of a message, such as "['optimizer']['state'][0]: "."""
    return "".join(f"[{key!r}]" for key in path) + ": " if path else ""


def name_at(path: Path) -> str:
    """Its name in a file, such as "optimizer.state.0"."""
    return ".".join(map(str, path)).encode(errors="backslashreplace").decode()


def check_depth(path: Path) -> None:
    if len(path) > _DEEPEST:
        raise InvalidArgumentError(f"{about_path(path[:4])}it is nested over {_DEEPEST} deep, or contains itself")


def rebuilt(thing: Any, visit: Visit, path: Path = ()) -> Any:
    """New containers of the same classes, with `visit(item, path)` for each tensor or other object in them.

    What has a `to` of its own counts as an object, unless it is a dict, as transformers' batches are.
    """
    kind = type(thing)
    if kind in _ATOMS:
        return thing
    is_dict = isinstance(thing, dict | collections.UserDict)
    if not is_dict and hasattr(kind, "to"):
        return visit(thing, path)
    check_depth(path)
    if isinstance(thing, Mapping):
        items = {key: rebuilt(item, visit, (*path, key)) for key, item in thing.items()}
        if kind is dict or not is_dict:  # a copy of another class might share its items with the first
            return items
        made: Any = copy.copy(thing)
        for key, item in items.items():
            made[key] = item
        return made
    if isinstance(thing, list | tuple):
        listed = [rebuilt(item, visit, (*path, index)) for index, item in enumerate(thing)]
        return kind(*listed) if hasattr(kind, "_fields") else kind(listed)
    if dataclasses.is_dataclass(kind):
        made = copy.copy(thing)
        for name in (field.name for field in dataclasses.fields(thing) if hasattr(thing, field.name)):
            object.__setattr__(made, name, rebuilt(getattr(thing, name), visit, (*path, name)))  # it may be frozen
        return made
    return visit(thing, path)


def tensors_in(thing: Any) -> list[tuple[Path, torch.Tensor]]:
    found: list[tuple[Path, torch.Tensor]] = []

    def note(item: Any, path: Path) -> Any:
        if isinstance(item, torch.Tensor):
            found.append((path, item))
        return item

    rebuilt(thing, note)
    return found
