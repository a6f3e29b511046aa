"""memferry's loads beside safetensors, fastsafetensors, Run:ai's model streamer, bare reads and fio.

Each side ends with the model in memory of its own, and begins with none cached. On a card, the peers load to it too.
"""

import argparse
import ctypes
import functools
import importlib.util
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import fio
import numpy as np
import safetensors.torch
import torch
from sampling import Sampler, compare, drop_from_cache, rest_disk, set_malloc, warm_free_pages

import memferry as mf

Load = Callable[[], Any]


class Loaders:
    def __init__(self, path: str, device: str, rounds: int) -> None:
        self.path, self.rounds, self.size = path, rounds, os.path.getsize(path)
        self.place = "cpu" if device == "host" else device if ":" in device else f"{device}:0"
        self.device = mf.Device(torch.device(self.place))
        self.expected = {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}

    def ours(self) -> Any:
        return mf.load(self.path, self.device)

    def mapped(self) -> Any:
        return safetensors.torch.load_file(self.path)

    def cloned(self) -> Any:
        if self.place != "cpu":
            return safetensors.torch.load_file(self.path, self.place)
        return {name: tensor.clone() for name, tensor in self.mapped().items()}

    def fast(self) -> Any:
        loader = importlib.import_module("fastsafetensors").SafeTensorsFileLoader(None, self.place, nogds=True)
        loader.add_filenames({0: [self.path]})
        buffers = loader.copy_files_to_device()
        tensors = {name: buffers.get_tensor(name) for name in loader.get_keys()}
        return Closing(tensors, buffers.close, loader.close)

    def streamed(self) -> Any:
        with importlib.import_module("runai_model_streamer").SafetensorsStreamer() as streamer:
            streamer.stream_file(self.path)
            return {name: tensor.to(self.place) for name, tensor in streamer.get_tensors()}

    def verify(self, tensors: dict[str, Any]) -> None:
        for name, wanted in self.expected.items():
            found = tensors[name]
            if isinstance(found, mf.Tensor):
                found = found.numpy(torch.empty_like(wanted))
            if not torch.equal(found.cpu(), wanted):
                raise SystemExit(f"{name} arrived wrong")

    def sampler(self, load: Load, is_cold: bool = False, is_checked: bool = True) -> Sampler:
        def sample(verify: bool) -> float:
            load()
            self.device.trim()
            if is_cold:
                drop_from_cache(self.path)
                rest_disk()
            warm_free_pages(3 * self.size)
            start = time.perf_counter()
            tensors = load()
            if self.place != "cpu":
                torch.cuda.synchronize()
            seconds = time.perf_counter() - start
            if verify and is_checked:
                self.verify(tensors)
            del tensors
            self.device.trim()
            return seconds

        return sample

    def rivals(self, is_cold: bool) -> dict[str, Sampler]:
        sides = {"load": self.ours, "safetensors": self.cloned}
        for package, load in (("fastsafetensors", self.fast), ("runai_model_streamer", self.streamed)):
            if importlib.util.find_spec(package):
                sides[package] = load
            else:
                print(f"{package} is not timed, as it is not installed")
        return {name: self.sampler(load, is_cold) for name, load in sides.items()}

    def cached(self) -> None:
        compare("A cached model", self.rivals(False), self.rounds, 3.5 if self.place == "cpu" else 1)
        if self.place == "cpu":
            sides = {"load": self.sampler(self.ours), "mapping": self.sampler(self.mapped)}
            compare("The same, beside safetensors' bare mapping", sides, self.rounds, None)
            return
        pinned, there = self.device.empty(self.size, "uint8", memory="pinned"), self.device.empty(self.size, "uint8")
        copy = self.sampler(lambda: self.device.upload(pinned, out=there), is_checked=False)
        compare("The same, beside the link", {"load": self.sampler(self.ours), "pinned": copy}, self.rounds, 0.8)

    def through_ring(self) -> None:
        """sim's link takes no time and no CPU here, and the reads alone are left. A second run moves the bytes."""
        card, threads = mf.Device("sim"), len(os.sched_getaffinity(0))
        mf.sim.configure(card, checks="off")
        self.verify(mf.load(self.path, card))
        mf.sim.configure(card, link=mf.sim.Link(keeps_time_only=True))

        def bare(pool: ThreadPoolExecutor, chunk: int) -> Load:
            rooms = [np.ones(chunk, np.uint8) for _ in range(threads)]

            def read_share(thread: int) -> None:
                with open(self.path, "rb") as file:
                    for offset in range(thread * chunk, self.size, threads * chunk):
                        os.preadv(file.fileno(), [rooms[thread].data], offset)

            return lambda: list(pool.map(read_share, range(threads)))

        with ThreadPoolExecutor(threads) as pool:
            sides = {"load": lambda: mf.load(self.path, card)} | {
                f"pread of {kib} KiB": bare(pool, kib << 10) for kib in (256, 2048)
            }
            samplers = {name: self.sampler(load, is_checked=False) for name, load in sides.items()}
            compare("The same through the ring", samplers, self.rounds, 0.9)

    def cold(self) -> None:
        rounds = max(self.rounds // 2, 1)
        compare("Not cached", self.rivals(True), rounds, 1)
        sides = {"load": self.sampler(self.ours, True)} | fio.samplers(self.path, self.size, "read")
        compare("The same, beside fio", sides, rounds, 0.9)

    def delayed(self) -> None:
        """Needs libslow_storage.so preloaded."""
        delay = ctypes.c_uint.in_dll(ctypes.CDLL(None), "read_delay_us")

        def slow() -> Any:
            delay.value = 5000
            tensors = self.ours()
            delay.value = 0
            return tensors

        for work, is_cold in (("Not cached", True), ("Cached", False)):
            if not is_cold:
                mf.load(self.path, self.device, direct_io=False)
            sides = {"delayed": self.sampler(slow, is_cold), "load": self.sampler(self.ours, is_cold)}
            compare(
                f"{work}, with 5 ms for each read", sides, max(self.rounds // 2, 1) if is_cold else self.rounds, 0.8
            )

    def iterated(self) -> None:
        def walk(window: int, visit: Callable[[str, Any], object] = lambda *_: None) -> None:
            for name, tensor in mf.TensorFile(self.path).iterate(self.device, window_bytes=window):
                visit(name, tensor)

        for window in (1 << 30, 256 << 20):
            reserved, copies = [0], dict[str, Any]()

            def note(name: str, tensor: mf.Tensor, reserved: list[int] = reserved, copies: Any = copies) -> None:
                reserved.append(self.device.stats().device.reserved)
                copies[name] = tensor.numpy(torch.empty_like(self.expected[name]))

            self.device.trim()
            walk(window, note)
            self.verify(copies)
            sides = {
                "iterate": self.sampler(functools.partial(walk, window), is_checked=False),
                "load": self.sampler(self.ours),
            }
            compare(
                f"iterate, holding {max(reserved) >> 20} MiB in a window of {window >> 20}", sides, self.rounds, 1 / 1.1
            )


class Closing(dict[str, Any]):
    """Tensors whose memory is freed by calls."""

    def __init__(self, tensors: dict[str, Any], *closers: Callable[[], object]) -> None:
        super().__init__(tensors)
        self.closers = closers

    def __del__(self) -> None:
        for close in self.closers:
            close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a safetensors file on a disk")
    parser.add_argument("--device", default="host", help="host, or PyTorch's name for a card, such as cuda:0")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", nargs="+", default=["cached", "ring", "iterate", "cold", "delayed"])
    options = parser.parse_args()
    set_malloc(recycles=False)
    loaders = Loaders(options.file, options.device, options.rounds)
    print(f"{options.file}, on {loaders.device.name} ({loaders.device.info.model})")
    works = {
        "cached": loaders.cached,
        "ring": loaders.through_ring,
        "iterate": loaders.iterated,
        "cold": loaders.cold,
        "delayed": loaders.delayed,
    }
    for name in options.only:
        works[name]()


if __name__ == "__main__":
    main()
