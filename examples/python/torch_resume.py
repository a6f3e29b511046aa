"""Trains with AdamW, saves while it goes on, and resumes with the very same losses."""

import tempfile
from typing import Any

import torch
from torch import nn

import memferry.torch as mft

device = "cuda" if torch.cuda.is_available() else "cpu"


def fresh() -> tuple[Any, Any]:
    model = nn.Sequential(nn.Linear(64, 512), nn.BatchNorm1d(512), nn.GELU(), nn.Linear(512, 64)).to(device)
    return model, torch.optim.AdamW(model.parameters(), lr=1e-2)


def train(model: Any, optimizer: Any, steps: range) -> list[float]:
    losses = []
    for _ in steps:
        x = mft.to(torch.randn(32, 64), device)
        loss = nn.functional.mse_loss(model(x), x.flip(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/step-10.safetensors"
    model, optimizer = fresh()
    train(model, optimizer, range(10))

    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state(), "step": 10}
    saving = mft.start_save(state, path)  # returns when the tensors have been read
    losses = train(model, optimizer, range(10, 20))
    saving.wait()

    model, optimizer = fresh()
    state = mft.load_state(path)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    torch.set_rng_state(state["rng"])
    assert train(model, optimizer, range(state["step"], 20)) == losses
