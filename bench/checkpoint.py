"""memferry.load beside the safetensors package and PyOpenCL, on the first OpenCL device, in one context.

Neither side has memory cached. Samples are taken as in upload.py, and the ratio is to the faster way of the peer.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl.array as cl_array
import safetensors
import safetensors.numpy
from sampling import Sampler, compare, drop_from_cache

import memferry as mf
import memferry.opencl


class Benchmark:
    def __init__(self, path: str) -> None:
        self.path = path
        self.device = mf.Device("opencl")
        self.queue = memferry.opencl.queue(self.device.stream())

    def ours(self) -> Any:
        return mf.load(self.path, self.device)

    def all_at_once(self) -> Any:
        arrays = safetensors.numpy.load_file(self.path)
        return {name: cl_array.to_device(self.queue, array) for name, array in arrays.items()}

    def one_by_one(self) -> Any:
        with safetensors.safe_open(self.path, "np") as file:
            return {name: cl_array.to_device(self.queue, file.get_tensor(name)) for name in file.offset_keys()}

    def verify(self, tensors: dict[str, Any]) -> None:
        with safetensors.safe_open(self.path, "np") as file:
            read: Callable[[Any], Any] = (
                mf.Tensor.numpy if isinstance(next(iter(tensors.values())), mf.Tensor) else cl_array.Array.get
            )
            if not all(np.array_equal(read(tensors[name]), file.get_tensor(name)) for name in file.offset_keys()):
                raise SystemExit("a tensor arrived wrong")

    def sampler(self, load: Callable[[], Any], is_cold: bool) -> Sampler:
        def sample(verify: bool) -> float:
            load()
            self.device.trim()
            if is_cold:
                drop_from_cache(self.path)
            start = time.perf_counter()
            tensors = load()
            self.queue.finish()
            seconds = time.perf_counter() - start
            if verify:
                self.verify(tensors)
            del tensors
            self.device.trim()
            return seconds

        return sample

    def compare(self, is_cold: bool, rounds: int, target: float) -> None:
        sides = {"load": self.ours, "load_file, to_device": self.all_at_once, "safe_open, to_device": self.one_by_one}
        samplers = {name: self.sampler(load, is_cold) for name, load in sides.items()}
        compare("Cold cache" if is_cold else "Cached", samplers, rounds, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a safetensors file of types that NumPy has, such as GPT-2's")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    benchmark = Benchmark(options.file)
    print(f"{options.file}, on {benchmark.device.name} ({benchmark.device.info.model})")
    benchmark.compare(is_cold=False, rounds=options.rounds, target=3)
    benchmark.compare(is_cold=True, rounds=options.rounds, target=1)


if __name__ == "__main__":
    main()
