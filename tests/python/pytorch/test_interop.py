"""With the real PyTorch."""

import runpy
import time

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch
from support import ROOT, address, assert_same, live_bytes, noise

import memferry as mf

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")


def test_the_example_checks_its_own_result():
    runpy.run_path(ROOT / "examples" / "python" / "with_torch.py")


def test_host_accessible_tensors_pass_both_ways_at_the_same_address(device):
    before = live_bytes(device)
    for memory in ["pinned"] + ["device"] * device.info.direct_access:
        with device.upload(noise((6, 8)), memory=memory) as tensor:
            theirs = torch.from_dlpack(tensor[1:, ::2].T)
            assert theirs.data_ptr() == address(np.asarray(tensor[1:])) and theirs.stride() == (2, 8)
        assert_same(theirs.numpy(), noise((6, 8))[1:, ::2].T)
        assert address(np.asarray(mf.from_dlpack(theirs, device))) == theirs.data_ptr()
    del theirs
    assert live_bytes(device) == before


def test_a_reversed_view_reaches_pytorch_only_as_a_copy(device):
    tensor = device.upload(np.arange(4), memory="pinned")[::-1]
    with pytest.raises(BufferError, match="strides"):
        torch.from_dlpack(tensor)
    assert torch.from_dlpack(tensor, copy=True).tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize("name", ["bool", "int64", "float16", "complex64", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_copy_fills_and_reads_pytorchs_tensors(device, stream, name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    array = np.array([[0, 1, 2], [4, 0, 8]]).astype(dtype)
    theirs = torch.zeros(3, 2, dtype=getattr(torch, name))
    stream.copy(device.upload(array), theirs.T)
    assert theirs.T.to(torch.complex64).tolist() == array.astype("complex64").tolist()
    assert_same(device.upload(theirs).numpy(), array.T)
    assert torch.from_dlpack(device.upload(array, memory="pinned")).dtype == theirs.dtype


def test_legacy_capsules_pass_both_ways(device):
    capsule = torch.utils.dlpack.to_dlpack(torch.arange(3))
    tensor = mf.from_dlpack(capsule, device)
    assert torch.from_dlpack(tensor.__dlpack__()).tolist() == [0, 1, 2]
    with pytest.raises(mf.DLPackError, match="consumed already"):
        mf.from_dlpack(capsule)


def test_scalars_and_empty_tensors_pass(device):
    for theirs in (torch.tensor(2.5), torch.empty(0, 3), torch.ones(1, 3).expand(4, 3)):
        assert torch.equal(torch.from_dlpack(device.upload(theirs, memory="pinned")), theirs)


WRITES = {
    "copy": lambda device, w, _: device.stream().copy(np.full(3, 5, "float32"), w),
    "start_copy": lambda device, w, _: device.stream().start_copy(np.full(3, 5, "float32"), w.detach()).wait(),
    "upload_many": lambda device, w, _: device.upload_many([torch.full((3,), 5.0).half()], [w], dtype=torch.float32),
    "download": lambda device, w, _: device.download(device.upload(torch.full((3,), 5.0)), w),
    "copy_blocks": lambda device, w, _: device.stream().copy_blocks(torch.full((1,), 5.0), w, torch.zeros(3).int()),
    "copy_pieces": lambda device, w, _: device.stream().copy_pieces(torch.full((3,), 5.0), w, [0], [0], 3),
    "fill": lambda device, w, _: device.stream().fill(w, torch.tensor(5)),
    "a view of a pin": lambda device, w, _: device.pin(w)[::-1].__setitem__(..., 5),
    "from_dlpack": lambda device, w, _: device.upload(torch.full((3,), 5.0), out=mf.from_dlpack(w)),
    "load": lambda device, w, path: mf.TensorFile(path).load(device=device, out=w),
    "read_file": lambda device, w, path: mf.read_file(path, [(128, w)]),
}


@pytest.mark.parametrize("name", WRITES)
def test_autograd_notices_a_write_to_a_parameter(device, tmp_path, name):
    weight = torch.nn.Parameter(torch.ones(3))
    np.save(tmp_path / "x.npy", np.full(3, 5, "float32"))
    loss = (weight * weight).sum()
    device.upload(weight)
    loss.backward(retain_graph=True)  # a read changes nothing
    WRITES[name](device, weight, tmp_path / "x.npy")
    assert weight.tolist() == [5, 5, 5]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_its_types_and_devices_stand_for_ours(device):
    assert device.pinned_empty(2, torch.bfloat16).dtype == ml_dtypes.bfloat16
    assert mf.Device(torch.device("cpu")) == mf.Device("host")
    with torch.inference_mode():
        theirs = device.upload(torch.ones(2), out=torch.zeros(2, dtype=torch.float16), dtype=torch.float16)
    assert theirs.tolist() == [1, 1]
    with pytest.raises(mf.UnsupportedError, match=r"torch\.qint8"):
        device.empty(2, torch.qint8)


def test_a_request_keeps_the_memory_that_a_tensor_has_let_go_of(device, stream):
    theirs, tensor = torch.arange(2**18), device.empty(2**18, "int64")
    stream.call(lambda: time.sleep(0.05))
    request = stream.start_copy(theirs, tensor)
    theirs.data = torch.zeros(1, dtype=torch.int64)
    torch.full((2**18,), -1)
    request.wait()
    assert_same(tensor.numpy(), np.arange(2**18))


@pytest.mark.parametrize("attach", ["pin", "borrow", "from_dlpack"])
def test_so_does_a_tensor_over_it(device, attach):
    theirs = torch.arange(2**22)
    ours = getattr(mf if attach == "from_dlpack" else device, attach)(theirs)
    theirs.data = torch.zeros(1, dtype=torch.int64)
    assert ours[-2:].numpy().tolist() == [2**22 - 2, 2**22 - 1]


def test_a_load_that_fails_may_have_written(device, tmp_path):
    out = torch.zeros(3)
    mf.save(tmp_path / "x.npy", torch.ones(3))
    with pytest.raises(ZeroDivisionError):
        mf.TensorFile(tmp_path / "x.npy").load(device=device, out=out, progress=lambda done, total: 1 / (total - done))
    assert out._version > 0


def test_a_refusal_names_the_key(device, tmp_path):
    state = {"good": torch.ones(2), "bad": torch.ones(2, device="meta")}
    for use in (device.upload_many, device.download_many, lambda given: mf.save(tmp_path / "x.safetensors", given)):
        with pytest.raises(mf.DLPackError, match="'bad': the PyTorch tensor"):
            use(state)


def test_fp4_agrees_with_pytorch_and_safetensors(device, tmp_path):
    theirs = torch.from_numpy(noise((4, 8), "uint8")).view(torch.float4_e2m1fn_x2)
    scales = torch.tensor([125, 128], dtype=torch.uint8).view(torch.float8_e8m0fnu)
    mf.save(tmp_path / "w.safetensors", {"w": theirs, "s": scales})
    loaded, out = mf.load(tmp_path / "w.safetensors", device, memory="pinned"), torch.empty_like(theirs)
    mf.TensorFile(tmp_path / "w.safetensors").load("w", device, out=out)
    assert loaded["s"].numpy().astype("float32").tolist() == [0.25, 2]
    for back in (safetensors.torch.load_file(tmp_path / "w.safetensors")["w"], torch.from_dlpack(loaded["w"]), out):
        assert back.dtype == theirs.dtype and torch.equal(back.view(torch.uint8), theirs.view(torch.uint8))


@needs_gpu
def test_on_a_gpu_copies_keep_the_order_of_pytorchs_stream():
    device, side = mf.Device("cuda"), torch.cuda.Stream()
    pinned = torch.arange(2**22).pin_memory()
    with torch.cuda.stream(side), device.adopt_stream(side) as stream:
        theirs = torch.empty_like(pinned, device="cuda")
        stream.copy(pinned, theirs, non_blocking=True)
        assert_same(stream.upload(theirs * 2).numpy(), pinned.numpy() * 2)


@needs_gpu
def test_on_a_gpu_pytorch_takes_our_memory_at_the_same_address():
    tensor = mf.Device("cuda").stream().upload(noise(2**22))
    for theirs in (torch.from_dlpack(tensor), torch.as_tensor(tensor, device="cuda")):
        assert theirs.data_ptr() == tensor.__cuda_array_interface__["data"][0]
        assert_same(theirs.cpu().numpy(), noise(2**22))
