"""A small character-level transformer, trained on Python's own help texts. It knows no hpsweep.

As in nanoGPT, options are Python literals, RANK means DDP, and the first evaluation is at step 0.
"""

import ast
import os
import sys
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import nn

options: dict[str, Any] = {"lr": 1e-3, "bias": True, "max_iters": 500, "eval_interval": 100}
for argument in sys.argv[1:]:
    name, _, text = argument.removeprefix("--").partition("=")
    value = ast.literal_eval(text)
    assert type(value) is type(options[name])
    options[name] = value

device = "cuda" if torch.cuda.is_available() else "cpu"
distributed = "RANK" in os.environ
if distributed:
    torch.distributed.init_process_group("nccl")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.manual_seed(int(os.environ.get("RANK", "0")))

CONTEXT, WIDTH, LETTERS = 32, 48, 128
letters = torch.tensor(list("".join(topics.values()).encode("ascii", "ignore")), device=device)
training, validation = letters.unfold(0, CONTEXT + 1, CONTEXT).tensor_split([-256])


class Model(nn.Module):
    def __init__(self, bias: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(LETTERS, WIDTH)
        self.position = nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        self.block = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0, batch_first=True, bias=bias)
        self.head = nn.Linear(WIDTH, LETTERS, bias=bias)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT, device=device)
        scores = self.head(self.block(self.embedding(windows[:, :-1]) + self.position, mask))
        return nn.functional.cross_entropy(scores.transpose(1, 2), windows[:, 1:])


model = Model(options["bias"]).to(device)
trained = nn.parallel.DistributedDataParallel(model) if distributed else model
optimizer = torch.optim.AdamW(model.parameters(), lr=options["lr"])
for step in range(options["max_iters"] + 1):
    if step % options["eval_interval"] == 0 and os.environ.get("RANK", "0") == "0":
        with torch.no_grad():
            losses = model(training[:256]), model(validation)
        print(f"step {step}: train loss {losses[0]:.4f}, val loss {losses[1]:.4f}")
    optimizer.zero_grad()
    trained(training[torch.randint(len(training), (32,))]).backward()
    optimizer.step()
