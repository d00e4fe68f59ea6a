"""One run of a scaling study: the sharded language model of fsdp.py, on a budget of tokens."""

import math

import hpsweep
import torch
from fsdp import BATCH_SIZE, CONTEXT, TEXT, VALIDATION_BYTES, LanguageModel, batch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

TOKENS_PER_STEP, STEPS_PER_REPORT = BATCH_SIZE * CONTEXT, 10


def train(trial: hpsweep.Trial) -> None:
    device, budget = torch.device(trial.device), trial.max_progress
    assert budget
    torch.distributed.init_process_group("gloo" if device.type == "cpu" else "nccl")
    mesh = init_device_mesh(device.type, (trial.world_size,))
    model = LanguageModel(trial.params["width"], depth=1)
    for module in (*model.blocks, model):
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters())
    steps = math.ceil(budget / TOKENS_PER_STEP)

    for _ in trial.epochs(model=model, optimizer=optimizer):
        first = int(trial.progress) // TOKENS_PER_STEP
        last = min(first + STEPS_PER_REPORT, steps)
        model.train()
        for step in range(first, last):
            optimizer.param_groups[0]["lr"] = trial.params["lr"] * (1 - step / steps)
            optimizer.zero_grad()
            model(batch(trial, TEXT[VALIDATION_BYTES:], step)).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            loss = model(batch(trial, TEXT[:VALIDATION_BYTES], 0))
        trial.report(val_loss=loss, tokens=last * TOKENS_PER_STEP)
