"""empty_script.py LOSS: a script that imports PyTorch and trains nothing."""

import sys

import torch

if __name__ == "__main__":
    print(f"loss {torch.tensor(float(sys.argv[1])).item()}")
