"""Holds memferry's files to NumPy and the safetensors package, on the device that MEMFERRY_DEVICE names.

Each file must load as the reference reads it, bit for bit, and what memferry saves from it must read the same there.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy

NUMPY_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
NARROW_TYPES = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
SHAPES = [(), (0,), (3, 0, 2), (1,), (5, 7), (2, 3, 4, 5)]

random = np.random.default_rng(1)


def random_array(dtype, shape):
    """Any bits, so NaNs with payloads too."""
    dtype = np.dtype(dtype)
    count = int(np.prod(shape)) * dtype.itemsize
    return random.integers(0, 2 if dtype.kind == "b" else 256, count, np.uint8).view(dtype).reshape(shape)


def write_npy_files(folder):
    cases = itertools.product(NUMPY_TYPES, "<>", SHAPES, "CF")
    for number, (code, byte_order, shape, order) in enumerate(cases):
        with open(folder / f"{number}.npy", "wb") as file:
            array = np.asarray(random_array(byte_order + code, shape), order=order)
            np.lib.format.write_array(file, array, version=(1 + number % 3, 0))
    np.save(folder / "large.npy", np.asfortranarray(random_array(">c8", (1001, 703))))
    np.save(folder / "objects.npy", np.array([[1], "a"], dtype=object))


def write_safetensors_files(folder):
    types = [np.dtype(code) for code in NUMPY_TYPES[:-1]] + [np.dtype(getattr(ml_dtypes, n)) for n in NARROW_TYPES]
    arrays = {f"{dtype.name} {shape}": random_array(dtype, shape) for dtype in types for shape in SHAPES}
    arrays['"\\\n\0\u00e9\U0001f600'] = random_array("f4", (1001, 703))
    safetensors.numpy.save_file(arrays, folder / "types.safetensors", {"format": "np", "\u00e9\n": '"'})
    safetensors.numpy.save_file({}, folder / "none.safetensors")

    pairs = random_array("u1", (3, 5))
    packed = safetensors.TensorSpec(
        dtype="float4_e2m1fn_x2", shape=pairs.shape, data_ptr=pairs.ctypes.data, data_len=pairs.nbytes
    )
    safetensors.serialize_file({"packed": packed}, folder / "f4.safetensors")
    # The package reads the 6-bit types, but cannot write them. This header also leaves the data at an odd offset.
    header = json.dumps(
        {
            "a": {"dtype": "F6_E2M3", "shape": [2, 4], "data_offsets": [3, 9]},
            "b": {"dtype": "F6_E3M2", "shape": [4], "data_offsets": [0, 3]},
        }
    ).encode()
    header += b" " * (1 - len(header) % 2)
    (folder / "f6.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + random.bytes(9))


def type_name(code):
    """What NumPy or ml_dtypes calls a type of safetensors."""
    if "_" in code or code == "F4":
        bits, _, form = code[1:].lower().partition("_")
        return {"F4": "float4_e2m1fn", "F8_E8M0": "float8_e8m0fnu"}.get(
            code, f"float{bits}_{form}" + ("fn" if bits == "6" or form == "e4m3" else "")
        )
    kind = code.rstrip("0123456789")
    names = {"BOOL": "bool", "I": "int", "U": "uint", "F": "float", "BF": "bfloat", "C": "complex"}
    return names[kind] + code[len(kind) :]


def reference(path):
    """The metadata, and a list of (name, type, shape, row-major little-endian bytes) in the order of the names."""
    with open(path, "rb") as file:
        is_npy = file.read(6) == b"\x93NUMPY"
    if is_npy:
        array = np.load(path)
        data = (array.byteswap() if array.dtype.byteorder == ">" else array).tobytes()
        return {"fortran": np.isfortran(array)}, [("", array.dtype.name, array.shape, data)]
    tensors = safetensors.deserialize(path.read_bytes())
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata() or {}
    return metadata, sorted((name, type_name(t["dtype"]), tuple(t["shape"]), t["data"]) for name, t in tensors)


def fault_in(path, stem):
    """What is wrong with what the relay made of `path`, if anything."""
    error = stem.with_suffix(".error")
    refusal = error.read_text() if error.exists() else None
    try:
        metadata, tensors = reference(path)
    except ValueError as theirs:
        is_pickle = "allow_pickle" in str(theirs)
        return None if is_pickle and refusal and "pickle" in refusal else f"NumPy says {theirs}; memferry {refusal}"
    if refusal:
        return refusal
    lines = [" ".join([name.encode().hex(), dtype, *map(str, shape)]) for name, dtype, shape, _ in tensors]
    if stem.with_suffix(".txt").read_text().splitlines() != lines:
        return "the names, types or shapes differ"
    elements = b"".join(data for *_, data in tensors)
    if stem.with_suffix(".bin").read_bytes() != elements:
        return "the bytes differ"
    if "fortran" not in metadata and stem.with_suffix(".background").read_bytes() != elements:
        return "the bytes that were read in the background differ"
    if reference(stem.with_suffix(".saved")) != (metadata, tensors):
        return "the saved file reads differently"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("relay", help="the file_relay program")
    parser.add_argument("files", nargs="*", type=Path, help="by default, files that the references write now")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = options.files
        if not files:
            write_npy_files(folder)
            write_safetensors_files(folder)
            files = sorted(folder.iterdir())
        results = folder / "results"
        results.mkdir()
        subprocess.run([options.relay, results, *files], check=True)
        faults = [f"{path}: {fault}" for i, path in enumerate(files) if (fault := fault_in(path, results / str(i)))]
    print(*faults, f"{len(files) - len(faults)} of {len(files)} files agree", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
