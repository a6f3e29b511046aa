"""`offload` on the CPU. test_card.py has its order on a card."""

import copy

import pytest
import torch
from torch import nn

import memferry as mf
import memferry.torch as mft


def stack():
    model = nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)) for _ in range(4)), nn.Linear(8, 8))
    model[4].weight = model[1][0].weight
    return model.eval()


def test_the_model_gives_the_same_and_is_left_as_it_was():
    model, x = stack(), torch.randn(3, 8)
    wanted, parameters = model(x), list(model.parameters())
    with torch.inference_mode(), mft.offload(model, model[:4], "cpu", slots=3) as same:
        assert same is model and torch.equal(model(x), wanted) and torch.equal(model(x), wanted)
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True)) and "forward" not in vars(model[0])
    model(x).sum().backward()
    assert model[0][0].weight.grad is not None and model[0][0].weight.untyped_storage().nbytes() == 8 * 8 * 4


def test_a_model_that_was_made_for_inference_works():
    with torch.inference_mode():
        model, x = stack(), torch.randn(3, 8)
        wanted = model(x)
        with mft.offload(model, model[:4], "cpu"):
            assert torch.equal(model(x), wanted)
        assert torch.equal(model(x), wanted)


def test_weights_that_change_meanwhile_are_used():
    model, other, x = stack(), stack(), torch.randn(3, 8)
    with torch.no_grad(), mft.offload(model, model[:4], "cpu"):
        model(x)
        model.load_state_dict(other.state_dict())
        assert torch.equal(model(x), other(x))


def test_a_source_converts_and_leaves_the_model_on_meta(tmp_path):
    saved, x = stack(), torch.randn(3, 8).double()
    mft.save_file({f"old.{name}": each for name, each in saved.state_dict().items()}, tmp_path / "model")
    with torch.device("meta"):
        model = stack().double()
    with (
        pytest.raises(mf.Error, match=r"lacks '0\.0\.weight'"),
        mft.offload(model, model[:4], "cpu", tmp_path / "model"),
    ):
        pass
    with torch.no_grad(), mft.offload(model, model[:4], "cpu", tmp_path / "model", rename=lambda name: name[4:]):
        assert torch.equal(model(x), saved.double()(x))
        (tmp_path / "model").write_bytes(b"")
        with pytest.raises(OSError, match="model"):
            model(x), model(x)
    assert all(each.is_meta for each in model.state_dict().values())


class Gives(nn.Module):
    def __init__(self, value, inner=None):
        super().__init__()
        self.weight, self.inner = nn.Parameter(torch.full((4,), float(value))), inner

    def forward(self):
        return {"inner": self.inner and self.inner(), "own": self.weight[1:]}


def test_a_view_of_the_weights_outlasts_their_slot_and_blocks_may_nest():
    blocks = [Gives(0), Gives(1, inner := Gives(9)), Gives(2), Gives(3), inner]
    model = nn.ModuleList(blocks[:4])
    with torch.no_grad():
        with mft.offload(model, blocks, "cpu"):
            results = [block() for block in model]
        with pytest.raises(mf.MisuseError, match="more slots"), mft.offload(model, blocks, "cpu", slots=1):
            model[1]()
    assert [each["own"][0] for each in results] == [0, 1, 2, 3] and results[1]["inner"]["own"][0] == 9


def test_lists_of_blocks_and_their_hooks_have_their_weights_and_nothing_else_does(tmp_path):
    def made():
        return nn.ModuleList(nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)]) for _ in range(2))

    saved, model, x, seen = made(), made().to("meta"), torch.randn(4), []
    mft.save_file(saved.state_dict(), tmp_path / "model")
    model[1][0].register_forward_pre_hook(lambda each, _: seen.append(each.bias.clone()))
    with torch.no_grad(), mft.offload(model, model, "cpu", tmp_path / "model"):
        assert torch.equal(model[1][0](x), saved[1][0](x)) and torch.equal(model[0][1].forward(x), saved[0][1](x))
        with pytest.raises(mf.MisuseError, match=r"\['0.0.weight'\]: it is used outside"):
            nn.functional.linear(x, model[0][0].weight)
    assert torch.equal(seen[0], saved[1][0].bias)


def test_misuse_is_refused_and_undone():
    model = stack()
    before = copy.deepcopy(model.state_dict())
    with mft.offload(model, model[:4], "cpu"):
        with pytest.raises(mf.MisuseError, match="for inference"):
            model(torch.randn(3, 8)).sum().backward()
        model[2][0].bias.data = model[2][0].bias.data.clone()
        with pytest.raises(mf.MisuseError, match="replaced"):
            model(torch.randn(3, 8))
        with pytest.raises(mf.MisuseError, match="already"), mft.offload(model, model[:4], "cpu"):
            pass
    for given, blocks, message in [
        (model, [nn.Linear(1, 1)], "block 0 is no part"),
        (model, [], "no block"),
        (model, model[4], "list of modules"),
        (on_meta := stack().to("meta"), on_meta[:4], r"\['0.0.weight'\]: .*meta"),
    ]:
        with pytest.raises(mf.Error, match=message), mft.offload(given, blocks, "cpu"):
            pass
    assert all(torch.equal(each, before[name]) for name, each in model.state_dict().items())
