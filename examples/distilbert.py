"""Sentiment with DistilBERT, through `preprocess_model_parameters`: opreg run examples/distilbert.py "a sentence"...

It needs PyTorch and transformers.
"""

import argparse
from typing import Any

import torch
import ttnn
from transformers import AutoTokenizer, DistilBertForSequenceClassification
from ttnn.model_preprocessing import preprocess_model_parameters


def linear(x: ttnn.Tensor, layer: Any, activation: str | None = None) -> ttnn.Tensor:
    return ttnn.linear(x, layer.weight, bias=layer.bias, activation=activation)


def add_and_norm(x: ttnn.Tensor, residual: ttnn.Tensor, layer: Any) -> ttnn.Tensor:
    return ttnn.layer_norm(x, residual_input_tensor=residual, weight=layer.weight, bias=layer.bias, epsilon=1e-12)


def attend(x: ttnn.Tensor, mask: ttnn.Tensor, layer: Any, heads: int) -> ttnn.Tensor:
    batch, length, width = x.shape
    q, k, v = (
        ttnn.permute(ttnn.reshape(linear(x, layer[name]), [batch, length, heads, -1]), (0, 2, 1, 3))
        for name in ("q_lin", "k_lin", "v_lin")
    )
    scores = ttnn.matmul(q, k, transpose_b=True) * (width // heads) ** -0.5 + mask
    attended = ttnn.matmul(ttnn.softmax(scores, dim=-1), v)
    return linear(ttnn.transformer.concatenate_heads(attended), layer.out_lin)


def classify(model: Any, tokens: torch.Tensor, present: torch.Tensor, device: ttnn.MeshDevice) -> torch.Tensor:
    """The logits of a batch of padded token rows. `present` is 1 for a real token."""
    parameters = preprocess_model_parameters(initialize_model=lambda: model, device=device)
    embeddings = parameters.distilbert.embeddings

    def embed(rows: torch.Tensor, table: Any) -> ttnn.Tensor:
        return ttnn.embedding(ttnn.from_torch(rows, ttnn.uint32, device=device), table.weight, layout=ttnn.TILE_LAYOUT)

    places = torch.arange(tokens.shape[1]).expand_as(tokens)
    words = embed(tokens, embeddings.word_embeddings)
    x = add_and_norm(words, embed(places, embeddings.position_embeddings), embeddings.LayerNorm)
    mask = ttnn.from_torch((present[:, None, None] - 1) * 1e4, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
    for layer in parameters.distilbert.transformer.layer:
        x = add_and_norm(attend(x, mask, layer.attention, model.config.n_heads), x, layer.sa_layer_norm)
        x = add_and_norm(linear(linear(x, layer.ffn.lin1, "gelu"), layer.ffn.lin2), x, layer.output_layer_norm)
    logits = linear(linear(x[:, :1, :], parameters.pre_classifier, "relu"), parameters.classifier)
    return ttnn.to_torch(logits).float()[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Say whether sentences are positive or negative.")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    options = parser.parse_args()

    model = DistilBertForSequenceClassification.from_pretrained(options.model)
    batch = AutoTokenizer.from_pretrained(options.model)(options.sentences, padding=True, return_tensors="pt")
    if batch.input_ids.shape[1] > model.config.max_position_embeddings:
        parser.error(f"a sentence has more than {model.config.max_position_embeddings} tokens")
    device = ttnn.open_device(device_id=0)
    chances = classify(model, batch.input_ids, batch.attention_mask, device).softmax(-1)
    ttnn.close_device(device)
    for sentence, chance in zip(options.sentences, chances, strict=True):
        print(f"{model.config.id2label[int(chance.argmax())]} {chance.max():.1%}  {sentence}")


if __name__ == "__main__":
    main()
