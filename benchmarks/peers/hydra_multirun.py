"""train_script.py and empty_torch.py as one Hydra application, for --multirun."""

from __future__ import annotations

from typing import Any

import hydra
import torch
import workload


def main(config: Any) -> None:
    if "loss" in config:
        print(f"loss {torch.tensor(float(config.loss)).item()}")
        return
    for loss in workload.losses(config, workload.load(), config.epochs):
        print(f"validation loss {loss}")


if __name__ == "__main__":
    hydra.main(version_base=None)(main)()
