"""Filling PyTorch's tensors, and lending it ours. It uses the GPU if PyTorch finds one."""

import numpy as np
import torch

import memferry as mf

array = np.random.default_rng(1).random((300, 200), np.float32)

if torch.cuda.is_available():
    stream = mf.Device("cuda").adopt_stream(torch.cuda.current_stream())
else:
    stream = mf.Device("host").stream()

ours = torch.from_dlpack(stream.upload(array))  # no second copy
theirs = torch.empty(200, 300, device=ours.device)
stream.copy(array.T, theirs)  # fills memory that PyTorch owns

assert torch.equal(ours.T, theirs)
print("the same on", ours.device)
