"""Small copies, many at once, blocks and conversions, beside the fastest way that PyTorch has.

Samples are taken in turns, each just after a discarded run of the same side. Every side has finished when its clock
stops, and its last result is verified in a destination that was cleared. Figures are medians, with half the distance
between the quartiles.
"""

import argparse
import statistics
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from sampling import describe, interleave

import memferry as mf

ROUNDS = 21
KIB = 1024


class Side(NamedTuple):
    """`statement` runs in `names`. Afterwards each of `results()` equals its partner in `wanted`."""

    name: str
    statement: str
    names: dict[str, Any]
    results: Callable[[], list[Any]]
    wanted: list[Any]

    def sample(self, calls: int, verify: bool) -> float:
        timer = timeit.Timer(self.statement, globals=self.names)
        timer.timeit(1)
        seconds = timer.timeit(calls) / calls
        if verify:
            for result in self.results():
                result[...] = 0
            timer.timeit(1)
            if not all(torch.equal(on_host(a), b) for a, b in zip(self.results(), self.wanted, strict=True)):
                raise SystemExit(f"{self.name} gave a wrong result")
        return seconds


def on_host(tensor: Any) -> Any:
    return (
        torch.from_dlpack(tensor.device.upload(tensor, memory="pinned"))
        if isinstance(tensor, mf.Tensor)
        else tensor.cpu()
    )


def compare(work: str, calls: int, ours: Side, *peers: tuple[Side, float]) -> None:
    """Each peer comes with the most that our cost may be, as a multiple of its own."""
    sides = [ours, *(peer for peer, _ in peers)]
    own, *theirs = interleave([lambda verify, side=side: side.sample(calls, verify) for side in sides], ROUNDS)  # type: ignore[misc]
    for (peer, most), samples in zip(peers, theirs, strict=True):
        ratio = statistics.median(own) / statistics.median(samples)
        result = f"{ratio:.2f}x the cost, target at most {most:.3g}: {'met' if ratio <= most else 'MISSED'}"
        print(f"  {work:34} {describe(ours.name, own):30} {describe(peer.name, samples):36} {result}", flush=True)


def side(name: str, statement: str, x: Any, y: Any, **names: Any) -> Side:
    """It copies `x` to `y`, which are two arrays or two lists."""
    sources, destinations = (each if isinstance(each, list) else [each] for each in (x, y))
    wanted = [torch.as_tensor(a).to(on_host(b).dtype) for a, b in zip(sources, destinations, strict=True)]
    return Side(name, statement, {"x": x, "y": y, "torch": torch, **names}, lambda: destinations, wanted)


def small(device: mf.Device) -> None:
    stream, x = device.stream(), torch.rand(KIB)
    ours = side("memferry", "s.copy(x, y)", x, torch.empty(KIB), s=stream)
    compare("4 KiB between PyTorch's tensors", 2000, ours, (side("copy_", "y.copy_(x)", x, torch.empty(KIB)), 3))
    ours = side("memferry", "s.copy(x, y)", x.numpy(), device.empty(KIB, "float32"), s=stream)
    names = {"d": device, "x": x.numpy()}
    upload = Side("upload", "d.upload(x)", names, list, [])
    compare("4 KiB from NumPy to a Tensor", 2000, ours, (upload, 1))


def tensors_of(count: int) -> list[Any]:
    return [torch.rand(int(size) * KIB // 4) for size in np.random.default_rng(1).integers(4, 65, count)]


def many(device: mf.Device) -> None:
    def pairs(name: str, statement: str, count: int = 300) -> Side:
        x = tensors_of(count)
        return side(name, statement, x, [torch.empty_like(each) for each in x], s=device.stream())

    loop, foreach = (
        pairs("a loop", "for a, b in zip(x, y): b.copy_(a)"),
        pairs("_foreach_copy_", "torch._foreach_copy_(y, x)"),
    )
    compare("300 tensors of 4 to 64 KiB", 5, pairs("memferry", "s.copy_many(x, y)"), (loop, 1), (foreach, 1))
    for count in (300, 3000):  # the first fits a large cache
        more, fewer = (pairs(f"{n:,}", "s.copy_many(x, y)", n) for n in (10 * count, count))
        compare("Ten times the tensors", 1, more, (fewer, 12))


def swap(device: mf.Device, name: str, count: int, size: int) -> Side:
    """From 32 layers on the device to a pinned pool that is laid out by block, with padding after each page."""
    rng, width = np.random.default_rng(1), size // 4
    chosen, slots = rng.permutation(2 * count)[:count], rng.permutation(2 * count)[:count]
    data = [torch.rand(2 * count, width) for _ in range(32)]
    pool = torch.from_numpy(device.pinned_empty((2 * count, 32, width + 64), "float32"))[:, :, :width].permute(1, 0, 2)
    pool[...] = 0
    names = {"s": device.stream(), "x": device.upload_many(data), "y": pool, "i": chosen, "j": slots}
    wanted = torch.zeros(pool.shape)
    wanted[:, slots] = torch.stack([layer[chosen] for layer in data])
    return Side(name, "s.copy_blocks(x, y, i, j)", names, lambda: [pool], [wanted])


def blocks(device: mf.Device) -> None:
    for size in (4 * KIB, 32 * KIB):
        x = torch.rand(32 * 128 * size // 4)
        dense = side(
            "dense",
            "s.copy(t, y)",
            x,
            torch.from_numpy(device.pinned_empty(x.shape, "float32")),
            s=device.stream(),
            t=device.upload(x),
        )
        compare(f"32 x 128 blocks of {size // KIB} KiB", 3, swap(device, "memferry", 128, size), (dense, 1 / 0.8))
    compare("Ten times the blocks", 1, swap(device, "5,120", 5120, 4 * KIB), (swap(device, "512", 512, 4 * KIB), 12))


def convert(device: mf.Device) -> None:
    stream, x = device.stream(), torch.rand(64 * KIB * KIB)
    ours = side("memferry", "s.copy(x, y, convert=True)", x, torch.empty_like(x, dtype=torch.bfloat16), s=stream)
    plain = side("a plain copy", "s.copy(x, y)", x, torch.empty_like(x), s=stream)
    theirs = side("copy_", "y.copy_(x)", x, torch.empty_like(x, dtype=torch.bfloat16))
    compare("float32 to bfloat16, 256 MiB", 1, ours, (plain, 1), (theirs, 1))


def state_dict(device: mf.Device) -> None:
    if device.info.backend not in ("cuda", "hip") or not torch.cuda.is_available():
        print("  A state dict to a card is skipped: it needs one")
        return
    shapes = [(768, 2304), (2304,), (768, 768), (768,), (768, 3072), (3072,), (3072, 768), *[(768,)] * 5]
    x = [torch.rand(shape) for shape in 12 * shapes]  # the layers of GPT-2
    ours = side("memferry", "y[:] = d.upload_many(x)", x, device.upload_many(x), d=device)
    statement = "y[:] = [a.to(card) for a in x]; torch.cuda.synchronize(card)"
    card = device.name.replace("hip", "cuda")
    theirs = side("a loop of .to", statement, x, [a.to(card) for a in x], card=card)
    compare("A state dict from pageable memory", 1, ours, (theirs, 1 / 3))


def main() -> None:
    cases = {each.__name__: each for each in (small, many, blocks, convert, state_dict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=cases)
    options, device = parser.parse_args(), mf.Device()
    print(f"\nMany arrays from Python, on {device.name} ({device.info.model}), beside PyTorch {torch.__version__}")
    for case in [cases[options.only]] if options.only else cases.values():
        case(device)
        device.trim()


if __name__ == "__main__":
    main()
