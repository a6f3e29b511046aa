"""Loading and saving, against NumPy and the safetensors package."""

import errno

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from support import Producer, assert_same, live_bytes, noise

import memferry as mf

ARRAYS = {"weight": noise((8, 6), "float32"), "größe": np.array(3), "none": np.empty((0, 2), "int8")}


@pytest.fixture
def model(tmp_path):
    safetensors.numpy.save_file(ARRAYS, tmp_path / "model.safetensors", {"step": "7"})
    return tmp_path / "model.safetensors"


def test_a_npy_file_is_one_tensor(device, tmp_path):
    array = np.asfortranarray(np.arange(12, dtype=">i4").reshape(3, 4))
    np.save(tmp_path / "in.npy", array)
    tensor = mf.load(tmp_path / "in.npy", device)
    assert tensor.device == device and np.array_equal(tensor.numpy(), array)
    for data in (tensor[::-1, 1], array[::-1, 1]):
        mf.save(str(tmp_path / "out.npy"), data)
        assert np.load(tmp_path / "out.npy").tolist() == [9, 5, 1]


def test_safetensors_load_by_name(device, model):
    tensors = mf.load(model)
    assert tensors.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        assert_same(tensors[name].numpy(), array)
    (only,) = mf.load(model.parent, device.name, names=["weight"], memory="pinned").values()
    assert (only.memory, only.shape) == ("pinned", (8, 6))


def test_a_file_lists_itself_and_loads_parts(device, model):
    with mf.TensorFile(model) as file:
        assert (file.format, dict(file.metadata)) == ("safetensors", {"step": "7"})
        entry = file.entries["weight"]
        assert entry[:-1] == ((8, 6), np.float32, 192, "C", False, str(model)) and file.shard_count == 1
        assert model.read_bytes()[entry.offset :][:192] == ARRAYS["weight"].tobytes()
        for part in (np.s_[2:, -3:], np.s_[..., :4], np.s_[-2], np.s_[1:3, 5], np.s_[3, 4], np.s_[5:2]):
            wanted = np.asarray(ARRAYS["weight"][part])
            assert_same(file.load("weight", part=part).numpy(), wanted)
            assert_same(file.load("weight", part=part, out=device.empty(wanted.shape, "float32")).numpy(), wanted)
        out = device.empty((6, 8), "float32").T
        assert_same(file.load("weight", out=out).numpy(), ARRAYS["weight"])
        for error, words, attempt in [
            (mf.NotFoundError, "no tensor 'bias'", lambda: file.load("bias")),
            (mf.UnsupportedError, "steps of 1", lambda: file.load("weight", part=np.s_[::2])),
            (mf.UnsupportedError, "no new axes", lambda: file.load("weight", part=None)),
            (mf.OutOfRangeError, "index 8 is outside axis 0", lambda: file.load("weight", part=8)),
            (mf.SizeMismatchError, r"shape \(6,\), and its out", lambda: file.load("weight", part=0, out=out)),
            (mf.WrongTypeError, "only convert=True", lambda: file.load("weight", out=out.view("int32"))),
            (mf.WrongTypeError, "must be a str", lambda: file.load(device)),
            (mf.WrongTypeError, "list of names", lambda: file.load_many("weight")),
            (mf.InvalidArgumentError, "not among the names", lambda: file.load_many(["none"], out={"weight": out})),
        ]:
            with pytest.raises(error, match=words):
                attempt()
    assert file.closed
    with pytest.raises(mf.ClosedError, match="the file is closed"):
        file.load("weight")


def test_many_tensors_load_in_one_pass_each_with_its_part_and_place(device, model):
    out, reports = device.empty((), "int64"), []
    loaded = mf.TensorFile(model).load_many(
        ["weight", "größe"], parts={"weight": np.s_[4:]}, out={"größe": out}, progress=lambda *r: reports.append(r)
    )
    assert list(loaded) == ["weight", "größe"] and loaded["größe"] is out and out.numpy() == 3
    assert_same(loaded["weight"].numpy(), ARRAYS["weight"][4:])
    assert reports == [(0, 104), (104, 104)]


@pytest.mark.parametrize("direct_io", [False, True])
def test_ranges_pass_between_a_file_and_any_memory(device, stream, tmp_path, direct_io):
    path, queued, dates = tmp_path / "raw", device.empty((2, 3), "int32"), noise(2, ">M8[s]")
    stream.fill(queued, 6)
    moved = mf.write_file(path, [b"abc", queued, dates, Producer(noise(9000)), np.empty(0)], direct_io=direct_io)
    contents = b"abc" + np.full(6, 6, "int32").tobytes() + dates.tobytes() + noise(9000).tobytes()
    assert path.read_bytes() == contents and moved.bytes == len(contents)

    tensor, array, raw = device.empty(9002, "int32"), np.empty_like(dates), bytearray(2)
    stream.fill(tensor, -1)
    assert mf.read_file(path, [(43, tensor[1:-1]), (27, array), (1, raw)], direct_io=direct_io).bytes == 36018
    assert tensor.numpy().tolist() == [-1, *noise(9000), -1] and raw == b"bc"
    assert_same(array, dates)


def test_bad_ranges_are_refused_before_a_byte_is_written(device, tmp_path):
    path, tensor = tmp_path / "raw", device.upload(np.zeros(8, "uint8"))
    path.write_bytes(b"0123456789")
    for error, words, ranges in [
        (mf.OutOfRangeError, "past the end", [(0, tensor[:4]), (7, tensor[4:])]),
        (mf.OutOfRangeError, "not -1", [(-1, tensor)]),
        (mf.OverlapError, "overlap", [(0, tensor), (0, tensor[7:])]),
        (mf.UnsupportedError, "a file packs them", [(0, tensor), (0, np.zeros(4, ml_dtypes.float4_e2m1fn))]),
        (mf.InvalidArgumentError, "without gaps", [(0, tensor[::2])]),
        (mf.ReadOnlyError, "read-only", [(0, tensor), (0, b"ab")]),
        (mf.ReadOnlyError, "read-only", [(0, tensor.as_read_only())]),
        (mf.UnsupportedError, "inside a byte", [(0, device.empty(4, "float4_e2m1fn")[:3])]),
        (mf.WrongTypeError, "objects", [(0, np.empty(1, object))]),
        (mf.WrongTypeError, "a pair", (0, tensor)),
        (mf.WrongTypeError, "must be a list", tensor),
    ]:
        with pytest.raises(error, match=words):
            mf.read_file(path, ranges)
    with pytest.raises(FileNotFoundError, match="absent"):
        mf.read_file(tmp_path / "absent", [(0, tensor)])
    with pytest.raises(mf.UnsupportedError, match="route"):
        mf.write_file(path, [tensor], route="packed")
    assert not tensor.numpy().any() and path.read_bytes() == b"0123456789"


def test_what_is_saved_loads_in_safetensors(device, stream, tmp_path):
    queued = device.empty((2, 3), "int32")
    stream.fill(queued, 6)
    mf.save(tmp_path / "m", {"a": queued.T, "b": noise(5)[::2], "c": Producer(noise(2))}, metadata={"k": "v"})
    found = safetensors.numpy.load_file(tmp_path / "m")
    for name, array in {"a": np.full((3, 2), 6, "int32"), "b": noise(5)[::2], "c": noise(2)}.items():
        assert_same(found[name], array)
    assert mf.TensorFile(tmp_path / "m").metadata == {"k": "v"}


def test_small_floats_load_as_ml_dtypes(tmp_path):
    names = ["bfloat16", "float8_e4m3fn", "float4_e2m1fn"]
    arrays = {name: np.array([0.5, -3, 1, 6]).astype(getattr(ml_dtypes, name)) for name in names}
    mf.save(tmp_path / "m", arrays)
    for name, tensor in mf.load(tmp_path / "m").items():
        assert_same(tensor.numpy(), arrays[name])


def test_progress_is_reported_and_its_exception_cancels(device, model):
    reports, before, contents = [], live_bytes(device), model.read_bytes()
    mf.load(model, progress=lambda *report: reports.append(report))
    assert (reports[0], reports[-1]) == ((0, 200), (200, 200))
    for cancel_at in (0, 200):
        with pytest.raises(ZeroDivisionError):
            mf.load(model, progress=lambda done, _, at=cancel_at: 1 / (done - at))
        assert live_bytes(device) == before
    with pytest.raises(ZeroDivisionError):
        mf.save(model, {"a": noise(3)}, progress=lambda *_: 1 / 0)
    assert model.read_bytes() == contents and list(model.parent.iterdir()) == [model]


def test_bad_files_and_data_are_named(model, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent") as caught:
        mf.load(tmp_path / "absent")
    assert caught.value.errno == errno.ENOENT
    with pytest.raises(OSError, match="absent"):
        mf.save(tmp_path / "absent" / "a.npy", noise(2))
    model.write_bytes(model.read_bytes()[:-1])
    with pytest.raises(mf.BadFormatError, match=r"model\.safetensors"):
        mf.load(model)
    for path, data, words in [
        ("a.npy", {"a": noise(2)}, "one tensor"),
        ("a.safetensors", noise(2), "mapping of names"),
        ("a.npz", {"a": noise(2)}, "saves only as"),
        ("a.gguf", {"a": noise(2)}, "saves only as"),
        ("a.npy", np.array([b"x"]), "only numbers"),
        ("a", {1: noise(2)}, "must be a str"),
        ("a\0", noise(2), "null character"),
    ]:
        with pytest.raises(mf.Error, match=words):
            mf.save(tmp_path / path, data)
    assert list(tmp_path.iterdir()) == [model]
