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
from ._trees import rebuilt, tensors_in

_ALIGNMENT = 512  # as PyTorch's allocator gives, so that its kernels choose as they would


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
        self.start_fill: Callable[[torch.Tensor, Sequence[torch.Tensor]], Reading]
        """Is given a slot's bytes, and the weights in them."""

    def weights_in(self, memory: torch.Tensor) -> list[torch.Tensor]:
        return [
            memory[at : at + weight.nbytes].view(weight.dtype).as_strided(weight.shape, dense_strides(weight))
            for at, weight in zip(self._offsets, self.weights, strict=True)
        ]

    def by_member(self, weights: Sequence[torch.Tensor]) -> list[tuple[Member, torch.Tensor]]:
        return [(member, weights[number]) for member, number in zip(self.members, self._numbers, strict=True)]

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
        self.version = self.users = 0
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
            self._follow_current_stream()
            slot = self._slot_with(block)
            slot.users += 1
            try:
                self._read_ahead(block)
                for member, weight in block.by_member(slot.weights[block]):
                    member.put(weight)
                return self._apart_from(slot, forward())
            finally:
                slot.users -= 1
                for member in () if slot.users else block.members:
                    member.put(member.tensor)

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
        if slot is None or (slot.version != block.version() and not slot.users):
            if not (slot := slot or next((each for each in self._slots if not each.users), None)):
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
        free = [slot for slot in self._slots if not slot.users and slot.block not in coming]
        absent = [each for each in coming if all(slot.block is not each for slot in self._slots)]
        for slot, each in zip(free, absent, strict=False):
            self._fill(slot, each)

    @staticmethod
    def _apart_from(slot: _Slot, result: Any) -> Any:
        """A block may return a view of its weights, which the next one would overwrite."""
        storage, inside = slot.memory.untyped_storage(), set()
        for _, tensor in tensors_in(result):
            if tensor.requires_grad and not tensor.is_leaf:
                tensor.register_hook(_refuse_gradient)
            if tensor.layout is torch.strided and tensor.untyped_storage() is storage:
                inside.add(id(tensor))
        return rebuilt(result, lambda item, _: item.clone() if id(item) in inside else item) if inside else result
