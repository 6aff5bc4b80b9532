"""The GPT-2, Llama and DistilBERT examples against Hugging Face's own models."""

import json
from pathlib import Path

import pytest
import torch
import transformers
import ttnn
from checkpoint import Checkpoint, generate, indices
from distilbert import classify
from gpt2 import GPT2
from llama import Llama, shapes_of
from weights import random_weights

from opreg.testing import assert_close
from tests.processes import python

EXAMPLES = Path(__file__).parents[2] / "examples"
PROMPT = "The quick brown fox jumps over the lazy dog, and then the quick brown fox"
TOKENS = [5, 17, 3, 88, 41, 2, 60, 7, 23]


def saved(model, folder):
    model.save_pretrained(folder)
    return Checkpoint(str(folder))


def check_prefill_and_decode(model, reference, tokens, atol):
    expected = reference.eval()(torch.tensor([tokens])).logits.float()
    prefill = len(tokens) - 3
    for start, end in [(0, prefill), *((place, place + 1) for place in range(prefill, len(tokens)))]:
        logits = ttnn.get_device_tensors(model(tokens[start:end], start))[0]
        assert_close(logits, expected[:, end - 1 : end], rtol=0, atol=atol)


@pytest.fixture(scope="module")
def distilgpt2():
    name = "distilbert/distilgpt2"
    return Checkpoint(name), transformers.GPT2LMHeadModel.from_pretrained(name)


def test_gpt2_logits_match_at_every_position(device, distilgpt2):
    weights, reference = distilgpt2
    model, tokens = GPT2(weights, weights.config, device), weights.tokenizer().encode(PROMPT).ids
    logits = ttnn.to_torch(model.logits(model.hidden(indices(tokens, device), indices(range(len(tokens)), device))))
    expected = reference(torch.tensor([tokens])).logits
    # A common shift of a row of logits changes no probability.
    assert_close(logits.log_softmax(-1), expected.log_softmax(-1), rtol=0, atol=0.75)
    assert_close(logits, expected, rtol=0.03, atol=0)
    assert (
        list(generate(model, tokens, 5))
        == reference.generate(torch.tensor([tokens]), max_new_tokens=5)[0, -5:].tolist()
    )


def test_gpt2_streams_text_from_a_folder(distilgpt2):
    done = python("-m", "opreg", "run", EXAMPLES / "gpt2.py", PROMPT, "--model", distilgpt2[0].folder, "--tokens", 5)
    assert done.stdout == f"{PROMPT} jumps over the lazy dog\n"
    assert "Loading weights: 100%" in done.stderr


def test_gpt2_decodes_from_its_cache(device, tmp_path):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=100, n_embd=64, n_head=2, n_layer=2, n_positions=32, initializer_range=0.1
    )
    reference = transformers.GPT2LMHeadModel(config)
    weights = saved(reference, tmp_path)
    check_prefill_and_decode(GPT2(weights, weights.config, device), reference, TOKENS, atol=0.08)


def test_a_folder_without_a_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({}))
    with pytest.raises(SystemExit, match=r"cannot load the model .*model\.safetensors"):
        Checkpoint(str(tmp_path))


@pytest.mark.parametrize("devices", [1, 2])
def test_llama_decodes_from_its_cache(devices, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    reference = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=128, num_hidden_layers=2, initializer_range=0.06, **sizes)
    )
    weights, mesh = saved(reference, tmp_path), ttnn.open_mesh_device(ttnn.MeshShape(1, devices))
    check_prefill_and_decode(Llama(weights, weights.config, mesh, context=32), reference, TOKENS, atol=0.15)
    ttnn.close_mesh_device(mesh)


def test_llama_decodes_for_several_users_at_once(device):
    sizes = {"hidden_size": 256, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=128, num_hidden_layers=2, **sizes)
    weights, reference = random_weights(shapes_of(config.to_dict())), transformers.LlamaForCausalLM(config)
    reference.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    model, prompts = Llama(weights, config.to_dict(), device, 32, ttnn.bfloat4_b, 2), [TOKENS, TOKENS[::-1]]
    for user, prompt in enumerate(prompts):
        model(prompt[:-1], user=user)
    logits = model([prompt[-1] for prompt in prompts], len(TOKENS) - 1)
    assert_close(logits, reference(torch.tensor(prompts)).logits[None, :, -1], rtol=0, atol=0.03)


@pytest.mark.models
def test_smollm2_matches_hugging_face(device):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    weights, reference = Checkpoint(name), transformers.LlamaForCausalLM.from_pretrained(name, dtype=torch.float32)
    model, tokens = Llama(weights, weights.config, device, context=64), weights.tokenizer().encode(PROMPT).ids
    check_prefill_and_decode(model, reference, tokens, atol=1.5)
    assert (
        list(generate(model, tokens, 5))
        == reference.generate(torch.tensor([tokens]), max_new_tokens=5)[0, -5:].tolist()
    )


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [
        ([], 0, "take 9.43 of each device's 12.00 GiB"),
        (["--mesh", "1x8"], 0, "take 2.05 of each device's 12.00 GiB"),
    ],
)
def test_an_8b_llama_is_planned_without_values(options, status, text):
    done = python("-m", "opreg", "run", "--no-compute", *options, EXAMPLES / "plan_llama.py")
    assert done.returncode == status and text in done.stdout


def test_an_8b_llama_in_bfloat16_does_not_fit_one_card():
    done = python("-m", "opreg", "run", "--no-compute", EXAMPLES / "plan_llama.py", "--dtype", "bfloat16")
    assert done.returncode == 1 and "Out of Memory" in done.stderr


def test_distilbert_ignores_padding_tokens(device):
    torch.manual_seed(0)
    config = transformers.DistilBertConfig(
        vocab_size=100, dim=64, n_heads=2, n_layers=2, hidden_dim=96, initializer_range=0.1
    )
    model = transformers.DistilBertForSequenceClassification(config).eval()
    tokens, present = torch.tensor([TOKENS, TOKENS[::-1]]), torch.tensor([[1] * 9, [1] * 4 + [0] * 5])
    assert_close(classify(model, tokens, present, device), model(tokens, present).logits, rtol=0, atol=0.03)


@pytest.mark.models
def test_distilbert_sst2_matches_hugging_face(device):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.DistilBertForSequenceClassification.from_pretrained(name)
    sentences = ["A warm and very funny film.", "Dull.", "It is long, but I did not mind the length at all."]
    batch = transformers.AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")
    logits = classify(model, batch.input_ids, batch.attention_mask, device)
    assert_close(logits, model(batch.input_ids, batch.attention_mask).logits, rtol=0, atol=0.15)
