"""A function that imports PyTorch and trains nothing, and the same as a program."""

import sys
from typing import Any

import torch


def train(trial: Any) -> Any:
    return torch.tensor(trial.params["loss"])


if __name__ == "__main__":
    print(f"loss {torch.tensor(float(sys.argv[1])).item()}")
