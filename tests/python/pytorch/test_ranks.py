"""Two ranks of torch.distributed, over gloo on the loopback interface. This file is also the ranks' program."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn

import memferry as mf
import memferry.torch as mft


def tensors():
    generator = torch.Generator().manual_seed(0)
    shapes = {"wide": (3, 500_000), "scalar": (), "none": (0, 2)} | {f"layer{n}": (701, 97) for n in range(30)}
    return {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}


def small_model():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(640, 1001), nn.Linear(1001, 6), nn.Linear(6, 1))


def test_two_ranks(tmp_path):
    mft.save_file(tensors(), tmp_path / "model", max_shard_bytes=8 << 20)
    mft.save_file(small_model().state_dict(), tmp_path / "small")
    torch.save(small_model().state_dict(), tmp_path / "small.pt")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, __file__, tmp_path, str(rank)], env=environment) for rank in range(2)]
    try:
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def bytes_read():
    """From files. gloo's sockets are not counted here."""
    return int(Path("/proc/self/io").read_text().split()[1])


def each_byte_is_read_once(folder, group):
    wanted = tensors()
    size = sum(each.nbytes for each in wanted.values())
    for load in (
        lambda: dict(mft.iterate(folder / "model", "cpu", group, window_bytes=16 << 20)),
        lambda: mft.load_file(folder / "model", group=group),
    ):
        load()  # which imports what it needs
        before = bytes_read()
        found = load()
        counts = [None, None]
        dist.all_gather_object(counts, bytes_read() - before)
        assert size <= sum(counts) < 1.02 * size and min(counts) > 0.35 * size, counts
        assert found.keys() == wanted.keys() and all(torch.equal(found[name], wanted[name]) for name in wanted)


def distributed_tensors_get_their_shards(folder, group):
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
    from torch.distributed.tensor.placement_types import _StridedShard

    mesh, wanted = init_device_mesh("cpu", (2,)), small_model()
    placements = [Shard(0), Replicate(), Shard(1), _StridedShard(0, split_factor=3), Shard(0), Shard(0)]
    for name, shared in (("small", None), ("small.pt", group)):
        model = small_model().double()
        for (path, each), placement in zip(list(model.named_parameters()), placements, strict=True):
            blank = distribute_tensor(torch.zeros_like(each), mesh, [placement], src_data_rank=None)
            setattr(model[int(path[0])], path[2:], nn.Parameter(blank))
        mft.load_into(copy.deepcopy(model), folder / name, group=shared)  # which imports what it needs
        before = bytes_read()
        mft.load_into(model, folder / name, group=shared)
        assert shared or bytes_read() - before < 0.7 * os.path.getsize(folder / name)
        for each, whole in zip(model.parameters(), wanted.parameters(), strict=True):
            shard = distribute_tensor(whole.detach(), mesh, each.placements, src_data_rank=None).to_local()
            assert torch.equal(each.to_local(), shard.double())
    with pytest.raises(mf.DLPackError, match=r"\['model'\]\['0.weight'\]: .*DTensor"):
        mft.start_save({"model": model.state_dict()}, folder / "refused")
    with torch.device("meta"):
        model = fully_shard(small_model(), mesh=mesh)
    mft.load_into(model, folder / "small")
    x = torch.ones(2, 640)
    assert model[0].weight.to_local().shape[0] in (500, 501) and torch.equal(model(x), wanted(x))
    mft.load_into(model, folder / "small")  # the forward pass has left it unsharded


def a_failure_is_raised_on_both(folder, group):
    rank = dist.get_rank()
    with pytest.raises(FileNotFoundError, match="absent" if rank else "on rank 1 of the group: .*absent"):
        mft.iterate(folder / ("absent" if rank else "model"), "cpu", group)
    with pytest.raises(mf.InvalidArgumentError, match="differ"):
        mft.load_file(folder / ("small" if rank else "model"), group=group)
    with pytest.raises(mf.SizeMismatchError, match=r"0\.weight"):
        mft.load_into(nn.Sequential(nn.Linear(640, 1001 - rank)), folder / "small", strict=False, group=group)

    own = folder / f"own{rank}"
    mft.save_file(tensors(), own, durable=False)
    with pytest.raises(OSError, match="own1"):
        for _ in mft.iterate(own, "cpu", group, window_bytes=1 << 20):
            if rank == 1:
                os.truncate(own, 100)

    loop = mft.iterate(folder / "model", "cpu", group, window_bytes=1 << 20)
    next(loop)
    if rank == 0:
        loop.close()
    else:
        with pytest.raises(mf.CancelledError, match=r"on rank 0 .* left the loop"):
            list(loop)
    for _ in mft.iterate(folder / "model", "cpu", group, window_bytes=1 << 20):
        break


if __name__ == "__main__":
    where = Path(sys.argv[1])
    dist.init_process_group("gloo", init_method=f"file://{where}/store", rank=int(sys.argv[2]), world_size=2)
    for check in (a_failure_is_raised_on_both, each_byte_is_read_once, distributed_tensors_get_their_shards):
        check(where, dist.group.WORLD)
    dist.destroy_process_group()
