"""memferry.torch's order with PyTorch's streams and allocator. The GPU kit has this file, and it needs no other but
cards.py."""

import gc
import weakref

import pytest
import safetensors.torch
import torch
from cards import Real, StandIn

import memferry as mf
import memferry.torch as mft
from memferry.torch import _places

pytestmark = pytest.mark.filterwarnings("ignore:CUDA initialization")  # PyTorch cannot start on the double

LARGE = 300_000  # floats, which take the route of large copies


@pytest.fixture(params=["stand-in", "cuda:0", "cuda:1"])
def card(request):
    """cuda:1 is never the current device."""
    if request.param != "stand-in":
        index = int(request.param[-1])
        if torch.cuda.device_count() <= index:
            pytest.skip(f"PyTorch finds no {request.param}")
        yield Real(index)
        return
    engine = mf.Device()
    made = StandIn(engine if engine.info.backend == "cuda" else mf.Device("sim"))
    _places.stand_ins.append(made)
    yield made
    _places.stand_ins.remove(made)
    made.current.sync()


def state(seed=0):
    generator = torch.Generator().manual_seed(seed)
    shapes = {"large": (LARGE,), "matrix": (30, 20), "scalar": (), "none": (0, 3)}
    return {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()} | {"ids": torch.arange(7)}


def assert_holds(card, found, wanted):
    assert found.keys() == wanted.keys()
    for name, tensor in wanted.items():
        assert found[name].dtype == tensor.dtype and torch.equal(card.values(found[name]), tensor), name


def test_to_goes_up_and_down_with_layouts_and_conversions(card):
    wanted = state() | {"turned": torch.randn(5, 9).T, "gaps": torch.randn(8, 8)[::2, 1::3]}
    there = mft.to(wanted, card.where, torch.float16)
    assert_holds(card, there, {k: v.half() if v.is_floating_point() else v for k, v in wanted.items()})
    assert there["turned"].stride() == (1, 9)
    back = mft.to(there, "cpu", torch.float32)
    assert torch.equal(back["large"], wanted["large"].half().float()) and not card.holds(back["large"])
    assert mft.to(there["ids"], card.where) is there["ids"]


def test_to_keeps_the_order_of_a_side_stream(card):
    with card.on(card.new_stream()):
        old = mft.to(torch.ones(LARGE), card.where)
        copy = card.clone(old)
        del old  # its memory goes to the next tensor, while that copy is only queued
        new = mft.to(torch.full((LARGE,), 2.0), card.where)
        card.fill(new[:10], 3)
        assert mft.to(new, "cpu")[9:11].tolist() == [3, 2] and (card.values(copy) == 1).all()


def test_uploads_do_not_wait_for_the_stream(card):
    pageable, pinned = torch.randn(1000), mft.pin(torch.randn(LARGE), device=card.engine)
    wanted = {"pageable": pageable.clone(), "pinned": pinned.clone()}
    mft.to([pageable, pinned], card.where)  # the first allocations may wait
    with card.busy():
        there = {"pageable": mft.to(pageable, card.where), "pinned": mft.to(pinned, card.where, non_blocking=True)}
        pageable.zero_()
        del pinned
        mft.empty_pinned(LARGE, device=card.engine).zero_()
    assert_holds(card, there, wanted)


def test_a_dropped_tensor_is_free_at_once(card, tmp_path):
    mft.save_file(state(), tmp_path / "model")
    before = card.live
    for load in (
        lambda: mft.to(state(), card.where),
        lambda: mft.load_file(tmp_path / "model", card.where),
        lambda: dict(mft.iterate(tmp_path / "model", card.where)),
        lambda: list(mft.prefetch([state()], card.where)),
    ):
        loaded = load()
        assert card.live > before
        del loaded
        assert card.live == before


@pytest.mark.parametrize("save", [safetensors.torch.save_file, torch.save])
def test_loads_follow_the_work_on_the_memory_that_they_get(card, tmp_path, save):
    save(state(), tmp_path / "model")
    for load in (mft.load_file, mft.load_state, lambda *given: dict(mft.iterate(*given, window_bytes=4000))):
        old = mft.to(state(1), card.where)
        copies = {name: card.clone(tensor) for name, tensor in old.items()}
        del old
        assert_holds(card, load(tmp_path / "model", card.where), state())
        assert_holds(card, copies, state(1))


def test_load_into_writes_after_earlier_reads_and_bumps_versions(card, tmp_path):
    wanted = torch.nn.Linear(600, 600)
    mft.save_file(wanted.state_dict(), tmp_path / "model")
    model = torch.nn.Linear(600, 600).bfloat16()
    old = model.weight.detach().clone()
    mft.to(model, card.where)
    copy, version = card.clone(model.weight), model.weight._version
    mft.load_into(model, tmp_path / "model")
    assert model.weight._version > version and torch.equal(card.values(copy), old)
    assert_holds(card, model.state_dict(), wanted.bfloat16().state_dict())
    for start in ("meta", "cpu"):
        model = torch.nn.Linear(600, 600, device=start, dtype=torch.bfloat16)
        model.bias.grad = torch.ones_like(model.bias)
        mft.load_into(model, tmp_path / "model", device=card.where)
        assert_holds(card, model.state_dict(), wanted.state_dict())
        assert start == "meta" or card.holds(model.bias.grad)


def test_saves_see_the_work_before_them_and_not_that_after(card, tmp_path):
    with card.on(card.new_stream()):
        tensors = mft.to(state(), card.where)
        card.fill(tensors["large"], 1)
        mft.save_file(tensors, tmp_path / "first", durable=False)
        card.fill(tensors["large"], 2)
        request = mft.start_save({"model": tensors, "step": torch.tensor(4)}, tmp_path / "second", durable=False)
        card.fill(tensors["large"], 3)
    request.wait()
    assert (mft.load_file(tmp_path / "first")["large"] == 1).all()
    found = mft.load_state(tmp_path / "second")
    assert (found["model"]["large"] == 2).all() and found["step"] == 4


def test_prefetch_needs_nothing_of_the_busy_stream_and_guards_its_reads(card):
    list(mft.prefetch([torch.ones(LARGE)] * 6, card.where))  # the first allocations may wait
    batches = mft.prefetch(({"x": torch.full((LARGE,), float(n)), "n": n} for n in range(3)), card.where, depth=3)
    with card.busy():
        numbers = [batch["n"] for batch in batches]
    assert numbers == [0, 1, 2]
    copies = [card.clone(x) for x in mft.prefetch((torch.full((LARGE,), float(n)) for n in range(8)), card.where)]
    assert [card.values(x).unique().item() for x in copies] == list(range(8))


def test_prefetch_reads_ahead_and_lets_go_of_each_batch(card):
    made = []

    def loader():
        for n in range(6):
            made.append(weakref.ref((batch := [torch.full((LARGE,), float(n))])[0].untyped_storage()))
            yield batch.pop()

    before = card.live
    for n, batch in enumerate(mft.prefetch(loader(), card.where, depth=2)):
        assert len(made) == min(n + 3, 6) and all(source() is None for source in made[: n + 1])
        assert card.values(batch)[-1] == n and card.live - before < 4.5 * batch.nbytes
    del batch
    assert card.live == before


def test_prefetch_goes_on_with_no_pinned_memory_and_a_loader_that_reuses_its_own(card):
    def loader(buffer=torch.empty(LARGE)):  # noqa: B008
        return (buffer.fill_(n) for n in range(5))

    gc.collect()
    card.engine.trim()
    card.engine.set_limits(pinned_bytes=card.engine.stats().pinned.reserved + card.engine.stats().staging_bytes)
    try:
        assert [card.values(x).unique().item() for x in mft.prefetch(loader(), card.where)] == list(range(5))
    finally:
        card.engine.set_limits(pinned_bytes=mf.UNLIMITED)


def test_leaving_a_loop_early_frees_what_was_read_ahead(card, tmp_path):
    mft.save_file({str(n): torch.ones(LARGE) for n in range(8)}, tmp_path / "model")
    before = card.live
    for loop in (mft.prefetch([state()] * 9, card.where), mft.iterate(tmp_path / "model", card.where)):
        steps = iter(loop)
        next(steps)
        steps.close()
        assert card.live == before


def test_blocks_swap_out_and_in_in_the_streams_order(card):
    wanted = [torch.randn(16, 2, 64) for _ in range(3)]
    layers, pool = mft.to(wanted, card.where), mft.empty_pinned((3, 8, 2, 64), device=card.engine)
    card.fill(layers[1][9], 7)
    wanted[1][9] = 7
    mft.copy_blocks(layers, pool, mft.to(torch.tensor([9, 2]), card.where), [4, 0])
    assert torch.equal(pool[:, [4, 0]], torch.stack(wanted)[:, [9, 2]])
    mft.copy_blocks(pool, layers, [0], [1])  # which also builds the kernels
    with card.busy():
        mft.copy_blocks(pool, layers, [4], [0], non_blocking=True)
    assert torch.equal(card.values(layers[1])[:2], wanted[1][[9, 2]])


class Probe(torch.nn.Module):
    """Its compute is a read of its weights, which is only queued."""

    def __init__(self, card, number):
        super().__init__()
        self.card = card
        self.weight = torch.nn.Parameter(torch.full((LARGE + number,), float(number)))
        self.bias = torch.nn.Parameter(torch.full((3,), -float(number), dtype=torch.float16))

    def forward(self):
        return self.card.clone(self.weight), self.card.clone(self.bias)


@pytest.mark.parametrize("source", ["memory", "pageable", "safetensors", "pickle"])
def test_offload_never_overwrites_a_slot_that_compute_has_yet_to_read(card, tmp_path, source):
    model = torch.nn.ModuleList(Probe(card, n) for n in range(5))
    path = None if source in ("memory", "pageable") else tmp_path / "model"
    if path:
        (torch.save if source == "pickle" else mft.save_file)(model.state_dict(), path)
        model.to("meta")
    gc.collect()
    card.engine.trim()
    pinned, before, order = card.engine.stats().pinned.live, card.live, [0, 1, 2, 3, 4, 0, 1, 4, 4, 2, 0, 3]
    if source == "pageable":
        card.engine.set_limits(pinned_bytes=card.engine.stats().pinned.reserved + card.engine.stats().staging_bytes)
    try:
        with torch.no_grad(), mft.offload(model, model, card.where, path):
            assert 2 * 4 * LARGE < card.live - before < 3 * 4 * LARGE
            assert (card.engine.stats().pinned.live - pinned > 5 * 4 * LARGE) == (source == "memory")
            seen, first, other = [model[n]() for n in order[:7]], card.current, card.new_stream()
            with card.on(other):
                card.follow(first)
                seen += [model[n]() for n in order[7:]]
            card.follow(other)
    finally:
        card.engine.set_limits(pinned_bytes=mf.UNLIMITED)
    assert [(card.values(w).unique().item(), card.values(b)[0].item()) for w, b in seen] == [(n, -n) for n in order]
    del seen
    card.engine.trim()
    assert card.live == before and card.engine.stats().pinned.live == pinned
    assert model[3].weight.is_meta if path else model[3].weight[-1] == 3
