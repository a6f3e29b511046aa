"""Loads a real model, feeds it batches, and swaps the blocks of a cache. It uses a card if PyTorch finds one."""

import tempfile

import huggingface_hub
import torch
import transformers

import memferry.torch as mft

device = "cuda" if torch.cuda.is_available() else "cpu"
folder = huggingface_hub.snapshot_download("distilbert/distilgpt2", allow_patterns=["config.json", "model.safetensors"])
config = transformers.AutoConfig.from_pretrained(folder)

with torch.device("meta"):
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
mft.load_into(model, folder, device=device, rename=lambda name: None if name.endswith(".attn.bias") else name)

state = mft.load_file(f"{folder}/model.safetensors", device)
assert torch.equal(model.lm_head.weight, state["transformer.wte.weight"].bfloat16())

model = mft.to(model, device, torch.float32)
loader = torch.utils.data.DataLoader([{"input_ids": torch.randint(1000, (8,))} for _ in range(6)], batch_size=2)

with tempfile.TemporaryDirectory() as shards:
    mft.save_file(model.state_dict(), shards, {"format": "pt"}, max_shard_bytes=100 << 20)
    parameters = model.state_dict()
    for name, tensor in mft.iterate(shards, device):
        assert torch.equal(tensor, parameters[name])

    mft.load_into(model, shards, device=device)
    for batch in mft.prefetch(loader, device):
        logits = model(**batch).logits
    assert logits.shape == (2, 8, config.vocab_size)

layers = [torch.randn(64, 2, 16, 128, device=device) for _ in range(6)]
pool = mft.empty_pinned((len(layers), 256, 2, 16, 128), torch.float32)
mft.copy_blocks(layers, pool, [17, 5, 40], [0, 1, 2])  # out
mft.copy_blocks(pool, layers, [0, 1, 2], [8, 9, 10], non_blocking=True)  # and in, elsewhere
assert all(torch.equal(layer[8:11], layer[[17, 5, 40]]) for layer in layers)
