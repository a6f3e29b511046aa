"""The package in one page, on any device."""

import tempfile
from pathlib import Path

import numpy as np

import memferry as mf

device = mf.Device()  # CUDA, else OpenCL, else the CPU
rng = np.random.default_rng(1)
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

# A camera's frames, in turn.
frames = [device.aligned_empty((480, 640), "uint8") for _ in range(2)]
held = [device.import_host(frame, sharing="prefer") for frame in frames]  # so that binding allocates nothing
picture = device.import_host(frames[0], sharing="prefer")
centre = picture[120:360, 160:480]
for shade in range(4):
    frames[shade % 2][:] = shade
    stream.bind(picture, frames[shade % 2])
    assert (stream.download(centre) == shade).all()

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
        print(file.metadata["step"], file.entries["cache"].shape)
        shard = file.load("cache", device, part=np.s_[:, 50:])

    raw, first, last = Path(folder, "planes.bin"), device.empty(640, "float32"), np.empty(640, np.float32)
    mf.write_file(raw, [b"head", planes])
    mf.read_file(raw, [(4, first), (4 + planes.nbytes - last.nbytes, last)])  # an offset, and what to fill
assert np.array_equal(first.numpy(), planes[0, 0].numpy()) and np.array_equal(last, planes[2, -1].numpy())
assert np.array_equal(weights["planes"].numpy(), planes.numpy())
assert np.array_equal(shard.numpy(), cache[:, 50:].numpy())
