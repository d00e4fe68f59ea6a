"""A small language model that trains on a budget of tokens, whatever its batch size.

`python language_model.py` runs it once, without the launcher.
"""

import math
from pydoc_data.topics import topics

import hpsweep
import torch
from torch import nn

CONTEXT, WIDTH, LETTERS = 8, 16, 128
STEPS_PER_REPORT = 16

letters = torch.tensor(list("".join(topics.values()).encode("ascii", "ignore")))
windows = letters.unfold(0, CONTEXT + 1, 1)
windows = windows[torch.randperm(len(windows), generator=torch.Generator().manual_seed(0))]
training, validation = windows.tensor_split([-2048])


def loss_of(model: nn.Module, batch: torch.Tensor) -> torch.Tensor:
    """Each window's last letter is predicted from the others, and counts as one token."""
    return nn.functional.cross_entropy(model(batch[:, :-1]), batch[:, -1])


def train(trial: hpsweep.Trial) -> None:
    batch_size, peak, budget = trial.params["batch_size"], trial.params["lr"], trial.max_progress
    assert budget
    model = nn.Sequential(
        nn.Embedding(LETTERS, WIDTH),
        nn.Flatten(),
        nn.Linear(CONTEXT * WIDTH, 128),
        nn.GELU(),
        nn.Linear(128, LETTERS),
    ).to(trial.device)
    optimizer = torch.optim.AdamW(model.parameters())

    for _ in trial.epochs(model=model, optimizer=optimizer):
        tokens = trial.progress
        for _ in range(min(STEPS_PER_REPORT, math.ceil((budget - tokens) / batch_size))):
            optimizer.param_groups[0]["lr"] = peak * (1 + math.cos(math.pi * tokens / budget)) / 2
            batch = training[torch.randint(len(training), (batch_size,))].to(trial.device)
            optimizer.zero_grad()
            torch.autograd.backward(loss_of(model, batch))
            optimizer.step()
            tokens += batch_size
        with torch.no_grad():
            trial.report(val_loss=loss_of(model, validation.to(trial.device)), tokens=tokens)


if __name__ == "__main__":
    train(hpsweep.Trial({"batch_size": 256, "lr": 0.01}, progress="tokens", max_progress=65_536))
