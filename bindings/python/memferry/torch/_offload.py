"""Running a model whose blocks do not fit the device together."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from .. import _arguments
from .._errors import InvalidArgumentError, MisuseError, UnsupportedError, WrongTypeError
from .._file_options import Path
from ._checkpoint import Checkpoint, Read, Reading, Stored
from ._formats import open_checkpoint
from ._matching import Matching, Rename
from ._members import Member, members_of
from ._meta import compute_unsaved_buffers, refuse_unfilled, storage_for
from ._mover import Mover, check_memory
from ._moving import move_members
from ._pinning import pinned_tensor
from ._places import DeviceLike, Place, host, place_for, place_of
from ._slots import Absent, Block, Slots
from ._tensors import identity, is_plain
from ._trees import about_path


def _called_among(modules: Iterable[object]) -> Iterator[torch.nn.Module]:
    """One that has no `forward`, as a ModuleList, stands for its children."""
    for each in modules:
        module = _arguments.instance("each block", each, torch.nn.Module)
        if type(module).forward is torch.nn.Module.forward and "forward" not in vars(module):
            yield from _called_among(module.children())
        else:
            yield module


def _blocks_of(model: torch.nn.Module, given: Iterable[torch.nn.Module], members: Sequence[Member]) -> list[Block]:
    """Each with the parameters that are its alone. One that is used elsewhere too stays on the device."""
    if not isinstance(given, Iterable):
        raise WrongTypeError(f"the blocks must be a list of modules, not {_arguments.kind_of(given)}")
    modules = list(dict.fromkeys(_called_among(given.values() if hasattr(given, "values") else given)))
    inside = set(model.modules())
    for index, module in enumerate(modules):
        if module not in inside:
            raise InvalidArgumentError(f"block {index} is no part of the model")
        if hasattr(module.forward, "offloads"):
            raise MisuseError(f"block {index} is offloaded already")
    chosen = set(modules)
    inner = [members_of(module, lambda each, top=module: each is top or each not in chosen) for module in modules]  # type: ignore[misc]
    users = collections.Counter(
        key
        for some in (*inner, members_of(model, lambda each: each not in chosen))
        for key in {identity(member.tensor) for member in some}
    )
    named = {(id(member.owner), member.name): member for member in members}
    blocks = [
        Block(module, [named[id(m.owner), m.name] for m in some if m.is_parameter and users[identity(m.tensor)] == 1])
        for module, some in zip(modules, inner, strict=True)
    ]
    return [block for block in blocks if block.nbytes]


def _keep_in_memory(block: Block, place: Place) -> None:
    """Its parameters move into one run of host memory, from which a slot is filled by one copy."""
    try:
        memory = pinned_tensor(place.engine, (block.nbytes,), torch.uint8)
    except MemoryError:
        memory = host().empty((block.nbytes,), torch.uint8)
    weights = block.weights_in(memory)
    for source, destination in zip(block.weights, weights, strict=True):
        origin = place_of(source)
        origin.stream().copy(origin.side(source), destination)
    for member, weight in block.by_member(weights):
        member.move_to(weight)
    block.rest_as([member.tensor for member in block.members])
    block.start_fill = lambda slot, _: Reading([place.stream().start_copy(memory, place.side(slot, keep=True))])


def _from_memory(
    model: torch.nn.Module, blocks: Sequence[Block], rest: Sequence[Member], place: Place, undo: contextlib.ExitStack
) -> None:
    check_memory((member.path, member.tensor) for member in members_of(model))
    homes = {(id(member.owner), member.name): place_of(member.tensor) for member in members_of(model)}
    streamed = {id(member.tensor) for block in blocks for member in block.members}

    @torch.inference_mode(torch.is_inference_mode_enabled())  # type: ignore[untyped-decorator]
    def move_back() -> None:
        groups = collections.defaultdict(list)
        for member in members_of(model):
            if home := homes.get((id(member.owner), member.name)):
                groups[home, id(member.tensor) in streamed].append(member)
        for (home, is_streamed), members in groups.items():
            move_members(members, Mover(home, copies=is_streamed))

    undo.callback(move_back)
    for block in blocks:
        _keep_in_memory(block, place)
    move_members(rest, Mover(place))


def _start_reads(checkpoint: Checkpoint, stored: Sequence[Stored], _slot: object, weights: Sequence[Any]) -> Reading:
    return checkpoint.start(map(Read, stored, weights))


def _from_file(
    model: torch.nn.Module,
    blocks: Sequence[Block],
    rest: Sequence[Member],
    place: Place,
    undo: contextlib.ExitStack,
    checkpoint: Checkpoint,
    rename: Rename,
) -> None:
    matching = Matching(model, checkpoint, rename)
    matching.check(False, "Pass rename= to map its names to the model's")
    if matching.indirect:
        raise UnsupportedError(f"{next(iter(matching.indirect))!r} is no parameter or buffer; load the model first")
    stored = {identity(tensor): each for each, tensor, _ in matching.direct}
    for block in blocks:
        if unsaved := [member for member in block.members if identity(member.tensor) not in stored]:
            raise UnsupportedError(f"{about_path(unsaved[0].path)}the model's state_dict does not have it")
        block.start_fill = functools.partial(_start_reads, checkpoint, [stored[identity(w)] for w in block.weights])
    loaded = {identity(member.tensor): member.tensor for member in rest if identity(member.tensor) in stored}
    fresh = {key: storage_for(tensor, place) for key, tensor in loaded.items()}
    checkpoint.read(Read(stored[key], tensor) for key, tensor in fresh.items())
    for member in matching.members:
        undo.callback(member.put, member.tensor)
    refuse_unfilled(compute_unsaved_buffers(model, matching))
    for block in blocks:
        block.rest_as([Absent(member) for member in block.members])
    for member in rest:
        if identity(member.tensor) in fresh:
            member.put(fresh[identity(member.tensor)])
    buffers = [member for member in members_of(model) if not member.is_parameter and is_plain(member.tensor)]
    move_members(buffers, Mover(place))


def _intercept(block: Block, method: str, slots: Slots, undo: contextlib.ExitStack) -> None:
    module, original = block.module, getattr(block.module, method)

    @functools.wraps(original)
    def in_turn(*arguments: Any, **keywords: Any) -> Any:
        return slots.run(block, lambda: original(*arguments, **keywords))

    vars(in_turn)["offloads"] = True
    if method in vars(module):
        undo.callback(setattr, module, method, original)
    else:
        undo.callback(delattr, module, method)
    setattr(module, method, in_turn)


@contextlib.contextmanager
def offload(
    model: torch.nn.Module,
    blocks: Iterable[torch.nn.Module],
    device: DeviceLike,
    source: Path | None = None,
    *,
    rename: Rename = None,
    slots: int = 2,
) -> Iterator[torch.nn.Module]:
    """For a `with` block, in which the model runs on the device while that holds only `slots` of its `blocks`.

    Each block's parameters are copied in while the one before it computes. The rest of the model stays on the device.
    It is for inference. Afterwards the model is where it was.

    Args:
        blocks: Submodules, such as `model.layers`. Their order is a first guess, and the real one is learnt.
        source: A checkpoint that all the weights come from, so that the model may be on `meta`. `rename` is as in
            `load_into`. With none, the blocks wait in pinned memory, or past its limit in pageable memory.
    """
    place, members = place_for(device), members_of(_arguments.instance("the model", model, torch.nn.Module))
    if _arguments.count("slots", slots) == 0:
        raise InvalidArgumentError("there must be at least one slot")
    for member in members:
        if type(member.tensor) not in (torch.Tensor, torch.nn.Parameter) or member.tensor.layout is not torch.strided:
            kind = _arguments.kind_of(member.tensor)
            raise UnsupportedError(f"{about_path(member.path)}offload takes plain, dense tensors, and not this {kind}")
    found = _blocks_of(model, blocks, members)
    if not found:
        raise InvalidArgumentError("no block has a parameter of its own")
    streamed = {id(member) for block in found for member in block.members}
    rest = [member for member in members if id(member) not in streamed]
    with contextlib.ExitStack() as undo:
        # The parameters stay what they are, for inference alone or not, whatever the caller's mode.
        with torch.inference_mode(any(member.tensor.is_inference() for member in members)), torch.no_grad():
            if source is None:
                _from_memory(model, found, rest, place, undo)
            else:
                _from_file(model, found, rest, place, undo, open_checkpoint(source), rename)
            turns = Slots(found, place, slots)
        undo.callback(turns.close)
        for block in found:
            _intercept(block, "_call_impl", turns, undo)  # which runs its hooks too
            _intercept(block, "forward", turns, undo)
        yield model
