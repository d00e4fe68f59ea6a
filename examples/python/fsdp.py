"""A small language model that FSDP2 shards over a trial's ranks, on CPUs or on GPUs."""

from pydoc_data.topics import topics

import hpsweep
import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

CONTEXT, BATCH_SIZE, VALIDATION_BYTES = 64, 48, 20_000
# Python's own language reference, as bytes, so there is nothing to download.
TEXT = torch.frombuffer(bytearray("".join(topics.values()).encode()), dtype=torch.uint8)


class LanguageModel(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, width), nn.Embedding(CONTEXT, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 256))

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each byte from those before it."""
        hidden = self.tokens(windows[:, :-1]) + self.positions.weight
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT, windows.device)
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        return nn.functional.cross_entropy(self.head(hidden).transpose(1, 2), windows[:, 1:])


def batch(trial: hpsweep.Trial, text: torch.Tensor, step: int) -> torch.Tensor:
    """This rank's part of it. The whole batch is the same on any number of ranks."""
    generator = torch.Generator().manual_seed(step)
    starts = torch.randint(len(text) - CONTEXT, (BATCH_SIZE, 1), generator=generator)
    mine = starts[trial.rank :: trial.world_size]
    return text[mine + torch.arange(CONTEXT + 1)].to(trial.device, torch.int64)


def train(trial: hpsweep.Trial) -> None:
    params, device = trial.params, torch.device(trial.device)
    torch.distributed.init_process_group("gloo" if device.type == "cpu" else "nccl")
    mesh = init_device_mesh(device.type, (trial.world_size,))
    model = LanguageModel(params["width"], params["depth"])
    for module in (*model.blocks, model):
        fully_shard(module, mesh=mesh)  # It also moves each shard to the rank's device.
    optimizer = torch.optim.AdamW(model.parameters(), lr=params["lr"])
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=20)

    for epoch in trial.epochs(model=model, optimizer=optimizer, warm_up=warm_up):
        model.train()
        for step in range((epoch - 1) * params["steps"], epoch * params["steps"]):
            optimizer.zero_grad()
            model(batch(trial, TEXT[VALIDATION_BYTES:], step)).backward()
            optimizer.step()
            warm_up.step()
        model.eval()
        with torch.no_grad():
            # Each rank has its own part of the batch, and hpsweep averages their reports.
            trial.report(val_loss=model(batch(trial, TEXT[:VALIDATION_BYTES], 0)))
