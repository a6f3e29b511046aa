"""A nested state as named tensors and a JSON text, which a safetensors file holds in its metadata.

The text is {"version": 1, "state": node, "aliases": {name: name}}. A node is null, a boolean, a finite number, a
string, a list of nodes, or an object whose one tag, such as "tuple", says what it is. An alias is the name of a tied
tensor, whose bytes the file has under another name.
"""

from __future__ import annotations

import base64
import collections
import contextlib
import json
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from .._arguments import kind_of
from .._errors import BadFormatError, Error, UnsupportedError
from .._sides import about
from ._tensors import TYPES, identity, resolved
from ._trees import Path, about_path, check_depth, name_at

METADATA_KEY = "memferry.state"
_VERSION = 1

_SEQUENCES: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset, "size": torch.Size}
_MAPPINGS: dict[str, Any] = {"dict": dict, "ordered_dict": collections.OrderedDict, "counter": collections.Counter}
_TAGS = {kind: tag for tag, kind in (_SEQUENCES | _MAPPINGS).items()}


class Names:
    """A name for each tensor, from its path. Tied ones share the first of theirs."""

    def __init__(self) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self.aliases: dict[str, str] = {}
        self.paths: dict[str, Path] = {}
        self._first: dict[Hashable, str] = {}
        self._uses = collections.Counter({"__metadata__": 1})  # which safetensors keeps for itself

    def add(self, tensor: torch.Tensor, path: Path) -> str:
        name = plain = name_at(path)
        while self._uses[name]:
            self._uses[plain] += 1
            name = f"{plain}#{self._uses[plain]}"
        self._uses[name], self.paths[name] = 1, path
        first = self._first.setdefault(identity(tensor), name)
        if first == name:
            self.tensors[name] = tensor
        else:
            self.aliases[name] = first
        return first


def _node(thing: Any, path: Path, names: Names) -> Any:
    kind = type(thing)
    if thing is None or kind in (bool, str, torch.torch_version.TorchVersion) or (kind is int and abs(thing) < 2**63):
        return thing
    if kind is int:
        return {"int": hex(thing)}
    if kind is float:
        return thing if math.isfinite(thing) else {"float": repr(thing)}
    if isinstance(thing, torch.Tensor):
        with about(about_path(path)):
            tensor = resolved(thing)
        order = None if tensor.is_contiguous() else torch.empty_like(tensor, device="meta").dim_order()
        return {"tensor": [names.add(tensor, path), order]}
    check_depth(path)
    if kind is list or _TAGS.get(kind) in _SEQUENCES:
        items = [_node(item, (*path, index), names) for index, item in enumerate(thing)]
        return items if kind is list else {_TAGS[kind]: items}
    if kind in _TAGS or kind is collections.defaultdict:
        if tensor_keys := [key for key in thing if isinstance(key, torch.Tensor)]:
            raise UnsupportedError(f"{about_path(path)}it has {len(tensor_keys)} tensors as keys; save a state_dict()")
        pairs = [[_node(key, path, names), _node(item, (*path, key), names)] for key, item in thing.items()]
        # A module's state_dict carries the versions of its submodules there.
        return {_TAGS.get(kind, "dict"): [pairs, _node(getattr(thing, "_metadata", None), path, names)]}
    if kind is bytes:
        return {"bytes": base64.b64encode(thing).decode()}
    if kind is complex:
        return {"complex": repr(thing)}
    if kind in (torch.dtype, torch.device):
        return {kind.__name__: str(thing).removeprefix("torch.")}
    if (kind is np.ndarray or isinstance(thing, np.generic)) and thing.dtype.kind in "biufc":
        tensor = torch.from_numpy(np.array(thing, thing.dtype.newbyteorder("="), order="C"))
        return {"array" if kind is np.ndarray else "scalar": names.add(tensor, path)}
    remedy = "; save its state_dict()" if hasattr(thing, "state_dict") else ""
    raise UnsupportedError(f"{about_path(path)}a state cannot hold a {kind_of(thing)} without pickle{remedy}")


def flattened(state: object) -> tuple[Names, str]:
    names = Names()
    node = _node(state, (), names)
    return names, json.dumps({"version": _VERSION, "state": node, "aliases": names.aliases}, separators=(",", ":"))


class Nesting:
    """The text of a file, as it is read."""

    def __init__(self, text: str, file: str) -> None:
        self._file = file
        with self._checked():
            whole = json.loads(text)
            if (version := whole["version"]) != _VERSION:
                raise UnsupportedError(f"{file!r} has a state of version {version!r}, which needs a later memferry")
            self._root = whole["state"]
            self.aliases: Mapping[str, str] = {str(alias): str(name) for alias, name in whole["aliases"].items()}

    @contextlib.contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (Error, torch.OutOfMemoryError):
            raise
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise BadFormatError(f"cannot load {self._file!r}: its {METADATA_KEY} is malformed: {error!r}") from None

    def rebuilt(self, tensor: Callable[[str, list[int] | None], torch.Tensor], array: Callable[[str], Any]) -> Any:
        """`tensor` is given a name and the order of its axes in memory, and `array` a name."""

        def thing(node: Any) -> Any:
            if isinstance(node, list):
                return [thing(item) for item in node]
            if not isinstance(node, dict):
                return node
            ((tag, value),) = node.items()
            if tag in _SEQUENCES:
                return _SEQUENCES[tag]([thing(item) for item in value])
            if tag in _MAPPINGS:
                made = _MAPPINGS[tag]({thing(key): thing(item) for key, item in value[0]})
                if value[1] is not None:
                    made._metadata = thing(value[1])
                return made
            return leaves[tag](value)

        leaves: dict[str, Callable[[Any], Any]] = {
            "tensor": lambda value: tensor(*value),
            "array": array,
            "scalar": lambda name: array(name)[()],
            "int": lambda text: int(text, 16),
            "float": float,
            "complex": complex,
            "bytes": base64.b64decode,
            "device": torch.device,
            "dtype": TYPES.__getitem__,
        }
        with self._checked():
            return thing(self._root)
