"""A prefetching data loader: a thread gathers and uploads the next batches while this one is used."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import numpy.typing as npt

import memferry as mf

Array = npt.NDArray[Any]


def prefetch(dataset: Array, batches: Iterable[Array], compute: mf.Stream, depth: int = 2) -> Iterator[mf.Tensor]:
    """Yields the rows that each of `batches` lists, as a tensor that is ready for work on the stream `compute`."""
    device = compute.device
    copies = device.stream()

    def load(rows: Array) -> tuple[mf.Tensor, mf.Event]:
        # Both come from pools, and neither is reused while queued work still needs it.
        pinned = device.pinned_empty((len(rows), *dataset.shape[1:]), dataset.dtype)
        batch = copies.empty(pinned.shape, pinned.dtype)
        np.take(dataset, rows, axis=0, out=pinned)
        copies.copy(pinned, batch, non_blocking=True)
        return batch, copies.record()

    with ThreadPoolExecutor(1) as loader:
        loads = (loader.submit(load, rows) for rows in batches)
        ahead = collections.deque(itertools.islice(loads, depth))
        while ahead:
            batch, uploaded = ahead.popleft().result()
            ahead.extend(itertools.islice(loads, 1))
            compute.wait(uploaded)
            yield batch


def main() -> None:
    rng = np.random.default_rng(1)
    dataset = rng.integers(0, 256, (2000, 32, 32, 3), np.uint8)
    order = rng.permutation(len(dataset))
    device = mf.Device()
    compute = device.stream()

    # A copy stands in for the training step.
    seen = device.empty(dataset.shape, dataset.dtype)
    starts = range(0, len(order), 64)
    for start, batch in zip(starts, prefetch(dataset, (order[s : s + 64] for s in starts), compute), strict=True):
        compute.copy(batch, seen[start : start + len(batch)], non_blocking=True)

    assert np.array_equal(compute.download(seen), dataset[order])
    print(f"{len(starts)} batches reached {device.name} in order")


if __name__ == "__main__":
    main()
