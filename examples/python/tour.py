"""The package in one page, on any device."""

import tempfile
from pathlib import Path

import numpy as np

import memferry as mf

rng = np.random.default_rng(1)

# Arrays in, arrays out.
device = mf.Device()  # CUDA, else OpenCL, else the CPU
image = rng.random((480, 640, 3), np.float32)
planes = device.upload(image.transpose(2, 0, 1))  # any strides; the tensor is row-major
planes[0, ::2] = 0  # indexing gives views
green = planes[1].numpy()  # a new array
assert np.array_equal(green, image[:, :, 1])
assert not planes[0, ::2].numpy().any()
print(planes)

# Queued copies.
stream = device.stream()
result = device.pinned_empty(planes.shape, "float32")
moved = stream.copy(planes, result, non_blocking=True)
done = stream.record()
print(moved.route, moved.reason, moved.bytes)
done.wait()  # until here, leave `result` alone
assert np.array_equal(result[1], green)

# Your own memory, and the device's.
with device.pin(image):
    stream.copy(image[:, :, 2], planes[0])
with stream.map(planes[0]) as red:
    red *= 2
assert np.array_equal(planes[0].numpy(), 2 * image[:, :, 2])

# An import.
frame = device.aligned_empty((480, 640), "uint8")
bound = device.import_host(frame, sharing="prefer")
frame[:] = 7
stream.publish(bound)
stream.fill(bound[:240], 9)
stream.fetch(bound)
stream.sync()
assert (frame[:240] == 9).all() and (frame[240:] == 7).all()
print(bound, device.check_import(frame))

# Batches.
cache = device.upload(rng.random((4, 100, 256), np.float32))  # layers, blocks, elements
swapped = np.empty((4, 3, 256), np.float32)
stream.copy_blocks(cache, swapped, source_indices=[17, 5, 80], axis=1)
assert np.array_equal(swapped, cache.numpy()[:, [17, 5, 80]])

# Files.
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "model.safetensors")
    mf.save(path, {"planes": planes, "cache": cache}, metadata={"step": "100"})
    weights = mf.load(path, device, progress=lambda done, total: print(done, "of", total))
    with mf.TensorFile(path) as file:
        shard = file.load("cache", device, part=np.s_[:, 50:])
assert np.array_equal(weights["planes"].numpy(), planes.numpy())
assert np.array_equal(shard.numpy(), cache[:, 50:].numpy())
