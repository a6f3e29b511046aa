"""Files as other programs write them, and as earlier releases did."""

import io
import json
import multiprocessing
import os
import pickle
import sys
import zipfile

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, assert_same, noise, run_python

import memferry as mf

ARRAYS = {"a": np.asfortranarray(noise((4, 3), "float64")), "größe/b": np.arange(5, dtype=">i2"), "c": np.array(True)}
RECORDS = np.array([(1, (2.5, 3), b"xy"), (4, (5.5, 6), b"z")], [("é", ">i4"), ("k", "<f8", 2), ("s", "S3")])


def write_gguf(path, tensors, metadata=(), alignment=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in dict(metadata).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (array, kind) in tensors.items():
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_gguf_has_the_types_and_block_sizes_of_the_gguf_package(tmp_path, alignment):
    sizes = gguf.GGML_QUANT_SIZES
    tensors = {kind.name: (noise((3, 2 * size), "uint8", kind), kind) for kind, (_, size) in sizes.items()}
    metadata = {"n": -3, "x": 0.5, "on": True, "text": "größe", "tokens": ["a", ""], "rows": [[1, 2], [3]]}
    write_gguf(tmp_path / "m.gguf", tensors, metadata, alignment)
    file = mf.TensorFile(tmp_path)
    loaded = file.load_all()
    assert file.format == "gguf" and repr({key: file.metadata[key] for key in metadata}) == repr(metadata)
    for theirs in gguf.GGUFReader(tmp_path / "m.gguf").tensors:
        entry, is_quantised = file.entries[theirs.name], sizes[theirs.tensor_type][0] > 1
        assert (entry.logical_shape, entry.offset) == (tuple(theirs.shape[::-1]), theirs.data_offset)
        assert entry.stored_type == (theirs.name if is_quantised else None)
        assert_same(
            loaded[theirs.name].numpy(), theirs.data.view(ml_dtypes.bfloat16) if theirs.name == "BF16" else theirs.data
        )
    assert len(loaded) == len(sizes)
    with pytest.raises(mf.UnsupportedError, match="Q4_K"):
        file.load("Q4_K", dtype="float32")


@pytest.mark.parametrize(
    "options",
    [{"split_max_tensors": 2}, {"split_max_tensors": 2, "small_first_shard": True}, {"endianess": gguf.GGUFEndian.BIG}],
)
def test_gguf_may_be_split_or_big_endian(tmp_path, options):
    arrays = {f"t{i}": np.arange(6, dtype="float32").reshape(2, 3) + i for i in range(5)}
    write_gguf(
        tmp_path / "m.gguf", {name: (array.copy(), None) for name, array in arrays.items()}, {"n": [7]}, **options
    )
    file = mf.TensorFile(tmp_path)
    assert file.metadata["n"] == [7] and file.shard_count == len(list(tmp_path.iterdir())) and len(file.entries) == 5
    for name, tensor in file.iterate():
        assert_same(tensor.numpy(), arrays[name])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_loads_as_numpy_does(tmp_path, save):
    save(path := tmp_path / "x.npz", **ARRAYS, records=RECORDS)
    file = pickle.loads(pickle.dumps(mf.TensorFile(path)))
    assert (file.format, file.entries["a"].order, file.entries["a"].path) == ("npz", "F", str(path))
    for loaded in (mf.load(path), mf.start_load(path).wait(), dict(file.iterate(window_bytes=100))):
        assert list(loaded) == [*ARRAYS, "records"]
        assert all(np.array_equal(loaded[name].numpy(), array) for name, array in np.load(path).items())
    assert_same(file.load("a", part=[3, 0]).numpy(), ARRAYS["a"][[3, 0]])
    save(path)
    assert mf.load(path) == {}


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_broken_npz_is_named_with_its_cause(tmp_path, compression):
    path, good, objects = tmp_path / "x.npz", io.BytesIO(), io.BytesIO()
    np.save(good, noise(1000))
    np.save(objects, np.array([{}]))

    def put(name, contents):
        with zipfile.ZipFile(path, "w", compression) as archive:
            archive.writestr(name, contents)
        return path.read_bytes()

    whole = put("a.npy", good.getvalue())
    for contents, words in [
        (put("a.npy", objects.getvalue()), r"'a' of .*x\.npz.*pickled"),
        (put("a.npy", good.getvalue()[:-1]), r"'a' of .*x\.npz.*cut short"),
        (put("a.npy", b""), r"'a' of .*x\.npz.*not a \.npy"),
        (put("model/data.pkl", b"."), r"x\.npz.*PyTorch"),
        (whole[:-30], r"x\.npz.*damaged"),
        *([(whole[:2000] + b"?" + whole[2001:], r"'a' of .*x\.npz.*damaged")] if compression else []),
    ]:
        path.write_bytes(contents)
        with pytest.raises(mf.BadFormatError, match=words):
            mf.load(path)


@pytest.mark.parametrize(
    "array",
    [
        RECORDS,
        np.zeros(3, np.dtype([("a", "u1"), ("b", [("c", "<f8"), ("漢", "?", (2, 2))])], align=True)),
        np.array(["one", "größe"], ">U5"),
        np.array(["2020-02-29", "NaT"], "M8[D]"),
        np.array([0.1], np.longdouble),
    ],
)
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_npy_records_and_other_types_load_as_numpy_does(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    native = array.dtype.newbyteorder("=")
    for found in (
        mf.load(tmp_path / "x.npy").numpy(),
        mf.TensorFile(tmp_path / "x.npy").load(out=np.empty_like(array)),
    ):
        assert found.dtype.newbyteorder("=") == native
        np.testing.assert_array_equal(found, array)


def test_npy_takes_each_name_that_numpy_has_for_a_type(tmp_path):
    for descr in {
        *np.typecodes["AllInteger"],
        *np.typecodes["AllFloat"],
        "?",
        "c",
        *filter(str.islower, map(str, np.sctypeDict)),
    }:
        try:
            dtype = np.dtype(descr)
        except (TypeError, DeprecationWarning):
            continue
        if (
            dtype.itemsize
            and dtype.kind not in "OV"
            and dtype.type.__module__ == "numpy"
            and descr[-1:] != "0"
            and descr != "bool8"
        ):
            header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': (2,)}}".encode()
            (tmp_path / "x").write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + bytes(64))
            assert mf.load(tmp_path / "x").dtype == dtype, descr


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_npy_of_small_floats_loads_as_the_type_that_is_named(tmp_path, name):
    np.save(tmp_path / "x.npy", array := np.arange(6).astype(getattr(ml_dtypes, name)))
    assert mf.load(tmp_path / "x.npy").numpy().tobytes() == array.tobytes()
    assert_same(mf.load(tmp_path / "x.npy", dtype=name).numpy(), array)
    with pytest.raises(mf.UnsupportedError, match="float16"):
        mf.load(tmp_path / "x.npy", dtype="float16")


def test_shards_are_read_by_safetensors_through_their_index(tmp_path):
    arrays = {"z": noise(30, "uint8"), 'a"\n': noise(10), "big": noise(100), "none": noise(0)}
    mf.save(tmp_path, arrays, max_shard_bytes=70)
    index = json.loads((tmp_path / "model.safetensors.index.json").read_text())
    assert index["metadata"] == {"total_size": 470}
    assert [index["weight_map"][name][6:11] for name in arrays] == ["00001", "00001", "00002", "00002"]
    for name, shard in index["weight_map"].items():
        assert_same(safetensors.numpy.load_file(tmp_path / shard)[name], arrays[name])


def test_what_0_1_0_saved_still_loads():
    folder = ROOT / "tests/files/saved_by_0_1_0"
    matrix = np.arange(12, dtype="float32").reshape(3, 4)
    assert_same(mf.load(folder / "columns.npy").numpy(), matrix.T)
    with mf.TensorFile(folder / "model.safetensors") as file:
        assert file.metadata == {"step": "7"} and len(file.entries) == 4
        assert_same(file.load("weight").numpy(), matrix)
        assert_same(file.load("größe").numpy(), np.array(3))
        assert_same(file.load("small").numpy(), matrix[0].astype(ml_dtypes.bfloat16))
        assert file.load("none").shape == (0, 2)


def sum_in_worker(file):
    return int(file.load("a").numpy().sum())


def test_a_worker_gets_the_same_file_or_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(os.path.dirname(__file__))
    mf.save("model.fp16.safetensors", {"a": np.arange(4)})
    mf.save("model.safetensors", {})
    file = mf.TensorFile(".", variant="fp16")
    monkeypatch.chdir("/")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(sum_in_worker, [file]) == 6
    mf.save(tmp_path / "model.fp16.safetensors", {"a": np.arange(4) + 1})
    with pytest.raises(mf.FileError, match="has changed"):
        pickle.loads(pickle.dumps(file))


def test_progress_true_shows_a_bar(tmp_path, capsys, monkeypatch):
    np.save(tmp_path / "x.npy", noise(512))
    mf.load(tmp_path / "x.npy", progress=True)
    assert "2.00k/2.00k" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(mf.UnsupportedError, match="needs tqdm"):
        mf.load(tmp_path / "x.npy", progress=True)


def test_exit_finishes_saves_and_tells_once_of_those_that_failed(tmp_path):
    program = """
        import os, sys, numpy as np, memferry as mf
        os.chdir(sys.argv[1])
        held = mf.Device("sim").stream()
        with mf.sim.hold(held):
            held.fill(held.empty(1, "uint8"), 0)
            failing = mf.start_save("gone", {"a": np.ones(3)}, stream=held, wait_for_snapshot=False)
            os.mkdir("gone")
        for step in range(3):
            mf.start_save("model", {"a": np.full(1 << 20, step), "b": np.array(step)}, max_shard_bytes=1)
    """
    run = run_python(program, tmp_path)
    assert run.returncode == 0 and run.stderr.count("has failed: cannot replace 'gone'") == 1, run.stderr
    assert mf.load(tmp_path / "model")["b"].numpy() == 2
