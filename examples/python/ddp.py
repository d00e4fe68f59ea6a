"""A trial of several ranks, with PyTorch's DistributedDataParallel."""

import fashion
import hpsweep
import torch
from torch.nn.parallel import DistributedDataParallel


def train(trial: hpsweep.Trial) -> None:
    params = trial.params
    torch.distributed.init_process_group("gloo" if trial.device == "cpu" else "nccl")
    (images, labels), validation = fashion.split(params["samples"])
    # Every rank must take the same number of steps.
    mine = slice(trial.rank, len(labels) - len(labels) % trial.world_size, trial.world_size)
    model = DistributedDataParallel(fashion.network(params["width"]).to(trial.device))
    optimizer = torch.optim.Adam(model.parameters(), lr=params["lr"])

    for _ in trial.epochs(model=model, optimizer=optimizer):
        batch_size = 128 // trial.world_size
        fashion.train_epoch(
            model, optimizer, (images[mine], labels[mine]), batch_size, trial.device
        )
        if trial.rank == 0:
            loss, accuracy = fashion.validate(model.module, validation, trial.device)
            trial.report(val_loss=loss, val_accuracy=accuracy)
