"""The Fashion-MNIST MLP as a careful PyTorch user would write it. Peers and hpsweep share it."""

from __future__ import annotations

import functools
import gzip
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

TRAIN = 55_000


@functools.cache
def load() -> tuple[Any, Any]:
    def read(name: str, header_bytes: int) -> Any:
        data = gzip.decompress((Path(os.environ["FASHION_MNIST"]) / name).read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784).copy()
    return images, read("train-labels-idx1-ubyte.gz", 8).astype(np.int64)


def mlp(first: int, second: int) -> nn.Module:
    layers = (
        nn.Linear(784, first),
        nn.ReLU(),
        nn.Linear(first, second),
        nn.ReLU(),
        nn.Linear(second, 10),
    )
    return nn.Sequential(*layers)


def losses(config: dict[str, Any], data: tuple[Any, Any], epochs: int) -> Iterator[float]:
    """The validation loss after each epoch."""
    torch.set_num_threads(1)
    torch.set_flush_denormal("FLUSH_DENORMALS" in os.environ)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = (torch.as_tensor(array, device=device) for array in data)
    model = mlp(config["layer_1"], config["layer_2"]).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=config["lr"])

    def step(batch: torch.Tensor) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[batch].float().div_(255)), y[batch]).backward()
        optimizer.step()

    if "GRAPHED" in os.environ:
        from hpsweep.torch import graphed

        step = graphed(step, optimizer)
    for _ in range(epochs):
        for batch in torch.randperm(TRAIN, device=device).split(config["batch_size"]):
            step(batch)
        with torch.no_grad():
            loss = nn.functional.cross_entropy(model(x[TRAIN:].float().div_(255)), y[TRAIN:])
        yield loss.item()


def train(trial: Any) -> None:
    for loss in losses(trial.params, load(), trial.max_epochs):
        trial.report(val_loss=loss)
