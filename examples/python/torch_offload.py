"""Generates text with a model of which the device holds two layers at a time: from memory, and from its file."""

from typing import Any

import huggingface_hub
import torch
import transformers

import memferry.torch as mft

device = "cuda" if torch.cuda.is_available() else "cpu"
files = ["config.json", "model.safetensors", "tokenizer*.json"]
folder = huggingface_hub.snapshot_download("HuggingFaceTB/SmolLM2-135M", allow_patterns=files)
tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
prompt = mft.to(tokenizer("A ferry is a boat that", return_tensors="pt"), device)
slots = set[int]()


def generate(model: Any) -> str:
    tokens = model.generate(**prompt, max_new_tokens=8, do_sample=False, pad_token_id=tokenizer.eos_token_id)
    return str(tokenizer.decode(tokens[0]))


def watch(model: Any) -> None:
    for layer in model.model.layers:
        layer.mlp.register_forward_pre_hook(lambda mlp, _: slots.add(mlp.up_proj.weight.untyped_storage().data_ptr()))


model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
wanted = generate(mft.to(model, device))
print(wanted)
watch(mft.to(model, "cpu"))

with mft.offload(model, model.model.layers, device):
    text = generate(model)
assert text == wanted and len(slots) == 2

with torch.device("meta"):
    model = transformers.AutoModelForCausalLM.from_config(model.config, dtype=torch.float32).eval()
slots.clear()
watch(model)
with mft.offload(model, model.model.layers, device, source=folder):
    text = generate(model)
assert text == wanted and len(slots) == 2
