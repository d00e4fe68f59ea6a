"""score.py DIRECTORY: the accuracy of a sweep's best mlp or cnn on Fashion-MNIST's test images."""

import gzip
import os
import sys
from pathlib import Path

import hpsweep
import tomllib
import torch
from torch.nn import functional


def read(name: str, header_bytes: int) -> torch.Tensor:
    data = gzip.decompress((Path(os.environ["FASHION_MNIST"]) / name).read_bytes())
    return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=header_bytes)


def main(directory: Path) -> None:
    best = tomllib.loads((directory / "best.toml").read_text())
    weights = hpsweep.load_checkpoint(directory / best["checkpoint"])["model"]

    def layer(name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    x = read("t10k-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28) / 255
    is_cnn = "conv_1.weight" in weights
    for name in ("conv_1", "conv_2") if is_cnn else ():
        x = functional.conv2d(x, *layer(name), padding=best["params"].get("padding", 0))
        x = functional.max_pool2d(x, 2).relu()
    *hidden, last = ("hidden", "output") if is_cnn else ("layer_1", "layer_2", "layer_3")
    x = x.flatten(1)
    for name in hidden:
        x = functional.linear(x, *layer(name)).relu()
    right = functional.linear(x, *layer(last)).argmax(1) == read("t10k-labels-idx1-ubyte.gz", 8)
    print(f"validation {best['score']:.4f}, test {right.double().mean():.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
