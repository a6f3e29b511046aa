"""memferry's saves beside safetensors, fio, a plain copy and torch.distributed.checkpoint.async_save."""

import argparse
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

import fio
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from sampling import Sampler, compare, rest_disk

import memferry as mf


class Savers:
    def __init__(self, model: str, folder: str, device: str) -> None:
        self.state = {name: each.to(device, copy=True) for name, each in safetensors.torch.load_file(model).items()}
        self.size = sum(tensor.nbytes for tensor in self.state.values())
        self.path = os.path.join(folder, "saved")

    def with_fsync(self) -> None:
        safetensors.torch.save_file(self.state, self.path)
        with open(self.path, "rb") as file:
            os.fsync(file.fileno())

    def sampler(self, save: Callable[[], Any], finish: Callable[[Any], object] = lambda _: None) -> Sampler:
        """Only `save` is timed."""

        def sample(verify: bool) -> float:
            rest_disk()
            start = time.perf_counter()
            started = save()
            seconds = time.perf_counter() - start
            finish(started)
            if os.path.isdir(self.path):
                shutil.rmtree(self.path)
                return seconds
            found = safetensors.torch.load_file(self.path) if verify else {}
            if verify and not all(torch.equal(found[name], each.cpu()) for name, each in self.state.items()):
                raise SystemExit("a tensor was saved wrong")
            os.remove(self.path)
            return seconds

        return sample

    def durable(self, rounds: int) -> None:
        ours = {"save": self.sampler(lambda: mf.save(self.path, self.state))}
        compare("A durable save", ours | {"save_file, fsync": self.sampler(self.with_fsync)}, rounds, 1.3)
        compare("The same, beside fio", ours | fio.samplers(self.path, self.size, "write"), rounds, 0.9)

    def stall(self, rounds: int) -> None:
        copies = {
            name: torch.empty_like(each, device="cpu", pin_memory=each.is_cuda) for name, each in self.state.items()
        }

        def copy(_verify: bool) -> float:
            start = time.perf_counter()
            for name, each in self.state.items():
                copies[name].copy_(each)
            return time.perf_counter() - start

        ours = self.sampler(lambda: mf.start_save(self.path, self.state), mf.Request.wait)
        theirs = self.sampler(
            lambda: dcp.async_save(self.state, checkpoint_id=self.path, no_dist=True), lambda f: f.result()
        )
        for first_time in (ours, theirs, copy):
            first_time(False)
        compare("The stall of start_save", {"start_save": ours, "copy_": copy}, rounds, 1 / 1.2)
        compare("The same, beside async_save", {"start_save": ours, "async_save": theirs}, rounds, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a safetensors file, whose tensors are saved")
    parser.add_argument("--device", default="cpu", help="where PyTorch holds them")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=["durable", "stall"])
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "torch.distributed is")
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        savers = Savers(options.file, folder, options.device)
        for name in options.only:
            {"durable": savers.durable, "stall": savers.stall}[name](options.rounds)


if __name__ == "__main__":
    main()
