"""Loading and saving, against NumPy and the safetensors package."""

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
        assert file.entries["weight"] == ((8, 6), np.float32, 192)
        assert_same(file.load("weight", part=np.s_[2:, -3:]).numpy(), ARRAYS["weight"][2:, -3:])
        out = device.empty((6, 8), "float32").T
        assert_same(file.load("weight", out=out).numpy(), ARRAYS["weight"])
        with pytest.raises(mf.NotFoundError, match="no tensor 'bias'"):
            file.load("bias")
        with pytest.raises(mf.UnsupportedError, match="steps of 1"):
            file.load("weight", part=np.s_[::2])
    with pytest.raises(mf.ClosedError, match="the file is closed"):
        file.load("weight")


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
    with pytest.raises(FileNotFoundError, match="absent"):
        mf.load(tmp_path / "absent")
    with pytest.raises(OSError, match="absent"):
        mf.save(tmp_path / "absent" / "a.npy", noise(2))
    model.write_bytes(model.read_bytes()[:-1])
    with pytest.raises(mf.BadFormatError, match=r"model\.safetensors"):
        mf.load(model)
    for path, data, words in [
        ("a.npy", {"a": noise(2)}, "one tensor"),
        ("a.safetensors", noise(2), "mapping of names"),
        ("a.npy", np.array([b"x"]), "only numbers"),
        ("a", {1: noise(2)}, "must be a str"),
        ("a\0", noise(2), "null character"),
    ]:
        with pytest.raises(mf.Error, match=words):
            mf.save(tmp_path / path, data)
    assert list(tmp_path.iterdir()) == [model]
