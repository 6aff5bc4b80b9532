"""A Hugging Face model's files, by name or from a folder, and greedy text generation. The examples share these."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16, which safetensors asks it for)
import numpy as np
import ttnn
from weights import Weights


class Checkpoint(Weights):
    """The weights in a model's files, with its `config` and `folder`."""

    def __init__(self, model: str) -> None:
        from huggingface_hub import snapshot_download
        from safetensors import SafetensorError, safe_open

        try:
            wanted = ["config.json", "tokenizer.json", "model*.safetensors"]
            self.folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=wanted))
            self.config: dict[str, Any] = json.loads((self.folder / "config.json").read_bytes())
            files = sorted(self.folder.glob("model*.safetensors")) or [self.folder / "model.safetensors"]
            self.files = {name: file for file in files for name in safe_open(file, "np").keys()}  # noqa: SIM118
        except (OSError, ValueError, SafetensorError) as error:
            sys.exit(f"cannot load the model {model!r}: {error}")
        super().__init__(self.files.keys(), self.from_file)

    def from_file(self, name: str) -> np.ndarray:
        from safetensors import safe_open

        with safe_open(self.files[name], "np") as file:
            return file.get_tensor(name)

    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        if not (self.folder / "tokenizer.json").is_file():
            sys.exit(f"{self.folder} has no tokenizer.json")
        return Tokenizer.from_file(str(self.folder / "tokenizer.json"))


def indices(values: Sequence[int], device: ttnn.MeshDevice) -> ttnn.Tensor:
    """One row of indices, as `ttnn.embedding` takes them."""
    return ttnn.from_torch(np.array([values], np.int32), ttnn.uint32, device=device)


def generate(
    model: Callable[[Sequence[int], int], ttnn.Tensor], prompt: Sequence[int], count: int, stop: int | None = None
) -> Iterator[int]:
    """The likeliest next tokens. `model(tokens, start)` gives the logits that follow the last of `tokens`."""
    tokens, start = prompt, 0
    for _ in range(count):
        logits = ttnn.to_layout(model(tokens, start), ttnn.ROW_MAJOR_LAYOUT)
        token = int(ttnn.get_device_tensors(ttnn.argmax(logits, dim=-1))[0].item())
        if token == stop:
            return
        yield token
        tokens, start = [token], start + len(tokens)


def stream(tokens: Iterator[int], tokenizer: Any) -> None:
    """Print text as its tokens come."""
    from tokenizers.decoders import DecodeStream

    decoder = DecodeStream(skip_special_tokens=True)
    for token in tokens:
        print(decoder.step(tokenizer, token) or "", end="", flush=True)
    print()
