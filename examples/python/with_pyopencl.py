"""memferry's copies and pool under PyOpenCL's arrays, in PyOpenCL's own context and queue."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

import memferry.opencl

matrix = np.random.default_rng(1).random((300, 200), np.float32)

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
stream = memferry.opencl.adopt_queue(queue)
x = memferry.opencl.as_array(stream, stream.upload(matrix.T))
y = cl_array.to_device(queue, np.ones(x.shape, np.float32), allocator=memferry.opencl.allocator(stream))
y += x
every_other_row = memferry.opencl.adopt_array(stream, y)[::2].numpy()

assert np.array_equal(every_other_row, matrix.T[::2] + 1)
print(stream.device.stats().device)
