"""Loads and saves in the background, parts of tensors, and models that pass through a window."""

import gc

import numpy as np
import pytest
import safetensors.numpy
from support import Producer, assert_same, live_bytes, noise

import memferry as mf

MODEL = {f"layer{i}": noise((12, 5, 4), "float32", i) for i in range(6)}
FIRST = MODEL["layer0"]


def assert_model(tensors, arrays=MODEL):
    assert list(tensors) == list(arrays)
    for name, array in arrays.items():
        assert_same(tensors[name].numpy(), array)


@pytest.fixture
def file(tmp_path):
    mf.save(tmp_path / "model", MODEL, max_shard_bytes=2000, durable=False)
    return mf.TensorFile(tmp_path / "model")


def test_the_manuals_sample(device, tmp_path):
    folder, state, seen = tmp_path / "step-100", device.upload_many(MODEL), []

    saving = mf.start_save(folder, state, max_shard_bytes=5 << 30)  # the tensors may be changed from here on
    saving.wait()
    weights = mf.start_load(folder, device).wait()
    for name, tensor in mf.TensorFile(folder).iterate(device, window_bytes=1 << 30):
        seen.append((name, tensor.shape))

    assert_model(weights)
    assert seen == [(name, FIRST.shape) for name in MODEL]


@pytest.mark.parametrize(
    ("part", "wanted"),
    [
        ([7, 0, 1, -1, 7], FIRST[[7, 0, 1, -1, 7]]),
        (np.r_[0:2, 8:12], FIRST[np.r_[0:2, 8:12]]),
        ([np.s_[0:2], 5, np.s_[8:]], FIRST[np.r_[0:2, 5, 8:12]]),
        (np.s_[2:4, [4, 0], 1], FIRST[2:4, [4, 0], 1]),
        ([np.s_[3:, ..., 3:], np.s_[3:, :, :2]], FIRST[3:, :, [3, 0, 1]]),
        (range(11, 0, -5), FIRST[11:0:-5]),
        ([], FIRST[:0]),
    ],
)
def test_rows_and_several_parts_load_as_one_tensor(device, file, part, wanted):
    assert_same(file.load("layer0", part=part).numpy(), wanted)
    assert_same(file.load("layer0", part=part, out=np.empty_like(wanted, order="F")).copy(), wanted)
    ((_, wide),) = file.iterate(names=["layer0"], parts={"layer0": part}, dtype="float64")
    with np.errstate(invalid="ignore"):
        assert np.array_equal(wide.numpy(), wanted.astype("float64"), equal_nan=True)


def test_bad_parts_are_named(file):
    for error, words, part in [
        (mf.OutOfRangeError, "'layer0': index 12 is outside", [0, 12]),
        (mf.UnsupportedError, "one axis at most", ([0], [1])),
        (mf.InvalidArgumentError, "alike on all the others", [np.s_[:1, :1], np.s_[1:, 1:]]),
        (mf.WrongTypeError, "not bool", np.ones(12, bool)),
        (mf.WrongTypeError, "not float", [0.5]),
    ]:
        with pytest.raises(error, match=words):
            file.load("layer0", part=part)


def test_a_load_keeps_the_order_of_its_stream(device, stream, file):
    out, foreign = device.empty(FIRST.shape, "float32"), np.zeros_like(FIRST)
    for where in ({"device": stream}, {"stream": stream}, {"device": device, "stream": stream}):
        stream.fill(out, 1)
        loaded = file.load_many(
            ["layer0", "layer1", "layer2"], out={"layer0": out, "layer1": Producer(foreign)}, **where
        )
        assert_same(foreign, MODEL["layer1"])
        assert_same(stream.download(out), FIRST)
        assert_same(stream.download(loaded["layer2"]), MODEL["layer2"])
    with pytest.raises(mf.InvalidArgumentError, match="only the stream"):
        file.load("layer0", "sim:1", stream=stream)


def test_a_load_in_the_background_gives_what_the_blocking_one_would(device, file, tmp_path):
    out, reports = np.zeros(FIRST.shape, ">f4"), []
    request = file.start_load_many(
        ["layer1", "layer0"], device, out={"layer0": out}, progress=lambda *r: reports.append(r)
    )
    file.close()
    assert request.wait() is request.wait() and request.wait()["layer0"] is out and reports[-1] == (1920, 1920)
    assert_same(out.astype("float32"), FIRST)
    assert_same(request.wait()["layer1"].numpy(), MODEL["layer1"])
    mf.start_save(tmp_path / "one.npy", FIRST).wait()
    assert_same(mf.start_load(tmp_path / "one.npy").wait().numpy(), FIRST)


def test_tied_tensors_resume_in_place(device, tmp_path):
    weight = device.upload(FIRST)
    state = {"wte": weight, "head": weight[...]}
    mf.save(tmp_path / "tied", state)
    mf.save(tmp_path / "untied", {"wte": FIRST, "head": MODEL["layer1"]})
    weight[...] = 0
    with pytest.raises(mf.OverlapError, match=r"'wte'.*'head'.*other values"):
        mf.TensorFile(tmp_path / "untied").load_many(state, out=state)
    mf.TensorFile(tmp_path / "tied").load_many(state, out=state)
    assert_same(weight.numpy(), FIRST)


def test_iterate_keeps_to_its_window_and_leaves_nothing(device, tmp_path):
    arrays = {str(i): noise(1 << 16, seed=i) for i in range(20)}
    mf.save(tmp_path / "m", arrays, durable=False)
    file, before, size, peak = mf.TensorFile(tmp_path / "m"), live_bytes(device), 1 << 18, 0
    for name, tensor in file.iterate(window_bytes=9 * size):
        peak = max(peak, device.stats().device.live - before)
        assert_same(tensor.numpy(), arrays.pop(name))
    assert not arrays and 5 * size <= peak <= 9 * size
    del tensor
    assert next(file.iterate(names=["7", "1"], window_bytes=1))[0] == "7"
    assert next(file.iterate())[0] == "0"
    assert live_bytes(device) == before
    with pytest.raises(mf.NotFoundError, match="absent"):
        file.iterate(names=["absent"])


@pytest.mark.parametrize("snapshot_bytes", [None, 0, 2500])
def test_a_save_in_the_background_has_the_values_of_its_start(device, tmp_path, snapshot_bytes):
    state = {name: device.upload(array) if name < "layer3" else array.copy() for name, array in MODEL.items()}
    for waits in (True, False):
        request = mf.start_save(tmp_path / "m", state, snapshot_bytes=snapshot_bytes, wait_for_snapshot=waits)
        request.wait_for_snapshot()
        for tensor in state.values():
            tensor[...] = 0
        assert request.wait().bytes == 5760
        found = safetensors.numpy.load_file(tmp_path / "m")
        assert all(found[name].tobytes() == (MODEL[name].tobytes() if waits else bytes(960)) for name in MODEL)


def test_saves_whose_requests_are_dropped_go_on_in_order(tmp_path):
    for step in range(5):
        mf.start_save(tmp_path, {"a": np.array(step), "b": np.array(step)}, max_shard_bytes=1, durable=False)
    gc.collect()
    mf.save(tmp_path, MODEL, max_shard_bytes=1 << 20)
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]
    assert_model(mf.load(tmp_path))


def test_a_block_is_written_in_place(device, tmp_path):
    (path := tmp_path / "cache").write_bytes(b"0123456789")
    mf.write_file(path, [device.upload(np.frombuffer(b"ab", "uint8"))], offset=3, durable=False)
    mf.start_write_file(path, [b"xyz"], offset=9).wait()
    mf.write_file(path, [b"-"], offset=0)
    assert path.read_bytes() == b"-12ab5678xyz"
