"""DistilGPT-2 in each arithmetic, fidelity and weight format, against PyTorch: opreg run benchmarks/accuracy.py."""

import sys
from pathlib import Path

import torch
import transformers
import ttnn

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from checkpoint import Checkpoint, indices
from gpt2 import GPT2

MODEL = "distilbert/distilgpt2"
FORMATS = ("bfloat16", "bfloat8_b", "bfloat4_b")
FIDELITIES = ("LoFi", "HiFi2", "HiFi4")
ROWS = [  # the arithmetic, the fidelity, and whether sums are float32
    ("exact", "HiFi4", False),
    *(("default", fidelity, False) for fidelity in FIDELITIES),
    *(("card", fidelity, is_wide) for is_wide in (False, True) for fidelity in FIDELITIES),
]
TEXT = """
The river rises in the hills to the north and runs for about forty miles before it reaches the sea. For most of that
distance it is too shallow for boats, and the towns along it grew up around bridges rather than harbours. The oldest
of them was built by monks, who charged a penny for every cart that crossed. In the spring, when the snow melts, the
water can rise by several feet in a single night, and the farmers move their sheep to higher ground. A railway was
opened along the valley in the nineteenth century, but it never made a profit and was closed after the war. Today the
old line is a path for walkers and cyclists, and the station has been turned into a small museum with a tea room.
Visitors who come in the autumn may see salmon leaping at the weir, on their way back to the streams where they were
born. The local council hopes that the number of fish will grow now that the last of the mills has shut and the water
is clean again.
"""


def main() -> None:
    weights = Checkpoint(MODEL)
    tokens = weights.tokenizer().encode(" ".join(TEXT.split())).ids
    with torch.no_grad():
        expected = transformers.GPT2LMHeadModel.from_pretrained(MODEL)(torch.tensor([tokens])).logits[0].log_softmax(-1)

    def perplexity(scores: torch.Tensor) -> float:
        return float(torch.nn.functional.nll_loss(scores[:-1], torch.tensor(tokens[1:])).exp())

    print(f"{len(tokens)} tokens; PyTorch float32 has perplexity {perplexity(expected):.1f}\n")
    print(f"| Arithmetic | {' | '.join(f'`{name}`' for name in FORMATS)} |\n|---|--:|--:|--:|")
    device = ttnn.open_device(device_id=0)
    for mode, fidelity, is_wide in ROWS:
        cells = [mode.title() + f", {fidelity}" * (mode != "exact") + ", `fp32_dest_acc_en`" * is_wide]
        for name in FORMATS:
            with ttnn.manage_config("exact", mode == "exact"), ttnn.manage_config("card_arithmetic", mode == "card"):
                model = GPT2(weights, weights.config, device, getattr(ttnn, name), ttnn.MathFidelity[fidelity])
                model.compute.fp32_dest_acc_en = is_wide
                hidden = model.hidden(indices(tokens, device), indices(range(len(tokens)), device))
                scores = ttnn.to_torch(model.logits(hidden))[0].log_softmax(-1)
            agreement = (scores.argmax(-1) == expected.argmax(-1)).float().mean()
            cells.append(f"{perplexity(scores):,.1f}, {agreement:.0%}")
        print(f"| {' | '.join(cells)} |")
    ttnn.close_device(device)


if __name__ == "__main__":
    main()
