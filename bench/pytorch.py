"""memferry.torch beside safetensors, `Module.to`, `DataLoader(pin_memory=True)` and accelerate's `cpu_offload`.

Without a card, `offload` runs on the tests' stand-in for one, so tests/python/pytorch must be on the module path.
"""

import argparse
import copy
import ctypes
import functools
import gc
import importlib.util
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from cards import StandIn
from sampling import Sampler, compare, set_malloc, warm_free_pages
from torch import nn

import memferry as mf
import memferry.torch as mft
from memferry.torch import _places

Check = Callable[[Any], bool]


def release_memory() -> None:
    """So that each side begins with none of its own, as a program that loads a model does."""
    mf.Device("host").trim()
    ctypes.CDLL(None).malloc_trim(0)


def timed(work: Callable[..., Any], check: Check, prepare: Callable[[], tuple[Any, ...]] = tuple) -> Sampler:
    def sample(verify: bool) -> float:
        work(*prepare())
        given = prepare()
        gc.collect()
        release_memory()
        warm_free_pages(1 << 30)
        start = time.perf_counter()
        result = work(*given)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        if verify and not check(result):
            raise SystemExit("a result is wrong")
        return seconds

    return sample


def holds(wanted: dict[str, Any]) -> Check:
    def check(result: Any) -> bool:
        found = result.state_dict() if isinstance(result, nn.Module) else result
        return all(torch.equal(torch.from_dlpack(found[name]).cpu(), each) for name, each in wanted.items())

    return check


def peak_growth(work: Callable[[], object]) -> int:
    """Of the resident memory, in MiB."""

    def kib(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    release_memory()
    Path("/proc/self/clear_refs").write_text("5")
    before = kib("VmRSS")
    work()
    return (kib("VmHWM") - before) >> 10


def module_of(tensors: dict[str, Any]) -> Any:
    root = nn.Module()
    for name, tensor in tensors.items():
        *path, last = name.split(".")
        owner = root
        for part in path:
            owner = owner._modules.setdefault(part, nn.Module())
        owner.register_parameter(last, nn.Parameter(tensor, requires_grad=False))
    return root


class Benchmarks:
    def __init__(self, path: str, device: str, rounds: int) -> None:
        self.path, self.device, self.rounds = path, device, rounds

    def load_file(self) -> None:
        check = holds(safetensors.torch.load_file(self.path))

        def theirs() -> Any:
            loaded = safetensors.torch.load_file(self.path, self.device)
            return {name: each.clone() for name, each in loaded.items()} if self.device == "cpu" else loaded

        ours = {"load_file": timed(lambda: mft.load_file(self.path, self.device), check)}
        compare("load_file of a cached model", ours | {"safetensors": timed(theirs, check)}, self.rounds, 3)
        plain = timed(lambda: mf.load(self.path, mf.Device(torch.device(self.device))), check)
        compare("The same, beside memferry.load", ours | {"load": plain}, self.rounds, 1 / 1.1)

    def load_into(self) -> None:
        wanted = {name: each.bfloat16() for name, each in safetensors.torch.load_file(self.path).items()}
        model = module_of({name: each.to(self.device, copy=True) for name, each in wanted.items()})

        def blank() -> tuple[Any]:
            for parameter in model.parameters():
                parameter.zero_()
            return (model,)

        loads = {
            "load_into": lambda module: (mft.load_into(module, self.path), module)[1],
            "load_state_dict": lambda module: (module.load_state_dict(safetensors.torch.load_file(self.path)), module)[
                1
            ],
        }
        sides = {name: timed(load, holds(wanted), blank) for name, load in loads.items()}
        compare("load_into, from float32 to bfloat16", sides, self.rounds, 2)
        for name, load in loads.items():
            print(f"    {name} takes {peak_growth(functools.partial(load, model))} MiB more at its peak")

    def to(self) -> None:
        dtype = torch.bfloat16 if self.device == "cpu" else torch.float32
        for width in (2, 32, 128, 512, 1024):
            model = nn.Sequential(*(nn.Linear(width, width) for _ in range(150)))
            check = holds({name: each.to(dtype) for name, each in model.state_dict().items()})
            prepare = functools.partial(lambda given: (copy.deepcopy(given),), model)
            sides = {
                "to": timed(lambda module: mft.to(module, self.device, dtype), check, prepare),
                "Module.to": timed(lambda module: module.to(self.device, dtype), check, prepare),
            }
            work = f"to of 300 tensors, the larger of {model[0].weight.nbytes} bytes"
            compare(work, sides, self.rounds, 1 if self.device == "cpu" else 3)

    def prefetch(self) -> None:
        if self.device == "cpu":
            return
        batches = [torch.randn(64, 3, 224, 224) for _ in range(40)]
        weight = torch.randn(224, 224, device=self.device)

        def total(moved: Any) -> Any:
            return sum((batch @ weight).sum() for batch in moved)

        def loader(**options: Any) -> Any:
            return torch.utils.data.DataLoader(batches, batch_size=None, num_workers=4, **options)

        wanted = total(batch.to(self.device) for batch in batches)
        plain, pinning = loader(persistent_workers=True), loader(persistent_workers=True, pin_memory=True)
        sides = {
            "prefetch": lambda: total(mft.prefetch(plain, self.device)),
            "pin_memory": lambda: total(batch.to(self.device, non_blocking=True) for batch in pinning),
        }
        compare("prefetch", {name: timed(each, wanted.equal) for name, each in sides.items()}, self.rounds, 1)

    def offload(self) -> None:
        if self.device == "cpu":
            return self.offload_over_link()
        if not importlib.util.find_spec("accelerate"):
            return print("offload is not timed: its peer, accelerate, is not installed")
        accelerate = importlib.import_module("accelerate")
        model = nn.Sequential(*(nn.Linear(8192, 8192, dtype=torch.bfloat16) for _ in range(16))).requires_grad_(False)
        x = torch.randn(8192, 8192, dtype=torch.bfloat16, device=self.device)
        check = copy.deepcopy(model).to(self.device)(x).equal
        theirs = accelerate.cpu_offload(copy.deepcopy(model), torch.device(self.device))
        with mft.offload(model, model, self.device):
            sides = {"offload": timed(lambda: model(x), check), "cpu_offload": timed(lambda: theirs(x), check)}
            return compare("offload", sides, self.rounds, 1.5)

    def offload_over_link(self) -> None:
        """The link only keeps time in the timed runs. A first run moves the bytes, and each layer checks its own."""
        card, size, seconds, seen = StandIn(mf.Device("sim")), 8 << 20, 0.005, list[Any]()
        _places.stand_ins.append(card)
        mf.sim.configure(card.engine, checks="off")

        def compute(layer: Any, verifies: bool) -> None:
            seen.extend([card.clone(layer.weight)] if verifies else [])
            card.current.call(lambda: time.sleep(seconds))
            card.current.flush()

        def run(layers: Any, verifies: bool = False) -> None:
            for layer in layers:
                layer(verifies)
            card.current.sync()

        model, resident = (
            nn.ModuleList(module_of({"weight": torch.randn(size // 4)}) for _ in range(24)) for _ in "ab"
        )
        for layer in (*model, *resident):
            layer.forward = functools.partial(compute, layer)
        with mft.offload(model, model, card):
            run(model, verifies=True)
        is_right = all(torch.equal(card.values(each), layer.weight) for each, layer in zip(seen, model, strict=True))
        mf.sim.configure(card.engine, link=mf.sim.Link(int(size / seconds), 10e-6, keeps_time_only=True))
        with mft.offload(model, model, card):
            sides = {"offload": lambda: run(model), "compute alone": lambda: run(resident)}
            samplers = {name: timed(each, lambda _: is_right) for name, each in sides.items()}
            compare("offload over sim's link, with copies as long as the compute", samplers, self.rounds, 1 / 1.15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a safetensors file of float32, for the loads")
    parser.add_argument("--device", default="cpu", help="cpu, or a card such as cuda:0")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", nargs="+", default=["load_file", "load_into", "to", "prefetch", "offload"])
    options = parser.parse_args()
    benchmarks = Benchmarks(options.file, options.device, options.rounds)
    for name in options.only:
        set_malloc(recycles=not name.startswith("load"))
        getattr(benchmarks, name)()


if __name__ == "__main__":
    main()
