"""PyTorch's tensors that have no plain memory, or whose memory is not their value."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import memferry as mf


def of_freed_storage():
    flat = torch.arange(32.0)
    weight = flat[4:]
    flat.untyped_storage().resize_(0)
    return weight


def of_shrunk_storage():
    weight = torch.arange(32.0)[16:]
    weight.untyped_storage().resize_(64)
    return weight


UNPLAIN = {
    "negated": lambda: torch.tensor([1 + 2j]).conj().imag,
    "conjugated": lambda: torch.tensor([1 + 2j]).conj(),
    "shrunk": of_shrunk_storage,
    "fake": lambda: FakeTensorMode().from_tensor(torch.ones(8))[4:],
    "freed": of_freed_storage,
    "meta": lambda: torch.ones(8, device="meta"),
    "sparse": lambda: torch.ones(8).to_sparse(),
    "nested": lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged),
    "zero": lambda: torch._efficientzerotensor(8),
}


@pytest.mark.parametrize("name", UNPLAIN)
def test_each_is_refused(device, tmp_path, name):
    for use in (device.upload, mf.from_dlpack, lambda tensor: mf.save(tmp_path / "x.npy", tensor)):
        with pytest.raises(mf.DLPackError, match="the PyTorch tensor"):
            use(UNPLAIN[name]())


def test_so_is_one_inside_vmap(device):
    with pytest.raises(mf.DLPackError, match="no memory of its own"):
        torch.vmap(device.upload)(torch.ones(2, 3))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="PyTorch finds fewer than two GPUs")
def test_on_a_gpu_that_is_not_the_current_one():
    assert mf.from_dlpack(torch.arange(3, device="cuda:1")).numpy().tolist() == [0, 1, 2]
