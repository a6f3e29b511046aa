"""A card for memferry.torch's tests: PyTorch's own, or a stand-in on `sim` or on a driver double.

A stand-in's tensor is a CPU tensor full of junk, whose storage stands for a block of the device's memory. Its allocator
is as unforgiving as PyTorch's: a block that is dropped goes to the next tensor of its stream at once, unless
`record_stream` has told of another stream. So the checker of `sim` sees each order that is missing.
"""

import collections
import contextlib

import torch

import memferry as mf
from memferry import _native
from memferry.torch import _places


class _Block:
    def __init__(self, card, size):
        self.card, self.stream, self.others = card, card.current, set()
        spare = card.spare[self.stream, size]
        self.memory, events = spare.pop() if spare else (card.engine.empty(size, "uint8"), [])
        for event in events:
            self.stream.wait(event)
        card.live += size

    def __del__(self):
        self.card.live -= self.memory.size
        events = [stream.record() for stream in self.others - {self.stream}]
        self.card.spare[self.stream, self.memory.size].append((self.memory, events))


class StandIn(_places.Card):
    def __init__(self, engine):
        super().__init__(torch.device("cpu"))
        self.engine, self.where = engine, self
        self.spare, self.live = collections.defaultdict(list), 0
        self.current, self._aside = self.new_stream(), self.new_stream()

    # The seam.

    def holds(self, tensor):
        has_storage = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
        return has_storage and getattr(getattr(tensor.untyped_storage(), "block", None), "card", None) is self

    def stream(self):
        return self.current

    def empty(self, shape, dtype):
        return self._standing_in(torch.empty(shape, dtype=dtype))

    def empty_like(self, tensor, dtype):
        return self._standing_in(torch.empty_like(tensor, dtype=dtype, device="cpu"))

    def _standing_in(self, tensor):
        storage = tensor.untyped_storage().fill_(0x55)
        storage.block = _Block(self, max(storage.nbytes(), 1))
        return tensor

    def _handle_for(self, tensor, layout, owner):
        memory, offset = tensor.untyped_storage().block.memory, tensor.storage_offset() * tensor.element_size()
        if self.engine.info.backend == "sim":
            return _native.view(memory._handle, layout.at_offset(offset), False)
        return self._adopted_at(sum(_native.lend(self.current._queue, memory._handle)) + offset, layout, owner)

    def aside(self):
        return self.on(self._aside)

    def hand_over(self, tensor):
        tensor.untyped_storage().block.others.add(self.current)

    def selected(self):
        return contextlib.nullcontext()

    # What a test does in PyTorch's place.

    def new_stream(self):
        stream = self.engine.stream()
        if self.engine.info.backend in ("cuda", "hip"):
            stream.native()  # as one of PyTorch's, it has work that the library does not see
        return stream

    @contextlib.contextmanager
    def on(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    def follow(self, stream):
        self.current.wait(stream.record())

    def clone(self, tensor):
        """Is only queued, as `fill` is."""
        made = self.empty_like(tensor, tensor.dtype)
        self.current.copy(self.side(tensor), self.side(made), non_blocking=True)
        return made

    def fill(self, tensor, value):
        self.current.copy(self.engine.upload(torch.full_like(tensor, value)), self.side(tensor), non_blocking=True)

    def values(self, tensor):
        assert self.holds(tensor)
        return self.current.download(self.side(tensor), torch.empty(tensor.shape, dtype=tensor.dtype))

    @contextlib.contextmanager
    def busy(self):
        """The current stream does not advance in the block, so a call that waits for it never returns."""
        with mf.sim.hold(self.current) if self.engine.info.backend == "sim" else contextlib.nullcontext():
            yield


class Real:
    def __init__(self, index):
        self.where = torch.device("cuda", index)
        self.engine = mf.Device(self.where)

    @property
    def live(self):
        return torch.cuda.memory_allocated(self.where)

    @property
    def current(self):
        return torch.cuda.current_stream(self.where)

    def holds(self, tensor):
        return tensor.device == self.where

    def new_stream(self):
        return torch.cuda.Stream(self.where)

    def on(self, stream):
        return torch.cuda.stream(stream)

    def follow(self, stream):
        self.current.wait_stream(stream)

    def _delay(self, cycles):
        with torch.cuda.device(self.where):
            torch.cuda._sleep(cycles)

    def clone(self, tensor):
        self._delay(2_000_000)
        return tensor.detach().clone()

    def fill(self, tensor, value):
        self._delay(20_000_000)
        tensor.detach().fill_(value)

    def values(self, tensor):
        assert self.holds(tensor)
        return tensor.detach().cpu()

    @contextlib.contextmanager
    def busy(self):
        self._delay(2_000_000_000)
        yield
        assert not self.current.query(), "the call has waited for the stream"
