"""Timing rivals against each other on a noisy machine: samples taken in turns, medians and spread."""

import ctypes
import os
import statistics
import time
from collections.abc import Callable

import numpy as np

Sampler = Callable[[bool], float]  # told whether to verify, it gives seconds
Samples = list[float]


def interleave(rivals: list[Sampler], rounds: int) -> list[Samples]:
    """The samples of each rival. Each round starts one rival later."""
    samples: list[Samples] = [[] for _ in rivals]
    for turn in range(rounds):
        for index in np.roll(range(len(rivals)), -turn):
            samples[index].append(rivals[index](turn == rounds - 1))
    return samples


def describe(name: str, samples: Samples) -> str:
    low, median, high = np.quantile(samples, [0.25, 0.5, 0.75])
    scale, unit = (1e3, "ms") if median >= 1e-3 else (1e6, "us")
    return f"{name} {median * scale:.2f} {unit} +-{50 * (high - low) / median:.0f}%"


def compare(work: str, sides: dict[str, Sampler], rounds: int, least: float | None) -> None:
    """Prints the speed of the first side over that of the fastest other, and whether that is at `least` the target."""
    samples = interleave(list(sides.values()), rounds)
    ours, *peers = map(statistics.median, samples)
    ratio = min(peers) / ours
    verdict = "" if least is None else f", target at least {least:.2f}: {'met' if ratio >= least else 'MISSED'}"
    print(f"{work}: {ratio:.2f}x the speed{verdict}")
    print(*(f"    {describe(name, each)}" for name, each in zip(sides, samples, strict=True)), sep="\n", flush=True)


def set_malloc(recycles: bool) -> None:
    """glibc maps each large block anew in a young process, and recycles those of up to 32 MiB once it has freed some.

    A model is loaded into the first kind, which the earlier samples would turn into the second.
    """
    trim_threshold, mmap_threshold = -1, -3
    ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20 if recycles else 128 << 10)
    ctypes.CDLL(None).mallopt(trim_threshold, 64 << 20 if recycles else 128 << 10)


def warm_free_pages(size: int) -> None:
    """A virtual machine hands idle pages back to its host, and they then cost several times more to touch."""
    np.ones(size, np.uint8)


def drop_from_cache(path: str) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def rest_disk() -> None:
    """A cloud's disk allows a burst after a pause, so each side gets the same pause."""
    os.sync()
    time.sleep(2)
