"""A few fixed slots on a device, through which the weights of many blocks pass.

When a block's turn comes, the current stream waits for its slot. Then the next block's copy starts, as a Request.
That begins after the work that is queued so far, which has the last use of the slot that it fills, and the block's own
compute does not wait for it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch

from .._errors import MisuseError
from ._checkpoint import Reading
from ._members import Member, like_member
from ._places import Place
from ._tensors import dense_strides, identity
from ._trees import Path, about_path, rebuilt, tensors_in

_ALIGNMENT = 512  # as PyTorch's allocator gives, so that its kernels choose as they would


class Absent(torch.Tensor):  # type: ignore[misc]
    """Stands for a parameter that is only in a file. PyTorch's CPU kernels would take one on `meta`, and give junk."""

    path: Path

    def __new__(cls, member: Member) -> Any:
        made = cls._make_wrapper_subclass(cls, member.tensor.shape, dtype=member.tensor.dtype, device="cpu")
        made.path = member.path
        return made

    @classmethod
    def __torch_dispatch__(cls, _function: Any, _types: Any, arguments: Any = (), keywords: Any = None) -> NoReturn:
        path = next(each.path for _, each in tensors_in([arguments, keywords]) if isinstance(each, cls))
        raise MisuseError(f"{about_path(path)}it is used outside its block's call, and offload has it only inside")

    def __repr__(self) -> str:
        return f"<offloaded {self.path[0]}>"


class Block:
    """A module's weights, which lie one after another in one run of bytes."""

    def __init__(self, module: torch.nn.Module, members: Sequence[Member]) -> None:
        self.module, self.members = module, members
        by_identity = {identity(member.tensor): member.tensor for member in members}
        self.weights = list(by_identity.values())
        number = {key: index for index, key in enumerate(by_identity)}
        self._numbers = [number[identity(member.tensor)] for member in members]
        self._offsets, self.nbytes = [], 0
        for weight in self.weights:
            self._offsets.append(self.nbytes)
            self.nbytes += weight.nbytes + -weight.nbytes % _ALIGNMENT
        self._resting: list[tuple[Member, torch.Tensor, int]] = []
        self.start_fill: Callable[[torch.Tensor, Sequence[torch.Tensor]], Reading]
        """Is given a slot's bytes, and the weights in them."""

    def weights_in(self, memory: torch.Tensor) -> list[torch.Tensor]:
        return [
            memory[at : at + weight.nbytes].view(weight.dtype).as_strided(weight.shape, dense_strides(weight))
            for at, weight in zip(self._offsets, self.weights, strict=True)
        ]

    def by_member(self, weights: Sequence[torch.Tensor]) -> list[tuple[Member, torch.Tensor]]:
        return [(member, weights[number]) for member, number in zip(self.members, self._numbers, strict=True)]

    def rest_as(self, tensors: Sequence[torch.Tensor]) -> None:
        """These are its members outside its turn."""
        self._resting = [
            (member, each, self._address(each)) for member, each in zip(self.members, tensors, strict=True)
        ]
        self.rest()

    def rest(self) -> None:
        for member, tensor, _ in self._resting:
            member.put(tensor)

    def check_resting(self) -> None:
        for member, tensor, address in self._resting:
            if member.owner._parameters.get(member.name) is not tensor or self._address(tensor) != address:
                raise MisuseError(f"{about_path(member.path)}it was replaced under offload; write into it instead")

    @staticmethod
    def _address(tensor: torch.Tensor) -> int:
        return 0 if isinstance(tensor, Absent) else int(tensor.data_ptr())

    def version(self) -> int:
        """Grows when a weight is written to."""
        return sum(member.tensor._version for member in self.members if not member.tensor.is_inference())


class _Slot:
    def __init__(self, memory: torch.Tensor, blocks: Sequence[Block]) -> None:
        self.memory = memory
        self.weights = {
            block: [like_member(*pair, False) for pair in zip(block.weights, block.weights_in(memory), strict=True)]
            for block in blocks
        }
        self.block: Block | None = None
        self.version, self.is_in_use = 0, False
        self.filling = Reading()


def _refuse_gradient(_gradient: object) -> NoReturn:
    raise MisuseError("offload is for inference, and computes no gradient through its blocks")


class Slots:
    def __init__(self, blocks: Sequence[Block], place: Place, count: int) -> None:
        self._next = dict(zip(blocks, [*blocks[1:], blocks[0]], strict=True))  # the one that followed each last
        size = max(block.nbytes for block in blocks)
        self._place, self._stream = place, place.stream()
        self._slots = [_Slot(place.empty((size,), torch.uint8), blocks) for _ in blocks[:count]]
        self._last: Block | None = None
        self._lock = threading.RLock()
        self._fill(self._slots[0], blocks[0])

    def run(self, block: Block, forward: Callable[[], Any]) -> Any:
        with self._lock:
            if any(slot.is_in_use and slot.block is block for slot in self._slots):
                return forward()
            block.check_resting()
            self._follow_current_stream()
            slot = self._slot_with(block)
            slot.is_in_use = True
            try:
                self._read_ahead(block)
                for member, weight in block.by_member(slot.weights[block]):
                    member.put(weight)
                return self._apart_from(slot, block, forward())
            finally:
                slot.is_in_use = False
                block.rest()

    def close(self) -> None:
        with self._lock:
            while self._slots:
                self._slots.pop().filling.abandon()

    def _follow_current_stream(self) -> None:
        before, self._stream = self._stream, self._place.stream()
        if self._stream is not before:
            self._stream.wait(before.record())
            for slot in self._slots:
                self._place.hand_over(slot.memory)

    def _slot_with(self, block: Block) -> _Slot:
        slot = next((each for each in self._slots if each.block is block), None)
        if slot is None or slot.version != block.version():
            if not (slot := slot or next((each for each in self._slots if not each.is_in_use), None)):
                raise MisuseError(f"blocks call each other deeper than the {len(self._slots)} slots; pass more slots=")
            self._fill(slot, block)
        try:
            self._wait_for(slot)
        except BaseException:
            slot.block = None
            raise
        return slot

    def _wait_for(self, slot: _Slot) -> None:
        for request in slot.filling.requests:
            self._place.wait(request)

    def _fill(self, slot: _Slot, block: Block) -> None:
        try:
            self._wait_for(slot)
        except Exception:  # that was a guess, which nobody has asked for
            slot.filling.abandon()
        slot.block, slot.version = None, block.version()
        slot.filling = block.start_fill(slot.memory[: block.nbytes], slot.weights[block])
        slot.block = block

    def _read_ahead(self, block: Block) -> None:
        if self._last is not None:
            self._next[self._last] = block
        self._last, coming = block, [block]
        while len(coming) < len(self._slots) and self._next[coming[-1]] not in coming:
            coming.append(self._next[coming[-1]])
        free = [slot for slot in self._slots if not slot.is_in_use and slot.block not in coming]
        absent = [each for each in coming if all(slot.block is not each for slot in self._slots)]
        for slot, each in zip(free, absent, strict=False):
            self._fill(slot, each)

    @staticmethod
    def _apart_from(slot: _Slot, block: Block, result: Any) -> Any:
        """A block may return a view of its weights, which the next one would overwrite. And a backward pass must not
        take the lack of their gradients for zeros."""
        storage, tensors = slot.memory.untyped_storage(), [tensor for _, tensor in tensors_in(result)]
        trains = torch.is_grad_enabled() and any(each.requires_grad for each in (*block.weights, *tensors))

        def is_inside(tensor: torch.Tensor) -> bool:
            return tensor.layout is torch.strided and tensor.untyped_storage() is storage

        def apart(item: Any, _: Path) -> Any:
            if not isinstance(item, torch.Tensor):
                return item
            if trains and item.is_floating_point():
                item = item * torch.ones((), device="cpu", dtype=item.dtype, requires_grad=True)
                item.register_hook(_refuse_gradient)
            return item.clone() if is_inside(item) else item

        return rebuilt(result, apart) if trains or any(map(is_inside, tensors)) else result
