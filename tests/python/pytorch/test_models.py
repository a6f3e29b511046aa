"""Real models, from Hugging Face's hub, beside transformers' own loader."""

import runpy

import huggingface_hub
import pytest
import torch
import transformers
from support import ROOT, run_samples

import memferry.torch as mft

EXAMPLES = ROOT / "examples" / "python"
IDS = torch.tensor([[464, 3290, 318, 257, 922, 1]])


def folder_of(name):
    return huggingface_hub.snapshot_download(name, allow_patterns=["config.json", "model.safetensors"])


def logits_of(model):
    options = {"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model.eval()(IDS, **options).logits


@pytest.mark.parametrize(
    ("name", "kind", "extra"),
    [
        ("distilbert/distilgpt2", transformers.GPT2LMHeadModel, ".attn.bias"),
        (
            "google-t5/t5-small",
            transformers.T5ForConditionalGeneration,
            "EncDecAttention.relative_attention_bias.weight",
        ),
        ("HuggingFaceTB/SmolLM2-135M", transformers.LlamaForCausalLM, None),
    ],
)
def test_the_logits_are_exactly_those_of_from_pretrained(name, kind, extra):
    folder = folder_of(name)
    reference = kind.from_pretrained(folder, dtype=torch.float32)
    wanted = logits_of(reference)

    with torch.device("meta"):
        model = kind(reference.config)
    mft.load_into(model, folder, rename=lambda name: None if extra and name.endswith(extra) else name)
    assert model.lm_head.weight is model.get_input_embeddings().weight
    assert torch.equal(logits_of(model), wanted)

    with torch.no_grad():
        for parameter in model.parameters():
            parameter.zero_()
    _, unexpected = model.load_state_dict(mft.load_file(folder), strict=False)
    assert all(name.endswith(extra) for name in unexpected) and torch.equal(logits_of(model), wanted)


def test_a_buffer_that_only_the_model_can_compute_is_computed(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.GemmaConfig(vocab_size=4000, num_hidden_layers=1, head_dim=8, **sizes)
    saved = transformers.GemmaForCausalLM(config)
    mft.save_file(saved.state_dict(), tmp_path / "model")
    with torch.device("meta"):
        model = transformers.GemmaForCausalLM(config)
    mft.load_into(model, tmp_path / "model")
    assert torch.equal(logits_of(model), logits_of(saved))


def test_from_pretrained_reads_a_sharded_save(tmp_path):
    config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=2, vocab_size=4000, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config)
    config.save_pretrained(tmp_path)
    mft.save_file(model.state_dict(), tmp_path, {"format": "pt"}, max_shard_bytes=200_000)
    assert len(list(tmp_path.glob("model-*.safetensors"))) > 2
    assert torch.equal(logits_of(transformers.GPT2LMHeadModel.from_pretrained(tmp_path)), logits_of(model))


@pytest.mark.parametrize("example", ["torch_tour", "torch_offload", "torch_resume"])
def test_the_example_checks_its_own_result(example):
    runpy.run_path(EXAMPLES / f"{example}.py", run_name="__main__")


def test_the_manuals_first_sample_runs_as_it_stands(tmp_path):
    run_samples(ROOT / "docs" / "pytorch.md", tmp_path, count=1)
