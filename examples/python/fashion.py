"""Fashion-MNIST and a small network, for the examples beside this file. It knows no hpsweep."""

from __future__ import annotations

import gzip
import os
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

Batch = tuple[torch.Tensor, torch.Tensor]
Step = Callable[[torch.Tensor, torch.Tensor], None]


def _read(name: str, header_bytes: int) -> torch.Tensor:
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    data = bytearray(gzip.decompress((folder / name).read_bytes()))
    return torch.frombuffer(data, dtype=torch.uint8, offset=header_bytes)


# Read at the top of the file, and so only once for all the trials of a rank.
IMAGES = _read("train-images-idx3-ubyte.gz", 16).view(-1, 784)
LABELS = _read("train-labels-idx1-ubyte.gz", 8).long()


def split(samples: int) -> tuple[Batch, Batch]:
    """Up to 55,000 samples to train on, and 5,000 to validate with."""
    samples = min(samples, 55_000)
    return (IMAGES[:samples] / 255, LABELS[:samples]), (IMAGES[55_000:] / 255, LABELS[55_000:])


def network(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(784, width), nn.ReLU(), nn.Linear(width, 10))


def training_step(model: nn.Module, optimizer: torch.optim.Optimizer) -> Step:
    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return step


def train_epoch(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    data: Batch,
    batch_size: int,
    device: str,
    step: Step | None = None,
) -> None:
    step = step or training_step(model, optimizer)
    images, labels = (tensor.to(device) for tensor in data)
    model.train()
    for batch in torch.randperm(len(labels)).to(device).split(batch_size):
        step(images[batch], labels[batch])


def validate(model: nn.Module, data: Batch, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss and the accuracy."""
    model.eval()
    with torch.no_grad():
        scores, labels = model(data[0].to(device)), data[1].to(device)
    return nn.functional.cross_entropy(scores, labels), (scores.argmax(1) == labels).float().mean()
