"""`to`, `pin`, `prefetch` and `copy_blocks` on the CPU."""

import collections
import copy
import dataclasses
import weakref

import pytest
import torch
from support import live_bytes, run_python
from test_wrappers import UNPLAIN
from torch import nn

import memferry as mf
import memferry.torch as mft

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Sample:
    image: torch.Tensor
    name: str


def tied_model():
    model = nn.Sequential(nn.Embedding(10, 8), nn.LSTM(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 10), nn.Conv2d(3, 4, 2))
    model[3].weight = model[0].weight
    return model.to(memory_format=torch.channels_last)


def test_importing_memferry_does_not_import_pytorch():
    assert run_python("import sys, memferry; assert 'torch' not in sys.modules").returncode == 0


def test_containers_keep_their_classes_and_only_floats_convert():
    x, labels = torch.randn(4, 3), torch.arange(4)
    given = collections.OrderedDict(a=[Point(x, labels), (None, "text")], b=Sample(x, "n"), c=collections.UserDict(x=x))
    moved = mft.to(given, "cpu", torch.bfloat16)
    assert [type(each) for each in (moved, moved["a"][0], moved["b"], moved["c"])] == [
        collections.OrderedDict,
        Point,
        Sample,
        collections.UserDict,
    ]
    assert torch.equal(moved["a"][0].x, x.bfloat16()) and moved["a"][0].y is labels and moved["a"][1] == (None, "text")
    assert moved["b"].image is moved["a"][0].x is moved["c"]["x"]
    assert given["b"].image is given["c"]["x"] is x


class Moves:
    def to(self, *given):
        self.given = given


def test_other_mappings_are_left_as_they_were_and_objects_move_themselves():
    given, mover = weakref.WeakValueDictionary(x=(x := torch.ones(2))), Moves()
    assert mft.to(given, "cpu", torch.float16)["x"].dtype == torch.float16 and given["x"] is x
    assert mft.to([mover], "cpu") == [mover] and mover.given == (torch.device("cpu"),)


def test_a_buffer_that_distant_modules_share_stays_shared():
    model = nn.Sequential(nn.Identity(), nn.Linear(2048, 2100), nn.Identity())
    model[0].table = model[2].table = nn.Buffer(torch.ones(2))
    mft.to(model, "cpu", torch.float16)
    assert model[0].table is model[2].table and model[0].table.dtype == torch.float16


@pytest.mark.parametrize("given", [torch.uint8, torch.int32, torch.float16, torch.float8_e5m2, torch.bool])
@pytest.mark.parametrize("wanted", [torch.float32, torch.int64, torch.complex64])
def test_a_lone_tensor_converts_as_pytorch_does(given, wanted):
    x = torch.arange(12).reshape(3, 4).to(given).T
    found = mft.to(x, "cpu", wanted)
    assert torch.equal(found, x.to(wanted)) and found.stride() == (1, 4) and found.untyped_storage().resizable()


def test_a_module_moves_as_by_its_own_to():
    model = tied_model()
    model[3](torch.randn(2, 8)).sum().backward()
    wanted, weight = copy.deepcopy(model).to(torch.float64), model[0].weight
    assert mft.to(model, "cpu", torch.float64) is model
    assert model[0].weight is model[3].weight is weight and weight.requires_grad and weight.grad.dtype == torch.float64
    for name, tensor in wanted.state_dict().items():
        found = model.state_dict()[name]
        assert (found.dtype, found.stride()) == (tensor.dtype, tensor.stride()) and torch.equal(found, tensor), name
    assert model[1](torch.randn(2, 8).double())[0].dtype == torch.float64
    assert mft.to(model, "meta")[4].weight.is_meta


def test_gradients_flow_and_pytorch_moves_what_only_it_knows():
    x = torch.ones(3, requires_grad=True)
    mft.to([x], "cpu", torch.float64)[0].sum().backward()
    assert x.grad.tolist() == [1, 1, 1]
    for name in ("negated", "sparse", "nested"):
        assert mft.to({"x": UNPLAIN[name]()}, "cpu", torch.float64)["x"].dtype == torch.float64
    assert mft.to(UNPLAIN["negated"](), "cpu", torch.float64).tolist() == [-2]
    packed = nn.utils.rnn.pack_sequence([torch.ones(2), torch.ones(1)])
    assert mft.to([packed], "cpu", torch.float64)[0].batch_sizes.dtype == torch.int64


def test_bad_input_is_named_before_anything_changes():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].bias.untyped_storage().resize_(0)
    with pytest.raises(mf.DLPackError, match=r"\['1.bias'\]: .* freed"):
        mft.to(model, "cpu", torch.float16)
    assert model[0].weight.dtype == torch.float32
    with pytest.raises(mf.DLPackError, match=r"\['a'\]\[1\]: "):
        mft.to({"a": [torch.ones(1), UNPLAIN["freed"]()]}, "cpu", torch.float16)
    loop = []
    loop.append(loop)
    for call, message in [
        (lambda: mft.to(loop, "cpu"), "contains itself"),
        (lambda: mft.to(model, "cpu", torch.int8), "floating-point"),
        (lambda: mft.to(model, "cpu", "float16"), "torch.dtype"),
        (lambda: mft.to(model, "gpu"), "one of PyTorch's"),
        (lambda: mft.to(model, "cuda:99"), "there is no cuda:99"),
        (lambda: mft.prefetch(3, "cpu"), "iterable"),
        (lambda: mft.pin({"x": UNPLAIN["sparse"]()}), r"\['x'\]: .* sparse"),
        (lambda: mft.copy_blocks([torch.ones(1)], [UNPLAIN["negated"]()], [0]), "layer 0 of the destination"),
    ]:
        with pytest.raises(mf.Error, match=message):
            call()


def test_pinned_tensors_take_their_own_size(device):
    before = live_bytes(device)
    pool = mft.empty_pinned((5, 1 << 18), torch.float32)
    assert pool.shape == (5, 1 << 18) and pool.is_contiguous() and device.find_pinned(pool)
    assert pool.nbytes <= live_bytes(device) - before <= 1.02 * pool.nbytes
    row = pool[2]
    del pool
    assert live_bytes(device) > before and mft.pin(row) is row
    del row
    assert live_bytes(device) == before and mft.empty_pinned((0, 2), torch.int8).shape == (0, 2)


def test_pin_copies_containers_and_modules_or_changes_nothing(device):
    model, x = tied_model(), torch.randn(600, 500).T
    wanted = copy.deepcopy(model.state_dict())
    pinned = mft.pin({"x": x, "model": model, "lazy": UNPLAIN["conjugated"]()})
    assert torch.equal(pinned["x"], x) and pinned["x"].stride() == x.stride() and pinned["lazy"].item() == 1 - 2j
    assert all(device.find_pinned(each) and torch.equal(each, wanted[k]) for k, each in model.state_dict().items())
    assert model[0].weight is model[3].weight
    del pinned, model
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(2048, 2048))
    device.set_limits(pinned_bytes=live_bytes(device) + (8 << 20))
    try:
        with pytest.raises(mf.OverBudgetError, match=r"\['1.weight'\]: "):
            mft.pin(model)
    finally:
        device.set_limits(pinned_bytes=mf.UNLIMITED)
    assert not device.find_pinned(model[0].weight)


@pytest.mark.parametrize("dtype", [None, torch.float64])
def test_prefetch_passes_on_an_exception_in_its_turn_and_survives_reused_memory(dtype):
    def loader(buffer=torch.empty(3)):  # noqa: B008
        yield from ((buffer.fill_(n), buffer.numpy()) for n in range(4))
        raise KeyError("the loader's own")

    seen = []
    with pytest.raises(KeyError, match="loader's own"):
        for batch in mft.prefetch(loader(), "cpu", dtype=dtype):
            seen.append((batch[0][0].item(), batch[1][0]))
    assert seen == [(n, n) for n in range(4)]


WORKERS = """
import sys
import torch
import memferry.torch as mft

class Files(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, n):
        return mft.to(mft.load_file(sys.argv[1])["x"][n], "cpu", torch.float16)

if __name__ == "__main__":
    mft.save_file({"x": torch.arange(6.0).expand(300_000, 6).T}, sys.argv[1])
    for start in ("fork", "spawn"):
        loader = torch.utils.data.DataLoader(Files(), 2, num_workers=1, multiprocessing_context=start)
        batches = mft.prefetch(loader, "cpu", dtype=torch.float32)
        assert len(batches) == 3
        for epoch in range(2 if start == "fork" else 1):
            assert [batch[:, -1].tolist() for batch in batches] == [[0, 1], [2, 3], [4, 5]]
"""


def test_forked_and_spawned_workers_use_it_too(tmp_path):
    (script := tmp_path / "workers.py").write_text(WORKERS)
    done = run_python("import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')", script, tmp_path / "x")
    assert (done.returncode, done.stderr) == (0, "")


def test_blocks_move_along_any_axis_and_bump_the_version():
    layers, pool = [torch.randn(2, 6, 4) for _ in range(3)], torch.zeros(3, 2, 4, 4)
    mft.copy_blocks(layers, pool, torch.tensor([5, 1]), [0, 3], axis=1)
    assert torch.equal(pool[:, :, [0, 3]], torch.stack(layers)[:, :, [5, 1]]) and pool._version > 0
    assert not pool[:, :, 1:3].any()
