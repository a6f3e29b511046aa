"""Files, states and modules."""

import collections
import json
import math
import os
import random

import numpy as np
import pytest
import safetensors.torch
import torch
from test_moving import tied_model
from test_wrappers import UNPLAIN
from torch import nn

import memferry as mf
import memferry.torch as mft

TYPES = "bool uint8 int8 int16 uint16 int32 int64 float16 bfloat16 float32 float64 complex64 float8_e4m3fn float8_e5m2"


def same(one, other):
    """Of the same classes, and bit for bit."""
    if type(one) is not type(other):
        return False
    if isinstance(one, torch.Tensor):
        as_bytes = [each.detach().contiguous().view(-1).view(torch.uint8) for each in (one, other)]
        return (one.shape, one.dtype) == (other.shape, other.dtype) and torch.equal(*as_bytes)
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    return repr(one) == repr(other)


def test_files_pass_to_and_from_safetensors(tmp_path):
    tensors = {name: (torch.rand(3, 4) * 9).to(getattr(torch, name)) for name in TYPES.split()}
    tensors |= {"scalar": torch.tensor(2.5), "none": torch.ones(0, 2), "naïve ☃": torch.ones(1)}
    tensors["pairs"] = torch.arange(6, dtype=torch.uint8).view(2, 3).view(torch.float4_e2m1fn_x2)
    safetensors.torch.save_file(tensors, tmp_path / "theirs")
    assert mft.save_file(tensors=tensors, filename=tmp_path / "ours", metadata={"format": "pt"}) is None
    assert same(safetensors.torch.load_file(tmp_path / "ours"), tensors)
    loaded = mft.load_file(filename=str(tmp_path / "theirs"), device="cpu")
    assert same(loaded, tensors) and same(dict(mft.iterate([tmp_path / "theirs"], window_bytes=50)), tensors)
    assert all(each.untyped_storage().resizable() and each._base is None for each in loaded.values())
    halved = mft.load_file(tmp_path / "ours", dtype=torch.float16)
    assert same(halved["float32"], tensors["float32"].half()) and same(halved["float8_e5m2"], tensors["float8_e5m2"])


def test_save_file_takes_shared_strided_and_lazy_tensors_and_names_the_others(tmp_path):
    x = nn.Parameter(torch.randn(4, 6))
    mft.save_file({"a": x, "b": x.T[::2], "lazy": UNPLAIN["conjugated"]()}, tmp_path / "model", max_shard_bytes=100)
    found = mft.load_file(tmp_path / "model")
    assert torch.equal(found["a"], x) and torch.equal(found["b"], x.T[::2]) and found["lazy"].item() == 1 - 2j
    for bad in (3, *(UNPLAIN[name]() for name in ("sparse", "meta", "fake", "nested"))):
        with pytest.raises(mf.Error, match="tensor 'bad': "):
            mft.save_file({"a": x, "bad": bad}, tmp_path / "other")
    assert os.listdir(tmp_path) == ["model"]


class Runs:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickles_load_without_running_code_or_keeping_the_file(tmp_path):
    path, state = tmp_path / "model.pt", {"model": tied_model().state_dict(), "step": 7}
    torch.save(state, path)
    flat, nested, model = mft.load_file(path), mft.load_state(path), tied_model()
    mft.load_into(model, path, rename=lambda name: name.removeprefix("model."))
    torch.save({"x": Runs(tmp_path / "ran")}, path)
    assert same(nested, state) and same(model.state_dict(), state["model"])
    assert same(flat, {f"model.{name}": each for name, each in state["model"].items()})
    with pytest.raises(mf.BadFormatError, match="weights_only"):
        mft.load_file(path)
    assert not (tmp_path / "ran").exists()


def test_a_folder_of_pickled_shards_loads_unless_its_index_leads_outside(tmp_path):
    tensors, index = {"a": torch.ones(2), "b": torch.zeros(3)}, tmp_path / "pytorch_model.bin.index.json"
    for name, tensor in tensors.items():
        torch.save({name: tensor}, tmp_path / f"{name}.bin")
    index.write_text(json.dumps({"weight_map": {"a": "a.bin", "b": "b.bin"}}))
    assert same(mft.load_file(tmp_path), tensors)
    index.write_text(json.dumps({"weight_map": {"a": "../a.bin"}}))
    with pytest.raises(mf.BadFormatError, match="outside its folder"):
        mft.load_file(tmp_path)


def test_a_state_comes_back_as_it_was(tmp_path):
    model = tied_model()
    optimizer = torch.optim.AdamW(model.parameters())
    state = {
        "model": model.state_dict(),
        "schedule": torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 5]).state_dict(),
        "optimizer": optimizer.state_dict(),
        "random": [random.getstate(), np.random.get_state(), torch.get_rng_state()],
        "keys": {0: torch.ones(1), "0": torch.zeros(1), (1, "a"): None, 2.5: True, None: b"\0\xff", "\udc80": 1j},
        "keys.0": torch.full((2,), 3),
        "numbers": (math.inf, -math.inf, math.nan, -0.0, 1.0, 1e-320, -(2**70), np.float64(0.1), np.int8(3)),
        "names": [torch.bfloat16, torch.device("cuda:1"), torch.Size([2, 3]), {4}, frozenset(), {"tuple": []}],
        "__metadata__": torch.ones(2),
    }
    mft.start_save(state, tmp_path / "state", metadata={"note": "x"}).wait()
    found = mft.load_state(tmp_path / "state")
    assert same(found, state) and list(found) == list(state) and found["model"]._metadata == state["model"]._metadata
    assert found["model"]["0.weight"] is found["model"]["3.weight"]
    assert found["model"]["4.weight"].stride() == model[4].weight.stride()
    assert same(safetensors.torch.load_file(tmp_path / "state")["model.0.weight"], state["model"]["0.weight"])
    again = tied_model()
    mft.load_into(again, tmp_path / "state", rename=lambda name: name[6:] if name.startswith("model.") else None)
    assert same(again.state_dict(), state["model"])


def test_version_1_of_the_nesting_is_as_documented(tmp_path):
    text = (
        '{"version":1,"state":{"dict":[[[0,{"tuple":[{"tensor":["0.0",null]},{"float":"inf"}]}]],null]},"aliases":{}}'
    )
    safetensors.torch.save_file({"0.0": torch.ones(2)}, tmp_path / "state", {"memferry.state": text})
    assert same(mft.load_state(tmp_path / "state"), {0: (torch.ones(2), math.inf)})
    for bad, message in [
        (text.replace(":1,", ":2,"), "version 2"),
        (text[:40], "malformed"),
        (text.replace("tuple", "eval"), "malformed"),
        (text.replace('"0.0"', '"absent"'), "no tensor 'absent'"),
        ("[" * 100_000, "malformed"),
    ]:
        safetensors.torch.save_file({"0.0": torch.ones(2)}, tmp_path / "state", {"memferry.state": bad})
        with pytest.raises(mf.Error, match=message):
            mft.load_state(tmp_path / "state")


@pytest.mark.parametrize(
    "bad", [object(), nn.Linear(1, 1), UNPLAIN["sparse"](), np.array(["a"]), torch.ones(1, dtype=torch.complex128)]
)
def test_what_a_state_cannot_hold_is_named_and_the_old_file_stays(tmp_path, bad):
    mft.start_save({"step": 1}, tmp_path / "state").wait()
    with pytest.raises(mf.Error, match=r"optimizer\W+state\W+3\W"):
        mft.start_save({"optimizer": {"state": {3: bad}}}, tmp_path / "state")
    assert mft.load_state(tmp_path / "state") == {"step": 1}


def test_a_save_whose_request_is_dropped_goes_on(tmp_path):
    for step in range(3):
        mft.start_save({"x": torch.full((300_000,), step), "step": step}, tmp_path / "state", max_shard_bytes=1 << 20)
    mft.start_save([], tmp_path / "other").wait()
    mft.start_save({"step": 3}, tmp_path / "state", max_shard_bytes=1 << 20).wait()
    assert mft.load_state(tmp_path / "state") == {"step": 3}


@pytest.mark.parametrize("save", [mft.save_file, torch.save])
@pytest.mark.parametrize("start", ["cpu", "meta"])
def test_load_into_converts_and_keeps_ties(tmp_path, save, start):
    saved = tied_model().state_dict()
    saved["2.num_batches_tracked"] = torch.tensor(5, dtype=torch.int32)
    save({name: each for name, each in saved.items() if name != "0.weight"}, tmp_path / "model")
    with torch.device(start):
        model = tied_model().bfloat16()
    model[4].bias.requires_grad_(False).label = "kept"
    weight = model[0].weight
    assert mft.load_into(model, tmp_path / "model") == ([], [])
    assert model[0].weight is model[3].weight and (model[0].weight is weight) == (start == "cpu")
    assert (model[4].bias.label, model[4].bias.requires_grad, model[4].weight.requires_grad) == ("kept", False, True)
    for name, tensor in model.state_dict().items():
        assert torch.equal(tensor, saved[name].to(torch.int64 if "tracked" in name else torch.bfloat16)), name
    assert model[4].weight.is_contiguous(memory_format=torch.channels_last)
    model[1](torch.ones(2, 8).bfloat16())[0].sum().backward()


@pytest.mark.parametrize("save", [mft.save_file, torch.save])
def test_a_file_that_does_not_fit_changes_nothing(tmp_path, save):
    model, path = tied_model(), tmp_path / "model"
    before, good = {k: v.clone() for k, v in model.state_dict().items()}, dict(tied_model().state_dict())
    for tensors, options, message in [
        (good | {"extra": torch.ones(1)}, {}, "has 'extra', which the module lacks"),
        ({k: v for k, v in good.items() if k != "4.bias"}, {}, "lacks '4.bias'"),
        (good | {"4.bias": torch.ones(5)}, {"strict": False}, r"'4.bias' has shape \(4,\) in the module, and \(5,\)"),
        (good | {"3.weight": torch.ones(10, 8)}, {}, "other values"),
        (good, {"rename": {"4.bias": "3.bias"}}, "gives '3.bias' for both"),
        (good, {"rename": len}, "a name or None"),
    ]:
        save(tensors, path)
        with pytest.raises(mf.Error, match=message):
            mft.load_into(model, path, **options)
        assert same(dict(model.state_dict()), before)
    found = mft.load_into(model, path, strict=False, rename={"4.bias": "other", "2.num_batches_tracked": None})
    assert (found.missing_keys, found.unexpected_keys) == (["4.bias"], ["other"])


def test_the_hooks_after_a_load_run(tmp_path):
    saved, model = nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2))
    model[0].register_load_state_dict_post_hook(lambda each, _: setattr(each, "total", each.weight.sum().item()))
    mft.save_file(saved.state_dict(), tmp_path / "model")
    mft.load_into(model, tmp_path / "model", rename="0.".__add__)
    assert model[0].total == saved.weight.sum().item()


def test_autograd_notices_a_load(tmp_path):
    model = nn.Linear(2, 2)
    mft.save_file(model.state_dict(), tmp_path / "model")
    loss = model(torch.ones(2, requires_grad=True)).sum()
    mft.load_into(model, tmp_path / "model")
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


class Unusual(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.extra, self.lazy = torch.full((2,), value), nn.LazyLinear(2)
        self.register_buffer("table", torch.empty(3), persistent=False)

    def get_extra_state(self):
        return self.extra.clone()

    def set_extra_state(self, state):
        self.extra = state


def test_entries_that_a_module_computes_go_back_through_it(tmp_path):
    saved, model = Unusual(1.0), Unusual(2.0)
    saved.lazy(torch.ones(5))
    mft.save_file(saved.state_dict(), tmp_path / "model")
    mft.load_into(model, tmp_path / "model")
    assert same(model.state_dict(), saved.state_dict())


class Tables(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.register_buffer("known", torch.empty(3), persistent=False)
        self.register_buffer("unknown", torch.empty(3), persistent=False)

    def reset_parameters(self):
        super().reset_parameters()
        if hasattr(self, "known"):
            self.known.copy_(torch.arange(3))


def test_a_buffer_that_no_file_holds_is_computed_or_reported(tmp_path):
    saved = Tables()
    mft.save_file(saved.state_dict(), tmp_path / "model")
    with torch.device("meta"):
        model = Tables()
        with pytest.raises(mf.InvalidArgumentError, match="'unknown' is on meta"):
            mft.load_into(model, tmp_path / "model")
        assert mft.load_into(model, tmp_path / "model", strict=False).missing_keys == ["unknown"]
    assert same(model.state_dict(), saved.state_dict()) and model.known.tolist() == [0, 1, 2] and model.unknown.is_meta


def test_iterate_keeps_to_its_window_over_several_files(tmp_path):
    paths = [tmp_path / "a", tmp_path / "b"]
    for path in paths:
        mft.save_file({f"{path.name}{n}": torch.full((1000,), n) for n in range(10)}, path)
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        seen = collections.deque(map(lambda item: (item[0], item[1][0].item()), mft.iterate(paths, window_bytes=32000)))  # noqa: C417
    assert list(seen) == [(f"{path.name}{n}", n) for path in paths for n in range(10)]
    changes = [each.nbytes() for each in profile.profiler.kineto_results.events() if each.name() == "[memory]"]
    assert 16000 <= max(np.cumsum(changes)) <= 32000
    with pytest.raises(FileNotFoundError):
        mft.iterate([*paths, tmp_path / "c"])
