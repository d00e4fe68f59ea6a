"""The Fashion-MNIST MLP as a careful PyTorch user would write it. Peers and hpsweep share it."""

from __future__ import annotations

import functools
import gzip
import os
import time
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


class Training:
    def __init__(self, config: dict[str, Any], data: tuple[Any, Any]) -> None:
        torch.set_num_threads(1)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.x, self.y = (torch.as_tensor(array, device=self.device) for array in data)
        self.model = mlp(config["layer_1"], config["layer_2"]).to(self.device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=config["lr"])

    def loss(self, samples: Any) -> Any:
        logits = self.model(self.x[samples].float().div_(255))
        return nn.functional.cross_entropy(logits, self.y[samples])

    def step(self, batch: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        self.loss(batch).backward()
        self.optimizer.step()


def losses(
    config: dict[str, Any], data: tuple[Any, Any], epochs: int, samples: int = TRAIN
) -> Iterator[float]:
    """The validation loss after each epoch over the first `samples` images."""
    training = Training(config, data)
    step = training.step
    if "GRAPHED" in os.environ:
        from hpsweep.torch import graphed

        step = graphed(step, training.optimizer)
    for _ in range(epochs):
        for batch in torch.randperm(samples, device=training.device).split(config["batch_size"]):
            step(batch)
        with torch.no_grad():
            loss = training.loss(slice(TRAIN, None)).item()
        # The training code notes the time, so that one clock serves every tool.
        if path := os.environ.get("LOSS_LOG"):
            with open(path, "a") as log:
                log.write(f"{time.time()} {loss}\n")
        yield loss


def first_step(config: dict[str, Any]) -> None:
    """Notes the time after one step. Then it waits for the other trials to note theirs, so that
    each process gets exactly one trial."""
    Training(config, load()).step(torch.arange(config["batch_size"]))
    folder = Path(config["folder"])
    (folder / str(os.getpid())).write_text(str(time.time()))
    while len(os.listdir(folder)) < config["processes"]:
        time.sleep(0.1)
